/*
 * Decodes some chunks of a history, record by record. A step points into its chunk's records, and
 * those may lie in dump->packet: so there is one walk at a time, and a step lasts until the next.
 */
#ifndef LAP_DUMP_WALK_H
#define LAP_DUMP_WALK_H

#include "dump/burst.h"

struct lap_walk {
    const struct lap_dump *dump;
    const struct lap_history *history;
    const struct lap_chunk *chunk;
    size_t next_chunk, end;
    struct lap_cursor cursor;
    struct lap_ramp ramp;
    uint64_t base;
    uint64_t time_ns;              /* Of the last event; it never falls. */
    uint64_t earliest_ns;          /* The last reading of the clock, an event's or not. */
    uint64_t latest_ns;            /* No time is later. */
    uint64_t readings;             /* How many there have been. */
    const struct lap_class *event; /* That an extra would belong to; NULL if none. */
    uint32_t extras;
    bool clocked;      /* One of this thread's events so far has read the clock. */
    bool stray_extras; /* Set this to get even the extras whose event the walk has not met. */
    struct lap_burst_reader burst;
};

enum lap_step_kind {
    LAP_STEP_END,
    LAP_STEP_EVENT,
    LAP_STEP_EXTRA,
    LAP_STEP_DAMAGE,
    LAP_STEP_OVERWRITTEN, /* A loss too, but the arena is not at fault. */
};

struct lap_step {
    const struct lap_class *class;
    const unsigned char *plain; /* The fields of a plain class, which are not taken apart. */
    struct lap_step_field fields[LAP_MAX_FIELDS];
    struct lap_own_lost loss;
};

/* From chunk `first` to the one before `end`. */
static inline struct lap_walk lap_walk_over(const struct lap_dump *dump,
                                            const struct lap_history *history, size_t first,
                                            size_t end)
{
    return (struct lap_walk){dump, history, .next_chunk = first, .end = end,
                             .latest_ns = LAP_LATEST_TIME_NS};
}

enum lap_step_kind lap_walk_next(struct lap_walk *walk, struct lap_step *step);

/*
 * Passes the plain events that follow the last step, and writes them if there is a stream, whose
 * last event must be that step. It is only a faster way: it stops wherever there is more to do.
 */
void lap_walk_plain_events(struct lap_walk *walk, struct lap_stream *stream);

/* The `record` of the references in the last step. */
static inline uint64_t lap_walk_record(const struct lap_walk *walk)
{
    return (uint64_t)walk->next_chunk << 40 | walk->cursor.position;
}

/* events.c. A history while it is being written as CTF. Set the first three members. */
struct lap_events {
    struct lap_dump *dump;
    struct lap_stream *stream;
    struct lap_walk walk;

    /*
     * The chunk's entries in dump->refs are met from the last to the first. Those from `unread` on
     * have their memory in dump->buffer, and those from `unmet` on have been written.
     */
    const struct lap_chunk *chunk;
    size_t unread, unmet;

    uint64_t extras_at; /* Where the latest event's count of extras is in the file. */
    uint16_t extras;
    bool started; /* It is past the records that are to be left out. */
};

/* Writes the chunks that the walk has left, as lap_events_write() does. */
size_t lap_events_continue(struct lap_events *writer);

#endif
