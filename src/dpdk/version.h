/*
 * The adapter is linked against no DPDK library, so that it can be loaded into a program that has
 * any release. What it may then do depends on which that is.
 */
#ifndef LAP_DPDK_VERSION_H
#define LAP_DPDK_VERSION_H

#include <stdbool.h>

#define LAP_DPDK_KNOWN_RELEASES "21.11 to 26.07"

bool lap_dpdk_release_is_known(void);

/* Whether it also has the functions by which its trace buffers are found. */
bool lap_dpdk_layout_is_known(void);

/* Whether the inline functions of the headers that the adapter was built with fit it. */
bool lap_dpdk_abi_matches(void);

#endif
