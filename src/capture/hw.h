/* How `lastlap run --hw` uses the collector, which its self-test does in the same way. */
#ifndef LAP_CAPTURE_HW_H
#define LAP_CAPTURE_HW_H

#include "capture/capture.h"
#include "capture/perf/collector.h"

struct lap_collector_request lap_hw_capture_request(const struct lap_hw_capture_options *options,
                                                    const struct lap_pmu *pmu);

#define LAP_HW_FAILED_START                                                                        \
    "the kernel could not start a trace unit: another program may be using its sink, or dmesg "    \
    "may name an erratum of TRBE"

#endif
