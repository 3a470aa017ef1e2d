#include "kernel/model.h"

#include <linux/sched.h>
#include <stdio.h>

enum stranger {
    OWN,
    NAMED,
};

static bool has_exited(const struct lap_tracked *task)
{
    return task->is.state == LAP_TASK_EXITED;
}

static void set_living_state(struct lap_tracked *task, enum lap_task_state state)
{
    if (!has_exited(task))
        lap_tracked_set_state(task, state);
}

static inline void set_name(struct lap_tracked *task, const struct lap_field *name)
{
    if (!name)
        return;

    /* Nearly every name repeats what is known. Most have at least four bytes. */
    size_t size = name->count;
    bool same = task->is.comm && size == task->members[LAP_MEMBER_COMM].count;
    if (same && size >= 8)
        same = !memcmp(task->name, name->text, 8) &&
               !memcmp(task->name + size - 8, name->text + size - 8, 8);
    else if (same && size >= 4)
        same = !memcmp(task->name, name->text, 4) &&
               !memcmp(task->name + size - 4, name->text + size - 4, 4);
    else if (same)
        same = !memcmp(task->name, name->text, size);
    if (LAP_UNLIKELY(!same))
        lap_tracked_set_name(task, name->text, size);
}

static struct lap_tracked *stranger(struct lap_model *model, enum stranger which, int32_t tid)
{
    lap_tasks_init_loose(&model->tasks, &model->strangers[which], tid);
    model->strangers[which].followed = false;
    return &model->strangers[which];
}

static inline struct lap_tracked *find(struct lap_model *model, enum stranger which, int32_t tid)
{
    struct lap_tracked *task = tid > 0 ? lap_tasks_get(&model->tasks, tid) : NULL;

    return LAP_LIKELY(task) ? task : stranger(model, which, tid);
}

static inline enum lap_task_state state_after_switch(const struct lap_task_event *event)
{
    uint64_t bits = event->detail->uint;

    if (!(bits & event->bits.asleep))
        return LAP_TASK_RUNNABLE;
    if (bits & event->bits.dead)
        return LAP_TASK_EXITED;
    return bits & event->bits.blocked && !(bits & event->bits.idle) ? LAP_TASK_BLOCKED
                                                                    : LAP_TASK_SLEEPING;
}

/* Which of a task and its ghost is on that CPU's queue; a stranger if either might be. */
static struct lap_tracked *tell_apart(struct lap_model *model, enum stranger which,
                                      struct lap_tracked *task, int32_t cpu)
{
    struct lap_tracked *ghost = task->ghost;
    bool asleep = task->is.state == LAP_TASK_SLEEPING || task->is.state == LAP_TASK_BLOCKED;
    bool placed = model->sees_migrations && !model->last_switches_only && task->cpu >= 0 &&
                  ghost->cpu >= 0 && task->cpu != ghost->cpu;

    if (ghost->on_cpu || (placed && task->cpu == cpu))
        return task;
    if (task->on_cpu || task->dead || (asleep && model->sees_wakeups) ||
        (placed && ghost->cpu == cpu))
        return ghost;

    struct lap_tracked *either = stranger(model, which, task->is.tid);
    if (task->is.tgid == ghost->is.tgid)
        lap_tracked_set_tgid(either, task->is.tgid);
    return either;
}

/* Keeps the owner of a reused tid, since it has yet to make its last switch. */
static void make_ghost(struct lap_model *model, struct lap_tracked *task)
{
    if (!task->ghost && !(task->ghost = malloc(sizeof *task->ghost)))
        return;

    struct lap_tracked *ghost = task->ghost;
    lap_tasks_init_loose(&model->tasks, ghost, task->is.tid);
    lap_tracked_set_state(ghost, LAP_TASK_EXITED);
    if (task->ghost_count++)
        return;
    lap_tracked_set_tgid(ghost, task->is.tgid);
    lap_tracked_set_kind(ghost, task->is.kind);
    lap_tracked_set_parent(ghost, task->is.parent, task->parent_ns);
    lap_tracked_set_name(ghost, task->is.comm, LAP_COMM_SIZE);
    ghost->followed = true;
    ghost->cpu = task->cpu;
    ghost->on_cpu = task->on_cpu;
    if (task->on_cpu)
        model->cpus.items[task->cpu]->current = ghost;
}

/* A thread that calls exec waits for its leader to exit, and then takes the leader's tid. */
static void take_over(struct lap_model *model, struct lap_tracked *leader,
                      const struct lap_tracked *thread)
{
    leader->took_over = !leader->dead;
    leader->dead = false;
    lap_tracked_set_state(leader, LAP_TASK_RUNNING);
    lap_tracked_set_name(leader, thread ? thread->is.comm : NULL, LAP_COMM_SIZE);
    model->tasks.version++;
}

/* A dead task's tid is in use again, and no birth was seen. */
static void reappear(struct lap_model *model, struct lap_tracked *task)
{
    if (task->is.kind == LAP_TASK_PROCESS && (model->complete || task->threads)) {
        take_over(model, task, NULL);
    } else {
        lap_tasks_forget(&model->tasks, task);
        lap_tasks_refresh(&model->tasks, task);
    }
}

static inline void run_on(struct lap_model *model, struct lap_model_cpu *cpu,
                          struct lap_tracked *task)
{
    struct lap_tracked *before = cpu->current;

    if (LAP_UNLIKELY(before && before->on_cpu && before->cpu == cpu->number && before != task)) {
        before->on_cpu = false;
        set_living_state(before, LAP_TASK_UNKNOWN);
    }
    set_living_state(task, LAP_TASK_RUNNING);
    task->cpu = cpu->number;
    task->on_cpu = model->sees_switches && !model->last_switches_only && task->followed;
    task->left_cpu = false;
    cpu->current = task->on_cpu ? task : NULL;
}

static struct lap_tracked *own_of_haunted(struct lap_model *model,
                                          const struct lap_task_event *event,
                                          struct lap_tracked *task, int32_t cpu)
{
    if (event->action >= LAP_ACTION_CREATE)
        return task;
    if (event->action == LAP_ACTION_SWITCH && state_after_switch(event) == LAP_TASK_EXITED &&
        !has_exited(task))
        return task->ghost;
    return tell_apart(model, OWN, task, cpu);
}

/* Finds who is running where the last switch did not say so. */
static struct lap_tracked *find_own(struct lap_model *model, const struct lap_task_event *event,
                                    struct lap_model_cpu *cpu, int32_t tid)
{
    struct lap_tracked *task = cpu->leaving, *before = cpu->current;

    if (task && task->is.tid == tid && event->action == LAP_ACTION_NONE) {
        lap_tasks_update(&model->tasks, task);
        if (task->left_cpu && task->cpu == cpu->number)
            return task;
    }
    cpu->leaving = NULL;
    task = tid == 0 ? &cpu->idle : find(model, OWN, tid);

    bool thread_was_here = before && before->on_cpu && before->cpu == cpu->number &&
                           before->epoch == model->tasks.epoch && before->is.tgid == tid &&
                           before->is.kind == LAP_TASK_THREAD && !has_exited(before);
    if (has_exited(task) && thread_was_here)
        take_over(model, task, before);
    else if (task->ghost_count)
        task = own_of_haunted(model, event, task, cpu->number);
    else if (task->dead)
        reappear(model, task);
    if (has_exited(task) && event->action >= LAP_ACTION_RENAME && task->is.kind != LAP_TASK_THREAD)
        take_over(model, task, NULL);
    run_on(model, cpu, task);
    return task;
}

static void finish(struct lap_model *model, struct lap_tracked *task)
{
    struct lap_tracked *owner = lap_tasks_peek(&model->tasks, task->is.tid);

    lap_tasks_exit(&model->tasks, task);
    task->dead = true;
    if (!owner || owner == task || !owner->ghost_count)
        return;
    owner->ghost_count--;
    if (task != owner->ghost) {
        /* One of them is gone, and nothing says which. */
        lap_tasks_forget(&model->tasks, owner);
        lap_tasks_init_loose(&model->tasks, owner->ghost, owner->is.tid);
        lap_tracked_set_state(owner, LAP_TASK_EXITED);
        lap_tracked_set_state(owner->ghost, LAP_TASK_EXITED);
    }
}

static inline void switch_out(struct lap_model *model, struct lap_model_cpu *cpu,
                              struct lap_tracked *task, enum lap_task_state state)
{
    if (LAP_UNLIKELY(state == LAP_TASK_EXITED) && task != &cpu->idle)
        finish(model, task);
    else
        set_living_state(task, state);
    task->on_cpu = false;
    task->left_cpu = true;
    cpu->current = NULL;
    cpu->leaving = task == &model->strangers[OWN] || task == &cpu->idle ? NULL : task;
}

static inline struct lap_tracked *switch_in(struct lap_model *model, struct lap_model_cpu *cpu,
                                            int32_t tid)
{
    struct lap_tracked *task = tid == 0 ? &cpu->idle : find(model, NAMED, tid);

    if (LAP_UNLIKELY(task->ghost_count))
        task = tell_apart(model, NAMED, task, cpu->number);
    else if (LAP_UNLIKELY(task->dead))
        reappear(model, task);
    run_on(model, cpu, task);
    return task;
}

static int32_t cpu_in(const struct lap_field *field)
{
    return field && field->uint < LAP_MAX_CPUS ? (int32_t)field->uint : LAP_UNKNOWN;
}

static struct lap_tracked *wake(struct lap_model *model, const struct lap_task_event *event)
{
    struct lap_tracked *task = find(model, NAMED, (int32_t)event->tid->sint);

    model->sees_wakeups = true;
    if (LAP_UNLIKELY(task->dead))
        reappear(model, task);
    /* A task can be woken before it has left its CPU. */
    if (!task->on_cpu) {
        set_living_state(task, LAP_TASK_RUNNABLE);
        task->cpu = cpu_in(event->cpu);
        task->left_cpu = false;
    }
    return task;
}

/* A task that an event names without saying what state it is in. */
static struct lap_tracked *mention(struct lap_model *model, struct lap_tracked *own, int32_t tid)
{
    if (tid == own->is.tid && !own->ghost_count && own == lap_tasks_peek(&model->tasks, tid))
        return own;

    struct lap_tracked *task = find(model, NAMED, tid);
    bool would_know = model->sees_switches && !model->last_switches_only && task->followed &&
                      (model->sees_wakeups || task->on_cpu);
    if (!would_know && task != own)
        set_living_state(task, LAP_TASK_UNKNOWN);
    return task;
}

/* A dead tid here is a zombie's, or has been reused by a task whose birth was not recorded. */
static struct lap_tracked *target(struct lap_model *model, struct lap_tracked *own, int32_t tid)
{
    struct lap_tracked *task = mention(model, own, tid);

    return task->dead && !model->complete ? stranger(model, NAMED, tid) : task;
}

static struct lap_tracked *migrate(struct lap_model *model, const struct lap_task_event *event,
                                   struct lap_tracked *own)
{
    struct lap_tracked *task = mention(model, own, (int32_t)event->tid->sint);

    if (task->ghost_count) {
        struct lap_tracked *moved = tell_apart(model, NAMED, task, cpu_in(event->detail));

        if (moved != task && moved != task->ghost)
            task->cpu = task->ghost->cpu = LAP_UNKNOWN;
        task = moved;
    } else if (task->dead) {
        reappear(model, task);
    }
    model->sees_migrations = true;
    if (!task->on_cpu)
        task->cpu = cpu_in(event->cpu);
    return task;
}

static struct lap_tracked *give_birth(struct lap_model *model, int32_t tid)
{
    struct lap_tasks *tasks = &model->tasks;
    struct lap_tracked *child = tid > 0 ? lap_tasks_peek(tasks, tid) : NULL;

    if (!child && (tid <= 0 || !(child = lap_tasks_add(tasks, tid))))
        return stranger(model, NAMED, tid);
    if (child->epoch != tasks->epoch)
        child->ghost_count = 0;
    else if (has_exited(child) && !child->dead && model->sees_switches && child->followed)
        make_ghost(model, child);
    lap_tasks_forget(tasks, child);
    lap_tracked_set_state(child, LAP_TASK_RUNNABLE);
    child->born_ns = tasks->time_ns;
    child->followed = true;
    child->seeded &= tasks->time_ns <= child->fact.until_ns;
    tasks->sees_births = true;
    return child;
}

static struct lap_tracked *create(struct lap_model *model, const struct lap_task_event *event,
                                  const struct lap_tracked *creator)
{
    struct lap_task by = creator->is;
    int64_t parent_ns = creator->parent_ns;
    struct lap_tracked *child = give_birth(model, (int32_t)event->tid->sint);
    uint64_t flags = event->detail->uint;

    child->announced = true;

    /* The kernel's filter takes a child on at sched_process_fork, which io_uring's never have. */
    if (model->tasks.filtered && flags & CLONE_UNTRACED && flags & CLONE_IO) {
        child->followed = false;
        child->recheck_ns = model->tasks.time_ns + 1;
    }
    lap_tasks_join(&model->tasks, child, flags & CLONE_THREAD ? by.tgid : child->is.tid);
    if (flags & (CLONE_THREAD | CLONE_PARENT))
        lap_tracked_set_parent(child, by.parent, parent_ns);
    else
        lap_tracked_set_parent(child, by.tgid, model->tasks.time_ns);
    lap_tasks_refresh(&model->tasks, child);
    return child;
}

/* Without task_newtask before it, a fork says only that the tid has a new owner. */
static struct lap_tracked *fork_child(struct lap_model *model, int32_t tid)
{
    struct lap_tracked *child = lap_tasks_peek(&model->tasks, tid);

    if (!child || !child->announced || child->epoch != model->tasks.epoch)
        child = give_birth(model, tid);
    child->announced = false;
    lap_tasks_update(&model->tasks, child);
    return child;
}

static struct lap_tracked *rename_task(struct lap_model *model, const struct lap_task_event *event,
                                       struct lap_tracked *own)
{
    if (event->tid)
        return mention(model, own, (int32_t)event->tid->sint);

    /* A thread can rename any other of its process, and this kernel does not say which. */
    if (own->born_ns != INT64_MIN && own->is.kind == LAP_TASK_PROCESS && !own->threads)
        return own;
    lap_tracked_set_name(own, NULL, 0);
    return NULL;
}

static void exec(struct lap_model *model, struct lap_tracked *own, int32_t old_tid)
{
    struct lap_tracked *old = lap_tasks_peek(&model->tasks, old_tid);

    /* The tids were swapped, so what is left of the leader now has the old one. */
    if (old && old != own && old->epoch == own->epoch && old->is.tgid == own->is.tid) {
        lap_tasks_exit(&model->tasks, old);
        old->dead |= !own->took_over;
        old->on_cpu = false;
    }
    own->took_over = false;
    own->threads = 0;
    lap_tasks_join(&model->tasks, own, own->is.tid);
}

static struct lap_tracked *act(struct lap_model *model, const struct lap_task_event *event,
                               struct lap_model_cpu *cpu, struct lap_tracked *own)
{
    switch (event->action) {
    case LAP_ACTION_NONE:
    case LAP_ACTION_SWITCH_IN:
        break;
    case LAP_ACTION_SWITCH:
        model->sees_switches = true;
        switch_out(model, cpu, own, state_after_switch(event));
        return switch_in(model, cpu, (int32_t)event->tid->sint);
    case LAP_ACTION_SWITCH_OUT:
        switch_out(model, cpu, own, event->detail->uint ? LAP_TASK_RUNNABLE : LAP_TASK_SLEEPING);
        break;
    case LAP_ACTION_WAKE:
        return wake(model, event);
    case LAP_ACTION_MIGRATE:
        return migrate(model, event, own);
    case LAP_ACTION_MENTION:
        return target(model, own, (int32_t)event->tid->sint);
    case LAP_ACTION_CREATE:
        return create(model, event, own);
    case LAP_ACTION_FORK:
        return fork_child(model, (int32_t)event->tid->sint);
    case LAP_ACTION_EXIT:
        lap_tasks_exit(&model->tasks, own);
        break;
    case LAP_ACTION_RENAME:
        return rename_task(model, event, own);
    case LAP_ACTION_EXEC:
        exec(model, own, (int32_t)event->tid->sint);
        break;
    }
    return NULL;
}

static void sweep(struct lap_model *model)
{
    for (size_t i = 0; i < model->cpus.count; i++) {
        struct lap_model_cpu *cpu = model->cpus.items[i];

        if (cpu)
            cpu->current = cpu->leaving = NULL;
    }
    lap_tasks_sweep(&model->tasks);
}

struct lap_event_tasks lap_model_apply(struct lap_model *model, const struct lap_task_event *event,
                                       struct lap_model_cpu *cpu, int32_t tid, int64_t time_ns)
{
    if (LAP_UNLIKELY(lap_tasks_advance(&model->tasks, time_ns)))
        sweep(model);

    struct lap_tracked *own = cpu->current;
    bool expected = own && own->is.tid == tid;
    if (expected && tid != 0)
        lap_tasks_update(&model->tasks, own);
    if (LAP_LIKELY(expected && own->on_cpu && own->cpu == cpu->number))
        cpu->leaving = NULL;
    else
        own = find_own(model, event, cpu, tid);
    set_name(own, event->own_comm);

    struct lap_tracked *named = act(model, event, cpu, own);
    if (named)
        set_name(named, event->comm);
    return (struct lap_event_tasks){own, named};
}

struct lap_model_cpu *lap_model_cpu(struct lap_model *model, int32_t number)
{
    char name[LAP_COMM_SIZE + 8];

    while (model->cpus.count <= (size_t)number)
        if (!LAP_VEC_PUSH(&model->cpus, NULL))
            return NULL;
    if (model->cpus.items[number])
        return model->cpus.items[number];

    struct lap_model_cpu *cpu = model->cpus.items[number] = calloc(1, sizeof *cpu);
    if (!cpu)
        return NULL;
    cpu->number = number;
    lap_tasks_init_loose(&model->tasks, &cpu->idle, 0);
    lap_tasks_join(&model->tasks, &cpu->idle, 0);
    lap_tracked_set_name(&cpu->idle, name, (size_t)sprintf(name, "swapper/%d", number));
    return cpu;
}

void lap_model_init(struct lap_model *model)
{
    *model = (struct lap_model){0};
    lap_tasks_init(&model->tasks);
}

void lap_model_free(struct lap_model *model)
{
    for (size_t i = 0; i < model->cpus.count; i++)
        free(model->cpus.items[i]);
    LAP_VEC_FREE(&model->cpus);
    lap_tasks_free(&model->tasks);
}
