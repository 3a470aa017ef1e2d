/*
 * Gathers, in words, all that an export lacks: the losses that the trace recorded, and the damage
 * met while reading it. Whoever gets the exported file never saw our standard error.
 */
#ifndef LAP_VIEWS_EXPORT_LOSSES_H
#define LAP_VIEWS_EXPORT_LOSSES_H

#include "base/out.h"
#include "timeline/process.h"

struct lap_losses {
    struct lap_problems problems; /* Open the timeline with these. */
    struct lap_problems *forward; /* Which they are passed on to. May be NULL. */
    LAP_VEC(const char *) damage, recorded;
    struct lap_pool pool;
    bool out_of_memory;
};

struct lap_losses lap_losses_start(struct lap_problems *forward);

/* Adds a LAP_EVENT_LOSS to `recorded`, and returns its words. */
const char *lap_losses_record(struct lap_losses *losses, const struct lap_event *event);

/* Recorded losses, then damage. The words are one line of UTF-8 that is safe on a terminal. */
size_t lap_losses_count(const struct lap_losses *losses);
const char *lap_losses_at(const struct lap_losses *losses, size_t index);

void lap_losses_free(struct lap_losses *losses);

#endif
