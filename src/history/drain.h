/*
 * Takes packets out of a running process's rings, and appends them to its journal as blocks.
 *
 * It only reads the arena, so the program never waits. A packet counts if it has the same sequence
 * number before and after it was copied; one that was overwritten first is counted in the next
 * block.
 */
#ifndef LAP_HISTORY_DRAIN_H
#define LAP_HISTORY_DRAIN_H

#include "history/journal.h"

struct lap_drain;

/* What all drains of one thread share. Start with it zeroed, and set the limit. */
struct lap_drain_tools {
    struct lap_block_coder coder;
    uint8_t *records;
    uint64_t segment_limit;
};

void lap_drain_tools_free(struct lap_drain_tools *tools);

/* It has its own copy of the descriptor. NULL when out of memory or descriptors. */
struct lap_drain *lap_drain_open(int arena, const struct lap_identity *identity,
                                 const char *dump_folder);

/* Removes its journal. Accepts NULL. */
void lap_drain_close(struct lap_drain *drain);

struct lap_journal *lap_drain_journal(struct lap_drain *drain);

struct lap_drained {
    unsigned blocks;
    bool is_behind; /* Full packets are still waiting. */
    double urgency; /* The largest part of a ring that was waiting. */
    int error;      /* The errno for which a block could not be written. */
};

/* Takes some full packets of each ring. With `all`, it takes all that is there, full or not. */
void lap_drain_take(struct lap_drain *drain, struct lap_drain_tools *tools, bool all,
                    struct lap_drained *result);

/* Records that the journal has all that happened until then. */
int lap_drain_mark(struct lap_drain *drain, struct lap_drain_tools *tools, uint64_t time_ns);

/*
 * A copy of the arena without its rings, as a file in memory for the caller to close. -1 if it has
 * not changed since the last call, or cannot be made.
 */
int lap_drain_copy_state(struct lap_drain *drain);

/* The next copy counts as changed. */
void lap_drain_forget_state(struct lap_drain *drain);

#endif
