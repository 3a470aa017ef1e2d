#include "kernel/printk.h"

#include "base/macros.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#define MAX_WIDTH 256

struct formatter {
    struct lap_cursor format, arguments;
    const struct lap_printk *call;
    char *text;
    size_t used, size;
};

struct conversion {
    char flags[8];
    int width, precision; /* The precision is negative if there is none. */
    unsigned bytes;
    char letter;
};

__attribute__((format(printf, 2, 3))) static void put(struct formatter *formatter,
                                                      const char *format, ...)
{
    size_t room = formatter->size - formatter->used;
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(formatter->text + formatter->used, room, format, arguments);
    va_end(arguments);
    if (length > 0)
        formatter->used += LAP_MIN((size_t)length, room - 1);
}

static char peek(const struct lap_cursor *format)
{
    return lap_cursor_left(format) ? (char)format->data[format->position] : '\0';
}

static bool accept(struct lap_cursor *format, const char *choices)
{
    return peek(format) && strchr(choices, peek(format)) && lap_cursor_skip(format, 1);
}

/* An argument is aligned to its size, but to no more than four bytes. */
static uint64_t take_number(struct lap_cursor *arguments, unsigned bytes)
{
    size_t alignment = LAP_MIN(bytes, 4);

    lap_cursor_seek(arguments, LAP_ROUND_UP(arguments->position, alignment));
    return lap_cursor_uint(arguments, bytes);
}

static int take_width(struct formatter *formatter)
{
    int width = 0;

    if (accept(&formatter->format, "*"))
        width = (int32_t)take_number(&formatter->arguments, 4);
    else
        while (isdigit((unsigned char)peek(&formatter->format)))
            width = LAP_MIN(width, MAX_WIDTH) * 10 + lap_cursor_u8(&formatter->format) - '0';
    return LAP_MAX(LAP_MIN(width, MAX_WIDTH), -MAX_WIDTH);
}

static struct conversion take_conversion(struct formatter *formatter)
{
    struct lap_cursor *format = &formatter->format;
    struct conversion conversion = {.precision = -1, .bytes = 4};

    for (size_t count = 0; count + 1 < sizeof conversion.flags; count++) {
        char flag = peek(format);

        if (!accept(format, "-+ #0"))
            break;
        conversion.flags[count] = flag;
    }
    conversion.width = take_width(formatter);
    if (strchr(conversion.flags, '-'))
        conversion.width = -abs(conversion.width);
    if (accept(format, "."))
        conversion.precision = take_width(formatter);
    if (accept(format, "h"))
        conversion.bytes = accept(format, "h") ? 1 : 2;
    else if (accept(format, "L"))
        conversion.bytes = 8;
    else if (accept(format, "lzZt"))
        conversion.bytes = accept(format, "l") ? 8 : formatter->call->long_size;
    conversion.letter = (char)lap_cursor_u8(format);
    return conversion;
}

static void put_string(struct formatter *formatter, const struct conversion *conversion)
{
    const char *string = lap_cursor_string(&formatter->arguments);

    put(formatter, "%*.*s", conversion->width, conversion->precision, string ? string : "");
}

/* What would need the memory behind the pointer was formatted by the kernel, and stored as text. */
static void put_pointer(struct formatter *formatter, const struct conversion *conversion)
{
    char kind = peek(&formatter->format);
    bool has_kind = isalnum((unsigned char)kind);

    while (isalnum((unsigned char)peek(&formatter->format)))
        lap_cursor_skip(&formatter->format, 1);
    if (has_kind && !strchr("sSfFxKe", kind)) {
        put_string(formatter, conversion);
        return;
    }

    uint64_t address = take_number(&formatter->arguments, formatter->call->long_size);
    struct lap_text symbol = {0};
    if (has_kind && strchr("sSfF", kind))
        symbol = lap_names_find(formatter->call->symbols, address);
    if (symbol.start)
        put(formatter, "%.*s", (int)symbol.size, symbol.start);
    else
        put(formatter, "0x%llx", (unsigned long long)address);
}

static void put_integer(struct formatter *formatter, const struct conversion *conversion)
{
    uint64_t value = take_number(&formatter->arguments, conversion->bytes);
    uint64_t sign = strchr("di", conversion->letter) ? 1ULL << (8 * conversion->bytes - 1) : 0;
    char format[24];

    /* Only checked flags and one checked letter of the trace's format reach the C library. */
    snprintf(format, sizeof format, "%%%s*.*ll%c", conversion->flags, conversion->letter);
    put(formatter, format, conversion->width, conversion->precision,
        (unsigned long long)((value ^ sign) - sign));
}

static void put_conversion(struct formatter *formatter)
{
    struct conversion conversion = take_conversion(formatter);

    if (conversion.letter == '%')
        put(formatter, "%%");
    else if (conversion.letter == 'c')
        put(formatter, "%*c", conversion.width, lap_cursor_u8(&formatter->arguments));
    else if (conversion.letter == 's')
        put_string(formatter, &conversion);
    else if (conversion.letter == 'p')
        put_pointer(formatter, &conversion);
    else if (conversion.letter && strchr("diuxXo", conversion.letter))
        put_integer(formatter, &conversion);
}

size_t lap_printk_format(struct lap_printk call, char *text, size_t size)
{
    struct formatter formatter = {
        lap_cursor_over(call.format.start, call.format.size), call.arguments, &call, text, 0, size,
    };

    while (lap_cursor_left(&formatter.format) && formatter.used + 1 < size) {
        char c = (char)lap_cursor_u8(&formatter.format);

        if (c == '%')
            put_conversion(&formatter);
        else if (c == '\\' && accept(&formatter.format, "n"))
            text[formatter.used++] = '\n';
        else if (c == '\\' && accept(&formatter.format, "t"))
            text[formatter.used++] = '\t';
        else if (c != '\\' || peek(&formatter.format) != '"')
            text[formatter.used++] = c;
    }

    size_t length = strnlen(text, formatter.used);
    return length && text[length - 1] == '\n' ? length - 1 : length;
}
