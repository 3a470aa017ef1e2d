/* Moves a writer on to its ring's next packet, overwriting the oldest. */
#include "arena/check.h"
#include "arena/clock.h"
#include "record/crash.h"

#include <errno.h>
#include <sys/prctl.h>

enum {
    REFRESH_NS = 10000000,
    /* As long as the counter was calibrated for, so the error is that of one reading. */
    ESTIMATE_NS = 100000
};

/* What only a system call can tell, at most every REFRESH_NS. */
static void refresh(struct lap_writer *writer, uint64_t now_ns)
{
    struct lap_session *session = writer->session;
    int saved = errno;

    writer->comm_ns = now_ns;
    prctl(PR_GET_NAME, writer->comm);
    session->arena->undumpable = prctl(PR_GET_DUMPABLE) != 1;
    if (session->crash_dumped_ns && !lap_crash_was_just_dumped(session))
        session->arena->crash_dumped = session->crash_dumped_ns = 0;
    lap_fault_review();
    errno = saved;
}

/* A hot thread fills a packet in microseconds, and reading the clock would be half of its cost. */
static struct lap_instant start_of_packet(struct lap_writer *writer)
{
    uint64_t ns_per_tick = writer->session->identity.ns_per_tick;

    if (ns_per_tick != LAP_COUNTER_IS_CLOCK) {
        uint64_t counter = lap_counter_(), ticks = counter - writer->reading.counter;
        uint64_t ns = lap_ticks_to_ns(ticks, ns_per_tick);

        if (ticks >> 32 == 0 && ns < ESTIMATE_NS)
            return (struct lap_instant){counter, writer->reading.clock_ns + ns};
    }
    return writer->reading = lap_instant_now(ns_per_tick);
}

void lap_packet_begin(struct lap_writer *writer)
{
    uint64_t sequence = writer->sequence + 1;
    struct lap_packet *packet =
        (void *)(writer->place.address + sequence % writer->place.packet_count * LAP_PACKET_SIZE);
    uintptr_t records = (uintptr_t)packet->records;
    struct lap_packet header = {
        .sequence = sequence,
        .start = start_of_packet(writer),
        .packet_count = writer->place.packet_count,
        .origin = (uint32_t)records,
        .tid = atomic_load_explicit(&writer->tid, memory_order_relaxed),
        .published = (uint32_t)records,
    };

    if (!writer->comm_ns || header.start.clock_ns - writer->comm_ns > REFRESH_NS)
        refresh(writer, header.start.clock_ns);
    memcpy(header.comm, writer->comm, sizeof header.comm);
    header.check = lap_packet_check(&header);

    atomic_store_explicit(&packet->sequence, 0, memory_order_relaxed);
    /* With the acquire in copy_packet(): whoever sees a new byte then sees that the number went. */
    atomic_thread_fence(memory_order_release);
    memcpy(&packet->start, &header.start, sizeof header - offsetof(struct lap_packet, start));
    /* Release: read_header() must see the header that belongs to this number. */
    atomic_store_explicit(&packet->sequence, sequence, memory_order_release);
    atomic_store_explicit(&writer->entry->sequence, sequence, memory_order_relaxed);

    writer->sequence = sequence;
    writer->end = records + LAP_PACKET_ROOM;
    writer->last.cursor = writer->last.cursor == writer->fast.cursor ? records : 0;
    writer->fast.cursor = records;
    writer->fast.published = &packet->published;
    writer->fast.base = header.start.counter;
    /* If this undoes a freeze, the next packet's beginning still notices it. */
    writer->fast.limit =
        atomic_load_explicit(&writer->session->frozen, memory_order_relaxed) ? 0 : writer->end;
}

void lap_packet_add_instant(struct lap_writer *writer, uint32_t id, struct lap_instant instant)
{
    unsigned char *at = lap_put_((void *)writer->fast.cursor, id << 16 | LAP_INSTANT_RECORD, 4);

    memcpy(at, &instant, sizeof instant);
    writer->fast.cursor += LAP_INSTANT_RECORD;
    writer->fast.base = instant.counter;
    /* Release, as in lap_commit_(). */
    __atomic_store_n(writer->fast.published, (uint32_t)writer->fast.cursor, __ATOMIC_RELEASE);
}
