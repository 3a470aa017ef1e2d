/*
 * Sizes, durations and globs as people type them. Async-signal-safe and free of the locale, so the
 * recorder is built with this file too.
 */
#ifndef LAP_BASE_PARSE_H
#define LAP_BASE_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A piece of a longer text. */
struct lap_text {
    const char *start;
    size_t size;
};

struct lap_text lap_text_of(const char *string); /* NULL is empty. */
struct lap_text lap_text_trim(struct lap_text text);
bool lap_text_is(struct lap_text text, const char *word);
bool lap_text_is_keyword(struct lap_text text, const char *lower_case);

/* Takes what comes before the first of `separators`, trimmed, and leaves what follows in *rest. */
struct lap_text lap_text_split(struct lap_text *rest, const char *separators);

/* Decimal, or hexadecimal after 0x. */
bool lap_parse_uint(struct lap_text text, uint64_t *out);

/* 4096, 4K, 4M, 4MB, 4 MiB, 1.5g: all units are powers of 1,024. */
bool lap_parse_size(struct lap_text text, uint64_t *bytes);

/* 250ns, 10us, 1.5 ms, 2s, 5m, 1h. Only 0 may lack a unit. */
bool lap_parse_duration(struct lap_text text, uint64_t *nanoseconds);

/* `*` matches any run of bytes and `?` any one. */
bool lap_glob_match(struct lap_text glob, const char *name);

/*
 * Applies globs such as "net.*,-net.idle" to a name: the last that matches decides. If none does,
 * the name is selected only when the list is empty or starts with an exclusion.
 */
bool lap_globs_select(struct lap_text globs, const char *name);
#define LAP_GLOB_SEPARATORS ",;\n"

#endif
