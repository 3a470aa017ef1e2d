/*
 * A segment is one file of a process's long history: a row of blocks, each with its own checksums.
 * It is only ever appended to. docs/dump-format.md describes it.
 */
#ifndef LAP_HISTORY_SEGMENT_H
#define LAP_HISTORY_SEGMENT_H

#include "base/error.h"
#include "base/vec.h"
#include "history/columns.h"

#define LAP_BLOCK_MAGIC "lap1" /* The digit is the version. */

enum lap_block_kind {
    LAP_BLOCK_PIECE = 1, /* Some of a packet's records. More of them may follow. */
    LAP_BLOCK_LAST_PIECE,
    LAP_BLOCK_MARK, /* The blocks before it have all that happened until `time_ns`, or count it
                       lost. */
};

struct lap_block {
    char magic[4];
    uint32_t check;                     /* Of the rest of this header. */
    uint32_t stored_size, stored_check; /* Of what follows: the records as columns, through zstd. */
    uint16_t kind, ring;
    uint16_t offset, size; /* Of its records, among the packet's. */
    uint64_t time_ns;      /* No record is later. */
    uint64_t missed;       /* Packets of the ring that were lost just before this one. */
    int64_t wall_offset_ns;

    /* From the packet's header. */
    uint64_t sequence;
    struct lap_instant start;
    int32_t tid;
    uint32_t shift;
    char comm[LAP_COMM_SIZE];
};

/* Compresses or decompresses blocks. Start with it zeroed. */
struct lap_block_coder {
    struct lap_columns *work;
    struct ZSTD_CCtx_s *compressor;
    struct ZSTD_DCtx_s *decompressor;
    uint8_t *columns, *stored;
};

void lap_block_coder_free(struct lap_block_coder *coder);

/*
 * Completes the header, and returns it with the block's data after it; NULL when out of memory. The
 * result lasts until the coder's next use. The records are spoilt.
 */
const struct lap_block *lap_block_pack(struct lap_block_coder *coder, struct lap_block block,
                                       uint8_t *records, lap_row_describer *describe,
                                       void *context);

static inline size_t lap_block_size(const struct lap_block *block)
{
    return sizeof *block + block->stored_size;
}

/* A file on disk, or with `data` one in memory. */
struct lap_segment_file {
    const char *label, *path;
    const uint8_t *data;
    uint64_t size;
};

struct lap_placed_block {
    struct lap_block block;
    uint64_t offset;
};

typedef LAP_VEC(struct lap_placed_block) lap_block_list;

#define LAP_ALL_RINGS SIZE_MAX

/* Replaces *out with that ring's blocks whose headers are sound. The rest is reported as damage. */
int lap_segment_list(const struct lap_segment_file *file, size_t ring,
                     struct lap_problems *problems, lap_block_list *out, struct lap_error *err);

/* Writes block.size bytes of records, into a buffer of LAP_RECORDS_ROOM. NULL only checks it. */
int lap_segment_read(struct lap_block_coder *coder, const struct lap_segment_file *file,
                     const struct lap_placed_block *placed, uint8_t *records,
                     struct lap_error *err);

#endif
