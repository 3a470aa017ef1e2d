#include "capture/perf/collector.h"

#include "base/macros.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>

/* 6,500 context switches on each CPU. */
#define SWITCH_RING_SIZE (256 << 10)
#define AUX_RECORD_RING_SIZE (32 << 10)

/* Each failure may be a warning in the kernel's log, so the wait doubles, up to 100 seconds. */
#define FIRST_RETRY_MS 100
#define MAX_DOUBLINGS 10

#define refuse(err, ...) lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, __VA_ARGS__)

int lap_collector_open(struct lap_collector **out, struct lap_error *err)
{
    struct lap_pmu pmu;
    int status = lap_pmu_find(&pmu, err);

    if (status < 0)
        return status;

    LAP_AUTO(lap_collector_close) struct lap_collector *collector = calloc(1, sizeof(*collector));

    if (!collector)
        return lap_fail_memory(err);
    collector->pmu = pmu;
    collector->poll_fd = epoll_create1(EPOLL_CLOEXEC);
    collector->retry_timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (collector->poll_fd < 0 || collector->retry_timer < 0 ||
        epoll_ctl(collector->poll_fd, EPOLL_CTL_ADD, collector->retry_timer,
                  &(struct epoll_event){.events = EPOLLIN}) < 0)
        return lap_fail_errno(err, NULL, "cannot make an epoll set");
    *out = LAP_TAKE(collector);
    return 0;
}

void lap_collector_close(struct lap_collector *collector)
{
    if (!collector)
        return;
    lap_collector_stop(collector);
    LAP_VEC_FREE(&collector->buffers);
    if (collector->poll_fd >= 0)
        close(collector->poll_fd);
    if (collector->retry_timer >= 0)
        close(collector->retry_timer);
    free(collector);
}

struct lap_collector_buffer *lap_collector_find(const struct lap_collector *collector, int32_t tid,
                                                int32_t cpu)
{
    LAP_VEC_FOR (buffer, &collector->buffers)
        if (buffer->tid == tid && buffer->cpu == cpu)
            return buffer;
    return NULL;
}

static void close_buffer(struct lap_collector_buffer *buffer)
{
    lap_perf_ring_close(&buffer->trace);
    lap_perf_ring_close(&buffer->switches);
    lap_aux_log_free(&buffer->log);
}

static void remove_buffer(struct lap_collector *collector, struct lap_collector_buffer *buffer)
{
    struct lap_collector_buffer *end = collector->buffers.items + --collector->buffers.count;

    if (!buffer->single)
        collector->used -= buffer->trace.aux_size;
    close_buffer(buffer);
    memmove(buffer, buffer + 1, (size_t)(end - buffer) * sizeof(*buffer));
}

static void keep_first_buffers(struct lap_collector *collector, size_t count)
{
    while (collector->buffers.count > count)
        remove_buffer(collector, &collector->buffers.items[collector->buffers.count - 1]);
}

/* Intel PT's timestamps convert only to perf's own clock; CoreSight's convert to none. */
static struct perf_event_attr timed_attributes(const struct lap_collector *collector)
{
    struct perf_event_attr attr = lap_perf_ring_attributes();

    attr.disabled = 1;
    attr.use_clockid = !collector->pmu.is_intel_pt;
    attr.clockid = attr.use_clockid ? CLOCK_MONOTONIC : 0;
    return attr;
}

static int describe_event(const struct lap_collector *collector,
                          const struct lap_collector_request *request, bool per_cpu,
                          struct lap_perf_ring_request *out, struct lap_error *err)
{
    uint64_t size = request->buffer_size;
    struct lap_pmu_settings settings = request->settings;
    bool is_intel_pt = collector->pmu.is_intel_pt;
    uint64_t least_pages = is_intel_pt ? 1 : 2; /* TRBE refuses a single page. */

    if (size < LAP_COLLECTOR_MIN_BUFFER || (size & (size - 1)))
        return refuse(err,
                      "a trace buffer's size must be a power of two, at least %d, not %" PRIu64,
                      LAP_COLLECTOR_MIN_BUFFER, size);
    if (collector->pmu.shares_sink && !per_cpu)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "this machine's CPUs share a trace sink, so they must be traced per CPU");
    *out = (struct lap_perf_ring_request){
        .attr = timed_attributes(collector),
        .pid = -1,
        .cpu = -1,
        .records = is_intel_pt ? 0 : AUX_RECORD_RING_SIZE,
        .aux = LAP_MAX(size, least_pages * (uint64_t)sysconf(_SC_PAGESIZE)),
    };
    /*
     * Nothing else tells whose trace a CPU's is, and in which order. CoreSight's timestamps take
     * much of the buffer, so a thread goes without them, as under perf.
     */
    settings.timestamps = per_cpu || (is_intel_pt && settings.timestamps);
    settings.context_ids |= per_cpu;
    return lap_pmu_configure(&collector->pmu, &settings, &out->attr, err);
}

/* Under a cgroup filter these are of every task, so that the others' time is accounted for. */
static int open_switches(const struct lap_collector *collector,
                         const struct lap_perf_ring_request *event, struct lap_perf_ring *out,
                         struct lap_error *err)
{
    struct lap_perf_ring_request request = {timed_attributes(collector),
                                            .pid = event->attr.inherit ? event->pid : -1,
                                            .cpu = event->cpu, .records = SWITCH_RING_SIZE};

    request.attr.inherit = event->attr.inherit;
    request.attr.enable_on_exec = event->attr.enable_on_exec;
    request.attr.context_switch = 1;
    request.attr.write_backward = 1;
    return lap_perf_ring_open(&request, out, err);
}

/* The caller has checked the limit. */
static int add_buffer(struct lap_collector *collector, const struct lap_perf_ring_request *event,
                      bool single, struct lap_error *err)
{
    struct lap_collector_buffer buffer = {
        .tid = event->cpu < 0 ? event->pid : -1, .cpu = event->cpu, .single = single};
    /* Edge-triggered, because the event of a thread that has ended stays readable. */
    struct epoll_event wake = {.events = EPOLLIN | EPOLLET};
    int status = lap_perf_ring_open(event, &buffer.trace, err);

    if (status == 0 && event->cpu >= 0)
        status = open_switches(collector, event, &buffer.switches, err);
    if (status == 0 && event->records &&
        epoll_ctl(collector->poll_fd, EPOLL_CTL_ADD, buffer.trace.fd, &wake) < 0)
        status = lap_fail_errno(err, NULL, "cannot watch a perf event");
    if (status == 0 && !LAP_VEC_PUSH(&collector->buffers, buffer))
        status = lap_fail_memory(err);
    if (status < 0) {
        close_buffer(&buffer);
        return status;
    }

    if (!single)
        collector->used += buffer.trace.aux_size;
    collector->attr = event->attr;
    if (collector->pmu.is_intel_pt)
        collector->has_clock = lap_perf_ring_read_clock(&buffer.trace, &collector->clock);
    if (!collector->paused && !event->attr.enable_on_exec) {
        lap_perf_ring_enable(&buffer.switches, true);
        lap_perf_ring_enable(&buffer.trace, true);
    }
    return 0;
}

static bool fits(const struct lap_collector *collector, uint64_t count)
{
    return count <= (collector->limit - collector->used) / collector->event.aux;
}

static int add_thread_of_process(struct lap_collector *collector, int32_t tid, bool from_exec,
                                 struct lap_error *err)
{
    struct lap_perf_ring_request event = collector->event;
    struct lap_error cause;

    if (lap_collector_find(collector, tid, -1))
        return 0;
    if (!fits(collector, 1))
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET,
                        "thread %d cannot be traced: its buffer of %zu bytes would pass the "
                        "process's limit of %" PRIu64 " bytes",
                        tid, event.aux, collector->limit);
    event.pid = tid;
    event.attr.enable_on_exec = from_exec;
    if (add_buffer(collector, &event, false, &cause) == 0 || cause.system_error == ESRCH)
        return 0; /* A thread may end before it is reached. */
    if (err)
        *err = cause;
    return cause.status;
}

/* `cgroup` is a descriptor, or -1 for no filter. */
static int add_cpus(struct lap_collector *collector, const lap_id_list *cpus, int cgroup,
                    struct lap_error *err)
{
    struct lap_perf_ring_request event = collector->event;

    event.pid = event.attr.inherit ? collector->pid : cgroup;
    event.cgroup = cgroup >= 0;
    LAP_VEC_FOR (cpu, cpus) {
        event.cpu = *cpu;

        int status = add_buffer(collector, &event, false, err);

        if (status < 0) {
            keep_first_buffers(collector, 0);
            return status;
        }
    }
    collector->cgroup_filtered = event.cgroup;
    return 0;
}

static int add_filtered_cpus(struct lap_collector *collector, const lap_id_list *cpus, int cgroup,
                             struct lap_error *err)
{
    /* A kernel without CONFIG_CGROUP_PERF refuses the filter. */
    return cgroup >= 0 && add_cpus(collector, cpus, cgroup, NULL) == 0
               ? 0
               : add_cpus(collector, cpus, -1, err);
}

/*
 * Any one ring may get the trace of all CPUs that share a sink. So each is made as large as all
 * were meant to be together, as far as the limit and the user's locked memory allow.
 */
static int add_sized_cpus(struct lap_collector *collector, const lap_id_list *cpus, int cgroup,
                          struct lap_error *err)
{
    size_t *size = &collector->event.aux, least = *size;

    while (collector->pmu.shares_sink && *size / least < cpus->count &&
           fits(collector, 2 * cpus->count))
        *size *= 2;
    for (; *size > least; *size /= 2)
        if (add_filtered_cpus(collector, cpus, cgroup, NULL) == 0)
            return 0;
    return add_filtered_cpus(collector, cpus, cgroup, err);
}

static int start_cpus(struct lap_collector *collector, const struct lap_collector_request *request,
                      struct lap_error *err)
{
    bool filter = !request->all_cgroups && !request->own_tasks;
    LAP_AUTO_CLOSE int cgroup = filter ? lap_machine_open_cgroup(collector->pid) : -1;
    lap_id_list cpus = {0};
    int status = lap_pmu_cpus(&collector->pmu, &cpus, err);

    collector->event.attr.inherit = request->own_tasks;
    collector->event.attr.enable_on_exec = request->own_tasks && request->from_exec;
    if (status == 0 && !fits(collector, cpus.count))
        status = lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET,
                          "buffers of %zu bytes for %zu CPUs would pass the process's limit of "
                          "%" PRIu64 " bytes",
                          collector->event.aux, cpus.count, collector->limit);
    if (status == 0)
        status = add_sized_cpus(collector, &cpus, cgroup, err);
    if (status == 0 && collector->pmu.is_intel_pt && !collector->has_clock)
        status = lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                          "tracing per CPU needs a stable TSC that the kernel can convert to time");
    LAP_VEC_FREE(&cpus);
    return status;
}

int lap_collector_start_process(struct lap_collector *collector,
                                const struct lap_collector_request *request,
                                const lap_id_list *threads, struct lap_error *err)
{
    size_t before = collector->buffers.count;

    if (collector->mode != LAP_COLLECT_SINGLE_THREADS)
        return refuse(err, "the process is already traced; stop that first");
    if (request->per_cpu && before)
        return refuse(err, "threads are already traced; stop that before tracing per CPU");

    int status = describe_event(collector, request, request->per_cpu, &collector->event, err);

    collector->limit = request->limit;
    if (status == 0 && request->per_cpu)
        status = start_cpus(collector, request, err);
    for (size_t i = 0; status == 0 && !request->per_cpu && i < threads->count; i++)
        status = add_thread_of_process(collector, threads->items[i], request->from_exec, err);

    if (status == 0) {
        collector->mode = request->per_cpu ? LAP_COLLECT_PER_CPU : LAP_COLLECT_PER_THREAD;
    } else {
        keep_first_buffers(collector, before);
        collector->cgroup_filtered = false;
    }
    return status;
}

int lap_collector_start_threads(struct lap_collector *collector,
                                const struct lap_collector_request *request,
                                const lap_id_list *threads, struct lap_error *err)
{
    size_t before = collector->buffers.count;
    struct lap_perf_ring_request event;

    if (collector->mode == LAP_COLLECT_PER_CPU)
        return refuse(err, "every thread is already traced, per CPU; stop that first");

    int status = describe_event(collector, request, false, &event, err);

    for (size_t i = 0; status == 0 && i < threads->count; i++) {
        event.pid = threads->items[i];
        status = lap_collector_find(collector, event.pid, -1)
                     ? refuse(err, "thread %d is already traced", event.pid)
                     : add_buffer(collector, &event, true, err);
    }
    if (status < 0)
        keep_first_buffers(collector, before);
    return status;
}

int lap_collector_stop_threads(struct lap_collector *collector, const lap_id_list *threads,
                               struct lap_error *err)
{
    if (collector->mode == LAP_COLLECT_PER_CPU)
        return refuse(err, "tracing per CPU cannot leave out a thread; stop it for the process");
    LAP_VEC_FOR (tid, threads)
        if (!lap_collector_find(collector, *tid, -1))
            return refuse(err, "thread %d is not traced", *tid);
    LAP_VEC_FOR (tid, threads)
        lap_collector_thread_ended(collector, *tid);
    return 0;
}

void lap_collector_stop(struct lap_collector *collector)
{
    keep_first_buffers(collector, 0);
    collector->mode = LAP_COLLECT_SINGLE_THREADS;
    collector->cgroup_filtered = false;
}

int lap_collector_thread_began(struct lap_collector *collector, int32_t tid, struct lap_error *err)
{
    if (collector->mode != LAP_COLLECT_PER_THREAD)
        return 0;
    return add_thread_of_process(collector, tid, false, err);
}

void lap_collector_thread_ended(struct lap_collector *collector, int32_t tid)
{
    struct lap_collector_buffer *buffer = lap_collector_find(collector, tid, -1);

    if (buffer)
        remove_buffer(collector, buffer);
}

void lap_collector_pause(struct lap_collector *collector, bool stopped)
{
    collector->paused = true;
    LAP_VEC_FOR (buffer, &collector->buffers) {
        lap_perf_ring_enable(&buffer->trace, false);
        if (stopped)
            lap_perf_ring_enable(&buffer->switches, false);
    }
}

static void turn_on(struct lap_collector_buffer *buffer)
{
    lap_perf_ring_enable(&buffer->trace, true);
    if (buffer->log.turned_off)
        buffer->log.turned_off = !lap_aux_log_add_loss(&buffer->log, buffer->tid, buffer->cpu);
}

void lap_collector_resume(struct lap_collector *collector)
{
    collector->paused = false;
    LAP_VEC_FOR (buffer, &collector->buffers) {
        lap_perf_ring_enable(&buffer->switches, true);
        turn_on(buffer);
    }
}

static void retry_starts(struct lap_collector *collector)
{
    uint64_t expiries;
    bool is_time = read(collector->retry_timer, &expiries, sizeof expiries) > 0, any_off = false;

    collector->retry_is_due &= !is_time;
    LAP_VEC_FOR (buffer, &collector->buffers) {
        if (is_time && !collector->paused && buffer->log.turned_off)
            turn_on(buffer);
        any_off |= buffer->log.turned_off;
    }
    if (!any_off || collector->retry_is_due)
        return;

    long wait_ms = FIRST_RETRY_MS << LAP_MIN(collector->retries, MAX_DOUBLINGS);
    struct itimerspec timer = {.it_value = {wait_ms / 1000, wait_ms % 1000 * 1000000}};

    collector->retries++;
    collector->retry_is_due = timerfd_settime(collector->retry_timer, 0, &timer, NULL) == 0;
}

int lap_collector_drain(struct lap_collector *collector, struct lap_error *err)
{
    struct epoll_event woken[64];

    /* Polling the set from outside uses up perf's wake-ups, so it cannot say whose they were. */
    while (epoll_wait(collector->poll_fd, woken, LAP_COUNT(woken), 0) == LAP_COUNT(woken))
        continue;
    if (collector->pmu.is_intel_pt)
        return 0;
    LAP_VEC_FOR (buffer, &collector->buffers) {
        uint64_t before = buffer->log.failed_starts;
        int status = lap_aux_log_read(&buffer->log, &buffer->trace, err);

        if (status < 0)
            return status;
        collector->failed_starts += buffer->log.failed_starts - before;
    }
    retry_starts(collector);
    return 0;
}
