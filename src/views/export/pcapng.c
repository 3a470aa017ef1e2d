/*
 * References marked LAP_ETHERNET as a pcapng capture (draft-ietf-opsawg-pcapng).
 *
 * Bytes that are known to belong to something else by now never appear: such a frame is its kept
 * head, or empty, and in either case a capture that was cut short.
 */
#include "base/spool.h"
#include "views/export/export.h"
#include "views/print/print.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SECTION_HEADER_BLOCK = 0x0a0d0d0a,
    INTERFACE_BLOCK = 1,
    PACKET_BLOCK = 6,
    BYTE_ORDER_MAGIC = 0x1a2b3c4d,
    LINKTYPE_ETHERNET = 1,

    OPTION_END = 0,
    OPTION_COMMENT = 1,
    OPTION_APPLICATION = 4,     /* Of a section. */
    OPTION_NAME = 2,            /* Of an interface. */
    OPTION_TIME_RESOLUTION = 9, /* Of an interface. */

    /* Wireshark refuses the whole file for a longer frame, or a block of 16 MiB. */
    MAX_FRAME = 262144,
    MAX_COMMENTS = 1000,
    MAX_OPTION = 8192,
};

struct capture {
    const struct lap_export *job;
    struct lap_printer *printer;
    struct lap_out blocks; /* Those of the event in hand. */
    struct lap_out spool;  /* All earlier ones: the section header before them lists the losses. */
    struct lap_out text;
    LAP_VEC(const char *) interfaces; /* One for each event name, so that rx and tx stay apart. */
    size_t losses_shown;
    uint64_t frames;
};

static void end_capture(struct capture *capture)
{
    lap_printer_close(capture->printer);
    lap_out_close(&capture->blocks);
    lap_spool_close(&capture->spool);
    lap_out_close(&capture->text);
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

static void put_interface(struct capture *capture, const char *name)
{
    size_t start = begin_block(&capture->blocks, INTERFACE_BLOCK);

    put_u32(&capture->blocks, LINKTYPE_ETHERNET);
    put_u32(&capture->blocks, MAX_FRAME);
    lap_out_text_string(&capture->text, name);
    put_text_option(&capture->blocks, OPTION_NAME, &capture->text);
    put_option(&capture->blocks, OPTION_TIME_RESOLUTION, "\x09", 1);
    end_block(&capture->blocks, start);
}

static int find_interface(struct capture *capture, const char *name, struct lap_error *err)
{
    for (size_t i = 0; i < capture->interfaces.count; i++)
        if (strcmp(capture->interfaces.items[i], name) == 0)
            return (int)i;
    if (!LAP_VEC_PUSH(&capture->interfaces, name))
        return lap_fail_memory(err);
    put_interface(capture, name);
    return (int)capture->interfaces.count - 1;
}

static bool bytes_are_the_frame(const struct lap_reference *frame)
{
    if (frame->state == LAP_STATE_CHANGED || frame->state == LAP_STATE_RECYCLED)
        return false;
    /* A part of the frame has not been compared with anything yet. */
    return frame->size >= frame->head_size &&
           (!frame->head_size || memcmp(frame->bytes, frame->head, frame->head_size) == 0);
}

static void describe_frame(struct capture *capture, const struct lap_event *event,
                           const struct lap_field *field)
{
    const struct lap_reference *frame = field->reference;
    struct lap_out *text = &capture->text;

    lap_out_format(text, "thread %d (", event->tid);
    lap_out_text_string(text, event->comm);
    lap_out_format(text, "), state %s", lap_reference_state_name(frame->state));
    if (frame->reason)
        lap_out_format(text, " (%s)", frame->reason);
    if (!bytes_are_the_frame(frame) || !frame->size)
        lap_out_string(text, frame->head_size ? ", kept head only" : ", no bytes kept");
    lap_out_string(text, ", ");
    lap_out_text_string(text, event->class->name);
    lap_out_char(text, ' ');
    lap_out_text_string(text, field->class->name);
    lap_out_format(text, "=0x%" PRIx64, frame->address);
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

static int put_frame(struct capture *capture, const struct lap_event *event,
                     const struct lap_field *field, struct lap_error *err)
{
    const struct lap_reference *frame = field->reference;
    const struct lap_losses *losses = capture->job->losses;
    struct lap_out *out = &capture->blocks;
    int interface = find_interface(capture, event->class->name, err);

    if (interface < 0)
        return interface;

    bool whole = bytes_are_the_frame(frame);
    size_t size = LAP_MIN(whole ? frame->size : frame->head_size, MAX_FRAME);
    uint64_t time = wall_time(event);
    size_t start = begin_block(out, PACKET_BLOCK);

    put_u32(out, (uint32_t)interface);
    put_u32(out, (uint32_t)(time >> 32));
    put_u32(out, (uint32_t)time);
    put_u32(out, (uint32_t)size);
    put_u32(out, (uint32_t)LAP_MIN(LAP_MAX(frame->length, size), INT32_MAX));
    put_padded(out, whole ? frame->bytes : frame->head, size);
    describe_frame(capture, event, field);
    put_text_option(out, OPTION_COMMENT, &capture->text);
    put_losses(out, losses, capture->losses_shown, losses->recorded.count);
    capture->losses_shown = losses->recorded.count;
    end_block(out, start);
    capture->frames++;
    return 0;
}

static int put_frames(struct capture *capture, const struct lap_event *event,
                      struct lap_fields fields, struct lap_error *err)
{
    int status = 0;

    for (size_t i = 0; i < fields.count && status == 0; i++)
        if (fields.items[i].class->type == LAP_TYPE_REFERENCE &&
            fields.items[i].reference->ethernet)
            status = put_frame(capture, event, &fields.items[i], err);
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
        status = put_frames(capture, event, event->fields, err);
        if (status == 0)
            status = put_frames(capture, event, event->extra, err);
        if (status < 0)
            break;
        lap_out_bytes(&capture->spool, capture->blocks.data, capture->blocks.used);
        capture->blocks.used = 0;
    }
    return status;
}

int lap_export_pcapng(const struct lap_export *job, struct lap_out *out, struct lap_error *err)
{
    LAP_SCOPED(end_capture) struct capture capture = {job};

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
                    "the capture is empty: no reference is marked LAP_ETHERNET");
        put_interface(&capture, "lastlap"); /* libpcap refuses a file without one. */
    }
    put_section_header(&capture.text, job->losses);
    if (capture.blocks.error || capture.text.error)
        return lap_fail_memory(err);
    lap_out_bytes(out, capture.text.data, capture.text.used);
    lap_out_bytes(out, capture.blocks.data, capture.blocks.used);
    return lap_spool_copy(&capture.spool, out, err);
}
