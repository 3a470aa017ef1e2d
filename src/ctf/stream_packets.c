/*
 * From packet to packet, and past damage.
 *
 * A packet's size is believed if the file ends or a magic number stands where it says. Otherwise
 * the next sound header is searched for, and the packet's events are read up to there at most.
 * Either way the next packet lies further on, and the searching takes time in proportion to the
 * file.
 */
#include "ctf/stream.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_REPORTS = 100, /* For one file. */
    TEXT_SAMPLE = 64,
};

void lap_ctf_stream_damage(struct ctf_stream *stream, uint64_t offset, const char *format, ...)
{
    char message[512];
    va_list args;

    if (stream->damage_count > MAX_REPORTS)
        return;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    lap_problem(stream->problems, LAP_DAMAGE, stream->window.file->label, offset, "%s",
                stream->damage_count++ < MAX_REPORTS
                    ? message
                    : "there is more damage from here on, which is not listed");
}

/* People leave notes in a trace's folder. */
static bool is_text_file(const struct ctf_window *window)
{
    uint8_t sample[TEXT_SAMPLE];
    size_t size = LAP_MIN(sizeof sample, window->file->size), plain = 0;

    if (lap_ctf_window_copy(window, 0, sample, size, NULL) < 0)
        return false;
    for (size_t i = 0; i < size; i++) {
        if (sample[i] < ' ' && sample[i] != '\t' && sample[i] != '\r' && sample[i] != '\n')
            return false;
        plain += sample[i] < 0x7f;
    }
    return 4 * plain > 3 * size;
}

static int skip_bad_packet(struct ctf_stream *stream, const struct lap_error *fault,
                           struct lap_error *err)
{
    const struct lap_ctf_file *file = stream->window.file;
    uint64_t offset = stream->next_packet, next = offset + 1;
    int status = 0;

    /* Without a magic number to search for, the best guess is that packets are of one size. */
    if (!stream->trace->layout.has_magic && stream->usual_size)
        next = LAP_MIN(offset + stream->usual_size, file->size);
    else
        status = lap_ctf_packet_find(stream->trace, &stream->window, &next, err);
    if (status < 0)
        return status;
    if (offset == 0 && next == file->size && stream->trace->layout.has_magic &&
        is_text_file(&stream->window))
        lap_problem(stream->problems, LAP_WARNING, file->label, LAP_NO_OFFSET,
                    "this is text and no stream of the trace; skipped");
    else
        lap_ctf_stream_damage(stream, offset, "%s; skipped %" PRIu64 " bytes", fault->message,
                              next - offset);
    stream->next_packet = next;
    stream->after_damage = true;
    return 0;
}

/* Sets where this packet's events end, and where the next packet starts. */
static int bound_packet(struct ctf_stream *stream, struct lap_error *err)
{
    const struct ctf_packet *packet = &stream->packet;
    uint64_t claimed = packet->offset + packet->size, found = claimed;
    int status = lap_ctf_packet_may_start(stream->trace, &stream->window, claimed, err);

    if (status == 0) {
        found = packet->offset + 1;
        status = lap_ctf_packet_find(stream->trace, &stream->window, &found, err);
    }
    if (status < 0)
        return status;
    stream->next_packet = LAP_MIN(claimed, found);

    uint64_t present = stream->next_packet - packet->offset;
    stream->end = LAP_MIN(packet->content_bits, 8 * present);
    stream->padding = packet->offset + (stream->end + 7) / 8;
    stream->is_cut = found < claimed;
    if (stream->is_cut)
        lap_ctf_stream_damage(
            stream, packet->offset, "a packet of %" PRIu64 " bytes is cut after %" PRIu64 ", by %s",
            packet->size, present,
            found == stream->window.file->size ? "the end of the file" : "the next packet");
    else if (packet->has_size)
        stream->usual_size = packet->size;
    return 0;
}

/* How far a counter of that width went on. One that went back was restarted. */
static uint64_t advance(uint64_t from, uint64_t to, uint64_t mask)
{
    uint64_t distance = (to - from) & mask;

    return to < from && distance > mask / 2 ? 0 : distance;
}

static void count_losses(struct ctf_stream *stream)
{
    const struct ctf_packet *packet = &stream->packet;
    struct ctf_counters before = stream->counters;
    uint64_t step = advance(before.sequence, packet->sequence, packet->sequence_mask);

    stream->counters = (struct ctf_counters){true, packet->sequence, packet->discarded};
    if (stream->trace->metadata.is_dump)
        return;
    stream->lost_packets = before.known && step && !stream->after_damage ? step - 1 : 0;
    /* In a stream that starts in its middle, the first count is of a time that we do not see. */
    if (before.known || packet->sequence == 0)
        stream->lost_events = advance(before.discarded, packet->discarded, packet->discarded_mask);
}

/* Valid traces exist whose streams all have another UUID than their metadata. */
static void check_uuid(struct ctf_stream *stream)
{
    if (!stream->packet.is_foreign || stream->warned_of_uuid)
        return;
    if (stream->counters.known && stream->packet.offset) {
        lap_ctf_stream_damage(stream, stream->packet.offset,
                              "a packet has another UUID than those before it; read all the same");
        return;
    }
    lap_problem(stream->problems, LAP_WARNING, stream->window.file->label, stream->packet.offset,
                "a packet's UUID is not the metadata's; they may be of different traces");
    stream->warned_of_uuid = true;
}

/*
 * A wrong size may happen to end at a later packet. The numbers then have a gap, and the missing
 * packets are in what seemed to be padding. 1 if so, with next_packet set back to the first of
 * them.
 */
static int find_swallowed(struct ctf_stream *stream, struct lap_error *err)
{
    const struct ctf_packet *packet = &stream->packet;
    uint64_t found = stream->padding;

    if (!stream->counters.known || !found || found >= packet->offset || stream->after_damage ||
        advance(stream->counters.sequence, packet->sequence, packet->sequence_mask) <= 1)
        return 0;

    int status = lap_ctf_packet_find(stream->trace, &stream->window, &found, err);
    if (status < 0 || found >= packet->offset)
        return status;
    lap_ctf_stream_damage(stream, found, "the packet before this one has too great a size");
    stream->next_packet = found;
    stream->after_damage = true;
    return 1;
}

static int enter_next_packet(struct ctf_stream *stream, struct lap_error *err)
{
    while (stream->next_packet < stream->window.file->size) {
        struct lap_error fault;
        int status = lap_ctf_window_move(&stream->window, stream->next_packet, 1, err);

        if (status < 0)
            return status;
        stream->packet.clock = stream->clock;
        status = lap_ctf_packet_read(&stream->packet, stream->trace, &stream->window,
                                     stream->next_packet, &fault);
        if (status == LAP_BAD_DATA)
            status = skip_bad_packet(stream, &fault, err);
        else if (status < 0)
            *err = fault;
        else if ((status = find_swallowed(stream, err)) == 0)
            return (status = bound_packet(stream, err)) < 0 ? status : 1;
        if (status < 0)
            return status;
    }
    return 0;
}

int lap_ctf_stream_next_packet(struct ctf_stream *stream, struct lap_error *err)
{
    int status = enter_next_packet(stream, err);

    if (status <= 0)
        return status;
    /* Part of such a header is the next packet's, so nothing that it says holds. */
    stream->after_damage |= stream->end < stream->packet.header_bits;
    if (stream->end >= stream->packet.header_bits) {
        check_uuid(stream);
        count_losses(stream);
        stream->after_damage = false;
        stream->clock = stream->packet.clock;
    }
    stream->first_event = stream->packet.header_bits;
    return 1;
}
