#include <rte_trace_point_register.h>

#include "dpdk_points.h"

RTE_TRACE_POINT_REGISTER(bench_trace, bench.trace)
RTE_TRACE_POINT_REGISTER(bench_copy, bench.copy)
