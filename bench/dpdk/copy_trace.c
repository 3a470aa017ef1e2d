#include <rte_trace_point_register.h>

#include "copy_trace.h"

RTE_TRACE_POINT_REGISTER(bench_trace_packet, bench.packet)
