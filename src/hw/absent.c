/* What stands in for the readers and decoders in a build without their libraries. */
#include "hw/hw.h"

int lap_hw_recording_open(const char *path, const char *label, struct lap_problems *problems,
                          struct lap_hw_recording *out, struct lap_error *err)
{
    (void)problems;
    *out = (struct lap_hw_recording){0};
    return lap_fail_in(err, label ? label : path, lap_fail_no_hw(err));
}

int lap_hw_sources_open(const char *path, const struct lap_hw_source_options *options,
                        lap_source_list *sources, const struct lap_trace **trace,
                        struct lap_error *err)
{
    (void)sources, (void)trace;
    return lap_fail_in(err, options->label ? options->label : path, lap_fail_no_hw(err));
}
