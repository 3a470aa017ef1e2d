#include "ctf/dump.h"

#include "base/parse.h"
#include "ctf/printf.h"
#include "format/own.h"

#include <inttypes.h>
#include <stdio.h>

int lap_ctf_dump_recognise(struct ctf_metadata *metadata, struct lap_error *err)
{
    const char *tracer = lap_ctf_env_text(metadata, "tracer_name");
    const struct ctf_env_entry *format = lap_ctf_env(metadata, LAP_ENV_VERSION);

    metadata->is_dump = tracer && strcmp(tracer, LAP_TRACER_NAME) == 0 && format;
    if (metadata->is_dump && format->number > LAP_DUMP_VERSION)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "the dump has format %" PRId64 ", and this lastlap reads only up to %d",
                        format->number, LAP_DUMP_VERSION);
    return 0;
}

/* The byte that an _xHH_ at `at` stands for, or 0. */
static char escaped_byte(const char *at)
{
    uint64_t value;

    if (at[0] != '_' || at[1] != 'x' || !at[2] || !at[3] || at[4] != '_')
        return 0;

    const char number[] = {'0', 'x', at[2], at[3]};
    return lap_parse_uint((struct lap_text){number, sizeof number}, &value) ? (char)value : 0;
}

const char *lap_ctf_dump_name(struct lap_pool *pool, const char *escaped)
{
    if (!strstr(escaped, "_x"))
        return escaped;

    char *name = lap_pool_string(pool, escaped), *end = name;
    if (!name)
        return NULL;
    while (*escaped) {
        char byte = escaped_byte(escaped);

        *end++ = byte ? byte : *escaped;
        escaped += byte ? strlen("_xHH_") : 1;
    }
    *end = '\0';
    return name;
}

enum lap_type lap_ctf_dump_unsigned_type(const struct ctf_type *type)
{
    if (type->name && strcmp(type->name, lap_stored_types[LAP_STORED_BOOL].name) == 0)
        return LAP_TYPE_BOOL;
    return type->bits == 64 && type->radix == 16 ? LAP_TYPE_ADDRESS : LAP_TYPE_UINT;
}

static bool has_shape(const struct ctf_type *type, const struct lap_stored_member *member)
{
    if (member->type == LAP_STORED_STRING)
        return type->kind == CTF_STRING && type->bits == 8;
    if (member->role >= LAP_MEMBER_ARRAY && (type->kind != CTF_ARRAY || !(type = type->element)))
        return false;
    return type->kind == CTF_INTEGER && type->bits == 8 * lap_stored_types[member->type].size;
}

/* A structure that has a known name and other members is shown as the structure that it is. */
enum lap_stored lap_ctf_dump_structure_of(const struct ctf_type *type)
{
    for (enum lap_stored id = 0; type->name && id < LAP_STORED_COUNT; id++) {
        const struct lap_stored_type *stored = &lap_stored_types[id];
        size_t same = 0;

        if (!stored->members || strcmp(type->name, stored->name) != 0)
            continue;
        while (same < LAP_MIN(type->member_count, stored->member_count) &&
               has_shape(type->members[same].type, &stored->members[same]))
            same++;
        if (same == stored->member_count)
            return id;
    }
    return LAP_STORED_UNKNOWN;
}

bool lap_ctf_dump_may_be_null(const struct ctf_type *type)
{
    const char *selector =
        type->kind == CTF_STRUCT && type->member_count == 2 ? type->members[0].type->name : NULL;

    return selector && strcmp(selector, lap_stored_types[LAP_STORED_PRESENCE].name) == 0 &&
           type->members[1].type->kind == CTF_VARIANT;
}

static const char *event_env(const struct ctf_metadata *metadata, uint64_t id, const char *what)
{
    char name[64];

    snprintf(name, sizeof name, "event_%" PRIu64 "_%s", id, what);
    return lap_ctf_env_text(metadata, name);
}

static bool ends_in_extras(const struct ctf_type *payload)
{
    if (!payload || payload->member_count < 2)
        return false;

    const struct ctf_member *last = &payload->members[payload->member_count - 1];
    return last->type->kind == CTF_ARRAY && last->type->element->kind == CTF_STRUCT &&
           strcmp(last->name + (last->name[0] == '_'), LAP_EXTRAS) == 0;
}

void lap_ctf_dump_describe(const struct ctf_metadata *metadata, struct ctf_event_class *event,
                           struct ctf_body *body)
{
    const char *kind = event_env(metadata, event->id, LAP_ENV_KIND);

    for (size_t i = 0; kind && i < LAP_COUNT(lap_event_kind_names); i++)
        if (strcmp(kind, lap_event_kind_names[i]) == 0)
            event->base.kind = (enum lap_event_kind)i;
    if (lap_own_named(event->base.name) == LAP_OWN_LOST)
        event->base.kind = LAP_EVENT_LOSS;
    body->format = event_env(metadata, event->id, LAP_ENV_FORMAT);
    body->has_extras = ends_in_extras(event->payload);
}

static enum ctf_outcome compose_reference(struct ctf_machine *machine,
                                          const struct lap_field *members, bool typed,
                                          struct lap_field *out)
{
    struct lap_reference *reference = lap_ctf_take_bytes(machine, sizeof *reference);
    uint64_t state = members[LAP_REFERENCE_STATE].uint, flags = members[LAP_REFERENCE_FLAGS].uint;

    if (!reference)
        return CTF_NEEDS_VALUES;
    *reference = (struct lap_reference){
        .address = members[LAP_REFERENCE_ADDRESS].uint,
        .length = members[LAP_REFERENCE_LENGTH].uint,
        /* A state from a later version vouches for nothing that we know of. */
        .state = state <= LAP_STATE_GONE ? (enum lap_reference_state)state : LAP_STATE_UNVERIFIED,
        .reason = members[LAP_REFERENCE_REASON].uint
                      ? lap_field_label(&members[LAP_REFERENCE_REASON])
                      : NULL,
        .type = typed ? members[LAP_REFERENCE_TYPE].text : NULL,
        .bytes = members[LAP_REFERENCE_BYTES].bytes,
        .size = members[LAP_REFERENCE_BYTES].count,
        .head = members[LAP_REFERENCE_HEAD].count ? members[LAP_REFERENCE_HEAD].bytes : NULL,
        .head_size = members[LAP_REFERENCE_HEAD].count,
        .fresh = (flags & LAP_FRESH) != 0,
        .checked = (flags & LAP_CHECK) != 0,
        .ethernet = (flags & LAP_ETHERNET) != 0,
        .textual = (flags & LAP_REF_IS_TEXTUAL) != 0,
        .string = (flags & LAP_REF_IS_STRING) != 0,
        .joined = (flags & LAP_REF_IS_JOINED) != 0,
    };
    out->reference = reference;
    return CTF_DONE;
}

static enum ctf_outcome compose_backtrace(struct ctf_machine *machine,
                                          const struct lap_field *members, struct lap_field *out)
{
    const struct lap_field *array = &members[LAP_BACKTRACE_FRAMES];
    /* In the stream the frames are not aligned. */
    void *frames = lap_ctf_take_bytes(machine, array->count);

    if (!frames)
        return CTF_NEEDS_VALUES;
    out->frames = memcpy(frames, array->bytes, array->count);
    out->count = array->count / sizeof(uint64_t);
    out->cut = members[LAP_BACKTRACE_CUT].uint != 0;
    return CTF_DONE;
}

enum ctf_outcome lap_ctf_dump_compose(struct ctf_machine *machine, const struct ctf_op *op,
                                      const struct lap_field *members, struct lap_field *out)
{
    *out = (struct lap_field){.class = op->class};
    switch (op->composite) {
    case LAP_STORED_BYTES:
        out->bytes = members[LAP_BYTES_BYTES].bytes;
        out->count = members[LAP_BYTES_BYTES].count;
        out->cut = out->count < members[LAP_BYTES_LENGTH].uint;
        return CTF_DONE;
    case LAP_STORED_BACKTRACE:
        return compose_backtrace(machine, members, out);
    default:
        return compose_reference(machine, members, op->composite == LAP_STORED_TYPED_REFERENCE,
                                 out);
    }
}

enum ctf_outcome lap_ctf_dump_extras(struct ctf_machine *machine, const struct lap_field *array,
                                     struct lap_fields *out)
{
    *out = (struct lap_fields){machine->free, 0};
    for (uint32_t i = 0; i < array->count; i++) {
        const struct lap_field *element = &array->items[i];

        if (element->class->type != LAP_TYPE_STRUCT || element->count < 2 ||
            element->items[1].class->type != LAP_TYPE_STRUCT)
            continue;

        const struct lap_field *extra = &element->items[1];
        struct lap_field *copy = lap_ctf_take(machine, extra->count);
        if (!copy)
            return CTF_NEEDS_VALUES;
        memcpy(copy, extra->items, extra->count * sizeof *copy);
        out->count += extra->count;
    }
    return CTF_DONE;
}

void lap_ctf_dump_message(const char *format, struct lap_field *fields, size_t count,
                          struct lap_out *buffer)
{
    static const struct lap_field_class message = {.name = "message", .type = LAP_TYPE_STRING};

    fields[0] = (struct lap_field){&message, .text = "", .cut = true};
    if (!buffer->data && lap_out_open(buffer, -1, NULL) < 0)
        return;
    buffer->used = 0;
    buffer->error = 0;

    bool whole = lap_ctf_printf(buffer, format, (struct lap_fields){fields + 1, count - 1});
    if (!buffer->error)
        fields[0] = (struct lap_field){&message, .text = buffer->data,
                                       .count = (uint32_t)buffer->used, .cut = !whole};
}
