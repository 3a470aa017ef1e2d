/*
 * Rare events outlive floods: before a packet is overwritten, each event in it that is one of the
 * last LAP_RARE_DEPTH of its id on this thread is copied to the packets that follow the ring.
 *
 * Searching every packet would cost more than recording does. So the ring is taken in halves, and
 * each id's events are counted. When a half is about to be overwritten, the counts say which ids
 * have too few in the other half; usually those are rare, and we know where their events are:
 *
 *   - The inline code counts, by using up the credit that an id has in this writer.
 *   - A rare id has no credit, so each of its events reaches the library, which notes its place.
 *   - An id that proves frequent is given credit, and so is every id once the notes are full.
 *   - Only if such an id later has too few events is its half searched, once.
 */
#ifndef LAP_RECORD_RARE_H
#define LAP_RECORD_RARE_H

#include "arena/layout.h"

enum {
    LAP_RARE_DEPTH = 112, /* A hundred, and some to spare for spans that lose their other end. */
    LAP_RARE_MARKS = 2048,
};

/* An id's events are numbered from 0 on each thread. */
struct lap_tally {
    uint32_t granted; /* How many there have been, and the credit that is left. */
    uint32_t present; /* The first number in the half that is being written, */
    uint32_t newer;   /* and in the other half. */
    uint32_t next;    /* Of the next to be overwritten; equal to `newer` if none is wanted. */
    uint16_t largest; /* Of its entries, in bytes. */
    uint8_t unmarked; /* Bit n: it has had credit in the half that began n halves ago. */
    enum __attribute__((packed)) {
        LAP_RARE_NOTHING, /* None of its events has been overwritten. */
        LAP_RARE_SAVED,   /* The last one to be overwritten has an entry. */
        LAP_RARE_GAP,     /* It has not. */
        LAP_RARE_NEVER,   /* It always has credit, and is never saved. */
    } state;
};

/* Where and when an event without credit was written. */
struct lap_rare_mark {
    struct lap_instant base;
    uint32_t ticks;
    uint16_t slot, offset;
};

struct lap_rare {
    uint64_t first_sequence; /* Earlier packets are another thread's. */
    uint32_t id_limit;       /* No id from this one on has occurred. */
    uint32_t sought;         /* Wanted events without a mark that are yet to be overwritten. */

    /* Marks are added to lists[present], while those of the half before the last are used up. */
    uint32_t present, next_mark, mark_counts[3];

    /* The packets of entries: see rare_store.c. */
    uint64_t sequence;
    uint32_t used;
    uint32_t share; /* The most bytes for one id. */
    uint32_t moved, widest;

    struct lap_tally tallies[LAP_MAX_SCHEMAS];
    struct lap_rare_mark marks[3][LAP_RARE_MARKS];
};

struct lap_writer;

/* Forgets the writer's earlier thread. Call it before the new one's first packet. */
void lap_rare_reset(struct lap_writer *writer);

/* Counts an event that has found no credit. It starts at that offset in the present packet. */
void lap_rare_count(struct lap_writer *writer, uint32_t id, uint32_t offset, uint32_t ticks);

/* Saves what is wanted of the packet in that slot, which is about to be overwritten. */
void lap_rare_save(struct lap_writer *writer, uint32_t slot);

bool lap_rare_is_span(uint32_t id);

/* How many of the id's events there have been. */
uint32_t lap_rare_total(const struct lap_writer *writer, uint32_t id);

/*
 * rare_store.c. Adds an entry for an event, whose records are the two pieces in turn; or a gap,
 * if there are no pieces or the event is not worth its room.
 */
struct lap_rare_piece {
    const unsigned char *records;
    size_t size;
};

void lap_rare_store(struct lap_writer *writer, uint32_t id, struct lap_rare_entry entry,
                    const struct lap_rare_piece pieces[2]);

#endif
