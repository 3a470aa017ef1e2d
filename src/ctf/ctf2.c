/* CTF 2's fragments. */
#include "ctf/ctf2.h"

#include "base/macros.h"
#include "base/scope.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_FRAGMENT = 4 << 20, /* json-c needs up to a hundred times as much memory. */
    JSON_LEVELS_PER_TYPE = 3,
    SPARE_JSON_LEVELS = 32,
};

void lap_ctf2_fail(struct ctf2_parser *parser, int status, const char *format, ...)
{
    char message[sizeof parser->error.message];
    va_list args;

    if (parser->error.status)
        return;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    lap_error_set(&parser->error, status, LAP_NO_OFFSET, "fragment %zu: %s", parser->fragment,
                  message);
}

void *lap_ctf2_alloc(struct ctf2_parser *parser, size_t count, size_t size)
{
    struct lap_pool *pool = &parser->metadata->pool;

    if (pool->total > CTF_MAX_MODEL)
        lap_ctf2_fail(parser, LAP_OVER_LIMIT, "the types take over 256 MiB");

    void *room = parser->error.status ? NULL : lap_pool_alloc(pool, count, size);
    if (!room)
        lap_ctf2_fail(parser, LAP_NO_MEMORY, "out of memory");
    return room;
}

const char *lap_ctf2_keep(struct ctf2_parser *parser, const char *text)
{
    char *copy = text ? CTF2_NEW(parser, char, strlen(text) + 1) : NULL;

    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

json_object *lap_ctf2_get(struct ctf2_parser *parser, json_object *object, const char *key,
                          json_type type, enum ctf2_need need)
{
    json_object *value = json_object_object_get(object, key);

    if (!value && need == CTF2_REQUIRED)
        lap_ctf2_fail(parser, LAP_BAD_DATA, "\"%s\" is missing", key);
    else if (value && !json_object_is_type(value, type))
        lap_ctf2_fail(parser, LAP_BAD_DATA, "\"%s\" is no JSON %s", key, json_type_to_name(type));
    return parser->error.status ? NULL : value;
}

const char *lap_ctf2_text(struct ctf2_parser *parser, json_object *object, const char *key,
                          enum ctf2_need need)
{
    return json_object_get_string(lap_ctf2_get(parser, object, key, json_type_string, need));
}

uint64_t lap_ctf2_unsigned(struct ctf2_parser *parser, json_object *object, const char *key,
                           enum ctf2_need need, uint64_t otherwise)
{
    json_object *value = lap_ctf2_get(parser, object, key, json_type_int, need);

    if (json_object_get_int64(value) < 0)
        lap_ctf2_fail(parser, LAP_BAD_DATA, "\"%s\" is negative", key);
    return value ? json_object_get_uint64(value) : otherwise;
}

static const char *kept_text(struct ctf2_parser *parser, json_object *object, const char *key,
                             enum ctf2_need need)
{
    return lap_ctf2_keep(parser, lap_ctf2_text(parser, object, key, need));
}

static void check(struct ctf2_parser *parser, int status, const struct lap_error *err)
{
    if (status < 0)
        lap_ctf2_fail(parser, status, "%s", err->message);
}

/* An extension may change what any byte means, so a reader that lacks it must refuse the trace. */
static void refuse_extensions(struct ctf2_parser *parser, json_object *extensions)
{
    json_object_object_foreach(extensions, space, names)
    {
        if (json_object_is_type(names, json_type_object) && json_object_object_length(names))
            lap_ctf2_fail(parser, LAP_UNSUPPORTED, "the trace needs an extension of \"%s\"", space);
    }
}

static void parse_preamble(struct ctf2_parser *parser, json_object *fragment)
{
    struct ctf_metadata *metadata = parser->metadata;
    json_object *uuid = lap_ctf2_get(parser, fragment, "uuid", json_type_array, CTF2_OPTIONAL);
    json_object *extensions =
        lap_ctf2_get(parser, fragment, "extensions", json_type_object, CTF2_OPTIONAL);

    if (lap_ctf2_unsigned(parser, fragment, "version", CTF2_REQUIRED, 2) != 2)
        lap_ctf2_fail(parser, LAP_UNSUPPORTED, "the version of CTF is not 2");
    if (extensions)
        refuse_extensions(parser, extensions);
    metadata->has_uuid = uuid && json_object_array_length(uuid) == sizeof metadata->uuid;
    for (size_t i = 0; metadata->has_uuid && i < sizeof metadata->uuid; i++)
        metadata->uuid[i] = (uint8_t)json_object_get_int(json_object_array_get_idx(uuid, i));
}

static void parse_alias(struct ctf2_parser *parser, json_object *fragment)
{
    const char *name = lap_ctf2_text(parser, fragment, "name", CTF2_REQUIRED);
    const struct ctf_type *type = lap_ctf2_type(parser, fragment, "field-class", CTF2_REQUIRED);

    if (name && type && !lap_map_put(&parser->aliases, lap_ctf_name_key(name), (void *)type))
        lap_ctf2_fail(parser, LAP_NO_MEMORY, "out of memory");
}

static void parse_environment(struct ctf2_parser *parser, json_object *environment)
{
    json_object_object_foreach(environment, name, value)
    {
        struct ctf_env_entry *entry = CTF2_NEW(parser, struct ctf_env_entry, 1);
        struct lap_error err;

        if (!entry || !(entry->name = lap_ctf2_keep(parser, name)))
            return;
        if (json_object_is_type(value, json_type_string))
            entry->text = lap_ctf2_keep(parser, json_object_get_string(value));
        else
            entry->number = json_object_get_int64(value);
        check(parser, lap_ctf_add_env(parser->metadata, entry, &err), &err);
    }
}

static void parse_trace(struct ctf2_parser *parser, json_object *fragment)
{
    json_object *environment =
        lap_ctf2_get(parser, fragment, "environment", json_type_object, CTF2_OPTIONAL);
    const struct ctf_type *header =
        lap_ctf2_type(parser, fragment, "packet-header-field-class", CTF2_OPTIONAL);

    if (environment)
        parse_environment(parser, environment);
    if (header && header->kind != CTF_STRUCT)
        lap_ctf2_fail(parser, LAP_BAD_DATA, "the packet header is no structure");
    else
        parser->metadata->packet_header = header;
}

static void parse_origin(struct ctf2_parser *parser, json_object *origin, struct ctf_clock *clock)
{
    if (json_object_is_type(origin, json_type_object)) {
        clock->other_origin = true;
        clock->identity = kept_text(parser, origin, "uid", CTF2_REQUIRED);
    } else if (origin) {
        clock->from_epoch = strcmp(json_object_get_string(origin), "unix-epoch") == 0;
        if (!clock->from_epoch)
            lap_ctf2_fail(parser, LAP_BAD_DATA,
                          "\"origin\" is neither \"unix-epoch\" nor an object");
    }
}

static void parse_clock(struct ctf2_parser *parser, json_object *fragment)
{
    struct ctf_clock *clock = CTF2_NEW(parser, struct ctf_clock, 1);
    json_object *offset =
        lap_ctf2_get(parser, fragment, "offset-from-origin", json_type_object, CTF2_OPTIONAL);
    struct lap_error err;

    if (!clock)
        return;
    clock->name = kept_text(parser, fragment, "id", CTF2_REQUIRED);
    clock->identity = kept_text(parser, fragment, "uid", CTF2_OPTIONAL);
    clock->frequency = lap_ctf2_unsigned(parser, fragment, "frequency", CTF2_REQUIRED, 0);
    clock->offset_cycles = lap_ctf2_unsigned(parser, offset, "cycles", CTF2_OPTIONAL, 0);
    clock->offset_seconds = json_object_get_int64(
        lap_ctf2_get(parser, offset, "seconds", json_type_int, CTF2_OPTIONAL));
    parse_origin(parser, json_object_object_get(fragment, "origin"), clock);
    if (!parser->error.status)
        check(parser, lap_ctf_add_clock(parser->metadata, clock, &err), &err);
}

static void parse_stream(struct ctf2_parser *parser, json_object *fragment)
{
    struct ctf_stream_class *stream = CTF2_NEW(parser, struct ctf_stream_class, 1);
    struct lap_error err;

    if (!stream)
        return;
    stream->id = lap_ctf2_unsigned(parser, fragment, "id", CTF2_OPTIONAL, 0);
    stream->clock_name = kept_text(parser, fragment, "default-clock-class-id", CTF2_OPTIONAL);
    stream->packet_context =
        lap_ctf2_type(parser, fragment, "packet-context-field-class", CTF2_OPTIONAL);
    stream->event_header =
        lap_ctf2_type(parser, fragment, "event-record-header-field-class", CTF2_OPTIONAL);
    stream->event_context =
        lap_ctf2_type(parser, fragment, "event-record-common-context-field-class", CTF2_OPTIONAL);
    if (!parser->error.status)
        check(parser, lap_ctf_add_stream_class(parser->metadata, stream, &err), &err);
}

static void parse_event(struct ctf2_parser *parser, json_object *fragment)
{
    struct ctf_event_class *event = CTF2_NEW(parser, struct ctf_event_class, 1);
    struct lap_error err;

    if (!event)
        return;
    event->base.name = kept_text(parser, fragment, "name", CTF2_OPTIONAL);
    event->id = lap_ctf2_unsigned(parser, fragment, "id", CTF2_OPTIONAL, 0);
    event->stream_id =
        lap_ctf2_unsigned(parser, fragment, "data-stream-class-id", CTF2_OPTIONAL, 0);
    event->has_stream_id = true;
    event->context = lap_ctf2_type(parser, fragment, "specific-context-field-class", CTF2_OPTIONAL);
    event->payload = lap_ctf2_type(parser, fragment, "payload-field-class", CTF2_OPTIONAL);
    if (!parser->error.status)
        check(parser, lap_ctf_add_event_class(parser->metadata, event, &err), &err);
}

/* Returns whether the rest can be read without this fragment. */
static bool parse_fragment(struct ctf2_parser *parser, json_object *fragment)
{
    static const struct {
        const char *type;
        void (*parse)(struct ctf2_parser *parser, json_object *fragment);
    } kinds[] = {
        {"preamble", parse_preamble},        {"field-class-alias", parse_alias},
        {"trace-class", parse_trace},        {"clock-class", parse_clock},
        {"data-stream-class", parse_stream}, {"event-record-class", parse_event},
    };
    const char *type = lap_ctf2_text(parser, fragment, "type", CTF2_REQUIRED);

    if (type && (parser->fragment == 1) != (strcmp(type, "preamble") == 0))
        lap_ctf2_fail(parser, LAP_BAD_DATA, "the preamble must come first, and once");
    for (size_t i = 0; type && !parser->error.status && i < LAP_COUNT(kinds); i++)
        if (strcmp(type, kinds[i].type) == 0) {
            kinds[i].parse(parser, fragment);
            return kinds[i].parse == parse_event || parser->metadata->event_count;
        }
    lap_ctf2_fail(parser, LAP_BAD_DATA, "its type, \"%s\", is unknown", type ? type : "");
    return parser->metadata->event_count;
}

LAP_DEFINE_AUTO(json_tokener, json_tokener_free)
LAP_DEFINE_AUTO(json_object, json_object_put)

static json_object *parse_json(struct ctf2_parser *parser, json_tokener *tokener,
                               struct lap_text text)
{
    if (text.size > MAX_FRAGMENT) {
        lap_ctf2_fail(parser, LAP_OVER_LIMIT, "it is over 4 MiB");
        return NULL;
    }
    json_tokener_reset(tokener);

    json_object *value = json_tokener_parse_ex(tokener, text.start, (int)text.size);
    enum json_tokener_error fault = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    if (fault != json_tokener_success)
        lap_ctf2_fail(parser, LAP_BAD_DATA, "%s, %zu bytes into it",
                      fault == json_tokener_continue ? "it is cut" : json_tokener_error_desc(fault),
                      end);
    else if (end < text.size)
        lap_ctf2_fail(parser, LAP_BAD_DATA, "more follows it without a record separator");
    return value;
}

/* The text up to the next record separator, without the space and the padding around it. */
static struct lap_text take_record(struct lap_text *rest)
{
    const char *end = memchr(rest->start, CTF_RECORD_SEPARATOR, rest->size);
    struct lap_text record = {rest->start, end ? (size_t)(end - rest->start) : rest->size};
    size_t taken = record.size + (end != NULL);

    *rest = (struct lap_text){rest->start + taken, rest->size - taken};
    while (record.size && strchr(" \t\r\n", record.start[record.size - 1]))
        record.size--;
    return record;
}

int lap_ctf2_parse(struct lap_text text, struct ctf_metadata *out, struct ctf_faults *faults,
                   struct lap_error *err)
{
    LAP_AUTO(json_tokener_free)
    json_tokener *tokener =
        json_tokener_new_ex(JSON_LEVELS_PER_TYPE * CTF_MAX_NESTING + SPARE_JSON_LEVELS);
    struct ctf2_parser parser = {.metadata = out};
    int status = tokener ? 0 : lap_fail_memory(err);

    out->version = 2;
    while (status == 0 && text.size) {
        struct lap_text record = take_record(&text);

        if (!record.size)
            continue;
        parser.fragment++;

        LAP_AUTO(json_object_put) json_object *fragment = parse_json(&parser, tokener, record);
        bool can_skip = parse_fragment(&parser, fragment);
        if (parser.error.status)
            lap_ctf_skipped(faults, &parser.error);
        if (!can_skip || parser.error.status != LAP_BAD_DATA)
            status = parser.error.status;
        parser.error.status = 0;
    }
    lap_map_free(&parser.aliases);
    if (status == 0 && !parser.fragment)
        return lap_fail(err, LAP_TRUNCATED, LAP_NO_OFFSET, "the metadata is empty");
    return status;
}
