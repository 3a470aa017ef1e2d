#include "capture/perf/aux_log.h"

#include "base/macros.h"

#include <time.h>

static uint64_t newest_end(const struct lap_aux_log *log)
{
    return log->stretches.count ? log->stretches.items[log->stretches.count - 1].offset : 0;
}

/* Of losses with no trace between them, the first and the last are enough. */
static bool add_loss(struct lap_aux_log *log, struct lap_hw_aux loss)
{
    size_t count = log->stretches.count;

    loss.offset = newest_end(log);
    loss.size = 0;
    loss.flags |= LAP_AUX_TRUNCATED | LAP_AUX_OVERWRITE;
    if (count >= 2 && !log->stretches.items[count - 1].size &&
        !log->stretches.items[count - 2].size)
        log->stretches.count--;
    return LAP_VEC_PUSH(&log->stretches, loss);
}

bool lap_aux_log_add_loss(struct lap_aux_log *log, int32_t tid, int32_t cpu)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);

    uint64_t time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    return add_loss(log,
                    (struct lap_hw_aux){.time = time, .cpu = cpu, .pid = LAP_UNKNOWN, .tid = tid});
}

static bool add_record(struct lap_aux_log *log, struct lap_perf_ring_record *record)
{
    struct lap_hw_aux stretch = {
        .time = record->time, .cpu = (int32_t)record->cpu, .pid = record->pid, .tid = record->tid};

    if (record->header.type == PERF_RECORD_AUX_OUTPUT_HW_ID)
        return LAP_VEC_PUSH(&log->trace_ids,
                            (struct lap_aux_trace_id){stretch.cpu, lap_cursor_u64(&record->body)});
    if (record->header.type == PERF_RECORD_LOST) {
        log->turned_off = true;
        return add_loss(log, stretch);
    }
    if (record->header.type != PERF_RECORD_AUX)
        return true;
    stretch.offset = lap_cursor_u64(&record->body);
    stretch.size = lap_cursor_u64(&record->body);
    stretch.flags = lap_cursor_u64(&record->body);
    log->turned_off |= (stretch.flags & LAP_AUX_TRUNCATED) != 0;
    if (stretch.size)
        return LAP_VEC_PUSH(&log->stretches, stretch);
    if (!(stretch.flags & LAP_AUX_TRUNCATED))
        return true;
    log->failed_starts++;
    return add_loss(log, stretch);
}

static void forget_overwritten(struct lap_aux_log *log, const struct lap_perf_ring *ring)
{
    uint64_t head = lap_perf_ring_aux_head(ring), oldest = head - LAP_MIN(head, ring->aux_size);
    size_t gone = 0;

    LAP_VEC_FOR (stretch, &log->stretches) {
        if (stretch->offset - stretch->size >= oldest)
            break;
        log->overwritten_ns = stretch->time;
        if (stretch->offset > oldest)
            stretch->size = stretch->offset - oldest;
        else
            gone++;
    }
    log->stretches.count -= gone;
    if (gone)
        memmove(log->stretches.items, log->stretches.items + gone,
                log->stretches.count * sizeof *log->stretches.items);
}

int lap_aux_log_read(struct lap_aux_log *log, const struct lap_perf_ring *ring,
                     struct lap_error *err)
{
    lap_perf_ring_bytes bytes = {0};
    struct lap_perf_ring_record record;
    int status = lap_perf_ring_read_records(ring, &bytes, err);
    struct lap_cursor records = lap_cursor_over(bytes.items, bytes.count);

    while (status == 0 && lap_perf_ring_next(&records, &record))
        if (!add_record(log, &record))
            status = lap_fail_memory(err);
    LAP_VEC_FREE(&bytes);
    forget_overwritten(log, ring);
    return status;
}

bool lap_aux_log_is_complete(const struct lap_aux_log *log, const struct lap_perf_ring *ring)
{
    return !log->turned_off && newest_end(log) == lap_perf_ring_aux_head(ring);
}

void lap_aux_log_free(struct lap_aux_log *log)
{
    LAP_VEC_FREE(&log->stretches);
    LAP_VEC_FREE(&log->trace_ids);
}
