/* Takes a record of arena/burst.h apart, into the fields of one event for each packet. */
#ifndef LAP_DUMP_BURST_H
#define LAP_DUMP_BURST_H

#include "arena/burst.h"
#include "dump/fields.h"

struct lap_burst_reader {
    struct lap_burst_header header;
    size_t next; /* Equal to header.count when there is nothing to read. */
    struct lap_cursor words, heads, earlier;
    unsigned char joined[LAP_BURST_HEAD];
};

/* The record lies from `start` to `end` in a chunk's records. False if it is damaged. */
bool lap_burst_open(struct lap_burst_reader *reader, const unsigned char *records, size_t start,
                    size_t end);

static inline bool lap_burst_has_more(const struct lap_burst_reader *reader)
{
    return reader->next < reader->header.count;
}

/* The next packet's class, or NULL for damage. The fields last until the next call. */
const struct lap_class *lap_burst_next(struct lap_burst_reader *reader, const struct lap_dump *dump,
                                       struct lap_step_field fields[LAP_MAX_FIELDS]);

#endif
