/* The lives of the buffers that the fault address, or a register of a blamed thread, points into.
 */
#ifndef LAP_ANALYSIS_POINTERS_H
#define LAP_ANALYSIS_POINTERS_H

#include "analysis/buffer.h"
#include "analysis/report.h"

struct lap_pointer {
    const char *name; /* Of the register; NULL for the fault address. */
    const struct lap_report_thread *thread;
    struct lap_cover cover;
    struct lap_recent events;     /* That cover it. */
    struct lap_referenced memory; /* The newest reference among them, if `reference` is set. */

    /* In this order they tell more of a crash. For a packet, `memory` is its frame. */
    enum lap_pointee {
        LAP_POINTS_TO_BUFFER,
        LAP_POINTS_INTO_MBUF,
        LAP_POINTS_INTO_FRAME,
        LAP_POINTS_TO_MBUF,
    } pointee;
};

/* The part's state. */
struct lap_pointers {
    LAP_VEC(struct lap_pointer) list;        /* In the end, only those that some event covers. */
    uint64_t references[LAP_STATE_GONE + 1]; /* How many of all events' are in each state. */
    lap_extents extents;
};

extern const struct lap_analysis lap_pointers_analysis;

static inline bool lap_report_has_packet_clue(const struct lap_report *report)
{
    const struct lap_report_part *part = lap_report_part(report, &lap_pointers_analysis);
    const struct lap_pointers *pointers = part ? part->state : NULL;

    return pointers && pointers->list.count && pointers->list.items->pointee;
}

/* Whether this is the reference that the fault address points into. */
static inline bool lap_report_is_at_fault(const struct lap_report *report,
                                          const struct lap_referenced *memory)
{
    const struct lap_report_part *part = lap_report_part(report, &lap_pointers_analysis);
    const struct lap_pointers *pointers = part ? part->state : NULL;
    const struct lap_pointer *first =
        pointers && pointers->list.count ? pointers->list.items : NULL;
    const struct lap_reference *shown = first && !first->name ? first->memory.reference : NULL;

    return shown && shown->size && shown->address == memory->reference->address;
}

#endif
