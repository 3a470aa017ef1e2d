/* Whether the traces of a timeline can be put in one order. */
#include "open/opener.h"

#include <strings.h>

static bool share_clock(const struct lap_trace *a, const struct lap_trace *b)
{
    return a->clock_id && b->clock_id && strcasecmp(a->clock_id, b->clock_id) == 0;
}

static uint64_t wall_offset(const struct lap_trace *trace)
{
    return trace->has_wall_time ? (uint64_t)trace->wall_offset_ns : 0;
}

/*
 * Every trace measures the distance to wall time for itself, with some error, and the wall clock
 * may have been stepped in between. What shares a dump's clock is therefore ordered by that clock.
 */
static void follow_dumps(const lap_trace_list *traces)
{
    LAP_SCOPED(lap_map_free) struct lap_map dumps = {0};

    for (int pass = 0; pass < 2; pass++)
        LAP_VEC_FOR (item, traces) {
            /* Sources hand out their traces as constant, but leave this one member to us. */
            struct lap_trace *trace = (struct lap_trace *)*item;
            const char *id = trace->clock_id ? trace->clock_id : "";
            uint64_t key = lap_hash(id, strlen(id), 0);
            const struct lap_trace *dump = lap_map_get(&dumps, key);

            if (!dump && trace->process)
                lap_map_put(&dumps, key, trace);
            else if (dump && share_clock(dump, trace))
                trace->order_shift_ns = (int64_t)(wall_offset(dump) - wall_offset(trace));
        }
}

static bool is_on_wall_clock(const struct lap_trace *trace)
{
    return trace->has_wall_time || trace->order_shift_ns;
}

void lap_opener_relate_clocks(struct lap_opener *opener)
{
    const lap_trace_list *traces = &opener->timeline->traces;
    const struct lap_trace *first = traces->count ? traces->items[0] : NULL, *loosely = NULL;

    follow_dumps(traces);
    for (size_t i = 1; i < traces->count && !opener->options.process_only; i++) {
        const struct lap_trace *trace = traces->items[i];

        if (share_clock(first, trace))
            continue;
        if (!is_on_wall_clock(first) || !is_on_wall_clock(trace)) {
            lap_problem(opener->options.problems, LAP_WARNING, trace->path, LAP_NO_OFFSET,
                        "its clock is unrelated to that of %s, so the order between their events "
                        "means nothing",
                        first->path);
            return;
        }
        if (!loosely && first->clock_id && trace->clock_id)
            loosely = trace;
    }
    if (loosely)
        lap_problem(opener->options.problems, LAP_WARNING, loosely->path, LAP_NO_OFFSET,
                    "its clock is unrelated to that of %s (another machine or boot); they are "
                    "merged by wall time, which is only as good as it was kept",
                    first->path);
}
