/* CTF 2's field classes. */
#include "ctf/ctf2.h"

struct keyword {
    const char *name;
    int value;
};

/* The value of a name, in a table that ends with a NULL name and the value for no name. */
static int look_up(struct ctf2_parser *parser, const char *what, const char *name,
                   const struct keyword *keyword)
{
    for (; keyword->name; keyword++)
        if (name && strcmp(name, keyword->name) == 0)
            return keyword->value;
    if (name)
        lap_ctf2_fail(parser, LAP_BAD_DATA, "\"%s\" is no known %s", name, what);
    return keyword->value;
}

static int keyword_of(struct ctf2_parser *parser, json_object *object, const char *key,
                      enum ctf2_need need, const struct keyword *keywords)
{
    return look_up(parser, key, lap_ctf2_text(parser, object, key, need), keywords);
}

static uint32_t bounded(struct ctf2_parser *parser, json_object *object, const char *key,
                        enum ctf2_need need, uint32_t most)
{
    uint64_t value = lap_ctf2_unsigned(parser, object, key, need, 1);

    if (value > most)
        lap_ctf2_fail(parser, LAP_BAD_DATA, "\"%s\" is over %u", key, most);
    return (uint32_t)value;
}

static size_t length_of(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

static uint64_t range_end(struct ctf2_parser *parser, json_object *range, size_t index)
{
    json_object *end = length_of(range) == 2 ? json_object_array_get_idx(range, index) : NULL;

    if (!json_object_is_type(end, json_type_int))
        lap_ctf2_fail(parser, LAP_BAD_DATA, "a range is not two integers");
    return json_object_get_int64(end) < 0 ? (uint64_t)json_object_get_int64(end)
                                          : json_object_get_uint64(end);
}

static size_t fill_ranges(struct ctf2_parser *parser, json_object *ranges, const char *name,
                          struct lap_label *out)
{
    for (size_t i = 0; i < length_of(ranges); i++) {
        json_object *range = json_object_array_get_idx(ranges, i);

        out[i] = (struct lap_label){name, range_end(parser, range, 0), range_end(parser, range, 1)};
    }
    return length_of(ranges);
}

static void parse_labels(struct ctf2_parser *parser, json_object *named, struct ctf_type *type)
{
    struct json_object_iter entry;
    size_t count = 0;

    json_object_object_foreachC(named, entry)
    {
        count += length_of(entry.val);
    }

    struct lap_label *labels = CTF2_NEW(parser, struct lap_label, count);
    if (!labels)
        return;
    type->labels = labels;
    json_object_object_foreachC(named, entry)
    {
        type->label_count += fill_ranges(parser, entry.val, lap_ctf2_keep(parser, entry.key),
                                         labels + type->label_count);
    }
}

static void parse_roles(struct ctf2_parser *parser, json_object *object, struct ctf_type *type)
{
    static const struct keyword known[] = {
        {"packet-magic-number", CTF_ROLE(MAGIC)},
        {"metadata-stream-uuid", CTF_ROLE(UUID)},
        {"data-stream-class-id", CTF_ROLE(STREAM_CLASS)},
        {"data-stream-id", CTF_ROLE(STREAM_ID)},
        {"packet-total-length", CTF_ROLE(PACKET_BITS)},
        {"packet-content-length", CTF_ROLE(CONTENT_BITS)},
        {"default-clock-timestamp", CTF_ROLE(CLOCK)},
        {"packet-end-default-clock-timestamp", CTF_ROLE(END_TIME)},
        {"discarded-event-record-counter-snapshot", CTF_ROLE(DISCARDED)},
        {"packet-sequence-number", CTF_ROLE(SEQUENCE)},
        {"event-record-class-id", CTF_ROLE(EVENT_ID)},
        {NULL, 0},
    };
    json_object *roles = lap_ctf2_get(parser, object, "roles", json_type_array, CTF2_OPTIONAL);

    for (size_t i = 0; i < length_of(roles); i++)
        type->roles |= (unsigned)look_up(
            parser, "role", json_object_get_string(json_object_array_get_idx(roles, i)), known);
}

static struct ctf_location parse_location(struct ctf2_parser *parser, json_object *object,
                                          const char *key)
{
    static const struct keyword origins[] = {
        {"packet-header", CTF_PACKET_HEADER},
        {"packet-context", CTF_PACKET_CONTEXT},
        {"event-record-header", CTF_EVENT_HEADER},
        {"event-record-common-context", CTF_COMMON_CONTEXT},
        {"event-record-specific-context", CTF_SPECIFIC_CONTEXT},
        {"event-record-payload", CTF_PAYLOAD},
        {NULL, CTF_RELATIVE},
    };
    json_object *location = lap_ctf2_get(parser, object, key, json_type_object, CTF2_REQUIRED);
    json_object *steps = lap_ctf2_get(parser, location, "path", json_type_array, CTF2_REQUIRED);
    const char **path = CTF2_NEW(parser, const char *, length_of(steps));

    if (!length_of(steps))
        lap_ctf2_fail(parser, LAP_BAD_DATA, "\"%s\" has an empty path", key);
    for (size_t i = 0; path && i < length_of(steps); i++)
        path[i] =
            lap_ctf2_keep(parser, json_object_get_string(json_object_array_get_idx(steps, i)));
    return (struct ctf_location){
        (enum ctf_scope)keyword_of(parser, location, "origin", CTF2_OPTIONAL, origins), path,
        length_of(steps)};
}

static void parse_fixed_length(struct ctf2_parser *parser, json_object *object,
                               struct ctf_type *type)
{
    static const struct keyword byte_orders[] = {
        {"little-endian", CTF_LITTLE_ENDIAN}, {"big-endian", CTF_BIG_ENDIAN}, {NULL, 0}};
    /* Each bit order is the usual one of a byte order. */
    static const struct keyword bit_orders[] = {
        {"first-to-last", CTF_LITTLE_ENDIAN}, {"last-to-first", CTF_BIG_ENDIAN}, {NULL, 0}};
    int bit_order = keyword_of(parser, object, "bit-order", CTF2_OPTIONAL, bit_orders);

    type->bits = bounded(parser, object, "length", CTF2_REQUIRED, CTF_MAX_NUMBER_BITS);
    type->alignment = bounded(parser, object, "alignment", CTF2_OPTIONAL, CTF_MAX_ALIGNMENT);
    type->order =
        (enum ctf_order)keyword_of(parser, object, "byte-order", CTF2_REQUIRED, byte_orders);
    type->reversed = bit_order && bit_order != (int)type->order;
    if (type->kind == CTF_FLOAT)
        type->exponent_bits = type->bits == 16    ? 5
                              : type->bits == 32  ? 8
                              : type->bits == 64  ? 11
                              : type->bits == 128 ? 15
                                                  : 0;
}

static void parse_integer(struct ctf2_parser *parser, json_object *object, struct ctf_type *type)
{
    json_object *labels = lap_ctf2_get(parser, object, type->label_bits ? "flags" : "mappings",
                                       json_type_object, CTF2_OPTIONAL);
    uint64_t radix = lap_ctf2_unsigned(parser, object, "preferred-display-base", CTF2_OPTIONAL, 10);

    type->radix = radix == 2 || radix == 8 || radix == 16 ? (uint8_t)radix : 10;
    if (labels)
        parse_labels(parser, labels, type);
    parse_roles(parser, object, type);
}

static void parse_encoding(struct ctf2_parser *parser, json_object *object, struct ctf_type *type)
{
    /* The bits of a code unit; negative for big-endian. */
    static const struct keyword encodings[] = {
        {"utf-8", 8},     {"utf-16le", 16},  {"utf-16be", -16},
        {"utf-32le", 32}, {"utf-32be", -32}, {NULL, 8},
    };
    int unit = keyword_of(parser, object, "encoding", CTF2_OPTIONAL, encodings);

    type->bits = (uint32_t)abs(unit);
    type->order = unit < 0 ? CTF_BIG_ENDIAN : CTF_LITTLE_ENDIAN;
}

static void parse_member(struct ctf2_parser *parser, json_object *object, enum ctf_kind kind,
                         struct ctf_member *member)
{
    const char *name =
        lap_ctf2_text(parser, object, "name", kind == CTF_STRUCT ? CTF2_REQUIRED : CTF2_OPTIONAL);
    json_object *ranges = lap_ctf2_get(parser, object, "selector-field-ranges", json_type_array,
                                       kind == CTF_VARIANT ? CTF2_REQUIRED : CTF2_OPTIONAL);
    struct lap_label *kept = CTF2_NEW(parser, struct lap_label, length_of(ranges));

    member->name = lap_ctf2_keep(parser, name ? name : "");
    member->type = lap_ctf2_type(parser, object, "field-class", CTF2_REQUIRED);
    member->ranges = kept;
    member->range_count = kept ? fill_ranges(parser, ranges, NULL, kept) : 0;
}

static void parse_members(struct ctf2_parser *parser, json_object *object, struct ctf_type *type)
{
    const char *key = type->kind == CTF_STRUCT ? "member-classes" : "options";
    json_object *list = lap_ctf2_get(parser, object, key, json_type_array,
                                     type->kind == CTF_VARIANT ? CTF2_REQUIRED : CTF2_OPTIONAL);
    /* An optional field class is written like its one option. */
    size_t count = type->kind == CTF_OPTIONAL ? 1 : length_of(list);
    struct ctf_member *members = CTF2_NEW(parser, struct ctf_member, count);

    for (size_t i = 0; members && i < count; i++)
        parse_member(parser,
                     type->kind == CTF_OPTIONAL ? object : json_object_array_get_idx(list, i),
                     type->kind, &members[i]);
    type->members = members;
    type->member_count = count;
    if (type->kind != CTF_STRUCT)
        type->location = parse_location(parser, object, "selector-field-location");
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* What a field class has follows from its kind, and from the words of its type's name. */
static void parse_properties(struct ctf2_parser *parser, json_object *object, const char *name,
                             struct ctf_type *type)
{
    enum ctf_kind kind = type->kind;

    type->is_signed = strstr(name, "-signed-") != NULL;
    type->label_bits = strstr(name, "bit-map") != NULL;
    if (starts_with(name, "fixed-length"))
        parse_fixed_length(parser, object, type);
    else if (starts_with(name, "static-length"))
        type->length = lap_ctf2_unsigned(parser, object, "length", CTF2_REQUIRED, 0);
    else if (starts_with(name, "dynamic-length"))
        type->location = parse_location(parser, object, "length-field-location");

    if (kind == CTF_VARINT || kind == CTF_STRING || kind == CTF_TEXT || kind == CTF_BLOB)
        type->alignment = 8;
    if (kind == CTF_INTEGER || kind == CTF_VARINT)
        parse_integer(parser, object, type);
    if (kind == CTF_STRING || kind == CTF_TEXT)
        parse_encoding(parser, object, type);
    if (kind == CTF_BLOB)
        parse_roles(parser, object, type);
    if (kind == CTF_STRUCT || kind == CTF_ARRAY)
        type->alignment =
            bounded(parser, object, "minimum-alignment", CTF2_OPTIONAL, CTF_MAX_ALIGNMENT);
    if (kind == CTF_ARRAY)
        type->element = lap_ctf2_type(parser, object, "element-field-class", CTF2_REQUIRED);
    if (kind == CTF_STRUCT || kind == CTF_VARIANT || kind == CTF_OPTIONAL)
        parse_members(parser, object, type);
}

static const struct ctf_type *parse_type(struct ctf2_parser *parser, json_object *object)
{
    static const struct keyword kinds[] = {
        {"fixed-length-unsigned-integer", CTF_INTEGER},
        {"fixed-length-signed-integer", CTF_INTEGER},
        {"fixed-length-bit-array", CTF_INTEGER},
        {"fixed-length-bit-map", CTF_INTEGER},
        {"fixed-length-boolean", CTF_BOOLEAN},
        {"fixed-length-floating-point-number", CTF_FLOAT},
        {"variable-length-unsigned-integer", CTF_VARINT},
        {"variable-length-signed-integer", CTF_VARINT},
        {"null-terminated-string", CTF_STRING},
        {"static-length-string", CTF_TEXT},
        {"dynamic-length-string", CTF_TEXT},
        {"static-length-blob", CTF_BLOB},
        {"dynamic-length-blob", CTF_BLOB},
        {"structure", CTF_STRUCT},
        {"static-length-array", CTF_ARRAY},
        {"dynamic-length-array", CTF_ARRAY},
        {"optional", CTF_OPTIONAL},
        {"variant", CTF_VARIANT},
        {NULL, CTF_STRUCT},
    };
    const char *name = lap_ctf2_text(parser, object, "type", CTF2_REQUIRED);
    enum ctf_kind kind = (enum ctf_kind)look_up(parser, "type of field class", name, kinds);
    struct ctf_type *type = CTF2_NEW(parser, struct ctf_type, 1);

    if (!type || !name)
        return NULL;
    *type = (struct ctf_type){.kind = kind, .alignment = 1};
    parse_properties(parser, object, name, type);

    const char *fault = parser->error.status ? NULL : lap_ctf_type_seal(type);
    if (fault)
        lap_ctf2_fail(parser, LAP_BAD_DATA, "%s", fault);
    return parser->error.status ? NULL : type;
}

const struct ctf_type *lap_ctf2_type(struct ctf2_parser *parser, json_object *object,
                                     const char *key, enum ctf2_need need)
{
    json_object *value = json_object_object_get(object, key);

    if (!json_object_is_type(value, json_type_string))
        return lap_ctf2_get(parser, object, key, json_type_object, need) ? parse_type(parser, value)
                                                                         : NULL;

    const char *alias = json_object_get_string(value);
    const struct ctf_type *type = lap_map_get(&parser->aliases, lap_ctf_name_key(alias));
    if (!type)
        lap_ctf2_fail(parser, LAP_BAD_DATA, "alias \"%s\" is not declared", alias);
    return type;
}
