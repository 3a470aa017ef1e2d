#include "history/rebuild.h"

#include "arena/check.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/scope.h"
#include "dump/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

enum {
    RING_BYTES = 1 << 20 /* Of each ring. The dump has what is older as its long history. */
};

/* A ring's last packets that follow each other without a gap. */
struct run {
    uint64_t first, last;
    uint32_t size; /* Of the last one's records so far. */
    bool ended;    /* No more of the last one is to come. */
};

struct rebuilding {
    struct lap_rebuilt *out;
    struct lap_pool pool;
    lap_segment_files files;
    lap_block_list blocks;
    struct lap_block_coder coder;
    uint8_t *records;
    struct lap_arena_source source;

    /* Nothing counts after the last mark, which is in this file at this offset. */
    size_t last_file;
    uint64_t last_offset;
    struct run runs[LAP_MAX_RINGS];
};

static void end_rebuilding(struct rebuilding *self)
{
    LAP_VEC_FREE(&self->files);
    LAP_VEC_FREE(&self->blocks);
    lap_block_coder_free(&self->coder);
    lap_pool_free(&self->pool);
    free(self->records);
    free(self);
}
LAP_DEFINE_AUTO(struct rebuilding, end_rebuilding)

static int open_state(const char *path)
{
    LAP_AUTO_FREE char *name = lap_path_join(path, LAP_JOURNAL_STATE);

    return name ? open(name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
}

int lap_journal_identify(const char *path, struct lap_identity *out, struct lap_error *err)
{
    LAP_AUTO_CLOSE int fd = open_state(path);
    struct lap_file_memory file = lap_file_memory(fd);

    if (fd < 0)
        return errno == ENOENT ? 0 : lap_fail_errno(err, path, "cannot open");
    if (lap_dump_read_identity(&file.memory, 0, out) == 0)
        return 1;
    return lap_fail_in(err, path,
                       lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                                "its state is damaged, or from a later lastlap"));
}

/* A reset may keep a later write and lose an earlier one, so a mark counts only after whole blocks.
 */
static int find_last_mark(struct rebuilding *self, struct lap_error *err)
{
    for (size_t i = self->files.count; i-- > 0 && !self->out->whole_until_ns;) {
        int status =
            lap_segment_list(&self->files.items[i], LAP_ALL_RINGS, NULL, &self->blocks, err);
        uint64_t offset = 0;

        if (status < 0)
            return status;
        LAP_VEC_FOR (placed, &self->blocks) {
            if (placed->offset != offset ||
                lap_segment_read(&self->coder, &self->files.items[i], placed, NULL, NULL) < 0)
                break;
            offset += lap_block_size(&placed->block);
            if (placed->block.kind != LAP_BLOCK_MARK)
                continue;
            self->last_file = i;
            self->last_offset = offset;
            self->out->whole_until_ns = placed->block.time_ns;
            self->out->identity.wall_offset_ns = placed->block.wall_offset_ns;
        }
    }
    return self->out->whole_until_ns != 0;
}

/* So that the dump's history ends where its rings do. */
static int cut_after_mark(struct rebuilding *self, struct lap_error *err)
{
    const char *last = self->files.items[self->last_file].path;

    for (; self->files.count > self->last_file + 1; self->files.count--)
        unlink(self->files.items[self->files.count - 1].path);
    return truncate(last, (off_t)self->last_offset) < 0 ? lap_fail_errno(err, last, "cannot cut")
                                                        : 0;
}

static void extend_run(struct rebuilding *self, const struct lap_segment_file *file,
                       const struct lap_placed_block *placed)
{
    const struct lap_block *block = &placed->block;
    struct run *run = &self->runs[block->ring];

    (void)file;
    if (block->offset && (block->sequence != run->last || block->offset != run->size))
        return;
    if (!block->offset && block->sequence != run->last &&
        (!run->ended || block->sequence != run->last + 1))
        run->first = block->sequence;
    run->last = block->sequence;
    run->size = (uint32_t)block->offset + block->size;
    run->ended = block->kind == LAP_BLOCK_LAST_PIECE;
}

/* The ring is made just as long as its run, so that none of its packets is blank. */
static void put_piece(struct rebuilding *self, const struct lap_segment_file *file,
                      const struct lap_placed_block *placed)
{
    const struct lap_block *block = &placed->block;
    const struct run *run = &self->runs[block->ring];
    uint64_t packet_size = (uint64_t)LAP_PACKET_SIZE << block->shift;
    struct lap_ring ring;

    if (!run->last || block->sequence < run->first || block->sequence > run->last ||
        run->last - block->sequence >= RING_BYTES / packet_size)
        return;
    lap_arena_read_table(&self->source, LAP_TABLE_RINGS, block->ring * sizeof ring, &ring,
                         sizeof ring);

    uint64_t count = LAP_MIN(LAP_MIN(run->last - run->first + 1, RING_BYTES / packet_size),
                             ring.place.packet_count);
    if (!ring.place.offset || ring.place.check != lap_ring_place_check(&ring.place) ||
        run->last - block->sequence >= count ||
        lap_segment_read(&self->coder, file, placed, self->records, NULL) < 0)
        return;

    struct lap_packet header = {
        .sequence = block->sequence,
        .start = block->start,
        .packet_count = (uint32_t)LAP_MAX(count, LAP_MIN_RING / LAP_PACKET_SIZE),
        .tid = block->tid,
        .published = (uint32_t)block->offset + block->size,
        .shift = (uint16_t)block->shift,
    };
    off_t address =
        (off_t)(ring.place.offset + block->sequence % header.packet_count * packet_size);
    memcpy(header.comm, block->comm, sizeof header.comm);
    header.check = lap_packet_check(&header);
    if (pwrite(self->out->arena, self->records, block->size,
               address + (off_t)sizeof header + block->offset) == block->size)
        (void)!pwrite(self->out->arena, &header, sizeof header, address);
}

static int visit_pieces(struct rebuilding *self,
                        void (*visit)(struct rebuilding *, const struct lap_segment_file *,
                                      const struct lap_placed_block *),
                        struct lap_error *err)
{
    LAP_VEC_FOR (file, &self->files) {
        int status = lap_segment_list(file, LAP_ALL_RINGS, NULL, &self->blocks, err);

        if (status < 0)
            return status;
        LAP_VEC_FOR (placed, &self->blocks)
            if (placed->block.kind != LAP_BLOCK_MARK)
                visit(self, file, placed);
    }
    return 0;
}

int lap_journal_rebuild(const char *path, struct lap_rebuilt *out, struct lap_error *err)
{
    LAP_AUTO(end_rebuilding) struct rebuilding *self = calloc(1, sizeof *self);
    LAP_AUTO_CLOSE int arena = memfd_create("lastlap-rebuilt", MFD_CLOEXEC);
    struct lap_file_memory file = lap_file_memory(arena);

    if (!self || arena < 0 || !(self->records = calloc(1, LAP_RECORDS_ROOM)))
        return lap_fail_memory(err);
    *out = (struct lap_rebuilt){arena};
    self->out = out;

    LAP_AUTO_CLOSE int state = open_state(path);
    int status = lap_journal_identify(path, &out->identity, err);
    if (status <= 0)
        return status;
    if (!lap_copy_sparse(state, arena, lseek(state, 0, SEEK_END)))
        return lap_fail_errno(err, path, "cannot read");
    self->source = (struct lap_arena_source){&file.memory, NULL, 0, out->identity.version};
    if ((status = lap_journal_list(path, &self->pool, &self->files, err)) < 0 ||
        (status = find_last_mark(self, err)) <= 0 || (status = cut_after_mark(self, err)) < 0 ||
        (status = visit_pieces(self, extend_run, err)) < 0 ||
        (status = visit_pieces(self, put_piece, err)) < 0)
        return status;

    /* The wall clock may have been set since the process started. */
    out->identity.check = lap_identity_check(&out->identity);
    if (pwrite(arena, &out->identity, sizeof out->identity, 0) < 0)
        return lap_fail_memory(err);
    lap_take_fd(&arena);
    return 1;
}
