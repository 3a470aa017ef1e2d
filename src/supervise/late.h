/* Waits for the flags that a process raises when its spans run late; see arena/late.h. */
#ifndef LAP_SUPERVISE_LATE_H
#define LAP_SUPERVISE_LATE_H

#include "arena/late.h"
#include "supervise/arenas.h"

struct lap_late_watch;

/*
 * Starts a thread that writes to the eventfd `bell` whenever a flag may have been raised.
 * NULL on failure, and the process then writes such dumps itself.
 */
struct lap_late_watch *lap_late_watch_open(const struct lap_arena_file *file, int bell);
void lap_late_watch_close(struct lap_late_watch *watch);

/* Copies one of the LAP_LATE_FLAGS flags. False unless it is raised. */
bool lap_late_watch_read(const struct lap_late_watch *watch, size_t index,
                         struct lap_late_flag *out);
void lap_late_watch_set(const struct lap_late_watch *watch, size_t index,
                        enum lap_late_state state);

#endif
