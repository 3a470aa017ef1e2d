/* TSDL's integers, floats, strings and enumerations. Unknown attributes are ignored. */
#include "ctf/tsdl.h"

#include "base/macros.h"

#include <strings.h>

struct ctf_type *lap_tsdl_new_type(struct tsdl_parser *parser, enum ctf_kind kind)
{
    return lap_tsdl_need(parser, lap_ctf_type_new(parser->metadata, kind));
}

const struct ctf_type *lap_tsdl_seal(struct tsdl_parser *parser, struct ctf_type *type)
{
    const char *fault = parser->error.status ? NULL : lap_ctf_type_seal(type);

    if (fault)
        lap_tsdl_fail(parser, "%s", fault);
    return parser->error.status ? NULL : type;
}

static uint8_t radix_of(struct tsdl_parser *parser, struct tsdl_value value)
{
    static const struct {
        const char *name;
        uint8_t radix;
    } radixes[] = {
        {"decimal", 10},     {"dec", 10}, {"d", 10},     {"i", 10},  {"u", 10},
        {"hexadecimal", 16}, {"hex", 16}, {"x", 16},     {"p", 16},  {"o", 8},
        {"octal", 8},        {"oct", 8},  {"binary", 2}, {"bin", 2}, {"b", 2},
    };

    for (size_t i = 0; i < LAP_COUNT(radixes); i++)
        if (value.text ? strcasecmp(value.text, radixes[i].name) == 0
                       : value.number == radixes[i].radix)
            return radixes[i].radix;
    lap_tsdl_fail(parser, "base must be 2, 8, 10 or 16");
    return 0;
}

/* NAME, of clock.NAME.value */
static const char *mapped_clock(struct tsdl_parser *parser, struct tsdl_value value)
{
    struct lap_text rest = lap_text_of(value.text);

    if (!lap_text_is(lap_text_split(&rest, "."), "clock"))
        return NULL;

    struct lap_text name = lap_text_split(&rest, ".");
    return lap_tsdl_need(parser, lap_pool_copy(&parser->metadata->pool, name.start, name.size));
}

static void set_attribute(struct tsdl_parser *parser, struct ctf_type *type, const char *name,
                          struct tsdl_value value)
{
    if (strcmp(name, "size") == 0 || strcmp(name, "mant_dig") == 0)
        type->bits = (uint32_t)lap_tsdl_unsigned(parser, name, value, CTF_MAX_NUMBER_BITS);
    else if (strcmp(name, "exp_dig") == 0)
        type->exponent_bits = (uint32_t)lap_tsdl_unsigned(parser, name, value, CTF_MAX_NUMBER_BITS);
    else if (strcmp(name, "byte_order") == 0)
        type->order = lap_tsdl_order(parser, value);
    else if (strcmp(name, "signed") == 0)
        type->is_signed = lap_tsdl_boolean(parser, name, value);
    else if (strcmp(name, "base") == 0)
        type->radix = radix_of(parser, value);
    else if (strcmp(name, "encoding") == 0)
        type->is_character = value.text && strcasecmp(value.text, "none") != 0;
    else if (strcmp(name, "map") == 0)
        type->clock = mapped_clock(parser, value);
}

static struct ctf_type *parse_number(struct tsdl_parser *parser, enum ctf_kind kind)
{
    struct ctf_type *type = lap_tsdl_new_type(parser, kind);
    bool aligned = false;

    if (!type)
        return NULL;
    lap_tsdl_expect(parser, "{");
    while (lap_tsdl_more(parser, "}")) {
        const char *name = lap_tsdl_word(parser);

        lap_tsdl_expect(parser, "=");
        struct tsdl_value value = lap_tsdl_value(parser);
        if (strcmp(name, "align") == 0) {
            type->alignment = (uint32_t)lap_tsdl_unsigned(parser, name, value, CTF_MAX_ALIGNMENT);
            aligned = true;
        } else {
            set_attribute(parser, type, name, value);
        }
        lap_tsdl_expect(parser, ";");
    }
    /* mant_dig counts the implicit bit, which makes up for the sign. */
    if (kind == CTF_FLOAT)
        type->bits += type->exponent_bits;
    if (!aligned)
        type->alignment = type->bits % 8 ? 1 : 8;
    return type;
}

const struct ctf_type *lap_tsdl_integer(struct tsdl_parser *parser)
{
    return lap_tsdl_seal(parser, parse_number(parser, CTF_INTEGER));
}

const struct ctf_type *lap_tsdl_float(struct tsdl_parser *parser)
{
    return lap_tsdl_seal(parser, parse_number(parser, CTF_FLOAT));
}

const struct ctf_type *lap_tsdl_string(struct tsdl_parser *parser)
{
    /* Its one attribute is the encoding, and ASCII is part of UTF-8. */
    struct ctf_type *type = lap_tsdl_at(parser, "{") ? parse_number(parser, CTF_STRING)
                                                     : lap_tsdl_new_type(parser, CTF_STRING);

    if (type)
        *type = (struct ctf_type){.kind = CTF_STRING, .alignment = 8, .bits = 8};
    return lap_tsdl_seal(parser, type);
}

static uint64_t enumerator_value(struct tsdl_parser *parser)
{
    struct tsdl_value value = lap_tsdl_value(parser);

    if (value.text)
        lap_tsdl_fail(parser, "an enumerator's value must be a number");
    return value.number;
}

void lap_tsdl_enumerators(struct tsdl_parser *parser, struct ctf_type *type)
{
    LAP_VEC(struct lap_label) labels = {0};
    uint64_t next = 0;

    while (lap_tsdl_more(parser, "}")) {
        struct lap_label label = {lap_tsdl_value(parser).text, next, next};

        if (!label.name)
            lap_tsdl_fail(parser, "an enumerator has no name");
        if (lap_tsdl_accept(parser, "=")) {
            label.low = enumerator_value(parser);
            label.high = lap_tsdl_accept(parser, "...") ? enumerator_value(parser) : label.low;
        }
        next = label.high + 1;
        if (!LAP_VEC_PUSH(&labels, label))
            lap_tsdl_need(parser, NULL);
        if (!lap_tsdl_at(parser, "}"))
            lap_tsdl_expect(parser, ",");
    }
    type->labels = lap_tsdl_need(parser, CTF_KEEP(&parser->metadata->pool, &labels));
    type->label_count = labels.count;
    LAP_VEC_FREE(&labels);
}
