/* pcap filter expressions. libpcap is loaded only when there is one. */
#ifndef LAP_DPDK_FILTER_H
#define LAP_DPDK_FILTER_H

#include "base/parse.h"

enum {
    LAP_FILTER_FAULT_SIZE = 256
};

struct lap_packet_filter;

/*
 * For one thread at a time. The filter lasts for ever, since a queue may still be using it when its
 * options are replaced; equal expressions share one. NULL, with the reason in `fault`, if it fails.
 */
const struct lap_packet_filter *lap_packet_filter_get(struct lap_text expression,
                                                      char fault[LAP_FILTER_FAULT_SIZE]);

/* `data` has the first `size` bytes of an Ethernet frame of that length. */
bool lap_packet_filter_passes(const struct lap_packet_filter *filter, const void *data,
                              unsigned size, unsigned length);

#endif
