/*
 * DPDK's trace buffers, described as data. The adapter leaves this in the arena's annex, so that a
 * dump can take in DPDK's events without running any of DPDK's code, or in another process.
 */
#ifndef LAP_DUMP_DPDK_ANNEX_H
#define LAP_DUMP_DPDK_ANNEX_H

#include "arena/check.h"

/* DPDK's private `struct trace`, from its member `mode` on, as it has been since 21.11. */
struct __attribute__((packed)) lap_dpdk_registry {
    uint32_t discards; /* When a buffer is full, instead of wrapping. */
    uint8_t uuid[16];
    uint32_t buffer_size;
    uint64_t arguments[2];
    uint32_t class_count;
    uint32_t buffer_count;
    uint64_t buffers; /* The address of as many struct lap_dpdk_slot. */
    uint64_t start_seconds, start_nanoseconds;
    uint64_t start_counter;
};

struct lap_dpdk_slot {
    uint64_t buffer;
    uint32_t area;
};

/*
 * One thread's buffer: DPDK's `struct __rte_trace_header`. Events follow, each aligned to 8 bytes
 * and starting with id << 48 | the counter's low bits. One that would not fit goes at the start.
 */
struct lap_dpdk_buffer {
    uint32_t offset; /* Of the end of the newest event, which may be half written. */
    uint32_t size;
    uint32_t magic;
    uint8_t uuid[16];
    uint32_t lcore;
    char thread_name[32];
};

/* How to find each thread's id and buffer in the C library's lists. All zero if that is unknown. */
struct lap_dpdk_threads {
    uint64_t lists[2];          /* The heads of circular lists, whose first word is `next`. */
    int64_t to_tid, to_pointer; /* From a node to an int32_t, and to the address of its buffer. */
};

/* An event is transcoded by a run of steps. */
struct lap_dpdk_step {
    uint16_t type;  /* LAP_FIELD_*_; or 0, which begins the event's record, or an extra's. */
    uint16_t value; /* How many of DPDK's bytes the field takes; or the record's schema. */
};

struct lap_dpdk_class {
    uint16_t size; /* With the header; 0 if no event has this id. */
    uint16_t first_step, step_count;
};

enum {
    LAP_DPDK_MAX_CLASSES = 2048,
    LAP_DPDK_MAX_STEPS = 13000,
    LAP_DPDK_MAX_FIELD = 64, /* Bytes. */
    LAP_DPDK_HEADER = 8,
};

struct lap_dpdk_annex {
    _Atomic uint32_t check; /* Of all that follows; stored last. 0: there is no DPDK. */
    uint32_t step_count;
    uint64_t registry; /* Its address. */
    uint8_t uuid[16];
    struct lap_dpdk_threads threads;
    /* DPDK's counter; zero if it is the arena's. */
    struct lap_instant instant;
    uint64_t ns_per_tick;
    struct lap_dpdk_class classes[LAP_DPDK_MAX_CLASSES];
    struct lap_dpdk_step steps[LAP_DPDK_MAX_STEPS];
};

_Static_assert(sizeof(struct lap_dpdk_annex) <= LAP_ANNEX_SIZE, "it fits");

static inline uint32_t lap_dpdk_annex_check(const struct lap_dpdk_annex *annex)
{
    return LAP_CHECK_MEMBERS(annex, step_count, sizeof *annex);
}

#endif
