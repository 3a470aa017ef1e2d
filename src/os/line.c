#include "os/line.h"
#include "os/libc.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

struct line {
    char *at, *last;
};

static void add_char(struct line *line, char c)
{
    if (line->at < line->last)
        *line->at++ = c;
}

static void add_number(struct line *line, uint64_t value, unsigned base, int width)
{
    char digits[20];
    int count = 0;

    do
        digits[count++] = "0123456789abcdef"[value % base];
    while (value /= base);
    for (; width > count; width--)
        add_char(line, '0');
    while (count)
        add_char(line, digits[--count]);
}

static void add_signed(struct line *line, int64_t value, int width)
{
    if (value < 0)
        add_char(line, '-');
    add_number(line, value < 0 ? -(uint64_t)value : (uint64_t)value, 10, width);
}

size_t lap_vformat(char *buffer, size_t size, const char *format, va_list args)
{
    struct line line = {buffer, buffer + size - 1};

    for (; *format; format++) {
        size_t limit = SIZE_MAX;
        int width = 0;

        if (*format != '%') {
            add_char(&line, *format);
            continue;
        }
        while (*++format >= '0' && *format <= '9')
            width = width * 10 + *format - '0';
        if (*format == '.') {
            limit = (size_t)va_arg(args, int);
            format += 2;
        }

        bool wide = *format == 'l';
        format += wide;
        if (*format == 's')
            for (const char *text = va_arg(args, const char *); limit && *text; limit--)
                add_char(&line, *text++);
        else if (*format == 'c')
            add_char(&line, (char)va_arg(args, int));
        else if (*format == 'd')
            add_signed(&line, wide ? va_arg(args, int64_t) : (int64_t)va_arg(args, int), width);
        else
            add_number(&line, wide ? va_arg(args, uint64_t) : (uint64_t)va_arg(args, unsigned),
                       *format == 'x' ? 16 : 10, width);
    }
    *line.at = '\0';
    return (size_t)(line.at - buffer);
}

size_t lap_format(char *buffer, size_t size, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    size_t length = lap_vformat(buffer, size, format, args);
    va_end(args);
    return length;
}

/* A full pipe would block the program, and a closed one would kill it with SIGPIPE. */
static bool can_write(int fd)
{
    struct pollfd ready = {.fd = fd, .events = POLLOUT};

    return poll(&ready, 1, 100) == 1 && ready.revents == POLLOUT;
}

void lap_say(const char *format, ...)
{
    int saved = errno;
    char text[1400];
    va_list args;

    size_t length = LAP_FORMAT(text, "lastlap: ");
    va_start(args, format);
    length += lap_vformat(text + length, sizeof text - length, format, args);
    va_end(args);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' || text[i] == 0x7f)
            text[i] = '?';
    text[length++] = '\n';
    while (can_write(STDERR_FILENO) && write(STDERR_FILENO, text, length) < 0 && errno == EINTR)
        continue;
    errno = saved;
}

const char *lap_strerror(int error)
{
#if __GLIBC_PREREQ(2, 32)
    const char *text = strerrordesc_np(error);
#elif defined(__GLIBC__)
    const char *text = error == ENOSPC ? "No space left on device" : NULL;
#else
    const char *text = strerror(error); /* In musl this only looks in a table. */
#endif
    return text ? text : "system error";
}
