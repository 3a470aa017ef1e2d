/*
 * What the recorder needs of a LAP_PRINTF format; the reader does the formatting.
 *
 * The macro goes by each argument's C type, which is wrong for a char * under %p, for an
 * unsigned char * under %s, and for a string that a precision bounds and no NUL ends. Such a site
 * is "odd", and its events go through the library, which reads the format first.
 */
#include "base/macros.h"
#include "os/line.h"
#include "record/recorder.h"

#define DIGITS "0123456789"
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

enum {
    NO_PRECISION = -1,
    PRECISION_IS_ARGUMENT = -2
};

struct conversion {
    char letter;
    size_t argument;
    int64_t precision;
};

static int64_t take_precision(const char **format, size_t *arguments)
{
    struct lap_text digits = {*format + 1, 0};
    uint64_t value = 0;

    if (**format != '.')
        return NO_PRECISION;
    if (*++*format == '*') {
        ++*format;
        ++*arguments;
        return PRECISION_IS_ARGUMENT;
    }
    digits.size = strspn(digits.start, DIGITS);
    *format += digits.size;
    return lap_parse_uint(digits, &value) ? (int64_t)LAP_MIN(value, INT32_MAX) : 0;
}

/* Finds the next conversion that takes an argument; *arguments counts those taken so far. */
static bool next_conversion(const char **format, size_t *arguments, struct conversion *out)
{
    while ((*format = strchr(*format, '%'))) {
        *format += 1 + strspn(*format + 1, "-+ #'I" DIGITS);
        if (**format == '*') {
            ++*format;
            ++*arguments;
        }
        out->precision = take_precision(format, arguments);
        *format += strspn(*format, "hlLqjzt");
        out->letter = **format;
        if (!out->letter)
            break;
        ++*format;
        if (out->letter != '%' && out->letter != 'm') {
            out->argument = (*arguments)++;
            return true;
        }
    }
    return false;
}

/* `values` may be NULL. Returns whether the format overrules the macro. */
static bool adjust(const char *format, uint8_t *types, size_t count, struct lap_value_ *values)
{
    struct conversion conversion;
    size_t arguments = 0;
    bool odd = false;

    /* Numbered arguments are taken by their C types. */
    if (strstr(format, "$s") || strstr(format, "$d"))
        return false;
    while (next_conversion(&format, &arguments, &conversion) && conversion.argument < count) {
        size_t i = conversion.argument;
        uint8_t wanted =
            conversion.letter == 's' && format[-2] != 'l' ? LAP_FIELD_STR_ : LAP_FIELD_PTR_;

        if (types[i] != LAP_FIELD_STR_ && types[i] != LAP_FIELD_PTR_)
            continue;
        odd |= types[i] != wanted ||
               (wanted == LAP_FIELD_STR_ && conversion.precision != NO_PRECISION);
        if (values && types[i] == LAP_FIELD_PTR_)
            values[i].flags = 0;
        types[i] = wanted;
        if (!values || wanted != LAP_FIELD_STR_ || (values[i].flags & LAP_COUNTED_))
            continue;
        if (conversion.precision == PRECISION_IS_ARGUMENT)
            conversion.precision = (int32_t)values[i - 1].bits;
        values[i].length = conversion.precision >= 0 && conversion.precision <= LAP_MAX_STRING
                               ? (uint64_t)conversion.precision
                               : LAP_MAX_STRING + 1;
    }
    return odd;
}

void lap_format_adjust(const struct lap_site_ *site, uint8_t *types, struct lap_value_ *values)
{
    size_t count = 0;

    while (site->fields[count].type)
        count++;
    adjust(site->format, types, count, values);
}

/* The last name in `host`, `peer.host` or `conn->peer.host`; empty for any other expression. */
static struct lap_text name_in(const char *expression)
{
    const char *word = expression;

    for (;;) {
        size_t length = strchr(DIGITS, *word) ? 0 : strspn(word, WORD_CHARACTERS);
        size_t separator = word[length] == '.' ? 1 : strncmp(word + length, "->", 2) == 0 ? 2 : 0;

        if (!length || !separator)
            return lap_text_of(length && !word[length] ? word : NULL);
        word += length + separator;
    }
}

bool lap_format_describe(const struct lap_site_ *site, struct lap_schema *schema, char names[][8])
{
    uint8_t types[LAP_MAX_FIELDS];

    for (size_t i = 0; i < schema->count; i++)
        types[i] = schema->fields[i].type;

    bool odd = adjust(site->format, types, schema->count, NULL);
    for (size_t i = 0; i < schema->count; i++) {
        struct lap_text name = name_in(schema->fields[i].name.start);
        bool usable = name.size && !lap_text_is(name, "message");

        for (size_t k = 0; k < i; k++)
            usable &= !lap_text_is(name, schema->fields[k].name.start);
        lap_format(names[i], sizeof names[i], "arg%lu", i + 1);
        schema->fields[i].name = usable ? name : lap_text_of(names[i]);
        schema->fields[i].type = types[i];
    }
    return odd;
}
