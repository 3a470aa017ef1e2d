/*
 * Keeps the last hardware trace of a process in buffers that overwrite themselves.
 *
 * The whole process is traced with a buffer for each thread, or with one for each CPU. Threads may
 * also be traced singly, but not beside CPUs. The limit holds for the whole process's buffers, and
 * leaves out the single ones. A start that fails changes nothing.
 *
 * CoreSight units that share a sink can be traced only per CPU: two threads that ran at once would
 * get each other's trace.
 *
 * The collector does not watch the process: its owner says which threads begin and end.
 */
#ifndef LAP_CAPTURE_PERF_COLLECTOR_H
#define LAP_CAPTURE_PERF_COLLECTOR_H

#include "base/scope.h"
#include "capture/perf/aux_log.h"
#include "capture/perf/machine.h"
#include "capture/perf/pmu.h"
#include "capture/perf/ring.h"

#define LAP_COLLECTOR_MIN_BUFFER 4096

struct lap_collector_request {
    uint64_t buffer_size; /* A power of two, at least LAP_COLLECTOR_MIN_BUFFER. */
    struct lap_pmu_settings settings;

    /* For a whole process. */
    uint64_t limit;
    bool per_cpu;
    bool all_cgroups; /* Per CPU: do not filter by the process's cgroup. */
    bool own_tasks;   /* Per CPU: only the process's first thread, and all that descend from it. */
    bool from_exec;   /* Per thread or with own_tasks: tracing begins at the next exec. */
};

struct lap_collector_buffer {
    int32_t tid, cpu; /* One of them is -1. */
    bool single;
    struct lap_perf_ring trace;
    struct lap_perf_ring switches; /* Per CPU only. */
    struct lap_aux_log log;        /* CoreSight only. */
};

enum lap_collector_mode {
    LAP_COLLECT_SINGLE_THREADS,
    LAP_COLLECT_PER_THREAD,
    LAP_COLLECT_PER_CPU,
};

/* Others may read it. */
struct lap_collector {
    struct lap_pmu pmu;
    pid_t pid;
    int poll_fd; /* An epoll set that is woken when lap_collector_drain() is due. */
    LAP_VEC(struct lap_collector_buffer) buffers;
    bool paused;

    /* CoreSight: events that the kernel has turned off are turned on again, ever less often. */
    uint64_t failed_starts;
    int retry_timer;
    bool retry_is_due;
    unsigned retries;

    /* Of Intel PT's timestamps. Records then bear perf's own time; else CLOCK_MONOTONIC. */
    bool has_clock;
    struct lap_perf_ring_clock clock;

    struct perf_event_attr attr; /* Of the newest buffer. */

    /* Of the whole process's tracing. */
    enum lap_collector_mode mode;
    struct lap_perf_ring_request event;
    uint64_t limit, used; /* used never passes limit. */
    bool cgroup_filtered;
};

/* LAP_UNSUPPORTED without a trace unit. Set `pid` before the first start. */
int lap_collector_open(struct lap_collector **out, struct lap_error *err);
void lap_collector_close(struct lap_collector *collector);
LAP_DEFINE_AUTO(struct lap_collector, lap_collector_close)

/* `threads` are those that the process has now. Any that is traced singly stays so. */
int lap_collector_start_process(struct lap_collector *collector,
                                const struct lap_collector_request *request,
                                const lap_id_list *threads, struct lap_error *err);
int lap_collector_start_threads(struct lap_collector *collector,
                                const struct lap_collector_request *request,
                                const lap_id_list *threads, struct lap_error *err);

/* Stops none of the threads unless it can stop all. */
int lap_collector_stop_threads(struct lap_collector *collector, const lap_id_list *threads,
                               struct lap_error *err);
void lap_collector_stop(struct lap_collector *collector);

/* LAP_OVER_LIMIT if the new thread's buffer would pass the limit; it then goes untraced. */
int lap_collector_thread_began(struct lap_collector *collector, int32_t tid, struct lap_error *err);
void lap_collector_thread_ended(struct lap_collector *collector, int32_t tid);

/*
 * Trace can be read only while paused. Context switches are recorded meanwhile unless the process
 * is `stopped`: a decoder must learn of each thread that is on a CPU when tracing resumes.
 */
void lap_collector_pause(struct lap_collector *collector, bool stopped);
void lap_collector_resume(struct lap_collector *collector);

/* Reads CoreSight's records, and tries again to start the units that have failed to. */
int lap_collector_drain(struct lap_collector *collector, struct lap_error *err);

/* NULL if there is no such buffer. One of tid and cpu is -1. */
struct lap_collector_buffer *lap_collector_find(const struct lap_collector *collector, int32_t tid,
                                                int32_t cpu);

#endif
