/* Helpers return false when out of memory. */
#include "analysis/spans.h"

#include "base/macros.h"
#include "timeline/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* An end that finds no begin of its own sort looks this far for one of another. */
#define MAX_SEARCH 256

struct span_name {
    uint64_t hash;
    int64_t horizon_ns; /* From then on, the threads that end such spans all have history. */
};

/* A thread's calls and its other spans each nest among themselves, so each have one of these. */
struct span_thread {
    uint64_t key;
    int64_t first_ns, complete_ns; /* Rare events may be older than the complete history. */
    LIST_HEAD(, lap_span) open;    /* Innermost first. */
};

static uint64_t mix(uint64_t seed, uint64_t value)
{
    uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15U;

    return mixed ^ mixed >> 32;
}

/* From when on none of the thread's events has been overwritten. */
static int64_t complete_from(const struct lap_event *event)
{
    const struct lap_process *process = event->class->trace->process;
    int64_t start_ns = INT64_MIN;

    for (size_t i = 0; process && i < process->completes.count; i++)
        if (process->completes.items[i].tid == event->tid)
            start_ns = LAP_MAX(start_ns, process->completes.items[i].from_ns);
    return start_ns;
}

static struct span_thread *thread_of(struct lap_spans *spans, const struct lap_event *event)
{
    /* Every CPU has an idle task with tid 0. A kernel trace may learn a thread's pid only later. */
    int32_t within = event->tid <= 0 ? event->cpu : event->task ? 0 : event->pid;
    uint64_t key = (uint64_t)(uint32_t)within << 33 | (uint64_t)(uint32_t)event->tid << 1 |
                   (event->class->role == LAP_ROLE_CALL);
    struct span_thread *thread = spans->last_thread;

    if (thread && thread->key == key)
        return thread;
    thread = lap_map_get(&spans->threads, key);
    if (!thread) {
        thread = LAP_POOL_NEW(&spans->pool, struct span_thread, 1);
        if (!thread || !lap_map_put(&spans->threads, key, thread))
            return NULL;
        *thread = (struct span_thread){key, event->time_ns, complete_from(event)};
    }
    return spans->last_thread = thread;
}

/* The map holds each name under its hash, and under the address of each of its classes. */
static struct span_name *name_of(struct lap_spans *spans, const struct lap_event_class *class)
{
    struct span_name *name = lap_map_get(&spans->names, (uintptr_t) class);

    if (name)
        return name;

    const char *text = class->span ? class->span : class->name;
    uint64_t hash = lap_hash(text, strlen(text), class->role);
    name = lap_map_get(&spans->names, hash);
    if (!name) {
        name = LAP_POOL_NEW(&spans->pool, struct span_name, 1);
        if (!name || !lap_map_put(&spans->names, hash, name))
            return NULL;
        *name = (struct span_name){hash, INT64_MIN};
    }
    return lap_map_put(&spans->names, (uintptr_t) class, name) ? name : NULL;
}

static uint64_t id_key_of(const struct lap_event *event)
{
    uint64_t id = (uint64_t)lap_event_number(event, event->class->id_field, 0);

    return mix(mix(1, (uint32_t)event->pid), id);
}

static uint64_t key_of(const struct lap_event *event, const struct span_thread *thread,
                       const struct span_name *name)
{
    const struct lap_event_class *class = event->class;
    uint64_t owner = class->pairing == LAP_PAIR_NESTED ? thread->key : (uint32_t)event->pid;
    uint64_t value = class->pairing >= LAP_PAIR_SCOPE
                         ? event->scope
                         : (uint64_t)lap_event_number(event, class->id_field, 0);

    return mix(mix(name->hash + class->pairing, owner), value);
}

static bool discard(struct lap_spans *spans, struct lap_span *span)
{
    if (span->id_key && lap_map_get(&spans->by_id, span->id_key) == span)
        lap_map_remove(&spans->by_id, span->id_key);
    if (!span->set_aside)
        LIST_REMOVE(span, on_thread);
    TAILQ_REMOVE(&spans->open, span, by_age);
    LIST_INSERT_HEAD(&spans->spare, span, on_thread);
    spans->count--;

    if (span->same_older)
        span->same_older->same_newer = span->same_newer;
    if (span->same_newer)
        span->same_newer->same_older = span->same_older;
    else if (span->same_older)
        return lap_map_put(&spans->by_key, span->key, span->same_older);
    else
        lap_map_remove(&spans->by_key, span->key);
    return true;
}

static bool close_span(struct lap_spans *spans, struct lap_span *span, enum lap_span_change change,
                       const struct lap_event *event)
{
    return (span->set_aside || spans->change(spans, span, change, event)) && discard(spans, span);
}

/* A spare span, which stays among the spare ones. */
static struct lap_span *prepare(struct lap_spans *spans, struct lap_span model)
{
    struct lap_span *span = LIST_FIRST(&spans->spare);

    if (!span) {
        span = LAP_POOL_NEW(&spans->pool, struct lap_span, 1);
        if (!span || !(span->data = lap_pool_alloc(&spans->pool, 1, spans->data_size)))
            return NULL;
        LIST_INSERT_HEAD(&spans->spare, span, on_thread);
    }
    model.data = span->data;
    model.on_thread = span->on_thread;
    *span = model;
    return span;
}

/*
 * The stack pointer has passed the calls whose frames lie below `frame`. Either they were unwound,
 * or the thread has switched to another stack, so they are kept in case their ends come.
 */
static bool set_aside_below(struct lap_spans *spans, struct span_thread *thread, uint64_t frame,
                            const struct lap_event *event)
{
    for (struct lap_span *call; (call = LIST_FIRST(&thread->open)) &&
                                call->class->pairing == LAP_PAIR_FRAME && call->scope < frame;) {
        if (!spans->change(spans, call, LAP_SPAN_LEFT, event))
            return false;
        LIST_REMOVE(call, on_thread);
        call->set_aside = true;
    }
    return true;
}

/* Puts a call back on a thread, inside those of its callers that were set aside with it. */
static bool resume(struct lap_spans *spans, struct span_thread *thread, struct lap_span *call,
                   const struct lap_event *event)
{
    const struct lap_span *host = LIST_FIRST(&thread->open);
    LIST_HEAD(, lap_span) chain = {0}; /* Outermost first. */

    do {
        call->set_aside = false;
        LIST_INSERT_HEAD(&chain, call, on_thread);
        call = lap_map_get(&spans->by_key, call->caller_key);
    } while (call && call->set_aside && (!host || call->scope < host->scope));

    bool told = true;
    while ((call = LIST_FIRST(&chain))) {
        LIST_REMOVE(call, on_thread);
        LIST_INSERT_HEAD(&thread->open, call, on_thread);
        call->thread = thread;
        call->tid = call->last_tid = event->tid;
        told = told && spans->change(spans, call, LAP_SPAN_RESUMED, event);
    }
    return told;
}

static bool make_room(struct lap_spans *spans, const struct lap_event *event)
{
    struct lap_span *oldest = TAILQ_FIRST(&spans->open);

    if (!oldest)
        TAILQ_INIT(&spans->open);
    if (!oldest || spans->count < LAP_SPANS_LIMIT)
        return true;
    spans->forgotten += !oldest->set_aside;
    return close_span(spans, oldest, LAP_SPAN_FORGOTTEN, event);
}

static bool begin(struct lap_spans *spans, struct lap_span model, const struct lap_event *event)
{
    const struct lap_event_class *class = event->class;

    if (!make_room(spans, event) ||
        (class->pairing == LAP_PAIR_FRAME &&
         !set_aside_below(spans, model.thread, event->scope + 1, event)))
        return false;

    /* An id or an address is one span's at a time. */
    struct lap_span *same = lap_map_get(&spans->by_key, model.key);
    if (same && class->pairing != LAP_PAIR_NESTED) {
        if (!close_span(spans, same, LAP_SPAN_LEFT, event))
            return false;
        same = NULL;
    }

    const struct lap_span *caller = LIST_FIRST(&model.thread->open);
    int64_t start_ns = lap_event_number(event, class->start_field, event->time_ns);
    model.has_begin = true;
    model.start_ns = start_ns > 0 && start_ns < event->time_ns ? start_ns : event->time_ns;
    model.caller_key = caller ? caller->key : 0;
    model.same_older = same;

    struct lap_span *span = prepare(spans, model);
    if (!span || !lap_map_put(&spans->by_key, span->key, span))
        return false;
    if (same)
        same->same_newer = span;
    LIST_REMOVE(span, on_thread);
    LIST_INSERT_HEAD(&span->thread->open, span, on_thread);
    TAILQ_INSERT_TAIL(&spans->open, span, by_age);
    spans->count++;

    /* Of the spans that share an id, such as a request and its parts, the first gets the steps. */
    if (class->id_field && !lap_span_is_call(span) &&
        !lap_map_get(&spans->by_id, id_key_of(event)) &&
        !lap_map_put(&spans->by_id, span->id_key = id_key_of(event), span))
        return false;
    return spans->change(spans, span, LAP_SPAN_BEGAN, event);
}

/* A program may state an identity at only one end of a span, which then pairs as a nested one. */
static struct lap_span *find_by_name(const struct lap_span *wanted)
{
    struct lap_span *span = lap_span_is_call(wanted) ? NULL : LIST_FIRST(&wanted->thread->open);

    for (int left = MAX_SEARCH; span && left--; span = LIST_NEXT(span, on_thread))
        if (span->name == wanted->name && wanted->class->pairing != LAP_PAIR_SCOPE &&
            (span->class->pairing == LAP_PAIR_NESTED || wanted->class->pairing == LAP_PAIR_NESTED))
            return span;
    return NULL;
}

static bool end(struct lap_spans *spans, struct lap_span model, const struct lap_event *event)
{
    struct lap_span *span = lap_map_get(&spans->by_key, model.key);
    enum lap_pairing pairing = event->class->pairing;
    struct span_thread *thread = model.thread;

    if (pairing == LAP_PAIR_FRAME &&
        (!set_aside_below(spans, thread, event->scope, event) ||
         (span && span->set_aside && !resume(spans, thread, span, event))))
        return false;
    if (!span)
        span = find_by_name(&model);
    if ((span ? span->thread != thread : pairing == LAP_PAIR_ID) &&
        thread->complete_ns > model.name->horizon_ns)
        model.name->horizon_ns = thread->complete_ns;
    if (!span) {
        model.start_ns =
            thread->complete_ns > thread->first_ns && thread->complete_ns < event->time_ns
                ? thread->complete_ns
                : thread->first_ns;
        return (span = prepare(spans, model)) && spans->change(spans, span, LAP_SPAN_ENDED, event);
    }

    /* No call outlives its caller. */
    while (lap_span_is_call(span) && span->thread == thread && LIST_FIRST(&thread->open) != span)
        if (!close_span(spans, LIST_FIRST(&thread->open), LAP_SPAN_LEFT, event))
            return false;
    return close_span(spans, span, LAP_SPAN_ENDED, event);
}

static bool step(struct lap_spans *spans, const struct lap_event *event, uint64_t own_key)
{
    struct lap_span *span = lap_map_get(&spans->by_id, id_key_of(event));

    if (!span || span->key == own_key)
        return true;
    span->last_tid = event->tid;
    return spans->change(spans, span, LAP_SPAN_STEPPED, event);
}

bool lap_spans_see(struct lap_spans *spans, const struct lap_event *event)
{
    const struct lap_event_class *class = event->class;
    bool has_id = class->id_field && class->role == LAP_ROLE_PROGRAM;

    /* Notes outlive a ring's history, so they say nothing of where it starts. */
    if (!lap_event_is(event, LAP_ROLES(PROGRAM) | LAP_ROLES(CALL)) || class->kind == LAP_EVENT_NOTE)
        return true;

    struct span_thread *thread = thread_of(spans, event);
    if (!thread || (class->kind != LAP_EVENT_BEGIN && class->kind != LAP_EVENT_END))
        return thread && (!has_id || step(spans, event, 0));

    struct lap_span model = {class,
                             .tid = event->tid,
                             .last_tid = event->tid,
                             .name = name_of(spans, class),
                             .thread = thread,
                             .scope = event->scope};
    if (!model.name)
        return false;
    model.key = key_of(event, thread, model.name);
    return (!has_id || step(spans, event, model.key)) &&
           (class->kind == LAP_EVENT_BEGIN ? begin(spans, model, event) : end(spans, model, event));
}

struct lap_span *lap_spans_next(const struct lap_spans *spans, const struct lap_span *after)
{
    struct lap_span *span = after ? TAILQ_NEXT(after, by_age) : TAILQ_FIRST(&spans->open);

    while (span && span->set_aside)
        span = TAILQ_NEXT(span, by_age);
    return span;
}

void lap_spans_free(struct lap_spans *spans, void (*release)(void *data))
{
    struct lap_span *span;

    if (release) {
        TAILQ_FOREACH(span, &spans->open, by_age)
        release(span->data);
        LIST_FOREACH(span, &spans->spare, on_thread)
        release(span->data);
    }
    lap_map_free(&spans->by_key);
    lap_map_free(&spans->by_id);
    lap_map_free(&spans->threads);
    lap_map_free(&spans->names);
    lap_pool_free(&spans->pool);
}

bool lap_span_may_have_ended(const struct lap_span *span)
{
    return span->class->pairing != LAP_PAIR_NESTED && span->start_ns < span->name->horizon_ns;
}

const char *lap_call_function(const struct lap_event *event, struct lap_function_name *buffer)
{
    const struct lap_event_class *class = event->class;

    if (!class->function_field)
        return class->span ? class->span : class->name;
    snprintf(buffer->text, sizeof buffer->text, "0x%" PRIx64,
             (uint64_t)lap_event_number(event, class->function_field, 0));
    for (size_t i = 0; i < event->extra.count; i++) {
        const struct lap_field *extra = &event->extra.items[i];

        if (extra->class == class->function_name)
            snprintf(buffer->text, sizeof buffer->text, "%.*s", (int)extra->count, extra->text);
    }
    return buffer->text;
}
