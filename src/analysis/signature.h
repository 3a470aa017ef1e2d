/* What the dumps of one bug share, across address randomisation, machines and rebuilds. */
#ifndef LAP_ANALYSIS_SIGNATURE_H
#define LAP_ANALYSIS_SIGNATURE_H

#include "analysis/diagnosis.h"

#define LAP_SIGNATURE_FRAMES 5

/* It holds no address, line, path or program name wherever functions have names. */
struct lap_signature {
    uint64_t hash;
    const char *title;
    const char *frames[LAP_SIGNATURE_FRAMES];
    size_t frame_count;
    bool unnamed; /* A frame is an offset in a module, which another build will not share. */
};

/* The cause may be NULL. Strings go into the pool. False when out of memory. */
bool lap_signature_make(struct lap_pool *pool, const struct lap_process *process,
                        const struct lap_cause *cause, const struct lap_stack *stack,
                        struct lap_signature *out);

/* The same for a dump's first cause. It unwinds into *stack, as lap_stack_build() does. */
int lap_signature_of(struct lap_symbols *symbols, const struct lap_process *process,
                     struct lap_pool *pool, struct lap_stack *stack, struct lap_signature *out,
                     struct lap_error *err);

#endif
