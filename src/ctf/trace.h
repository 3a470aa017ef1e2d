/* One trace, ready to be read: its model, its layouts and its clocks. */
#ifndef LAP_CTF_TRACE_H
#define LAP_CTF_TRACE_H

#include "ctf/ctf.h"
#include "ctf/layout.h"

#define CTF_NS_PER_SECOND 1000000000U

/* What the stream classes of one clock share. */
struct ctf_timing {
    struct lap_trace trace;
    const struct ctf_clock *clock; /* NULL: nanoseconds from an unknown origin. */
    uint64_t frequency;
    uint64_t base_ns; /* Added to every time: the offset from an origin other than the epoch. */
    struct lap_event_class loss;
};

struct ctf_trace {
    struct ctf_metadata metadata;
    struct ctf_trace_layout layout;
    const char *metadata_label;
    LAP_VEC(struct ctf_timing *) timings; /* At least one. */
    struct lap_process *process;
    int32_t pid; /* What the environment says of all events. */
    const char *comm;
};

/* The caller closes the trace, which starts zeroed, also after a failure. */
int lap_ctf_trace_open(struct ctf_trace *trace, const struct lap_ctf_folder *folder,
                       struct lap_problems *problems, struct lap_error *err);
void lap_ctf_trace_close(struct ctf_trace *trace);

/*
 * Up to 2^53 ns, 104 days, a double is within a nanosecond, is faster, and gives the very times
 * that other CTF readers show. Beyond that it would be ever further off.
 */
static inline uint64_t lap_ctf_scale_to_ns(uint64_t cycles, uint64_t frequency)
{
    double ns = 1e9 * (double)cycles / (double)frequency;

    if (ns < 0x1p53)
        return (uint64_t)(int64_t)ns;
    return (uint64_t)((unsigned __int128)cycles * CTF_NS_PER_SECOND / frequency);
}

static inline int64_t lap_ctf_time(const struct ctf_timing *timing, uint64_t cycles)
{
    if (timing->frequency != CTF_NS_PER_SECOND)
        cycles = lap_ctf_scale_to_ns(cycles, timing->frequency);
    return (int64_t)(cycles + timing->base_ns);
}

#endif
