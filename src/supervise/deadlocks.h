/* Finds the threads of one process that wait for each other's locks, for `run --hang`. */
#ifndef LAP_SUPERVISE_DEADLOCKS_H
#define LAP_SUPERVISE_DEADLOCKS_H

#include "supervise/live.h"

/* A zeroed one has seen none. Its time is added up look by look, as that of heartbeats is. */
struct lap_deadlock_watch {
    uint64_t key; /* Of the threads and locks in cycles; 0 if there are none. */
    uint64_t lasted_ns, since_look_ns;
    bool settled; /* This one has been dumped. */
    size_t count;
    int32_t tids[16];
};

/* Counts `elapsed_ns`. It looks at the threads only a few times in each `limit_ns`. */
void lap_deadlocks_look(struct lap_deadlock_watch *watch, struct lap_live *live,
                        uint64_t elapsed_ns, uint64_t limit_ns);

/* Gives up to `room` threads of a deadlock that has lasted for `limit_ns`, only once. */
size_t lap_deadlocks_take(struct lap_deadlock_watch *watch, uint64_t limit_ns,
                          struct lap_dump_cause *causes, size_t room);

#endif
