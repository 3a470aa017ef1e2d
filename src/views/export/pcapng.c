/*
 * References marked LAP_ETHERNET, and packets made up from recorded socket calls, as a pcapng
 * capture (draft-ietf-opsawg-pcapng).
 *
 * Bytes that are known to belong to something else by now never appear: such a frame is its kept
 * head, or empty, and in either case a capture that was cut short. A frame with bytes that only may
 * be the packet's, or one that was not sent, is on an interface whose name says so. Wireshark shows
 * that name in the frame's first line.
 */
#include "base/spool.h"
#include "format/packets.h"
#include "timeline/recorded.h"
#include "views/export/export.h"
#include "views/export/sockets.h"
#include "views/print/print.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SECTION_HEADER_BLOCK = 0x0a0d0d0a,
    INTERFACE_BLOCK = 1,
    PACKET_BLOCK = 6,
    BYTE_ORDER_MAGIC = 0x1a2b3c4d,
    LINKTYPE_ETHERNET = 1,
    LINKTYPE_RAW = 101, /* IPv4 or IPv6. */

    OPTION_END = 0,
    OPTION_COMMENT = 1,
    OPTION_APPLICATION = 4,     /* Of a section. */
    OPTION_NAME = 2,            /* Of an interface. */
    OPTION_FLAGS = 2,           /* Of a packet: 1 is inbound, and 2 outbound. */
    OPTION_TIME_RESOLUTION = 9, /* Of an interface. */

    /* Wireshark refuses the whole file for a longer frame, or a block of 16 MiB. */
    MAX_FRAME = 262144,
    MAX_COMMENTS = 1000,
    MAX_OPTION = 8192,
};

static const char reconstructed[] = "reconstructed from socket calls";

/* One for each event name and caveat, so that rx and tx stay apart. */
struct interface {
    const char *name, *caveat;
};

struct capture {
    const struct lap_export *job;
    struct lap_socket_streams sockets;
    struct lap_printer *printer;
    struct lap_out blocks; /* Those of the event in hand. */
    struct lap_out spool;  /* All earlier ones: the section header before them lists the losses. */
    struct lap_out text;
    LAP_VEC(struct interface) interfaces;
    size_t losses_shown;
    uint64_t frames;
};

static void end_capture(struct capture *capture)
{
    lap_printer_close(capture->printer);
    lap_out_close(&capture->blocks);
    lap_spool_close(&capture->spool);
    lap_out_close(&capture->text);
    lap_socket_streams_free(&capture->sockets);
    LAP_VEC_FREE(&capture->interfaces);
}

static void put_u32(struct lap_out *out, uint32_t value)
{
    lap_out_bytes(out, &value, sizeof value);
}

static void put_padded(struct lap_out *out, const void *data, size_t size)
{
    lap_out_bytes(out, data, size);
    lap_out_bytes(out, "\0\0\0", -size & 3);
}

static void put_option(struct lap_out *out, uint16_t code, const char *value, size_t size)
{
    if (size > MAX_OPTION)
        for (size = MAX_OPTION; size && (value[size] & 0xc0) == 0x80;) /* Between characters. */
            size--;
    put_u32(out, code | (uint32_t)size << 16);
    put_padded(out, value, size);
}

static void put_text_option(struct lap_out *out, uint16_t code, struct lap_out *text)
{
    put_option(out, code, text->data, text->used);
    text->used = 0;
}

/* Blocks are made in memory, where their length can be filled in afterwards. */
static size_t begin_block(struct lap_out *out, uint32_t type)
{
    size_t start = out->used;

    put_u32(out, type);
    put_u32(out, 0);
    return start;
}

static void end_block(struct lap_out *out, size_t start)
{
    put_u32(out, OPTION_END);

    uint32_t length = (uint32_t)(out->used - start + sizeof length);
    put_u32(out, length);
    if (!out->error)
        memcpy(out->data + start + sizeof length, &length, sizeof length);
}

static void put_interface(struct capture *capture, struct interface interface)
{
    size_t start = begin_block(&capture->blocks, INTERFACE_BLOCK);

    put_u32(&capture->blocks, interface.name == reconstructed ? LINKTYPE_RAW : LINKTYPE_ETHERNET);
    put_u32(&capture->blocks, MAX_FRAME);
    lap_out_text_string(&capture->text, interface.name);
    lap_out_string(&capture->text, interface.caveat);
    put_text_option(&capture->blocks, OPTION_NAME, &capture->text);
    put_option(&capture->blocks, OPTION_TIME_RESOLUTION, "\x09", 1);
    end_block(&capture->blocks, start);
}

static int find_interface(struct capture *capture, struct interface wanted)
{
    for (size_t i = 0; i < capture->interfaces.count; i++)
        if (strcmp(capture->interfaces.items[i].name, wanted.name) == 0 &&
            strcmp(capture->interfaces.items[i].caveat, wanted.caveat) == 0)
            return (int)i;
    if (!LAP_VEC_PUSH(&capture->interfaces, wanted))
        return LAP_NO_MEMORY;
    put_interface(capture, wanted);
    return (int)capture->interfaces.count - 1;
}

/* `field` is the reference that the bytes came from, or NULL. */
static void describe_frame(struct capture *capture, const struct lap_event *event,
                           const struct lap_field *field)
{
    const struct lap_reference *frame = field ? field->reference : NULL;
    struct lap_out *text = &capture->text;
    size_t size;

    lap_out_format(text, "thread %d (", event->tid);
    lap_out_text_string(text, event->comm);
    lap_out_char(text, ')');
    if (frame) {
        lap_out_format(text, ", state %s", lap_reference_state_name(frame->state));
        if (frame->reason)
            lap_out_format(text, " (%s)", frame->reason);
        if (lap_reference_contents(frame, &size) != frame->bytes || !size)
            lap_out_string(text, frame->head_size ? ", kept head only" : ", no bytes kept");
    }
    lap_out_string(text, ", ");
    lap_out_text_string(text, event->class->name);
    if (frame) {
        lap_out_char(text, ' ');
        lap_out_text_string(text, field->class->name);
        lap_out_format(text, "=0x%" PRIx64, frame->address);
    }
    for (const struct lap_field *other = event->fields.items;
         other < event->fields.items + event->fields.count; other++) {
        if (other->class->type == LAP_TYPE_REFERENCE || other->class->type == LAP_TYPE_BYTES)
            continue;
        lap_out_char(text, ' ');
        lap_out_text_string(text, other->class->name);
        lap_out_char(text, '=');
        lap_print_text_value(capture->printer, text, event, other);
    }
}

/* Comments on the losses from `first` on. */
static void put_losses(struct lap_out *out, const struct lap_losses *losses, size_t first,
                       size_t end)
{
    char more[64];

    for (size_t i = first; i < LAP_MIN(end, first + MAX_COMMENTS); i++)
        put_option(out, OPTION_COMMENT, lap_losses_at(losses, i), strlen(lap_losses_at(losses, i)));
    if (end - first > MAX_COMMENTS) {
        snprintf(more, sizeof more, "%zu more losses", end - first - MAX_COMMENTS);
        put_option(out, OPTION_COMMENT, more, strlen(more));
    }
}

static uint64_t wall_time(const struct lap_event *event)
{
    int64_t time = event->time_ns;

    lap_wall_time_of(event, &time);
    return (uint64_t)LAP_MAX(time, 0);
}

/* `packet` is a whole frame, or headers that were made up and the data that follows them. */
static int put_packet(struct capture *capture, const struct lap_event *event,
                      const struct lap_field *field, struct interface wanted,
                      const struct lap_made_packet *packet)
{
    const struct lap_losses *losses = capture->job->losses;
    struct lap_out *out = &capture->blocks;
    int interface = find_interface(capture, wanted);

    if (interface < 0)
        return interface;

    size_t size = packet->header_size + packet->data_size;
    uint64_t length = packet->header_size + LAP_MIN(packet->data_length, INT32_MAX);
    uint64_t time = wall_time(event);
    size_t start = begin_block(out, PACKET_BLOCK);

    put_u32(out, (uint32_t)interface);
    put_u32(out, (uint32_t)(time >> 32));
    put_u32(out, (uint32_t)time);
    put_u32(out, (uint32_t)size);
    put_u32(out, (uint32_t)LAP_MAX(length, size));
    lap_out_bytes(out, packet->headers, packet->header_size); /* A multiple of four. */
    put_padded(out, packet->data, packet->data_size);
    if (packet->header_size) {
        put_option(out, OPTION_FLAGS, packet->is_outbound ? "\2\0\0" : "\1\0\0", 4);
        lap_out_string(&capture->text, "reconstructed, ");
    }
    describe_frame(capture, event, field);
    put_text_option(out, OPTION_COMMENT, &capture->text);
    put_losses(out, losses, capture->losses_shown, losses->recorded.count);
    capture->losses_shown = losses->recorded.count;
    end_block(out, start);
    capture->frames++;
    return 0;
}

static int put_made_packet(struct lap_socket_streams *sockets, const struct lap_event *event,
                           const struct lap_made_packet *packet)
{
    return put_packet(LAP_CONTAINER(sockets, struct capture, sockets), event,
                      lap_recorded_field(event, "data", LAP_TYPE_REFERENCE),
                      (struct interface){reconstructed, ""}, packet);
}

/* For a frame of which `size` bytes are shown. */
static const char *caveat_of(const struct lap_event *event, const struct lap_reference *frame,
                             size_t size)
{
    static const char *const caveats[][3] = {
        {"", " (UNVERIFIED after the head)", " (UNVERIFIED)"},
        {" (refused)", " (refused, UNVERIFIED after the head)", " (refused, UNVERIFIED)"},
    };
    const struct lap_field *outcome =
        lap_recorded_field(event, LAP_PACKET_OUTCOME, LAP_TYPE_STRING);
    bool is_refused = outcome && lap_text_is((struct lap_text){outcome->text, outcome->count},
                                             LAP_PACKET_REFUSED);
    bool is_known = frame->state == LAP_STATE_INTACT || size <= frame->head_size;

    return caveats[is_refused][is_known ? 0 : frame->head_size ? 1 : 2];
}

static int put_frames(struct capture *capture, const struct lap_event *event,
                      struct lap_fields fields)
{
    int status = 0;

    for (size_t i = 0; i < fields.count && status == 0; i++) {
        const struct lap_field *field = &fields.items[i];

        if (field->class->type != LAP_TYPE_REFERENCE || !field->reference->ethernet)
            continue;

        struct lap_made_packet frame = {.data_length = field->reference->length};
        frame.data = lap_reference_contents(field->reference, &frame.data_size);
        frame.data_size = LAP_MIN(frame.data_size, MAX_FRAME);
        status = put_packet(capture, event, field,
                            (struct interface){event->class->name,
                                               caveat_of(event, field->reference, frame.data_size)},
                            &frame);
    }
    return status;
}

static void put_section_header(struct lap_out *out, const struct lap_losses *losses)
{
    static const char application[] = "lastlap " LAP_RELEASE;
    size_t start = begin_block(out, SECTION_HEADER_BLOCK);

    put_u32(out, BYTE_ORDER_MAGIC);
    put_u32(out, 1);          /* Version 1.0. */
    put_u32(out, UINT32_MAX); /* A length of -1: not given. */
    put_u32(out, UINT32_MAX);
    put_option(out, OPTION_APPLICATION, application, sizeof application - 1);
    put_losses(out, losses, 0, lap_losses_count(losses));
    end_block(out, start);
}

static int read_frames(struct capture *capture, struct lap_error *err)
{
    struct lap_source *source = capture->job->source;
    const struct lap_event *event;
    int status;

    while ((status = source->next(source, &event, err)) > 0) {
        if (event->class->kind == LAP_EVENT_LOSS)
            lap_losses_record(capture->job->losses, event);
        status = put_frames(capture, event, event->fields);
        if (status == 0)
            status = put_frames(capture, event, event->extra);
        if (status == 0)
            status = lap_socket_streams_see(&capture->sockets, event);
        if (status < 0)
            return lap_fail_memory(err);
        lap_out_bytes(&capture->spool, capture->blocks.data, capture->blocks.used);
        capture->blocks.used = 0;
    }
    return status;
}

int lap_export_pcapng(const struct lap_export *job, struct lap_out *out, struct lap_error *err)
{
    LAP_SCOPED(end_capture) struct capture capture = {job, {put_made_packet}};

    if (lap_out_open(&capture.blocks, -1, err) < 0 || lap_out_open(&capture.text, -1, err) < 0 ||
        lap_printer_open(NULL, &capture.printer, err) < 0)
        return LAP_NO_MEMORY;

    int status = lap_spool_open(&capture.spool, err);
    if (status == 0)
        status = read_frames(&capture, err);
    if (status < 0)
        return status;
    if (capture.frames == 0) {
        lap_problem(&job->losses->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "the capture is empty: no reference is marked LAP_ETHERNET, and "
                    "--record io saw no socket");
        put_interface(&capture,
                      (struct interface){"lastlap", ""}); /* libpcap refuses a file without one. */
    }
    put_section_header(&capture.text, job->losses);
    if (capture.blocks.error || capture.text.error)
        return lap_fail_memory(err);
    lap_out_bytes(out, capture.text.data, capture.text.used);
    lap_out_bytes(out, capture.blocks.data, capture.blocks.used);
    return lap_spool_copy(&capture.spool, out, err);
}
