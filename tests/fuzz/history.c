/*
 * Reads a long history. The input is a u32 size, a junction, and blocks whose columns are not
 * compressed. They are compressed and given their checksums here, so that mutations get past both.
 */
#include "arena/check.h"
#include "base/cursor.h"
#include "base/scope.h"
#include "history/past.h"

#include <zstd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint8_t segment[1 << 20];

static size_t seal_blocks(struct lap_cursor *in)
{
    struct lap_block block;
    size_t size = 0;

    while (size + sizeof block < sizeof segment && lap_cursor_copy(in, &block, sizeof block)) {
        const uint8_t *columns = lap_cursor_take(in, block.stored_size);
        uint8_t *stored = segment + size + sizeof block;
        size_t stored_size = columns ? ZSTD_compress(stored, sizeof segment - size - sizeof block,
                                                     columns, block.stored_size, -5)
                                     : 0;

        if (!columns || ZSTD_isError(stored_size))
            break;
        block.stored_size = (uint32_t)stored_size;
        block.stored_check = lap_crc32c(stored, stored_size);
        block.check = LAP_CHECK_MEMBERS(&block, stored_size, sizeof block);
        memcpy(segment + size, &block, sizeof block);
        size += lap_block_size(&block);
    }
    return size;
}

static void replay(struct lap_past *past, size_t ring, enum lap_side side)
{
    struct lap_replay *replay = NULL;
    struct lap_error err;
    const uint8_t *data;
    size_t size;

    if (past->rings.items[ring].has[side] && lap_replay_open(past, ring, side, &replay, &err) == 0)
        while (lap_replay_next(replay, &data, &size, &err) > 0)
            lap_crc32c(data, size);
    lap_replay_close(replay);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct lap_cursor in = lap_cursor_over(data, size);
    uint32_t junction_size = lap_cursor_u32(&in);
    const uint8_t *junction = lap_cursor_take(&in, junction_size);
    const struct lap_segment_file files[] = {
        {"junction", NULL, junction, junction_size},
        {"segment-1", NULL, segment, seal_blocks(&in)},
        {"segment-2", NULL, data, size},
        {"past"},
        {"after"},
    };
    struct lap_past *past = NULL;
    struct lap_error err;

    if (!junction || lap_past_open(files, LAP_COUNT(files), NULL, &past, &err) < 0)
        return 0;
    for (size_t ring = 0; ring < past->rings.count; ring++)
        for (enum lap_side side = 0; side < LAP_SIDES; side++)
            replay(past, ring, side);
    lap_past_close(past);
    return 0;
}
