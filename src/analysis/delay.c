#include "analysis/delay.h"

#include "analysis/late.h"

#define SNAPSHOT_NS 1000000000

struct last_span {
    const char *name;
    int64_t start_ns, end_ns;
};

static bool start(struct lap_report_part *part)
{
    const struct lap_cause *cause = part->report->cause;

    if (lap_cause_is(cause, LAP_CAUSE_SLOW) || lap_cause_is(cause, LAP_CAUSE_HANG))
        part->roles = LAP_KERNEL_ROLES | LAP_ROLES(LOSS) | LAP_ROLES(WRAP);
    if (lap_cause_is(cause, LAP_CAUSE_SNAPSHOT))
        part->roles = LAP_KERNEL_ROLES | LAP_ROLES(LOSS) | LAP_ROLES(WRAP) | LAP_ROLES(PROGRAM);
    return true;
}

static bool see(struct lap_report_part *part, struct lap_report_thread *thread,
                const struct lap_event *event)
{
    struct lap_delay *delay = part->state;

    (void)thread;
    return event->class->role == LAP_ROLE_PROGRAM ||
           (lap_sched_add(&delay->sched, event, NULL) == 0 &&
            lap_holdup_events_add(&delay->events, event));
}

static bool see_span(struct lap_report_part *part, struct lap_report_thread *thread,
                     const struct lap_span *span, enum lap_span_change change,
                     const struct lap_event *event)
{
    if (change == LAP_SPAN_ENDED && span->has_begin && thread && span->tid == thread->tid)
        *(struct last_span *)lap_part_thread(part, thread) =
            (struct last_span){span->class->name, span->start_ns, event->time_ns};
    return true;
}

/* For a snapshot from outside: the thread that has been in one span for longest. */
static const struct lap_report_thread *choose_thread(const struct lap_report *report)
{
    const struct lap_report_thread *chosen = lap_report_culprit(report);

    if (chosen)
        return chosen;
    LAP_VEC_FOR (thread, &report->threads)
        if ((*thread)->spans.count &&
            (!chosen || (*thread)->spans.items[0]->start_ns < chosen->spans.items[0]->start_ns))
            chosen = *thread;
    return chosen ? chosen : lap_report_thread(report, report->process->pid);
}

/* A program takes a snapshot when it finds itself late: in a span, or just after one. */
static void choose_before_snapshot(const struct lap_report_part *part, struct lap_delay *delay)
{
    const struct lap_report *report = part->report;
    const struct lap_report_thread *thread = choose_thread(report);

    if (!thread)
        return;

    const struct last_span *ended = lap_part_thread(part, thread);
    struct last_span chosen = {NULL, (int64_t)((uint64_t)report->end_ns - SNAPSHOT_NS),
                               report->end_ns};
    if (thread->spans.count)
        chosen = (struct last_span){thread->spans.items[0]->class->name,
                                    thread->spans.items[0]->start_ns, report->end_ns};
    else if (ended->name &&
             lap_report_age(report, ended->end_ns) < lap_elapsed(ended->start_ns, ended->end_ns))
        chosen = *ended;
    else
        chosen.start_ns = LAP_MAX(chosen.start_ns, report->process->start_ns);
    delay->tid = thread->tid;
    delay->span = chosen.name;
    delay->start_ns = chosen.start_ns;
    delay->end_ns = chosen.end_ns;
}

static void choose_time(const struct lap_report *report, struct lap_delay *delay)
{
    const struct lap_late_span *late = lap_report_part(report, &lap_late_analysis)->state;

    if (lap_cause_is(report->cause, LAP_CAUSE_HANG)) {
        delay->tid = report->cause->tid;
        delay->start_ns = (int64_t)((uint64_t)report->end_ns - report->cause->duration_ns);
        delay->end_ns = report->end_ns;
    } else if (late->changed_threads && late->pause.ns) {
        delay->tid = late->pause.tid;
        delay->start_ns = (int64_t)((uint64_t)late->pause.end_ns - late->pause.ns);
        delay->end_ns = late->pause.end_ns;
        delay->is_pause = true;
    } else if (late->found) {
        delay->tid = late->end_tid;
        delay->start_ns = late->start_ns;
        delay->end_ns = late->end_ns;
    }
}

static bool finish(struct lap_report_part *part)
{
    const struct lap_report *report = part->report;
    struct lap_delay *delay = part->state;

    if (lap_cause_is(report->cause, LAP_CAUSE_SNAPSHOT))
        choose_before_snapshot(part, delay);
    else
        choose_time(report, delay);

    int status = lap_sched_split(&delay->sched, delay->tid, delay->start_ns, delay->end_ns,
                                 &delay->split, NULL);
    delay->has_split = status > 0;
    if (status <= 0 || delay->split.switches_only)
        return status >= 0;

    struct lap_holdup_sources sources = {&delay->sched, &delay->events, report->options.symbols,
                                         report->process};
    delay->throttled_ns = lap_cgroup_throttled_ns(&delay->events, delay->start_ns, delay->end_ns);
    return lap_holdups_find(&sources, delay->tid, delay->start_ns, delay->end_ns, &delay->holdups);
}

static void free_delay(struct lap_report_part *part)
{
    struct lap_delay *delay = part->state;

    lap_sched_split_free(&delay->split);
    lap_holdups_free(&delay->holdups);
    lap_sched_free(&delay->sched);
    lap_holdup_events_free(&delay->events);
}

const struct lap_analysis lap_delay_analysis = {
    .size = sizeof(struct lap_delay),
    .thread_size = sizeof(struct last_span),
    .start = start,
    .see = see,
    .span = see_span,
    .finish = finish,
    .free = free_delay,
};
