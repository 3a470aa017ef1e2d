/* lttng_workload COUNT: the workload, traced by LTTng-UST. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_points.h"

#include "workload.h"

#include <stdlib.h>

static void trace_packet(uint64_t sequence, uint32_t size, const void *buffer)
{
    lttng_ust_tracepoint(net, packet, sequence, size, buffer);
}

static void trace_peer(uint32_t port, const char *name)
{
    lttng_ust_tracepoint(net, peer, port, name);
}

int main(int argc, char **argv)
{
    return argc != 2 || run_workload_twice(strtoull(argv[1], NULL, 10));
}
