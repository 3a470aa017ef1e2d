/* TSDL's top-level blocks. Unknown entries in them are ignored, as the specification asks. */
#include "ctf/tsdl.h"

#include "base/macros.h"

/* `name = value;` or, with a type, `name := type;` */
struct entry {
    const char *name;
    struct tsdl_value value;
    const struct ctf_type *type;
};

struct blocks {
    struct tsdl_parser parser;
    bool has_order;
    /* Added at the end, since their stream classes may be declared after them. */
    LAP_VEC(struct ctf_event_class *) events;
};

static bool is(const struct entry *entry, const char *name)
{
    return !entry->type && strcmp(entry->name, name) == 0;
}

static void take_type(const struct entry *entry, const char *name, const struct ctf_type **out)
{
    if (entry->type && strcmp(entry->name, name) == 0)
        *out = entry->type;
}

static uint64_t number_of(struct tsdl_parser *parser, const struct entry *entry)
{
    return lap_tsdl_unsigned(parser, entry->name, entry->value, UINT64_MAX);
}

static bool next_entry(struct tsdl_parser *parser, struct entry *entry)
{
    while (lap_tsdl_more(parser, "}")) {
        if (lap_tsdl_type_declaration(parser))
            continue;
        *entry = (struct entry){.name = lap_tsdl_dotted_words(parser)};
        if (lap_tsdl_accept(parser, ":=")) {
            entry->type = lap_tsdl_type(parser);
        } else {
            lap_tsdl_expect(parser, "=");
            entry->value = lap_tsdl_value(parser);
        }
        if (lap_tsdl_at(parser, ";")) {
            lap_tsdl_advance(parser);
            return true;
        }
        lap_tsdl_expect(parser, ";");
    }
    return false;
}

/* Turns a failure of the model's into one of the parser's, which has a line. */
static void check(struct tsdl_parser *parser, int status, const struct lap_error *err)
{
    if (status < 0)
        lap_tsdl_fail(parser, "%s", err->message);
}

static bool parse_uuid(const char *text, uint8_t uuid[16])
{
    size_t count = 0;

    for (; text && *text; text++) {
        static const char digits[] = "0123456789abcdef";
        const char *digit = strchr(digits, *text | 32);

        if (*text == '-')
            continue;
        if (!digit || count == 32)
            return false;
        uuid[count / 2] = (uint8_t)(uuid[count / 2] << 4 | (digit - digits));
        count++;
    }
    return count == 32;
}

static void parse_trace(struct blocks *blocks)
{
    struct tsdl_parser *parser = &blocks->parser;
    struct ctf_metadata *metadata = parser->metadata;

    for (struct entry entry; next_entry(parser, &entry);) {
        take_type(&entry, "packet.header", &metadata->packet_header);
        if (is(&entry, "byte_order")) {
            enum ctf_order order = lap_tsdl_order(parser, entry.value);

            metadata->big_endian = order == CTF_BIG_ENDIAN;
            blocks->has_order = order != CTF_TRACE_ORDER;
        } else if (is(&entry, "uuid")) {
            metadata->has_uuid = parse_uuid(entry.value.text, metadata->uuid);
        }
    }
    if (metadata->packet_header && metadata->packet_header->kind != CTF_STRUCT)
        lap_tsdl_fail(parser, "the packet header is no structure");
}

static void parse_env(struct blocks *blocks)
{
    struct tsdl_parser *parser = &blocks->parser;
    struct lap_error err;

    for (struct entry entry; next_entry(parser, &entry);) {
        struct ctf_env_entry *kept = LAP_POOL_NEW(&parser->metadata->pool, struct ctf_env_entry, 1);

        if (!lap_tsdl_need(parser, kept))
            return;
        *kept = (struct ctf_env_entry){entry.name, entry.value.text, (int64_t)entry.value.number};
        check(parser, lap_ctf_add_env(parser->metadata, kept, &err), &err);
    }
}

/* The model counts cycles forwards only, so a negative offset borrows whole seconds. */
static void set_offset(struct ctf_clock *clock, struct tsdl_value cycles)
{
    clock->offset_cycles = cycles.number;
    if (!cycles.negative || !clock->frequency)
        return;

    uint64_t seconds = (-cycles.number - 1) / clock->frequency + 1;
    clock->offset_seconds = (int64_t)((uint64_t)clock->offset_seconds - seconds);
    clock->offset_cycles += seconds * clock->frequency;
}

static void parse_clock(struct blocks *blocks)
{
    struct tsdl_parser *parser = &blocks->parser;
    struct ctf_clock *clock = LAP_POOL_NEW(&parser->metadata->pool, struct ctf_clock, 1);
    struct tsdl_value offset = {0};
    struct lap_error err;

    if (!lap_tsdl_need(parser, clock))
        return;
    clock->frequency = 1000000000;
    for (struct entry entry; next_entry(parser, &entry);) {
        if (is(&entry, "name"))
            clock->name = entry.value.text;
        else if (is(&entry, "uuid"))
            clock->identity = entry.value.text;
        else if (is(&entry, "freq"))
            clock->frequency = number_of(parser, &entry);
        else if (is(&entry, "offset_s"))
            clock->offset_seconds = (int64_t)entry.value.number;
        else if (is(&entry, "offset"))
            offset = entry.value;
        else if (is(&entry, "absolute"))
            clock->from_epoch = lap_tsdl_boolean(parser, entry.name, entry.value);
    }
    set_offset(clock, offset);
    if (clock->name)
        check(parser, lap_ctf_add_clock(parser->metadata, clock, &err), &err);
    else
        lap_tsdl_fail(parser, "a clock has no name");
}

static void parse_stream(struct blocks *blocks)
{
    struct tsdl_parser *parser = &blocks->parser;
    struct ctf_stream_class *stream =
        LAP_POOL_NEW(&parser->metadata->pool, struct ctf_stream_class, 1);
    struct lap_error err;

    if (!lap_tsdl_need(parser, stream))
        return;
    for (struct entry entry; next_entry(parser, &entry);) {
        take_type(&entry, "packet.context", &stream->packet_context);
        take_type(&entry, "event.header", &stream->event_header);
        take_type(&entry, "event.context", &stream->event_context);
        if (is(&entry, "id"))
            stream->id = number_of(parser, &entry);
    }
    if (stream->event_header)
        stream->clock_name = stream->event_header->clock;
    if (!stream->clock_name && stream->packet_context)
        stream->clock_name = stream->packet_context->clock;
    check(parser, lap_ctf_add_stream_class(parser->metadata, stream, &err), &err);
}

static void parse_event(struct blocks *blocks)
{
    struct tsdl_parser *parser = &blocks->parser;
    struct ctf_event_class *event =
        LAP_POOL_NEW(&parser->metadata->pool, struct ctf_event_class, 1);

    if (!lap_tsdl_need(parser, event))
        return;
    for (struct entry entry; next_entry(parser, &entry);) {
        take_type(&entry, "context", &event->context);
        take_type(&entry, "fields", &event->payload);
        if (is(&entry, "name")) {
            event->base.name = entry.value.text;
        } else if (is(&entry, "id")) {
            event->id = number_of(parser, &entry);
        } else if (is(&entry, "stream_id")) {
            event->stream_id = number_of(parser, &entry);
            event->has_stream_id = true;
        }
    }
    if (!parser->error.status && !LAP_VEC_PUSH(&blocks->events, event))
        lap_tsdl_need(parser, NULL);
}

static void parse_callsite(struct blocks *blocks)
{
    for (struct entry entry; next_entry(&blocks->parser, &entry);)
        continue;
}

static void parse_block(struct blocks *blocks)
{
    static const struct {
        const char *keyword;
        void (*parse)(struct blocks *blocks);
    } kinds[] = {
        {"event", parse_event},   {"trace", parse_trace}, {"env", parse_env},
        {"stream", parse_stream}, {"clock", parse_clock}, {"callsite", parse_callsite},
    };
    struct tsdl_parser *parser = &blocks->parser;
    const struct tsdl_name *outside = parser->newest_name;

    for (size_t i = 0; i < LAP_COUNT(kinds); i++)
        if (lap_tsdl_accept(parser, kinds[i].keyword)) {
            lap_tsdl_expect(parser, "{");
            kinds[i].parse(blocks);
            lap_tsdl_leave_scope(parser, outside);
            lap_tsdl_expect(parser, ";");
            return;
        }
    if (!lap_tsdl_accept(parser, ";") && !lap_tsdl_type_declaration(parser))
        lap_tsdl_unexpected(parser, "a declaration");
}

/* After a fault, goes on at the next line that starts an event block. */
static void skip_to_event(struct tsdl_parser *parser)
{
    static const char start[] = "\nevent";
    struct lap_text *rest = &parser->rest;
    const char *found = memmem(rest->start, rest->size, start, strlen(start));
    size_t skipped = found ? (size_t)(found - rest->start) : rest->size;

    for (; skipped; skipped--, rest->size--)
        parser->line += *rest->start++ == '\n';
    parser->error.status = 0;
    lap_tsdl_advance(parser);
}

static int add_events(struct blocks *blocks, struct ctf_faults *faults, struct lap_error *err)
{
    struct ctf_metadata *metadata = blocks->parser.metadata;

    if (!blocks->has_order)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "no trace block gives the byte order");
    if (!metadata->streams.count) {
        struct ctf_stream_class *implied =
            LAP_POOL_NEW(&metadata->pool, struct ctf_stream_class, 1);

        if (!implied || lap_ctf_add_stream_class(metadata, implied, err) < 0)
            return lap_fail_memory(err);
    }
    LAP_VEC_FOR (event, &blocks->events) {
        struct lap_error fault;

        if (lap_ctf_add_event_class(metadata, *event, &fault) < 0)
            lap_ctf_skipped(faults, &fault);
    }
    return 0;
}

int lap_tsdl_parse(struct lap_text text, struct ctf_metadata *out, struct ctf_faults *faults,
                   struct lap_error *err)
{
    struct blocks blocks = {.parser = {.metadata = out, .rest = text, .line = 1}};
    struct tsdl_parser *parser = &blocks.parser;
    int status = 0;

    out->version = 1;
    lap_tsdl_advance(parser);
    while (status == 0 && (parser->token.kind != TSDL_END || parser->error.status)) {
        /* Tracers append event classes as they go; without what precedes those, all is lost. */
        bool can_skip = blocks.events.count || lap_tsdl_at(parser, "event");

        parse_block(&blocks);
        if (!parser->error.status)
            continue;
        lap_ctf_skipped(faults, &parser->error);
        if (can_skip && parser->error.status == LAP_BAD_DATA)
            skip_to_event(parser);
        else
            status = parser->error.status;
    }
    if (status == 0)
        status = add_events(&blocks, faults, err);
    lap_map_free(&parser->names);
    LAP_VEC_FREE(&blocks.events);
    return status;
}
