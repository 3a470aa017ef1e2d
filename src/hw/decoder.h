/* What the decoders of Intel PT and of CoreSight have in common: from a unit to its steps. */
#ifndef LAP_HW_DECODER_H
#define LAP_HW_DECODER_H

#include "hw/plan.h"
#include "hw/sites.h"

/* A build may have either decoder, or both. */
#define lap_fail_no_decoder(err, kind)                                                             \
    lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "this build cannot decode %s",                   \
             (kind) == LAP_HW_CORESIGHT ? "CoreSight: it needs libopencsd-dev"                     \
                                        : "Intel PT: it needs libipt-dev and libzydis-dev")

struct lap_hw_decoder {
    /* 0, or LAP_NO_MEMORY. */
    int (*start)(struct lap_hw_decoder *self, const struct lap_hw_unit *unit);

    /* False at the unit's end. Bad trace is a gap. What the step points to lives until the next. */
    bool (*next)(struct lap_hw_decoder *self, struct lap_hw_step *step);
    void (*close)(struct lap_hw_decoder *self);
};

/* NULL when out of memory. */
struct lap_hw_decoder *lap_pt_decoder_new(const struct lap_hw_plan *plan,
                                          struct lap_hw_sites *sites);
struct lap_hw_decoder *lap_etm_decoder_new(const struct lap_hw_plan *plan,
                                           struct lap_hw_sites *sites);

/* The unit's stretch, from `current` on, that is under way once so many marks have been passed. */
static inline const struct lap_hw_stretch *lap_hw_stretch_at(const struct lap_hw_unit *unit,
                                                             const struct lap_hw_stretch *current,
                                                             uint64_t marks)
{
    while (current + 1 < unit->stretches + unit->stretch_count && current[1].mark <= marks)
        current++;
    return current;
}

#endif
