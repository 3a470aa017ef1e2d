#include "ctf/stream.h"

#include "base/inlining.h"
#include "ctf/dump.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_EVENT = 256 << 20, /* Bytes. */
    /* What decode_event() can say beyond a ctf_outcome. */
    UNKNOWN_CLASS = 100,
    NOT_COMPILED,
    NO_PROGRESS,
};

static inline const char *comm_of(struct ctf_stream *stream, const struct lap_field *field)
{
    /* Most are already followed by a NUL, and there is always a byte to look at. */
    if (LAP_LIKELY(field->text[field->count] == '\0'))
        return field->text;

    size_t size = LAP_MIN(field->count, sizeof stream->comm - 1);
    stream->comm[size] = '\0';
    return memcpy(stream->comm, field->text, size);
}

LAP_ALWAYS_INLINE void identify(struct ctf_stream *stream, const struct ctf_identity *slots,
                                const struct lap_field *frame)
{
    struct lap_event *event = &stream->event;

    if (slots->pid != CTF_NO_SLOT)
        event->pid = (int32_t)frame[slots->pid].sint;
    if (slots->tid != CTF_NO_SLOT)
        event->tid = (int32_t)frame[slots->tid].sint;
    if (slots->cpu != CTF_NO_SLOT)
        event->cpu = (int32_t)frame[slots->cpu].sint;
    if (slots->comm != CTF_NO_SLOT)
        event->comm = frame[slots->comm].count ? comm_of(stream, &frame[slots->comm]) : NULL;
}

/* Makes the event say only what holds for the whole packet. */
LAP_OUT_OF_LINE void identify_packet(struct ctf_stream *stream)
{
    stream->event.pid = stream->trace->pid;
    stream->event.tid = stream->event.cpu = LAP_UNKNOWN;
    stream->event.comm = stream->trace->comm;
    identify(stream, &stream->packet.class->layout->identity, stream->packet.context);
}

/* Tells the decoder where the window is. It never starts after the position. */
static void aim(struct ctf_stream *stream)
{
    const struct ctf_window *window = &stream->window;
    uint64_t offset = stream->packet.offset;

    stream->origin = (uintptr_t)window->bytes + (offset - window->start);
    stream->available = LAP_MIN(stream->end, 8 * (window->start + window->size - offset));
    stream->source.bytes_read = offset + stream->position / 8;
}

static int load(struct ctf_stream *stream, uint64_t size, struct lap_error *err)
{
    int status = lap_ctf_window_move(&stream->window, stream->packet.offset + stream->position / 8,
                                     size, err);

    aim(stream);
    return status;
}

static struct ctf_event_class *look_up_class(struct ctf_stream *stream, uint64_t id)
{
    const struct ctf_stream_class *class = stream->packet.class;
    struct ctf_event_class *event = lap_map_get(&class->events, id);

    if (LAP_UNLIKELY(!event) && !(class->layout->event_header.roles & CTF_ROLE(EVENT_ID)))
        event = lap_ctf_only(&class->events);
    return event;
}

static inline void set_up(const struct ctf_stream *stream, struct ctf_machine *machine)
{
    machine->origin = stream->origin;
    machine->position = stream->position;
    machine->available = stream->available;
    machine->end = stream->end;
    machine->empty = 0;
    machine->free = stream->values.items;
    machine->limit = stream->values.items + stream->values.capacity;
    machine->frames[CTF_FRAME_PACKET_HEADER] = stream->packet.header;
    machine->frames[CTF_FRAME_PACKET_CONTEXT] = stream->packet.context;
}

/* What follows the running of a body's program, as far as it can still fail. */
static inline int gather_extras(struct ctf_stream *stream, struct ctf_machine *machine,
                                const struct ctf_body *body)
{
    const struct lap_field *fields = machine->frames[CTF_FRAME_BODY] + body->fields;

    if (!body->has_extras)
        return CTF_DONE;
    return (int)lap_ctf_dump_extras(machine, &fields[body->field_count + 1], &stream->event.extra);
}

/* The long way, which any event can take. */
static int decode_event(struct ctf_stream *stream, struct ctf_machine *machine,
                        const struct ctf_event_class **out)
{
    set_up(stream, machine);
    machine->roles[CTF_ROLE_CLOCK] = stream->clock;
    machine->roles[CTF_ROLE_EVENT_ID] = 0;

    int outcome = (int)lap_ctf_run(machine, &stream->packet.class->layout->event_header);
    if (outcome)
        return outcome;

    const struct ctf_event_class *class = look_up_class(stream, machine->roles[CTF_ROLE_EVENT_ID]);
    if (!class || !class->body)
        return class ? NOT_COMPILED : UNKNOWN_CLASS;
    if ((outcome = (int)lap_ctf_run(machine, &class->body->program)))
        return outcome;
    *out = class;
    return machine->position == stream->position ? NO_PROGRESS
                                                 : gather_extras(stream, machine, class->body);
}

static uint64_t event_offset(const struct ctf_stream *stream)
{
    return stream->packet.offset + stream->position / 8;
}

LAP_OUT_OF_LINE void warn_of_time(struct ctf_stream *stream, int64_t time_ns)
{
    if (!stream->warned_of_time)
        lap_problem(stream->problems, LAP_WARNING, stream->window.file->label, event_offset(stream),
                    "time runs backwards by %" PRIu64 " ns; events stay in the file's order",
                    (uint64_t)stream->event.time_ns - (uint64_t)time_ns);
    stream->warned_of_time = true;
}

/* Moves past an event that has been decoded, and completes it. */
LAP_ALWAYS_INLINE int deliver(struct ctf_stream *stream, const struct ctf_event_class *class,
                              struct lap_field *frame, uint64_t position, uint64_t clock)
{
    const struct ctf_body *body = class->body;
    struct lap_event *event = &stream->event;

    if (LAP_LIKELY(event->has_time)) {
        int64_t time = lap_ctf_time(stream->timing, clock);

        if (LAP_UNLIKELY(time < event->time_ns))
            warn_of_time(stream, time);
        event->time_ns = time;
    }
    stream->clock = clock;
    stream->position = position;
    event->class = &class->base;
    event->context = (struct lap_fields){frame, body->context_count};
    event->fields = (struct lap_fields){frame + body->fields, body->field_count};
    if (!body->has_extras)
        event->extra.count = 0;
    if (LAP_UNLIKELY(stream->identified != body->identity_parts)) {
        identify_packet(stream);
        stream->identified = body->identity_parts;
    }
    if (body->identity_parts)
        identify(stream, &body->identity, frame);
    if (LAP_LIKELY(!body->has_more))
        return 1;
    if (body->has_scope)
        event->scope = frame[body->fields - 1].uint;
    else
        lap_ctf_dump_message(body->format, frame + body->fields, body->field_count,
                             &stream->message);
    return 1;
}

/* Without sizes of their own, the events after a bad one cannot be found. */
static int drop_packet(struct ctf_stream *stream, const char *subject, const char *fault)
{
    lap_ctf_stream_damage(
        stream, event_offset(stream),
        "%s %s; skipped the last %" PRIu64 " bytes of the packet at offset %" PRIu64, subject,
        fault, (stream->end - stream->position + 7) / 8, stream->packet.offset);
    stream->position = stream->end;
    return 0;
}

static int compile_class(struct ctf_stream *stream, uint64_t id, struct lap_error *err)
{
    struct ctf_metadata *metadata = &stream->trace->metadata;
    struct ctf_event_class *class = look_up_class(stream, id);
    struct lap_error fault;

    if (!class->fault) {
        int status = lap_ctf_compile_event(metadata, stream->packet.class, class, &fault);

        if (status == 0)
            return 0;
        class->fault =
            lap_pool_format(&metadata->pool, "\"%s\" is wrongly described in %s: %s",
                            class->base.name, stream->trace->metadata_label, fault.message);
        if (status == LAP_NO_MEMORY || !class->fault)
            return lap_fail_memory(err);
    }
    return drop_packet(stream, "event", class->fault);
}

static int add_bytes(struct ctf_stream *stream, uint64_t wanted, struct lap_error *err)
{
    uint64_t first = stream->position / 8, size = (wanted + 7) / 8 - first;
    uint64_t had = stream->available / 8 > first ? stream->available / 8 - first : 0;

    if (size > MAX_EVENT)
        return drop_packet(stream, "an event", "is over 256 MiB");
    /* Doubling bounds how often a long event is decoded again. */
    return load(stream, size > stream->window.capacity ? LAP_MAX(size, 2 * had) : size, err);
}

/* Whether all that is left of the packet is padding before an event that never came. */
static bool only_padding_left(const struct ctf_stream *stream)
{
    const struct ctf_type *header = stream->packet.class->event_header;
    uint64_t alignment = LAP_MAX(header ? header->alignment : 1, 8);

    return !(stream->packet.roles & CTF_ROLE(CONTENT_BITS)) &&
           LAP_ROUND_UP(stream->position, alignment) >= stream->end;
}

/* Does what lets reading go on after an event that did not decode. */
static int recover(struct ctf_stream *stream, const struct ctf_machine *machine, int outcome,
                   struct lap_error *err)
{
    char fault[80];
    int status;

    switch (outcome) {
    case CTF_NEEDS_BYTES:
        return add_bytes(stream, machine->wanted, err);
    case CTF_NEEDS_VALUES:
        status = lap_ctf_values_grow(&stream->values, machine->wanted);
        if (status == LAP_OVER_LIMIT)
            return drop_packet(stream, "an event", lap_ctf_outcome_text(CTF_TOO_MANY_VALUES));
        return status < 0 ? lap_fail_memory(err) : 0;
    case NOT_COMPILED:
        return compile_class(stream, machine->roles[CTF_ROLE_EVENT_ID], err);
    case UNKNOWN_CLASS:
        snprintf(fault, sizeof fault, "has id %" PRIu64 ", which is not declared",
                 machine->roles[CTF_ROLE_EVENT_ID]);
        return drop_packet(stream, "an event", fault);
    case NO_PROGRESS:
        return drop_packet(stream, "an event", "takes no bits");
    case CTF_PAST_END:
        if (!stream->is_cut && !only_padding_left(stream))
            return drop_packet(stream, "an event",
                               stream->packet.has_size ? lap_ctf_outcome_text(CTF_PAST_END)
                                                       : "is cut by the end of the file");
        stream->position = stream->end;
        return 0;
    default:
        return drop_packet(stream, "an event", lap_ctf_outcome_text((enum ctf_outcome)outcome));
    }
}

static void show_loss(struct ctf_stream *stream, const char *what, uint64_t *count,
                      const char *reason)
{
    static const struct lap_field_class classes[] = {
        {"what", LAP_TYPE_STRING}, {"count", LAP_TYPE_UINT, 64}, {"reason", LAP_TYPE_STRING}};
    struct lap_field *fields = stream->loss_fields;
    struct lap_event *event = &stream->event;

    fields[0] = (struct lap_field){&classes[0], .text = what, .count = (uint32_t)strlen(what)};
    fields[1] = (struct lap_field){&classes[1], .uint = *count};
    fields[2] = (struct lap_field){&classes[2], .text = reason, .count = (uint32_t)strlen(reason)};
    *count = 0;
    event->class = &stream->timing->loss;
    event->fields = (struct lap_fields){fields, LAP_COUNT(classes)};
    event->extra = event->context = (struct lap_fields){0};
}

/* A loss has the time of the packet that tells of it, unless that would put it out of order. */
static int64_t loss_time(struct ctf_stream *stream)
{
    int64_t begin = lap_ctf_time(stream->timing, stream->clock);

    return stream->event.has_time ? LAP_MAX(begin, stream->event.time_ns) : 0;
}

static void begin_packet(struct ctf_stream *stream)
{
    const struct ctf_stream_layout *layout = stream->packet.class->layout;
    bool had_time = stream->event.has_time;

    stream->event.has_time = (stream->packet.roles | layout->event_header.roles) & CTF_ROLE(CLOCK);
    if (!had_time || !stream->event.has_time)
        stream->event.time_ns = stream->event.has_time ? INT64_MIN : 0;
    stream->position = stream->end;
    stream->available = 0;
    stream->short_header = &layout->short_header;
    stream->timing = layout->timing;
    stream->identified = 0;
    identify_packet(stream);
}

static int finish(struct ctf_stream *stream)
{
    stream->next_packet = stream->source.bytes_read = stream->source.bytes_total;
    stream->position = stream->end = stream->available = 0;
    stream->first_event = UINT64_MAX;
    lap_ctf_window_release(&stream->window);
    lap_ctf_packet_free(&stream->packet);
    return 0;
}

/* What lies between two packets' events: 1 with a loss, 0 at events or the end, or a status. */
static int between_packets(struct ctf_stream *stream, struct lap_error *err)
{
    while (!stream->lost_packets && !stream->lost_events) {
        if (stream->first_event < stream->end) {
            stream->position = stream->first_event;
            stream->first_event = UINT64_MAX;
            return load(stream, 1, err);
        }

        int status = lap_ctf_stream_next_packet(stream, err);
        if (status <= 0)
            return status < 0 ? status : finish(stream);
        begin_packet(stream);
    }
    stream->event.time_ns = loss_time(stream);
    if (stream->lost_packets)
        show_loss(stream, "packets", &stream->lost_packets, "missing from the stream");
    else
        show_loss(stream, "events", &stream->lost_events, "discarded by the tracer");
    return 1;
}

LAP_OUT_OF_LINE int next_the_long_way(struct ctf_stream *stream, struct lap_error *err)
{
    struct ctf_machine machine;
    struct lap_error fault;
    int status = 0;

    while (status == 0) {
        const struct ctf_event_class *class;

        if (stream->position >= stream->end &&
            ((status = between_packets(stream, &fault)) || stream->position >= stream->end))
            break;

        int outcome = decode_event(stream, &machine, &class);
        if (outcome == CTF_DONE)
            return deliver(stream, class, machine.frames[CTF_FRAME_BODY], machine.position,
                           machine.roles[CTF_ROLE_CLOCK]);
        status = recover(stream, &machine, outcome, &fault);
    }
    if (status == LAP_NO_MEMORY)
        return lap_fail_memory(err);
    if (status >= 0)
        return status;
    /* A file that cannot be read costs only its own events. */
    lap_ctf_stream_damage(stream, fault.offset, "%s", fault.message);
    return finish(stream);
}

/* After a short header, a body that is more than one plain run. */
LAP_OUT_OF_LINE int run_body(struct ctf_stream *stream, const struct ctf_event_class *class,
                             uint64_t position, uint64_t clock, struct lap_error *err)
{
    struct ctf_machine machine;

    set_up(stream, &machine);
    machine.position = position;
    if (LAP_UNLIKELY(lap_ctf_run(&machine, &class->body->program) ||
                     gather_extras(stream, &machine, class->body)))
        return next_the_long_way(stream, err);
    return deliver(stream, class, machine.frames[CTF_FRAME_BODY], machine.position, clock);
}

/* The short way. Whatever is unusual about an event sends it the long way, from its start. */
static int stream_next(struct lap_source *self, const struct lap_event **out, struct lap_error *err)
{
    struct ctf_stream *stream = LAP_CONTAINER(self, struct ctf_stream, source);
    const struct ctf_short_header *header = stream->short_header;
    uint64_t start = (stream->position + header->padding) & ~header->padding;
    uint64_t position = start + header->bits;

    *out = &stream->event;
    if (LAP_UNLIKELY(position > stream->available || !header->id_limit))
        return next_the_long_way(stream, err);

    uint64_t id = lap_ctf_load(stream->origin, start + header->id_offset, header->id_mask);
    if (LAP_UNLIKELY(id >= header->id_limit || !header->shortcuts[id].class))
        return next_the_long_way(stream, err);

    const struct ctf_shortcut shortcut = header->shortcuts[id];
    uint64_t stamp = lap_ctf_load(stream->origin, start + header->clock_offset, UINT64_MAX);
    uint64_t clock = stream->clock + ((stamp - stream->clock) & header->clock_mask);
    if (!shortcut.run)
        return run_body(stream, shortcut.class, position, clock, err);

    start = (position + shortcut.padding) & ~shortcut.padding;
    position = start + shortcut.bits;
    if (LAP_UNLIKELY(position > stream->available ||
                     shortcut.class->body->program.slots > stream->values.capacity))
        return next_the_long_way(stream, err);
    lap_ctf_load_run(stream->origin, start, shortcut.run, stream->values.items);
    return deliver(stream, shortcut.class, stream->values.items, position, clock);
}

static void stream_close(struct lap_source *self)
{
    struct ctf_stream *stream = LAP_CONTAINER(self, struct ctf_stream, source);

    finish(stream);
    lap_out_close(&stream->message);
    free(stream->values.items);
    free(stream);
}

int lap_ctf_stream_open(const struct ctf_stream_file *file, size_t window_size,
                        struct lap_problems *problems, struct lap_source **out,
                        struct lap_error *err)
{
    static const struct ctf_short_header no_header = {0};
    LAP_AUTO_FREE struct ctf_stream *stream = malloc(sizeof *stream);

    if (!stream)
        return lap_fail_memory(err);
    *stream = (struct ctf_stream){
        .source = {stream_next, stream_close, .bytes_total = file->file.size},
        .short_header = &no_header,
        .trace = file->trace,
        .problems = problems,
        .window = {.file = &file->file, .capacity = window_size},
        .counters = file->before,
    };
    if (lap_ctf_values_grow(&stream->values, 1) < 0)
        return lap_fail_memory(err);
    *out = &LAP_TAKE(stream)->source;
    return 0;
}
