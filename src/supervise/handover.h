/* Dumps from outside the crash of a process that cannot write it, while that process waits. */
#ifndef LAP_SUPERVISE_HANDOVER_H
#define LAP_SUPERVISE_HANDOVER_H

#include "arena/notice.h"
#include "supervise/writing.h"

/* Nothing in the notice is trusted: it may come from a worker of another user. */
int lap_handover_dump(pid_t pid, const struct lap_notice *notice,
                      const struct lap_dump_settings *settings, struct lap_dump_result *result,
                      struct lap_error *err);

#endif
