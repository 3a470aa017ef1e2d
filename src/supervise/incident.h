/*
 * --together: a dump of one process is a dump of all.
 *
 * When a process is about to be dumped, the others are dumped first, into a hidden folder. That
 * becomes the folder `peers` of its dump. A process that crashes in the next few seconds is taken
 * to have crashed because of the first, and its dump replaces its earlier one there.
 */
#ifndef LAP_SUPERVISE_INCIDENT_H
#define LAP_SUPERVISE_INCIDENT_H

#include "base/vec.h"
#include "supervise/group.h"
#include "supervise/writing.h"

struct lap_incident_peer {
    pid_t pid;
    bool is_failing; /* It is writing a dump of its own, which the incident waits for. */
    char name[128];  /* Of its dump. */
};

struct lap_incident {
    bool enabled;
    struct lap_group group;

    /* Of the latest one. */
    uint64_t begun_ns, closes_ns; /* The second is 0 once it has closed. */
    pid_t first;                  /* 0 if it is another supervisor's. */
    char peers_folder[LAP_MAX_PATH + 160];
    char dump[LAP_MAX_PATH + 128]; /* The first process's; empty until that is finished. */
    LAP_VEC(struct lap_incident_peer) peers;
};

/*
 * Process `first` is about to be dumped: dumps the others of `pids`, and those of the group, unless
 * an incident is still open. `reason` completes "was running when". With `hold` they are all
 * stopped meanwhile, so that none runs on while another is being written.
 */
void lap_incident_begin(struct lap_incident *incident, pid_t first, const char *reason, bool hold,
                        const lap_id_list *pids, const struct lap_dump_settings *settings);

/* The same for a LAP_NOTICE_INCIDENT from another supervisor. */
void lap_incident_join(struct lap_incident *incident, const struct lap_notice *notice,
                       const lap_id_list *pids, const struct lap_dump_settings *settings);

/* Whether the process was dumped for another's failure within that time. */
bool lap_incident_has_peer(const struct lap_incident *incident, pid_t pid, uint64_t within_ns);

/* A dump of ours is finished. Returns whether it has become part of the open incident. */
bool lap_incident_take_dump(struct lap_incident *incident, pid_t pid, const char *dump);

/* Closes the incident if its time is up, or `now`. Then it returns its path; else NULL. */
const char *lap_incident_close(struct lap_incident *incident, bool now);

void lap_incident_free(struct lap_incident *incident);

#endif
