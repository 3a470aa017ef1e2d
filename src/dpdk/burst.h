/* The data path: one event for each packet of a burst. */
#ifndef LAP_DPDK_BURST_H
#define LAP_DPDK_BURST_H

#include <lastlap/dpdk.h>

enum lap_direction {
    LAP_RX,
    LAP_TX
};

struct lap_burst_source {
    enum lap_direction direction;
    uint16_t port, queue;
    uint32_t head_flags; /* 0, or from LAP_KEEP_HEAD_OF(). */
};

/* count is not 0. */
void lap_burst_record(const struct lap_burst_source *source, struct rte_mbuf *const *packets,
                      size_t count);

#endif
