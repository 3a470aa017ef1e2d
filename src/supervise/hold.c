#include "supervise/hold.h"

#include "arena/clock.h"
#include "base/scope.h"
#include "os/procfs.h"
#include "os/threads.h"

#include <pthread.h>

enum {
    STOP_WITHIN_MS = 250,
    RETRY_US = 200,
};

struct hold {
    lap_task_list *tasks;
    bool *interrupted; /* One for each task. */
    void (*work)(void *context);
    void *context;
};

static bool has_ended(pid_t id)
{
    struct lap_procfs_stat stat;

    return !lap_procfs_stat_of(id, &stat) || lap_task_state_is_dead(stat.state);
}

static void await_stop(struct lap_proc_task *task, uint64_t deadline)
{
    uint64_t known;

    while (!(known = lap_thread_stopped_registers(task->id, task->thread.registers)) &&
           !has_ended(task->id) && lap_clock_ns(CLOCK_MONOTONIC) < deadline)
        usleep(RETRY_US);
    task->thread.known |= known;
}

static void *hold_and_work(void *argument)
{
    const struct hold *hold = argument;
    struct lap_proc_task *tasks = hold->tasks->items;
    size_t count = hold->tasks->count;

    for (size_t i = 0; i < count; i++)
        hold->interrupted[i] = lap_thread_interrupt(tasks[i].id);

    uint64_t deadline = lap_clock_ns(CLOCK_MONOTONIC) + STOP_WITHIN_MS * LAP_NS_PER_MS;
    for (size_t i = 0; i < count; i++)
        if (hold->interrupted[i])
            await_stop(&tasks[i], deadline);
    hold->work(hold->context);
    for (size_t i = 0; i < count; i++)
        if (hold->interrupted[i])
            lap_thread_release(tasks[i].id);
    return NULL;
}

void lap_hold_tasks(lap_task_list *tasks, void (*work)(void *context), void *context)
{
    LAP_AUTO_FREE bool *interrupted = calloc(tasks->count + 1, sizeof *interrupted);
    struct hold hold = {tasks, interrupted, work, context};
    pthread_t tracer;

    /* The tracer is a thread of its own, since only its end releases a task that never stopped. */
    if (interrupted && pthread_create(&tracer, NULL, hold_and_work, &hold) == 0)
        pthread_join(tracer, NULL);
    else
        work(context);
}
