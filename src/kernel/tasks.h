/*
 * What is known of each task, as of the event being read. model.h feeds it.
 *
 * An answer may be unknown but is never wrong. So knowledge belongs to an epoch, and every event
 * during which another may have been lost ends one. What was forgotten is asked of an oracle,
 * whose facts say for which stretch of time they hold.
 *
 * Forgetting, asking and noticing a parent's death are all done when a task is next looked at:
 * they only raise `version`, and cost the other events two comparisons.
 */
#ifndef LAP_KERNEL_TASKS_H
#define LAP_KERNEL_TASKS_H

#include <lastlap/kernel.h>

#include "base/macros.h"
#include "base/map.h"
#include "timeline/event.h"

#define LAP_COMM_SIZE 16

/* Beyond this many tasks in use at once, all are forgotten. */
#define LAP_MAX_TASKS (1 << 19)

/* One task had this tid throughout [from_ns, until_ns]. With an unknown tgid: do not ask again. */
struct lap_task_fact {
    int64_t from_ns, until_ns;
    int32_t tid, tgid, parent;
    char comm[LAP_COMM_SIZE]; /* Padded with NULs; empty if unknown. */
};

struct lap_task_oracle {
    /* *fact comes with its tid set, and as if nothing would ever be known. */
    void (*ask)(struct lap_task_oracle *self, int64_t time_ns, struct lap_task_fact *fact);
    bool looks_later; /* A fact's name and parent are those at until_ns, not at time_ns. */
};

/* The members of a task, as the fields of a struct. */
enum lap_task_member {
    LAP_MEMBER_TID,
    LAP_MEMBER_TGID,
    LAP_MEMBER_KIND,
    LAP_MEMBER_COMM,
    LAP_MEMBER_PARENT,
    LAP_MEMBER_STATE,
    LAP_MEMBER_COUNT,
};

struct lap_tracked {
    struct lap_task is;
    uint64_t version;
    int64_t recheck_ns; /* When the oracle, or its last fact, has more to say. */
    char name[LAP_COMM_SIZE + 1];

    int32_t cpu;     /* Where it runs or is queued. */
    bool on_cpu;     /* It will be seen to leave, too. */
    bool left_cpu;   /* Its last event was a switch away. */
    bool followed;   /* Its exit, and the reuse of its tid, would be seen. */
    bool announced;  /* By task_newtask, and sched_process_fork has yet to come. */
    bool dead;       /* It has exited and made its last switch. */
    bool took_over;  /* It is in exec, under the tid of a leader that has not made that switch. */
    bool counted;    /* In its leader's `threads`. */
    bool seeded;     /* `fact` holds beyond until_ns, as long as nothing is lost. */
    bool names_wait; /* The name and parent of `fact` hold once its until_ns has come. */

    /* Kept ready, so that an event only has to point here. */
    struct lap_field members[LAP_MEMBER_COUNT];

    uint64_t epoch;
    uint32_t threads;  /* Of a leader: at least this many others live. */
    int64_t born_ns;   /* INT64_MIN if that was not seen. */
    int64_t parent_ns; /* When `parent` was known to hold. */
    struct lap_task_fact fact;

    /* A task frees its tid before its last switch, so this many earlier owners may still run. */
    uint32_t ghost_count;
    struct lap_tracked *ghost; /* Stands for them. Freed only with this task. */
};

struct lap_tasks {
    struct lap_map by_tid;
    struct lap_task_oracle *oracle; /* May be NULL. */
    bool filtered;                  /* Only some tasks are followed. */
    bool sees_births;

    int64_t time_ns;
    uint64_t version, epoch;
    int64_t gap_end_ns; /* Events up to then may have been lost. */
    bool in_gap;

    size_t sweep_at;
    uint64_t swept_version;
};

void lap_tasks_init(struct lap_tasks *tasks);
void lap_tasks_free(struct lap_tasks *tasks);

/* Events were lost between now and then. */
void lap_tasks_lose(struct lap_tasks *tasks, int64_t until_ns);

/* Before each event. True if a sweep is due. */
static inline bool lap_tasks_advance(struct lap_tasks *tasks, int64_t time_ns)
{
    tasks->time_ns = time_ns;
    if (LAP_UNLIKELY(tasks->in_gap)) {
        tasks->epoch++;
        tasks->version++;
        tasks->in_gap = time_ns <= tasks->gap_end_ns;
    }
    return tasks->by_tid.count > tasks->sweep_at;
}

/* Frees the tasks that are of no more use. Any pointer to a task is stale afterwards. */
void lap_tasks_sweep(struct lap_tasks *tasks);

/* Adds a task that is older than the recording, and followed. False when out of memory. */
bool lap_tasks_seed(struct lap_tasks *tasks, const struct lap_task_fact *fact);

void lap_tasks_refresh(struct lap_tasks *tasks, struct lap_tracked *task);
struct lap_tracked *lap_tasks_add(struct lap_tasks *tasks, int32_t tid);

static inline void lap_tasks_update(struct lap_tasks *tasks, struct lap_tracked *task)
{
    if (LAP_UNLIKELY(task->version != tasks->version || tasks->time_ns >= task->recheck_ns))
        lap_tasks_refresh(tasks, task);
}

/* As it was left; NULL if it is not in the table. */
static inline struct lap_tracked *lap_tasks_peek(const struct lap_tasks *tasks, int32_t tid)
{
    return lap_map_get(&tasks->by_tid, (uint32_t)tid);
}

/* Up to date, and added if need be; NULL when out of memory. */
static inline struct lap_tracked *lap_tasks_get(struct lap_tasks *tasks, int32_t tid)
{
    struct lap_tracked *task = lap_tasks_peek(tasks, tid);

    if (LAP_UNLIKELY(!task) && !(task = lap_tasks_add(tasks, tid)))
        return NULL;
    lap_tasks_update(tasks, task);
    return task;
}

/* Makes a task that is in no table, of which nothing is known or will be asked. */
void lap_tasks_init_loose(const struct lap_tasks *tasks, struct lap_tracked *task, int32_t tid);

/* Drops all that is known of a task, apart from the oracle's last fact and its ghosts. */
void lap_tasks_forget(const struct lap_tasks *tasks, struct lap_tracked *task);

/* Sets the tgid and the kind, and counts a followed thread towards its leader. */
void lap_tasks_join(struct lap_tasks *tasks, struct lap_tracked *task, int32_t tgid);
void lap_tasks_exit(struct lap_tasks *tasks, struct lap_tracked *task);

/* These keep `members` in step. A NULL name is unknown. */
void lap_tracked_set_tgid(struct lap_tracked *task, int32_t tgid);
void lap_tracked_set_kind(struct lap_tracked *task, enum lap_task_kind kind);
void lap_tracked_set_parent(struct lap_tracked *task, int32_t parent, int64_t time_ns);
void lap_tracked_set_name(struct lap_tracked *task, const char *name, size_t size);

extern const struct lap_field lap_task_state_fields[];

static inline void lap_tracked_set_state(struct lap_tracked *task, enum lap_task_state state)
{
    task->is.state = state;
    task->members[LAP_MEMBER_STATE] = lap_task_state_fields[state];
}

#endif
