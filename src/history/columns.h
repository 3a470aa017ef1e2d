/*
 * Rearranges a packet's records so that they compress well, and back again.
 *
 * Records with the same first word form a group, and each field of a group becomes a column: see
 * column.h. Times are counted from the record before, of whatever group. The result describes
 * itself, so reading needs no schema.
 */
#ifndef LAP_HISTORY_COLUMNS_H
#define LAP_HISTORY_COLUMNS_H

#include "arena/layout.h"

enum {
    LAP_MAX_COLUMNS = 48,
    LAP_RAW_COLUMN = 0x8000, /* With a width: bytes that are no number. */

    /* Both functions may touch a word beyond the records, so their buffer has this size. */
    LAP_RECORDS_ROOM = LAP_MAX_PACKET_SIZE + sizeof(uint64_t),
    LAP_COLUMNS_ROOM = 4 * LAP_MAX_PACKET_SIZE,
};

/* The widths add up to a record's size, less its first word. Numbers have 1, 2, 4 or 8 bytes. */
struct lap_row_layout {
    bool clocked; /* The first column is the time, of 4 bytes. */
    uint8_t count;
    uint16_t widths[LAP_MAX_COLUMNS];
};

/* Describes a whole record, or leaves *out zeroed. A poor answer costs room, and loses nothing. */
typedef void lap_row_describer(void *context, const uint8_t *record, size_t size,
                               struct lap_row_layout *out);

/* Working memory, to be freed. NULL when out of memory. */
struct lap_columns *lap_columns_new(void);

/* Returns the size of the result. It spoils the records, which may be any bytes at all. */
size_t lap_columns_pack(struct lap_columns *work, uint8_t *records, size_t size,
                        lap_row_describer *describe, void *context, uint8_t *out);

/* False unless the input gives exactly `size` bytes of records. */
bool lap_columns_unpack(struct lap_columns *work, const uint8_t *packed, size_t packed_size,
                        uint8_t *records, size_t size);

#endif
