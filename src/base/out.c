#include "base/out.h"

#include "base/scope.h"

#include <errno.h>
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
    char digits[40];
    char *first = digits + 20;

    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    memcpy(lap_out_room(out, 20), first, 20);
    out->used += (size_t)(digits + 20 - first);
}

void lap_out_int(struct lap_out *out, int64_t value)
{
    if (value < 0)
        lap_out_char(out, '-');
    lap_out_uint(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void lap_out_address(struct lap_out *out, uint64_t value)
{
    char *at = lap_out_room(out, 18);

    *at++ = '0';
    *at++ = 'x';
    for (int shift = (63 - __builtin_clzll(value | 1)) & ~3; shift >= 0; shift -= 4)
        *at++ = hex_digits[(value >> shift) & 15];
    lap_out_advance(out, at);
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

static void escape(struct lap_out *out, const uint8_t *text, size_t size, bool json)
{
    for (size_t i = 0; i < size;) {
        size_t start = i;

        while (i < size && text[i] >= 0x20 && text[i] < 0x7f &&
               !(json && (text[i] == '"' || text[i] == '\\')))
            i++;
        lap_out_bytes(out, text + start, i - start);
        if (i == size)
            break;

        uint32_t point = text[i];
        size_t length = point < 0x80 ? 1 : decode_utf8(text + i, size - i, &point);
        if (length > 1 && !is_control(point))
            lap_out_bytes(out, text + i, length);
        else if (length == 1 && (point == '\n' || point == '\t'))
            lap_out_string(out, point == '\n' ? "\\n" : "\\t");
        else if (!json)
            for (size_t k = 0; k < LAP_MAX(length, 1); k++)
                lap_out_format(out, "\\x%02x", text[i + k]);
        else if (length == 1 && !is_control(point))
            lap_out_string(out, point == '"' ? "\\\"" : "\\\\");
        else
            lap_out_format(out, "\\u%04x", length ? point : 0xfffd);
        i += LAP_MAX(length, 1);
    }
}

void lap_out_text(struct lap_out *out, const char *text, size_t size)
{
    escape(out, (const uint8_t *)text, size, false);
}

void lap_out_json(struct lap_out *out, const char *text, size_t size)
{
    lap_out_char(out, '"');
    escape(out, (const uint8_t *)text, size, true);
    lap_out_char(out, '"');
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
