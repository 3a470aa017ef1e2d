/* DPDK's functions, wherever the program has them. One that it lacks is NULL. */
#ifndef LAP_DPDK_FUNCTIONS_H
#define LAP_DPDK_FUNCTIONS_H

#include "dpdk/names.h"

#include <lastlap/dpdk.h>

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_eventdev.h>
#include <rte_malloc.h>
#include <rte_trace.h>
#include <rte_version.h>

#define LAP_DPDK_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */

struct lap_dpdk_functions {
    LAP_DPDK_USED(LAP_DPDK_MEMBER)
};

extern struct lap_dpdk_functions lap_dpdk;

/*
 * Whether the loader found DPDK. If not, it is hidden in the program, and neither its thread-local
 * variables nor any function beyond these may be used.
 */
bool lap_dpdk_is_exported(void);

/*
 * For the preloaded library, before anything else: supplies what the loader did not find. Returns
 * whether DPDK's own trace can be read.
 */
LAP_API bool lap_dpdk_bind_(void *(*find)(const char *name));

#endif
