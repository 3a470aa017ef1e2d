/*
 * A format's `print fmt:` line is a printf() call in C. It is never evaluated. Where an argument
 * is simply a field, though, its conversion says what the field is (an address, a function, text),
 * and the tables of __print_symbolic() and __print_flags() name its values.
 */
#include "base/macros.h"
#include "kernel/format.h"

#include <ctype.h>

#define FIELD_PREFIX "REC->"

static struct lap_text after(struct lap_text text, const char *position)
{
    return (struct lap_text){position, text.size - (size_t)(position - text.start)};
}

/* What follows the first `word`; start is NULL if there is none. */
static struct lap_text after_word(struct lap_text text, const char *word)
{
    const char *found = text.size ? memmem(text.start, text.size, word, strlen(word)) : NULL;

    return found ? after(text, found + strlen(word)) : (struct lap_text){0};
}

/* Takes an argument: up to a comma or a closing bracket that is in no string and no brackets. */
static struct lap_text take_argument(struct lap_text *rest)
{
    size_t end = 0, depth = 0;
    bool quoted = false, last = false;

    for (; end < rest->size; end++) {
        char c = rest->start[end];

        if (quoted && c == '\\' && end + 1 < rest->size)
            end++;
        else if (c == '"')
            quoted = !quoted;
        else if (quoted)
            continue;
        else if (c == '(' || c == '{')
            depth++;
        else if (c == ')' || c == '}')
            last = depth-- == 0;
        if (last || (c == ',' && !depth))
            break;
    }

    struct lap_text argument = lap_text_trim((struct lap_text){rest->start, end});
    *rest = last || end == rest->size ? lap_text_of("") : after(*rest, rest->start + end + 1);
    return argument;
}

/* The field that an expression starts with, under any casts; *rest is what follows its name. */
static struct lap_format_field *leading_field(const struct lap_format *format,
                                              struct lap_text expression, struct lap_text *rest)
{
    struct lap_text name = after_word(expression, FIELD_PREFIX);
    size_t size = 0;

    if (!name.start ||
        (expression.start[0] != '(' && name.start != expression.start + strlen(FIELD_PREFIX)))
        return NULL;
    while (size < name.size &&
           (isalnum((unsigned char)name.start[size]) || name.start[size] == '_'))
        size++;
    *rest = after(name, name.start + size);
    return lap_format_find(format, (struct lap_text){name.start, size});
}

static struct lap_format_field *plain_field(const struct lap_format *format,
                                            struct lap_text expression)
{
    struct lap_text rest;
    struct lap_format_field *field = leading_field(format, expression, &rest);

    for (size_t i = 0; field && i < rest.size; i++)
        if (rest.start[i] != ')' && rest.start[i] != ' ')
            return NULL;
    return field;
}

/* Reads `{ 2, "NAME" }`. Values that are expressions or unresolved names are passed over. */
static bool read_pair(struct lap_text pair, uint64_t *value, struct lap_text *name)
{
    if (!pair.size || pair.start[0] != '{')
        return false;
    pair = after(pair, pair.start + 1);

    struct lap_text number = take_argument(&pair);
    *name = take_argument(&pair);
    if (name->size < 3 || name->start[0] != '"' || name->start[name->size - 1] != '"')
        return false;
    *name = (struct lap_text){name->start + 1, name->size - 2};
    return lap_parse_uint(number, value);
}

/* Makes labels of a table's pairs, and leaves room for two more. */
static struct lap_label *read_labels(struct lap_format_field *field, struct lap_text table,
                                     struct lap_pool *pool)
{
    struct lap_text name;
    size_t count = 0;
    uint64_t value;

    for (struct lap_text rest = table; rest.size;)
        count += read_pair(take_argument(&rest), &value, &name);

    struct lap_label *labels = LAP_POOL_NEW(pool, struct lap_label, count + 2);
    for (count = 0; labels && table.size;) {
        if (!read_pair(take_argument(&table), &value, &name))
            continue;
        labels[count] =
            (struct lap_label){lap_pool_copy(pool, name.start, name.size), value, value};
        if (!labels[count++].name)
            return NULL;
    }
    field->class.labels = labels;
    field->class.label_count = labels ? count : 0;
    return labels;
}

static bool read_symbolic(struct lap_format *format, struct lap_text argument,
                          struct lap_pool *pool)
{
    struct lap_text table = after_word(argument, "__print_symbolic(");
    if (!table.start)
        return true;

    struct lap_format_field *field = plain_field(format, take_argument(&table));
    if (!field || (field->class.type != LAP_TYPE_INT && field->class.type != LAP_TYPE_UINT))
        return true;
    return read_labels(field, table, pool) != NULL;
}

/* The bits of prev_state have moved several times. Any above them all means preempted. */
static bool read_task_states(struct lap_format *format, struct lap_text line, struct lap_pool *pool)
{
    struct lap_format_field *field = lap_format_find(format, lap_text_of("prev_state"));
    struct lap_text table = after_word(line, "__print_flags(");
    uint64_t highest = 0;

    if (!field || field->meaning != LAP_MEANS_NUMBER || !table.start)
        return true;

    struct lap_label *labels = read_labels(field, table, pool);
    if (!labels)
        return false;
    for (size_t i = 0; i < field->class.label_count; i++)
        highest = LAP_MAX(highest, labels[i].low);
    labels[field->class.label_count++] = (struct lap_label){"R", 0, 0};
    labels[field->class.label_count++] = (struct lap_label){"R+", highest << 1, INT32_MAX};
    return true;
}

static bool apply_conversion(struct lap_format_field *field, char letter, char variant,
                             struct lap_pool *pool)
{
    bool is_number = field->meaning == LAP_MEANS_NUMBER;

    if (letter == 's' && field->meaning == LAP_MEANS_BYTES) {
        field->meaning = LAP_MEANS_TEXT;
        field->class.type = LAP_TYPE_STRING;
    } else if (letter == 's' && is_number && field->class.type == LAP_TYPE_ADDRESS) {
        field->meaning = LAP_MEANS_CONSTANT;
        field->other = (struct lap_field_class){field->class.name, LAP_TYPE_STRING};
    } else if ((letter == 'x' || letter == 'X') && field->class.type == LAP_TYPE_UINT) {
        field->class.radix = 16;
    } else if (letter == 'p' && is_number) {
        field->class.type = LAP_TYPE_ADDRESS;
        if (!variant || !strchr("sSfFB", variant))
            return true;
        field->meaning = LAP_MEANS_SYMBOL;
        field->other.type = LAP_TYPE_STRING;
        field->other.name = lap_pool_format(pool, "%s_symbol", field->class.name);
        return field->other.name != NULL;
    }
    return true;
}

/* Takes the next conversion and gives its letter, or 0 at the end. A `*` uses up an argument. */
static char take_conversion(struct lap_text *pattern, struct lap_text *arguments)
{
    while ((*pattern = after_word(*pattern, "%")).size) {
        size_t end = 0;

        for (; end + 1 < pattern->size && strchr("-+ #.*0123456789hlLzt", pattern->start[end]);
             end++)
            if (pattern->start[end] == '*')
                take_argument(arguments);

        char letter = pattern->start[end];
        *pattern = after(*pattern, pattern->start + end + 1);
        if (letter != '%')
            return letter;
    }
    return 0;
}

/* Older kernels describe the function tracer's addresses as plain numbers. */
static bool name_functions(struct lap_format *format, struct lap_pool *pool)
{
    static const char *const names[] = {"ip", "parent_ip", "func"};

    for (size_t i = 0; i < LAP_COUNT(names); i++) {
        struct lap_format_field *field = lap_format_find(format, lap_text_of(names[i]));

        if (field && !apply_conversion(field, 'p', 's', pool))
            return false;
    }
    return true;
}

bool lap_format_read_hints(struct lap_format *format, struct lap_text line, struct lap_pool *pool)
{
    struct lap_text arguments = line;
    struct lap_text pattern = take_argument(&arguments);

    if (strcmp(format->class.name, "sched:sched_switch") == 0)
        return read_task_states(format, line, pool);
    if (strncmp(format->class.name, "ftrace:", strlen("ftrace:")) == 0 &&
        !name_functions(format, pool))
        return false;
    for (size_t count = 0; count < LAP_FORMAT_MAX_FIELDS && arguments.size; count++) {
        char letter = take_conversion(&pattern, &arguments);
        char variant = pattern.size ? pattern.start[0] : '\0';
        struct lap_text argument = take_argument(&arguments);
        struct lap_format_field *field = plain_field(format, argument);

        if (!(field ? apply_conversion(field, letter, variant, pool)
                    : read_symbolic(format, argument, pool)))
            return false;
    }
    return true;
}
