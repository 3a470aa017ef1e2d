/*
 * Splits buffers by AUX record.
 *
 * One AUXTRACE buffer may hold several unrelated stretches of trace, one for each PERF_RECORD_AUX.
 * Decoded as one they give errors at the seams.
 */
#ifndef LAP_HW_FRAGMENTS_H
#define LAP_HW_FRAGMENTS_H

#include "hw/recording.h"

struct lap_hw_fragment {
    const struct lap_hw_buffer *buffer;
    const struct lap_hw_aux *aux; /* NULL: no record describes the buffer, and this is all of it. */
    const uint8_t *data;
    size_t size;
    uint64_t offset; /* In the AUX stream. */
    uint64_t flags;
};

/* In the order of their buffers, and within each by offset. */
typedef LAP_VEC(struct lap_hw_fragment) lap_hw_fragments;

/* In O(n log n). A record that fits no buffer gets a warning. The caller frees *out. */
int lap_hw_split(const struct lap_hw_recording *recording, struct lap_problems *problems,
                 lap_hw_fragments *out, struct lap_error *err);

/* One fragment for each buffer. */
int lap_hw_leave_whole(const struct lap_hw_recording *recording, lap_hw_fragments *out,
                       struct lap_error *err);

static inline void lap_hw_fragments_free(lap_hw_fragments *fragments)
{
    LAP_VEC_FREE(fragments);
}

/* The CPU that wrote it last, or LAP_UNKNOWN. */
static inline int32_t lap_hw_fragment_cpu(const struct lap_hw_fragment *fragment)
{
    return fragment->buffer->cpu == LAP_UNKNOWN && fragment->aux ? fragment->aux->cpu
                                                                 : fragment->buffer->cpu;
}

/*
 * An event that follows a task stops, and writes an AUX record, whenever the task leaves its CPU.
 */
static inline bool lap_hw_fragment_follows_task(const struct lap_hw_fragment *fragment)
{
    return fragment->aux && fragment->buffer->tid != LAP_UNKNOWN;
}

#endif
