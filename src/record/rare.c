/* Counts each thread's events by id, and finds the rare ones before they are overwritten. */
#include "base/macros.h"
#include "record/recorder.h"

enum {
    FREQUENT = 2 * LAP_RARE_DEPTH, /* So many in this half and the last earn an id credit. */
    CREDIT = INT16_MAX,
    BYTES_PER_MARK = 1024, /* Of the ring. More marks would cost more than a search does. */
    OLDEST_HALF = 1 << 2,  /* In lap_tally.unmarked. */
};

static uint32_t credit_of(const struct lap_writer *writer, uint32_t id)
{
    /* The inline code leaves it negative when it finds none. */
    return (uint32_t)LAP_MAX(writer->fast.credit[id], 0);
}

uint32_t lap_rare_total(const struct lap_writer *writer, uint32_t id)
{
    return writer->rare.tallies[id].granted - credit_of(writer, id);
}

bool lap_rare_is_span(uint32_t id)
{
    return lap_recorder.kinds[id] == LAP_KIND_BEGIN_ || lap_recorder.kinds[id] == LAP_KIND_END_;
}

void lap_rare_reset(struct lap_writer *writer)
{
    struct lap_rare *rare = &writer->rare;

    memset(rare->tallies, 0, rare->id_limit * sizeof *rare->tallies);
    memset(writer->fast.credit, 0, rare->id_limit * sizeof *writer->fast.credit);
    memset(rare->mark_counts, 0, sizeof rare->mark_counts);
    rare->first_sequence = writer->sequence + 1;
    rare->id_limit = rare->sought = rare->next_mark = rare->moved = rare->widest = 0;
    rare->used = LAP_PACKET_ROOM;
    rare->share = (uint32_t)writer->rare_count * LAP_PACKET_SIZE / 2;
}

/* A call means little without those around it, and a program has thousands of rare ones. */
static bool is_call(const struct lap_writer *writer, uint32_t id)
{
    struct lap_schema schema;

    return lap_schema_get(&writer->session->tables, id, &schema) && schema.count &&
           lap_text_is(schema.fields[0].name, "lastlap_frame");
}

void lap_rare_count(struct lap_writer *writer, uint32_t id, uint32_t offset, uint32_t ticks)
{
    struct lap_rare *rare = &writer->rare;
    struct lap_tally *tally = &rare->tallies[id];
    uint32_t *count = &rare->mark_counts[rare->present];
    size_t most = writer->place.packet_count * lap_writer_packet_size(writer) / BYTES_PER_MARK;

    rare->id_limit = LAP_MAX(rare->id_limit, id + 1);
    if (!tally->granted && lap_rare_is_span(id) && is_call(writer, id))
        tally->state = LAP_RARE_NEVER;
    if (writer->rare_count && tally->state != LAP_RARE_NEVER && !(tally->unmarked & 1) &&
        tally->granted - tally->newer < FREQUENT && *count < LAP_MIN(most, LAP_RARE_MARKS)) {
        rare->marks[rare->present][(*count)++] =
            (struct lap_rare_mark){writer->base, ticks, (uint16_t)writer->slot, (uint16_t)offset};
        writer->fast.credit[id] = 0;
    } else {
        tally->unmarked |= 1;
        writer->fast.credit[id] = CREDIT;
    }
    tally->granted += 1 + credit_of(writer, id);
}

/* The packet that is about to be overwritten. */
struct victim {
    struct lap_writer *writer;
    uint32_t sequence;
    struct lap_rare_piece packet, following;
};

/* A wild write may have hit the header, so the size is bounded. */
static struct lap_rare_piece records_in(const struct lap_writer *writer, uint32_t slot)
{
    const struct lap_packet *packet = lap_writer_packet(writer, slot % writer->place.packet_count);
    size_t size = packet->published - LAP_PACKET_ORIGIN;

    return (struct lap_rare_piece){
        packet->records, size <= lap_writer_packet_size(writer) - sizeof *packet ? size : 0};
}

/* The header of the record at that offset; 0 unless there is a whole one. */
static uint32_t header_at(struct lap_rare_piece packet, size_t offset)
{
    uint32_t header;

    if (offset + sizeof header > packet.size)
        return 0;
    memcpy(&header, packet.records + offset, sizeof header);

    size_t size = header & 0xffff;
    return size >= sizeof header && size <= packet.size - offset && header >> 16 < LAP_MAX_SCHEMAS
               ? header
               : 0;
}

/* The size of the extras from that offset on, as far as they fit in `room`. */
static size_t extras_at(struct lap_rare_piece packet, size_t offset, size_t room)
{
    size_t size = 0;

    for (uint32_t header; (header = header_at(packet, offset + size)) &&
                          lap_recorder.kinds[header >> 16] == LAP_KIND_EXTRA_ &&
                          size + (header & 0xffff) <= room;)
        size += header & 0xffff;
    return size;
}

static void save_event(const struct victim *victim, uint32_t header,
                       const struct lap_rare_mark *mark)
{
    struct lap_rare *rare = &victim->writer->rare;
    struct lap_tally *tally = &rare->tallies[header >> 16];
    size_t size = header & 0xffff, following = 0;

    if (tally->next == tally->newer)
        return;
    rare->sought -= rare->sought && (tally->unmarked & OLDEST_HALF);

    struct lap_rare_entry entry = {mark->base, mark->ticks, tally->next++, victim->sequence,
                                   mark->offset};
    if (size > LAP_RARE_ROOM ||
        lap_rare_total(victim->writer, header >> 16) - entry.number > LAP_RARE_DEPTH) {
        lap_rare_store(victim->writer, header >> 16, entry, NULL);
        return;
    }
    size += extras_at(victim->packet, mark->offset + size, LAP_RARE_ROOM - size);
    if (mark->offset + size == victim->packet.size)
        following = extras_at(victim->following, 0, LAP_RARE_ROOM - size);
    lap_rare_store(victim->writer, header >> 16, entry,
                   (struct lap_rare_piece[]){{victim->packet.records + mark->offset, size},
                                             {victim->following.records, following}});
}

/* How many records with that header stand in a row. Their places need no load, so this is quick. */
static uint32_t run_at(struct lap_rare_piece packet, size_t offset, uint32_t header)
{
    size_t size = header & 0xffff;
    uint32_t count = 1;

    for (offset += size; offset + size <= packet.size; offset += size, count++)
        if (memcmp(packet.records + offset, &header, sizeof header) != 0)
            break;
    return count;
}

/* How many of a run need not be offered: all if the id is not wanted, else those too old for it. */
static uint32_t pass_over(const struct victim *victim, uint32_t id, uint32_t run)
{
    struct lap_rare *rare = &victim->writer->rare;
    struct lap_tally *tally = &rare->tallies[id];

    if (tally->next == tally->newer)
        return run;

    uint32_t depth = lap_rare_total(victim->writer, id) - tally->next;
    if (depth <= LAP_RARE_DEPTH || tally->state != LAP_RARE_GAP)
        return 0;
    run = LAP_MIN(run, LAP_MIN(depth - LAP_RARE_DEPTH, tally->newer - tally->next));
    tally->next += run;
    rare->sought -= tally->unmarked & OLDEST_HALF ? LAP_MIN(run, rare->sought) : 0;
    return run;
}

/* Follows the time as dump/walk.c does, and offers the events that may be wanted. */
static void search(const struct victim *victim, struct lap_instant start)
{
    struct lap_rare_mark mark = {start};
    uint32_t header;

    for (size_t offset = 0; (header = header_at(victim->packet, offset));) {
        uint32_t id = header >> 16, size = header & 0xffff, kind = lap_recorder.kinds[id];

        for (uint32_t run = run_at(victim->packet, offset, header); run;) {
            uint32_t passed = pass_over(victim, id, run), taken = LAP_MAX(passed, 1);
            size_t last = offset + (size_t)(taken - 1) * size;
            const unsigned char *body = victim->packet.records + last + sizeof header;

            if ((id == LAP_ID_INSTANT || id == LAP_ID_TICK) && size == LAP_INSTANT_RECORD) {
                memcpy(&mark.base, body, sizeof mark.base);
                mark.ticks = 0;
            } else if (kind != LAP_KIND_BURST_ && kind != LAP_KIND_EXTRA_ && size >= 8) {
                memcpy(&mark.ticks, body, sizeof mark.ticks);
            }
            mark.offset = (uint16_t)last;
            if (!passed)
                save_event(victim, header, &mark);
            offset = last + size;
            run -= taken;
        }
    }
}

/* Decides which ids are wanted from the half that is overwritten next, and which stay frequent. */
static void begin_half(struct lap_writer *writer, uint32_t sequence)
{
    struct lap_rare *rare = &writer->rare;

    rare->present = (rare->present + 1) % LAP_COUNT(rare->marks);
    rare->mark_counts[rare->present] = rare->next_mark = rare->sought = 0;
    for (uint32_t id = LAP_FIRST_SCHEMA; id < rare->id_limit; id++) {
        struct lap_tally *tally = &rare->tallies[id];

        if (tally->state == LAP_RARE_NEVER)
            continue;
        tally->next = tally->newer;
        tally->newer = tally->present;
        tally->present = lap_rare_total(writer, id);
        tally->unmarked <<= 1;
        if (tally->present - tally->newer < LAP_RARE_DEPTH) {
            tally->granted = tally->present;
            writer->fast.credit[id] = 0;
            rare->sought += tally->unmarked & OLDEST_HALF ? tally->newer - tally->next : 0;
            continue;
        }
        tally->unmarked |= 1;
        if (tally->next != tally->newer)
            lap_rare_store(writer, id,
                           (struct lap_rare_entry){.number = tally->next, .sequence = sequence},
                           NULL);
        tally->next = tally->newer;
    }
}

void lap_rare_save(struct lap_writer *writer, uint32_t slot)
{
    struct lap_rare *rare = &writer->rare;
    uint32_t count = writer->place.packet_count;
    uint64_t sequence = writer->sequence + 1 - count;

    if (!writer->rare_count)
        return;
    if (slot == 0 || slot == count / 2)
        begin_half(writer, (uint32_t)sequence);

    uint32_t oldest = (rare->present + 1) % LAP_COUNT(rare->marks), first = rare->next_mark;
    const struct lap_rare_mark *marks = rare->marks[oldest];
    while (rare->next_mark < rare->mark_counts[oldest] && marks[rare->next_mark].slot == slot)
        rare->next_mark++;
    if ((!rare->sought && first == rare->next_mark) ||
        writer->sequence + 1 < rare->first_sequence + count)
        return;

    struct victim victim = {writer, (uint32_t)sequence, records_in(writer, slot),
                            records_in(writer, slot + 1)};
    if (rare->sought) {
        search(&victim, lap_writer_packet(writer, slot)->start);
        return;
    }
    for (const struct lap_rare_mark *mark = marks + first; mark < marks + rare->next_mark; mark++)
        save_event(&victim, header_at(victim.packet, mark->offset), mark);
}
