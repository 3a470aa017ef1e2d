/* Copies what a collector holds into a recording, with its times on CLOCK_MONOTONIC. */
#ifndef LAP_CAPTURE_PERF_SNAPSHOT_H
#define LAP_CAPTURE_PERF_SNAPSHOT_H

#include "capture/perf/collector.h"
#include "hw/recording.h"

/*
 * The collector is paused, and *out is empty; the caller frees it, also after a failure. It gets
 * one buffer, which may be empty, for each CPU and for each traced thread among `threads`.
 */
int lap_collector_snapshot(struct lap_collector *collector, const lap_id_list *threads,
                           struct lap_hw_recording *out, struct lap_error *err);

#endif
