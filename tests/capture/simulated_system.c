/* The seam's other side: perf_event_open, as the kernel's intel_pt and cs_etm drivers answer it. */
#include "capture/simulated.h"

#include "base/macros.h"
#include "capture/perf/system.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define STATE_SIZE (256 << 20)
#define PAGE 4096
#define CS_ETM "/sys/bus/event_source/devices/cs_etm/"
#define INTEL_PT "/sys/bus/event_source/devices/intel_pt/"

const char *simulated_path(const char *name)
{
    static _Thread_local char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", getenv("SIMULATED_MACHINE"), name);
    return path;
}

bool simulated_has(const char *name)
{
    return access(simulated_path(name), F_OK) == 0;
}

struct simulated_machine *simulated_machine(void)
{
    static struct simulated_machine *machine;
    pthread_mutexattr_t shared;

    if (machine)
        return machine;

    int fd = open(simulated_path("state"), O_RDWR | O_CREAT, 0600);

    if (fd < 0 || ftruncate(fd, STATE_SIZE) < 0)
        err(1, "no simulated machine");
    machine = mmap(NULL, STATE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (!machine->ready) {
        pthread_mutexattr_init(&shared);
        pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
        pthread_mutex_init(&machine->lock, &shared);
        machine->used = LAP_ROUND_UP(sizeof(*machine), PAGE);
        machine->ready = true;
    }
    return machine;
}

static struct simulated_event *first_event(void)
{
    return simulated_machine()->events;
}

static struct simulated_event *last_event(void)
{
    return first_event() + LAP_COUNT(simulated_machine()->events) - 1;
}

static void *at(size_t offset)
{
    return (char *)simulated_machine() + offset;
}

uint64_t lap_system_counter(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return 4 * ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
}

uint64_t simulated_counter(void)
{
    struct simulated_machine *machine = simulated_machine();
    uint64_t now = lap_system_counter();

    return machine->counter = LAP_MAX(now, machine->counter + 40);
}

void simulated_log(pid_t tid, uint64_t address)
{
    static int fd = -1;
    uint64_t entry[] = {(uint64_t)tid, address};

    if (fd < 0)
        fd = open(simulated_path("steps"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (write(fd, entry, sizeof(entry)) < 0)
        err(1, "cannot log a step");
}

bool simulated_is_coresight(void)
{
    return simulated_has(CS_ETM);
}

static void copy_into_ring(uint8_t *ring, size_t size, uint64_t position, const void *bytes,
                           size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy(&ring[(position + i) % size], (const uint8_t *)bytes + i, 1);
}

void simulated_write_trace(struct simulated_event *event, const void *bytes, size_t size)
{
    copy_into_ring(at(event->aux), event->aux_size, event->written, bytes, size);
    event->written += size;
}

void simulated_write_record(struct simulated_event *event, uint32_t type, uint16_t misc,
                            const void *body, size_t size, pid_t pid, pid_t tid, int cpu)
{
    struct perf_event_mmap_page *page = at(event->page);
    uint8_t *ring = at(event->page + PAGE);
    uint64_t time =
        simulated_counter() / 4 + (event->attr.use_clockid ? 0 : SIMULATED_CLOCK_LEAD_NS);
    uint64_t trailer[] = {(uint64_t)tid << 32 | (uint32_t)pid, time, (uint64_t)cpu};
    struct perf_event_header header = {type, misc, sizeof(header) + size + sizeof(trailer)};
    uint64_t start = page->data_head - (event->attr.write_backward ? header.size : 0);

    if (!event->attr.write_backward && start + header.size - page->data_tail > event->records_size)
        return;
    copy_into_ring(ring, event->records_size, start, &header, sizeof(header));
    copy_into_ring(ring, event->records_size, start + sizeof(header), body, size);
    copy_into_ring(ring, event->records_size, start + sizeof(header) + size, trailer,
                   sizeof(trailer));
    page->data_head = event->attr.write_backward ? start : start + header.size;
}

/* In an overwriting ring, Intel PT's head is an offset, and CoreSight's counts on. */
void simulated_publish(struct simulated_event *event)
{
    struct perf_event_mmap_page *page = at(event->page);

    if (event->aux)
        page->aux_head =
            simulated_is_coresight() ? event->written : event->written % event->aux_size;
}

/* An event's descriptor is a FIFO, so that another process can make it readable. */
static int open_fifo(const struct simulated_event *event)
{
    char name[32];

    snprintf(name, sizeof(name), "event-%td", event - first_event());
    mkfifo(simulated_path(name), 0600);
    return open(simulated_path(name), O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

void simulated_wake(const struct simulated_event *event)
{
    int fd = open_fifo(event);

    if (write(fd, "", 1) < 0)
        err(1, "cannot wake an event");
    close(fd);
}

static void write_for_writer(struct pt_writer *writer, const uint8_t *bytes, size_t size)
{
    struct simulated_event *event = LAP_CONTAINER(writer, struct simulated_event, writer);
    bool is_taken_bits = size == 1 && bytes[0] >= 4 && bytes[0] % 2 == 0;

    if (is_taken_bits && event->flips_branches)
        simulated_write_trace(event, &(uint8_t){bytes[0] ^ 2}, 1);
    else
        simulated_write_trace(event, bytes, size);
}

struct pt_writer *simulated_writer(struct simulated_event *event)
{
    /* The function lies elsewhere in each process. Bit 10 is the machine's "tsc". */
    event->writer.write = write_for_writer;
    event->writer.tsc = event->attr.config >> 10 & 1 ? simulated_counter() : 0;
    return &event->writer;
}

void simulated_record_switch(int cpu, pid_t pid, pid_t tid, uint16_t misc)
{
    uint64_t other_thread = 0;

    for (struct simulated_event *event = first_event(); event <= last_event(); event++) {
        if (event->open && event->enabled && event->attr.context_switch && event->cpu == cpu)
            simulated_write_record(event, PERF_RECORD_SWITCH_CPU_WIDE, misc, &other_thread,
                                   sizeof(other_thread), pid, tid, event->cpu);
    }
}

static void stop_writing(struct simulated_event *event)
{
    pt_writer_switch_out(simulated_writer(event), event->next_address);
}

void simulated_leave(struct simulated_event *event)
{
    if (!event->running_tid)
        return;
    stop_writing(event);
    simulated_record_switch(event->cpu, event->running_pid, event->running_tid,
                            PERF_RECORD_MISC_SWITCH_OUT);
    event->running_tid = 0;
}

void simulated_enter(struct simulated_event *event, pid_t pid, pid_t tid)
{
    if (event->running_tid == tid)
        return;
    simulated_leave(event);
    event->running_pid = pid;
    event->running_tid = tid;
    simulated_record_switch(event->cpu, pid, tid, 0);
}

static bool is_time_to_fail(void)
{
    int *count = &simulated_machine()->calls_to_fail;

    errno = ENOMEM;
    return *count > 0 && --*count == 0;
}

/* NULL for an event of the real kernel. */
static struct simulated_event *event_of(int fd)
{
    for (struct simulated_event *event = first_event(); event <= last_event(); event++) {
        if (event->open && event->fd == fd)
            return event;
    }
    return NULL;
}

static int refusal(const struct perf_event_attr *attr, pid_t pid, int cpu, bool filtered)
{
    if (filtered && simulated_has("no-cgroup-perf"))
        return EINVAL;
    if ((filtered || pid == -1) && simulated_has("unprivileged"))
        return EACCES;
    if (!attr->exclude_kernel)
        return EACCES;
    /* A trace unit serves one event at a time. */
    for (struct simulated_event *event = first_event(); event <= last_event(); event++) {
        if (event->open && event->attr.type == attr->type && event->cpu == cpu &&
            (cpu >= 0 || event->pid == pid))
            return EBUSY;
    }
    return 0;
}

/* A CPU that only the simulated machine has gets an event that stays silent. */
static int open_real_event(struct perf_event_attr attr, pid_t pid, int cpu, unsigned long flags)
{
    long fd = syscall(SYS_perf_event_open, &attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);

    if (fd >= 0 || (errno != EINVAL && errno != ENODEV))
        return (int)fd;
    attr.task = 0;
    return (int)syscall(SYS_perf_event_open, &attr, pid, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
}

int lap_system_perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
    bool filtered = flags & PERF_FLAG_PID_CGROUP;

    if (attr->type == PERF_TYPE_SOFTWARE && !attr->context_switch)
        return open_real_event(*attr, pid, cpu, flags);
    if (is_time_to_fail() || (errno = refusal(attr, pid, cpu, filtered)))
        return -1;
    for (struct simulated_event *event = first_event(); event <= last_event(); event++) {
        if (event->open)
            continue;
        pthread_mutex_lock(&simulated_machine()->lock);
        /* Nothing is stepped before its exec, so waiting for that makes no difference. */
        *event =
            (struct simulated_event){true,     !attr->disabled || attr->enable_on_exec,
                                     filtered, open_fifo(event),
                                     *attr,    pid,
                                     cpu,      .flips_branches = simulated_has("flips-branches")};
        pthread_mutex_unlock(&simulated_machine()->lock);
        return event->fd;
    }
    errno = EMFILE;
    return -1;
}

void lap_system_perf_close(int fd)
{
    struct simulated_event *event = event_of(fd);

    if (event)
        event->open = false;
    close(fd);
}

static bool any_cpu_is_traced(void)
{
    for (const struct simulated_event *event = first_event(); event <= last_event(); event++)
        if (event->open && event->enabled && event->aux && event->cpu >= 0)
            return true;
    return false;
}

/*
 * Only now does the head move: trace that is read while it is written is out of order. CPUs are
 * paused one after another, and a thread may run on those that are left, so only the last one
 * counts as the pause.
 */
static void disable(struct simulated_event *event)
{
    event->enabled = false;
    if (!event->aux)
        return;
    if (simulated_is_coresight())
        simulated_coresight_stop(event);
    stop_writing(event);
    simulated_publish(event);
    if (event->cpu < 0 || !any_cpu_is_traced())
        simulated_log(event->cpu < 0 ? event->pid : 0, 0);
}

int lap_system_perf_control(int fd, unsigned long request, unsigned long argument)
{
    struct simulated_event *event = event_of(fd);

    if (!event)
        return ioctl(fd, request, argument);
    pthread_mutex_lock(&simulated_machine()->lock);
    if (request == PERF_EVENT_IOC_ENABLE)
        event->enabled = true;
    if (request == PERF_EVENT_IOC_DISABLE)
        disable(event);
    pthread_mutex_unlock(&simulated_machine()->lock);
    return 0;
}

static size_t allocate(size_t size)
{
    struct simulated_machine *machine = simulated_machine();

    if (is_time_to_fail() || size > STATE_SIZE - machine->used)
        return 0;
    machine->mappings++;
    machine->used += size;
    return machine->used - size;
}

static bool is_ring_size(size_t size)
{
    return size % PAGE == 0 && (size & (size - 1)) == 0;
}

static void *map_records(struct simulated_event *event, size_t size, bool writable)
{
    errno = EINVAL;
    if (!is_ring_size(size - PAGE) || writable == event->attr.write_backward ||
        !(event->page = allocate(size)))
        return NULL;

    struct perf_event_mmap_page *page = at(event->page);

    event->records_size = size - PAGE;
    page->cap_user_time_zero = !event->attr.use_clockid && !simulated_has("unstable-tsc");
    page->time_shift = 31;
    page->time_mult = 1U << 29;
    page->time_zero = SIMULATED_CLOCK_LEAD_NS;
    return page;
}

/* The driver looks for a CPU's unit only now, and TRBE needs two pages. */
static bool coresight_accepts(const struct simulated_event *event, size_t size)
{
    char unit[64];

    snprintf(unit, sizeof(unit), CS_ETM "cpu%d", event->cpu);
    return (event->cpu < 0 || simulated_has(unit)) &&
           (size > PAGE || !simulated_has(CS_ETM "sinks/trbe0"));
}

void *lap_system_perf_map(int fd, size_t offset, size_t size, bool writable)
{
    struct simulated_event *event = event_of(fd);

    if (!event) {
        void *start = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);

        return start == MAP_FAILED ? NULL : start;
    }
    if (offset == 0)
        return map_records(event, size, writable);

    const struct perf_event_mmap_page *page = at(event->page);

    errno = EINVAL;
    if (writable || !is_ring_size(size) || offset < PAGE + event->records_size ||
        page->aux_offset != offset || page->aux_size != size)
        return NULL;
    errno = ENOMEM;
    if (simulated_is_coresight() && !coresight_accepts(event, size))
        return NULL;
    event->aux_size = size;
    event->aux = allocate(size);
    return event->aux ? at(event->aux) : NULL;
}

void lap_system_perf_unmap(void *start, size_t size)
{
    if ((uintptr_t)start - (uintptr_t)simulated_machine() < STATE_SIZE)
        simulated_machine()->mappings--;
    else
        munmap(start, size);
}

/* The files of a Skylake server. */
static const char *intel_file(const char *path)
{
    static const char *const files[][2] = {
        {"/proc/cpuinfo", "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\n"
                          "model\t\t: 85\nmodel name\t: Simulated\nstepping\t: 4\n"},
        {INTEL_PT "type", "11\n"},
        {INTEL_PT "format/pt", "config:0\n"},
        {INTEL_PT "format/mtc", "config:9\n"},
        {INTEL_PT "format/tsc", "config:10\n"},
        {INTEL_PT "format/branch", "config:13\n"},
        {INTEL_PT "format/mtc_period", "config:14-17\n"},
        {INTEL_PT "format/psb_period", "config:24-27\n"},
        {INTEL_PT "caps/mtc", "1\n"},
        {INTEL_PT "caps/mtc_periods", "249\n"},
        {INTEL_PT "caps/psb_cyc", "1\n"},
        {INTEL_PT "caps/psb_periods", "3f\n"},
        {INTEL_PT "tsc_art_ratio", "168:2\n"},
        {INTEL_PT "max_nonturbo_ratio", "21\n"},
    };

    for (size_t i = 0; i < LAP_COUNT(files); i++)
        if (strcmp(path, files[i][0]) == 0)
            return files[i][1];
    return NULL;
}

int lap_system_open(const char *path)
{
    const char *text =
        simulated_is_coresight() || simulated_has("no-trace-unit") ? NULL : intel_file(path);

    if (simulated_has(path) ||
        (!text && (strstr(path, "/sys/fs/") || strstr(path, INTEL_PT) || strstr(path, CS_ETM))))
        return open(simulated_path(path), O_RDONLY | O_CLOEXEC);
    if (!text)
        return open(path, O_RDONLY | O_CLOEXEC);

    int fd = memfd_create("sysfs", MFD_CLOEXEC);

    return pwrite(fd, text, strlen(text), 0) < 0 ? -1 : fd;
}
