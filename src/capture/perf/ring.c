#include "capture/perf/ring.h"

#include "base/macros.h"
#include "capture/perf/machine.h"
#include "capture/perf/system.h"

#include <errno.h>
#include <unistd.h>

/* pid, tid, time, cpu and padding. */
#define TRAILER_SIZE 24

struct perf_event_attr lap_perf_ring_attributes(void)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(struct perf_event_attr),
        .config = PERF_COUNT_SW_DUMMY,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
        .sample_id_all = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
}

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* Debian and Ubuntu add levels above 2, which CAP_PERFMON does not get past. */
static const char *needed_capability(void)
{
    char text[16];
    uint64_t level;

    lap_machine_read(text, sizeof(text), "/proc/sys/kernel/perf_event_paranoid");
    return lap_parse_uint(lap_text_of(text), &level) && level > 2 ? "CAP_SYS_ADMIN" : "CAP_PERFMON";
}

static int fail_to_open(const struct lap_perf_ring_request *request, struct lap_error *err)
{
    bool whole_cpu = request->cgroup || request->pid == -1;
    int cause = errno;
    const char *capability = needed_capability();

    errno = cause;
    if (errno == EACCES || errno == EPERM)
        return lap_fail_errno(err, NULL, "%s needs %s or kernel.perf_event_paranoid <= %d",
                              whole_cpu ? "tracing a whole CPU" : "tracing a thread", capability,
                              whole_cpu ? 0 : 2);
    if (errno == EBUSY)
        return lap_fail_errno(err, NULL, "another program is using the trace unit");
    return lap_fail_errno(err, NULL, "cannot open a perf event");
}

static int fail_to_map(size_t size, struct lap_error *err)
{
    if (errno == EPERM)
        return lap_fail_errno(err, NULL,
                              "cannot lock a trace buffer of %zu bytes in memory; raise "
                              "`ulimit -l` or kernel.perf_event_mlock_kb",
                              size);
    return lap_fail_errno(err, NULL, "cannot map a trace buffer of %zu bytes", size);
}

static int map_aux(struct lap_perf_ring *ring, struct lap_error *err)
{
    size_t offset = page_size() + ring->records_size;

    ring->page->aux_offset = offset;
    ring->page->aux_size = ring->aux_size;
    ring->aux = lap_system_perf_map(ring->fd, offset, ring->aux_size, false);
    return ring->aux ? 0 : fail_to_map(ring->aux_size, err);
}

int lap_perf_ring_open(const struct lap_perf_ring_request *request, struct lap_perf_ring *out,
                       struct lap_error *err)
{
    struct perf_event_attr attr = request->attr;
    size_t page = page_size();
    struct lap_perf_ring ring = {
        .backward = attr.write_backward,
        .records_size = request->records ? LAP_MAX(request->records, page) : 0,
        .aux_size = request->aux ? LAP_MAX(request->aux, page) : 0,
    };
    int status = 0;

    ring.fd = lap_system_perf_open(&attr, request->pid, request->cpu,
                                   request->cgroup ? PERF_FLAG_PID_CGROUP : 0);
    if (ring.fd < 0)
        return fail_to_open(request, err);

    ring.page = lap_system_perf_map(ring.fd, 0, page + ring.records_size, !ring.backward);
    if (!ring.page) {
        status = fail_to_map(ring.records_size, err);
        lap_system_perf_close(ring.fd);
        return status;
    }
    ring.records = (const uint8_t *)ring.page + page;

    if (ring.aux_size)
        status = map_aux(&ring, err);
    if (status < 0)
        lap_perf_ring_close(&ring);
    *out = ring;
    return status;
}

void lap_perf_ring_close(struct lap_perf_ring *ring)
{
    if (!ring->page)
        return;
    if (ring->aux)
        lap_system_perf_unmap((void *)ring->aux, ring->aux_size);
    lap_system_perf_unmap(ring->page, page_size() + ring->records_size);
    lap_system_perf_close(ring->fd);
    *ring = (struct lap_perf_ring){0};
}

void lap_perf_ring_enable(const struct lap_perf_ring *ring, bool on)
{
    if (ring->page)
        lap_system_perf_control(ring->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/* Positions count on for ever, and a ring's size is a power of two. */
static void copy_around(void *out, const uint8_t *ring, size_t ring_size, uint64_t position,
                        size_t size)
{
    size_t start = position & (ring_size - 1);
    size_t first = LAP_MIN(size, ring_size - start);

    memcpy(out, ring + start, first);
    memcpy((uint8_t *)out + first, ring, size - first);
}

static int append_around(lap_perf_ring_bytes *out, const uint8_t *ring, size_t ring_size,
                         uint64_t position, size_t size, struct lap_error *err)
{
    if (!size)
        return 0;
    if (!LAP_VEC_RESERVE(out, out->count + size))
        return lap_fail_memory(err);
    copy_around(out->items + out->count, ring, ring_size, position, size);
    out->count += size;
    return 0;
}

static int read_forward(const struct lap_perf_ring *ring, lap_perf_ring_bytes *out,
                        struct lap_error *err)
{
    /* Acquire: the kernel publishes the head after the records, in perf_output_put_handle(). */
    uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = ring->page->data_tail;
    size_t size = LAP_MIN(head - tail, ring->records_size);
    int status = append_around(out, ring->records, ring->records_size, tail, size, err);

    /* Release: perf_output_begin() reuses the space once it sees the tail. */
    if (status == 0)
        __atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
    return status;
}

/* The bytes of whole records at the start of `data`; unused space is zero. */
static size_t whole_records(const uint8_t *data, size_t size)
{
    struct lap_cursor records = lap_cursor_over(data, size);
    struct lap_perf_ring_record record;
    size_t end = 0;

    while (lap_perf_ring_next(&records, &record))
        end = records.position;
    return end;
}

static int append_reversed(lap_perf_ring_bytes *out, const uint8_t *data, size_t size,
                           struct lap_error *err)
{
    struct lap_cursor records = lap_cursor_over(data, size);
    struct lap_perf_ring_record record;

    if (!LAP_VEC_RESERVE(out, out->count + size))
        return lap_fail_memory(err);
    out->count += size;
    while (lap_perf_ring_next(&records, &record))
        memcpy(out->items + out->count - records.position, record.bytes, record.header.size);
    return 0;
}

/* The head counts down from 0, so the newest record is at the head and the older ones follow. */
static int read_backward(const struct lap_perf_ring *ring, lap_perf_ring_bytes *out,
                         struct lap_error *err)
{
    lap_perf_ring_bytes copy = {0};

    lap_system_perf_control(ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
    /* Acquire: as in read_forward(). */
    uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    int status = append_around(&copy, ring->records, ring->records_size, head,
                               LAP_MIN(-head, ring->records_size), err);

    /* A record that had begun before the pause may have overwritten the oldest ones meanwhile. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    uint64_t late = head - __atomic_load_n(&ring->page->data_head, __ATOMIC_RELAXED);
    size_t intact = ring->records_size - LAP_MIN(late, ring->records_size);

    lap_system_perf_control(ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0);
    if (status == 0)
        status = append_reversed(out, copy.items,
                                 whole_records(copy.items, LAP_MIN(copy.count, intact)), err);
    LAP_VEC_FREE(&copy);
    return status;
}

int lap_perf_ring_read_records(const struct lap_perf_ring *ring, lap_perf_ring_bytes *out,
                               struct lap_error *err)
{
    if (!ring->records_size)
        return 0;
    return ring->backward ? read_backward(ring, out, err) : read_forward(ring, out, err);
}

bool lap_perf_ring_has_overwritten(const struct lap_perf_ring *ring)
{
    return ring->backward &&
           -__atomic_load_n(&ring->page->data_head, __ATOMIC_RELAXED) > ring->records_size;
}

static bool all_zero(const uint8_t *bytes, size_t size)
{
    return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}

uint64_t lap_perf_ring_aux_head(const struct lap_perf_ring *ring)
{
    /* Acquire: perf_aux_output_end() publishes the head after the hardware's last write. */
    return __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
}

/*
 * CoreSight's head counts on, but Intel PT's starts again at each lap. Then only the old trace
 * beyond the head tells that there was one: the kernel hands out zeroed pages.
 */
int lap_perf_ring_read_aux(const struct lap_perf_ring *ring, lap_perf_ring_bytes *out,
                           struct lap_error *err)
{
    uint64_t head = lap_perf_ring_aux_head(ring);
    bool wrapped = head >= ring->aux_size || !all_zero(ring->aux + head, ring->aux_size - head);
    size_t size = wrapped ? ring->aux_size : head;

    return append_around(out, ring->aux, ring->aux_size, head - size, size, err);
}

bool lap_perf_ring_read_clock(const struct lap_perf_ring *ring, struct lap_perf_ring_clock *out)
{
    const volatile struct perf_event_mmap_page *page = ring->page;
    uint32_t sequence;
    bool known;

    /* The kernel counts `lock` up before and after a change, in perf_event_update_userpage(). */
    do {
        sequence = page->lock;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        known = page->cap_user_time_zero;
        *out = (struct lap_perf_ring_clock){page->time_zero, page->time_mult, page->time_shift};
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
    } while (page->lock != sequence);
    return known;
}

bool lap_perf_ring_next(struct lap_cursor *records, struct lap_perf_ring_record *out)
{
    if (!lap_cursor_copy(records, &out->header, sizeof(out->header)) ||
        out->header.size < sizeof(out->header) + TRAILER_SIZE)
        return false;
    out->bytes = records->data + records->position - sizeof(out->header);
    out->body = lap_cursor_slice(records, out->header.size - sizeof(out->header) - TRAILER_SIZE);
    out->pid = (int32_t)lap_cursor_u32(records);
    out->tid = (int32_t)lap_cursor_u32(records);
    out->time = lap_cursor_u64(records);
    out->cpu = (uint32_t)lap_cursor_u64(records);
    return !records->overrun;
}
