/* `lastlap recover` as the kernel's core_pattern handler. */
#ifndef LAP_SUPERVISE_DYING_H
#define LAP_SUPERVISE_DYING_H

#include "supervise/writing.h"

/*
 * Dumps a process whose core the kernel is writing into `core_fd`. It reads only the core's notes,
 * and the memory from the process, which stays until that descriptor is closed. Returns 0, 1 if the
 * process has dumped this crash itself, or a lap_status.
 */
int lap_recover_dying(pid_t pid, int core_fd, const struct lap_dump_settings *settings,
                      struct lap_dump_result *result, struct lap_error *err);

#endif
