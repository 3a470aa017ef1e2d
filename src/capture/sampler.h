/*
 * Stacks and page faults of the program's threads, from perf. ftrace can give neither a stack
 * without frame pointers nor the end of a fault.
 *
 * Each CPU has two rings that overwrite themselves, so that a burst of faults leaves the stacks.
 */
#ifndef LAP_CAPTURE_SAMPLER_H
#define LAP_CAPTURE_SAMPLER_H

#include "arch/arch.h"
#include "base/map.h"
#include "base/out.h"
#include "capture/capture.h"
#include "capture/dat_write.h"
#include "capture/perf/ring.h"
#include "kernel/names.h"

/* What a perf event is for: the id of a tracepoint, or one of these. */
enum lap_sampled {
    LAP_SAMPLED_FAULT = 1 << 16,
    LAP_SAMPLED_MINOR_END,
    LAP_SAMPLED_MAJOR_END,
    LAP_SAMPLED_FAULT_STACK,
};

struct lap_sampler_ring {
    struct lap_perf_ring ring;
    int32_t cpu;
    lap_perf_ring_bytes held; /* What it had at the pause. */
    bool wrapped;
};

/* A zeroed one records nothing. */
struct lap_sampler {
    LAP_VEC(struct lap_sampler_ring) rings;
    LAP_VEC(int) other_fds;
    struct lap_map purposes; /* By perf's id. */
    uint64_t register_bits;
    uint32_t switch_id;

    struct lap_pool pool;
    struct lap_names symbols; /* The kernel's, read at the first dump. */
    bool has_symbols;
};

/* Takes the stacks of sleeps and of the instance's named events. Close it after a failure too. */
int lap_sampler_attach(struct lap_sampler *sampler, const struct lap_instance *instance,
                       pid_t child, struct lap_error *err);
void lap_sampler_pause(struct lap_sampler *sampler);
void lap_sampler_resume(struct lap_sampler *sampler);
void lap_sampler_close(struct lap_sampler *sampler);

/* Whether the register is among those that a sample has. */
bool lap_sampler_takes_register(unsigned index);

struct lap_sampler_request {
    pid_t pid; /* Only this process gets backtraces and faults. */
    const char *dump;
    const struct lap_sample_unwinder *unwinder; /* May be NULL. */
    const struct lap_instance *instance;
    const struct lap_dat_pages *pages; /* For each of the instance's CPUs. */
};

/* sampler_save.c: writes what was held, as kernel/samples.h has it. False when out of memory. */
bool lap_sampler_save(struct lap_sampler *sampler, const struct lap_sampler_request *request,
                      struct lap_out *out);

#endif
