/*
 * Numbers as digits, eight at a time. Each function returns the end of what it wrote, and may
 * scribble on the rest of LAP_DIGITS_ROOM bytes.
 */
#ifndef LAP_BASE_DIGITS_H
#define LAP_BASE_DIGITS_H

#include "base/inlining.h"

#include <stdint.h>
#include <string.h>

#define LAP_DIGITS_ROOM 32

#define LAP_EIGHT_ZEROS 0x3030303030303030U

/* The decimal digits of a value below 10^8, one to a byte, the first in the lowest. */
LAP_ALWAYS_INLINE uint64_t lap_spread_decimal(uint32_t value)
{
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x7f0000007fU;
    uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = (pairs * 103 >> 10) & 0x000f000f000f000fU;

    return tens | (pairs - 10 * tens) << 8;
}

/* The same for hexadecimal digits, as characters. */
LAP_ALWAYS_INLINE uint64_t lap_spread_hex(uint32_t value)
{
    uint64_t digits = value;

    digits = (digits | digits << 16) & 0x0000ffff0000ffffU;
    digits = (digits | digits << 8) & 0x00ff00ff00ff00ffU;
    digits = __builtin_bswap64((digits | digits << 4) & 0x0f0f0f0f0f0f0f0fU);

    uint64_t letters = (digits + 0x0606060606060606U) >> 4 & 0x0101010101010101U;
    return digits + LAP_EIGHT_ZEROS + letters * ('a' - '0' - 10);
}

LAP_ALWAYS_INLINE char *lap_put_characters(char *at, uint64_t characters, unsigned skipped)
{
    characters >>= 8 * skipped;
    memcpy(at, &characters, sizeof characters);
    return at + sizeof characters - skipped;
}

/* With leading zeros. */
LAP_ALWAYS_INLINE char *lap_put_eight_digits(char *at, uint32_t value)
{
    return lap_put_characters(at, lap_spread_decimal(value) | LAP_EIGHT_ZEROS, 0);
}

LAP_ALWAYS_INLINE char *lap_put_few_digits(char *at, uint32_t value)
{
    uint64_t digits = lap_spread_decimal(value);

    return lap_put_characters(at, digits | LAP_EIGHT_ZEROS,
                              (unsigned)__builtin_ctzll(digits | 1ULL << 56) / 8);
}

LAP_ALWAYS_INLINE char *lap_put_uint(char *at, uint64_t value)
{
    const uint32_t unit = 100000000;

    if (value < unit)
        return lap_put_few_digits(at, (uint32_t)value);

    uint64_t high = value / unit;
    if (high < unit)
        at = lap_put_few_digits(at, (uint32_t)high);
    else
        at = lap_put_eight_digits(lap_put_few_digits(at, (uint32_t)(high / unit)), high % unit);
    return lap_put_eight_digits(at, value % unit);
}

LAP_ALWAYS_INLINE char *lap_put_int(char *at, int64_t value)
{
    *at = '-';
    return lap_put_uint(at + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* 0x1f */
LAP_ALWAYS_INLINE char *lap_put_address(char *at, uint64_t value)
{
    unsigned zeros = (unsigned)__builtin_clzll(value | 1) / 4;

    *at++ = '0';
    *at++ = 'x';
    if (zeros < 8)
        at = lap_put_characters(at, lap_spread_hex((uint32_t)(value >> 32)), zeros);
    return lap_put_characters(at, lap_spread_hex((uint32_t)value), zeros < 8 ? 0 : zeros - 8);
}

#endif
