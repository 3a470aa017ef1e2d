#include "analysis/calls.h"

/* The part's state holds one copy of each name that is not a class's, by its hash. */
static const char *function_of(struct lap_report_part *part, const struct lap_event *event)
{
    struct lap_function_name buffer;
    const char *name = lap_call_function(event, &buffer);

    if (name != buffer.text)
        return name;

    uint64_t key = lap_hash(name, strlen(name), 0);
    char *copy = lap_map_get(part->state, key);
    if (!copy && (copy = lap_pool_string(&part->report->pool, name)) &&
        !lap_map_put(part->state, key, copy))
        return NULL;
    return copy;
}

static void end_call(struct lap_last_calls *calls, enum lap_span_change fate)
{
    calls->depth--;
    for (size_t back = 1; back <= lap_last_calls_count(calls); back++) {
        struct lap_call *call = &calls->ring[(calls->total - back) % LAP_LAST_CALLS];

        if (call->depth == calls->depth && call->fate == LAP_SPAN_BEGAN)
            call->fate = fate;
        if (call->depth <= calls->depth)
            return;
    }
}

/* What the program's own handler did after the fault is not what led to it. */
static bool follows_fault(const struct lap_report *report, const struct lap_report_thread *thread,
                          const struct lap_event *event)
{
    const uint64_t clock_error_ns = 2000;

    return lap_cause_is(thread->cause, LAP_CAUSE_SIGNAL) && !event->class->trace->calls_from &&
           lap_elapsed(report->process->dump_ns, event->time_ns) > clock_error_ns;
}

/* A call that goes on is listed again, where it does. */
static bool change_call(struct lap_report_part *part, struct lap_report_thread *thread,
                        const struct lap_span *span, enum lap_span_change change,
                        const struct lap_event *event)
{
    if (span->tid != thread->tid)
        thread = lap_report_thread(part->report, span->tid);
    if (follows_fault(part->report, thread, event))
        return true;

    struct lap_last_calls *calls = lap_part_thread(part, thread);
    calls->end_in_gap = false;
    if (change == LAP_SPAN_ENDED || change == LAP_SPAN_LEFT)
        end_call(calls, change);
    if (change != LAP_SPAN_BEGAN && change != LAP_SPAN_RESUMED)
        return true;

    const char *function =
        function_of(part, change == LAP_SPAN_BEGAN ? event : &(struct lap_event){span->class});
    if (!function)
        return false;
    calls->trace = span->class->trace;
    calls->ring[calls->total++ % LAP_LAST_CALLS] =
        (struct lap_call){function, event->time_ns, calls->depth++, LAP_SPAN_BEGAN,
                          event->has_time && !event->time_is_guess};
    return true;
}

static bool see_loss(struct lap_report_part *part, struct lap_report_thread *thread,
                     const struct lap_event *event)
{
    const struct lap_trace *trace = event->class->trace;

    if (event->class->role != LAP_ROLE_LOSS || !trace->calls_from ||
        !(thread = lap_report_thread(part->report, event->tid)))
        return true;

    struct lap_last_calls *calls = lap_part_thread(part, thread);
    calls->end_in_gap |= calls->trace == trace;
    return true;
}

static void free_names(struct lap_report_part *part)
{
    lap_map_free(part->state);
}

const struct lap_analysis lap_calls_analysis = {
    .size = sizeof(struct lap_map),
    .thread_size = sizeof(struct lap_last_calls),
    .roles = LAP_ROLES(CALL) | LAP_ROLES(LOSS),
    .see = see_loss,
    .span = change_call,
    .free = free_names,
};
