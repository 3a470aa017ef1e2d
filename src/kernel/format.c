#include "kernel/format.h"

#include "base/macros.h"

#include <ctype.h>

/* Far above the largest page, and low enough that sums cannot wrap. */
#define MAX_OFFSET (1U << 24)

static bool take_prefix(struct lap_text *text, const char *prefix)
{
    size_t size = strlen(prefix);

    if (text->size < size || memcmp(text->start, prefix, size) != 0)
        return false;
    *text = lap_text_trim((struct lap_text){text->start + size, text->size - size});
    return true;
}

static bool contains(struct lap_text text, const char *word)
{
    return text.size && memmem(text.start, text.size, word, strlen(word));
}

struct lap_text lap_format_header(struct lap_text text, const char *key)
{
    while (text.size) {
        struct lap_text line = lap_text_split(&text, "\n");

        if (take_prefix(&line, key))
            return line;
    }
    return lap_text_of("");
}

/* Splits "unsigned long caller[8]" or "__data_loc char[] name". */
static void read_declaration(struct lap_text text, struct lap_field_line *out)
{
    size_t end = text.size;

    out->is_array = contains(text, "[");
    if (out->is_array && text.start[end - 1] == ']')
        end = (size_t)((const char *)memrchr(text.start, '[', end) - text.start);

    struct lap_text head = lap_text_trim((struct lap_text){text.start, end});
    size_t start = head.size;
    while (start && (isalnum((unsigned char)head.start[start - 1]) || head.start[start - 1] == '_'))
        start--;
    out->name = (struct lap_text){head.start + start, head.size - start};
    out->type = lap_text_trim((struct lap_text){head.start, start});
}

static bool read_field_line(struct lap_text line, struct lap_field_line *out)
{
    uint64_t offset = MAX_OFFSET, size = MAX_OFFSET, is_signed = 0;

    if (!take_prefix(&line, "field:") && !take_prefix(&line, "field special:"))
        return false;
    if (!contains(line, ";"))
        return false;
    read_declaration(lap_text_split(&line, ";"), out);
    while (line.size) {
        struct lap_text part = lap_text_split(&line, ";");

        if (take_prefix(&part, "offset:"))
            lap_parse_uint(part, &offset);
        else if (take_prefix(&part, "size:"))
            lap_parse_uint(part, &size);
        else if (take_prefix(&part, "signed:"))
            lap_parse_uint(part, &is_signed);
    }
    out->offset = (uint32_t)offset;
    out->size = (uint32_t)size;
    out->is_signed = is_signed;
    return out->name.size && offset < MAX_OFFSET && size < MAX_OFFSET;
}

bool lap_format_next_field(struct lap_text *rest, struct lap_field_line *out)
{
    while (rest->size)
        if (read_field_line(lap_text_split(rest, "\n"), out))
            return true;
    return false;
}

bool lap_format_page_layout(struct lap_text text, struct lap_page_layout *layout)
{
    uint32_t long_size = 0, header_size = 0;

    for (struct lap_field_line line; lap_format_next_field(&text, &line);) {
        if (lap_text_is(line.name, "commit"))
            long_size = line.size;
        else if (lap_text_is(line.name, "data"))
            header_size = line.offset;
    }
    if ((long_size != 4 && long_size != 8) || header_size < 8 + long_size || header_size > 64)
        return false;
    layout->long_size = (uint8_t)long_size;
    layout->header_size = (uint8_t)header_size;
    return true;
}

/* The file gives the size of a whole array only. 1 also stands for a type that is not known. */
static uint8_t element_size(struct lap_text type, uint8_t long_size)
{
    static const struct {
        const char *word;
        uint8_t size; /* 0: a long. */
    } types[] = {
        {"*", 0},  {"struct", 1}, {"long long", 8}, {"long", 0},  {"64", 8},  {"32", 4},
        {"16", 2}, {"8", 1},      {"short", 2},     {"pid_t", 4}, {"int", 4},
    };

    for (size_t i = 0; i < LAP_COUNT(types); i++)
        if (contains(type, types[i].word))
            return types[i].size ? types[i].size : long_size;
    return 1;
}

static enum lap_type number_type(const struct lap_field_line *line)
{
    if (contains(line->type, "*"))
        return LAP_TYPE_ADDRESS;
    if (lap_text_is(line->type, "bool"))
        return LAP_TYPE_BOOL;
    return line->is_signed ? LAP_TYPE_INT : LAP_TYPE_UINT;
}

static void describe_sequence(const struct lap_field_line *line, uint8_t long_size,
                              struct lap_format_field *field)
{
    bool untyped = !line->type.size;
    bool is_char = contains(line->type, "char") && !contains(line->type, "unsigned");

    field->element_size = element_size(line->type, long_size);
    if (field->element_size > 1) {
        field->meaning = LAP_MEANS_NUMBERS;
        field->class.type = LAP_TYPE_ARRAY;
        field->other = (struct lap_field_class){NULL, number_type(line), 8 * field->element_size};
    } else if (is_char || untyped) {
        field->meaning = LAP_MEANS_TEXT;
        field->class.type = LAP_TYPE_STRING;
    } else {
        field->meaning = LAP_MEANS_BYTES;
        field->class.type = LAP_TYPE_BYTES;
    }
}

static void describe(struct lap_field_line line, uint8_t long_size, struct lap_format_field *field)
{
    bool number_sized = line.size == 1 || line.size == 2 || line.size == 4 || line.size == 8;

    field->offset = line.offset;
    field->size = line.size;
    field->is_signed = line.is_signed;
    if (line.size == 4 && take_prefix(&line.type, "__data_loc"))
        field->placement = LAP_PLACED_DYNAMIC;
    else if (line.size == 4 && take_prefix(&line.type, "__rel_loc"))
        field->placement = LAP_PLACED_RELATIVE;
    else if (line.size == 0)
        field->placement = LAP_PLACED_TAIL;

    if (field->placement != LAP_PLACED_FIXED || line.is_array || !number_sized) {
        describe_sequence(&line, long_size, field);
    } else {
        field->meaning = LAP_MEANS_NUMBER;
        field->class.type = number_type(&line);
        field->class.bits = (uint8_t)(8 * line.size);
    }
}

static bool is_own_field(const struct lap_field_line *line)
{
    struct lap_text name = line->name;

    return line->offset >= LAP_RECORD_MIN_SIZE && !take_prefix(&name, "common_");
}

static int read_fields(struct lap_format *format, struct lap_text text, uint8_t long_size,
                       struct lap_pool *pool, struct lap_error *err)
{
    struct lap_field_line line;
    size_t count = 0;

    for (struct lap_text rest = text; lap_format_next_field(&rest, &line);)
        count += is_own_field(&line);
    if (count > LAP_FORMAT_MAX_FIELDS)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET, "%s has more than %d fields",
                        format->class.name, LAP_FORMAT_MAX_FIELDS);
    format->fields = LAP_POOL_NEW(pool, struct lap_format_field, count + 1);
    format->values = LAP_POOL_NEW(pool, struct lap_field, count + 1);
    format->numbers = LAP_POOL_NEW(pool, struct lap_format_number, count + 1);
    format->others = LAP_POOL_NEW(pool, struct lap_format_field *, count + 1);
    if (!format->fields || !format->values || !format->numbers || !format->others)
        return lap_fail_memory(err);

    while (lap_format_next_field(&text, &line)) {
        if (!is_own_field(&line))
            continue;

        struct lap_format_field *field = &format->fields[format->count];
        field->value = &format->values[format->count++];
        field->value->class = &field->class;
        field->class.name = lap_pool_copy(pool, line.name.start, line.name.size);
        if (!field->class.name)
            return lap_fail_memory(err);
        describe(line, long_size, field);
    }
    return 0;
}

struct lap_format_field *lap_format_find(const struct lap_format *format, struct lap_text name)
{
    for (size_t i = 0; i < format->count; i++)
        if (lap_text_is(name, format->fields[i].class.name))
            return &format->fields[i];
    return NULL;
}

/* The tracer's own events are printed by code in the kernel, and their formats tell only half. */
static void correct_builtin(struct lap_format *format)
{
    const char *name = format->class.name;
    struct lap_format_field *caller = lap_format_find(format, lap_text_of("caller"));
    struct lap_format_field *buf = lap_format_find(format, lap_text_of("buf"));
    struct lap_format_field *fmt = lap_format_find(format, lap_text_of("fmt"));
    bool has_callers = caller && caller->meaning == LAP_MEANS_NUMBERS;

    if (has_callers && strcmp(name, "ftrace:kernel_stack") == 0) {
        caller->placement = LAP_PLACED_TAIL;
        caller->meaning = LAP_MEANS_STACK;
    } else if (has_callers && strcmp(name, "ftrace:user_stack") == 0) {
        caller->other.type = LAP_TYPE_ADDRESS;
    } else if (buf && buf->meaning == LAP_MEANS_TEXT && strcmp(name, "ftrace:print") == 0) {
        buf->meaning = LAP_MEANS_LINE;
    } else if (fmt && buf == fmt + 1 && buf->placement == LAP_PLACED_TAIL &&
               fmt->class.type == LAP_TYPE_ADDRESS && strcmp(name, "ftrace:bprint") == 0) {
        fmt->meaning = LAP_MEANS_CONSTANT;
        fmt->other = (struct lap_field_class){fmt->class.name, LAP_TYPE_STRING};
        buf->meaning = LAP_MEANS_ARGUMENTS;
        buf->class.type = LAP_TYPE_STRING;
    }
}

static void plan_decoding(struct lap_format *format)
{
    format->min_size = LAP_RECORD_MIN_SIZE;
    for (struct lap_format_field *field = format->fields; field < format->fields + format->count;
         field++) {
        bool is_number = field->meaning <= LAP_MEANS_CONSTANT;
        uint32_t end = field->offset + field->size;

        if (is_number || field->placement >= LAP_PLACED_DYNAMIC)
            format->min_size = LAP_MAX(format->min_size, end);
        if (is_number)
            format->numbers[format->number_count++] = (struct lap_format_number){
                .value = &field->value->uint,
                .sign = field->class.type == LAP_TYPE_INT ? 1ULL << (8 * field->size - 1) : 0,
                .window = end - 8,
                .shift = 64 - 8 * field->size,
            };
        if (field->meaning != LAP_MEANS_NUMBER)
            format->others[format->other_count++] = field;
    }
}

int lap_format_parse(const char *system, struct lap_text text, uint8_t long_size,
                     struct lap_pool *pool, struct lap_format **out, struct lap_error *err)
{
    struct lap_text name = lap_format_header(text, "name:");
    struct lap_format *format = LAP_POOL_NEW(pool, struct lap_format, 1);

    if (!name.size)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "an event format has no name");
    if (!format)
        return lap_fail_memory(err);
    format->class.name =
        lap_pool_format(pool, "%.255s:%.*s", system, (int)LAP_MIN(name.size, 255), name.start);
    if (!format->class.name)
        return lap_fail_memory(err);

    int status = read_fields(format, text, long_size, pool, err);
    if (status < 0)
        return status;
    if (!lap_format_read_hints(format, lap_format_header(text, "print fmt:"), pool))
        return lap_fail_memory(err);
    correct_builtin(format);
    plan_decoding(format);
    lap_format_find_roles(format);
    *out = format;
    return 0;
}
