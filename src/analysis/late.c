/*
 * Which span was the late one is known only when it ends, so every span of its name is watched.
 * Helpers return false when out of memory.
 */
#include "analysis/late.h"

enum {
    MAX_NESTING = 256, /* A thread's event counts for this many of the spans that it is in. */
    MAX_THREADS = 16,  /* Whose events are shown with a request. */
};

/* A series of events. */
struct trail {
    int64_t last_ns;
    const struct lap_event_class *last;
    struct lap_pause pause;
};

struct watch {
    struct trail on_thread, of_steps;
    struct lap_recent steps;
    uint64_t id;
    bool has_id, overlaps;
    LIST_ENTRY(watch) link;
};

/* The part's state for a thread: the spans that it began, newest first. */
LIST_HEAD(watch_list, watch);

static void extend(struct trail *trail, const struct lap_event *event)
{
    uint64_t ns = lap_elapsed(trail->last_ns, event->time_ns);

    if (ns > trail->pause.ns)
        trail->pause =
            (struct lap_pause){ns, event->time_ns, trail->last, event->class, event->tid};
    trail->last_ns = event->time_ns;
    trail->last = event->class;
}

/* Beside a span's id proper, programs give a request's in a field such as `id` or `request_id`. */
static bool find_id(const struct lap_event *event, const char *span, uint64_t *id)
{
    size_t length = strlen(span);

    *id = (uint64_t)lap_event_number(event, event->class->id_field, 0);
    for (size_t i = 0; !event->class->id_field && i < event->fields.count; i++) {
        const char *name = event->fields.items[i].class->name;
        const char *rest = name && strncmp(name, span, length) == 0 ? name + length : NULL;

        if (name && (strcmp(name, "id") == 0 || (rest && (!*rest || strcmp(rest, "_id") == 0))) &&
            lap_field_uint(&event->fields.items[i], id))
            return true;
    }
    return event->class->id_field;
}

static bool add_step(struct lap_report_part *part, struct watch *watch,
                     const struct lap_event *event)
{
    extend(&watch->of_steps, event);
    return lap_recent_add(&watch->steps, event, part->report->options.events);
}

static bool see(struct lap_report_part *part, struct lap_report_thread *thread,
                const struct lap_event *event)
{
    struct lap_late_span *late = part->state;
    const char *name = part->report->cause->reason;
    struct watch *watch = LIST_FIRST((struct watch_list *)lap_part_thread(part, thread));
    uint64_t id;

    if (event->class->trace->calls_from)
        return true;
    for (int left = MAX_NESTING; watch && left--; watch = LIST_NEXT(watch, link))
        extend(&watch->on_thread, event);
    if (!late->watches_by_id.count || strcmp(event->class->name, name) == 0 ||
        !find_id(event, name, &id) || !(watch = lap_map_get(&late->watches_by_id, id)))
        return true;
    return add_step(part, watch, event);
}

static bool start_watch(struct lap_report_part *part, struct lap_report_thread *thread,
                        const struct lap_span *span, const struct lap_event *event)
{
    struct lap_late_span *late = part->state;
    struct watch_list *list = lap_part_thread(part, thread);
    struct watch *watch = calloc(1, sizeof *watch);

    if (!watch || !lap_map_put(&late->watches, (uintptr_t)span, watch)) {
        free(watch);
        return false;
    }
    watch->on_thread = watch->of_steps = (struct trail){event->time_ns, event->class};
    if (span->class->pairing == LAP_PAIR_ID && !LIST_EMPTY(list))
        watch->overlaps = LIST_FIRST(list)->overlaps = true;
    LIST_INSERT_HEAD(list, watch, link);
    watch->has_id = find_id(event, span->class->name, &watch->id);
    return !watch->has_id || lap_map_put(&late->watches_by_id, watch->id, watch);
}

static void free_watch(struct watch *watch)
{
    lap_recent_free(&watch->steps);
    free(watch);
}

/* Merges the last events of the threads that began it, took a step of it or ended it. */
static bool gather_events(const struct lap_report *report, struct lap_late_span *late)
{
    const struct lap_recent *series[MAX_THREADS];
    size_t next[MAX_THREADS] = {0}, count = 0, steps = lap_recent_count(&late->steps);

    for (size_t i = 0; i < steps + 2 && count < MAX_THREADS; i++) {
        int32_t tid = i == 0   ? late->begin.event.tid
                      : i == 1 ? late->end_tid
                               : lap_recent_at(&late->steps, i - 2)->tid;
        size_t seen = 0;

        series[count] = &lap_report_thread(report, tid)->events;
        while (series[seen] != series[count])
            seen++;
        count += seen == count;
    }
    for (;;) {
        const struct lap_event *first = NULL;
        size_t from = 0;

        for (size_t i = 0; i < count; i++) {
            const struct lap_event *event =
                next[i] < lap_recent_count(series[i]) ? lap_recent_at(series[i], next[i]) : NULL;

            if (event && (!first || event->time_ns < first->time_ns)) {
                first = event;
                from = i;
            }
        }
        if (!first)
            return true;
        next[from]++;
        if (first->time_ns >= late->begin.event.time_ns &&
            !lap_recent_add(&late->events, first, report->options.events))
            return false;
    }
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/* Takes a span as the late one, unless another's length fits the cause better. */
static bool consider(struct lap_report_part *part, const struct lap_span *span, struct watch *watch,
                     const struct lap_event *end)
{
    const struct lap_report *report = part->report;
    struct lap_late_span *late = part->state;
    int64_t end_ns = end ? end->time_ns : report->end_ns;
    uint64_t took = lap_elapsed(span->start_ns, end_ns), wanted = report->cause->duration_ns;

    /* The recorder measured with its own conversion of the counter, which may differ a little. */
    if ((end ? end->tid : span->last_tid) != report->cause->tid || took + took / 16 < wanted ||
        (late->found &&
         distance(took, wanted) > distance(lap_elapsed(late->start_ns, late->end_ns), wanted)))
        return true;

    late->found = true;
    late->open = !end;
    late->start_ns = span->start_ns;
    late->end_ns = end_ns;
    late->end_tid = report->cause->tid;
    late->changed_threads = late->end_tid != span->tid;
    for (size_t i = 0; i < lap_recent_count(&watch->steps); i++)
        late->changed_threads |= span->class->pairing != LAP_PAIR_NESTED &&
                                 lap_recent_at(&watch->steps, i)->tid != span->tid;
    late->is_request = late->changed_threads || watch->overlaps;
    if (end && !add_step(part, watch, end))
        return false;
    late->pause = late->is_request ? watch->of_steps.pause : watch->on_thread.pause;

    lap_recent_free(&late->events);
    lap_recent_free(&late->steps);
    if (late->is_request) {
        late->steps = watch->steps;
        watch->steps = (struct lap_recent){0};
    }
    return lap_kept_set(&late->begin, lap_report_begin(span)) && gather_events(report, late);
}

/* A scope that ends before those that began inside it belongs to a coroutine, as do they. */
static void note_overlaps(struct watch_list *list, struct watch *ending)
{
    struct watch *inner = LIST_FIRST(list);

    for (int left = MAX_NESTING; inner && inner != ending && left--; inner = LIST_NEXT(inner, link))
        inner->overlaps = ending->overlaps = true;
}

static bool change_span(struct lap_report_part *part, struct lap_report_thread *thread,
                        const struct lap_span *span, enum lap_span_change change,
                        const struct lap_event *event)
{
    struct lap_late_span *late = part->state;

    if (change == LAP_SPAN_BEGAN)
        return strcmp(span->class->name, part->report->cause->reason) != 0 ||
               start_watch(part, thread, span, event);

    struct watch *watch =
        change == LAP_SPAN_STEPPED ? NULL : lap_map_remove(&late->watches, (uintptr_t)span);
    if (!watch)
        return true;
    if (span->class->pairing == LAP_PAIR_SCOPE && span->tid == thread->tid)
        note_overlaps(lap_part_thread(part, thread), watch);

    bool taken = change != LAP_SPAN_ENDED || consider(part, span, watch, event);
    if (watch->has_id && lap_map_get(&late->watches_by_id, watch->id) == watch)
        lap_map_remove(&late->watches_by_id, watch->id);
    LIST_REMOVE(watch, link);
    free_watch(watch);
    return taken;
}

static bool start(struct lap_report_part *part)
{
    if (lap_cause_is(part->report->cause, LAP_CAUSE_SLOW))
        part->roles = LAP_ROLES(PROGRAM) | LAP_ROLES(CALL);
    return true;
}

/* A damaged dump may lack the end. One that has it may also have older spans that never ended. */
static bool finish(struct lap_report_part *part)
{
    struct lap_late_span *late = part->state;

    for (const struct lap_span *span = NULL; (span = lap_spans_next(&part->report->spans, span));) {
        struct watch *watch = lap_map_get(&late->watches, (uintptr_t)span);

        if (watch && (!late->found || late->open) && !consider(part, span, watch, NULL))
            return false;
    }
    return true;
}

static void free_late(struct lap_report_part *part)
{
    struct lap_late_span *late = part->state;

    LAP_MAP_FOR (slot, &late->watches)
        free_watch(slot->value);
    lap_map_free(&late->watches);
    lap_map_free(&late->watches_by_id);
    lap_kept_free(&late->begin);
    lap_recent_free(&late->events);
    lap_recent_free(&late->steps);
}

const struct lap_analysis lap_late_analysis = {
    .size = sizeof(struct lap_late_span),
    .thread_size = sizeof(struct watch_list),
    .start = start,
    .see = see,
    .span = change_span,
    .finish = finish,
    .free = free_late,
};
