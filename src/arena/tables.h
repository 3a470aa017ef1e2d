/*
 * The arena's tables, which take memory only as the program fills them.
 *
 * A table is a run of bytes in parts, each twice as large as the one before. The first part lies in
 * the arena's head, and the others are claimed when they are first written. No item straddles two
 * parts. Async-signal-safe.
 */
#ifndef LAP_ARENA_TABLES_H
#define LAP_ARENA_TABLES_H

#include "arena/layout.h"

/* Where an arena's tables are in our memory. It is private, so it can be trusted. */
struct lap_tables {
    struct lap_arena *arena;
    struct lap_table_parts {
        unsigned char *_Atomic parts[LAP_TABLE_PARTS];
        size_t copy_size; /* Not 0: parts[0] is a copy of the whole table, in one piece. */
    } of[LAP_TABLES];
    /* Sets a part that is missing, if it can. NULL if the tables do not grow. */
    void (*grow)(struct lap_tables *tables, enum lap_table table, unsigned part);
};

static inline size_t lap_part_size(unsigned part)
{
    return (size_t)LAP_FIRST_PART_SIZE << part;
}

static inline size_t lap_part_start(unsigned part)
{
    return lap_part_size(part) - LAP_FIRST_PART_SIZE;
}

static inline unsigned lap_part_of(size_t offset)
{
    return 63 - (unsigned)__builtin_clzll(offset / LAP_FIRST_PART_SIZE + 1);
}

/* Points zeroed tables at the first parts, in that head. */
void lap_tables_attach(struct lap_tables *tables, struct lap_arena *arena);

/* The first offset, from that one on, at which an item of that size lies within one part. */
size_t lap_table_fit(size_t offset, size_t size);

/* The item at that offset; NULL if the table does not have it. Making it adds its part. */
void *lap_table_at(const struct lap_tables *tables, enum lap_table table, size_t offset,
                   size_t size);
void *lap_table_make(struct lap_tables *tables, enum lap_table table, size_t offset, size_t size);

/* For the tables that are arrays. */
#define LAP_TABLE_ITEM(tables, table, type, index)                                                 \
    ((type *)lap_table_at(tables, table, (index) * sizeof(type), sizeof(type)))
#define LAP_TABLE_MAKE_ITEM(tables, table, type, index)                                            \
    ((type *)lap_table_make(tables, table, (index) * sizeof(type), sizeof(type)))

#endif
