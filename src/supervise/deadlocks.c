#include "supervise/deadlocks.h"

#include "base/macros.h"
#include "base/map.h"
#include "dump/waits.h"
#include "format/recorded.h"

enum {
    LOOKS_PER_LIMIT = 2
};

static void find(struct lap_live *live, struct lap_deadlock_watch *found)
{
    LAP_SCOPED(lap_scratch_free) struct lap_scratch scratch = {0};
    lap_task_list tasks = {0};

    lap_proc_tasks(live->proc, &scratch, &tasks);

    struct lap_dump_thread *threads =
        LAP_SCRATCH_NEW(&scratch, struct lap_dump_thread, tasks.count);
    if (!threads)
        return;
    for (size_t i = 0; i < tasks.count; i++) {
        lap_proc_peek_registers(live->proc, &tasks.items[i]);
        threads[i] = tasks.items[i].thread;
    }

    struct lap_dump_request request = {.memory = &live->memory.memory,
                                       .threads = threads,
                                       .thread_count = tasks.count,
                                       .proc = live->proc};
    const struct lap_wait *waits = lap_waits_find(&request, LAP_NATIVE, &scratch);
    for (size_t i = 0; waits && i < tasks.count; i++) {
        if (!waits[i].is_deadlocked)
            continue;
        found->key =
            lap_hash(&waits[i].lock, sizeof waits[i].lock, found->key + threads[i].tid) | 1;
        if (found->count < LAP_COUNT(found->tids))
            found->tids[found->count++] = threads[i].tid;
    }
}

void lap_deadlocks_look(struct lap_deadlock_watch *watch, struct lap_live *live,
                        uint64_t elapsed_ns, uint64_t limit_ns)
{
    struct lap_deadlock_watch found = {0};

    watch->since_look_ns += elapsed_ns;
    if (!live->readable || watch->since_look_ns < limit_ns / LOOKS_PER_LIMIT)
        return;
    find(live, &found);
    /* A thread that a signal or a dump has just woken is missed once. That is no new deadlock. */
    if (!found.key && watch->settled)
        found = *watch;
    else if (found.key && found.key == watch->key)
        found.lasted_ns = watch->lasted_ns + watch->since_look_ns;
    found.settled = found.key == watch->key && watch->settled;
    found.since_look_ns = 0;
    *watch = found;
}

size_t lap_deadlocks_take(struct lap_deadlock_watch *watch, uint64_t limit_ns,
                          struct lap_dump_cause *causes, size_t room)
{
    size_t count = LAP_MIN(watch->count, room);

    if (!watch->key || watch->settled || watch->lasted_ns < limit_ns)
        return 0;
    watch->settled = true;
    for (size_t i = 0; i < count; i++)
        causes[i] = (struct lap_dump_cause){"hang", LAP_REASON_OF_DEADLOCK, watch->tids[i],
                                            .duration_ns = watch->lasted_ns, .limit_ns = limit_ns};
    return count;
}
