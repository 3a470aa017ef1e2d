/*
 * Catches the crash of a command that is written in Go.
 *
 * Such a program is often static, makes its own system calls, and ends a panic with exit status 2,
 * so neither the preloaded library nor core_pattern sees it die. A process of ours therefore traces
 * it. That notes each fault, and judges it when the command exits, while its memory is still there.
 * The watcher does not depend on the supervisor, and the command goes on if it is killed.
 */
#ifndef LAP_SUPERVISE_GO_WATCHER_H
#define LAP_SUPERVISE_GO_WATCHER_H

#include "supervise/inbox.h"
#include "supervise/writing.h"

/* Whether execvp() of this name would start a Go program that can be traced without harm. */
bool lap_is_go_command(const char *name);

/*
 * For a command that has yet to call exec. Returns the pid of the watcher, which tells the inbox of
 * its dump, once it is tracing; or 0 if it cannot.
 */
pid_t lap_go_watcher_start(pid_t command, const struct lap_inbox *inbox,
                           const struct lap_dump_settings *settings);

#endif
