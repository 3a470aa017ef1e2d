/* A line on a terminal that says how far long work has come. Short work shows nothing. */
#ifndef LAP_VIEWS_PRINT_PROGRESS_H
#define LAP_VIEWS_PRINT_PROGRESS_H

#include "timeline/source.h"

struct lap_progress {
    int fd; /* -1: nothing is ever shown. */
    int64_t next_ns;
    bool shown;
};

/* Shows progress on `fd` only if that is a terminal. */
struct lap_progress lap_progress_start(int fd);

/* Reads the clock, so call it once in some thousands of events. */
void lap_progress_show(struct lap_progress *progress, const struct lap_source *source,
                       uint64_t events);

/* Wipes the line, before anything else is written there. */
void lap_progress_clear(struct lap_progress *progress);

#endif
