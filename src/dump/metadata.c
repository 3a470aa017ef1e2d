/* The dump's TSDL. Whatever the program named goes through put_quoted() or put_identifier(). */
#include "arena/clock.h"
#include "dump/stream.h"
#include "os/line.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

static const char types[] = LAP_METADATA_SIGNATURE
    "\n"
    "typealias integer { size = 8; align = 8; signed = false; } := u8;\n"
    "typealias integer { size = 16; align = 8; signed = false; } := u16;\n"
    "typealias integer { size = 32; align = 8; signed = false; } := u32;\n"
    "typealias integer { size = 64; align = 8; signed = false; } := u64;\n"
    "typealias integer { size = 8; align = 8; signed = true; } := i8;\n"
    "typealias integer { size = 16; align = 8; signed = true; } := i16;\n"
    "typealias integer { size = 32; align = 8; signed = true; } := i32;\n"
    "typealias integer { size = 64; align = 8; signed = true; } := i64;\n"
    "typealias integer { size = 8; align = 8; signed = false; base = 16; } := x8;\n"
    "typealias integer { size = 64; align = 8; signed = false; base = 16; } := x64;\n"
    "typealias integer { size = 8; align = 8; signed = false; encoding = UTF8; } := utf8;\n"
    "typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := f64;\n"
    "\n"
    "trace {\n"
    "    major = 1;\n"
    "    minor = 8;\n"
    "    byte_order = le;\n"
    "    packet.header := struct { u32 magic; u32 stream_id; u64 stream_instance_id; };\n"
    "};\n\n";

/* Lengths and tags have no leading underscore: babeltrace2 2.0 could not find them. */
#define REFERENCE_MEMBERS                                                                          \
    "    x64 _address;\n"                                                                          \
    "    u64 _length;\n"                                                                           \
    "    enum lastlap_state _state;\n"                                                             \
    "    enum lastlap_reason _reason;\n"                                                           \
    "    x8 _flags;\n"                                                                             \
    "    u16 head_size;\n"                                                                         \
    "    x8 _head[head_size];\n"                                                                   \
    "    u32 size;\n"                                                                              \
    "    x8 _bytes[size];\n"

static const char layouts[] =
    "typealias integer { size = 32; align = 8; map = clock.monotonic.value; } := time32;\n"
    "typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := time64;\n"
    "\n"
    "stream {\n"
    "    id = 0;\n"
    "    packet.context := struct {\n"
    "        time64 timestamp_begin; time64 timestamp_end; u64 content_size; u64 packet_size;\n"
    "        u64 packet_seq_num; u64 events_discarded; i32 _pid; i32 _tid; utf8 _comm[16];\n"
    "    };\n"
    "    event.header := struct { u16 id; time32 timestamp; };\n"
    "};\n"
    "\n"
    "enum lastlap_bool : u8 { \"false\", \"true\" };\n"
    "enum lastlap_span : u8 { begin, end };\n"
    "enum lastlap_state : u8 {\n"
    "    intact, head_intact, changed, unverified, recycled, unreadable, omitted, gone\n"
    "};\n"
    "enum lastlap_reason : u8 {\n"
    "    none, budget, secret, scrubbed, undumpable, deadline, null, unmapped, device, denied\n"
    "};\n"
    "struct lastlap_bytes { u64 _length; u32 size; x8 _bytes[size]; };\n"
    "struct lastlap_backtrace { u8 _cut; u16 depth; x64 _frames[depth]; };\n"
    "struct lastlap_reference {\n" REFERENCE_MEMBERS "};\n"
    "struct lastlap_typed_reference {\n" REFERENCE_MEMBERS "    string _type;\n};\n";

static const struct {
    const char *name, *fields;
} own_events[] = {
    [LAP_OWN_PROCESS] = {"process", "string _program; string _executable; string _hostname; "
                                    "string _boot_id; string _arch; u64 _start_ns;"},
    [LAP_OWN_CAUSE] = {"cause", "string _kind; string _reason; i32 _signal; i32 _code; "
                                "i32 _sender; x64 _address; u64 _duration_ns; u64 _limit_ns;"},
    [LAP_OWN_MODULE] = {"module", "string _path; x64 _start; x64 _end; x64 _bias; u64 _since_ns; "
                                  "enum lastlap_bool _mapped; struct lastlap_bytes _build_id;"},
    [LAP_OWN_THREAD] = {"thread", ""},
    [LAP_OWN_REGISTERS] = {"registers", "x64 _known;"},
    [LAP_OWN_STACK] = {"stack", "x64 _address; struct lastlap_bytes _memory;"},
    [LAP_OWN_LOST] = {"lost", "string _what; u64 _count; string _reason;"},
};

static const char *const type_names[] = {
    [LAP_FIELD_U8_] = "u8",
    [LAP_FIELD_U16_] = "u16",
    [LAP_FIELD_U32_] = "u32",
    [LAP_FIELD_U64_] = "u64",
    [LAP_FIELD_I8_] = "i8",
    [LAP_FIELD_I16_] = "i16",
    [LAP_FIELD_I32_] = "i32",
    [LAP_FIELD_I64_] = "i64",
    [LAP_FIELD_F64_] = "f64",
    [LAP_FIELD_BOOL_] = "enum lastlap_bool",
    [LAP_FIELD_PTR_] = "x64",
    [LAP_FIELD_STR_] = "string",
    [LAP_FIELD_BYTES_] = "struct lastlap_bytes",
    [LAP_FIELD_REF_] = "struct lastlap_reference",
    [LAP_FIELD_REF_STR_] = "struct lastlap_reference",
    [LAP_FIELD_BACKTRACE_] = "struct lastlap_backtrace",
};

static const char *const kind_names[LAP_KIND_EXTRA_ + 1] = {
    [LAP_KIND_BURST_] = "burst",
    [LAP_KIND_NOTE_] = "note",
    [LAP_KIND_BEGIN_] = "begin",
    [LAP_KIND_END_] = "end",
};

__attribute__((format(printf, 2, 3))) static void put(struct lap_stream *stream, const char *format,
                                                      ...)
{
    char text[256];
    va_list args;

    va_start(args, format);
    lap_stream_put(stream, text, lap_vformat(text, sizeof text, format, args));
    va_end(args);
}

/* `key = "value";` with all but printable ASCII in octal. */
static void put_quoted(struct lap_stream *stream, const char *key, const char *value)
{
    put(stream, "    %s = \"", key);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
        if (*c < ' ' || *c > '~')
            put(stream, "\\%u%u%u", *c >> 6U, *c >> 3U & 7U, *c & 7U);
        else
            put(stream, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    put(stream, "\";\n");
}

static void put_identifier(struct lap_stream *stream, const char *name)
{
    put(stream, "_");
    for (const char *c = name; *c; c++) {
        bool letter = (*c | 0x20) >= 'a' && (*c | 0x20) <= 'z';
        bool mimics_escape = c[0] == '_' && c[1] == 'x' && strspn(c + 2, HEX_DIGITS) >= 2;

        if (letter || (*c >= '0' && *c <= '9') || (*c == '_' && !mimics_escape))
            put(stream, "%c", *c);
        else
            put(stream, "_x%02x_", (unsigned char)*c);
    }
}

static void put_fields(struct lap_stream *stream, const struct lap_class *class)
{
    for (size_t i = 0; i < class->schema.count; i++) {
        const struct lap_schema_field *field = &class->schema.fields[i];
        int type = class->rules[i].applies ? LAP_FIELD_REF_ : field->type;
        bool typed = field->c_type.size && (type == LAP_FIELD_REF_ || type == LAP_FIELD_REF_STR_);

        put(stream, "        %s ", typed ? "struct lastlap_typed_reference" : type_names[type]);
        put_identifier(stream, field->name.start);
        put(stream, ";\n");
    }
}

static bool is_uuid(const char *text)
{
    for (size_t i = 0; i < 36; i++)
        if (i == 8 || i == 13 || i == 18 || i == 23 ? text[i] != '-'
                                                    : !text[i] || !strchr(HEX_DIGITS, text[i]))
            return false;
    return !text[36];
}

static void put_clock(struct lap_stream *stream, const struct lap_identity *identity)
{
    /* Readers refuse a negative offset, which a machine that has not set its clock can have. */
    uint64_t offset = identity->wall_offset_ns > 0 ? (uint64_t)identity->wall_offset_ns : 0;

    put(stream, "clock {\n    name = monotonic;\n    freq = 1000000000;\n");
    if (is_uuid(identity->boot_id))
        put_quoted(stream, "uuid", identity->boot_id);
    put(stream, "    offset_s = %lu;\n    offset = %lu;\n    absolute = true;\n};\n\n",
        offset / LAP_NS_PER_S, offset % LAP_NS_PER_S);
}

static void put_environment(const struct lap_dump *dump, struct lap_stream *stream)
{
    char key[32];

    put(stream, "env {\n    tracer_name = \"lastlap\";\n    lastlap_format = 1;\n");
    put_quoted(stream, "lastlap_version", LAP_RELEASE);
    put_quoted(stream, "hostname", dump->arena->identity.hostname);
    put_quoted(stream, "boot_id", dump->arena->identity.boot_id);
    for (size_t i = 0; i < dump->used.count; i++) {
        const struct lap_class *class = dump->used.items[i];

        LAP_FORMAT(key, "event_%u_kind", class->id);
        if (kind_names[class->schema.kind])
            put_quoted(stream, key, kind_names[class->schema.kind]);
        LAP_FORMAT(key, "event_%u_format", class->id);
        if (class->schema.format.size)
            put_quoted(stream, key, class->schema.format.start);
    }
    put(stream, "};\n\n");
}

static void put_own_events(struct lap_stream *stream, const struct lap_arch_info *arch)
{
    for (unsigned id = 0; id < LAP_COUNT(own_events); id++) {
        put(stream, "\nevent {\n    name = \"lastlap.%s\";\n    id = %u;\n    stream_id = 0;\n",
            own_events[id].name, id);
        put(stream, "    fields := struct { %s", own_events[id].fields);
        for (unsigned i = 0; id == LAP_OWN_REGISTERS && i < arch->register_count; i++)
            put(stream, " x64 _%s;", arch->registers[i].name);
        put(stream, " };\n};\n");
    }
}

/* One type for all that can be appended to the events of one name. */
static void put_extras(struct lap_stream *stream, const struct lap_class *namesake)
{
    put(stream, "\nstruct " LAP_EXTRAS "s_%u {\n    enum : u16 {", namesake->id);
    for (const struct lap_class *extra = namesake->first_extra; extra; extra = extra->next_extra)
        put(stream, " extra_%u = %u%s", extra->id, extra->id, extra->next_extra ? "," : "");
    put(stream, " } id;\n    variant <id> {\n");
    for (const struct lap_class *extra = namesake->first_extra; extra; extra = extra->next_extra) {
        put(stream, "      struct {\n");
        put_fields(stream, extra);
        put(stream, "      } extra_%u;\n", extra->id);
    }
    put(stream, "    } _fields;\n};\n");
}

static void put_event(struct lap_stream *stream, const struct lap_class *class)
{
    put(stream, "\nevent {\n");
    put_quoted(stream, "name", class->schema.name.start);
    put(stream, "    id = %u;\n    stream_id = 0;\n", class->id);
    if (class->schema.kind == LAP_KIND_BEGIN_ || class->schema.kind == LAP_KIND_END_)
        put(stream, "    context := struct { enum lastlap_span _span; };\n");
    put(stream, "    fields := struct {\n");
    put_fields(stream, class);
    if (class->has_extras)
        put(stream,
            "        u16 " LAP_EXTRAS "_count;\n"
            "        struct " LAP_EXTRAS "s_%u " LAP_EXTRAS "[" LAP_EXTRAS "_count];\n",
            class->namesake->id);
    put(stream, "    };\n};\n");
}

void lap_metadata_write(const struct lap_dump *dump, struct lap_stream *stream)
{
    lap_stream_put(stream, types, sizeof types - 1);
    put_environment(dump, stream);
    put_clock(stream, &dump->arena->identity);
    lap_stream_put(stream, layouts, sizeof layouts - 1);
    put_own_events(stream, lap_arch_info(dump->arena->identity.arch));
    for (size_t i = 0; i < dump->used.count; i++) {
        const struct lap_class *class = dump->used.items[i];

        if (class->first_extra)
            put_extras(stream, class);
        if (class->schema.kind != LAP_KIND_EXTRA_)
            put_event(stream, class);
    }
}
