/* The data path: a burst becomes one record of arena/burst.h, or a few. */
#ifndef LAP_DPDK_BURST_H
#define LAP_DPDK_BURST_H

#include "dpdk/filter.h"

#include <lastlap/dpdk.h>

enum lap_direction {
    LAP_RX,
    LAP_TX
};

struct lap_burst_source {
    enum lap_direction direction;
    uint16_t port, queue;
    uint32_t head_flags; /* 0, or from LAP_KEEP_HEAD_OF(). */

    /* Of the packets that pass the filter, one in `sample` is kept whole. With 0 none is. */
    const struct lap_packet_filter *filter;
    uint32_t sample, passed;
};

/* The records of a burst that is being sent, in which its outcome is still to be noted. */
struct lap_offer {
    size_t count;
    struct lap_offer_part {
        struct lap_burst_header *header;
        uint64_t identity; /* Its first bytes, which change if the ring overwrites it. */
        uint16_t first, count;
    } parts[64];
};

/* count is not 0. `offer` may be NULL, and must otherwise start with a count of 0. */
void lap_burst_record(struct lap_burst_source *source, struct rte_mbuf *const *packets,
                      size_t count, struct lap_offer *offer);

/* Notes that the driver has taken the first `sent` packets. It may be called again with more. */
void lap_burst_settle(const struct lap_offer *offer, size_t sent);

#endif
