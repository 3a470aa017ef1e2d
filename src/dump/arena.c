#include "dump/arena.h"

#include "arena/check.h"
#include "arena/v1.h"
#include "base/macros.h"

#include <errno.h>

#define V1_SIZE(member) sizeof((struct lap_arena_v1 *)0)->member
#define V1_TABLE(member, start)                                                                    \
    {                                                                                              \
        offsetof(struct lap_arena_v1, member), start, (start) + V1_SIZE(member)                    \
    }

static const struct v1_table {
    size_t at;         /* In the head. */
    size_t start, end; /* The offsets that it has in the table. */
} v1_tables[LAP_TABLES] = {
    [LAP_TABLE_WORDS] = V1_TABLE(words, 0),
    [LAP_TABLE_INDEX] = V1_TABLE(schema_at, 0),
    [LAP_TABLE_SCHEMAS] = V1_TABLE(schemas, 0),
    [LAP_TABLE_MODULES] = V1_TABLE(modules, 0),
    [LAP_TABLE_RINGS] = V1_TABLE(rings, 0),
    [LAP_TABLE_NOTES] = V1_TABLE(notes, 0),
    [LAP_TABLE_ANNEX] = V1_TABLE(annex, LAP_ANNEX_OFFSET),
};

int lap_dump_read_identity(struct lap_memory *source, uint64_t address, struct lap_identity *out)
{
    const size_t offsets[] = {0, offsetof(struct lap_arena, spare_identity),
                              offsetof(struct lap_arena_v1, spare_identity)};
    int status = -EINVAL;

    for (size_t i = 0; i < LAP_COUNT(offsets); i++) {
        if (lap_memory_read(source, address + offsets[i], out, sizeof *out) != sizeof *out)
            continue;
        if (lap_identity_is_valid(out))
            return 0;
        if (memcmp(out->magic, LAP_ARENA_MAGIC, sizeof out->magic) == 0 &&
            out->version > LAP_ARENA_VERSION && out->version <= UINT8_MAX)
            status = -EPROTO;
    }
    return status;
}

size_t lap_arena_head_size(uint32_t version)
{
    return version == 1 ? LAP_ARENA_V1_SIZE : LAP_ARENA_SIZE;
}

/* Reads bytes as they lie in the head of the source's own version. */
static bool read_head(const struct lap_arena_source *source, size_t offset, void *into, size_t size)
{
    return size == (source->file
                        ? lap_memory_read(source->file, offset, into, size)
                        : lap_memory_read(source->memory, source->address + offset, into, size));
}

bool lap_arena_read(const struct lap_arena_source *source, size_t offset, void *into, size_t size)
{
    if (source->version == 1) {
        memset(into, 0, size);
        size = offset < LAP_ARENA_COMMON ? LAP_MIN(size, LAP_ARENA_COMMON - offset) : 0;
    }
    return read_head(source, offset, into, size);
}

#define READ_V1(source, member, out)                                                               \
    read_head(source, offsetof(struct lap_arena_v1, member), (void *)&(out)->member,               \
              LAP_MIN(V1_SIZE(member), sizeof(out)->member))

/* Adds the members that version 1 has in other places. */
static void migrate_head(const struct lap_arena_source *source, struct lap_arena *out)
{
    const size_t start = offsetof(struct lap_arena_v1, fault.signal);
    unsigned char checked[offsetof(struct lap_arena_v1, fault.check) -
                          offsetof(struct lap_arena_v1, fault.signal)];

    READ_V1(source, events_version, out);
    READ_V1(source, events, out);
    READ_V1(source, secrets, out);
    READ_V1(source, fault.saved, out);
    READ_V1(source, fault.check, out);
    READ_V1(source, fault.stack, out);

    bool whole = read_head(source, start, checked, sizeof checked) &&
                 out->fault.check == lap_check(checked, sizeof checked);
    out->fault.check = whole ? lap_fault_check(&out->fault) : 0;
}

void lap_arena_copy_head(const struct lap_arena_source *source, struct lap_arena *out)
{
    const size_t start = sizeof out->identity;

    lap_arena_read(source, start, (char *)out + start,
                   offsetof(struct lap_arena, first_parts) - start);
    if (source->version == 1)
        migrate_head(source, out);
}

bool lap_arena_find_part(const struct lap_arena_source *source, enum lap_table table, unsigned part,
                         struct lap_part_place *out)
{
    const size_t offsets[] = {offsetof(struct lap_arena, places),
                              offsetof(struct lap_arena, spare_places)};
    size_t within = ((size_t)table * LAP_TABLE_PARTS + part) * sizeof *out;

    for (size_t i = 0; i < LAP_COUNT(offsets); i++)
        if (read_head(source, offsets[i] + within, out, sizeof *out) &&
            out->check == lap_part_place_check(out))
            return true;
    return false;
}

static void read_part(const struct lap_arena_source *source, enum lap_table table, unsigned part,
                      size_t within, void *into, size_t size)
{
    struct lap_part_place place;

    if (part == 0 && table < LAP_TABLE_ANNEX)
        read_head(source,
                  offsetof(struct lap_arena, first_parts) + table * lap_part_size(0) + within, into,
                  size);
    else if (!lap_arena_find_part(source, table, part, &place))
        return;
    else if (source->file && place.offset)
        lap_memory_read(source->file, place.offset + within, into, size);
    else if (source->memory)
        lap_memory_read(source->memory, place.address + within, into, size);
}

/* Leaves what is missing as it is. */
static void read_table(const struct lap_arena_source *source, enum lap_table table, size_t offset,
                       unsigned char *into, size_t size)
{
    if (source->version == 1) {
        const struct v1_table *old = &v1_tables[table];
        size_t start = LAP_MAX(offset, old->start), end = LAP_MIN(offset + size, old->end);

        if (start < end)
            read_head(source, old->at + (start - old->start), into + (start - offset), end - start);
        return;
    }
    for (unsigned part = lap_part_of(offset); size && part < LAP_TABLE_PARTS; part++) {
        size_t piece = LAP_MIN(size, lap_part_start(part + 1) - offset);

        read_part(source, table, part, offset - lap_part_start(part), into, piece);
        offset += piece;
        into += piece;
        size -= piece;
    }
}

void lap_arena_read_table(const struct lap_arena_source *source, enum lap_table table,
                          size_t offset, void *into, size_t size)
{
    memset(into, 0, size);
    read_table(source, table, offset, into, size);
}

/* The most that the recorder puts in each table, so that a forged place costs little. */
static size_t largest_offset(enum lap_table table)
{
    switch (table) {
    case LAP_TABLE_SCHEMAS:
        return lap_part_start(LAP_TABLE_PARTS - 1);
    case LAP_TABLE_ANNEX:
        return LAP_ANNEX_OFFSET;
    default:
        return v1_tables[table].end - 1;
    }
}

static size_t table_size(const struct lap_arena_source *source, enum lap_table table)
{
    unsigned part = lap_part_of(largest_offset(table));
    struct lap_part_place place;

    if (source->version == 1)
        return v1_tables[table].end;
    while (part && !lap_arena_find_part(source, table, part, &place))
        part--;
    return lap_part_start(part + 1);
}

void *lap_arena_copy_table(const struct lap_arena_source *source, enum lap_table table,
                           struct lap_scratch *scratch, struct lap_tables *out)
{
    size_t size = table_size(source, table);
    unsigned char *copy = lap_scratch_alloc(scratch, size);

    if (copy)
        read_table(source, table, 0, copy, size);
    out->of[table].parts[0] = copy;
    out->of[table].copy_size = copy ? size : 0;
    return copy;
}
