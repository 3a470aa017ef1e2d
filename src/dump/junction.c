#include "dump/junction.h"

#include "dump/stream.h"
#include "format/files.h"
#include "os/line.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool has_cut(const struct lap_history *history)
{
    return history->ring && history->written;
}

static void put_cut(const struct lap_dump *dump, struct lap_stream *stream,
                    const struct lap_history *history)
{
    const struct lap_chunk *last = &history->chunks.items[history->chunks.count - 1];
    const struct lap_chunk *first = last + 1 - history->written;
    struct lap_ramp ramp = lap_timebase_at(dump, first->start);
    struct lap_cut cut = {
        .ring = (uint32_t)(history->ring - dump->rings),
        .tid = first->tid,
        .first_sequence = first->sequence,
        .last_sequence = last->sequence,
        .last_size = last->size,
        .start = first->start,
        .first_ns = lap_timebase_time(dump, &ramp, first->start.counter),
        .last_ns = history->end_ns,
    };

    if (history->rare_history)
        LAP_FORMAT(cut.rare, "%s", dump->histories.items[history->rare_history].name);
    lap_stream_put(stream, &cut, sizeof cut);
}

int lap_junction_write(const struct lap_dump *dump, struct lap_stream *stream, int folder)
{
    const struct lap_identity *identity = &dump->arena->identity;
    const struct lap_table_parts *index = &dump->tables.of[LAP_TABLE_INDEX];
    const struct lap_table_parts *schemas = &dump->tables.of[LAP_TABLE_SCHEMAS];
    struct lap_junction head = {
        .version = LAP_JUNCTION_VERSION,
        .arch = identity->arch,
        .pid = identity->pid,
        .withhold_memory = dump->withhold_memory,
        .start = identity->start,
        .ns_per_tick = identity->ns_per_tick,
        .time_ns = dump->time_ns,
        .index_size = (uint32_t)index->copy_size,
        .schemas_size = (uint32_t)schemas->copy_size,
        .secret_count = (uint32_t)dump->secrets.count,
    };

    memcpy(head.magic, LAP_JUNCTION_MAGIC, sizeof head.magic);
    LAP_FORMAT(head.refs[0], "%s", identity->refs);
    LAP_FORMAT(head.refs[1], "%s", dump->request->refs ? dump->request->refs : "");
    for (size_t i = 0; i < dump->histories.count; i++)
        head.cut_count += has_cut(&dump->histories.items[i]);

    mkdirat(folder, LAP_HISTORY_FOLDER, 0700);
    lap_stream_open(stream, folder, LAP_HISTORY_FOLDER "/" LAP_JUNCTION_FILE, 0, 0);
    lap_stream_put(stream, &head, sizeof head);
    lap_stream_put(stream, index->parts[0], index->copy_size);
    lap_stream_put(stream, schemas->parts[0], schemas->copy_size);
    lap_stream_put(stream, dump->secrets.items, dump->secrets.count * sizeof(struct lap_range));
    for (size_t i = 0; i < dump->histories.count; i++)
        if (has_cut(&dump->histories.items[i]))
            put_cut(dump, stream, &dump->histories.items[i]);

    int error = lap_stream_close(stream, dump->durable);
    if (error) {
        unlinkat(folder, LAP_HISTORY_FOLDER "/" LAP_JUNCTION_FILE, 0);
        unlinkat(folder, LAP_HISTORY_FOLDER, AT_REMOVEDIR);
    }
    return error;
}
