/* What a dump's kernel trace needs and no event says: throttling, and ids in a pid namespace. */
#ifndef LAP_CAPTURE_SURROUNDINGS_H
#define LAP_CAPTURE_SURROUNDINGS_H

#include "base/map.h"
#include "kernel/samples.h"

#include <sys/types.h>

/* A zeroed one is empty. What does not fit in memory is left out. */
struct lap_surroundings {
    LAP_VEC(struct lap_sample_record) ids, throttlings;

    /* The last look at a cgroup. */
    uint64_t cgroup_key, throttled_ns;
    int64_t looked_ns;
};

/* Reads how long the process's cgroup has been throttled. `now_ns` is on the kernel's clock. */
void lap_surroundings_look(struct lap_surroundings *self, pid_t pid, int64_t now_ns);

/* Notes the ids of the process's threads, if it is in a pid namespace. */
void lap_surroundings_meet(struct lap_surroundings *self, pid_t pid);

void lap_surroundings_write(const struct lap_surroundings *self, pid_t pid, struct lap_out *out);
void lap_surroundings_free(struct lap_surroundings *self);

#endif
