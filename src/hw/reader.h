/* Gives the steps of some stretches, one stretch after another, from whichever kind of trace. */
#ifndef LAP_HW_READER_H
#define LAP_HW_READER_H

#include "hw/decoder.h"

#define LAP_HW_READER_LANES 8

/* A decoder in the middle of a unit. It is kept, because a later stretch is often in that unit. */
struct lap_hw_lane {
    struct lap_hw_decoder *decoder;
    const struct lap_hw_stretch
        *reached; /* No step of this stretch or a later one has been used. */
    bool has_step;
    struct lap_hw_step step;
};

/* How often each kind of gap was met. */
struct lap_hw_gaps {
    uint64_t count[LAP_GAP_KINDS];
};

/* Set the first two members and zero the rest. One thread at a time. */
struct lap_hw_reader {
    const struct lap_hw_plan *plan;
    struct lap_hw_sites *sites; /* Says whether memory ran out. */

    const struct lap_hw_stretch *const *next;
    size_t left;
    const struct lap_hw_stretch *stretch;
    struct lap_hw_lane *lane; /* NULL between stretches. */
    struct lap_hw_step loss;  /* The gap after a stretch. */
    struct lap_hw_lane lanes[LAP_HW_READER_LANES];
};

void lap_hw_reader_start(struct lap_hw_reader *reader,
                         const struct lap_hw_stretch *const *stretches, size_t count);

/* NULL at the end. The step lives until the next call. */
const struct lap_hw_step *lap_hw_reader_next(struct lap_hw_reader *reader);
void lap_hw_reader_free(struct lap_hw_reader *reader);

void lap_hw_gaps_add(struct lap_hw_gaps *sum, const struct lap_hw_gaps *more);

/* One problem for each kind. Bad packets and code that does not fit are damage. */
void lap_hw_gaps_report(const struct lap_hw_gaps *gaps, const struct lap_hw_plan *plan);

#endif
