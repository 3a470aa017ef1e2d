#include "hw/plan.h"

#include "base/search.h"

static struct lap_hw_task *task_of(const struct lap_hw_plan *plan, int32_t tid)
{
    return lap_map_get(&plan->tasks, (uint32_t)tid);
}

static bool note_task(struct lap_hw_plan *plan, struct lap_hw_task news)
{
    struct lap_hw_task *task = task_of(plan, news.tid);

    if (news.tid == LAP_UNKNOWN || news.pid == LAP_UNKNOWN)
        return true;
    if (news.kind == LAP_TASK_FORK && task_of(plan, news.parent_tid))
        news.name = task_of(plan, news.parent_tid)->name;
    if (!task) {
        task = lap_pool_copy(&plan->pool, &news, sizeof news);
        return task && lap_map_put(&plan->tasks, (uint32_t)news.tid, task);
    }
    if (news.name && *news.name && (!task->name || news.time >= task->time))
        *task = news;
    return true;
}

static bool note_tasks(struct lap_hw_plan *plan)
{
    const struct lap_hw_recording *recording = plan->recording;
    bool enough = true;

    LAP_VEC_FOR (task, &recording->tasks)
        enough &= note_task(plan, *task);
    LAP_VEC_FOR (change, &recording->switches)
        enough &= note_task(plan, (struct lap_hw_task){.pid = change->pid, .tid = change->tid});
    LAP_VEC_FOR (aux, &recording->aux)
        enough &= note_task(plan, (struct lap_hw_task){.pid = aux->pid, .tid = aux->tid});
    LAP_VEC_FOR (mapping, &recording->mappings)
        enough &= note_task(plan, (struct lap_hw_task){.pid = mapping->pid, .tid = mapping->pid});
    return enough;
}

/* If only one process has code, trace of unknown origin can still be decoded against it. */
static int32_t sole_process(const struct lap_hw_recording *recording)
{
    int32_t pid = LAP_UNKNOWN;

    LAP_VEC_FOR (mapping, &recording->mappings) {
        if (mapping->pid == LAP_UNKNOWN || mapping->pid == pid)
            continue;
        if (pid != LAP_UNKNOWN)
            return LAP_UNKNOWN;
        pid = mapping->pid;
    }
    return pid;
}

static int compare_in_units(const void *left, const void *right)
{
    const struct lap_hw_stretch *a = left, *b = right;

    return a->unit != b->unit ? LAP_HW_ORDER(a->unit, b->unit)
                              : LAP_HW_ORDER(a->sequence, b->sequence);
}

static uint64_t thread_key(const struct lap_hw_stretch *stretch)
{
    return stretch->tid == LAP_UNKNOWN ? UINT64_C(1) << 32 | (uint32_t)stretch->cpu
                                       : (uint32_t)stretch->tid;
}

static int compare_in_threads(const void *left, const void *right)
{
    const struct lap_hw_stretch *a = *(void *const *)left, *b = *(void *const *)right;

    return thread_key(a) != thread_key(b) ? LAP_HW_ORDER(thread_key(a), thread_key(b))
           : a->order != b->order         ? LAP_HW_ORDER(a->order, b->order)
                                          : LAP_HW_ORDER(a->sequence, b->sequence);
}

static void complete_stretches(struct lap_hw_plan *plan)
{
    int32_t fallback = sole_process(plan->recording);

    for (size_t i = 0; i < plan->stretches.count; i++)
        plan->stretches.items[i].sequence = i;
    LAP_VEC_SORT(&plan->stretches, compare_in_units);
    LAP_VEC_FOR (stretch, &plan->stretches) {
        struct lap_hw_unit *unit = &plan->units.items[stretch->unit];
        const struct lap_hw_task *task = task_of(plan, stretch->tid);
        /* Context switches would have named a thread of the one known process. */
        bool may_be_other = stretch->tid != LAP_UNKNOWN && plan->recording->switches.count;

        if (stretch->pid == LAP_UNKNOWN)
            stretch->pid = task ? task->pid : may_be_other ? LAP_UNKNOWN : fallback;
        if (!unit->stretch_count++)
            unit->stretches = stretch;
    }
}

static bool gather_threads(struct lap_hw_plan *plan)
{
    size_t count = plan->stretches.count;

    if (!(plan->ordered = LAP_POOL_NEW(&plan->pool, const struct lap_hw_stretch *, count + 1)))
        return false;
    for (size_t i = 0; i < count; i++)
        plan->ordered[i] = &plan->stretches.items[i];
    qsort(plan->ordered, count, sizeof(void *), compare_in_threads);
    for (size_t i = 0; i < count; i++) {
        const struct lap_hw_stretch *stretch = plan->ordered[i];
        const struct lap_hw_task *task = task_of(plan, stretch->tid);
        bool known = stretch->tid != LAP_UNKNOWN;
        struct lap_hw_thread thread = {
            .pid = known ? stretch->pid : LAP_UNKNOWN,
            .tid = stretch->tid,
            .cpu = known ? LAP_UNKNOWN : stretch->cpu,
            .name = task && task->name && *task->name ? task->name : NULL,
            .stretches = &plan->ordered[i],
        };

        if ((!i || thread_key(plan->ordered[i - 1]) != thread_key(stretch)) &&
            !LAP_VEC_PUSH(&plan->threads, thread))
            return false;
        plan->threads.items[plan->threads.count - 1].stretch_count++;
    }
    return true;
}

static int compare_losses(const void *left, const void *right)
{
    const struct lap_hw_loss *a = left, *b = right;

    return a->tid != b->tid ? LAP_HW_ORDER(a->tid, b->tid) : LAP_HW_ORDER(a->time, b->time);
}

static bool has_loss(const struct lap_hw_plan *plan, int32_t tid, uint64_t from, uint64_t until)
{
    const struct lap_hw_loss *all = plan->losses.items, first = {tid, from};
    size_t at = LAP_PARTITION(i, plan->losses.count, compare_losses(&all[i], &first) < 0);

    return at < plan->losses.count && all[at].tid == tid && all[at].time < until;
}

/* Losses and units both have the times of their AUX records. */
static void place_losses(struct lap_hw_plan *plan)
{
    LAP_VEC_SORT(&plan->losses, compare_losses);
    LAP_VEC_FOR (thread, &plan->threads) {
        uint64_t until = UINT64_MAX;

        for (size_t i = thread->stretch_count; i-- && plan->losses.count;) {
            struct lap_hw_stretch *stretch =
                &plan->stretches.items[thread->stretches[i] - plan->stretches.items];
            uint64_t time = plan->units.items[stretch->unit].time;

            stretch->then_lost = has_loss(plan, LAP_UNKNOWN, time, until) ||
                                 has_loss(plan, thread->tid, time, until);
            until = time;
        }
    }
}

static void warn_of_unattributed(const struct lap_hw_plan *plan)
{
    const struct lap_hw_recording *recording = plan->recording;
    const char *reason = recording->kind == LAP_HW_CORESIGHT ? "the trace has no context ids"
                         : !recording->switches.count        ? "there are no context-switch records"
                         : !recording->clock.mult            ? "there is no TSC conversion"
                                                             : "no context switch covers its time";

    LAP_VEC_FOR (thread, &plan->threads)
        if (thread->tid == LAP_UNKNOWN)
            lap_problem(plan->problems, LAP_WARNING, recording->path, LAP_NO_OFFSET,
                        "some trace of cpu %d cannot be attributed to a thread: %s", thread->cpu,
                        reason);
}

int lap_hw_plan_make(const struct lap_hw_recording *recording, struct lap_problems *problems,
                     struct lap_hw_plan *out, struct lap_error *err)
{
    out->recording = recording;
    out->problems = problems;

    int status =
        recording->kind == LAP_HW_CORESIGHT ? lap_etm_plan(out, err) : lap_pt_plan(out, err);
    if (status < 0)
        return lap_fail_in(err, recording->path, status);
    if (!note_tasks(out))
        return lap_fail_memory(err);
    complete_stretches(out);
    if (!gather_threads(out))
        return lap_fail_memory(err);
    place_losses(out);
    warn_of_unattributed(out);
    return 0;
}

void lap_hw_plan_free(struct lap_hw_plan *plan)
{
    LAP_VEC_FREE(&plan->units);
    LAP_VEC_FREE(&plan->stretches);
    LAP_VEC_FREE(&plan->threads);
    LAP_VEC_FREE(&plan->losses);
    lap_pt_streams_free(&plan->streams);
    lap_map_free(&plan->tasks);
    lap_pool_free(&plan->pool);
}
