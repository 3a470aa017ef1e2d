#include "analysis/sched.h"

#include "base/macros.h"
#include "base/map.h"
#include "base/scope.h"
#include "timeline/process.h"

#include <stdio.h>

enum kind {
    SWITCH, /* From `own` to `named`. Per-thread records lack one or the other. */
    WAKING, /* In the waker's context. */
    QUEUED, /* Perhaps in an interrupt on the wakee's CPU. */
    MIGRATION,
    LOSS,
};

struct lap_sched_record {
    int64_t time;
    int64_t detail; /* The state that a switch leaves, the named task's CPU, or a loss's end. */
    const struct lap_sample *sample;
    struct lap_sched_task own, named;
    uint16_t cpu;
    uint8_t kind;
};

static const struct lap_sched_task nobody = {LAP_UNKNOWN, LAP_UNKNOWN};
static const struct lap_sched_task an_interrupt = {LAP_UNKNOWN, LAP_UNKNOWN, .interrupt = true};

static struct lap_sched_task task_in(const struct lap_event *event, enum lap_task_role role)
{
    const struct lap_task *task = lap_event_task(event, role);
    struct lap_sched_task copy = nobody;

    if (task) {
        copy = (struct lap_sched_task){task->tid, task->tgid};
        snprintf(copy.comm, sizeof copy.comm, "%s", task->comm ? task->comm : "");
    }
    return copy;
}

static bool read_record(const struct lap_event *event, struct lap_sched_record *record)
{
    const struct lap_task *prev = lap_event_task(event, LAP_TASK_PREV);

    record->detail = lap_event_number(event, event->class->cpu_field, LAP_UNKNOWN);
    switch (event->class->role) {
    case LAP_ROLE_LOSS:
    case LAP_ROLE_WRAP:
        record->kind = LOSS;
        record->detail = lap_loss_end_ns(event);
        return lap_is_kernel_loss(event);
    case LAP_ROLE_SWITCH:
    case LAP_ROLE_OWN_SWITCH:
        record->kind = SWITCH;
        record->own = task_in(event, LAP_TASK_PREV);
        record->named = task_in(event, LAP_TASK_NEXT);
        record->detail = prev ? prev->state : LAP_TASK_UNKNOWN;
        return true;
    case LAP_ROLE_WAKING:
    case LAP_ROLE_WAKEUP:
    case LAP_ROLE_WAKEUP_NEW:
        record->kind = event->class->role == LAP_ROLE_WAKING ? WAKING : QUEUED;
        record->own = event->in_interrupt ? an_interrupt : task_in(event, LAP_TASK_SELF);
        record->named = task_in(event, LAP_TASK_WAKEE);
        return true;
    case LAP_ROLE_MIGRATION:
        record->kind = MIGRATION;
        record->named = task_in(event, LAP_TASK_TARGET);
        return true;
    default:
        return false;
    }
}

int lap_sched_add(struct lap_sched *sched, const struct lap_event *event, struct lap_error *err)
{
    struct lap_sched_record record = {event->time_ns, 0,      event->sample,
                                      nobody,         nobody, (uint16_t)event->cpu};

    if (!read_record(event, &record))
        return 0;
    sched->switches_only |= event->class->role == LAP_ROLE_OWN_SWITCH;
    return LAP_VEC_PUSH(&sched->records, record) ? 0 : lap_fail_memory(err);
}

size_t lap_state_changes(const struct lap_event *event,
                         const struct lap_task *tasks[LAP_MAX_STATE_CHANGES])
{
    unsigned of_own = LAP_ROLES(SWITCH) | LAP_ROLES(OWN_SWITCH) | LAP_ROLES(EXEC);
    unsigned of_other = of_own | LAP_ROLES(WAKING) | LAP_ROLES(WAKEUP) | LAP_ROLES(WAKEUP_NEW);
    size_t count = 0;

    /* An exec changes states only if it moves a thread to its leader's tid. */
    if (!event->task || (event->class->role == LAP_ROLE_EXEC && !event->other))
        return 0;
    if (lap_event_is(event, of_own) && event->task->tid > 0)
        tasks[count++] = event->task;
    if (lap_event_is(event, of_other) && event->other && event->other->tid > 0)
        tasks[count++] = event->other;
    return count;
}

void lap_sched_free(struct lap_sched *sched)
{
    LAP_VEC_FREE(&sched->records);
}

/* One thread's way through the records. */
struct walk {
    struct lap_sched_split *split;
    int32_t tid;
    int64_t begin, end;

    enum lap_task_state state;
    int64_t since;
    int64_t cpu; /* Whose queue it waits on; unknown until it is put there. */
    const struct lap_sched_task *waker;
    const struct lap_sched_record *left; /* The switch at which it last left a CPU. */

    struct lap_map holder_by_cpu; /* To whom each was last seen to switch. */
    struct lap_map holder_index, waker_index;
    bool out_of_memory;
};

static void end_walk(struct walk *walk)
{
    lap_map_free(&walk->holder_by_cpu);
    lap_map_free(&walk->holder_index);
    lap_map_free(&walk->waker_index);
}

static void add_share(struct walk *walk, lap_sched_shares *shares, struct lap_map *index,
                      struct lap_sched_share share)
{
    uint64_t key = (uint64_t)(uint32_t)share.task.tid << 32 | (uint32_t)share.last.tid;
    uintptr_t place = (uintptr_t)lap_map_get(index, key);

    if (place) {
        shares->items[place - 1].ns += share.ns;
        shares->items[place - 1].times++;
    } else if (!LAP_VEC_PUSH(shares, share) || !lap_map_put(index, key, (void *)shares->count)) {
        walk->out_of_memory = true;
    }
}

/* Books the time up to `time` to the present state, and to whoever was behind it, if known. */
static void pass_time(struct walk *walk, int64_t time, const struct lap_sched_task *first,
                      const struct lap_sched_task *last)
{
    struct lap_sched_split *split = walk->split;
    int64_t from = LAP_MAX(walk->since, walk->begin), to = LAP_MIN(time, walk->end);
    bool is_known = last && (last->tid != LAP_UNKNOWN || last->interrupt);
    struct lap_sched_share share = {first ? *first : nobody, last ? *last : nobody, .times = 1};

    walk->since = LAP_MAX(walk->since, time);
    if (to <= from)
        return;
    share.ns = to - from;

    struct lap_sched_stretch stretch = {from, to, walk->state, share.task, share.last};
    if (walk->left) {
        stretch.preempted = walk->left->detail == LAP_TASK_RUNNABLE;
        stretch.sample = walk->left->sample;
    }
    if (walk->state != LAP_TASK_UNKNOWN && !LAP_VEC_PUSH(&split->stretches, stretch))
        walk->out_of_memory = true;
    if (walk->state == LAP_TASK_RUNNING) {
        split->running_ns += share.ns;
    } else if (walk->state == LAP_TASK_RUNNABLE) {
        split->waiting_ns += share.ns;
        if (is_known)
            add_share(walk, &split->holders, &walk->holder_index, share);
    } else if (walk->state == LAP_TASK_SLEEPING || walk->state == LAP_TASK_BLOCKED) {
        split->sleeping_ns += share.ns;
        split->blocked_ns += walk->state == LAP_TASK_BLOCKED ? share.ns : 0;
        if (is_known)
            add_share(walk, &split->wakers, &walk->waker_index, share);
    }
}

static const struct lap_sched_task *holder_of(const struct walk *walk, int64_t cpu)
{
    return lap_map_get(&walk->holder_by_cpu, (uint64_t)cpu);
}

/* Ends a stretch without a switch to show who had the CPU, or a wake-up to show who ended it. */
static void pass_quiet_time(struct walk *walk, int64_t time)
{
    const struct lap_sched_task *holder =
        walk->state == LAP_TASK_RUNNABLE ? holder_of(walk, walk->cpu) : NULL;

    pass_time(walk, time, holder, holder);
}

static void see_switch(struct walk *walk, const struct lap_sched_record *record)
{
    const struct lap_sched_task *holder = holder_of(walk, record->cpu);
    bool comes = record->named.tid == walk->tid;

    if (walk->state == LAP_TASK_RUNNABLE && (comes || walk->cpu == record->cpu))
        pass_time(walk, record->time, holder ? holder : &record->own, &record->own);
    if (record->own.tid == walk->tid) {
        if (walk->state == LAP_TASK_UNKNOWN)
            walk->state = LAP_TASK_RUNNING;
        pass_quiet_time(walk, record->time);
        walk->state = (enum lap_task_state)record->detail;
        walk->cpu = record->cpu;
        walk->left = record;
    } else if (comes) {
        pass_quiet_time(walk, record->time);
        walk->state = LAP_TASK_RUNNING;
        walk->waker = NULL;
    }
    if (!lap_map_put(&walk->holder_by_cpu, record->cpu, (void *)&record->named))
        walk->out_of_memory = true;
}

/* A thread that is woken on its way to sleep goes on to leave the CPU, and is then queued. */
static void see_wakeup(struct walk *walk, const struct lap_sched_record *record)
{
    if (record->kind == WAKING || !walk->waker)
        walk->waker = &record->own;
    if (walk->state != LAP_TASK_RUNNING && walk->state != LAP_TASK_RUNNABLE) {
        pass_time(walk, record->time, walk->waker, walk->waker);
        walk->state = LAP_TASK_RUNNABLE;
        walk->cpu = LAP_UNKNOWN;
    }
    if (record->kind == QUEUED) {
        walk->cpu = record->detail;
        walk->waker = NULL;
    }
}

static void see(struct walk *walk, const struct lap_sched_record *record)
{
    if (record->kind == LOSS) {
        pass_quiet_time(walk, record->time);
        walk->since = LAP_MAX(walk->since, record->detail);
        walk->state = LAP_TASK_UNKNOWN;
        walk->waker = NULL;
        walk->left = NULL;
        lap_map_free(&walk->holder_by_cpu);
        return;
    }
    if (record->time < walk->since)
        return; /* Another CPU's events from this time are missing. */
    if (record->kind == SWITCH) {
        see_switch(walk, record);
    } else if (record->named.tid != walk->tid) {
        return;
    } else if (record->kind != MIGRATION) {
        see_wakeup(walk, record);
    } else if (walk->state == LAP_TASK_RUNNABLE && walk->cpu != LAP_UNKNOWN) {
        pass_quiet_time(walk, record->time);
        walk->cpu = record->detail;
    }
}

static int compare_shares(const void *left, const void *right)
{
    const struct lap_sched_share *a = left, *b = right;

    if (a->ns != b->ns)
        return a->ns > b->ns ? -1 : 1;
    return (a->task.tid > b->task.tid) - (a->task.tid < b->task.tid);
}

int lap_sched_split(const struct lap_sched *sched, int32_t tid, int64_t begin_ns, int64_t end_ns,
                    struct lap_sched_split *out, struct lap_error *err)
{
    LAP_SCOPED(end_walk)
    struct walk walk = {out, tid, begin_ns, end_ns, .since = INT64_MIN, .cpu = LAP_UNKNOWN};
    int64_t total;

    *out = (struct lap_sched_split){.switches_only = sched->switches_only};
    if (!sched->records.count || tid <= 0 || __builtin_sub_overflow(end_ns, begin_ns, &total) ||
        total < 0)
        return 0;
    for (size_t i = 0; i < sched->records.count; i++)
        see(&walk, &sched->records.items[i]);
    pass_quiet_time(&walk, end_ns);
    if (walk.out_of_memory) {
        lap_sched_split_free(out);
        return lap_fail_memory(err);
    }
    out->unknown_ns = total - out->running_ns - out->waiting_ns - out->sleeping_ns;
    LAP_VEC_SORT(&out->holders, compare_shares);
    LAP_VEC_SORT(&out->wakers, compare_shares);
    return 1;
}

void lap_sched_split_free(struct lap_sched_split *split)
{
    LAP_VEC_FREE(&split->holders);
    LAP_VEC_FREE(&split->wakers);
    LAP_VEC_FREE(&split->stretches);
}
