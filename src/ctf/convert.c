#include "ctf/convert.h"

#include "base/cursor.h"

#include <math.h>

uint64_t lap_ctf_bits(const uint8_t *bytes, unsigned shift, unsigned count, bool big_endian)
{
    uint64_t first, ninth = bytes[8];

    memcpy(&first, bytes, sizeof first);
    if (big_endian)
        return (__builtin_bswap64(first) << shift | ninth >> (8 - shift)) >> (64 - count);
    return (first >> shift | ninth << 56 << (8 - shift)) & (UINT64_MAX >> (64 - count));
}

uint64_t lap_ctf_reverse_bits(uint64_t value, unsigned count)
{
    uint64_t reversed = 0;

    for (; count; count--, value >>= 1)
        reversed = reversed << 1 | (value & 1);
    return reversed;
}

double lap_ctf_float(uint64_t high, uint64_t low, unsigned exponent_bits)
{
    int most = (1 << exponent_bits) - 1, bias = most / 2;
    int exponent = (int)(high << 1 >> (64 - exponent_bits));
    uint64_t fraction = high << (1 + exponent_bits) | low >> (63 - exponent_bits);
    double magnitude;

    if (exponent == most)
        magnitude = fraction || low ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexp((double)fraction, 1 - bias - 64);
    else
        magnitude = ldexp((double)(1ULL << 63 | fraction >> 1), exponent - bias - 63);
    return high >> 63 ? -magnitude : magnitude;
}

char *lap_ctf_put_utf8(char *out, uint32_t point)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};

    if (point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
        point = 0xfffd;

    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    return out;
}

size_t lap_ctf_wide_length(const uint8_t *text, size_t size, unsigned unit)
{
    for (size_t at = 0; size - at >= unit; at += unit)
        if (memcmp(text + at, "\0\0\0", unit) == 0)
            return at;
    return size;
}

size_t lap_ctf_wide_to_utf8(const uint8_t *text, size_t size, unsigned unit, bool big_endian,
                            char *out)
{
    struct lap_cursor cursor = {.data = text, .size = size, .big_endian = big_endian};
    char *end = out;

    while (lap_cursor_left(&cursor) >= unit) {
        uint32_t point = (uint32_t)lap_cursor_uint(&cursor, unit);

        if (unit == 2 && (point & 0xfc00) == 0xd800) {
            struct lap_cursor ahead = cursor;
            uint32_t second = lap_cursor_u16(&ahead);

            if ((second & 0xfc00) == 0xdc00) {
                point = 0x10000 + ((point & 0x3ff) << 10 | (second & 0x3ff));
                cursor = ahead;
            }
        }
        end = lap_ctf_put_utf8(end, point);
    }
    return (size_t)(end - out);
}
