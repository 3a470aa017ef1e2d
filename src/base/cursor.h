/*
 * The bounded cursor that outside bytes go through. It needs no code, so the recorder uses it too.
 *
 * A read past the end gives zero or NULL and sets `overrun`, which stays set: read a whole record,
 * then check once. position never passes size.
 */
#ifndef LAP_BASE_CURSOR_H
#define LAP_BASE_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct lap_cursor {
    const uint8_t *data;
    size_t size;
    size_t position;
    bool big_endian;
    bool overrun;
};

static inline struct lap_cursor lap_cursor_over(const void *data, size_t size)
{
    return (struct lap_cursor){.data = data, .size = size};
}

static inline size_t lap_cursor_left(const struct lap_cursor *cursor)
{
    return cursor->size - cursor->position;
}

static inline bool lap_cursor_skip(struct lap_cursor *cursor, uint64_t length)
{
    if (length > lap_cursor_left(cursor)) {
        cursor->position = cursor->size;
        cursor->overrun = true;
        return false;
    }
    cursor->position += length;
    return true;
}

static inline bool lap_cursor_seek(struct lap_cursor *cursor, uint64_t position)
{
    cursor->position = 0;
    return lap_cursor_skip(cursor, position);
}

/* The next `length` bytes, in place. */
static inline const uint8_t *lap_cursor_take(struct lap_cursor *cursor, uint64_t length)
{
    size_t start = cursor->position;

    return lap_cursor_skip(cursor, length) && cursor->data ? cursor->data + start : NULL;
}

static inline bool lap_cursor_copy(struct lap_cursor *cursor, void *out, size_t length)
{
    const uint8_t *bytes = lap_cursor_take(cursor, length);

    if (bytes)
        memcpy(out, bytes, length);
    else
        memset(out, 0, length);
    return bytes != NULL;
}

/* A cursor over the next `length` bytes; empty and overrun if they are not all there. */
static inline struct lap_cursor lap_cursor_slice(struct lap_cursor *cursor, uint64_t length)
{
    const uint8_t *bytes = lap_cursor_take(cursor, length);

    return (struct lap_cursor){bytes, bytes ? length : 0, 0, cursor->big_endian, !bytes};
}

/* An unsigned integer of 1 to 8 bytes. lastlap itself runs on little-endian machines only. */
static inline uint64_t lap_cursor_uint(struct lap_cursor *cursor, size_t width)
{
    uint64_t value = 0;

    lap_cursor_copy(cursor, &value, width);
    return cursor->big_endian ? __builtin_bswap64(value) >> (64 - 8 * width) : value;
}

static inline uint8_t lap_cursor_u8(struct lap_cursor *cursor)
{
    return (uint8_t)lap_cursor_uint(cursor, 1);
}

static inline uint16_t lap_cursor_u16(struct lap_cursor *cursor)
{
    return (uint16_t)lap_cursor_uint(cursor, 2);
}

static inline uint32_t lap_cursor_u32(struct lap_cursor *cursor)
{
    return (uint32_t)lap_cursor_uint(cursor, 4);
}

static inline uint64_t lap_cursor_u64(struct lap_cursor *cursor)
{
    return lap_cursor_uint(cursor, 8);
}

/* A NUL-terminated string, in place; NULL if the NUL is missing. */
static inline const char *lap_cursor_string(struct lap_cursor *cursor)
{
    size_t left = lap_cursor_left(cursor);
    size_t length = left ? strnlen((const char *)cursor->data + cursor->position, left) : 0;

    return (const char *)lap_cursor_take(cursor, (uint64_t)length + 1);
}

#endif
