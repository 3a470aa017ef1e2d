/*
 * Retention: holding a reference count on every segment of a queue's last packets, so that their
 * buffers are not reused. It takes mbufs from the program, so together
 * the queues of a pool never hold more than half of it, nor what its caches and descriptors need.
 */
#ifndef LAP_DPDK_RETENTION_H
#define LAP_DPDK_RETENTION_H

#include <lastlap/dpdk.h>

struct lap_retention;

/* These are for one thread at a time, while the queue is not polled. */

/* Whether `options` would be safe for the port. Says why not, and returns -errno. */
int lap_retention_check(uint16_t port, const struct lap_dpdk_options *options);

/* After a check that passed: how many queues receive. */
uint16_t lap_retention_queues(uint16_t port);

/* After a check that passed. NULL when out of memory. */
struct lap_retention *lap_retention_open(uint16_t port, uint16_t queue,
                                         const struct lap_dpdk_options *options);
void lap_retention_close(struct lap_retention *retention);

/* If the port would free packets that are held, has every queue let go and hold no more. */
void lap_retention_yield_to(uint16_t port);

/* For the thread that polls the queue; count may be 0. */
void lap_retention_hold(struct lap_retention *retention, struct rte_mbuf *const *packets,
                        size_t count);

#endif
