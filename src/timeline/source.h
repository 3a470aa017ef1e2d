/*
 * A source is pulled for events in time order. An input with several streams gives one source for
 * each, and the merge makes one of many.
 *
 * Sources survive damage: they report it to the lap_problems that they were opened with, and go on
 * at the next place that they can trust. Only a failure that ends the reading is returned.
 */
#ifndef LAP_TIMELINE_SOURCE_H
#define LAP_TIMELINE_SOURCE_H

#include "base/error.h"
#include "base/scope.h"
#include "base/vec.h"
#include "timeline/event.h"

/* Embedded in each kind of source. */
struct lap_source {
    /* 1 with an event, 0 at the end (of a live source: none for now), or a lap_status. */
    int (*next)(struct lap_source *self, const struct lap_event **out, struct lap_error *err);
    void (*close)(struct lap_source *self);
    uint64_t bytes_read, bytes_total; /* For showing progress; 0 if unknown. */
};

static inline void lap_source_close(struct lap_source *source)
{
    if (source)
        source->close(source);
}
LAP_DEFINE_AUTO(struct lap_source, lap_source_close)

typedef LAP_VEC(const struct lap_trace *) lap_trace_list;

/* Owns its sources. */
typedef LAP_VEC(struct lap_source *) lap_source_list;

/* Takes the source, and closes it on failure. */
int lap_source_list_add(lap_source_list *list, struct lap_source *source, struct lap_error *err);
void lap_source_list_close(lap_source_list *list);

/*
 * Takes every source out of the list, also on failure, and gives their events ordered by time:
 * wall time where a trace has it. Equal times keep the list's order. No source is closed before
 * the merge is.
 */
int lap_merge_open(lap_source_list *list, struct lap_source **out, struct lap_error *err);

#endif
