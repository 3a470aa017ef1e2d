/* The processes of one run that have an arena, and the dumps that the supervisor makes of them. */
#ifndef LAP_SUPERVISE_FAMILY_H
#define LAP_SUPERVISE_FAMILY_H

#include "arena/notice.h"
#include "supervise/captures.h"
#include "supervise/deadlocks.h"
#include "supervise/heartbeats.h"
#include "supervise/hook.h"
#include "supervise/incident.h"
#include "supervise/keeper.h"
#include "supervise/late.h"

struct lap_member {
    pid_t pid;
    struct lap_arena_file *file; /* NULL for an anonymous arena. */
    struct lap_live *live;       /* Only while hangs are watched for. */
    struct lap_heartbeats heartbeats;
    struct lap_deadlock_watch deadlock;
    uint64_t hang_dumped_ns;
    struct lap_late_watch *late; /* Only once it times spans. */
    pid_t parent;                /* As it was at first. */
    int wait_status;             /* LAP_STATUS_UNKNOWN until its parent has told us. */
    bool seen_ended;             /* By the last sweep. */
};

struct lap_family {
    pid_t command; /* Its end is known from its wait status, and the others' from their locks. */
    uint64_t hang_ns, interval_ns;
    int late_bell; /* An eventfd, readable when lap_family_dump_late() may have work. */
    struct lap_dump_settings settings;
    struct lap_captures *captures;
    struct lap_keeper *keeper; /* May be NULL. */
    LAP_VEC(struct lap_member) members;
    struct lap_incident incident;
    struct lap_dump_hook *hook;
    LAP_VEC(char *) unfinished; /* Dumps that the hook must wait for: --after adds to them. */
    bool dumps_failure;
    bool has_dumped, has_dumped_command; /* The second: of its end. */
};

/* `path` is the arena's, or empty. One that is known already is ignored. */
void lap_family_add(struct lap_family *family, pid_t pid, uid_t uid, const char *path);

/* Looks for live descendants whose notices were lost. */
void lap_family_search(struct lap_family *family);

/* A parent says how its child has ended. The child's pid is that of the parent's namespace. */
void lap_family_reaped(struct lap_family *family, pid_t parent, pid_t child, int wait_status);

/*
 * Recovers the descendants that have been killed, and forgets all that have ended. Unless it is the
 * last sweep, one whose status is not known yet is left until the next.
 */
void lap_family_sweep(struct lap_family *family, bool last);

/* Dumps the crash of a process that cannot, and is waiting. Returns whether it could. */
bool lap_family_dump_handover(struct lap_family *family, pid_t pid,
                              const struct lap_notice *notice);

/* Counts `elapsed_ns` against silent threads, and dumps the processes that hang. */
void lap_family_check_hangs(struct lap_family *family, uint64_t elapsed_ns);

/* From now on, dumps that process's late spans for it. */
void lap_family_watch_late(struct lap_family *family, pid_t pid);
void lap_family_dump_late(struct lap_family *family);

/* The command has ended: dumps it if a signal killed it and it has not dumped that itself. */
void lap_family_bury_command(struct lap_family *family, const char *program, int wait_status);

/* Adds the captures' traces to a dump, within the quota. They must be paused. */
void lap_family_complete_dump(struct lap_family *family, pid_t pid, const char *dump);

/* With --together: recovers those that have been killed, even if they are only now ending. */
void lap_family_notice_deaths(struct lap_family *family);

/* A dump of the process is about to be made. `what` has happened to it, such as "crashed". */
void lap_family_begin_incident(struct lap_family *family, pid_t pid, const char *what, bool hold);
void lap_family_join_incident(struct lap_family *family, const struct lap_notice *notice);

/* Closes the incident if its time is up, or `now`, and gives the hook what is finished. */
void lap_family_close_incident(struct lap_family *family, bool now);

/* A dump is whole: it goes into the open incident, if it is our user's, or else to the hook. */
void lap_family_publish(struct lap_family *family, pid_t pid, const char *dump, bool is_ours,
                        bool survives);

void lap_family_free(struct lap_family *family);

#endif
