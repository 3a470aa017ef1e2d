/* A sample's call chain, from whichever of perf's three ways recorded it. */
#ifndef LAP_HW_PERF_CALL_CHAIN_H
#define LAP_HW_PERF_CALL_CHAIN_H

#include "hw/perf/samples.h"
#include "hw/sites.h"
#include "symbols/unwind.h"

struct lap_perf_frame {
    uint64_t address;
    bool after_call; /* It is named by the byte before, which may be another function's. */
};

/* Start with it zeroed. */
struct lap_perf_call_chain {
    LAP_VEC(struct lap_perf_frame) frames; /* Innermost first. */
    struct lap_unwound unwound;
};

/* Replaces the frames. False when out of memory. No other thread may be using the sites' image. */
bool lap_perf_call_chain_read(struct lap_perf_call_chain *chain, const struct lap_perf_event *event,
                              const struct lap_perf_sample_fields *sample, enum lap_arch arch,
                              struct lap_hw_sites *sites);
void lap_perf_call_chain_free(struct lap_perf_call_chain *chain);

#endif
