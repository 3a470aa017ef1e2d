/* The captures of one run, driven together. One that fails is reported and dropped. */
#ifndef LAP_SUPERVISE_CAPTURES_H
#define LAP_SUPERVISE_CAPTURES_H

#include "capture/capture.h"

enum {
    LAP_MAX_CAPTURES = 2
};

struct lap_captures {
    struct lap_capture *items[LAP_MAX_CAPTURES]; /* NULL: none, or dropped. */
    struct lap_problems *problems;
    unsigned pauses; /* Dumps of several processes may overlap. */
};

bool lap_captures_any(const struct lap_captures *all);
void lap_captures_attach(struct lap_captures *all, pid_t child);
void lap_captures_service(struct lap_captures *all, size_t index);
void lap_captures_meet(struct lap_captures *all, pid_t pid);
void lap_captures_pause(struct lap_captures *all);
void lap_captures_resume(struct lap_captures *all);

/* Adds their folders to a published dump, each by rename. They must be paused. */
void lap_captures_save(struct lap_captures *all, pid_t pid, const char *dump, bool durable);
void lap_captures_close(struct lap_captures *all);

#endif
