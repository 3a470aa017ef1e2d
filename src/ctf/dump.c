#include "ctf/dump.h"

#include "base/parse.h"
#include "ctf/printf.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    NEWEST_FORMAT = 1
};

enum reference_member {
    ADDRESS,
    LENGTH,
    STATE,
    REASON,
    FLAGS,
    HEAD_SIZE,
    HEAD,
    SIZE,
    BYTES,
    TYPE,
};

enum reference_flag {
    FRESH = 1,
    CHECKED = 4,
    ETHERNET = 8,
    STRING = 16,
    JOINED = 32,
};

static const struct {
    const char *name;
    const char *members; /* i: an integer; b: bytes; w: 64-bit words; s: a string. */
    enum lap_type type;
} composites[] = {
    [CTF_COMPOSITE_BYTES] = {"lastlap_bytes", "iib", LAP_TYPE_BYTES},
    [CTF_COMPOSITE_BACKTRACE] = {"lastlap_backtrace", "iiw", LAP_TYPE_BACKTRACE},
    [CTF_COMPOSITE_REFERENCE] = {"lastlap_reference", "iiiiiibib", LAP_TYPE_REFERENCE},
    [CTF_COMPOSITE_TYPED_REFERENCE] = {"lastlap_typed_reference", "iiiiiibibs", LAP_TYPE_REFERENCE},
};

int lap_ctf_dump_recognise(struct ctf_metadata *metadata, struct lap_error *err)
{
    const char *tracer = lap_ctf_env_text(metadata, "tracer_name");
    const struct ctf_env_entry *format = lap_ctf_env(metadata, "lastlap_format");

    metadata->is_dump = tracer && strcmp(tracer, "lastlap") == 0 && format;
    if (metadata->is_dump && format->number > NEWEST_FORMAT)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "the dump has format %" PRId64 ", and this lastlap reads only up to %d",
                        format->number, NEWEST_FORMAT);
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
    if (type->name && strcmp(type->name, "lastlap_bool") == 0)
        return LAP_TYPE_BOOL;
    return type->bits == 64 && type->radix == 16 ? LAP_TYPE_ADDRESS : LAP_TYPE_UINT;
}

static char letter_of(const struct ctf_type *type)
{
    if (type->kind == CTF_INTEGER && type->bits <= 64)
        return 'i';
    if (type->kind == CTF_STRING && type->bits == 8)
        return 's';
    if (type->kind != CTF_ARRAY || type->element->kind != CTF_INTEGER)
        return '?';
    return type->element->bits == 8 ? 'b' : type->element->bits == 64 ? 'w' : '?';
}

/* A structure that has a known name and other members is shown as the structure that it is. */
enum ctf_composite lap_ctf_dump_composite_of(const struct ctf_type *type)
{
    for (enum ctf_composite composite = CTF_COMPOSITE_BYTES;
         type->name && composite < LAP_COUNT(composites); composite++) {
        const char *members = composites[composite].members;
        size_t same = 0;

        while (same < type->member_count && letter_of(type->members[same].type) == members[same])
            same++;
        if (!members[same] && strcmp(type->name, composites[composite].name) == 0)
            return composite;
    }
    return CTF_COMPOSITE_NONE;
}

enum lap_type lap_ctf_dump_composite_type(enum ctf_composite composite)
{
    return composites[composite].type;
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
           strcmp(last->name + (last->name[0] == '_'), "lastlap_extra") == 0;
}

void lap_ctf_dump_describe(const struct ctf_metadata *metadata, struct ctf_event_class *event,
                           struct ctf_body *body)
{
    static const char *const kinds[] = {
        [LAP_EVENT_POINT] = "",      [LAP_EVENT_BURST] = "burst", [LAP_EVENT_NOTE] = "note",
        [LAP_EVENT_BEGIN] = "begin", [LAP_EVENT_END] = "end",
    };
    const char *kind = event_env(metadata, event->id, "kind");

    for (size_t i = 0; kind && i < LAP_COUNT(kinds); i++)
        if (strcmp(kind, kinds[i]) == 0)
            event->base.kind = (enum lap_event_kind)i;
    if (strcmp(event->base.name, "lastlap.lost") == 0)
        event->base.kind = LAP_EVENT_LOSS;
    body->format = event_env(metadata, event->id, "format");
    body->has_extras = ends_in_extras(event->payload);
}

static enum ctf_outcome compose_reference(struct ctf_machine *machine,
                                          const struct lap_field *members, bool typed,
                                          struct lap_field *out)
{
    struct lap_reference *reference = lap_ctf_take_bytes(machine, sizeof *reference);
    uint64_t state = members[STATE].uint, flags = members[FLAGS].uint;

    if (!reference)
        return CTF_NEEDS_VALUES;
    *reference = (struct lap_reference){
        .address = members[ADDRESS].uint,
        .length = members[LENGTH].uint,
        /* A state from a later version vouches for nothing that we know of. */
        .state = state <= LAP_STATE_GONE ? (enum lap_reference_state)state : LAP_STATE_UNVERIFIED,
        .reason = members[REASON].uint ? lap_field_label(&members[REASON]) : NULL,
        .type = typed ? members[TYPE].text : NULL,
        .bytes = members[BYTES].bytes,
        .size = members[BYTES].count,
        .head = members[HEAD].count ? members[HEAD].bytes : NULL,
        .head_size = members[HEAD].count,
        .fresh = (flags & FRESH) != 0,
        .checked = (flags & CHECKED) != 0,
        .ethernet = (flags & ETHERNET) != 0,
        .string = (flags & STRING) != 0,
        .joined = (flags & JOINED) != 0,
    };
    out->reference = reference;
    return CTF_DONE;
}

enum ctf_outcome lap_ctf_dump_compose(struct ctf_machine *machine, const struct ctf_op *op,
                                      const struct lap_field *members, struct lap_field *out)
{
    const struct lap_field *array = &members[2];

    *out = (struct lap_field){.class = op->class};
    if (op->composite == CTF_COMPOSITE_BYTES) {
        out->bytes = array->bytes;
        out->count = array->count;
        out->cut = array->count < members[0].uint;
        return CTF_DONE;
    }
    if (op->composite != CTF_COMPOSITE_BACKTRACE)
        return compose_reference(machine, members, op->composite == CTF_COMPOSITE_TYPED_REFERENCE,
                                 out);

    /* In the stream the frames are not aligned. */
    void *frames = lap_ctf_take_bytes(machine, array->count);
    if (!frames)
        return CTF_NEEDS_VALUES;
    out->frames = memcpy(frames, array->bytes, array->count);
    out->count = array->count / sizeof(uint64_t);
    out->cut = members[0].uint != 0;
    return CTF_DONE;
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
