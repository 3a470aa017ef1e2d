/* The dump's TSDL. Whatever the program named goes through put_quoted() or put_identifier(). */
#include "arena/clock.h"
#include "dump/fields.h"
#include "format/files.h"
#include "os/line.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"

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

/* As the type of a field. */
static void put_type_name(struct lap_stream *stream, enum lap_stored stored)
{
    const struct lap_stored_type *type = &lap_stored_types[stored];

    put(stream, " %s%s ", lap_stored_keyword(type), type->name);
}

static void put_members(struct lap_stream *stream, const struct lap_stored_type *type)
{
    for (size_t i = 0; i < type->member_count; i++) {
        const struct lap_stored_member *member = &type->members[i];

        put_type_name(stream, member->type);
        /* Lengths have no leading underscore: babeltrace2 2.0 could not find them. */
        put(stream, "%s%s", member->role == LAP_MEMBER_LENGTH ? "" : "_", member->name);
        if (member->role >= LAP_MEMBER_ARRAY)
            put(stream, "[%s]", member[-1].name);
        put(stream, ";");
    }
}

static void put_type(struct lap_stream *stream, const struct lap_stored_type *type)
{
    if (type->labels) {
        put(stream, "enum %s : u%u { %s };\n", type->name, 8 * type->size, type->labels);
    } else if (type->members) {
        put(stream, "struct %s {", type->name);
        put_members(stream, type);
        put(stream, " };\n");
    } else if (type->read_as == LAP_TYPE_FLOAT) {
        unsigned exponent = type->size == sizeof(float) ? 8 : 11;

        put(stream, "typealias floating_point { exp_dig = %u; mant_dig = %u; align = 8; } := %s;\n",
            exponent, 8 * type->size - exponent, type->name);
    } else if (type->size) {
        put(stream, "typealias integer { size = %u; align = 8; signed = %s;%s } := %s;\n",
            8 * type->size, type->read_as == LAP_TYPE_INT ? "true" : "false",
            type->hexadecimal ? " base = 16;" : "", type->name);
    }
}

/* An integer's C type may list its enumerators, as "IDLE=0,BUSY=1". */
static bool has_enumerators(const struct lap_schema_field *field, int type)
{
    struct lap_text rest = field->c_type;
    uint64_t number;

    if (type > LAP_FIELD_I64_ || !rest.size)
        return false;
    while (rest.size) {
        struct lap_text value = lap_text_split(&rest, ","), name = lap_text_split(&value, "=");
        bool negative = type >= LAP_FIELD_I8_ && value.size && *value.start == '-';

        if (!name.size || strcspn(name.start, "\"\\\n") < name.size ||
            !lap_parse_uint((struct lap_text){value.start + negative, value.size - negative},
                            &number))
            return false;
    }
    return true;
}

static void put_enumeration(struct lap_stream *stream, struct lap_text enumerators, int type)
{
    put(stream, " enum : %s {", lap_stored_types[lap_field_kinds[type].stored].name);
    while (enumerators.size) {
        struct lap_text value = lap_text_split(&enumerators, ","),
                        name = lap_text_split(&value, "=");

        put(stream, " \"%.*s\" = %.*s%s", (int)LAP_MIN(name.size, 200), name.start,
            LAP_TEXT_ARGS(value), enumerators.size ? "," : "");
    }
    put(stream, " } ");
}

static void put_fields(struct lap_stream *stream, const struct lap_class *class)
{
    bool has_nulls = lap_schema_has_nulls(&class->schema);

    for (size_t i = has_nulls; i < class->schema.count; i++) {
        const struct lap_schema_field *field = &class->schema.fields[i];
        int type = class->rules[i].applies ? LAP_FIELD_REF_ : field->type;
        bool typed = field->c_type.size && lap_field_is_ref(type);

        put(stream, "       ");
        if (has_nulls) {
            put(stream, " struct {");
            put_type_name(stream, LAP_STORED_PRESENCE);
            put(stream, "presence; variant <presence> { struct { } null;");
        }
        if (has_enumerators(field, type))
            put_enumeration(stream, field->c_type, type);
        else
            put_type_name(stream,
                          typed ? LAP_STORED_TYPED_REFERENCE : lap_field_kinds[type].stored);
        if (has_nulls)
            put(stream, "value; } _value; } ");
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

    put(stream, "env {\n    " LAP_ENV_VERSION " = %u;\n", LAP_DUMP_VERSION);
    put_quoted(stream, "tracer_name", LAP_TRACER_NAME);
    put_quoted(stream, "lastlap_version", LAP_RELEASE);
    put_quoted(stream, "hostname", dump->arena->identity.hostname);
    put_quoted(stream, "boot_id", dump->arena->identity.boot_id);
    for (size_t i = 0; i < dump->used.count; i++) {
        const struct lap_class *class = dump->used.items[i];

        LAP_FORMAT(key, "event_%u_" LAP_ENV_KIND, class->id);
        if (class->schema.kind && class->schema.kind < LAP_COUNT(lap_event_kind_names))
            put_quoted(stream, key, lap_event_kind_names[class->schema.kind]);
        LAP_FORMAT(key, "event_%u_" LAP_ENV_FORMAT, class->id);
        if (class->schema.format.size)
            put_quoted(stream, key, class->schema.format.start);
    }
    put(stream, "};\n\n");
}

static void put_own_events(struct lap_stream *stream, const struct lap_arch_info *arch)
{
    for (enum lap_own id = 0; id < LAP_OWN_COUNT; id++) {
        struct lap_own_class class = lap_own_class(id);

        /* The scrubber declares it, and so knows a dump that it has been through. */
        if (id == LAP_OWN_FRAMES)
            continue;
        put(stream, "\nevent {\n    name = \"%s\";\n    id = %u;\n    stream_id = 0;\n", class.name,
            id);
        put(stream, "    fields := struct {");
        for (const struct lap_own_field *field = class.fields; field->name; field++) {
            put_type_name(stream, field->type);
            put(stream, "_%s;", field->name);
        }
        for (unsigned i = 0; id == LAP_OWN_REGISTERS && i < arch->register_count; i++)
            put(stream, " x64 _%s;", arch->registers[i].name);
        put(stream, " };\n};\n");
    }
}

/* One type for all that can be appended to the events of one name. */
static void put_extras(struct lap_stream *stream, const struct lap_class *namesake)
{
    put(stream, "\nstruct " LAP_EXTRAS_TYPE_PREFIX "%u {\n    enum : u16 {", namesake->id);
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
    if (class->namesake->first_extra)
        put(stream,
            "        u16 " LAP_EXTRAS_COUNT ";\n"
            "        struct " LAP_EXTRAS_TYPE_PREFIX "%u " LAP_EXTRAS "[" LAP_EXTRAS_COUNT "];\n",
            class->namesake->id);
    put(stream, "    };\n};\n");
}

void lap_metadata_write(const struct lap_dump *dump, struct lap_stream *stream)
{
    put(stream, LAP_METADATA_SIGNATURE "\n");
    for (size_t i = 0; i < LAP_STORED_COUNT; i++)
        put_type(stream, &lap_stored_types[i]);
    put(stream, "\n" LAP_TRACE_TSDL);
    put_environment(dump, stream);
    put_clock(stream, &dump->arena->identity);
    lap_stream_put(stream, LAP_STREAM_TSDL, strlen(LAP_STREAM_TSDL));
    put_own_events(stream, lap_arch_info(dump->arena->identity.arch));
    for (size_t i = 0; i < dump->used.count; i++) {
        const struct lap_class *class = dump->used.items[i];

        if (class->first_extra)
            put_extras(stream, class);
        if (class->schema.kind != LAP_KIND_EXTRA_)
            put_event(stream, class);
    }
}

void lap_metadata_list_streams(const struct lap_dump *dump, struct lap_stream *stream)
{
    put(stream, "\nenv {\n    " LAP_ENV_STREAM "0 = \"" LAP_PROCESS_FILE "\";\n");
    for (size_t i = 0, number = 1; i < dump->histories.count; i++)
        if (dump->histories.items[i].file_size)
            put(stream, "    " LAP_ENV_STREAM "%lu = \"%s\";\n", number++,
                dump->histories.items[i].name);
    put(stream, "};\n");
}
