/* A DPDK tracepoint that copies a whole packet. DPDK has no emitter for so many bytes. */
#ifndef LAP_BENCH_DPDK_COPY_TRACE_H
#define LAP_BENCH_DPDK_COPY_TRACE_H

#include <rte_trace_point.h>

#include <string.h>

struct frame {
    uint8_t bytes[1500];
};

#ifdef _RTE_TRACE_POINT_REGISTER_H_
#define EMIT_FRAME(frame)                                                                          \
    ((void)sizeof(*(frame)),                                                                       \
     __rte_trace_point_emit_field(sizeof(*(frame)), "bytes[1500]", "uint8_t"))
#else
#define EMIT_FRAME(frame) memcpy(mem, frame, sizeof(*(frame)))
#endif

RTE_TRACE_POINT(bench_trace_packet, RTE_TRACE_POINT_ARGS(const struct frame *frame),
                EMIT_FRAME(frame);)

#endif
