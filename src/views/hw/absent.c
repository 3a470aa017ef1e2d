/* What stands in for these views in a build that cannot decode hardware trace. */
#include "hw/hw.h"
#include "views/hw/export.h"
#include "views/hw/flow.h"
#include "views/hw/packets.h"

int lap_hw_show_packets(const struct lap_hw_recording *recording,
                        const struct lap_packet_options *options, struct lap_out *out,
                        struct lap_error *err)
{
    (void)recording, (void)options, (void)out;
    return lap_fail_no_hw(err);
}

int lap_hw_show_flow(const struct lap_hw_recording *recording,
                     const struct lap_flow_options *options, struct lap_out *out,
                     struct lap_error *err)
{
    (void)recording, (void)options, (void)out;
    return lap_fail_no_hw(err);
}

int lap_hw_export_lldb(const struct lap_hw_recording *recording,
                       const struct lap_symbol_paths *paths, struct lap_problems *problems,
                       const char *folder, struct lap_error *err)
{
    (void)recording, (void)paths, (void)problems, (void)folder;
    return lap_fail_no_hw(err);
}

int lap_hw_export_perf(const struct lap_hw_recording *recording,
                       const struct lap_symbol_paths *paths, struct lap_problems *problems, int fd,
                       struct lap_error *err)
{
    (void)recording, (void)paths, (void)problems, (void)fd;
    return lap_fail_no_hw(err);
}
