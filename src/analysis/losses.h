/* What the record lacks. */
#ifndef LAP_ANALYSIS_LOSSES_H
#define LAP_ANALYSIS_LOSSES_H

#include "analysis/report.h"

/* The part's state. */
struct lap_loss_sums {
    LAP_VEC(struct lap_loss) sums; /* By thread, kind and reason. */
    struct lap_map places;         /* In `sums`, plus one, by a hash of those. */
};

extern const struct lap_analysis lap_losses_analysis;

#endif
