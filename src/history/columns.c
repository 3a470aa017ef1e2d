/*
 * The packed form: u16 records, u8 groups; for each group a u32 first word, u8 clocked, u8 columns
 * and a u16 width for each; a byte for each record that names its group; the records that have no
 * group, whole; the groups' columns, as column.h has them; and whatever followed the last whole
 * record.
 */
#include "history/columns.h"

#include "base/cursor.h"
#include "base/macros.h"
#include "history/column.h"

#include <stdlib.h>

enum {
    WORD = sizeof(uint32_t),
    MAX_RECORDS = LAP_MAX_PACKET_SIZE / WORD,
    NO_GROUP = UINT8_MAX,
    SLOT_BITS = 10,
};

struct group {
    uint32_t word;
    uint32_t first, count; /* In `rows`. */
    struct lap_row_layout layout;
};

struct lap_columns {
    size_t record_count, group_count;
    struct group groups[NO_GROUP + 1];
    uint8_t slots[1 << SLOT_BITS]; /* A hash table of groups. */
    uint8_t order[MAX_RECORDS];
    uint16_t starts[MAX_RECORDS],
        rows[MAX_RECORDS]; /* Offsets of records: in turn, and by group. */
    uint64_t values[MAX_RECORDS];
};

struct lap_columns *lap_columns_new(void)
{
    return calloc(1, sizeof(struct lap_columns));
}

static uint64_t load(const uint8_t *at, size_t width)
{
    uint64_t value = 0;

    memcpy(&value, at, width);
    return value;
}

static size_t size_in(uint32_t word)
{
    return word & 0xffff;
}

static bool is_layout_of(const struct lap_row_layout *layout, size_t size)
{
    size_t total = WORD;

    for (size_t i = 0; i < layout->count; i++) {
        unsigned width = layout->widths[i];

        if (width < LAP_RAW_COLUMN && (!width || width > 8 || (width & (width - 1))))
            return false;
        total += width & ~LAP_RAW_COLUMN;
    }
    return total == size && (!layout->clocked || (layout->count && layout->widths[0] == WORD));
}

/* Where the run of records of one group ends. */
static size_t end_of_run(const struct lap_columns *work, size_t start)
{
    const uint8_t *order = work->order;
    uint64_t same = order[start] * UINT64_C(0x0101010101010101);
    size_t end = start + 1;

    while (end + 8 <= work->record_count && load(order + end, 8) == same)
        end += 8;
    while (end < work->record_count && order[end] == order[start])
        end++;
    return end;
}

/* Fills `rows` from `order` and `starts`. */
static void sort_rows(struct lap_columns *work)
{
    uint32_t next[NO_GROUP + 1] = {0}, first = 0;

    for (size_t i = 0, end; i < work->record_count; i = end) {
        end = end_of_run(work, i);
        next[work->order[i]] += (uint32_t)(end - i);
    }
    for (size_t g = 0; g <= NO_GROUP; first += work->groups[g++].count) {
        work->groups[g].count = next[g];
        next[g] = work->groups[g].first = first;
    }
    for (size_t i = 0; i < work->record_count;) {
        uint8_t group = work->order[i];
        uint32_t row = next[group];

        for (size_t end = end_of_run(work, i); i < end; i++)
            work->rows[row++] = work->starts[i];
        next[group] = row;
    }
}

struct packing {
    struct lap_columns *work;
    lap_row_describer *describe;
    void *context;
};

static uint8_t group_of(const struct packing *packing, const uint8_t *record, uint32_t word)
{
    struct lap_columns *work = packing->work;
    size_t slot = word * 0x9e3779b1U >> (32 - SLOT_BITS);

    for (; work->slots[slot] != NO_GROUP; slot = (slot + 1) % sizeof work->slots)
        if (work->groups[work->slots[slot]].word == word)
            return work->slots[slot];
    if (work->group_count == NO_GROUP)
        return NO_GROUP;

    struct group *group = &work->groups[work->group_count];
    *group = (struct group){word};
    packing->describe(packing->context, record, size_in(word), &group->layout);
    if (!is_layout_of(&group->layout, size_in(word)) && size_in(word) - WORD >= LAP_RAW_COLUMN)
        return NO_GROUP;
    if (!is_layout_of(&group->layout, size_in(word)))
        group->layout = (struct lap_row_layout){
            false, 1, {(uint16_t)(LAP_RAW_COLUMN | (size_in(word) - WORD))}};
    return work->slots[slot] = (uint8_t)work->group_count++;
}

/* Also makes the times relative. Returns where the whole records end. */
static size_t find_groups(const struct packing *packing, uint8_t *records, size_t size)
{
    struct lap_columns *work = packing->work;
    uint32_t last_time = 0;
    size_t at = 0, count = 0;

    memset(work->slots, NO_GROUP, sizeof work->slots);
    work->group_count = 0;
    while (size - at >= WORD) {
        uint32_t word = (uint32_t)load(records + at, WORD);
        size_t step = size_in(word);

        if (step < WORD || step > size - at)
            break;

        uint8_t group = group_of(packing, records + at, word);
        bool clocked = work->groups[group].layout.clocked;
        do {
            work->order[count] = group;
            work->starts[count++] = (uint16_t)at;
            if (clocked) {
                uint32_t time = (uint32_t)load(records + at + WORD, WORD);

                lap_put_(records + at + WORD, time - last_time, WORD);
                last_time = time;
            }
            at += step;
        } while (step <= size - at && load(records + at, WORD) == word);
    }
    work->record_count = count;
    return at;
}

static struct lap_column first_column(struct lap_columns *work, const struct group *group,
                                      uint8_t *records)
{
    return (struct lap_column){records + WORD, work->rows + group->first, group->count};
}

static uint8_t *pack_group(struct lap_columns *work, const struct group *group, uint8_t *records,
                           uint8_t *out)
{
    struct lap_column column = first_column(work, group, records);

    for (size_t c = 0; c < group->layout.count; c++, column.start += column.width) {
        column.width = group->layout.widths[c] & ~LAP_RAW_COLUMN;
        out = group->layout.widths[c] < LAP_RAW_COLUMN
                  ? lap_column_pack_numbers(column, work->values, out)
                  : lap_column_pack_bytes(column, out);
    }
    return out;
}

size_t lap_columns_pack(struct lap_columns *work, uint8_t *records, size_t size,
                        lap_row_describer *describe, void *context, uint8_t *out)
{
    size_t end = find_groups(&(struct packing){work, describe, context}, records, size);
    uint8_t *at = lap_put_(lap_put_(out, work->record_count, 2), work->group_count, 1);
    const struct group *others = &work->groups[NO_GROUP];

    sort_rows(work);
    for (const struct group *group = work->groups; group < work->groups + work->group_count;
         group++) {
        at = lap_put_(lap_put_(at, group->word, WORD), group->layout.clocked, 1);
        at = lap_put_(at, group->layout.count, 1);
        at = mempcpy(at, group->layout.widths, group->layout.count * sizeof(uint16_t));
    }
    at = mempcpy(at, work->order, work->record_count);
    for (const uint16_t *row = work->rows + others->first; row < work->rows + work->record_count;
         row++)
        at = mempcpy(at, records + *row, size_in((uint32_t)load(records + *row, WORD)));
    for (size_t g = 0; g < work->group_count; g++)
        at = pack_group(work, &work->groups[g], records, at);
    at = mempcpy(at, records + end, size - end);
    return (size_t)(at - out);
}

static bool take_groups(struct lap_columns *work, struct lap_cursor *in)
{
    work->record_count = lap_cursor_u16(in);
    work->group_count = lap_cursor_u8(in);
    for (struct group *group = work->groups; group < work->groups + work->group_count; group++) {
        group->word = lap_cursor_u32(in);
        group->layout.clocked = lap_cursor_u8(in) != 0;
        group->layout.count = lap_cursor_u8(in);
        if (group->layout.count > LAP_MAX_COLUMNS ||
            !lap_cursor_copy(in, group->layout.widths, group->layout.count * sizeof(uint16_t)) ||
            !is_layout_of(&group->layout, size_in(group->word)))
            return false;
    }
    return work->record_count <= MAX_RECORDS &&
           lap_cursor_copy(in, work->order, work->record_count);
}

/* Puts each record's first word in its place, and those without a group whole. Returns their end.
 */
static size_t place_records(struct lap_columns *work, struct lap_cursor *in, uint8_t *records,
                            size_t size)
{
    size_t at = 0;

    for (size_t i = 0; i < work->record_count; i++) {
        uint8_t group = work->order[i];
        uint32_t word = group == NO_GROUP ? lap_cursor_u32(in) : work->groups[group].word;

        if ((group != NO_GROUP && group >= work->group_count) || size_in(word) < WORD ||
            size_in(word) > size - at)
            return SIZE_MAX;
        lap_put_(records + at, word, WORD);
        if (group == NO_GROUP)
            lap_cursor_copy(in, records + at + WORD, size_in(word) - WORD);
        work->starts[i] = (uint16_t)at;
        at += size_in(word);
    }
    return at;
}

static bool unpack_group(struct lap_columns *work, const struct group *group, struct lap_cursor *in,
                         uint8_t *records)
{
    struct lap_column column = first_column(work, group, records);

    for (size_t c = 0; group->count && c < group->layout.count; c++, column.start += column.width) {
        column.width = group->layout.widths[c] & ~LAP_RAW_COLUMN;
        if (group->layout.widths[c] < LAP_RAW_COLUMN
                ? !lap_column_unpack_numbers(column, work->values, in)
                : !lap_column_unpack_bytes(column, in))
            return false;
    }
    return true;
}

bool lap_columns_unpack(struct lap_columns *work, const uint8_t *packed, size_t packed_size,
                        uint8_t *records, size_t size)
{
    struct lap_cursor in = lap_cursor_over(packed, packed_size);
    size_t end = take_groups(work, &in) ? place_records(work, &in, records, size) : SIZE_MAX;
    uint32_t time = 0;

    if (end == SIZE_MAX)
        return false;
    sort_rows(work);
    for (size_t g = 0; g < work->group_count; g++)
        if (!unpack_group(work, &work->groups[g], &in, records))
            return false;
    for (size_t i = 0; i < work->record_count; i++) {
        uint8_t *field = records + work->starts[i] + WORD;

        if (work->groups[work->order[i]].layout.clocked)
            lap_put_(field, time += (uint32_t)load(field, WORD), WORD);
    }
    lap_cursor_copy(&in, records + end, size - end);
    return !in.overrun && !lap_cursor_left(&in);
}
