#ifndef LAP_TESTS_CTF_DPDK_POINTS_H
#define LAP_TESTS_CTF_DPDK_POINTS_H

#include <rte_trace_point.h>

/* clang-format off */
RTE_TRACE_POINT(net_packet,
    RTE_TRACE_POINT_ARGS(uint64_t sequence, uint32_t size, const void *buffer),
    rte_trace_point_emit_u64(sequence);
    rte_trace_point_emit_u32(size);
    rte_trace_point_emit_ptr(buffer);
)

RTE_TRACE_POINT(net_peer, RTE_TRACE_POINT_ARGS(uint32_t port, const char *name),
    rte_trace_point_emit_u32(port);
    rte_trace_point_emit_string(name);
)
/* clang-format on */

#endif
