/* Intel PT as one stream for each thread or CPU, and the context switches that go with a CPU's. */
#ifndef LAP_HW_STREAMS_H
#define LAP_HW_STREAMS_H

#include "base/out.h"
#include "hw/fragments.h"

#define LAP_PT_PSB_SIZE 16

struct lap_pt_piece {
    const struct lap_hw_fragment *fragment;
    const uint8_t *data; /* Without padding, or what an earlier snapshot already had. */
    size_t size;
    bool continues; /* It follows the piece before it with nothing lost. */
};

struct lap_pt_stream {
    int32_t cpu, tid; /* One of them is LAP_UNKNOWN. */
    const struct lap_pt_piece *pieces;
    size_t piece_count;
    const struct lap_hw_switch *switches; /* In time order. */
    size_t switch_count;
};

struct lap_pt_streams {
    LAP_VEC(struct lap_pt_stream) list; /* Threads by their id, and then CPUs. */
    lap_hw_fragments fragments;
    LAP_VEC(struct lap_pt_piece) pieces;
    LAP_VEC(struct lap_hw_switch) switches;
};

/* *out starts zeroed, and the caller frees it, also after a failure. */
int lap_pt_streams_make(const struct lap_hw_recording *recording, struct lap_problems *problems,
                        struct lap_pt_streams *out, struct lap_error *err);
void lap_pt_streams_free(struct lap_pt_streams *streams);

/* The two files, or kinds of binary data, that LLDB takes. */
void lap_pt_stream_write_trace(const struct lap_pt_stream *stream, struct lap_out *out);
void lap_pt_stream_write_switches(const struct lap_pt_stream *stream, struct lap_out *out);

/* The offset of the first synchronisation point at or after `from`; `size` if there is none. */
size_t lap_pt_find_psb(const uint8_t *data, size_t size, size_t from);

#endif
