#include "views/report/report.h"

#include "base/macros.h"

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

static void choose_trace(struct lap_report *report, const struct lap_trace *const *traces,
                         size_t count)
{
    report->trace = count ? traces[0] : NULL;
    for (size_t i = 0; i < count; i++) {
        const struct lap_process *process = traces[i]->process;

        if (!process)
            continue;
        report->other_dumps += report->process != NULL;
        if (!report->process ||
            lap_process_wall_ns(process, process->dump_ns) >
                lap_process_wall_ns(report->process, report->process->dump_ns)) {
            report->trace = traces[i];
            report->process = process;
        }
    }
    if (report->process && report->process->causes.count)
        report->cause = report->process->causes.items;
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

int lap_report_build(const struct lap_report_options *options, struct lap_source *source,
                     const struct lap_trace *const *traces, size_t trace_count,
                     struct lap_report **out, struct lap_error *err)
{
    LAP_AUTO(lap_report_free) struct lap_report *report = calloc(1, sizeof *report);

    if (!report)
        return lap_fail_memory(err);
    report->options = *options;
    choose_trace(report, traces, trace_count);

    int status = lap_report_gather(report, source, err);
    if (status < 0)
        return status;
    LAP_VEC_SORT(&report->threads, compare_threads);
    status = lap_report_explain(report, err);
    if (status == 0)
        *out = LAP_TAKE(report);
    return status;
}

static void free_thread(struct lap_report_thread *thread)
{
    LAP_VEC_FOR (span, &thread->spans)
        lap_kept_free(&span->begin);
    LAP_VEC_FREE(&thread->spans);
    LAP_VEC_FREE(&thread->memories);
    LAP_VEC_FREE(&thread->calls);
    lap_stack_free(&thread->stack);
    lap_recent_free(&thread->events);
}

void lap_report_free(struct lap_report *report)
{
    if (!report)
        return;
    LAP_VEC_FOR (thread, &report->threads)
        free_thread(*thread);
    LAP_VEC_FOR (pointer, &report->pointers)
        lap_recent_free(&pointer->events);
    LAP_VEC_FREE(&report->threads);
    LAP_VEC_FREE(&report->pointers);
    LAP_VEC_FREE(&report->losses);
    LAP_VEC_FREE(&report->modules);
    lap_kept_free(&report->delay.span.begin);
    lap_recent_free(&report->delay.events);
    lap_sched_split_free(&report->delay.split);
    lap_recent_free(&report->notes);
    lap_pool_free(&report->pool);
    free(report);
}
