#include "kernel/tasks.h"

#include "base/vec.h"

/* A table this small is not worth sweeping. */
#define FIRST_SWEEP 16384

/* For each member, its class when unknown and when known. */
#define MEMBER(name, ...)                                                                          \
    {                                                                                              \
        {name, LAP_TYPE_NULL},                                                                     \
        {                                                                                          \
            name, __VA_ARGS__                                                                      \
        }                                                                                          \
    }
static const struct lap_field_class classes[LAP_MEMBER_COUNT][2] = {
    [LAP_MEMBER_TID] = MEMBER("tid", LAP_TYPE_INT, 32),
    [LAP_MEMBER_TGID] = MEMBER("tgid", LAP_TYPE_INT, 32),
    [LAP_MEMBER_KIND] = MEMBER("kind", LAP_TYPE_STRING),
    [LAP_MEMBER_COMM] = MEMBER("comm", LAP_TYPE_STRING),
    [LAP_MEMBER_PARENT] = MEMBER("parent", LAP_TYPE_INT, 32),
    [LAP_MEMBER_STATE] = MEMBER("state", LAP_TYPE_STRING),
};

#define WORD(member, word)                                                                         \
    {                                                                                              \
        &classes[member][1], .text = (word), .count = sizeof(word) - 1                             \
    }
const struct lap_field lap_task_state_fields[] = {
    [LAP_TASK_UNKNOWN] = {&classes[LAP_MEMBER_STATE][0]},
    [LAP_TASK_RUNNING] = WORD(LAP_MEMBER_STATE, "running"),
    [LAP_TASK_RUNNABLE] = WORD(LAP_MEMBER_STATE, "runnable"),
    [LAP_TASK_SLEEPING] = WORD(LAP_MEMBER_STATE, "sleeping"),
    [LAP_TASK_BLOCKED] = WORD(LAP_MEMBER_STATE, "blocked"),
    [LAP_TASK_EXITED] = WORD(LAP_MEMBER_STATE, "exited"),
};

static const struct lap_field kind_fields[] = {
    [LAP_TASK_KIND_UNKNOWN] = {&classes[LAP_MEMBER_KIND][0]},
    [LAP_TASK_PROCESS] = WORD(LAP_MEMBER_KIND, "process"),
    [LAP_TASK_THREAD] = WORD(LAP_MEMBER_KIND, "thread"),
};

static void set_id(struct lap_tracked *task, enum lap_task_member member, int32_t id)
{
    task->members[member] = (struct lap_field){&classes[member][id >= 0], .sint = id};
}

void lap_tracked_set_tgid(struct lap_tracked *task, int32_t tgid)
{
    task->is.tgid = tgid;
    set_id(task, LAP_MEMBER_TGID, tgid);
}

void lap_tracked_set_kind(struct lap_tracked *task, enum lap_task_kind kind)
{
    task->is.kind = kind;
    task->members[LAP_MEMBER_KIND] = kind_fields[kind];
}

void lap_tracked_set_parent(struct lap_tracked *task, int32_t parent, int64_t time_ns)
{
    task->is.parent = parent;
    task->parent_ns = time_ns;
    set_id(task, LAP_MEMBER_PARENT, parent);
}

void lap_tracked_set_name(struct lap_tracked *task, const char *name, size_t size)
{
    size = name ? strnlen(name, LAP_MIN(size, LAP_COMM_SIZE)) : 0;
    if (size)
        memmove(task->name, name, size);
    memset(task->name + size, 0, sizeof task->name - size);
    task->is.comm = name ? task->name : NULL;
    task->members[LAP_MEMBER_COMM] = (struct lap_field){&classes[LAP_MEMBER_COMM][name != NULL],
                                                        .text = task->name, .count = size};
}

void lap_tasks_forget(const struct lap_tasks *tasks, struct lap_tracked *task)
{
    lap_tracked_set_tgid(task, LAP_UNKNOWN);
    lap_tracked_set_kind(task, LAP_TASK_KIND_UNKNOWN);
    lap_tracked_set_parent(task, LAP_UNKNOWN, INT64_MIN);
    lap_tracked_set_name(task, NULL, 0);
    lap_tracked_set_state(task, LAP_TASK_UNKNOWN);
    task->cpu = LAP_UNKNOWN;
    task->on_cpu = task->left_cpu = task->announced = task->dead = task->took_over = false;
    task->counted = task->names_wait = false;
    task->followed = !tasks->filtered;
    task->threads = 0;
    task->born_ns = task->recheck_ns = INT64_MIN;
    task->epoch = tasks->epoch;
}

void lap_tasks_init_loose(const struct lap_tasks *tasks, struct lap_tracked *task, int32_t tid)
{
    *task = (struct lap_tracked){
        .is.tid = tid,
        .version = tasks->version,
        .fact = {INT64_MIN, INT64_MAX, tid, LAP_UNKNOWN, LAP_UNKNOWN},
    };
    set_id(task, LAP_MEMBER_TID, tid);
    lap_tasks_forget(tasks, task);
}

struct lap_tracked *lap_tasks_add(struct lap_tasks *tasks, int32_t tid)
{
    struct lap_tracked *task = malloc(sizeof *task);

    if (!task || !lap_map_put(&tasks->by_tid, (uint32_t)tid, task)) {
        free(task);
        return NULL;
    }
    lap_tasks_init_loose(tasks, task, tid);
    task->fact.until_ns = INT64_MIN;
    return task;
}

bool lap_tasks_seed(struct lap_tasks *tasks, const struct lap_task_fact *fact)
{
    struct lap_tracked *task = lap_tasks_peek(tasks, fact->tid);

    if (!task && !(task = lap_tasks_add(tasks, fact->tid)))
        return false;
    task->fact = *fact;
    task->seeded = task->followed = true;
    tasks->sweep_at = LAP_MAX(tasks->sweep_at, LAP_MIN(2 * tasks->by_tid.count, LAP_MAX_TASKS));
    return true;
}

/* The leader, if what the table holds of it is from this epoch. */
static struct lap_tracked *find_leader(const struct lap_tasks *tasks, int32_t tgid)
{
    struct lap_tracked *leader = tgid > 0 ? lap_tasks_peek(tasks, tgid) : NULL;

    return leader && leader->epoch == tasks->epoch ? leader : NULL;
}

void lap_tasks_join(struct lap_tasks *tasks, struct lap_tracked *task, int32_t tgid)
{
    bool is_thread = tgid != task->is.tid;
    struct lap_tracked *leader = is_thread ? find_leader(tasks, tgid) : NULL;

    lap_tracked_set_tgid(task, tgid);
    lap_tracked_set_kind(task, is_thread ? LAP_TASK_THREAD : LAP_TASK_PROCESS);
    if (leader && task->followed && !task->counted && task->is.state != LAP_TASK_EXITED) {
        leader->threads++;
        task->counted = true;
    }
}

void lap_tasks_exit(struct lap_tasks *tasks, struct lap_tracked *task)
{
    struct lap_tracked *leader = task->counted ? find_leader(tasks, task->is.tgid) : NULL;

    if (task->is.state == LAP_TASK_EXITED)
        return;
    lap_tracked_set_state(task, LAP_TASK_EXITED);
    task->counted = false;
    if (leader && leader->threads)
        leader->threads--;
    /* If the process has ended, its children have lost their parent. */
    if (!leader || leader->is.state == LAP_TASK_EXITED)
        tasks->version++;
}

static void adopt_names(struct lap_tracked *task, int64_t time_ns)
{
    task->names_wait = false;
    if (task->fact.comm[0])
        lap_tracked_set_name(task, task->fact.comm, LAP_COMM_SIZE);
    lap_tracked_set_parent(task, task->fact.parent, time_ns);
}

static void learn(struct lap_tasks *tasks, struct lap_tracked *task)
{
    const struct lap_task_fact *fact = &task->fact;
    bool is_new = task->is.tgid == LAP_UNKNOWN;
    bool looks_later = !task->seeded && tasks->oracle && tasks->oracle->looks_later;

    lap_tasks_join(tasks, task, fact->tgid);
    if (looks_later && (tasks->epoch || !is_new)) {
        task->names_wait = true;
    } else if (is_new) {
        if (!task->is.comm && fact->comm[0])
            lap_tracked_set_name(task, fact->comm, LAP_COMM_SIZE);
        if (task->is.parent == LAP_UNKNOWN)
            lap_tracked_set_parent(task, fact->parent,
                                   task->seeded ? fact->until_ns : tasks->time_ns);
    }
    task->seeded = false;
    if ((task->names_wait || !task->followed) && fact->until_ns < INT64_MAX)
        task->recheck_ns = fact->until_ns + 1;
}

static void ask(struct lap_tasks *tasks, struct lap_tracked *task)
{
    struct lap_task_fact *fact = &task->fact;

    *fact = (struct lap_task_fact){INT64_MIN, INT64_MAX, task->is.tid, LAP_UNKNOWN, LAP_UNKNOWN};
    task->seeded = false;
    if (tasks->oracle)
        tasks->oracle->ask(tasks->oracle, tasks->time_ns, fact);

    bool confirmed = fact->tgid == task->is.tgid && fact->from_ns <= tasks->time_ns;
    if (!task->followed && task->is.tgid != LAP_UNKNOWN && !confirmed)
        lap_tasks_forget(tasks, task);
}

static void recheck(struct lap_tasks *tasks, struct lap_tracked *task)
{
    const struct lap_task_fact *fact = &task->fact;
    bool expired = tasks->time_ns > fact->until_ns;

    if (task->names_wait && expired)
        adopt_names(task, fact->until_ns);
    task->recheck_ns = INT64_MAX;
    if (task->followed && task->is.tgid != LAP_UNKNOWN &&
        (task->is.parent != LAP_UNKNOWN || task->is.state == LAP_TASK_EXITED)) {
        task->seeded = false;
        return;
    }
    if (expired && !(task->seeded && fact->until_ns > tasks->gap_end_ns))
        ask(tasks, task);

    task->recheck_ns = INT64_MAX;
    if (fact->tgid == LAP_UNKNOWN) {
        /* A name with no time to it may be a later task's, once births have been missed. */
        if (fact->comm[0] && !task->is.comm && !(tasks->epoch && tasks->sees_births))
            lap_tracked_set_name(task, fact->comm, LAP_COMM_SIZE);
        if (fact->until_ns < INT64_MAX)
            task->recheck_ns = fact->until_ns + 1;
    } else if (tasks->time_ns < fact->from_ns) {
        task->recheck_ns = fact->from_ns;
    } else {
        learn(tasks, task);
    }
}

/* No event says who adopts an orphan. True if this task has just turned out to be one. */
static bool notice_orphan(const struct lap_tasks *tasks, struct lap_tracked *task)
{
    const struct lap_tracked *parent = find_leader(tasks, task->is.parent);

    if (!parent || (parent->born_ns <= task->parent_ns &&
                    (parent->is.state != LAP_TASK_EXITED || parent->threads)))
        return false;
    lap_tracked_set_parent(task, LAP_UNKNOWN, INT64_MIN);
    task->recheck_ns = LAP_MIN(task->recheck_ns, tasks->time_ns);
    return true;
}

void lap_tasks_refresh(struct lap_tasks *tasks, struct lap_tracked *task)
{
    if (task->epoch != tasks->epoch) {
        lap_tasks_forget(tasks, task);
        task->ghost_count = 0;
    }
    if (tasks->time_ns >= task->recheck_ns)
        recheck(tasks, task);
    if (notice_orphan(tasks, task))
        recheck(tasks, task);
    task->version = tasks->version;
}

void lap_tasks_lose(struct lap_tasks *tasks, int64_t until_ns)
{
    tasks->gap_end_ns = LAP_MAX(tasks->gap_end_ns, until_ns);
    tasks->in_gap = true;
}

static void free_task(struct lap_tracked *task)
{
    free(task->ghost);
    free(task);
}

static void free_all(struct lap_tasks *tasks)
{
    LAP_MAP_FOR (slot, &tasks->by_tid)
        free_task(slot->value);
    lap_map_free(&tasks->by_tid);
}

/* An exited task stays for one sweep more, since events name it for a while yet. */
static bool is_of_use(const struct lap_tasks *tasks, const struct lap_tracked *task)
{
    if (task->version >= tasks->swept_version)
        return true;
    return task->epoch == tasks->epoch && task->followed &&
           (task->seeded || task->is.tgid != LAP_UNKNOWN) &&
           (task->is.state != LAP_TASK_EXITED || task->threads);
}

void lap_tasks_sweep(struct lap_tasks *tasks)
{
    LAP_VEC(struct lap_tracked *) unused = {0};
    bool listed = true;

    LAP_MAP_FOR (slot, &tasks->by_tid) {
        struct lap_tracked *task = slot->value;

        notice_orphan(tasks, task); /* While the dead parent is still there. */
        if (!is_of_use(tasks, task))
            listed &= LAP_VEC_PUSH(&unused, task);
    }
    for (size_t i = 0; i < unused.count; i++)
        free_task(lap_map_remove(&tasks->by_tid, (uint32_t)unused.items[i]->is.tid));
    LAP_VEC_FREE(&unused);
    if (!listed || tasks->by_tid.count > LAP_MAX_TASKS - FIRST_SWEEP)
        free_all(tasks);
    tasks->sweep_at = tasks->by_tid.count + LAP_MAX(FIRST_SWEEP, tasks->by_tid.count / 4);
    tasks->swept_version = ++tasks->version;
}

void lap_tasks_init(struct lap_tasks *tasks)
{
    *tasks = (struct lap_tasks){
        .time_ns = INT64_MIN,
        .gap_end_ns = INT64_MIN,
        .sweep_at = FIRST_SWEEP,
    };
}

void lap_tasks_free(struct lap_tasks *tasks)
{
    free_all(tasks);
}
