/* The companions of one run, driven together. One that fails is reported and dropped. */
#ifndef LAP_SUPERVISE_COMPANIONS_H
#define LAP_SUPERVISE_COMPANIONS_H

#include "supervise/companion.h"

enum {
    LAP_MAX_COMPANIONS = 2
};

struct lap_companions {
    struct lap_companion *items[LAP_MAX_COMPANIONS]; /* NULL: none, or dropped. */
    struct lap_problems *problems;
    unsigned pauses; /* Dumps of several processes may overlap. */
};

bool lap_companions_any(const struct lap_companions *all);
void lap_companions_attach(struct lap_companions *all, pid_t child);
void lap_companions_service(struct lap_companions *all, size_t index);
void lap_companions_pause(struct lap_companions *all);
void lap_companions_resume(struct lap_companions *all);

/* Adds their folders to a published dump, each by rename. They must be paused. */
void lap_companions_save(struct lap_companions *all, pid_t pid, const char *dump);
void lap_companions_close(struct lap_companions *all);

#endif
