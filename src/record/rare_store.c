/*
 * The packets that hold a ring's rare events.
 *
 * They are a ring too, but a new packet first takes over the entries that are still wanted from the
 * one that will be overwritten next. So an entry is somewhere after every instruction. When they
 * are more than three quarters full, the ids that take the most bytes give up their oldest events.
 */
#include "base/macros.h"
#include "record/recorder.h"

enum {
    GAP_SIZE = sizeof(uint32_t)
};

static struct lap_packet *packet_of(const struct lap_writer *writer, uint64_t sequence)
{
    return lap_writer_rare_packet(writer, (uint32_t)(sequence % writer->rare_count));
}

static void append(struct lap_writer *writer, struct lap_rare_entry entry,
                   const struct lap_rare_piece pieces[2])
{
    struct lap_packet *packet = packet_of(writer, writer->rare.sequence);
    unsigned char *at = packet->records + writer->rare.used;

    entry.size = (uint16_t)(pieces[0].size + pieces[1].size);
    memcpy(at, &entry, sizeof entry);
    memcpy(at + sizeof entry, pieces[0].records, pieces[0].size);
    if (pieces[1].size)
        memcpy(at + sizeof entry + pieces[0].size, pieces[1].records, pieces[1].size);
    writer->rare.used += sizeof entry + entry.size;
    /* Release: dump/rare.c reads this first, and must then see the whole entry. */
    __atomic_store_n(&packet->published, LAP_PACKET_ORIGIN + writer->rare.used, __ATOMIC_RELEASE);
}

static void append_gap(struct lap_writer *writer, uint32_t id, struct lap_rare_entry entry)
{
    const uint32_t header = id << 16;

    append(writer, entry, (struct lap_rare_piece[]){{(const void *)&header, GAP_SIZE}, {0}});
    writer->rare.tallies[id].state = LAP_RARE_GAP;
}

/* The bytes that the id needs to reach back to that event; UINT32_MAX if it is too old. */
static uint32_t width_of(const struct lap_writer *writer, uint32_t id, uint32_t number)
{
    uint32_t depth = lap_rare_total(writer, id) - number;

    return depth <= LAP_RARE_DEPTH ? depth * writer->rare.tallies[id].largest : UINT32_MAX;
}

/* Moves one entry on if it is still wanted. What it adds is no larger than the entry. */
static void take_over(struct lap_writer *writer, struct lap_rare_entry entry,
                      const unsigned char *records)
{
    struct lap_rare *rare = &writer->rare;
    uint32_t header;

    memcpy(&header, records, sizeof header);

    uint32_t id = (header >> 16) % LAP_MAX_SCHEMAS, width = width_of(writer, id, entry.number);
    const struct lap_tally *tally = &rare->tallies[id];
    if (!(header & 0xffff)) {
        /* The id's earlier entries are gone by now. Only a span's other end still needs to know. */
        if (tally->state == LAP_RARE_GAP && lap_rare_is_span(id) && rare->share > LAP_RARE_DEPTH)
            append_gap(writer, id, entry);
    } else if (tally->state == LAP_RARE_SAVED && width <= rare->share) {
        append(writer, entry, (struct lap_rare_piece[]){{records, entry.size}, {0}});
        rare->widest = LAP_MAX(rare->widest, width);
    } else if (tally->state == LAP_RARE_SAVED && entry.number + 1 == tally->next) {
        append_gap(writer, id, entry);
    }
}

/* Once for each round of the packets. */
static void adjust_share(struct lap_writer *writer)
{
    struct lap_rare *rare = &writer->rare;
    uint32_t capacity = (uint32_t)(writer->rare_count - 1) * LAP_PACKET_ROOM;

    if (rare->moved > capacity / 4 * 3)
        rare->share = LAP_MIN(rare->share, rare->widest) / 4 * 3;
    else if (rare->moved < capacity / 2)
        rare->share = LAP_MIN(rare->share + rare->share / 4 + LAP_RARE_DEPTH, capacity / 2);
    rare->moved = rare->widest = 0;
}

static void begin_packet(struct lap_writer *writer)
{
    struct lap_rare *rare = &writer->rare;
    struct lap_packet header = {
        .sequence = ++rare->sequence,
        .start = writer->base,
        .packet_count = writer->rare_count,
        .origin = LAP_PACKET_ORIGIN,
        .tid = atomic_load_explicit(&writer->tid, memory_order_relaxed),
        .published = LAP_PACKET_ORIGIN,
        .rare = 1,
    };

    lap_packet_replace(packet_of(writer, rare->sequence), &header);
    rare->used = 0;
    if (rare->sequence < writer->rare_count)
        return;

    const struct lap_packet *oldest = packet_of(writer, rare->sequence + 1);
    size_t size = oldest->tid == header.tid ? oldest->published - LAP_PACKET_ORIGIN : 0;
    struct lap_rare_entry entry;
    for (size_t at = 0; size <= LAP_PACKET_ROOM && at + sizeof entry <= size; at += entry.size) {
        memcpy(&entry, oldest->records + at, sizeof entry);
        at += sizeof entry;
        if (entry.size < GAP_SIZE || entry.size > size - at)
            break;
        take_over(writer, entry, oldest->records + at);
    }
    rare->moved += rare->used;
    if (rare->sequence % writer->rare_count == 0)
        adjust_share(writer);
}

static bool make_room(struct lap_writer *writer, size_t size)
{
    for (uint32_t tries = 2U * writer->rare_count; size > LAP_PACKET_ROOM - writer->rare.used;
         tries--) {
        if (!tries || !lap_storage_reserve_rare_packet(writer))
            return false;
        begin_packet(writer);
    }
    return true;
}

void lap_rare_store(struct lap_writer *writer, uint32_t id, struct lap_rare_entry entry,
                    const struct lap_rare_piece pieces[2])
{
    struct lap_rare *rare = &writer->rare;
    struct lap_tally *tally = &rare->tallies[id];

    if (pieces) {
        size_t size = sizeof entry + pieces[0].size + pieces[1].size;

        tally->largest = (uint16_t)LAP_MAX(tally->largest, size);

        uint32_t width = width_of(writer, id, entry.number);
        if (width <= rare->share && make_room(writer, size)) {
            append(writer, entry, pieces);
            tally->state = LAP_RARE_SAVED;
            return;
        }
        /* If there was no room, do not look for as much again soon. */
        rare->share = LAP_MIN(rare->share, width - 1);
    }
    if ((tally->state == LAP_RARE_SAVED ||
         (tally->state == LAP_RARE_NOTHING && lap_rare_is_span(id))) &&
        make_room(writer, sizeof entry + GAP_SIZE))
        append_gap(writer, id, entry);
    tally->state = LAP_RARE_GAP;
}
