/*
 * A writer: one ring, and the thread that has it now. It is wiped in a forked child.
 *
 *   writers.c   gives threads their writers
 *   emit.c      writes the records that the inline code leaves to the library
 *   packet.c    moves a writer on to its next packet
 *   rare.c      saves rare events from the packet that is about to be overwritten
 */
#ifndef LAP_RECORD_WRITER_H
#define LAP_RECORD_WRITER_H

#include "record/api.h"
#include "record/rare.h"

enum {
    LAP_MAX_OPEN_SPANS = 64,
    LAP_INSTANT_RECORD = 4 + sizeof(struct lap_instant),
    /* What a packet's `published` starts at. */
    LAP_PACKET_ORIGIN = sizeof(struct lap_packet) - offsetof(struct lap_packet, published),
};

enum lap_context {
    LAP_CONTEXT_UNKNOWN,
    LAP_CONTEXT_PLAIN,
    LAP_CONTEXT_HANDLER
};

struct lap_writer {
    struct lap_session *session;
    struct lap_ring *entry;
    struct lap_ring_place place;
    uint16_t shift, rare_count;
    uint32_t slot; /* Of the present packet. */
    uint32_t end;  /* Of that packet, as a distance from fast.published. */
    uint64_t sequence, heartbeats;
    struct lap_instant base;    /* Its counter is fast.base. */
    struct lap_instant reading; /* The last true one for a packet's start. */
    void *signal_stack;

    /* How many packets, from slot 1 round to slot 0, have their memory: see storage.c. */
    uint32_t reserved, rare_reserved;

    _Atomic int32_t tid; /* 0 once the thread is known to have ended. */
    uint64_t death;      /* Then: a higher number died later. */
    char comm[LAP_COMM_SIZE];
    uint64_t comm_ns;
    struct lap_writer *nested;           /* For signal handlers that interrupt a record. */
    struct lap_writer *lanes[LAP_LANES]; /* The thread's other rings; the first is not used. */
    uint32_t events_while_frozen;

    /* About the last event, while the writer is still at `position`. */
    struct {
        uint64_t position;
        uint64_t counter; /* 0 if unknown. */
        enum lap_context context;
        uint32_t note; /* 1 + its offset among the notes, or 0. */
    } last;

    uint64_t late_from_ns; /* The start of a late span that has yet to be copied, or 0. */
    size_t span_count;
    struct lap_open_span {
        uint32_t name_hash;
        uint64_t begin_ns;
        uint64_t key; /* 0 if it states no identity. */
    } spans[LAP_MAX_OPEN_SPANS];

    /* Large, but touched only as far as the thread's ids go. */
    struct lap_writer_ fast; /* Its limit is `end`, or 0 to send every event to the library. */
    struct lap_rare rare;
};

static inline bool lap_writer_is_idle(const struct lap_writer *writer)
{
    return writer->fast.state.last[1] & LAP_IDLE_;
}

/* How far a stack pointer lies below another, of which we have the low half. */
static inline int32_t lap_depth_below(uint32_t upper, uintptr_t frame)
{
    return (int32_t)(upper - (uint32_t)frame);
}

/* The distance from fast.published to the next record. After a wild write the packet is full. */
static inline uint32_t lap_writer_used(const struct lap_writer *writer)
{
    uint32_t used = __atomic_load_n(writer->fast.published, __ATOMIC_RELAXED);

    return used >= LAP_PACKET_ORIGIN && used <= writer->end ? used : writer->end;
}

/* Differs after each record. */
static inline uint64_t lap_writer_position(const struct lap_writer *writer)
{
    return writer->sequence << 32 | lap_writer_used(writer);
}

static inline unsigned char *lap_writer_at(const struct lap_writer *writer, uint32_t distance)
{
    return (unsigned char *)((uintptr_t)writer->fast.published + distance);
}

static inline void lap_writer_publish(const struct lap_writer *writer, uint32_t distance)
{
    /* Release, as in lap_commit_(). */
    __atomic_store_n(writer->fast.published, distance, __ATOMIC_RELEASE);
}

static inline size_t lap_writer_packet_size(const struct lap_writer *writer)
{
    return (size_t)LAP_PACKET_SIZE << writer->shift;
}

static inline struct lap_packet *lap_writer_packet(const struct lap_writer *writer, uint32_t slot)
{
    return (void *)(writer->place.address + slot * lap_writer_packet_size(writer));
}

static inline struct lap_packet *lap_writer_rare_packet(const struct lap_writer *writer,
                                                        uint32_t slot)
{
    return (void *)((char *)lap_writer_packet(writer, writer->place.packet_count) +
                    (size_t)slot * LAP_PACKET_SIZE);
}

static inline size_t lap_writer_ring_size(const struct lap_writer *writer)
{
    return (uintptr_t)lap_writer_rare_packet(writer, writer->rare_count) - writer->place.address;
}

/* storage.c. Each reserves one more packet of its sort, if any is left. False without memory. */
bool lap_storage_reserve_packet(struct lap_writer *writer);
bool lap_storage_reserve_rare_packet(struct lap_writer *writer);

/* packet.c */
void lap_packet_begin(struct lap_writer *writer);
void lap_packet_add_instant(struct lap_writer *writer, uint32_t id, struct lap_instant instant);

/* Gives a packet a new header, whose check it makes, so that readers never see a mixture. */
void lap_packet_replace(struct lap_packet *packet, struct lap_packet *header);

#endif
