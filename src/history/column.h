/*
 * One field of many records, in a form that compresses well.
 *
 * A column is stored in byte planes: the first byte of every value, then the second, and so on.
 * Each plane starts with a byte that gives its form. It is plain, or each byte less the one before,
 * or one byte that stands for all.
 *
 * Numbers are made small first. They are divided by their common stride, such as the size of a
 * pool's buffers, and counted from the least or from the one before, whichever is nearer. So their
 * column starts with a byte of flags and the count of planes; a base; and the stride, unless it
 * is 1.
 */
#ifndef LAP_HISTORY_COLUMN_H
#define LAP_HISTORY_COLUMN_H

#include "base/cursor.h"

/* Value n is the `width` bytes at start + rows[n]. A word beyond each may be touched. */
struct lap_column {
    uint8_t *start;
    const uint16_t *rows;
    size_t count; /* At least 1. */
    unsigned width;
};

/* Each returns the end of what it wrote. `values` is working memory, a word for each row. */
uint8_t *lap_column_pack_numbers(struct lap_column column, uint64_t *values, uint8_t *out);
uint8_t *lap_column_pack_bytes(struct lap_column column, uint8_t *out);

/* False if the input is damaged. */
bool lap_column_unpack_numbers(struct lap_column column, uint64_t *values, struct lap_cursor *in);
bool lap_column_unpack_bytes(struct lap_column column, struct lap_cursor *in);

#endif
