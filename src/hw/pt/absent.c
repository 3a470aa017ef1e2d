/* What stands in for the Intel PT decoder in a build without its libraries. */
#include "hw/decoder.h"

int lap_pt_plan(struct lap_hw_plan *plan, struct lap_error *err)
{
    return lap_fail_no_decoder(err, plan->recording->kind);
}

struct lap_hw_decoder *lap_pt_decoder_new(const struct lap_hw_plan *plan,
                                          struct lap_hw_sites *sites)
{
    (void)plan, (void)sites;
    return NULL;
}

bool lap_pt_knows_errata(const struct lap_hw_recording *recording)
{
    (void)recording;
    return false;
}

bool lap_pt_has_timestamps(const struct lap_hw_recording *recording)
{
    (void)recording;
    return false;
}
