#include "analysis/delay.h"

#include "analysis/late.h"

static bool start(struct lap_report_part *part)
{
    const struct lap_cause *cause = part->report->cause;

    if (lap_cause_is(cause, LAP_CAUSE_SLOW) || lap_cause_is(cause, LAP_CAUSE_HANG))
        part->roles = LAP_KERNEL_ROLES | LAP_ROLES(LOSS) | LAP_ROLES(WRAP);
    return true;
}

static bool see(struct lap_report_part *part, struct lap_report_thread *thread,
                const struct lap_event *event)
{
    (void)thread;
    return lap_sched_add(&((struct lap_delay *)part->state)->sched, event, NULL) == 0;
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
    struct lap_delay *delay = part->state;

    choose_time(part->report, delay);

    int status = lap_sched_split(&delay->sched, delay->tid, delay->start_ns, delay->end_ns,
                                 &delay->split, NULL);
    delay->has_split = status > 0;
    return status >= 0;
}

static void free_delay(struct lap_report_part *part)
{
    struct lap_delay *delay = part->state;

    lap_sched_split_free(&delay->split);
    lap_sched_free(&delay->sched);
}

const struct lap_analysis lap_delay_analysis = {
    .size = sizeof(struct lap_delay),
    .start = start,
    .see = see,
    .finish = finish,
    .free = free_delay,
};
