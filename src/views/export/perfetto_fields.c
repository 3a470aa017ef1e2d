#include "views/export/perfetto_fields.h"

#include "views/export/perfetto_schema.h"
#include "views/export/protobuf.h"

/* Bytes beyond these are of no use in a table cell. The length beside them shows the cut. */
#define MAX_BYTES 4096

struct writer {
    struct lap_out *out;
    struct lap_printer *printer;
    const struct lap_event *event;
};

static size_t begin_named(struct lap_out *out, unsigned slot, const char *name)
{
    size_t start = lap_protobuf_begin(out, slot);

    if (name)
        lap_protobuf_string(out, ANNOTATION_NAME, name);
    return start;
}

static void put_text(struct lap_out *out, unsigned slot, const char *name, const char *text)
{
    size_t start = begin_named(out, slot, name);

    lap_protobuf_string(out, ANNOTATION_STRING, text);
    lap_protobuf_end(out, start);
}

static void put_number_entry(struct lap_out *out, const char *name, unsigned type, uint64_t value)
{
    size_t start = begin_named(out, ANNOTATION_ENTRY, name);

    lap_protobuf_uint(out, type, value);
    lap_protobuf_end(out, start);
}

static void put_hex(struct lap_out *out, const uint8_t *bytes, size_t size, bool cut)
{
    size_t start = lap_protobuf_begin(out, ANNOTATION_STRING);

    lap_out_hex(out, bytes, LAP_MIN(size, MAX_BYTES));
    if (cut || size > MAX_BYTES)
        lap_out_string(out, "…[cut]");
    lap_protobuf_end(out, start);
}

static void put_hex_entry(struct lap_out *out, const char *name, const uint8_t *bytes, size_t size)
{
    if (size == 0)
        return;

    size_t start = begin_named(out, ANNOTATION_ENTRY, name);
    put_hex(out, bytes, size, false);
    lap_protobuf_end(out, start);
}

static void put_reference(struct lap_out *out, const struct lap_reference *reference)
{
    put_number_entry(out, "address", ANNOTATION_POINTER, reference->address);
    put_number_entry(out, "length", ANNOTATION_UINT, reference->length);
    put_text(out, ANNOTATION_ENTRY, "state", lap_reference_state_name(reference->state));
    if (reference->reason)
        put_text(out, ANNOTATION_ENTRY, "reason", reference->reason);
    if (reference->type)
        put_text(out, ANNOTATION_ENTRY, "type", reference->type);
    put_hex_entry(out, "head", reference->head, reference->head_size);

    size_t size;
    const char *text = lap_reference_text(reference, &size);
    if (text) {
        size_t start = begin_named(out, ANNOTATION_ENTRY, "text");

        lap_protobuf_text(out, ANNOTATION_STRING, text, size);
        lap_protobuf_end(out, start);
    } else {
        put_hex_entry(out, "bytes", reference->bytes, reference->size);
    }
}

static void put_printed(const struct writer *writer, const struct lap_field *field)
{
    size_t start = lap_protobuf_begin(writer->out, ANNOTATION_STRING);

    lap_print_text_value(writer->printer, writer->out, writer->event, field);
    lap_protobuf_end(writer->out, start);
}

static void put_field(const struct writer *writer, unsigned slot, const struct lap_field *field)
{
    struct lap_out *out = writer->out;
    size_t start = begin_named(out, slot, slot == ANNOTATION_ELEMENT ? NULL : field->class->name);

    switch (field->class->type) {
    case LAP_TYPE_BOOL:
        lap_protobuf_uint(out, ANNOTATION_BOOL, field->uint != 0);
        break;
    case LAP_TYPE_UINT:
        lap_protobuf_uint(out, ANNOTATION_UINT, field->uint);
        break;
    case LAP_TYPE_INT:
        lap_protobuf_uint(out, ANNOTATION_INT, field->uint);
        break;
    case LAP_TYPE_ADDRESS:
        lap_protobuf_uint(out, ANNOTATION_POINTER, field->uint);
        break;
    case LAP_TYPE_FLOAT:
        lap_protobuf_double(out, ANNOTATION_DOUBLE, field->real);
        break;
    case LAP_TYPE_STRING:
        lap_protobuf_text(out, ANNOTATION_STRING, field->text, field->count);
        break;
    case LAP_TYPE_BYTES:
        put_hex(out, field->bytes, field->count, field->cut);
        break;
    case LAP_TYPE_STRUCT:
    case LAP_TYPE_ARRAY:
        for (size_t i = 0; i < field->count; i++)
            put_field(writer,
                      field->class->type == LAP_TYPE_ARRAY ? ANNOTATION_ELEMENT : ANNOTATION_ENTRY,
                      &field->items[i]);
        break;
    case LAP_TYPE_REFERENCE:
        put_reference(out, field->reference);
        break;
    case LAP_TYPE_BACKTRACE:
    case LAP_TYPE_NULL:
        put_printed(writer, field);
        break;
    }
    lap_protobuf_end(out, start);
}

/* Under a name of their own, since they may repeat the name of a field. */
static void put_group(const struct writer *writer, const char *name, struct lap_fields fields)
{
    if (fields.count == 0)
        return;

    size_t start = begin_named(writer->out, EVENT_ANNOTATION, name);
    for (size_t i = 0; i < fields.count; i++)
        put_field(writer, ANNOTATION_ENTRY, &fields.items[i]);
    lap_protobuf_end(writer->out, start);
}

static void describe_frame(struct lap_out *out, const struct lap_frame *frame)
{
    if (frame->location.function)
        lap_out_text_string(out, frame->location.function);
    else
        lap_out_address(out, frame->address);
    if (frame->location.file) {
        lap_out_string(out, " at ");
        lap_out_text_string(out, frame->location.file);
        lap_out_format(out, ":%u", frame->location.line);
    }
    if (frame->trust == LAP_FRAME_SCANNED)
        lap_out_string(out, " (a guess)");
    if (frame->repeats)
        lap_out_format(out, " (the last %zu came %zu more times)", frame->cycle, frame->repeats);
}

void lap_perfetto_stack(struct lap_out *out, const struct lap_stack *stack)
{
    if (stack->frames.count == 0)
        return;

    size_t start = begin_named(out, EVENT_ANNOTATION, "stack");
    LAP_VEC_FOR (frame, &stack->frames) {
        size_t element = lap_protobuf_begin(out, ANNOTATION_ELEMENT);
        size_t text = lap_protobuf_begin(out, ANNOTATION_STRING);

        describe_frame(out, frame);
        lap_protobuf_end(out, text);
        lap_protobuf_end(out, element);
    }
    lap_protobuf_end(out, start);
}

void lap_perfetto_arguments(struct lap_out *out, struct lap_printer *printer,
                            const struct lap_event *event)
{
    struct writer writer = {out, printer, event};

    for (size_t i = 0; i < event->fields.count; i++)
        put_field(&writer, EVENT_ANNOTATION, &event->fields.items[i]);
    put_group(&writer, "extra", event->extra);
    put_group(&writer, "context", event->context);
}

void lap_perfetto_remark(struct lap_out *out, const char *name, const char *text)
{
    put_text(out, EVENT_ANNOTATION, name, text);
}

/* Each message numbers its fields from 1 in this order. */
static const char *const switch_fields[] = {"prev_comm", "prev_pid", "prev_prio", "prev_state",
                                            "next_comm", "next_pid", "next_prio", NULL};
static const char *const wake_fields[] = {"comm", "pid", "prio", "success", "target_cpu", NULL};

static const struct scheduling {
    enum lap_role role;
    unsigned message;
    const char *const *fields;
} schedulings[] = {
    {LAP_ROLE_SWITCH, FTRACE_SCHED_SWITCH, switch_fields},
    {LAP_ROLE_WAKING, FTRACE_SCHED_WAKING, wake_fields},
    {LAP_ROLE_WAKEUP, FTRACE_SCHED_WAKEUP, wake_fields},
    {LAP_ROLE_WAKEUP_NEW, FTRACE_SCHED_WAKEUP_NEW, wake_fields},
};

static const struct scheduling *find_scheduling(const struct lap_event *event)
{
    for (size_t i = 0; event->cpu >= 0 && i < LAP_COUNT(schedulings); i++)
        if (event->class->role == schedulings[i].role)
            return &schedulings[i];
    return NULL;
}

bool lap_perfetto_is_scheduling(const struct lap_event *event)
{
    return find_scheduling(event) != NULL;
}

/*
 * The higher bits of prev_state move between kernels, and the task model knows them. Perfetto, when
 * it is told of no kernel, reads those of Linux 4.4.
 */
static uint64_t task_state_bits(const struct lap_event *event, uint64_t recorded)
{
    const uint64_t interruptible = 1, uninterruptible = 2, fixed = 0x3f, preempted = 0x800;
    const struct lap_task *task = lap_event_task(event, LAP_TASK_PREV);
    uint64_t bits = recorded & fixed;

    if (task && task->state == LAP_TASK_SLEEPING) /* Also an idle or parked kernel thread. */
        return bits & ~uninterruptible ? bits & ~uninterruptible : interruptible;
    return bits || !recorded ? bits : preempted;
}

void lap_perfetto_scheduling(struct lap_out *out, const struct lap_event *event)
{
    const struct scheduling *scheduling = find_scheduling(event);
    size_t start = lap_protobuf_begin(out, scheduling->message);

    for (unsigned i = 0; scheduling->fields[i]; i++) {
        const char *name = scheduling->fields[i];
        const struct lap_field *field = lap_fields_find(event->fields, name);
        enum lap_type type = field ? field->class->type : LAP_TYPE_NULL;

        /* LTTng has other names for the ids. */
        if (!field && strstr(name, "pid") && event->other)
            lap_protobuf_uint(out, i + 1,
                              (uint64_t)(strstr(name, "prev") ? event->tid : event->other->tid));
        else if (type == LAP_TYPE_STRING && strstr(name, "comm"))
            lap_protobuf_text(out, i + 1, field->text, field->count);
        else if ((type == LAP_TYPE_INT || type == LAP_TYPE_UINT) && !strstr(name, "comm"))
            lap_protobuf_uint(out, i + 1,
                              strstr(name, "state") ? task_state_bits(event, field->uint)
                                                    : field->uint);
    }
    lap_protobuf_end(out, start);
}
