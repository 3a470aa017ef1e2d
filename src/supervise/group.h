/*
 * Supervisors that have joined by a name: `run --together=NAME`. Each puts a link to its inbox in
 * one folder beside the arenas. They must be of one user, and share that folder and /dev/shm.
 */
#ifndef LAP_SUPERVISE_GROUP_H
#define LAP_SUPERVISE_GROUP_H

#include "supervise/inbox.h"

struct lap_group {
    int folder; /* -1 without a name; then there are no others. */
    char link[32];
};

/* The name may be NULL or empty. */
int lap_group_join(struct lap_group *group, const char *name, const struct lap_inbox *inbox,
                   struct lap_error *err);
void lap_group_leave(struct lap_group *group);

/* One at a time begins an incident, or two would each wait for the other. It does not block. */
bool lap_group_lock(const struct lap_group *group);
void lap_group_unlock(const struct lap_group *group);

/* Sends each of the others the notice, and a copy of the descriptor, which it closes when done. */
void lap_group_tell(const struct lap_group *group, const struct lap_notice *notice, int enclosed);

#endif
