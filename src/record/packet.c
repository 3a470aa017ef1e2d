/* Moves a writer on to its ring's next packet, overwriting the oldest. */
#include "arena/check.h"
#include "arena/clock.h"
#include "base/macros.h"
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

void lap_packet_replace(struct lap_packet *packet, struct lap_packet *header)
{
    header->check = lap_packet_check(header);
    atomic_store_explicit(&packet->sequence, 0, memory_order_relaxed);
    /*
     * Clear the sequence number before overwriting any record. read_records() reads it again after
     * copying, so a copy that holds a new byte is discarded. Pairs with the acquire fence there.
     */
    atomic_thread_fence(memory_order_release);
    memcpy(&packet->start, &header->start, sizeof *header - offsetof(struct lap_packet, start));
    /* Release: read_header() must see the header that belongs to this number. */
    atomic_store_explicit(&packet->sequence, header->sequence, memory_order_release);
}

void lap_packet_begin(struct lap_writer *writer)
{
    uint32_t slot = writer->slot + 1 < writer->place.packet_count ? writer->slot + 1 : 0;
    struct lap_packet *packet = lap_writer_packet(writer, slot);
    bool follows_last = writer->sequence && writer->last.position == lap_writer_position(writer);

    if (LAP_UNLIKELY(writer->late_from_ns))
        lap_late_protect(writer, slot);

    /* Without memory for another packet, this one starts afresh. */
    if (writer->sequence && !lap_storage_reserve_packet(writer)) {
        lap_count_loss(writer->session, LAP_LOST_PACKETS);
        lap_rare_reset(writer);
        lap_writer_publish(writer, LAP_PACKET_ORIGIN);
        return;
    }
    lap_rare_save(writer, slot);

    struct lap_packet header = {
        .sequence = writer->sequence + 1,
        .start = start_of_packet(writer),
        .packet_count = writer->place.packet_count,
        .origin = LAP_PACKET_ORIGIN,
        .tid = atomic_load_explicit(&writer->tid, memory_order_relaxed),
        .published = LAP_PACKET_ORIGIN,
        .shift = writer->shift,
    };
    if (!writer->comm_ns || header.start.clock_ns - writer->comm_ns > REFRESH_NS)
        refresh(writer, header.start.clock_ns);
    memcpy(header.comm, writer->comm, sizeof header.comm);
    lap_packet_replace(packet, &header);
    atomic_store_explicit(&writer->entry->sequence, header.sequence, memory_order_relaxed);

    /* Otherwise one event in each page waits for the page tables, which shows in the tail. */
    for (size_t offset = 4096; offset < lap_writer_packet_size(writer); offset += 4096)
        __builtin_prefetch((char *)packet + offset, 1);

    writer->sequence = header.sequence;
    writer->slot = slot;
    writer->end =
        (uint32_t)(lap_writer_packet_size(writer) - offsetof(struct lap_packet, published));
    writer->base = header.start;
    writer->fast.published = &packet->published;
    writer->fast.base = header.start.counter;
    writer->last.position = follows_last ? lap_writer_position(writer) : 0;
    /* If this undoes a freeze, the next packet's beginning still notices it. */
    writer->fast.limit =
        atomic_load_explicit(&writer->session->frozen, memory_order_relaxed) ? 0 : writer->end;
}

void lap_packet_add_instant(struct lap_writer *writer, uint32_t id, struct lap_instant instant)
{
    if (writer->end - lap_writer_used(writer) < LAP_INSTANT_RECORD)
        lap_packet_begin(writer);

    uint32_t used = lap_writer_used(writer);
    used = LAP_MIN(used, writer->end - LAP_INSTANT_RECORD);
    unsigned char *at = lap_put_(lap_writer_at(writer, used), id << 16 | LAP_INSTANT_RECORD, 4);

    memcpy(at, &instant, sizeof instant);
    writer->base = instant;
    writer->fast.base = instant.counter;
    lap_writer_publish(writer, used + LAP_INSTANT_RECORD);
}
