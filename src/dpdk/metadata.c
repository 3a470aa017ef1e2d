#include "dpdk/metadata.h"

#include "arena/rules.h"
#include "base/macros.h"
#include "os/line.h"
#include "record/api.h"

/* As in <lastlap/dpdk.h>, which needs DPDK's headers. */
#define REF_LENGTH "_ref_length"

#include <stdlib.h>

enum {
    MAX_FIELDS = 256
};

static const struct type {
    const char *name;
    uint8_t field_type, width;
} types[] = {
    {"uint8_t", LAP_FIELD_U8_, 1},
    {"int8_t", LAP_FIELD_I8_, 1},
    {"uint16_t", LAP_FIELD_U16_, 2},
    {"int16_t", LAP_FIELD_I16_, 2},
    {"uint32_t", LAP_FIELD_U32_, 4},
    {"int32_t", LAP_FIELD_I32_, 4},
    {"uint64_t", LAP_FIELD_U64_, 8},
    {"int64_t", LAP_FIELD_I64_, 8},
    {"size_t", LAP_FIELD_U64_, 8},
    {"long", LAP_FIELD_I64_, 8},
    {"time_t", LAP_FIELD_I64_, 8},
    {"uintptr_t", LAP_FIELD_PTR_, 8},
    {"float", LAP_FIELD_F64_, 4},
    {"double", LAP_FIELD_F64_, 8},
    {"string_bounded_t", LAP_FIELD_STR_, 1},
};

struct field {
    struct lap_text name;
    uint8_t type;
    uint64_t width;
};

struct event {
    uint64_t id;
    struct lap_text name;
    bool faulty;
    size_t count;
    struct field fields[MAX_FIELDS];
};

static bool take_prefix(struct lap_text *text, struct lap_text prefix)
{
    if (text->size < prefix.size || memcmp(text->start, prefix.start, prefix.size) != 0)
        return false;
    text->start += prefix.size;
    text->size -= prefix.size;
    return true;
}

/* Whether the line is `before`, then *value, then `after`. */
static bool match(struct lap_text line, const char *before, const char *after,
                  struct lap_text *value)
{
    size_t tail = strlen(after);

    if (!take_prefix(&line, lap_text_of(before)) || line.size < tail ||
        memcmp(line.start + line.size - tail, after, tail) != 0)
        return false;
    *value = (struct lap_text){line.start, line.size - tail};
    return true;
}

static void read_uuid(struct lap_text text, uint8_t uuid[16])
{
    for (size_t i = 0; i < 16; i++) {
        char digits[] = "0x00";
        uint64_t byte = 0;

        take_prefix(&text, lap_text_of("-"));
        if (text.size < 2)
            return;
        memcpy(digits + 2, text.start, 2);
        take_prefix(&text, lap_text_of(digits + 2));
        lap_parse_uint(lap_text_of(digits), &byte);
        uuid[i] = (uint8_t)byte;
    }
}

/* Takes the "[N]" off a name, and returns N; 0 if there is none. */
static uint64_t take_length(struct lap_text *name)
{
    const char *bracket = name->size ? memrchr(name->start, '[', name->size) : NULL;
    struct lap_text digits;
    uint64_t length;

    if (!bracket)
        return 0;

    size_t kept = (size_t)(bracket - name->start);
    if (!match((struct lap_text){bracket, name->size - kept}, "[", "]", &digits) ||
        !lap_parse_uint(digits, &length))
        return 0;
    name->size = kept;
    return length;
}

/* Whether `field` is the length that lap_trace_point_emit_ref() put after `pointer`. */
static bool is_length_of(const struct field *field, const struct field *pointer)
{
    struct lap_text rest = field->name;

    return pointer->type == LAP_FIELD_PTR_ && field->type == LAP_FIELD_U64_ &&
           take_prefix(&rest, pointer->name) && lap_text_is(rest, REF_LENGTH);
}

/* rte_trace_point_emit_blob() writes a size and then always this many bytes. */
static bool is_blob_after(const struct field *size, struct lap_text name)
{
    return size->type == LAP_FIELD_U8_ && take_length(&name) == LAP_DPDK_MAX_FIELD;
}

static void add_field(struct event *event, struct lap_text declaration)
{
    struct lap_text type_name = lap_text_split(&declaration, " ");
    struct field *previous = event->count ? &event->fields[event->count - 1] : NULL;
    struct field field = {.name = lap_text_trim(declaration)};

    for (size_t i = 0; i < LAP_COUNT(types); i++) {
        if (lap_text_is(type_name, types[i].name)) {
            field.type = types[i].field_type;
            field.width = types[i].width;
        }
    }
    /* Any other subscript is part of the expression that was emitted, as in `address[0]`. */
    if (field.type == LAP_FIELD_STR_) {
        field.width = take_length(&field.name);
    } else if (field.type == LAP_FIELD_U8_ && previous && is_blob_after(previous, field.name)) {
        field.type = LAP_FIELD_BYTES_;
        field.width = take_length(&field.name);
    }
    /* DPDK escapes the two of TSDL's keywords that it has met. */
    if (lap_text_is(field.name, "_align") || lap_text_is(field.name, "_event"))
        take_prefix(&field.name, lap_text_of("_"));

    if (!field.width || field.width > LAP_DPDK_MAX_FIELD || !field.name.size ||
        event->count == MAX_FIELDS) {
        event->faulty = true;
    } else if (previous && is_length_of(&field, previous)) {
        previous->type = LAP_FIELD_REF_;
        previous->width += field.width;
    } else {
        event->fields[event->count++] = field;
    }
}

/* Adds the steps for as many fields from `first` on as one record holds. */
static bool add_record(const struct event *event, size_t first, struct lap_dpdk_annex *annex)
{
    struct lap_schema schema = {.kind = first ? LAP_KIND_EXTRA_ : LAP_KIND_POINT_,
                                .count = LAP_MIN(event->count - first, LAP_PROGRAM_FIELDS),
                                .name = event->name};
    struct lap_dpdk_step *steps = &annex->steps[annex->step_count];

    if (annex->step_count + 1 + schema.count > LAP_DPDK_MAX_STEPS)
        return false;
    for (size_t i = 0; i < schema.count; i++) {
        const struct field *field = &event->fields[first + i];

        schema.fields[i] = (struct lap_schema_field){field->type, field->name};
        steps[1 + i] = (struct lap_dpdk_step){field->type, (uint16_t)field->width};
    }
    steps[0] = (struct lap_dpdk_step){0, (uint16_t)lap_add_schema_(&schema)};
    annex->step_count += 1 + schema.count;
    return steps[0].value != 0;
}

static bool add_class(const struct event *event, struct lap_dpdk_annex *annex)
{
    uint32_t first_step = annex->step_count;
    uint64_t size = LAP_DPDK_HEADER;

    for (size_t i = 0; i < event->count; i++)
        size += event->fields[i].width;
    if (event->faulty || event->id >= LAP_DPDK_MAX_CLASSES || !event->name.size ||
        size > UINT16_MAX)
        return false;

    /* Fields past a record's last are appended as extras. */
    size_t first = 0;
    do {
        if (!add_record(event, first, annex))
            return false;
        first += LAP_PROGRAM_FIELDS;
    } while (first < event->count);
    annex->classes[event->id] = (struct lap_dpdk_class){(uint16_t)size, (uint16_t)first_step,
                                                        (uint16_t)(annex->step_count - first_step)};
    return true;
}

/* Reads from after "event {" to the end of its fields. */
static void read_event(struct lap_text *rest, struct event *event)
{
    bool in_fields = false;

    event->id = UINT64_MAX;
    event->name = lap_text_of("");
    event->faulty = false;
    event->count = 0;
    while (rest->size) {
        struct lap_text line = lap_text_split(rest, "\n"), value;

        if (lap_text_is(line, "};"))
            return;
        if (in_fields && match(line, "", ";", &value))
            add_field(event, value);
        else if (match(line, "id = ", ";", &value))
            event->faulty |= !lap_parse_uint(value, &event->id);
        else if (lap_text_is(line, "fields := struct {"))
            in_fields = true;
        else if (!match(line, "name = \"", "\";", &event->name))
            event->faulty = true;
    }
    event->faulty = true;
}

static bool is_given_extras(struct lap_text name)
{
    char terminated[LAP_MAX_NAME + 1];

    LAP_FORMAT(terminated, "%.*s", LAP_TEXT_ARGS(name));
    return lap_rules_extras(lap_text_of(secure_getenv("LASTLAP_EXTRA")), terminated) != 0;
}

struct lap_dpdk_census lap_dpdk_metadata_read(struct lap_text metadata,
                                              struct lap_dpdk_annex *annex)
{
    struct lap_dpdk_census census = {0};
    struct event event;

    while (metadata.size) {
        struct lap_text line = lap_text_split(&metadata, "\n"), value;

        if (match(line, "uuid = \"", "\";", &value))
            read_uuid(value, annex->uuid);
        if (!lap_text_is(line, "event {"))
            continue;
        read_event(&metadata, &event);
        census.classes++;
        if (!census.first_with_extras.size && is_given_extras(event.name))
            census.first_with_extras = event.name;
        if (!add_class(&event, annex) && census.left_out++ == 0)
            census.first_fault = event.name;
    }
    return census;
}
