/*
 * --on-dump: a command that is run for each finished dump, with its path as the last argument.
 *
 * It runs in a session of its own, with nothing of ours open. Nobody waits for it but at the very
 * end, and then only for a moment, so one that hangs holds up neither the program nor a later dump.
 */
#ifndef LAP_SUPERVISE_HOOK_H
#define LAP_SUPERVISE_HOOK_H

#include "base/error.h"
#include "base/scope.h"

#include <sys/types.h>

struct lap_dump_hook;

/*
 * Splits the command into words as a shell would, but runs no shell. It gets the environment of
 * this moment. Without a command *out is NULL, which the other functions accept.
 */
int lap_dump_hook_open(const char *command, struct lap_problems *problems,
                       struct lap_dump_hook **out, struct lap_error *err);

void lap_dump_hook_run(struct lap_dump_hook *hook, const char *dump);

/* For a caller that reaps all its children. The pid may be any. */
void lap_dump_hook_reaped(struct lap_dump_hook *hook, pid_t pid, int wait_status);

void lap_dump_hook_close(struct lap_dump_hook *hook);
LAP_DEFINE_AUTO(struct lap_dump_hook, lap_dump_hook_close)

#endif
