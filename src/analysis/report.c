/* The one pass over the events. Helpers return false when out of memory. */
#include "analysis/report.h"

#include <stdio.h>

#define MAX_NOTES 1000

static void log_problem(struct lap_problems *problems, enum lap_severity severity,
                        const struct lap_error *problem)
{
    struct lap_damage_log *log = LAP_CONTAINER(problems, struct lap_damage_log, problems);

    if (severity == LAP_DAMAGE && log->count++ < LAP_COUNT(log->first))
        log->first[log->count - 1] = *problem;
    if (log->next)
        log->next->report(log->next, severity, problem);
}

void lap_damage_log_start(struct lap_damage_log *log, struct lap_problems *next)
{
    log->problems.report = log_problem;
    log->next = next;
    log->count = 0;
}

static bool choose_trace(struct lap_report *report, const lap_trace_list *traces)
{
    const struct lap_trace *first = NULL;

    report->trace = traces->count ? traces->items[0] : NULL;
    LAP_VEC_FOR (trace, traces) {
        const struct lap_process *process = (*trace)->process;

        /* A dump's peers are opened just after it. */
        if (!process || (first && lap_trace_is_peer_of(*trace, first)))
            continue;
        first = *trace;
        report->other_dumps += report->process != NULL;
        if (!report->process ||
            lap_process_wall_ns(process, process->dump_ns) >
                lap_process_wall_ns(report->process, report->process->dump_ns)) {
            report->trace = *trace;
            report->process = process;
        }
    }
    if (report->process && report->process->causes.count) {
        report->cause = report->process->causes.items;
        report->message = report->cause->message;
    }
    LAP_VEC_FOR (trace, traces)
        if (lap_trace_is_peer_of(*trace, report->trace) && !LAP_VEC_PUSH(&report->peers, *trace))
            return false;
    return true;
}

const struct lap_report_part *lap_report_part(const struct lap_report *report,
                                              const struct lap_analysis *analysis)
{
    LAP_VEC_FOR (part, &report->parts)
        if (part->analysis == analysis)
            return part;
    return NULL;
}

static bool add_parts(struct lap_report *report, const struct lap_analysis *const *analyses,
                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        void *state = lap_pool_alloc(&report->pool, 1, analyses[i]->size);
        struct lap_report_part part = {analyses[i], report, state, analyses[i]->roles,
                                       report->thread_size};

        if (!state || !LAP_VEC_PUSH(&report->parts, part))
            return false;
        report->thread_size += LAP_ROUND_UP(analyses[i]->thread_size, _Alignof(max_align_t));
    }
    return true;
}

static struct lap_report_thread *thread_for(struct lap_report *report, int32_t tid)
{
    struct lap_report_thread *thread = lap_report_thread(report, tid);

    if (thread)
        return thread;
    thread = lap_pool_alloc(&report->pool, 1, sizeof *thread + report->thread_size);
    if (!thread || !LAP_VEC_PUSH(&report->threads, thread) ||
        !lap_map_put(&report->threads_by_tid, (uint32_t)tid, thread))
        return NULL;
    thread->tid = tid;
    return thread;
}

static bool add_dumped_threads(struct lap_report *report)
{
    struct lap_report_thread *thread;

    LAP_VEC_FOR (state, &report->process->threads) {
        if (!(thread = thread_for(report, state->tid)))
            return false;
        thread->state = state;
        snprintf(thread->comm, sizeof thread->comm, "%s", state->comm);
    }
    LAP_VEC_FOR (complete, &report->process->completes) {
        if (!(thread = thread_for(report, complete->tid)))
            return false;
        thread->complete_ns = LAP_MAX(thread->complete_ns, complete->from_ns);
    }
    LAP_VEC_FOR (cause, &report->process->causes) {
        if (cause->tid <= 0)
            continue;
        if (!(thread = thread_for(report, cause->tid)))
            return false;
        if (!thread->cause)
            thread->cause = cause;
    }
    return true;
}

static bool change_span(struct lap_spans *spans, struct lap_span *span, enum lap_span_change change,
                        const struct lap_event *event)
{
    struct lap_report *report = LAP_CONTAINER(spans, struct lap_report, spans);
    struct lap_report_thread *thread = lap_report_thread(report, event->tid);

    if (change == LAP_SPAN_BEGAN &&
        (!lap_span_is_call(span) || lap_cause_is(report->cause, LAP_CAUSE_SLOW)) &&
        !lap_kept_set(span->data, event))
        return false;
    LAP_VEC_FOR (part, &report->watchers[span->class->role])
        if ((*part)->analysis->span && !(*part)->analysis->span(*part, thread, span, change, event))
            return false;
    return true;
}

static bool take_own(struct lap_report *report, struct lap_report_thread *thread,
                     const struct lap_event *event)
{
    bool is_note = event->class->kind == LAP_EVENT_NOTE;

    /* Notes and rare events outlive a ring's history, and do not say how far back that goes. */
    if (!is_note && !lap_report_is_earlier(thread, event) && !thread->ring_events++)
        thread->first_ns = event->time_ns;
    report->end_ns = thread->last_ns = event->time_ns;
    if (event->comm && (!thread->state || !*thread->comm) && strcmp(thread->comm, event->comm) != 0)
        snprintf(thread->comm, sizeof thread->comm, "%s", event->comm);
    /* A crash handler's own logging would push out what led to the crash. */
    if (event->class->role == LAP_ROLE_CALL ||
        (event->class->recorded && lap_report_is_over(report, event)))
        return true;
    return lap_recent_add(&thread->events, event, report->options.events) &&
           (!is_note ||
            lap_recent_add(&report->notes, event, report->options.full ? SIZE_MAX : MAX_NOTES));
}

static bool take(struct lap_report *report, const struct lap_event *event)
{
    const struct lap_trace *trace = event->class->trace;
    bool is_foreign = report->process && trace->dump != report->trace;
    struct lap_report_thread *thread = NULL;

    if (is_foreign && trace->dump && lap_trace_is_peer_of(trace->dump, report->trace)) {
        LAP_VEC_FOR (part, &report->parts)
            if (part->analysis->see_peer && event->class->role == LAP_ROLE_PROGRAM &&
                !part->analysis->see_peer(part, event))
                return false;
        return true;
    }
    /* A kernel or hardware trace that lies beside the only dump is taken to be about it. */
    if (is_foreign && (report->other_dumps || event->class->role == LAP_ROLE_PROGRAM))
        return true;

    /* Without a dump, kernel events are all that a thread has to show. */
    if (lap_event_is(event, LAP_ROLES(PROGRAM) | LAP_ROLES(CALL) |
                                (report->process ? 0 : LAP_KERNEL_ROLES)) &&
        (!(thread = thread_for(report, event->tid)) ||
         (!trace->calls_from && !take_own(report, thread, event))))
        return false;
    if (trace->calls_from && !report->process)
        report->end_ns = event->time_ns;
    LAP_VEC_FOR (part, &report->watchers[event->class->role])
        if ((*part)->analysis->see && !(*part)->analysis->see(*part, thread, event))
            return false;
    return lap_spans_see(&report->spans, event);
}

/* Those to blame in the order of their causes, then the living by tid, then the latest dead. */
static int compare_threads(const void *left, const void *right)
{
    const struct lap_report_thread *a = *(struct lap_report_thread *const *)left;
    const struct lap_report_thread *b = *(struct lap_report_thread *const *)right;

    if (a->cause || b->cause)
        return !b->cause || (a->cause && a->cause < b->cause) ? -1 : 1;
    if (!a->state != !b->state)
        return a->state ? -1 : 1;
    if (!a->state && a->last_ns != b->last_ns)
        return a->last_ns > b->last_ns ? -1 : 1;
    return (a->tid > b->tid) - (a->tid < b->tid);
}

static bool end_pass(struct lap_report *report)
{
    /* A killed process's dump may have been made days later; a damaged one may not say when. */
    if (report->cause && !(report->cause->kind == LAP_CAUSE_KILLED && report->end_ns))
        report->end_ns = report->process->dump_ns;
    LAP_VEC_SORT(&report->threads, compare_threads);
    for (const struct lap_span *span = NULL; (span = lap_spans_next(&report->spans, span));)
        if (!lap_span_is_call(span) &&
            !LAP_VEC_PUSH(&lap_report_thread(report, span->last_tid)->spans, span))
            return false;
    return true;
}

static bool start_part(struct lap_report *report, struct lap_report_part *part)
{
    if (part->analysis->start && !part->analysis->start(part))
        return false;
    for (size_t role = 0; role < LAP_COUNT(report->watchers); role++)
        if (part->roles >> role & 1 && !LAP_VEC_PUSH(&report->watchers[role], part))
            return false;
    return true;
}

static int analyse(struct lap_report *report, struct lap_source *source, struct lap_error *err)
{
    const struct lap_event *event;
    int status;

    LAP_VEC_FOR (part, &report->parts)
        if (!start_part(report, part))
            return lap_fail_memory(err);
    while ((status = source->next(source, &event, err)) > 0)
        if (!take(report, event))
            return lap_fail_memory(err);
    if (status == 0)
        status = end_pass(report) ? lap_report_explain(report, err) : lap_fail_memory(err);
    LAP_VEC_FOR (part, &report->parts)
        if (status == 0 && part->analysis->finish && !part->analysis->finish(part))
            status = lap_fail_memory(err);
    return status;
}

int lap_report_analyse(const struct lap_report_options *options,
                       const struct lap_analysis *const *analyses, size_t analysis_count,
                       struct lap_source *source, const lap_trace_list *traces,
                       struct lap_report **out, struct lap_error *err)
{
    LAP_AUTO(lap_report_free) struct lap_report *report = calloc(1, sizeof *report);

    if (!report)
        return lap_fail_memory(err);
    report->options = *options;
    report->types.symbols = options->symbols;
    report->spans = (struct lap_spans){change_span, sizeof(struct lap_kept)};
    if (!choose_trace(report, traces) || !add_parts(report, analyses, analysis_count) ||
        (report->process && !add_dumped_threads(report)))
        return lap_fail_memory(err);

    int status = analyse(report, source, err);
    if (status == 0)
        *out = LAP_TAKE(report);
    return status;
}

static void free_begin(void *kept)
{
    lap_kept_free(kept);
}

void lap_report_free(struct lap_report *report)
{
    if (!report)
        return;
    LAP_VEC_FOR (part, &report->parts)
        if (part->analysis->free)
            part->analysis->free(part);
    LAP_VEC_FOR (thread, &report->threads) {
        LAP_VEC_FREE(&(*thread)->spans);
        LAP_VEC_FREE(&(*thread)->memories);
        lap_stack_free(&(*thread)->stack);
        lap_recent_free(&(*thread)->events);
    }
    for (size_t role = 0; role < LAP_COUNT(report->watchers); role++)
        LAP_VEC_FREE(&report->watchers[role]);
    LAP_VEC_FREE(&report->parts);
    LAP_VEC_FREE(&report->threads);
    lap_map_free(&report->threads_by_tid);
    lap_spans_free(&report->spans, free_begin);
    lap_recent_free(&report->notes);
    lap_type_cache_free(&report->types);
    LAP_VEC_FREE(&report->peers);
    lap_stack_free(&report->thrown);
    lap_pool_free(&report->pool);
    free(report);
}
