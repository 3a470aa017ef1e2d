#include "base/out.h"

#include "base/digits.h"
#include "base/scope.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

static const char hex_digits[] = "0123456789abcdef";

int lap_out_open(struct lap_out *out, int fd, struct lap_error *err)
{
    size_t capacity = fd < 0 ? 2 * LAP_OUT_ROOM : 1 << 16;

    *out = (struct lap_out){.data = malloc(capacity), .capacity = capacity, .fd = fd};
    return out->data ? 0 : lap_fail_memory(err);
}

int lap_out_flush(struct lap_out *out)
{
    if (out->fd < 0)
        return out->error;
    for (size_t done = 0; done < out->used && !out->error;) {
        ssize_t written = write(out->fd, out->data + done, out->used - done);

        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            out->error = errno;
    }
    out->used = 0;
    return out->error;
}

void lap_out_close(struct lap_out *out)
{
    free(out->data);
    *out = (struct lap_out){.fd = -1};
}

void lap_out_make_room(struct lap_out *out)
{
    if (out->fd >= 0) {
        lap_out_flush(out);
        return;
    }

    char *grown = out->error ? NULL : reallocarray(out->data, out->capacity, 2);
    if (grown) {
        out->data = grown;
        out->capacity *= 2;
    } else {
        out->error = ENOMEM;
        out->used = 0;
    }
}

void lap_out_long_bytes(struct lap_out *out, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        char *room = lap_out_room(out, 1);
        size_t piece = LAP_MIN(size - done, out->capacity - out->used);

        memcpy(room, (const char *)data + done, piece);
        out->used += piece;
        done += piece;
    }
}

void lap_out_format(struct lap_out *out, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int length = vsnprintf(lap_out_room(out, LAP_OUT_ROOM), LAP_OUT_ROOM, format, args);
    va_end(args);
    if (length >= 0 && length < LAP_OUT_ROOM) {
        out->used += (size_t)length;
        return;
    }

    char *text;
    va_start(args, format);
    length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0) {
        out->error = ENOMEM;
        return;
    }
    lap_out_bytes(out, text, (size_t)length);
    free(text);
}

void lap_out_uint(struct lap_out *out, uint64_t value)
{
    lap_out_advance(out, lap_put_uint(lap_out_room(out, LAP_DIGITS_ROOM), value));
}

void lap_out_int(struct lap_out *out, int64_t value)
{
    lap_out_advance(out, lap_put_int(lap_out_room(out, LAP_DIGITS_ROOM), value));
}

void lap_out_address(struct lap_out *out, uint64_t value)
{
    lap_out_advance(out, lap_put_address(lap_out_room(out, LAP_DIGITS_ROOM), value));
}

/* Most numbers that people trace have few decimals, and need no help from printf. */
static bool put_short_real(struct lap_out *out, double value)
{
    const uint64_t scale = 1000000;
    double magnitude = fabs(value);

    if (!(magnitude < 1e9))
        return false;

    uint64_t scaled = (uint64_t)(magnitude * (double)scale + 0.5);
    if ((double)scaled / (double)scale != magnitude)
        return false;

    char *at = lap_out_room(out, 2 * LAP_DIGITS_ROOM);
    *at = '-';
    at = lap_put_uint(at + (signbit(value) != 0), scaled / scale);
    /* The leading 1 keeps the fraction's zeros, and becomes the point. */
    char *end = lap_put_uint(at, scale + scaled % scale);
    *at = '.';
    while (end > at + 2 && end[-1] == '0')
        end--;
    lap_out_advance(out, end);
    return true;
}

void lap_out_real(struct lap_out *out, double value, bool single)
{
    char text[32];

    if (!isfinite(value)) {
        lap_out_string(out, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
        return;
    }
    if (put_short_real(out, value))
        return;
    for (int digits = single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (digits == DBL_DECIMAL_DIG ||
            (single ? strtof(text, NULL) : strtod(text, NULL)) == value)
            break;
    }
    lap_out_string(out, text);
    if (!strpbrk(text, ".e"))
        lap_out_string(out, ".0");
}

void lap_out_hex(struct lap_out *out, const void *data, size_t size)
{
    const uint8_t *bytes = data;

    for (size_t done = 0; done < size;) {
        size_t end = done + LAP_MIN(size - done, LAP_OUT_ROOM / 2);
        char *at = lap_out_room(out, 2 * (end - done));

        for (; done < end; done++) {
            *at++ = hex_digits[bytes[done] >> 4];
            *at++ = hex_digits[bytes[done] & 15];
        }
        lap_out_advance(out, at);
    }
}

/* The length of the well-formed UTF-8 sequence at `text`, whose first byte is not ASCII, or 0. */
static size_t decode_utf8(const uint8_t *text, size_t size, uint32_t *point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = (size_t)__builtin_clz(~((uint32_t)text[0] << 24));

    if (length < 2 || length > 4 || length > size)
        return 0;
    *point = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (text[i] & 0x3fU);
    }
    if (*point < smallest[length] || *point > 0x10ffff || (*point >= 0xd800 && *point < 0xe000))
        return 0;
    return length;
}

/* C0 and C1 controls, line separators, and the marks that reorder text on screen. */
static bool is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

enum {
    SHORT_STRING = 64
};

enum quoting {
    BARE,
    QUOTED,
    JSON,
};

/* Nonzero if one of eight bytes is not printable ASCII, or is a quote or a backslash. */
static inline uint64_t any_special(uint64_t bytes)
{
    const uint64_t ones = 0x0101010101010101U;

    return ((bytes - ones * ' ') | bytes | (bytes + ones) | ((bytes ^ ones * '"') - ones) |
            ((bytes ^ ones * '\\') - ones)) &
           ones * 0x80;
}

static inline size_t plain_prefix(const uint8_t *text, size_t size)
{
    size_t count = 0;

    for (uint64_t bytes; size - count >= sizeof bytes; count += sizeof bytes) {
        memcpy(&bytes, text + count, sizeof bytes);
        if (any_special(bytes))
            break;
    }
    while (count < size && text[count] >= ' ' && text[count] < 0x7f && text[count] != '"' &&
           text[count] != '\\')
        count++;
    return count;
}

/* Writes the first character, which is not plain, and returns how many bytes it had. */
static size_t escape_one(struct lap_out *out, const uint8_t *text, size_t size,
                         enum quoting quoting)
{
    uint32_t point = text[0];
    size_t length = point < 0x80 ? 1 : decode_utf8(text, size, &point);

    if (length == 1 && !is_control(point) && quoting != BARE)
        lap_out_char(out, '\\');
    if (length && !is_control(point))
        lap_out_bytes(out, text, length);
    else if (length == 1 && (point == '\n' || point == '\r' || point == '\t'))
        lap_out_string(out, point == '\n' ? "\\n" : point == '\r' ? "\\r" : "\\t");
    else if (quoting == JSON)
        lap_out_format(out, "\\u%04x", length ? point : 0xfffd);
    else
        for (size_t i = 0; i < LAP_MAX(length, 1); i++) {
            lap_out_string(out, "\\x");
            lap_out_hex(out, text + i, 1);
        }
    return LAP_MAX(length, 1);
}

LAP_OUT_OF_LINE void escape(struct lap_out *out, const char *text, size_t size,
                            enum quoting quoting)
{
    const uint8_t *bytes = (const uint8_t *)text;

    if (quoting != BARE)
        lap_out_char(out, '"');
    for (size_t done = 0; done < size;) {
        size_t plain = plain_prefix(bytes + done, size - done);

        lap_out_bytes(out, bytes + done, plain);
        done += plain;
        if (done < size)
            done += escape_one(out, bytes + done, size - done, quoting);
    }
    if (quoting != BARE)
        lap_out_char(out, '"');
}

/*
 * Copies `width` bytes, and tells whether any is special. The rest of the word is taken as plain.
 */
LAP_ALWAYS_INLINE uint64_t copy_word(char *to, const char *from, size_t width)
{
    uint64_t bytes = 0;

    memcpy(&bytes, from, width);
    memcpy(to, &bytes, width);
    return any_special(width < 8 ? bytes | LAP_EIGHT_ZEROS << 8 * width : bytes);
}

/* Most strings are short and plain, and are copied in a few words that may overlap. */
LAP_ALWAYS_INLINE void quote(struct lap_out *out, const char *text, size_t size,
                             enum quoting quoting)
{
    char *at = lap_out_room(out, SHORT_STRING + 2);
    uint64_t special = size > SHORT_STRING;

    if (size >= 8 && size <= SHORT_STRING) {
        for (size_t done = 0; done < size - 8; done += 8)
            special |= copy_word(at + 1 + done, text + done, 8);
        special |= copy_word(at + 1 + size - 8, text + size - 8, 8);
    } else if (size >= 4 && size < 8) {
        special = copy_word(at + 1, text, 4) | copy_word(at + 1 + size - 4, text + size - 4, 4);
    } else {
        for (size_t done = 0; !special && done < size; done++)
            special = copy_word(at + 1 + done, text + done, 1);
    }
    if (special) {
        escape(out, text, size, quoting);
        return;
    }
    at[0] = at[size + 1] = '"';
    lap_out_advance(out, at + size + 2);
}

void lap_out_text(struct lap_out *out, const char *text, size_t size)
{
    escape(out, text, size, BARE);
}

void lap_out_quoted(struct lap_out *out, const char *text, size_t size)
{
    quote(out, text, size, QUOTED);
}

void lap_out_json(struct lap_out *out, const char *text, size_t size)
{
    quote(out, text, size, JSON);
}

void lap_out_text_string(struct lap_out *out, const char *text)
{
    if (text)
        lap_out_text(out, text, strlen(text));
    else
        lap_out_char(out, '?');
}

void lap_out_json_string(struct lap_out *out, const char *text)
{
    if (text)
        lap_out_json(out, text, strlen(text));
    else
        lap_out_string(out, "null");
}
