#include "ctf/printf.h"

#include "ctf/convert.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

struct formatter {
    struct lap_out *out;
    const char *at;
    struct lap_fields arguments;
    size_t next;
    bool whole;
};

struct conversion {
    char flags[8];
    int width, precision; /* A negative width pads on the right; a negative precision is none. */
    unsigned bits;        /* Of an integer. */
    char letter;
    const struct lap_field *argument; /* NULL if it is missing. */
};

static int take_number(struct formatter *formatter)
{
    int64_t value = 0;

    for (; *formatter->at >= '0' && *formatter->at <= '9'; formatter->at++)
        value = LAP_MIN(value * 10 + (*formatter->at - '0'), INT_MAX);
    return (int)value;
}

/* The N of an N$, or 0. */
static size_t take_position(struct formatter *formatter)
{
    const char *start = formatter->at;
    int position = take_number(formatter);

    if (position && *formatter->at == '$') {
        formatter->at++;
        return (size_t)position;
    }
    formatter->at = start;
    return 0;
}

static const struct lap_field *take_argument(struct formatter *formatter, size_t position)
{
    size_t index = position ? position - 1 : formatter->next++;

    return index < formatter->arguments.count ? &formatter->arguments.items[index] : NULL;
}

static bool is_integer(const struct lap_field *field)
{
    return field->class->type >= LAP_TYPE_BOOL && field->class->type <= LAP_TYPE_ADDRESS;
}

static int take_amount(struct formatter *formatter)
{
    if (*formatter->at != '*')
        return take_number(formatter);
    formatter->at++;

    const struct lap_field *field = take_argument(formatter, take_position(formatter));
    return field && is_integer(field) ? (int)field->sint : 0;
}

static int bounded(struct formatter *formatter, int amount)
{
    formatter->whole &= amount >= -CTF_MAX_WIDTH && amount <= CTF_MAX_WIDTH;
    return LAP_MAX(-CTF_MAX_WIDTH, LAP_MIN(amount, CTF_MAX_WIDTH));
}

static struct conversion take_conversion(struct formatter *formatter)
{
    struct conversion conversion = {.precision = -1, .bits = 32};
    size_t position = take_position(formatter);

    for (size_t count = 0; *formatter->at && strchr("-+ #0'I", *formatter->at); formatter->at++)
        if (strchr("-+ #0", *formatter->at) && !strchr(conversion.flags, *formatter->at))
            conversion.flags[count++] = *formatter->at;
    conversion.width = bounded(formatter, take_amount(formatter));
    if (strchr(conversion.flags, '-'))
        conversion.width = -abs(conversion.width);
    if (*formatter->at == '.') {
        formatter->at++;
        conversion.precision = take_amount(formatter);
    }
    for (; *formatter->at && strchr("hlLqjzZt", *formatter->at); formatter->at++)
        conversion.bits = *formatter->at == 'h' ? LAP_MAX(conversion.bits / 2, 8) : 64;
    conversion.letter = *formatter->at;
    if (conversion.letter) {
        formatter->at++;
        if (strchr("diouxXbBeEfFgGaAcCsSpn", conversion.letter))
            conversion.argument = take_argument(formatter, position);
    }
    return conversion;
}

static void put_padded(struct lap_out *out, const struct conversion *conversion, const char *text,
                       size_t size)
{
    size_t width = (size_t)abs(conversion->width);
    int padding = width > size ? (int)(width - size) : 0;

    lap_out_format(out, "%*s", conversion->width > 0 ? padding : 0, "");
    lap_out_bytes(out, text, size);
    lap_out_format(out, "%*s", conversion->width < 0 ? padding : 0, "");
}

static void put_string(struct formatter *formatter, const struct conversion *conversion,
                       const char *text, size_t size, bool cut)
{
    if (conversion->precision >= 0 && (size_t)conversion->precision <= size)
        size = (size_t)conversion->precision;
    else
        formatter->whole &= !cut;
    put_padded(formatter->out, conversion, text, size);
}

/* The C library does the arithmetic, from a format that is made here of checked parts alone. */
static void put_number(struct formatter *formatter, const struct conversion *conversion,
                       char letter)
{
    const struct lap_field *field = conversion->argument;
    int precision = conversion->precision < 0 ? -1 : bounded(formatter, conversion->precision);
    unsigned unused = 64 - conversion->bits;
    char format[24];

    snprintf(format, sizeof format, "%%%s*.*%s%c", conversion->flags, is_integer(field) ? "ll" : "",
             letter);
    if (!is_integer(field))
        lap_out_format(formatter->out, format, conversion->width, precision, field->real);
    else if (letter == 'd' || letter == 'i')
        lap_out_format(formatter->out, format, conversion->width, precision,
                       (long long)(field->uint << unused) >> unused);
    else
        lap_out_format(formatter->out, format, conversion->width, precision,
                       (unsigned long long)(field->uint << unused >> unused));
}

static void put_integer(struct formatter *formatter, struct conversion *conversion)
{
    const struct lap_field *field = conversion->argument;
    char letter = conversion->letter, text[24];

    if (strchr("diouxXbB", letter)) {
        put_number(formatter, conversion, letter);
    } else if ((letter | 32) == 'c') {
        bool is_wide = letter == 'C' || conversion->bits == 64;

        text[0] = (char)field->uint;
        char *end = is_wide ? lap_ctf_put_utf8(text, (uint32_t)field->uint) : text + 1;
        put_padded(formatter->out, conversion, text, text[0] ? (size_t)(end - text) : 0);
    } else if (letter == 'p' || field->class->type == LAP_TYPE_ADDRESS) {
        snprintf(text, sizeof text, field->uint ? "%#llx" : "(nil)",
                 (unsigned long long)field->uint);
        put_padded(formatter->out, conversion, text, strlen(text));
    } else {
        conversion->bits = 64;
        put_number(formatter, conversion, field->class->type == LAP_TYPE_INT ? 'd' : 'u');
    }
}

static void put_argument(struct formatter *formatter, struct conversion *conversion)
{
    const struct lap_field *field = conversion->argument;
    char letter = conversion->letter;

    if (letter == 'n')
        return;
    if (is_integer(field))
        put_integer(formatter, conversion);
    else if (field->class->type == LAP_TYPE_FLOAT)
        put_number(formatter, conversion, strchr("eEfFgGaA", letter) ? letter : 'g');
    else if (field->class->type == LAP_TYPE_STRING)
        put_string(formatter, conversion, field->text, field->count, field->cut);
    else
        put_padded(formatter->out, conversion, "?", 1);
}

bool lap_ctf_printf(struct lap_out *out, const char *format, struct lap_fields arguments)
{
    struct formatter formatter = {out, format, arguments, .whole = true};
    size_t limit = out->used + CTF_MAX_MESSAGE;

    while (*formatter.at && out->used <= limit) {
        const char *start = formatter.at++;

        if (*start != '%') {
            lap_out_char(out, *start);
            continue;
        }

        struct conversion conversion = take_conversion(&formatter);
        if (conversion.letter == '%')
            lap_out_char(out, '%');
        else if (conversion.argument)
            put_argument(&formatter, &conversion);
        else
            lap_out_bytes(out, start, (size_t)(formatter.at - start));
    }
    formatter.whole &= out->used <= limit;
    out->used = LAP_MIN(out->used, limit);
    return formatter.whole;
}
