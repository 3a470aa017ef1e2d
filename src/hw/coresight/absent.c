/* What stands in for the CoreSight decoder in a build without OpenCSD. */
#include "hw/decoder.h"

int lap_etm_plan(struct lap_hw_plan *plan, struct lap_error *err)
{
    return lap_fail_no_decoder(err, plan->recording->kind);
}

struct lap_hw_decoder *lap_etm_decoder_new(const struct lap_hw_plan *plan,
                                           struct lap_hw_sites *sites)
{
    (void)plan, (void)sites;
    return NULL;
}
