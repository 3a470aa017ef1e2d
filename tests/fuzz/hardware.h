/* Puts a hardware recording through the decoders, the views and the writer. */
#ifndef TESTS_FUZZ_HARDWARE_H
#define TESTS_FUZZ_HARDWARE_H

#include "views/hw/export.h"
#include "views/hw/flow.h"
#include "views/hw/packets.h"

#include <fcntl.h>

static inline void exercise(const struct lap_hw_recording *recording, size_t choice)
{
    LAP_AUTO_CLOSE int sink = open("/dev/null", O_WRONLY);
    LAP_SCOPED(lap_out_close) struct lap_out out = {0};
    struct lap_packet_options packets = {.json = choice & 1, .no_split = choice % 5 == 0};
    struct lap_flow_options flow = {choice % 3, choice & 1, .last = choice & 2 ? 9 : 0, .jobs = 1};

    if (lap_out_open(&out, sink, NULL) < 0)
        return;
    lap_hw_show_packets(recording, &packets, &out, NULL);
    lap_hw_show_flow(recording, &flow, &out, NULL);
    lap_hw_export_perf(recording, NULL, NULL, sink, NULL);
}

#endif
