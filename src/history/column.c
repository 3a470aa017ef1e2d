#include "history/column.h"

#include "base/macros.h"

#include <lastlap.h>

enum {
    DIFFERENCES = 0x10,
    STRIDED = 0x20,
    PLANE_COUNT = 0x0f,
    NUMBER_SAMPLE = 24, /* So many values choose a column's form, */
    PLANE_SAMPLE = 96   /* and so many a plane's. */
};

enum plane_form {
    PLANE_PLAIN,
    PLANE_DIFFERENCES,
    PLANE_CONSTANT
};

/* Whether there are clearly fewer kinds of step from byte to byte than there are kinds of byte. */
static bool steps_repeat(const uint8_t *bytes, size_t count)
{
    bool has_byte[256] = {false}, has_step[256] = {false};
    unsigned byte_kinds = 0, step_kinds = 0;

    for (size_t i = 1; i < LAP_MIN(count, PLANE_SAMPLE); i++) {
        uint8_t step = (uint8_t)(bytes[i] - bytes[i - 1]);

        byte_kinds += !has_byte[bytes[i]];
        step_kinds += !has_step[step];
        has_byte[bytes[i]] = has_step[step] = true;
    }
    return 4 * step_kinds < 3 * byte_kinds;
}

/* Gives its form to a plane whose bytes are at plane + 1. Returns its end. */
static uint8_t *finish_plane(uint8_t *plane, size_t count)
{
    uint8_t *bytes = plane + 1;

    if (memcmp(bytes, bytes + 1, count - 1) == 0) {
        *plane = PLANE_CONSTANT;
        return bytes + 1;
    }
    *plane = steps_repeat(bytes, count) ? PLANE_DIFFERENCES : PLANE_PLAIN;
    if (*plane == PLANE_DIFFERENCES)
        for (size_t i = count - 1; i > 0; i--)
            bytes[i] -= bytes[i - 1];
    return bytes + count;
}

/* A plane that is being read. With these masks, one loop serves every form. */
struct plane {
    const uint8_t *bytes;
    size_t index_mask;
    uint8_t last, last_mask;
};

static bool take_plane(struct lap_cursor *in, size_t count, struct plane *out)
{
    unsigned form = lap_cursor_u8(in);

    *out = (struct plane){lap_cursor_take(in, form == PLANE_CONSTANT ? 1 : count),
                          .index_mask = form == PLANE_CONSTANT ? 0 : SIZE_MAX,
                          .last_mask = form == PLANE_DIFFERENCES ? UINT8_MAX : 0};
    return out->bytes && form <= PLANE_CONSTANT;
}

/* To be called for each index in turn. */
static uint8_t next_byte(struct plane *plane, size_t index)
{
    return plane->last = (uint8_t)((plane->last & plane->last_mask) +
                                   plane->bytes[index & plane->index_mask]);
}

uint8_t *lap_column_pack_bytes(struct lap_column column, uint8_t *restrict out)
{
    for (unsigned place = 0; place < column.width; place++) {
        for (size_t i = 0; i < column.count; i++)
            out[1 + i] = column.start[column.rows[i] + place];
        out = finish_plane(out, column.count);
    }
    return out;
}

bool lap_column_unpack_bytes(struct lap_column column, struct lap_cursor *in)
{
    for (unsigned place = 0; place < column.width; place++) {
        struct plane plane;

        if (!take_plane(in, column.count, &plane))
            return false;
        for (size_t i = 0; i < column.count; i++)
            column.start[column.rows[i] + place] = next_byte(&plane, i);
    }
    return true;
}

static uint64_t word_at(struct lap_column column, size_t index)
{
    uint64_t word;

    memcpy(&word, column.start + column.rows[index], sizeof word);
    return word;
}

static uint64_t mask_of(unsigned width)
{
    return width < sizeof(uint64_t) ? (UINT64_C(1) << 8 * width) - 1 : UINT64_MAX;
}

/* Division by multiplying, which is exact for multiples of the divisor and far quicker. */
struct divisor {
    uint64_t inverse; /* Of its odd part, modulo 2^64. */
    uint64_t largest; /* Of true quotients. Any other number gives more. */
    unsigned zeros;
};

static struct divisor divisor_of(uint64_t number)
{
    unsigned zeros = (unsigned)__builtin_ctzll(number);
    uint64_t odd = number >> zeros, inverse = odd;

    /* Newton's method: three bits are right at first, and each step doubles that. */
    for (int bits = 3; bits < 64; bits *= 2)
        inverse *= 2 - odd * inverse;
    return (struct divisor){inverse, UINT64_MAX / number, zeros};
}

static uint64_t divide(uint64_t number, struct divisor divisor)
{
    number *= divisor.inverse;
    return number >> divisor.zeros | number << (-divisor.zeros & 63);
}

static uint64_t common_factor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;

        a = b;
        b = rest;
    }
    return a;
}

/* The largest number that divides each value's distance from the least; 0 if all are equal. */
static uint64_t common_stride(const uint64_t *values, size_t count, uint64_t least)
{
    struct divisor divisor = {1, 0, 0}; /* Only 0 is a multiple of 0. */
    uint64_t stride = 0;

    for (size_t i = 0; i < count && stride != 1; i++) {
        if (divide(values[i] - least, divisor) > divisor.largest) {
            stride = common_factor(values[i] - least, stride);
            divisor = divisor_of(stride);
        }
    }
    return stride;
}

/* A difference of `width` bytes, with its sign in the lowest bit. */
static uint64_t fold_sign(uint64_t difference, unsigned width)
{
    int64_t wide = (int64_t)(difference << (64 - 8 * width)) >> (64 - 8 * width);

    return (uint64_t)wide << 1 ^ (uint64_t)(wide >> 63);
}

static uint64_t unfold_sign(uint64_t folded)
{
    return folded >> 1 ^ -(folded & 1);
}

static unsigned bits_in(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static bool prefers_differences(const uint64_t *distances, size_t count, unsigned width)
{
    unsigned as_distances = 0, as_differences = 0;

    for (size_t i = 1, step = count / NUMBER_SAMPLE + 1; i < count; i += step) {
        as_distances += bits_in(distances[i]);
        as_differences += bits_in(fold_sign(distances[i] - distances[i - 1], width)) + 1;
    }
    return as_differences < as_distances;
}

/* Returns all the bits that are set in any result. */
static uint64_t take_differences(uint64_t *values, size_t count, unsigned width)
{
    uint64_t any = 0, last = values[0];

    for (size_t i = 0; i < count; i++) {
        uint64_t value = values[i];

        any |= values[i] = fold_sign(value - last, width);
        last = value;
    }
    return any;
}

uint8_t *lap_column_pack_numbers(struct lap_column column, uint64_t *restrict values,
                                 uint8_t *restrict out)
{
    uint64_t mask = mask_of(column.width), base = UINT64_MAX, greatest = 0;

    for (size_t i = 0; i < column.count; i++) {
        values[i] = word_at(column, i) & mask;
        base = LAP_MIN(base, values[i]);
        greatest = LAP_MAX(greatest, values[i]);
    }
    if (base == greatest)
        return lap_put_(lap_put_(out, 0, 1), base, column.width);

    uint64_t stride = common_stride(values, column.count, base), first = values[0];
    struct divisor divisor = divisor_of(stride);
    for (size_t i = 0; i < column.count; i++)
        values[i] = divide(values[i] - base, divisor);

    bool differences = prefers_differences(values, column.count, column.width);
    uint64_t any = differences ? take_differences(values, column.count, column.width)
                               : divide(greatest - base, divisor);
    unsigned planes = (bits_in(any) + 7) / 8;

    *out++ = (uint8_t)((differences ? DIFFERENCES : 0) | (stride > 1 ? STRIDED : 0) | planes);
    out = lap_put_(out, differences ? first : base, column.width);
    out = lap_put_(out, stride, stride > 1 ? column.width : 0);
    for (unsigned place = 0; place < planes; place++) {
        for (size_t i = 0; i < column.count; i++)
            out[1 + i] = ((const uint8_t *)&values[i])[place];
        out = finish_plane(out, column.count);
    }
    return out;
}

bool lap_column_unpack_numbers(struct lap_column column, uint64_t *restrict values,
                               struct lap_cursor *in)
{
    unsigned form = lap_cursor_u8(in), planes = form & PLANE_COUNT;
    uint64_t base = lap_cursor_uint(in, column.width), mask = mask_of(column.width);
    uint64_t stride = form & STRIDED ? lap_cursor_uint(in, column.width) : 1;

    if (planes > column.width)
        return false;
    memset(values, 0, column.count * sizeof *values);
    for (unsigned place = 0; place < planes; place++) {
        struct plane plane;

        if (!take_plane(in, column.count, &plane))
            return false;
        for (size_t i = 0; i < column.count; i++)
            ((uint8_t *)&values[i])[place] = next_byte(&plane, i);
    }
    for (size_t i = 0; i < column.count; i++) {
        uint64_t value = base + stride * (form & DIFFERENCES ? unfold_sign(values[i]) : values[i]);

        base = form & DIFFERENCES ? value : base;
        lap_put_(column.start + column.rows[i], (word_at(column, i) & ~mask) | (value & mask), 8);
    }
    return !in->overrun;
}
