#include "dpdk/functions.h"

#include "dpdk/version.h"

#define PRAGMA(text) _Pragma(#text)
#define MAKE_WEAK(name) PRAGMA(weak name)
LAP_DPDK_USED(MAKE_WEAK)

#define ADDRESS_OF(name) &(name),
struct lap_dpdk_functions lap_dpdk = {LAP_DPDK_USED(ADDRESS_OF)};

bool lap_dpdk_is_exported(void)
{
    return rte_version != NULL;
}

bool lap_dpdk_bind_(void *(*find)(const char *name))
{
#define SUPPLY(name)                                                                               \
    lap_dpdk.name = lap_dpdk.name ? lap_dpdk.name : (__typeof__(name) *)find(#name);
    LAP_DPDK_USED(SUPPLY)
    return lap_dpdk_layout_is_known();
}
