/*
 * Buffered output, to a descriptor or to memory.
 *
 * The first failure is kept in `error` and later output is dropped, so callers write freely and
 * check once. Whatever came from a trace goes through lap_out_text() or lap_out_json().
 */
#ifndef LAP_BASE_OUT_H
#define LAP_BASE_OUT_H

#include "base/error.h"
#include "base/macros.h"

#include <stdbool.h>
#include <string.h>

/* The most that one lap_out_room() may ask for. */
#define LAP_OUT_ROOM 4096

struct lap_out {
    char *data;
    size_t used, capacity;
    int fd;    /* -1: the buffer grows, and `data` holds all the output. */
    int error; /* An errno; EPIPE means that the reader has gone. */
    bool colour;
};

/* fd stays the caller's. Pass -1 for memory. */
int lap_out_open(struct lap_out *out, int fd, struct lap_error *err);

/* Returns `error`. */
int lap_out_flush(struct lap_out *out);

/* Frees the buffer without flushing. Accepts a zeroed struct. */
void lap_out_close(struct lap_out *out);

void lap_out_make_room(struct lap_out *out);

/* Where up to `size` bytes may be written; say how far you got with lap_out_advance(). */
static inline char *lap_out_room(struct lap_out *out, size_t size)
{
    if (LAP_UNLIKELY(size > out->capacity - out->used))
        lap_out_make_room(out);
    return out->data + out->used;
}

static inline void lap_out_advance(struct lap_out *out, const char *end)
{
    out->used = (size_t)(end - out->data);
}

void lap_out_long_bytes(struct lap_out *out, const void *data, size_t size);

static inline void lap_out_bytes(struct lap_out *out, const void *data, size_t size)
{
    if (LAP_UNLIKELY(size > out->capacity - out->used)) {
        lap_out_long_bytes(out, data, size);
    } else if (size) {
        memcpy(out->data + out->used, data, size);
        out->used += size;
    }
}

static inline void lap_out_char(struct lap_out *out, char c)
{
    *lap_out_room(out, 1) = c;
    out->used++;
}

/* The program's own text, as it is. */
static inline void lap_out_string(struct lap_out *out, const char *text)
{
    lap_out_bytes(out, text, strlen(text));
}

void lap_out_format(struct lap_out *out, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void lap_out_uint(struct lap_out *out, uint64_t value);
void lap_out_int(struct lap_out *out, int64_t value);
void lap_out_address(struct lap_out *out, uint64_t value);            /* 0x1f */
void lap_out_hex(struct lap_out *out, const void *data, size_t size); /* 45ff */

/* Digits that read back as the same double, or float if `single`; or NaN, Infinity, -Infinity. */
void lap_out_real(struct lap_out *out, double value, bool single);

/* Safe on a terminal: control characters and bytes that are not UTF-8 become \xNN. */
void lap_out_text(struct lap_out *out, const char *text, size_t size);

/* The same in double quotes, with quotes and backslashes escaped. */
void lap_out_quoted(struct lap_out *out, const char *text, size_t size);

/* A JSON string with its quotes, in valid UTF-8: bytes that are not become U+FFFD. */
void lap_out_json(struct lap_out *out, const char *text, size_t size);

/* The same for NUL-terminated text. NULL is "?" and null. */
void lap_out_text_string(struct lap_out *out, const char *text);
void lap_out_json_string(struct lap_out *out, const char *text);

#endif
