/*
 * Finds the threads of one process that have stopped calling lap_heartbeat().
 *
 * Silence is added up look by look, and not read off a clock, so that the time for which the
 * process or the supervisor was stopped, frozen or suspended does not count.
 */
#ifndef LAP_SUPERVISE_HEARTBEATS_H
#define LAP_SUPERVISE_HEARTBEATS_H

#include "base/vec.h"
#include "supervise/live.h"

struct lap_pulse {
    int32_t tid;
    uint64_t beats, silence_ns;
    bool settled; /* This silence has been dumped, or its thread has ended. */
};

/* A zeroed one is empty. */
struct lap_heartbeats {
    LAP_VEC(struct lap_pulse) rings;
};

/* Counts `elapsed_ns` against each thread that has been silent since the last look. */
void lap_heartbeats_look(struct lap_heartbeats *heartbeats, struct lap_live *live,
                         uint64_t elapsed_ns);

/* Gives up to `room` threads that are silent for `limit_ns`, the longest first, each only once. */
size_t lap_heartbeats_take_hung(struct lap_heartbeats *heartbeats, const struct lap_live *live,
                                uint64_t limit_ns, struct lap_dump_cause *causes, size_t room);

void lap_heartbeats_free(struct lap_heartbeats *heartbeats);

#endif
