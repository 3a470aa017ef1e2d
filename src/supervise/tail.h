/*
 * A running process's events, round by round. Each round is a small dump of what is new since the
 * last, so that events have their references, extras and symbols just as in any other.
 */
#ifndef LAP_SUPERVISE_TAIL_H
#define LAP_SUPERVISE_TAIL_H

#include "supervise/live.h"

struct lap_tail {
    struct lap_live *live;
    struct lap_dump_progress *progress;
    char folder[LAP_MAX_PATH]; /* Private, and empty between rounds. */
    struct lap_dump_result round;
    bool has_ended; /* The last round had the process's last events. */
};

/* Takes `live`, also on failure. *tail must be closed in either case. */
int lap_tail_open(struct lap_tail *tail, struct lap_live *live, struct lap_error *err);
void lap_tail_close(struct lap_tail *tail);

/* Writes the next round at round.path, and removes the last. It follows the process through exec.
 */
int lap_tail_next(struct lap_tail *tail, struct lap_error *err);

#endif
