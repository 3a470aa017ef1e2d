/*
 * What `run --kernel` keeps beside ftrace's events, in an option of the trace.dat: stacks, page
 * faults, throttling and ids. docs/kernel.md has the layout.
 */
#ifndef LAP_KERNEL_SAMPLES_H
#define LAP_KERNEL_SAMPLES_H

#include "base/out.h"
#include "kernel/decoder.h"
#include "timeline/source.h"

enum lap_sample_kind {
    LAP_SAMPLE_STACK, /* Belongs to the event with the same time, CPU and tid. */
    LAP_SAMPLE_MINOR_FAULT,
    LAP_SAMPLE_MAJOR_FAULT,
    LAP_SAMPLE_FAULTS_MISSED,
    LAP_SAMPLE_THROTTLED,
    LAP_SAMPLE_INNER_ID, /* `ns` is the tid in the process's own namespace. */
};

struct lap_sample_record {
    enum lap_sample_kind kind;
    int64_t time_ns;
    int32_t pid, tid, cpu;
    struct lap_sample sample;
};

void lap_sample_write(struct lap_out *out, const struct lap_sample_record *record);

/*
 * Wraps the source of a decoder's events in one that adds the samples. `option` must outlive it,
 * and offset_ns is added to the times in it. The trace gets its outer ids.
 */
int lap_samples_add(struct lap_cursor option, uint64_t offset_ns, struct lap_decoder *decoder,
                    struct lap_source **source, struct lap_error *err);

#endif
