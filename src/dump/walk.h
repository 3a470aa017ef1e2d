/*
 * Decodes a history, record by record. Every walk over it gives the same steps, so one walk can
 * plan what a later one writes. A copy of a walk goes on by itself.
 */
#ifndef LAP_DUMP_WALK_H
#define LAP_DUMP_WALK_H

#include "base/cursor.h"
#include "dump/state.h"

struct lap_walk {
    struct lap_dump *dump;
    const struct lap_chunk *chunk, *next_chunk, *end;
    struct lap_cursor cursor;
    struct lap_ramp ramp;
    uint64_t base;
    uint64_t time_ns;        /* Of the last event; it never falls. */
    uint64_t earliest_ns;    /* The last reading of the clock, an event's or not. */
    uint64_t readings;       /* How many there have been. */
    struct lap_class *event; /* That an extra would belong to; NULL if none. */
    uint32_t extras;
    bool clocked; /* One of this thread's events so far has read the clock. */
};

struct lap_step_field {
    uint8_t type; /* A rule turns a pointer into LAP_FIELD_REF_ here. */
    bool cut;
    uint16_t flags;
    uint32_t checksum;
    uint64_t bits, length;
    const unsigned char *data; /* A string, bytes, a head or frames. */
    size_t size;
    const unsigned char *pieces; /* Of a reference with LAP_PIECES_, which has at least one. */
    size_t piece_count;
};

enum {
    LAP_PIECE_SIZE = sizeof(uint64_t) + sizeof(uint32_t)
};

enum lap_step_kind {
    LAP_STEP_END,
    LAP_STEP_EVENT,
    LAP_STEP_EXTRA,
    LAP_STEP_DAMAGE,
};

struct lap_step {
    struct lap_class *class;
    struct lap_step_field fields[LAP_MAX_FIELDS];
    struct lap_dump_loss damage;
};

void lap_walk_start(struct lap_walk *walk, struct lap_dump *dump,
                    const struct lap_history *history);
enum lap_step_kind lap_walk_next(struct lap_walk *walk, struct lap_step *step);

static inline bool lap_step_is_ref(const struct lap_step_field *field)
{
    return field->type == LAP_FIELD_REF_ || field->type == LAP_FIELD_REF_STR_;
}

/* How many entries of lap_dump.refs a reference has. */
static inline size_t lap_step_ref_count(const struct lap_step_field *field)
{
    return field->flags & LAP_PIECES_ ? field->piece_count : 1;
}

#endif
