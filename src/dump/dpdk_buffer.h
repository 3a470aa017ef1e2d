/*
 * Finding the events in a copy of one of DPDK's trace buffers.
 *
 * After a wrap, what follows the newest event is the rest of the lap before, but nothing says where
 * its first whole event starts, and a field can look like a header. The true start is within one
 * event's length, though. So every start there that leads to the point of the wrap, by known ids
 * and rising times, is followed, and events count from where all of those agree.
 */
#ifndef LAP_DUMP_DPDK_BUFFER_H
#define LAP_DUMP_DPDK_BUFFER_H

#include "dump/dpdk_annex.h"

#define LAP_DPDK_TIME_MASK ((UINT64_C(1) << 48) - 1)

struct lap_dpdk_copy {
    const struct lap_dpdk_annex *annex;
    const unsigned char *bytes;
    size_t size;
    size_t newest_end;    /* DPDK's offset before the copy was taken. */
    size_t older_start;   /* And after it. */
    uint64_t first_count; /* No event has a lower counter. */
    unsigned char *marks; /* Zeroed working memory: size / 8 + 1 bytes. */
};

struct lap_dpdk_event {
    const struct lap_dpdk_class *class;
    uint64_t counter;
    size_t next;
};

/* False if no event can start there. */
bool lap_dpdk_event_at(const struct lap_dpdk_copy *copy, size_t position,
                       struct lap_dpdk_event *out);

/* Each is a run of whole events; start == end if it is empty. */
struct lap_dpdk_runs {
    struct lap_dpdk_run {
        size_t start, end;
    } older, newer, resumed;
    bool older_lost; /* There was a lap before, and it cannot be decoded with certainty. */
    bool newer_cut;  /* Something after `newer` cannot be decoded; `resumed` follows that. */
};

struct lap_dpdk_runs lap_dpdk_find_runs(const struct lap_dpdk_copy *copy);

/* The size of the largest event. */
size_t lap_dpdk_largest(const struct lap_dpdk_annex *annex);

#endif
