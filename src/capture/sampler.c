#include "capture/sampler.h"

#include "capture/perf/system.h"
#include "kernel/format.h"

#include <time.h>

enum {
    STACK_BYTES = 2048,
    KERNEL_FRAMES = 32,
    FAULTS_PER_STACK = 64,
    MAX_NAMED_EVENTS = 16, /* Each costs a descriptor for each CPU. */
};

/* Interruptible or not. A thread that is preempted may be anywhere, which says nothing. */
#define SLEEPS "prev_state & 3"

bool lap_sampler_takes_register(unsigned index)
{
    const struct lap_arch_info *arch = LAP_NATIVE;

    return (arch->callee_saved >> index & 1) || index == arch->pc || index == arch->sp ||
           index == arch->fp || (!arch->call_pushes && index == arch->link);
}

static struct perf_event_attr attributes(uint32_t type, uint64_t config)
{
    return (struct perf_event_attr){
        .type = type,
        .size = sizeof(struct perf_event_attr),
        .config = config,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .inherit = 1,
        .exclude_kernel = type == PERF_TYPE_SOFTWARE,
        .write_backward = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

static struct perf_event_attr with_stacks(const struct lap_sampler *sampler,
                                          struct perf_event_attr attr)
{
    attr.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr.exclude_callchain_user = 1;
    attr.sample_max_stack = KERNEL_FRAMES;
    attr.sample_regs_user = sampler->register_bits;
    attr.sample_stack_user = STACK_BYTES;
    return attr;
}

static int note_purpose(struct lap_sampler *sampler, int fd, uint32_t purpose,
                        struct lap_error *err)
{
    uint64_t id;

    if (lap_system_perf_control(fd, PERF_EVENT_IOC_ID, (uintptr_t)&id) < 0)
        return lap_fail_errno(err, NULL, "cannot get a perf event's id");
    return lap_map_put(&sampler->purposes, id, (void *)(uintptr_t)purpose) ? 0
                                                                           : lap_fail_memory(err);
}

static int add_ring(struct lap_sampler *sampler, const struct lap_perf_ring_request *request,
                    uint32_t purpose, struct lap_error *err)
{
    if (!LAP_VEC_PUSH(&sampler->rings, (struct lap_sampler_ring){.cpu = request->cpu}))
        return lap_fail_memory(err);

    struct lap_perf_ring *ring = &sampler->rings.items[sampler->rings.count - 1].ring;
    int status = lap_perf_ring_open(request, ring, err);
    return status < 0 ? status : note_purpose(sampler, ring->fd, purpose, err);
}

/* Into the ring that was added last. */
static int add_event(struct lap_sampler *sampler, struct perf_event_attr attr, pid_t child,
                     uint32_t purpose, const char *filter, struct lap_error *err)
{
    const struct lap_sampler_ring *ring = &sampler->rings.items[sampler->rings.count - 1];

    if (!LAP_VEC_RESERVE(&sampler->other_fds, sampler->other_fds.count + 1))
        return lap_fail_memory(err);

    int fd = lap_system_perf_open(&attr, child, ring->cpu, 0);
    if (fd < 0)
        return lap_fail_errno(err, NULL, "cannot open a perf event");
    sampler->other_fds.items[sampler->other_fds.count++] = fd;
    if ((filter && lap_system_perf_control(fd, PERF_EVENT_IOC_SET_FILTER, (uintptr_t)filter) < 0) ||
        lap_system_perf_control(fd, PERF_EVENT_IOC_SET_OUTPUT, (unsigned)ring->ring.fd) < 0)
        return lap_fail_errno(err, NULL, "cannot set up a perf event");
    return note_purpose(sampler, fd, purpose, err);
}

static int add_tracepoints(struct lap_sampler *sampler, const struct lap_instance *instance,
                           pid_t child, struct lap_error *err)
{
    size_t named = 0;

    LAP_VEC_FOR (event, &instance->events) {
        bool is_switch = lap_text_is(lap_format_header(event->format, "name:"), "sched_switch");
        uint64_t id = 0;

        if (!is_switch && (!event->named || named++ >= MAX_NAMED_EVENTS))
            continue;
        lap_parse_uint(lap_format_header(event->format, "ID:"), &id);

        int status =
            add_event(sampler, with_stacks(sampler, attributes(PERF_TYPE_TRACEPOINT, id)), child,
                      (uint16_t)id, is_switch && !event->named ? SLEEPS : NULL, err);
        /* perf may not sample some tracepoints. They go without stacks. */
        if (status < 0 && is_switch)
            return status;
        if (is_switch)
            sampler->switch_id = (uint16_t)id;
    }
    return 0;
}

static int attach_cpu(struct lap_sampler *sampler, const struct lap_instance *instance, int cpu,
                      pid_t child, struct lap_error *err)
{
    struct lap_perf_ring_request request = {
        attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS), child, cpu,
        .records = (size_t)1 << (63 - __builtin_clzll(instance->buffer_size | 1 << 16))};
    int status = add_ring(sampler, &request, LAP_SAMPLED_FAULT, err);

    if (status == 0)
        status = add_event(sampler, attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN),
                           child, LAP_SAMPLED_MINOR_END, NULL, err);
    if (status == 0)
        status = add_event(sampler, attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ),
                           child, LAP_SAMPLED_MAJOR_END, NULL, err);
    request.attr = with_stacks(sampler, request.attr);
    request.attr.sample_period = FAULTS_PER_STACK;
    if (status == 0)
        status = add_ring(sampler, &request, LAP_SAMPLED_FAULT_STACK, err);
    return status < 0 ? status : add_tracepoints(sampler, instance, child, err);
}

int lap_sampler_attach(struct lap_sampler *sampler, const struct lap_instance *instance,
                       pid_t child, struct lap_error *err)
{
    int status = 0;

    for (unsigned i = 0; i < LAP_NATIVE->register_count; i++)
        if (lap_sampler_takes_register(i))
            sampler->register_bits |= UINT64_C(1) << LAP_NATIVE->registers[i].perf;
    for (size_t i = 0; i < instance->cpus.count && status == 0; i++)
        status = attach_cpu(sampler, instance, instance->cpus.items[i].number, child, err);
    return status;
}

void lap_sampler_pause(struct lap_sampler *sampler)
{
    LAP_VEC_FOR (ring, &sampler->rings)
        ring->wrapped = lap_perf_ring_read_records(&ring->ring, &ring->held, NULL) < 0 ||
                        lap_perf_ring_has_overwritten(&ring->ring);
}

void lap_sampler_resume(struct lap_sampler *sampler)
{
    LAP_VEC_FOR (ring, &sampler->rings)
        LAP_VEC_FREE(&ring->held);
}

void lap_sampler_close(struct lap_sampler *sampler)
{
    lap_sampler_resume(sampler);
    LAP_VEC_FOR (fd, &sampler->other_fds)
        lap_system_perf_close(*fd);
    LAP_VEC_FOR (ring, &sampler->rings)
        lap_perf_ring_close(&ring->ring);
    LAP_VEC_FREE(&sampler->other_fds);
    LAP_VEC_FREE(&sampler->rings);
    lap_map_free(&sampler->purposes);
    lap_names_free(&sampler->symbols);
    lap_pool_free(&sampler->pool);
    *sampler = (struct lap_sampler){0};
}
