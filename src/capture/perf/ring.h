/*
 * One perf event with its rings: records, and hardware trace in the AUX area.
 *
 * The record ring has two forms. With attr.write_backward the kernel overwrites the oldest records,
 * nobody needs to attend to it, and reading takes nothing away. Without, the kernel drops what does
 * not fit, and reading makes room. The AUX ring is always overwritten. Only the second form can
 * have one, because its place is set by writing to the first page.
 */
#ifndef LAP_CAPTURE_PERF_RING_H
#define LAP_CAPTURE_PERF_RING_H

#include "base/cursor.h"
#include "base/error.h"
#include "base/vec.h"

#include <linux/perf_event.h>
#include <sys/types.h>

typedef LAP_VEC(uint8_t) lap_perf_ring_bytes;

struct lap_perf_ring_request {
    struct perf_event_attr attr;
    pid_t pid; /* A thread, or -1 for all. With `cgroup`, a descriptor of a cgroup's folder. */
    int cpu;   /* -1: any. */
    bool cgroup;
    size_t records; /* The rings' sizes: 0 or a power of two. They are raised to a page. */
    size_t aux;
};

struct lap_perf_ring {
    struct perf_event_mmap_page *page; /* NULL: not open. */
    int fd;
    bool backward;
    const uint8_t *records, *aux;
    size_t records_size, aux_size;
};

/*
 * An event that counts nothing, in user mode, whose records end as lap_perf_ring_next() expects.
 * Set context_switch, task, mmap2, inherit, use_clockid and the like in the result.
 */
struct perf_event_attr lap_perf_ring_attributes(void);

/* A failure leaves nothing open, and its message says what would mend it. */
int lap_perf_ring_open(const struct lap_perf_ring_request *request, struct lap_perf_ring *out,
                       struct lap_error *err);

/* Accepts a zeroed struct. */
void lap_perf_ring_close(struct lap_perf_ring *ring);

void lap_perf_ring_enable(const struct lap_perf_ring *ring, bool on);

/* Appends whole records, oldest first. The event may be running. */
int lap_perf_ring_read_records(const struct lap_perf_ring *ring, lap_perf_ring_bytes *out,
                               struct lap_error *err);

/* Whether a ring that overwrites itself has begun to. */
bool lap_perf_ring_has_overwritten(const struct lap_perf_ring *ring);

/* Appends the hardware trace, oldest byte first. The event is disabled, or its thread stopped. */
int lap_perf_ring_read_aux(const struct lap_perf_ring *ring, lap_perf_ring_bytes *out,
                           struct lap_error *err);

/* The kernel's position after the last byte of trace. */
uint64_t lap_perf_ring_aux_head(const struct lap_perf_ring *ring);

/* How the CPU's counter converts to the time in the records. */
struct lap_perf_ring_clock {
    uint64_t zero;
    uint32_t multiplier;
    uint16_t shift;
};

/* False if the kernel does not say, as with an unstable counter or attr.use_clockid. */
bool lap_perf_ring_read_clock(const struct lap_perf_ring *ring, struct lap_perf_ring_clock *out);

struct lap_perf_ring_record {
    struct perf_event_header header;
    const uint8_t *bytes;   /* header.size of them. */
    struct lap_cursor body; /* Between the header and the members below. */
    int32_t pid, tid;       /* Of the thread that was running: in a switch, it comes or goes. */
    uint64_t time;
    uint32_t cpu;
};

/* Takes the next of the records that lap_perf_ring_read_records() gave. False at the end. */
bool lap_perf_ring_next(struct lap_cursor *records, struct lap_perf_ring_record *out);

#endif
