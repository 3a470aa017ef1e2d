/* One pass over a source: the events that a filter lets through, printed or counted. */
#ifndef LAP_VIEWS_PRINT_LISTING_H
#define LAP_VIEWS_PRINT_LISTING_H

#include "timeline/source.h"
#include "views/print/filter.h"
#include "views/print/print.h"
#include "views/print/progress.h"

enum lap_event_listing_form {
    LAP_LISTING_NONE,
    LAP_LISTING_TEXT,
    LAP_LISTING_JSON,
};

struct lap_event_listing {
    enum lap_event_listing_form form;
    struct lap_print_options options;
    struct lap_out *out;
    struct lap_filter *filter;     /* May be NULL. */
    struct lap_problems *problems; /* Hears of losses that are no line of text. May be NULL. */
    struct lap_progress *progress;
    uint64_t skip;  /* So many of the events that pass are left out first. */
    uint64_t limit; /* And after so many more it stops. */

    uint64_t count;  /* How many passed and were not skipped. Inferred losses are no events. */
    int64_t last_ns; /* The latest lap_event_order() of any event, if there is a filter. */
};

/* It also stops when the output fails. */
int lap_list_events(struct lap_source *source, struct lap_event_listing *listing,
                    struct lap_error *err);

#endif
