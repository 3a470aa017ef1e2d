#include "history/segment.h"

#include "arena/check.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/scope.h"

#include <fcntl.h>
#include <inttypes.h>
#include <zstd.h>

enum {
    LEVEL = 1,
    RELEASE_STEP = 256 << 10,
    STORED_ROOM = ZSTD_COMPRESSBOUND(LAP_COLUMNS_ROOM),
};

void lap_block_coder_free(struct lap_block_coder *coder)
{
    free(coder->work);
    free(coder->columns);
    free(coder->stored);
    ZSTD_freeCCtx(coder->compressor);
    ZSTD_freeDCtx(coder->decompressor);
    *coder = (struct lap_block_coder){0};
}

static bool prepare(struct lap_block_coder *coder)
{
    if (!coder->work)
        *coder = (struct lap_block_coder){lap_columns_new(), ZSTD_createCCtx(), ZSTD_createDCtx(),
                                          malloc(LAP_COLUMNS_ROOM),
                                          malloc(sizeof(struct lap_block) + STORED_ROOM)};
    if (!coder->work || !coder->compressor || !coder->decompressor || !coder->columns ||
        !coder->stored)
        lap_block_coder_free(coder);
    return coder->work != NULL;
}

static uint32_t check_of(const struct lap_block *block)
{
    return LAP_CHECK_MEMBERS(block, stored_size, sizeof *block);
}

const struct lap_block *lap_block_pack(struct lap_block_coder *coder, struct lap_block block,
                                       uint8_t *records, lap_row_describer *describe, void *context)
{
    if (!prepare(coder))
        return NULL;

    uint8_t *stored = coder->stored + sizeof block;
    size_t size = 0;
    if (block.size) {
        size =
            lap_columns_pack(coder->work, records, block.size, describe, context, coder->columns);
        size =
            ZSTD_compressCCtx(coder->compressor, stored, STORED_ROOM, coder->columns, size, LEVEL);
    }
    if (ZSTD_isError(size))
        return NULL;
    memcpy(block.magic, LAP_BLOCK_MAGIC, sizeof block.magic);
    block.stored_size = (uint32_t)size;
    block.stored_check = lap_crc32c(stored, size);
    block.check = check_of(&block);
    return memcpy(coder->stored, &block, sizeof block);
}

static bool is_sound(const struct lap_block *block, uint64_t room)
{
    return memcmp(block->magic, LAP_BLOCK_MAGIC, sizeof block->magic) == 0 &&
           block->check == check_of(block) && block->stored_size <= STORED_ROOM &&
           lap_block_size(block) <= room && block->ring < LAP_MAX_RINGS &&
           block->shift <= LAP_MAX_PACKET_SHIFT &&
           sizeof(struct lap_packet) + block->offset + block->size <= (size_t)LAP_PACKET_SIZE
                                                                          << block->shift;
}

/* Where the next sound block starts; the file's size if there is none. */
static size_t find_block(const struct lap_file *file, size_t offset, struct lap_block *out)
{
    while (file->size - offset >= sizeof *out) {
        memcpy(out, file->data + offset, sizeof *out);
        if (is_sound(out, file->size - offset))
            return offset;

        const uint8_t *next = memmem(file->data + offset + 1, file->size - offset - 1,
                                     LAP_BLOCK_MAGIC, sizeof out->magic);
        offset = next ? (size_t)(next - file->data) : file->size;
    }
    return file->size;
}

int lap_segment_list(const struct lap_segment_file *file, size_t ring,
                     struct lap_problems *problems, lap_block_list *out, struct lap_error *err)
{
    LAP_SCOPED(lap_file_unmap) struct lap_file mapped = {0};
    int status = file->path ? lap_file_map(file->path, &mapped, err) : 0;
    struct lap_file content = file->path ? mapped : (struct lap_file){file->data, file->size};

    out->count = 0;
    for (size_t offset = 0, released = 0; status == 0 && offset < content.size;) {
        struct lap_placed_block placed;

        placed.offset = find_block(&content, offset, &placed.block);
        if (placed.offset > offset)
            lap_problem(problems, LAP_DAMAGE, file->label, offset,
                        "this is no whole block of history; skipped %" PRIu64 " bytes",
                        placed.offset - offset);
        if (placed.offset == content.size)
            break;
        if ((ring == LAP_ALL_RINGS || ring == placed.block.ring) && !LAP_VEC_PUSH(out, placed))
            status = lap_fail_memory(err);
        offset = placed.offset + lap_block_size(&placed.block);
        if (file->path && offset - released >= RELEASE_STEP) {
            lap_file_release(&mapped, released, offset - released);
            released = offset;
        }
    }
    return status;
}

int lap_segment_read(struct lap_block_coder *coder, const struct lap_segment_file *file,
                     const struct lap_placed_block *placed, uint8_t *records, struct lap_error *err)
{
    const struct lap_block *block = &placed->block;
    uint64_t start = placed->offset + sizeof *block;

    if (!block->size)
        return 0;
    if (!prepare(coder))
        return lap_fail_memory(err);

    LAP_AUTO_CLOSE int fd = file->path ? open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    const uint8_t *stored = file->path ? coder->stored : file->data + start;
    ssize_t got = file->path ? pread(fd, coder->stored, block->stored_size, (off_t)start)
                             : block->stored_size;
    if (got < 0)
        return lap_fail_errno(err, file->label, "cannot read");

    bool whole =
        got == block->stored_size && lap_crc32c(stored, (size_t)got) == block->stored_check;
    if (whole && !records)
        return 0;

    size_t size = whole ? ZSTD_decompressDCtx(coder->decompressor, coder->columns, LAP_COLUMNS_ROOM,
                                              stored, (size_t)got)
                        : 0;
    if (!whole || ZSTD_isError(size) ||
        !lap_columns_unpack(coder->work, coder->columns, size, records, block->size))
        return lap_fail_in(
            err, file->label,
            lap_fail(err, LAP_BAD_DATA, placed->offset, "this block of history is damaged"));
    return 0;
}
