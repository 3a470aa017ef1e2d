/* A chain of mbufs as one reference, whose pieces are the segments as they are at the event. */
#ifndef LAP_DPDK_CHAIN_H
#define LAP_DPDK_CHAIN_H

#include <lastlap/dpdk.h>

enum {
    LAP_CHAIN_MAX_SEGMENTS = 128,
    LAP_CHAIN_MAX_HEAD = 4080
};

/* The room that an encoded chain needs. */
#define LAP_CHAIN_SIZE(head) (18 + LAP_CHAIN_MAX_SEGMENTS * 12 + (head))

/* Whether the program's mbufs have their link to the next segment where our headers do. */
bool lap_chain_links_match(void);

/* Copies up to `size` bytes from the start of the packet, and returns their end. */
unsigned char *lap_chain_copy(unsigned char *to, const struct rte_mbuf *mbuf, size_t size);

/* The result may point into `room`. */
struct lap_value_ lap_chain_encode(const struct rte_mbuf *mbuf, uint32_t flags,
                                   unsigned char *room);

#endif
