#include "supervise/heartbeats.h"

#include "base/macros.h"
#include "os/procfs.h"

static bool is_stopped(char state)
{
    return state == 'T' || state == 't';
}

static bool process_is_stopped(const struct lap_live *live)
{
    struct lap_procfs_stat stat;

    return lap_procfs_stat(live->proc, "stat", &stat) && is_stopped(stat.state);
}

static bool is_dumping_itself(struct lap_live *live)
{
    uint32_t dumps = 0;

    lap_arena_read(&live->arena, offsetof(struct lap_arena, dumping), &dumps, sizeof dumps);
    return dumps != 0;
}

void lap_heartbeats_look(struct lap_heartbeats *heartbeats, struct lap_live *live,
                         uint64_t elapsed_ns)
{
    uint32_t count = 0;

    lap_arena_read(&live->arena, offsetof(struct lap_arena, ring_count), &count, sizeof count);
    count = LAP_MIN(count, LAP_MAX_RINGS);

    LAP_AUTO_FREE struct lap_ring *rings = calloc(count + 1, sizeof *rings);
    if (!rings)
        return;
    lap_arena_read_table(&live->arena, LAP_TABLE_RINGS, 0, rings, count * sizeof *rings);
    while (heartbeats->rings.count < count)
        if (!LAP_VEC_PUSH(&heartbeats->rings, (struct lap_pulse){0}))
            return;

    bool stopped = count && (process_is_stopped(live) || is_dumping_itself(live));
    for (size_t i = 0; i < count; i++) {
        struct lap_pulse *pulse = &heartbeats->rings.items[i];

        if (pulse->tid != rings[i].tid || pulse->beats != rings[i].heartbeats)
            *pulse = (struct lap_pulse){rings[i].tid, rings[i].heartbeats};
        else if (pulse->beats)
            pulse->silence_ns = stopped ? 0 : pulse->silence_ns + elapsed_ns;
    }
}

/* '\0' for a thread that has ended. */
static char state_of(const lap_task_list *tasks, int32_t tid)
{
    for (size_t i = 0; i < tasks->count; i++)
        if (tasks->items[i].thread.tid == tid)
            return tasks->items[i].state;
    return '\0';
}

static int compare_silences(const void *a, const void *b)
{
    const struct lap_dump_cause *first = a, *second = b;

    return (first->duration_ns < second->duration_ns) - (first->duration_ns > second->duration_ns);
}

size_t lap_heartbeats_take_hung(struct lap_heartbeats *heartbeats, const struct lap_live *live,
                                uint64_t limit_ns, struct lap_dump_cause *causes, size_t room)
{
    LAP_SCOPED(lap_scratch_free) struct lap_scratch scratch = {0};
    lap_task_list tasks = {0};
    size_t count = 0;

    LAP_VEC_FOR (pulse, &heartbeats->rings) {
        if (pulse->settled || pulse->silence_ns < limit_ns)
            continue;
        if (!tasks.count)
            lap_proc_tasks(live->proc, &scratch, &tasks);

        char state = state_of(&tasks, pulse->tid);
        if (is_stopped(state))
            pulse->silence_ns = 0;
        else
            pulse->settled = true;
        if (state && pulse->settled && count < room)
            causes[count++] = (struct lap_dump_cause){
                "hang", "", pulse->tid, .duration_ns = pulse->silence_ns, .limit_ns = limit_ns};
    }
    qsort(causes, count, sizeof *causes, compare_silences);
    return count;
}

void lap_heartbeats_free(struct lap_heartbeats *heartbeats)
{
    LAP_VEC_FREE(&heartbeats->rings);
}
