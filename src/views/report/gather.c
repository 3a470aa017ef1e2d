/* The one pass over the events. Each helper returns false when out of memory. */
#include "views/report/report.h"

#include "base/macros.h"
#include "base/map.h"
#include "hw/hw.h"

#include <stdio.h>

enum {
    MAX_OPEN_SPANS = 256,
    MAX_POINTERS = 256,
    MAX_NOTES = 1000,
    LOWEST_POINTER = 4096,
    OVERRUN_SLACK = 64, /* A fault this near a buffer's end is taken for an overrun of it. */
};

struct gathering {
    struct lap_report *report;
    struct lap_map threads; /* By tid. */
    struct lap_map losses;  /* Indexes plus one, by a hash. */
    struct lap_sched sched;
    lap_extents extents;
    int64_t last_ns;
};

static struct lap_report_thread *thread_for(struct gathering *self, int32_t tid)
{
    struct lap_report *report = self->report;
    struct lap_report_thread *thread = lap_map_get(&self->threads, (uint32_t)tid);

    if (thread)
        return thread;
    thread = LAP_POOL_NEW(&report->pool, struct lap_report_thread, 1);
    if (!thread || !LAP_VEC_PUSH(&report->threads, thread) ||
        !lap_map_put(&self->threads, (uint32_t)tid, thread))
        return NULL;
    thread->tid = tid;
    thread->stack.end = LAP_STACK_NO_REGISTERS;
    return thread;
}

static bool watch(struct lap_report *report, const struct lap_report_thread *thread,
                  const char *name, uint64_t address)
{
    struct lap_report_pointer pointer = {name, thread, {address, name ? 0 : OVERRUN_SLACK}};

    return address < LOWEST_POINTER || report->pointers.count == MAX_POINTERS ||
           LAP_VEC_PUSH(&report->pointers, pointer);
}

static bool blame(struct gathering *self, const struct lap_cause *cause)
{
    const struct lap_arch_info *arch = lap_arch_info(self->report->process->arch);
    struct lap_report_thread *thread = thread_for(self, cause->tid);
    uint64_t value;

    if (!thread || thread->cause)
        return thread != NULL;
    thread->cause = cause;
    if (lap_cause_has_address(cause) && !watch(self->report, thread, NULL, cause->address))
        return false;
    /* The registers of a thread that only asked for a dump, or ran late once, are no evidence. */
    if (!thread->state || lap_cause_is(cause, "snapshot") || lap_cause_is(cause, "slow"))
        return true;
    for (unsigned i = 0; i < arch->pc; i++)
        if (i != arch->sp && lap_thread_register(thread->state, i, &value) &&
            !watch(self->report, thread, arch->registers[i].name, value))
            return false;
    return true;
}

static bool start(struct gathering *self)
{
    const struct lap_process *process = self->report->process;

    if (!process)
        return true;
    LAP_VEC_FOR (state, &process->threads) {
        struct lap_report_thread *thread = thread_for(self, state->tid);

        if (!thread)
            return false;
        thread->state = state;
        snprintf(thread->comm, sizeof thread->comm, "%s", state->comm);
    }
    LAP_VEC_FOR (cause, &process->causes)
        if (cause->tid > 0 && !blame(self, cause))
            return false;
    return true;
}

static bool take_loss(struct gathering *self, const struct lap_event *event)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool scratch = {0};
    struct lap_report *report = self->report;
    struct lap_loss loss;

    if (!lap_loss_of_event(event, &scratch, &loss))
        return false;
    if (strcmp(loss.reason, "overwritten") == 0) /* A ring's normal course. */
        return true;

    uint64_t key = lap_hash(loss.what, strlen(loss.what) + 1, lap_hash(&loss.tid, 4, 0));
    key = lap_hash(loss.reason, strlen(loss.reason), key) + !loss.count;
    size_t index = (size_t)lap_map_get(&self->losses, key);
    if (index) {
        report->losses.items[index - 1].count += loss.count;
        return true;
    }
    return lap_loss_of_event(event, &report->pool, &loss) && LAP_VEC_PUSH(&report->losses, loss) &&
           lap_map_put(&self->losses, key, (void *)report->losses.count);
}

static void end_call(struct lap_report_thread *thread)
{
    size_t at = thread->calls.count;

    thread->call_depth--;
    while (at && thread->calls.items[at - 1].depth > thread->call_depth)
        at--;
    if (at && thread->calls.items[at - 1].depth == thread->call_depth)
        thread->calls.items[at - 1].returned = true;
}

static bool take_call(struct gathering *self, const struct lap_event *event)
{
    struct lap_report_thread *thread = thread_for(self, event->tid);
    const char *name = event->class->name;

    if (!thread)
        return false;
    if (event->class->kind == LAP_EVENT_END)
        end_call(thread);
    if (event->class->kind != LAP_EVENT_BEGIN)
        return true;

    /* Dropping half at a time keeps the cost of a call constant. */
    if (thread->calls.count == 2 * LAP_REPORT_CALLS) {
        thread->calls.count = LAP_REPORT_CALLS;
        memcpy(thread->calls.items, thread->calls.items + LAP_REPORT_CALLS,
               LAP_REPORT_CALLS * sizeof *thread->calls.items);
    }
    thread->call_total++;
    return LAP_VEC_PUSH(&thread->calls,
                        (struct lap_report_call){strncmp(name, "hw:", 3) ? name : name + 3,
                                                 event->time_ns, thread->call_depth++});
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/* Takes a span of the right name as the late one, unless another's length fits the cause better. */
static bool consider_late(struct lap_report *report, const struct lap_report_thread *thread,
                          const struct lap_report_span *span, int64_t end_ns, bool open)
{
    struct lap_report_delay *delay = &report->delay;
    const struct lap_cause *cause = report->cause;
    int64_t begin_ns = span->begin.event.time_ns;
    uint64_t took = lap_elapsed(begin_ns, end_ns),
             best = lap_elapsed(delay->begin_ns, delay->end_ns);

    if (!lap_cause_is(cause, "slow") || thread->cause != cause ||
        strcmp(span->begin.event.class->name, cause->reason) != 0)
        return true;
    /* The recorder measured with its own conversion of the counter, which may differ a little. */
    if (took + took / 16 < cause->duration_ns ||
        (delay->found && distance(took, cause->duration_ns) > distance(best, cause->duration_ns)))
        return true;

    struct lap_kept begin = delay->span.begin;
    lap_recent_free(&delay->events);
    *delay = (struct lap_report_delay){true, open, begin_ns, end_ns, *span};
    delay->span.begin = begin;
    for (size_t i = 0; i < lap_recent_count(&thread->events); i++) {
        const struct lap_event *event = lap_recent_at(&thread->events, i);

        if (event->time_ns >= begin_ns &&
            !lap_recent_add(&delay->events, event, report->options.events))
            return false;
    }
    return lap_kept_set(&delay->span.begin, &span->begin.event);
}

static bool begin_span(struct lap_report_thread *thread, const struct lap_event *event)
{
    struct lap_report_span *spans = thread->spans.items;

    /* Spans that are never ended must not crowd out the latest. */
    if (thread->open_count == MAX_OPEN_SPANS) {
        struct lap_report_span oldest = spans[0];

        memmove(spans, spans + 1, --thread->open_count * sizeof *spans);
        spans[thread->open_count] = oldest;
    }
    if (thread->open_count == thread->spans.count &&
        !LAP_VEC_PUSH(&thread->spans, (struct lap_report_span){.pause_ns = 0}))
        return false;

    struct lap_report_span *span = &thread->spans.items[thread->open_count++];
    *span = (struct lap_report_span){span->begin};
    return lap_kept_set(&span->begin, event);
}

static bool end_span(struct lap_report *report, struct lap_report_thread *thread,
                     const struct lap_event *event)
{
    for (size_t i = thread->open_count; i-- > 0;) {
        struct lap_report_span *slot = &thread->spans.items[i], span = *slot;

        if (strcmp(span.begin.event.class->name, event->class->name) != 0)
            continue;
        memmove(slot, slot + 1, (--thread->open_count - i) * sizeof *slot);
        thread->spans.items[thread->open_count] = span;
        return consider_late(report, thread, &span, event->time_ns, false);
    }
    return true;
}

static void note_pause(struct lap_report_thread *thread, const struct lap_event *event)
{
    uint64_t pause_ns = lap_elapsed(thread->last_ns, event->time_ns);

    for (size_t i = 0; i < thread->open_count; i++) {
        struct lap_report_span *span = &thread->spans.items[i];

        if (pause_ns > span->pause_ns)
            *span =
                (struct lap_report_span){span->begin, pause_ns, thread->last_class, event->class};
    }
}

static bool take_own(struct gathering *self, const struct lap_event *event)
{
    struct lap_report *report = self->report;
    struct lap_report_thread *thread = thread_for(self, event->tid);
    enum lap_event_kind kind = event->class->kind;

    if (!thread || !lap_recent_add(&thread->events, event, report->options.events))
        return false;
    if (thread->cause)
        note_pause(thread, event);
    /* Notes outlive a ring's history, so they say nothing of how far back it goes. */
    if (kind != LAP_EVENT_NOTE && !thread->ring_events++)
        thread->first_ns = event->time_ns;
    self->last_ns = thread->last_ns = event->time_ns;
    thread->last_class = event->class;
    if (event->comm && (!thread->state || !*thread->comm) && strcmp(thread->comm, event->comm) != 0)
        snprintf(thread->comm, sizeof thread->comm, "%s", event->comm);

    if (kind == LAP_EVENT_NOTE)
        return lap_recent_add(&report->notes, event, report->options.full ? SIZE_MAX : MAX_NOTES);
    if (kind == LAP_EVENT_BEGIN)
        return begin_span(thread, event);
    return kind != LAP_EVENT_END || end_span(report, thread, event);
}

static bool take_extents(struct gathering *self, const struct lap_event *event)
{
    struct lap_report *report = self->report;

    if (!lap_extents_of(event, &self->extents))
        return false;
    if (!self->extents.count)
        return true;
    LAP_VEC_FOR (extent, &self->extents)
        if (extent->reference && extent->reference->state < LAP_COUNT(report->references))
            report->references[extent->reference->state]++;
    LAP_VEC_FOR (pointer, &report->pointers)
        if (lap_cover_match(&pointer->cover, &self->extents) &&
            !lap_recent_add(&pointer->events, event, LAP_MAX(report->options.events, 1)))
            return false;
    return true;
}

/* A dump's kernel and hardware traces lie in folders under it. */
static bool belongs(const struct lap_report *report, const struct lap_trace *trace)
{
    if (!report->other_dumps || trace == report->trace)
        return true;

    size_t length = strlen(report->trace->path);
    return !trace->process && strncmp(trace->path, report->trace->path, length) == 0;
}

static int take(struct gathering *self, const struct lap_event *event, struct lap_error *err)
{
    const struct lap_trace *trace = event->class->trace;
    bool is_dump = self->report->process != NULL, taken = true;

    if (!belongs(self->report, trace))
        return 0;
    if (is_dump && trace != self->report->trace) {
        int status = lap_sched_add(&self->sched, event, err);

        if (status < 0)
            return status;
    }
    if (event->class->kind == LAP_EVENT_LOSS)
        taken = take_loss(self, event);
    else if (trace->producer && strcmp(trace->producer, LAP_HW_PRODUCER) == 0)
        taken = take_call(self, event);
    else if (!is_dump ||
             (trace == self->report->trace && strncmp(event->class->name, "lastlap.", 8) != 0))
        taken = take_own(self, event) && take_extents(self, event);
    return taken ? 0 : lap_fail_memory(err);
}

static int finish_delay(struct gathering *self, struct lap_error *err)
{
    struct lap_report *report = self->report;
    struct lap_report_delay *delay = &report->delay;
    const struct lap_cause *cause = report->cause;
    const struct lap_report_thread *thread =
        cause ? lap_map_get(&self->threads, (uint32_t)cause->tid) : NULL;

    for (size_t i = 0; thread && i < thread->open_count; i++)
        if (!consider_late(report, thread, &thread->spans.items[i], report->end_ns, true))
            return lap_fail_memory(err);
    if (thread && lap_cause_is(cause, "hang")) {
        delay->begin_ns = (int64_t)((uint64_t)report->end_ns - cause->duration_ns);
        delay->end_ns = report->end_ns;
    } else if (!thread || !cause || !delay->found) {
        return 0;
    }

    int status = lap_sched_split(&self->sched, cause->tid, delay->begin_ns, delay->end_ns,
                                 &delay->split, err);
    delay->has_split = status > 0;
    return LAP_MIN(status, 0);
}

static int finish(struct gathering *self, struct lap_error *err)
{
    struct lap_report *report = self->report;
    size_t kept = 0;

    /* A killed process's dump may have been made days later; a damaged one may not say when. */
    bool dump_is_end = report->cause && !(lap_cause_is(report->cause, "killed") && self->last_ns);
    report->end_ns = dump_is_end ? report->process->dump_ns : self->last_ns;

    LAP_VEC_FOR (pointer, &report->pointers)
        if (pointer->events.total)
            report->pointers.items[kept++] = *pointer;
    report->pointers.count = kept;

    LAP_VEC_FOR (slot, &report->threads) {
        struct lap_report_thread *thread = *slot;

        if (thread->calls.count > LAP_REPORT_CALLS) {
            memmove(thread->calls.items,
                    thread->calls.items + thread->calls.count - LAP_REPORT_CALLS,
                    LAP_REPORT_CALLS * sizeof *thread->calls.items);
            thread->calls.count = LAP_REPORT_CALLS;
        }
    }
    return finish_delay(self, err);
}

int lap_report_gather(struct lap_report *report, struct lap_source *source, struct lap_error *err)
{
    struct gathering self = {.report = report};
    const struct lap_event *event;
    int status = start(&self) ? 0 : lap_fail_memory(err);

    while (status == 0 && (status = source->next(source, &event, err)) > 0)
        status = take(&self, event, err);
    if (status == 0)
        status = finish(&self, err);
    lap_map_free(&self.threads);
    lap_map_free(&self.losses);
    lap_sched_free(&self.sched);
    LAP_VEC_FREE(&self.extents);
    return status;
}
