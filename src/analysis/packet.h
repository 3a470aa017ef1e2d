/* Events about a network packet, which name its frame and perhaps its mbuf. */
#ifndef LAP_ANALYSIS_PACKET_H
#define LAP_ANALYSIS_PACKET_H

#include "analysis/buffer.h"

/* The frame that this extent of an event is, or is the mbuf of; else NULL. */
const struct lap_extent *lap_packet_frame_of(const lap_extents *extents,
                                             const struct lap_extent *extent);

enum {
    LAP_PACKET_SUMMARY_SIZE = 192
};

/* Its headers in one line, as far as they are known: "10.0.0.1:53 > 10.0.0.2:999 UDP, ttl 1". */
void lap_packet_summarise(const struct lap_reference *frame, char out[LAP_PACKET_SUMMARY_SIZE]);

#endif
