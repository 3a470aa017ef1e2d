/* dpdk_workload EAL-OPTION... -- COUNT: the workload, traced by DPDK on each of its lcores. */
#include "dpdk_points.h"
#include "workload.h"

#include <rte_eal.h>
#include <rte_launch.h>
#include <rte_lcore.h>

#include <stdlib.h>

static void trace_packet(uint64_t sequence, uint32_t size, const void *buffer)
{
    net_packet(sequence, size, buffer);
}

static void trace_peer(uint32_t port, const char *name)
{
    net_peer(port, name);
}

static int work(void *count)
{
    run_workload(*(uint64_t *)count);
    return 0;
}

int main(int argc, char **argv)
{
    uint64_t count = strtoull(argv[argc - 1], NULL, 10) / 2;

    if (rte_eal_init(argc, argv) < 0 || rte_lcore_count() != 2)
        return 1;
    rte_eal_mp_remote_launch(work, &count, CALL_MAIN);
    rte_eal_mp_wait_lcore();
    /* This saves the trace. */
    return rte_eal_cleanup() < 0;
}
