#include "arena/tables.h"

void lap_tables_attach(struct lap_tables *tables, struct lap_arena *arena)
{
    tables->arena = arena;
    for (size_t table = 0; table < LAP_TABLE_ANNEX; table++)
        tables->of[table].parts[0] = arena->first_parts[table];
}

size_t lap_table_fit(size_t offset, size_t size)
{
    while (offset + size > lap_part_start(lap_part_of(offset) + 1))
        offset = lap_part_start(lap_part_of(offset) + 1);
    return offset;
}

void *lap_table_at(const struct lap_tables *tables, enum lap_table table, size_t offset,
                   size_t size)
{
    const struct lap_table_parts *of = &tables->of[table];
    unsigned part = of->copy_size ? 0 : lap_part_of(offset);

    if (part >= LAP_TABLE_PARTS)
        return NULL;

    /* Acquire, with the store in grow(): the part's place is in the head before it is used. */
    unsigned char *bytes = atomic_load_explicit(&of->parts[part], memory_order_acquire);
    size_t within = offset - lap_part_start(part);
    size_t room = of->copy_size ? of->copy_size : lap_part_size(part);
    return bytes && within <= room && size <= room - within ? bytes + within : NULL;
}

void *lap_table_make(struct lap_tables *tables, enum lap_table table, size_t offset, size_t size)
{
    unsigned part = lap_part_of(offset);

    if (tables->grow && part < LAP_TABLE_PARTS && !tables->of[table].parts[part])
        tables->grow(tables, table, part);
    return lap_table_at(tables, table, offset, size);
}
