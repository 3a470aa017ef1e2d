#include "pack/fields.h"

enum {
    REASON_SCRUBBED = 3,
    FLAG_HEAD_KEPT = 2,

    /* Arrays of empty structs would otherwise take time without taking input. */
    MAX_FIELDS = 1 << 16,
};

struct copying {
    struct lap_cursor *in;
    struct lap_out *out;
    bool keep_bytes;
    unsigned fields;
};

/* A dump's lengths and selectors all stand just before what they describe. */
struct previous {
    const struct ctf_member *member;
    uint64_t value;
};

static bool copy_bytes(struct copying *copy, uint64_t size)
{
    const uint8_t *bytes = lap_cursor_take(copy->in, size);

    if (bytes)
        lap_out_bytes(copy->out, bytes, size);
    return bytes != NULL;
}

static bool copy_string(struct copying *copy)
{
    const char *text = lap_cursor_string(copy->in);

    if (text)
        lap_out_bytes(copy->out, text, strlen(text) + 1);
    return text != NULL;
}

/* Copies a length of `width` bytes and that many units, or writes a length of zero. */
static bool copy_counted(struct copying *copy, size_t width, size_t unit, bool keep)
{
    uint64_t count = lap_cursor_uint(copy->in, width), kept = keep ? count : 0;

    lap_out_bytes(copy->out, &kept, width);
    return keep ? copy_bytes(copy, count * unit) : lap_cursor_skip(copy->in, count * unit);
}

static bool copy_reference(struct copying *copy)
{
    if (!copy_bytes(copy, 2 * sizeof(uint64_t)) || !lap_cursor_skip(copy->in, 2))
        return false;

    uint8_t verdict[] = {LAP_STATE_OMITTED, REASON_SCRUBBED,
                         lap_cursor_u8(copy->in) & ~FLAG_HEAD_KEPT};
    lap_out_bytes(copy->out, verdict, sizeof verdict);
    return copy_counted(copy, sizeof(uint16_t), 1, false) &&
           copy_counted(copy, sizeof(uint32_t), 1, false);
}

static bool is_named(const struct ctf_type *type, const char *name)
{
    return type->name && strcmp(type->name, name) == 0;
}

static bool describes(const struct previous *previous, const struct ctf_type *type)
{
    const char *name = type->location.count == 1 ? type->location.path[0] : NULL;

    return name && previous->member && previous->member->type->kind == CTF_INTEGER &&
           strcmp(name, previous->member->name) == 0;
}

static const struct ctf_type *choose_option(const struct ctf_type *variant,
                                            const struct previous *selector)
{
    const struct ctf_type *type = selector->member->type;

    for (const struct lap_label *label = type->labels;
         label && label < type->labels + type->label_count; label++) {
        if (selector->value < label->low || selector->value > label->high)
            continue;
        for (size_t i = 0; i < variant->member_count; i++)
            if (strcmp(variant->members[i].name, label->name) == 0)
                return variant->members[i].type;
    }
    return NULL;
}

static bool copy_field(struct copying *copy, const struct ctf_type *type,
                       const struct previous *previous);

static bool copy_struct(struct copying *copy, const struct ctf_type *type)
{
    struct previous previous = {0};

    if (is_named(type, "lastlap_reference"))
        return copy_reference(copy);
    if (is_named(type, "lastlap_typed_reference"))
        return copy_reference(copy) && copy_string(copy);
    if (is_named(type, "lastlap_bytes"))
        return copy_bytes(copy, sizeof(uint64_t)) &&
               copy_counted(copy, sizeof(uint32_t), 1, copy->keep_bytes);
    if (is_named(type, "lastlap_backtrace"))
        return copy_bytes(copy, 1) && copy_counted(copy, sizeof(uint16_t), sizeof(uint64_t), true);

    for (size_t i = 0; i < type->member_count; i++) {
        const struct ctf_member *member = &type->members[i];
        struct lap_cursor before = *copy->in;

        if (!copy_field(copy, member->type, &previous))
            return false;
        previous = (struct previous){member};
        if (member->type->kind == CTF_INTEGER)
            previous.value = lap_cursor_uint(&before, member->type->bits / 8);
    }
    return true;
}

static bool copy_field(struct copying *copy, const struct ctf_type *type,
                       const struct previous *previous)
{
    if (!type || type->alignment > 8 || ++copy->fields > MAX_FIELDS)
        return false;
    switch (type->kind) {
    case CTF_INTEGER:
    case CTF_FLOAT:
        return type->bits && type->bits % 8 == 0 && type->bits <= 64 &&
               copy_bytes(copy, type->bits / 8);
    case CTF_STRING:
        return copy_string(copy);
    case CTF_STRUCT:
        return copy_struct(copy, type);
    case CTF_VARIANT:
        return describes(previous, type) &&
               copy_field(copy, choose_option(type, previous), &(struct previous){0});
    case CTF_ARRAY:
        if (type->element->kind != CTF_STRUCT || !describes(previous, type))
            return false;
        for (uint64_t i = 0; i < previous->value; i++)
            if (!copy_field(copy, type->element, &(struct previous){0}))
                return false;
        return true;
    default:
        return false;
    }
}

bool lap_scrub_fields(const struct ctf_event_class *class, bool keep_bytes, struct lap_cursor *in,
                      struct lap_out *out)
{
    struct copying copy = {in, out, keep_bytes};

    return (!class->context || copy_field(&copy, class->context, &(struct previous){0})) &&
           (!class->payload || copy_field(&copy, class->payload, &(struct previous){0})) &&
           !in->overrun;
}
