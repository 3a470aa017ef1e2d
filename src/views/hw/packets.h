/*
 * Hardware trace as packets, fragment by fragment. Packets are worded as `perf report -D` has them.
 */
#ifndef LAP_VIEWS_HW_PACKETS_H
#define LAP_VIEWS_HW_PACKETS_H

#include "base/out.h"
#include "hw/fragments.h"

struct lap_packet_options {
    bool json;     /* Only count the packets. */
    bool no_split; /* Take each buffer as one fragment. */
    struct lap_problems *problems;
};

int lap_hw_show_packets(const struct lap_hw_recording *recording,
                        const struct lap_packet_options *options, struct lap_out *out,
                        struct lap_error *err);

struct lap_packet_count {
    uint64_t packets; /* The bad ones too. */
    uint64_t errors;
    uint64_t first_error; /* Its index in the AUX stream. */
};

static inline void lap_packet_count_error(struct lap_packet_count *count, uint64_t index)
{
    if (!count->errors++)
        count->first_error = index;
}

/* For lap_hw_show_packets(). `out` is NULL to count only. */
int lap_pt_list_packets(const struct lap_hw_recording *recording,
                        const struct lap_hw_fragment *fragment, struct lap_out *out,
                        struct lap_packet_count *count, struct lap_error *err);

/* The same. *kept starts as NULL, and saves building OpenCSD's decoders for each fragment. */
struct lap_etm_lister;
int lap_etm_list_packets(struct lap_etm_lister **kept, const struct lap_hw_recording *recording,
                         const struct lap_hw_fragment *fragment, struct lap_out *out,
                         struct lap_packet_count *count, struct lap_error *err);
void lap_etm_lister_close(struct lap_etm_lister *lister);

#endif
