/*
 * Learning what a driver has sent. DPDK's callbacks come before the driver, so a function of ours
 * takes the driver's place in this process's rte_eth_fp_ops. It records the burst, calls the
 * driver, and notes the outcome in the record.
 */
#ifndef LAP_DPDK_TRANSMIT_H
#define LAP_DPDK_TRANSMIT_H

#include "dpdk/burst.h"

/* Before a port gets its callbacks. */
void lap_transmit_prepare(uint16_t port);

/* For a tx callback. If the outcome cannot be learnt, the burst is recorded now, as offered. */
void lap_transmit_expect(struct lap_burst_source *source, struct rte_mbuf *const *packets,
                         size_t count);

/* Gives the driver its place back. */
void lap_transmit_release(uint16_t port);

#endif
