#include "capture/perf/collector.h"

#include "base/macros.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <time.h>

/* 6,500 context switches on each CPU. */
#define SWITCH_RING_SIZE (256 << 10)
#define AUX_RECORD_RING_SIZE (32 << 10)

#define refuse(err, ...) lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, __VA_ARGS__)

int lap_collector_open(struct lap_collector **out, struct lap_error *err)
{
    struct lap_pmu pmu;
    int status = lap_pmu_find(&pmu, err);

    if (status < 0)
        return status;

    LAP_AUTO_FREE struct lap_collector *collector = calloc(1, sizeof(*collector));

    if (!collector)
        return lap_fail_memory(err);
    collector->pmu = pmu;
    collector->poll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (collector->poll_fd < 0)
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
    close(collector->poll_fd);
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
    LAP_VEC_FREE(&buffer->aux_records);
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

    if (size < LAP_COLLECTOR_MIN_BUFFER || (size & (size - 1)))
        return refuse(err,
                      "a trace buffer's size must be a power of two, at least %d, not %" PRIu64,
                      LAP_COLLECTOR_MIN_BUFFER, size);
    *out = (struct lap_perf_ring_request){
        .attr = timed_attributes(collector),
        .pid = -1,
        .cpu = -1,
        .records = collector->pmu.is_intel_pt ? 0 : AUX_RECORD_RING_SIZE,
        .aux = LAP_MAX(size, (uint64_t)sysconf(_SC_PAGESIZE)),
    };
    /* Nothing else tells whose trace a CPU's is. */
    settings.timestamps |= per_cpu;
    settings.context_ids |= per_cpu;
    return lap_pmu_configure(&collector->pmu, &settings, &out->attr, err);
}

/* Of every task, so that the time which other cgroups take is accounted for. */
static int open_switches(const struct lap_collector *collector, int cpu, struct lap_perf_ring *out,
                         struct lap_error *err)
{
    struct lap_perf_ring_request request = {timed_attributes(collector), .pid = -1, .cpu = cpu,
                                            .records = SWITCH_RING_SIZE};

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
        status = open_switches(collector, event->cpu, &buffer.switches, err);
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

    event.pid = cgroup;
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

static int start_cpus(struct lap_collector *collector, bool filter, struct lap_error *err)
{
    LAP_AUTO_CLOSE int cgroup = filter ? lap_machine_open_cgroup(collector->pid) : -1;
    lap_id_list cpus = {0};
    int status = lap_machine_cpus(&cpus, err);

    if (status == 0 && !fits(collector, cpus.count))
        status = lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET,
                          "buffers of %zu bytes for %zu CPUs would pass the process's limit of "
                          "%" PRIu64 " bytes",
                          collector->event.aux, cpus.count, collector->limit);
    /* A kernel without CONFIG_CGROUP_PERF refuses the filter. */
    if (status == 0 && (cgroup < 0 || add_cpus(collector, &cpus, cgroup, NULL) < 0))
        status = add_cpus(collector, &cpus, -1, err);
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
        status = start_cpus(collector, !request->all_cgroups, err);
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

void lap_collector_resume(struct lap_collector *collector)
{
    collector->paused = false;
    LAP_VEC_FOR (buffer, &collector->buffers) {
        lap_perf_ring_enable(&buffer->switches, true);
        lap_perf_ring_enable(&buffer->trace, true);
    }
}

/* Drops the records of trace that has been overwritten. In this mode the offset marks its end. */
static void forget_overwritten(struct lap_collector_buffer *buffer)
{
    lap_perf_ring_bytes *kept = &buffer->aux_records;
    struct lap_cursor records = lap_cursor_over(kept->items, kept->count);
    uint64_t head = lap_perf_ring_aux_head(&buffer->trace);
    struct lap_perf_ring_record record;

    for (kept->count = 0; lap_perf_ring_next(&records, &record);) {
        uint64_t end = lap_cursor_u64(&record.body);

        if (record.header.type == PERF_RECORD_AUX_OUTPUT_HW_ID ||
            (record.header.type == PERF_RECORD_AUX && end + buffer->trace.aux_size > head &&
             lap_cursor_u64(&record.body))) {
            memmove(kept->items + kept->count, record.bytes, record.header.size);
            kept->count += record.header.size;
        }
    }
}

int lap_collector_drain(struct lap_collector *collector, struct lap_error *err)
{
    struct epoll_event woken[64];

    /* Polling the set from outside uses up perf's wake-ups, so it cannot say whose they were. */
    while (epoll_wait(collector->poll_fd, woken, LAP_COUNT(woken), 0) == LAP_COUNT(woken))
        continue;
    LAP_VEC_FOR (buffer, &collector->buffers) {
        size_t capacity = buffer->aux_records.capacity, count = buffer->aux_records.count;
        int status = lap_perf_ring_read_records(&buffer->trace, &buffer->aux_records, err);

        if (status < 0)
            return status;
        if (buffer->aux_records.count > LAP_MAX(count, capacity / 2))
            forget_overwritten(buffer);
    }
    return 0;
}
