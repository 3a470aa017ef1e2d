#include "pack/fields.h"

#include "ctf/dump.h"

/* Arrays of empty structs would otherwise take time without taking input. */
enum {
    MAX_FIELDS = 1 << 16
};

struct copying {
    struct lap_cursor *in;
    struct lap_out *out;
    bool blank, keep_bytes; /* For the field of the payload that is being copied. */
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

static bool copy_string(struct copying *copy, bool blank)
{
    const char *text = lap_cursor_string(copy->in), *kept = blank ? "" : text;

    if (text)
        lap_out_bytes(copy->out, kept, strlen(kept) + 1);
    return text != NULL;
}

/* A reference without its bytes must not say that they are there. */
static uint64_t scrubbed_value(const struct lap_stored_member *member, uint64_t value)
{
    if (member == &lap_reference_members[LAP_REFERENCE_STATE])
        return LAP_STATE_OMITTED;
    if (member == &lap_reference_members[LAP_REFERENCE_REASON])
        return LAP_REASON_SCRUBBED;
    return member == &lap_reference_members[LAP_REFERENCE_FLAGS] ? value & ~LAP_KEEP_HEAD : value;
}

static bool copy_stored(struct copying *copy, enum lap_stored stored)
{
    const struct lap_stored_type *type = &lap_stored_types[stored];
    bool keep_memory = copy->keep_bytes && stored == LAP_STORED_BYTES;

    for (size_t i = 0; i < type->member_count && !copy->in->overrun; i++) {
        const struct lap_stored_member *member = &type->members[i];
        size_t width = lap_stored_types[member->type].size;

        if (member->type == LAP_STORED_STRING) {
            copy_string(copy, false);
        } else if (member->role == LAP_MEMBER_LENGTH) {
            const struct lap_stored_member *array = &type->members[++i];
            bool keep = array->role == LAP_MEMBER_ARRAY || keep_memory;
            uint64_t count = lap_cursor_uint(copy->in, width);
            uint64_t size = count * lap_stored_types[array->type].size;

            lap_out_bytes(copy->out, &(uint64_t){keep ? count : 0}, width);
            if (keep)
                copy_bytes(copy, size);
            else
                lap_cursor_skip(copy->in, size);
        } else {
            uint64_t value = scrubbed_value(member, lap_cursor_uint(copy->in, width));

            lap_out_bytes(copy->out, &value, width);
        }
    }
    return !copy->in->overrun;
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

/* A list of fields: a payload, a context or an extra. Only a payload has a rule. */
static bool copy_list(struct copying *copy, const struct ctf_type *type,
                      const struct lap_scrub_rule *rule)
{
    struct previous previous = {0};

    if (type->kind != CTF_STRUCT || type->alignment > 8 || ++copy->fields > MAX_FIELDS)
        return false;
    for (size_t i = 0; i < type->member_count; i++) {
        const struct ctf_member *member = &type->members[i];
        struct lap_cursor before = *copy->in;

        if (rule) {
            copy->blank = rule->blanked >> LAP_MIN(i, 63) & 1;
            copy->keep_bytes = i < 64 && (rule->bytes_kept >> i & 1);
        }
        if (!copy_field(copy, member->type, &previous))
            return false;
        previous = (struct previous){member};
        if (member->type->kind == CTF_INTEGER)
            previous.value = lap_cursor_uint(&before, member->type->bits / 8);
    }
    return true;
}

static bool copy_number(struct copying *copy, unsigned bits)
{
    if (!bits || bits % 8 || bits > 64)
        return false;

    uint64_t value = lap_cursor_uint(copy->in, bits / 8);
    lap_out_bytes(copy->out, &(uint64_t){copy->blank ? 0 : value}, bits / 8);
    return !copy->in->overrun;
}

static bool copy_option(struct copying *copy, const struct ctf_type *option)
{
    if (option && option->kind == CTF_STRUCT && !option->name)
        return copy_list(copy, option, NULL);
    return option && copy_field(copy, option, &(struct previous){0});
}

static bool copy_extras(struct copying *copy, const struct ctf_type *element, uint64_t count)
{
    if (!element->name ||
        strncmp(element->name, LAP_EXTRAS_TYPE_PREFIX, strlen(LAP_EXTRAS_TYPE_PREFIX)) != 0)
        return false;
    for (uint64_t i = 0; i < count; i++)
        if (!copy_list(copy, element, NULL))
            return false;
    return true;
}

static bool copy_field(struct copying *copy, const struct ctf_type *type,
                       const struct previous *previous)
{
    enum lap_stored stored;

    if (type->alignment > 8 || ++copy->fields > MAX_FIELDS)
        return false;
    switch (type->kind) {
    case CTF_INTEGER:
    case CTF_FLOAT:
        return copy_number(copy, type->bits);
    case CTF_STRING:
        return copy_string(copy, copy->blank);
    case CTF_STRUCT:
        if (lap_ctf_dump_may_be_null(type))
            return copy_list(copy, type, NULL);
        /* The reader overlooks members that a later release has added. They could hold memory. */
        stored = lap_ctf_dump_structure_of(type);
        return stored && type->member_count == lap_stored_types[stored].member_count &&
               copy_stored(copy, stored);
    case CTF_VARIANT:
        return !copy->blank && describes(previous, type) &&
               copy_option(copy, choose_option(type, previous));
    case CTF_ARRAY:
        return !copy->blank && describes(previous, type) &&
               copy_extras(copy, type->element, previous->value);
    default:
        return false;
    }
}

bool lap_scrub_fields(const struct ctf_event_class *class, struct lap_scrub_rule rule,
                      struct lap_cursor *in, struct lap_out *out)
{
    struct copying copy = {in, out};

    return (!class->context || copy_list(&copy, class->context, NULL)) &&
           (!class->payload || copy_list(&copy, class->payload, &rule)) && !in->overrun;
}
