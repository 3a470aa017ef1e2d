#include "kernel/page.h"

#include "base/inlining.h"
#include "base/macros.h"

/* A record's first word has five bits of type and 27 of time. Types up to 28 count data words. */
enum {
    TYPE_BITS = 5,
    DELTA_BITS = 27,
    TYPE_LONG = 0,
    TYPE_PADDING = 29,
    TYPE_TIME_EXTEND = 30,
    TYPE_TIME_STAMP = 31,
};

#define LOW_BITS(count) ((UINT64_C(1) << (count)) - 1)
#define MISSED_EVENTS (UINT64_C(1) << 31)
#define MISSED_STORED (UINT64_C(1) << 30)
#define NATIVE_HEADER_SIZE 16

/* Follows a record that is not a short one, and gives the size of its data, if it has any. */
static uint32_t read_special(struct lap_cursor *cursor, uint32_t type, uint32_t delta,
                             uint64_t *time)
{
    if (type == TYPE_PADDING && delta == 0) {
        cursor->position = cursor->size;
        return 0;
    }

    uint64_t word = lap_cursor_u32(cursor);
    uint64_t wide = word << DELTA_BITS | delta;
    switch (type) {
    case TYPE_TIME_EXTEND:
        *time += wide;
        return 0;
    case TYPE_TIME_STAMP:
        *time = (*time & ~LOW_BITS(32 + DELTA_BITS)) | wide;
        return 0;
    case TYPE_PADDING:
        *time += delta;
        lap_cursor_skip(cursor, word - 4);
        return 0;
    default:
        *time += delta;
        return word > 4 ? (uint32_t)LAP_MIN(LAP_ROUND_UP(word - 4, 4), UINT32_MAX) : 1;
    }
}

/* Inlined once for each byte order, since this loop sees every event. */
LAP_ALWAYS_INLINE void read_records(struct lap_cursor cursor, bool big_endian,
                                    struct lap_ftrace_record *records, struct lap_page *page)
{
    uint64_t time = (uint64_t)page->time;
    size_t count = 0, start = 0;

    cursor.big_endian = big_endian;
    while (lap_cursor_left(&cursor)) {
        start = cursor.position;

        uint32_t word = lap_cursor_u32(&cursor);
        uint32_t type = big_endian ? word >> DELTA_BITS : word & LOW_BITS(TYPE_BITS);
        uint32_t delta = big_endian ? word & LOW_BITS(DELTA_BITS) : word >> TYPE_BITS;
        uint32_t size = 4 * type;
        if (LAP_LIKELY(type != TYPE_LONG && type < TYPE_PADDING)) {
            time += delta;
        } else {
            struct lap_cursor copy = cursor; /* Keeps `cursor` in registers. */
            uint64_t later = time;

            size = read_special(&copy, type, delta, &later);
            cursor = copy;
            time = later;
            if (!size)
                continue;
        }

        const uint8_t *data = lap_cursor_take(&cursor, size);
        if (LAP_UNLIKELY(!data || size < LAP_RECORD_MIN_SIZE)) {
            cursor.overrun = true;
            break;
        }
        records[count++] = (struct lap_ftrace_record){(int64_t)time, data, size};
    }
    page->count = count;
    if (cursor.overrun && !page->fault) {
        page->fault = "a record does not fit its page";
        page->fault_offset += start;
    }
}

struct lap_page lap_page_parse(const struct lap_page_layout *layout, const uint8_t *bytes,
                               size_t size, struct lap_ftrace_record *records)
{
    struct lap_cursor cursor = {bytes, size, .big_endian = layout->big_endian};
    struct lap_page page = {.time = (int64_t)lap_cursor_u64(&cursor)};
    uint64_t commit = lap_cursor_uint(&cursor, layout->long_size);
    uint64_t length = commit & LOW_BITS(30);

    if (cursor.overrun || !lap_cursor_seek(&cursor, layout->header_size))
        return (struct lap_page){.fault = "a page ends inside its header"};
    page.missed = commit & MISSED_EVENTS;
    page.fault_offset = cursor.position;
    if (length > lap_cursor_left(&cursor)) {
        page.fault = "a page is shorter than its header says";
        length = lap_cursor_left(&cursor);
    }

    struct lap_cursor body = lap_cursor_slice(&cursor, length);
    if (page.missed && (commit & MISSED_STORED))
        page.lost = lap_cursor_uint(&cursor, layout->long_size);
    if (layout->big_endian)
        read_records(body, true, records, &page);
    else
        read_records(body, false, records, &page);
    return page;
}

bool lap_page_append(struct lap_page_builder *page, int64_t time, const void *data, size_t size)
{
    if (!page->used) {
        memcpy(page->bytes, &time, sizeof time);
        page->time = time;
    }

    uint64_t delta = (uint64_t)LAP_MAX(time - page->time, 0);
    uint32_t words[3] = {0};
    size_t count = 0;
    if (delta >> DELTA_BITS) {
        words[count++] = (uint32_t)(delta << TYPE_BITS) | TYPE_TIME_EXTEND;
        words[count++] = (uint32_t)(delta >> DELTA_BITS);
    } else {
        words[0] = (uint32_t)(delta << TYPE_BITS);
    }
    words[count++] |= (uint32_t)size / 4;
    if (NATIVE_HEADER_SIZE + page->used + 4 * count + size > page->size)
        return false;

    uint8_t *end = page->bytes + NATIVE_HEADER_SIZE + page->used;
    memcpy(mempcpy(end, words, 4 * count), data, size);
    page->used += 4 * count + size;
    page->time += (int64_t)delta;

    uint64_t commit = page->used;
    memcpy(page->bytes + sizeof time, &commit, sizeof commit);
    return true;
}

void lap_page_mark_missed(uint8_t *bytes)
{
    uint64_t commit;

    /* A stored count would now be too low. */
    memcpy(&commit, bytes + sizeof(int64_t), sizeof commit);
    commit = (commit | MISSED_EVENTS) & ~MISSED_STORED;
    memcpy(bytes + sizeof(int64_t), &commit, sizeof commit);
}
