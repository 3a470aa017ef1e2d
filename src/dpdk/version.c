#include "dpdk/version.h"

#include "dpdk/functions.h"

#include <stdlib.h>
#include <string.h>

/* 2211 for "DPDK 22.11.4". A vendor may have changed the first word. */
static unsigned long running_release(void)
{
    const char *number = lap_dpdk.rte_version ? strrchr(lap_dpdk.rte_version(), ' ') : NULL;
    char *rest;
    unsigned long year = strtoul(number ? number : "", &rest, 10);

    return *rest == '.' ? year * 100 + strtoul(rest + 1, NULL, 10) : 0;
}

bool lap_dpdk_release_is_known(void)
{
    unsigned long release = running_release();

    return release >= 2111 && release <= 2607;
}

bool lap_dpdk_layout_is_known(void)
{
    return lap_dpdk_release_is_known() && lap_dpdk.rte_trace_metadata_dump &&
           lap_dpdk.rte_trace_mode_get;
}

/* Each November's release starts a new one. */
static unsigned long abi_of(unsigned long release)
{
    return release / 100 + (release % 100 >= 11);
}

bool lap_dpdk_abi_matches(void)
{
    return abi_of(running_release()) == abi_of(RTE_VER_YEAR * 100 + RTE_VER_MONTH);
}
