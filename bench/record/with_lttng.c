#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#define _LGPL_SOURCE /* Its fastest form: the read lock inline. */
#include "contender.h"
#include "lttng_points.h"

static void trace(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        lttng_ust_tracepoint(bench, trace, i, count, &packets[i % PACKETS]);
}

const struct contender *lttng_contenders(void)
{
    static const struct contender all[] = {{"lttng", trace}, {NULL, NULL}};

    return lttng_ust_tracepoint_enabled(bench, trace) ? all : NULL;
}
