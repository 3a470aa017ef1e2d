/* Read twice, as DPDK wants: once to record, and once to register. */
#include "contender.h"

#include <rte_trace_point.h>

typedef struct packet packet_t;

/* clang-format off */
RTE_TRACE_POINT(bench_trace, RTE_TRACE_POINT_ARGS(uint64_t a, uint32_t b, void *p),
                rte_trace_point_emit_u64(a); rte_trace_point_emit_u32(b);
                rte_trace_point_emit_ptr(p);)

/* DPDK 22.11 has no macro for a block of bytes; this is what its others expand to. */
RTE_TRACE_POINT(bench_copy, RTE_TRACE_POINT_ARGS(const packet_t *packet),
                __rte_trace_point_emit((*packet), packet_t);)
/* clang-format on */
