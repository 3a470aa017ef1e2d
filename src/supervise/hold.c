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
    struct lap_interruption *interrupted;
    /* For each task; with no tid if it was refused. */ /* One for each task. */
    void (*work)(void *context);
    void *context;
};

static bool has_ended(pid_t id)
{
    struct lap_procfs_stat stat;

    return !lap_procfs_stat_of(id, &stat) || lap_task_state_is_dead(stat.state);
}

static void await_stop(struct lap_proc_task *task, const struct lap_interruption *interruption,
                       uint64_t deadline)
{
    uint64_t known;

    while (!(known = lap_thread_stopped_registers(interruption, task->thread.registers)) &&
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
        if (!lap_thread_interrupt(tasks[i].id, &hold->interrupted[i]))
            hold->interrupted[i].tid = 0;

    uint64_t deadline = lap_clock_ns(CLOCK_MONOTONIC) + STOP_WITHIN_MS * LAP_NS_PER_MS;
    for (size_t i = 0; i < count; i++)
        if (hold->interrupted[i].tid)
            await_stop(&tasks[i], &hold->interrupted[i], deadline);
    hold->work(hold->context);
    for (size_t i = 0; i < count; i++)
        if (hold->interrupted[i].tid)
            lap_thread_release(tasks[i].id);
    return NULL;
}

void lap_hold_tasks(lap_task_list *tasks, void (*work)(void *context), void *context)
{
    LAP_AUTO_FREE struct lap_interruption *interrupted =
        calloc(tasks->count + 1, sizeof *interrupted);
    struct hold hold = {tasks, interrupted, work, context};
    pthread_t tracer;

    /* The tracer is a thread of its own, since only its end releases a task that never stopped. */
    if (interrupted && pthread_create(&tracer, NULL, hold_and_work, &hold) == 0)
        pthread_join(tracer, NULL);
    else
        work(context);
}
