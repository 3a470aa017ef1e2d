/*
 * Which span was the late one is known only at the end, so the late thread's entries and returns
 * are noted as they come, and added up afterwards. Helpers return false when out of memory.
 */
#include "analysis/call_times.h"

#include "analysis/late.h"

#include <lastlap/read.h>

/* A dump is made no later than this after the span that caused it. */
#define LONGEST_DELAY_NS UINT64_C(10000000000)

static bool start(struct lap_report_part *part)
{
    if (lap_cause_is(part->report->cause, LAP_CAUSE_SLOW))
        part->roles |= LAP_ROLES(CALL) | LAP_ROLES(PROGRAM);
    return true;
}

static bool note_switched_off(struct lap_report_part *part, const struct lap_event *event)
{
    struct lap_call_times *times = part->state;
    struct lap_switched_off off = {.time_ns = event->time_ns};
    size_t size;
    const char *name = lap_field_string(lap_event_field(event, "function"), &size);

    if (!name)
        return true;
    lap_field_uint(lap_event_field(event, "calls_per_second"), &off.calls_per_second);
    off.function = lap_pool_copy(&part->report->pool, name, size);
    return off.function && LAP_VEC_PUSH(&times->switched_off, off);
}

static bool see(struct lap_report_part *part, struct lap_report_thread *thread,
                const struct lap_event *event)
{
    const struct lap_cause *cause = part->report->cause;
    struct lap_call_times *times = part->state;

    (void)thread;
    if (lap_event_is(event, LAP_ROLES(CALLS_OFF)))
        return note_switched_off(part, event);
    if (!times->first_end_ns && event->tid == cause->tid && event->class->kind == LAP_EVENT_END &&
        strcmp(event->class->name, cause->reason) == 0)
        times->first_end_ns = event->time_ns;
    return true;
}

static bool enter(struct lap_report_part *part, const char *function)
{
    struct lap_call_times *times = part->state;
    uint64_t key = lap_hash(function, strlen(function), (uintptr_t)times->current);
    struct lap_call_path *path = lap_map_get(&times->paths, key);

    if (!path) {
        path = LAP_POOL_NEW(&part->report->pool, struct lap_call_path, 1);
        if (!path || !(path->function = lap_pool_string(&part->report->pool, function)) ||
            !lap_map_put(&times->paths, key, path))
            return false;
        path->caller = times->current;
    }
    times->current = path;
    return true;
}

static bool change_call(struct lap_report_part *part, struct lap_report_thread *thread,
                        const struct lap_span *span, enum lap_span_change change,
                        const struct lap_event *event)
{
    const struct lap_report *report = part->report;
    struct lap_call_times *times = part->state;
    struct lap_function_name buffer;

    (void)thread;
    if (!lap_span_is_call(span) || span->tid != report->cause->tid)
        return true;
    if (change == LAP_SPAN_BEGAN || change == LAP_SPAN_RESUMED) {
        const struct lap_event begin = {span->class};

        if (!enter(part, lap_call_function(change == LAP_SPAN_BEGAN ? event : &begin, &buffer)))
            return false;
    } else if ((change == LAP_SPAN_ENDED || change == LAP_SPAN_LEFT) && times->current) {
        times->current = times->current->caller;
    }
    if (lap_elapsed(event->time_ns, report->process->dump_ns) >
        report->cause->duration_ns + LONGEST_DELAY_NS)
        times->turns.count = 0;
    return LAP_VEC_PUSH(&times->turns, (struct lap_call_turn){event->time_ns, times->current,
                                                              change == LAP_SPAN_BEGAN});
}

static int compare_paths(const void *left, const void *right)
{
    const struct lap_call_path *a = *(struct lap_call_path *const *)left;
    const struct lap_call_path *b = *(struct lap_call_path *const *)right;

    if (a->own_ns != b->own_ns)
        return a->own_ns < b->own_ns ? 1 : -1;
    return strcmp(a->function, b->function);
}

static bool add_up(struct lap_call_times *times, int64_t start_ns, int64_t end_ns)
{
    const struct lap_call_turn *turns = times->turns.items;

    for (size_t i = 0; i < times->turns.count && turns[i].time_ns < end_ns; i++) {
        struct lap_call_path *path = turns[i].path;
        int64_t until_ns = i + 1 < times->turns.count ? turns[i + 1].time_ns : end_ns;
        uint64_t ns = lap_elapsed(LAP_MAX(turns[i].time_ns, start_ns), LAP_MIN(until_ns, end_ns));

        if (!path)
            continue;
        if (ns && !path->own_ns && !LAP_VEC_PUSH(&times->costliest, path))
            return false;
        path->own_ns += ns;
        path->calls += turns[i].is_entry && turns[i].time_ns >= start_ns;
    }
    LAP_VEC_SORT(&times->costliest, compare_paths);
    return true;
}

static bool finish(struct lap_report_part *part)
{
    const struct lap_report *report = part->report;
    const struct lap_late_span *late = lap_report_part(report, &lap_late_analysis)->state;
    struct lap_call_times *times = part->state;

    /* A request's thread may have been working for others. */
    if (!times->turns.count || late->is_request)
        return true;
    if (late->found) {
        times->known_ns = lap_elapsed(late->start_ns, late->end_ns);
        return add_up(times, late->start_ns, late->end_ns);
    }

    /* Its own calls have overwritten its beginning, so all that came before its end is within it.
     */
    int64_t first_ns = times->turns.items[0].time_ns;
    times->known_ns = lap_elapsed(first_ns, times->first_end_ns);
    return times->known_ns > report->cause->duration_ns ||
           add_up(times, first_ns, times->first_end_ns);
}

static void free_times(struct lap_report_part *part)
{
    struct lap_call_times *times = part->state;

    LAP_VEC_FREE(&times->costliest);
    LAP_VEC_FREE(&times->switched_off);
    LAP_VEC_FREE(&times->turns);
    lap_map_free(&times->paths);
}

const struct lap_analysis lap_call_times_analysis = {
    .size = sizeof(struct lap_call_times),
    .roles = LAP_ROLES(CALLS_OFF),
    .start = start,
    .see = see,
    .span = change_call,
    .finish = finish,
    .free = free_times,
};
