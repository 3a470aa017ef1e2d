#include "dpdk_points.h"

#include <rte_eal.h>
#include <rte_string_fns.h>
#include <rte_trace.h>

static void trace(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        bench_trace(i, count, &packets[i % PACKETS]);
}

static void copy(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        bench_copy(&packets[i % PACKETS]);
}

const struct contender *dpdk_contenders(void)
{
    static const struct contender all[] = {{"dpdk", trace}, {"dpdk_copy", copy}, {NULL, NULL}};
    static char options[] =
        "bench --no-huge --no-pci --no-telemetry --no-shconf -m 64 --lcores=0@0 "
        "--log-level=*:error --trace=bench --trace-bufsz=1M --trace-mode=overwrite";
    char *words[16];
    int count = rte_strsplit(options, sizeof options, words, RTE_DIM(words), ' ');

    return rte_eal_init(count, words) >= 0 && rte_trace_point_is_enabled(&__bench_trace) ? all
                                                                                         : NULL;
}
