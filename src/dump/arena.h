/*
 * Reads an arena of any version, from its file or from its process's memory, in the form of the
 * present version. It trusts nothing that it reads. Async-signal-safe.
 */
#ifndef LAP_DUMP_ARENA_H
#define LAP_DUMP_ARENA_H

#include "arena/tables.h"
#include "dump/memory.h"
#include "dump/scratch.h"

/* It has a file, memory or both. */
struct lap_arena_source {
    struct lap_memory *file;
    struct lap_memory *memory; /* Read for what is not in the file. */
    uint64_t address;          /* Of the head in `memory`. */
    uint32_t version;          /* From the identity. 0, for unknown, is taken for the present. */
};

/*
 * Reads the identity of the arena at that address, or its spare. Returns 0, -EPROTO for an arena of
 * a later version, or -EINVAL.
 */
int lap_dump_read_identity(struct lap_memory *source, uint64_t address, struct lap_identity *out);

/* Where the first ring may be in the file; also the size of the head's mapping. */
size_t lap_arena_head_size(uint32_t version);

/*
 * Reads members of struct lap_arena, which start at that offset in it. What version 1 does not have
 * in the same place reads as zero.
 */
bool lap_arena_read(const struct lap_arena_source *source, size_t offset, void *into, size_t size);

/* Copies the head into a zeroed one, without the identities and the tables. */
void lap_arena_copy_head(const struct lap_arena_source *source, struct lap_arena *out);

/* Where a part after the first is; false if the table has no such part. Not for version 1. */
bool lap_arena_find_part(const struct lap_arena_source *source, enum lap_table table, unsigned part,
                         struct lap_part_place *out);

/* Reads from a table. What is missing reads as zero. */
void lap_arena_read_table(const struct lap_arena_source *source, enum lap_table table,
                          size_t offset, void *into, size_t size);

/* Copies a whole table into `out`, in one piece, and returns that; NULL when out of memory. */
void *lap_arena_copy_table(const struct lap_arena_source *source, enum lap_table table,
                           struct lap_scratch *scratch, struct lap_tables *out);

#endif
