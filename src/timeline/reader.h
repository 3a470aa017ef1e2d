/* The public lap_reader, around any source. */
#ifndef LAP_TIMELINE_READER_H
#define LAP_TIMELINE_READER_H

#include "timeline/source.h"

/* Embed it to keep more alive than the source. */
struct lap_reader {
    struct lap_source *source;
    void (*release)(struct lap_reader *self); /* Closes the source and frees the reader. */
    size_t damage_count;
    struct lap_error first_damage;
};

/* Takes the source, and closes it on failure. */
int lap_reader_wrap(struct lap_source *source, struct lap_reader **out, struct lap_error *err);

static inline struct lap_source *lap_reader_source(const struct lap_reader *reader)
{
    return reader->source;
}

#endif
