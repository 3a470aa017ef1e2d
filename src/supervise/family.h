/* The processes of one run that have an arena, and the dumps that the supervisor makes of them. */
#ifndef LAP_SUPERVISE_FAMILY_H
#define LAP_SUPERVISE_FAMILY_H

#include "supervise/captures.h"
#include "supervise/heartbeats.h"

struct lap_member {
    pid_t pid;
    struct lap_arena_file *file; /* NULL for an anonymous arena. */
    struct lap_live *live;       /* Only while hangs are watched for. */
    struct lap_heartbeats heartbeats;
    uint64_t hang_dumped_ns;
};

struct lap_family {
    pid_t command; /* Its end is known from its wait status, and the others' from their locks. */
    uint64_t hang_ns, interval_ns;
    struct lap_dump_settings settings;
    struct lap_captures *captures;
    LAP_VEC(struct lap_member) members;
};

/* `path` is the arena's, or empty. One that is known already is ignored. */
void lap_family_add(struct lap_family *family, pid_t pid, uid_t uid, const char *path);

/* Looks for live descendants whose notices were lost. */
void lap_family_search(struct lap_family *family);

/* Recovers the descendants that have been killed, and forgets all that have ended. */
void lap_family_sweep(struct lap_family *family);

/* Counts `elapsed_ns` against silent threads, and dumps the processes that hang. */
void lap_family_check_hangs(struct lap_family *family, uint64_t elapsed_ns);

/* The command has ended: dumps it if a signal killed it and it has not dumped that itself. */
void lap_family_bury_command(struct lap_family *family, const char *program, int signal_number);

/* Adds the captures' traces to a dump, within the quota. They must be paused. */
void lap_family_complete_dump(struct lap_family *family, pid_t pid, const char *dump);

void lap_family_free(struct lap_family *family);

#endif
