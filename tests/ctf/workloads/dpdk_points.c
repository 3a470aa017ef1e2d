/* DPDK registers tracepoints by compiling their header a second time, in a file of its own. */
#include <rte_trace_point_register.h>

#include "dpdk_points.h"

RTE_TRACE_POINT_REGISTER(net_packet, net.packet)
RTE_TRACE_POINT_REGISTER(net_peer, net.peer)
