/* The samples of a perf.data that has no hardware trace, as a source of events. */
#ifndef LAP_HW_PERF_SAMPLES_H
#define LAP_HW_PERF_SAMPLES_H

#include "base/cursor.h"
#include "hw/hw.h"

/* The members of a PERF_RECORD_SAMPLE up to its user stack. Those that it lacks are 0 or unknown.
 */
struct lap_perf_sample_fields {
    uint64_t ip, time, address, period;
    int32_t pid, tid, cpu;
    struct lap_cursor callchain, raw, branches;
    struct lap_cursor registers, stack; /* Of 64-bit user code. */
};

/* False if the record is too short. */
bool lap_perf_sample_parse(const struct lap_perf_event *event, struct lap_cursor *body,
                           struct lap_perf_sample_fields *out);

/* Takes the recording and leaves it zeroed. *trace lives as long as the source. */
int lap_perf_samples_open(struct lap_hw_recording *recording,
                          const struct lap_hw_source_options *options, lap_source_list *sources,
                          const struct lap_trace **trace, struct lap_error *err);

#endif
