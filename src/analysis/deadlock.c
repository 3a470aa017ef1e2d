#include "analysis/deadlock.h"

#include "timeline/recorded.h"

static const struct lap_diagnosis deadlock = {"deadlock", "a deadlock"};

static bool see(struct lap_report_part *part, struct lap_report_thread *thread,
                const struct lap_event *event)
{
    if (thread && event->class->recorded == LAP_RECORDED_LOCK_WAIT)
        *(struct lap_lock_wait *)lap_part_thread(part, thread) = (struct lap_lock_wait){
            event->class->kind == LAP_EVENT_BEGIN ? lap_recorded_uint(event, "lock") : 0,
            event->time_ns};
    return true;
}

static const struct lap_report_thread *awaited_by(const struct lap_report *report,
                                                  const struct lap_report_thread *thread)
{
    const struct lap_thread_wait *wait = lap_wait_of(thread);

    return wait && wait->owner > 0 ? lap_report_thread(report, wait->owner) : NULL;
}

static size_t *walk_of(const struct lap_report_part *part, const struct lap_report_thread *thread)
{
    return &((struct lap_lock_wait *)lap_part_thread(part, thread))->walk;
}

/* A crash has its own cause, whatever other threads were doing; a watchdog's signal has none. */
static bool explains_cause(const struct lap_report *report, bool holds_culprit)
{
    const struct lap_cause *cause = report->cause;

    if (!cause || report->diagnosis || cause->kind == LAP_CAUSE_SLOW)
        return false;
    if (cause->kind == LAP_CAUSE_SIGNAL)
        return lap_cause_is_foreign(report->process, cause);
    return cause->kind != LAP_CAUSE_HANG || holds_culprit;
}

/* The threads that are to blame come first, so theirs is the cycle that is kept. */
static bool finish(struct lap_report_part *part)
{
    struct lap_report *report = part->report;
    struct lap_deadlock *found = part->state;

    for (size_t walk = 1; walk <= report->threads.count; walk++) {
        const struct lap_report_thread *start = report->threads.items[walk - 1], *at = start;

        for (; at && !*walk_of(part, at); at = awaited_by(report, at))
            *walk_of(part, at) = walk;
        if (!at || *walk_of(part, at) != walk)
            continue;
        if (found->cycle.count) {
            found->other_cycles++;
            continue;
        }
        do {
            if (!LAP_VEC_PUSH(&found->cycle, at))
                return false;
            at = awaited_by(report, at);
        } while (at != found->cycle.items[0]);
        if (explains_cause(report, start->cause != NULL))
            report->diagnosis = &deadlock;
    }
    return true;
}

static void free_cycle(struct lap_report_part *part)
{
    LAP_VEC_FREE(&((struct lap_deadlock *)part->state)->cycle);
}

const struct lap_analysis lap_deadlock_analysis = {
    .size = sizeof(struct lap_deadlock),
    .thread_size = sizeof(struct lap_lock_wait),
    .roles = LAP_ROLES(PROGRAM),
    .see = see,
    .finish = finish,
    .free = free_cycle,
};
