/* Builds text in a fixed buffer, in place of stdio. Async-signal-safe. */
#ifndef LAP_OS_LINE_H
#define LAP_OS_LINE_H

#include "base/parse.h"

#include <stdarg.h>

/*
 * Like snprintf, for %s, %.*s, %c, %d, %u and %x, with l for 64 bits and 0N for padding. Returns
 * the length of what it wrote, which is size - 1 if the text was cut.
 */
size_t lap_format(char *buffer, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
size_t lap_vformat(char *buffer, size_t size, const char *format, va_list args)
    __attribute__((format(printf, 3, 0)));

#define LAP_FORMAT(array, ...) lap_format(array, sizeof(array), __VA_ARGS__)
#define LAP_TEXT_ARGS(text) (int)(text).size, (text).start

/* "lastlap: " and one line on standard error, with control characters replaced. Keeps errno. */
void lap_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* strerror(), which is not async-signal-safe, in English. */
const char *lap_strerror(int error);

#endif
