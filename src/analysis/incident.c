#include "analysis/incident.h"

#include "base/macros.h"

enum {
    FEW_EVENTS = 2
};

static bool start(struct lap_report_part *part)
{
    struct lap_incident_summary *summary = part->state;
    const struct lap_report *report = part->report;

    if (report->peers.count &&
        !LAP_VEC_PUSH(&summary->processes, (struct lap_incident_process){report->trace}))
        return false;
    LAP_VEC_FOR (peer, &report->peers)
        if (!LAP_VEC_PUSH(&summary->processes, (struct lap_incident_process){*peer}))
            return false;
    return true;
}

/* Each keeps its own, or a busy process would crowd out the one that sent a single message. */
static bool see_peer(struct lap_report_part *part, const struct lap_event *event)
{
    struct lap_incident_summary *summary = part->state;

    if (event->time_ns > part->report->process->dump_ns)
        return true;
    LAP_VEC_FOR (process, &summary->processes)
        if (process->trace == event->class->trace->dump)
            return lap_recent_add(&process->events, event, part->report->options.events);
    return true;
}

static bool see(struct lap_report_part *part, struct lap_report_thread *thread,
                const struct lap_event *event)
{
    (void)thread;
    return !part->report->peers.count || see_peer(part, event);
}

struct place {
    const struct lap_event *event;
    size_t order;
};

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;

    if (a->event->time_ns != b->event->time_ns)
        return a->event->time_ns < b->event->time_ns ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static bool merge(const struct lap_incident_summary *summary, size_t each, struct lap_recent *out)
{
    LAP_VEC(struct place) places = {0};
    bool whole = true;

    LAP_VEC_FOR (process, &summary->processes) {
        size_t count = lap_recent_count(&process->events);

        for (size_t i = count - LAP_MIN(count, each); i < count; i++) {
            struct place place = {lap_recent_at(&process->events, i), places.count};

            whole &= LAP_VEC_PUSH(&places, place);
        }
    }
    LAP_VEC_SORT(&places, compare_places);
    LAP_VEC_FOR (place, &places)
        whole &= lap_recent_add(out, place->event, SIZE_MAX);
    LAP_VEC_FREE(&places);
    return whole;
}

static bool finish(struct lap_report_part *part)
{
    struct lap_incident_summary *summary = part->state;

    return merge(summary, SIZE_MAX, &summary->events) &&
           merge(summary, FEW_EVENTS, &summary->few_events);
}

static void free_summary(struct lap_report_part *part)
{
    struct lap_incident_summary *summary = part->state;

    LAP_VEC_FOR (process, &summary->processes)
        lap_recent_free(&process->events);
    LAP_VEC_FREE(&summary->processes);
    lap_recent_free(&summary->events);
    lap_recent_free(&summary->few_events);
}

const struct lap_analysis lap_incident_analysis = {
    .size = sizeof(struct lap_incident_summary),
    .roles = LAP_ROLES(PROGRAM),
    .start = start,
    .see = see,
    .see_peer = see_peer,
    .finish = finish,
    .free = free_summary,
};
