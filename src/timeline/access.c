/* The public face of events and fields. */
#include "timeline/event.h"

#include "base/parse.h"

#include <string.h>

const char *lap_event_name(const struct lap_event *event)
{
    return event->class->name;
}

const char *lap_event_path(const struct lap_event *event)
{
    const struct lap_trace *trace = event->class->trace;

    return trace && trace->path ? trace->path : "";
}

bool lap_event_time(const struct lap_event *event, int64_t *ns)
{
    if (event->has_time)
        *ns = event->time_ns;
    return event->has_time;
}

bool lap_event_wall_time(const struct lap_event *event, int64_t *ns)
{
    return lap_wall_time_of(event, ns);
}

int32_t lap_event_pid(const struct lap_event *event)
{
    return event->pid;
}

int32_t lap_event_tid(const struct lap_event *event)
{
    return event->tid;
}

int32_t lap_event_cpu(const struct lap_event *event)
{
    return event->cpu;
}

const char *lap_event_comm(const struct lap_event *event)
{
    return event->comm;
}

enum lap_event_kind lap_event_kind_of(const struct lap_event *event)
{
    return event->class->kind;
}

static struct lap_fields section_of(const struct lap_event *event, enum lap_section section)
{
    switch (section) {
    case LAP_SECTION_FIELDS:
        return event->fields;
    case LAP_SECTION_EXTRA:
        return event->extra;
    case LAP_SECTION_CONTEXT:
        return event->context;
    }
    return (struct lap_fields){0};
}

const struct lap_field *lap_event_field_at(const struct lap_event *event, enum lap_section section,
                                           size_t index)
{
    struct lap_fields fields = section_of(event, section);

    return index < fields.count ? &fields.items[index] : NULL;
}

static struct lap_fields parts_of(const struct lap_field *field)
{
    size_t count = lap_field_count(field);

    return (struct lap_fields){count ? field->items : NULL, count};
}

/* A name may itself hold dots, so each field is tried as the start of the path. */
static const struct lap_field *follow(struct lap_fields fields, const char *path)
{
    if (fields.count && !fields.items[0].class->name) {
        size_t size = strcspn(path, ".");
        uint64_t index;

        if (!lap_parse_uint((struct lap_text){path, size}, &index) || index >= fields.count)
            return NULL;
        return path[size] ? follow(parts_of(&fields.items[index]), path + size + 1)
                          : &fields.items[index];
    }
    for (size_t i = 0; i < fields.count; i++) {
        const struct lap_field *field = &fields.items[i];
        const char *name = field->class->name, *rest = path;

        for (; name && *name && *name == *rest; rest++)
            name++;
        if (!name || *name)
            continue;
        if (!*rest || (*rest == '.' && (field = follow(parts_of(field), rest + 1))))
            return field;
    }
    return NULL;
}

const struct lap_field *lap_event_field(const struct lap_event *event, const char *name)
{
    const struct lap_field *field = NULL;

    for (enum lap_section section = 0; !field && section <= LAP_SECTION_CONTEXT; section++)
        field = follow(section_of(event, section), name);
    return field;
}

enum lap_type lap_field_type(const struct lap_field *field)
{
    return field ? field->class->type : LAP_TYPE_NULL;
}

const char *lap_field_name(const struct lap_field *field)
{
    return field ? field->class->name : NULL;
}

bool lap_field_is_cut(const struct lap_field *field)
{
    return field && field->cut;
}

static bool is_integer(const struct lap_field *field)
{
    return lap_field_type(field) >= LAP_TYPE_BOOL && lap_field_type(field) <= LAP_TYPE_ADDRESS;
}

bool lap_field_uint(const struct lap_field *field, uint64_t *out)
{
    if (!is_integer(field) || (field->class->type == LAP_TYPE_INT && field->sint < 0))
        return false;
    *out = field->uint;
    return true;
}

bool lap_field_int(const struct lap_field *field, int64_t *out)
{
    if (!is_integer(field) || (field->class->type != LAP_TYPE_INT && field->sint < 0))
        return false;
    *out = field->sint;
    return true;
}

bool lap_field_float(const struct lap_field *field, double *out)
{
    if (is_integer(field))
        *out = field->class->type == LAP_TYPE_INT ? (double)field->sint : (double)field->uint;
    else if (lap_field_type(field) == LAP_TYPE_FLOAT)
        *out = field->real;
    else
        return false;
    return true;
}

static const void *contents(const struct lap_field *field, enum lap_type type, size_t *count)
{
    static const uint64_t nothing;

    *count = lap_field_type(field) == type ? field->count : 0;
    if (lap_field_type(field) != type)
        return NULL;
    return field->bytes ? (const void *)field->bytes : &nothing;
}

const char *lap_field_string(const struct lap_field *field, size_t *size)
{
    return contents(field, LAP_TYPE_STRING, size);
}

const uint8_t *lap_field_bytes(const struct lap_field *field, size_t *size)
{
    return contents(field, LAP_TYPE_BYTES, size);
}

const uint64_t *lap_field_backtrace(const struct lap_field *field, size_t *depth)
{
    return contents(field, LAP_TYPE_BACKTRACE, depth);
}

const struct lap_reference *lap_field_reference(const struct lap_field *field)
{
    return lap_field_type(field) == LAP_TYPE_REFERENCE ? field->reference : NULL;
}

size_t lap_field_count(const struct lap_field *field)
{
    enum lap_type type = lap_field_type(field);

    return type == LAP_TYPE_STRUCT || type == LAP_TYPE_ARRAY ? field->count : 0;
}

const struct lap_field *lap_field_at(const struct lap_field *field, size_t index)
{
    return index < lap_field_count(field) ? &field->items[index] : NULL;
}

const struct lap_field *lap_field_member(const struct lap_field *field, const char *name)
{
    return lap_fields_find(parts_of(field), name);
}
