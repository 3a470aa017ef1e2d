#include "base/parse.h"

#include "base/macros.h"

#include <string.h>

struct unit {
    const char *name;
    uint64_t scale;
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static struct lap_text after(struct lap_text text, size_t count)
{
    return (struct lap_text){text.start + count, text.size - count};
}

struct lap_text lap_text_of(const char *string)
{
    return string ? (struct lap_text){string, strlen(string)} : (struct lap_text){"", 0};
}

struct lap_text lap_text_trim(struct lap_text text)
{
    while (text.size && is_space(text.start[0]))
        text = after(text, 1);
    while (text.size && is_space(text.start[text.size - 1]))
        text.size--;
    return text;
}

bool lap_text_is(struct lap_text text, const char *word)
{
    return text.size == strlen(word) && memcmp(text.start, word, text.size) == 0;
}

bool lap_text_is_keyword(struct lap_text text, const char *lower_case)
{
    if (text.size != strlen(lower_case))
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (lower(text.start[i]) != lower_case[i])
            return false;
    return true;
}

struct lap_text lap_text_split(struct lap_text *rest, const char *separators)
{
    struct lap_text piece = {rest->start, 0};

    while (piece.size < rest->size && !strchr(separators, piece.start[piece.size]))
        piece.size++;
    *rest = after(*rest, LAP_MIN(piece.size + 1, rest->size));
    return lap_text_trim(piece);
}

bool lap_parse_uint(struct lap_text text, uint64_t *out)
{
    uint64_t base = 10, value = 0;

    text = lap_text_trim(text);
    if (text.size > 2 && text.start[0] == '0' && lower(text.start[1]) == 'x') {
        base = 16;
        text = after(text, 2);
    }
    for (size_t i = 0; i < text.size; i++) {
        int c = lower(text.start[i]);
        uint64_t digit = is_digit((char)c) ? (uint64_t)c - '0' : c >= 'a' ? c - 'a' + 10U : base;

        if (digit >= base || __builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
    }
    if (text.size)
        *out = value;
    return text.size > 0;
}

/* A decimal number, perhaps with a fraction, followed by one of `units`. */
static bool parse_scaled(struct lap_text text, const struct unit *units, size_t count,
                         uint64_t *out)
{
    unsigned __int128 number = 0, divisor = 1;
    bool fraction = false;
    size_t digits = 0;

    for (text = lap_text_trim(text); text.size; text = after(text, 1)) {
        if (text.start[0] == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (!is_digit(text.start[0]))
            break;
        if (++digits > 20)
            return false;
        number = number * 10 + (unsigned)(text.start[0] - '0');
        divisor *= fraction ? 10 : 1;
    }
    for (size_t i = 0; digits && i < count; i++) {
        if (!lap_text_is_keyword(lap_text_trim(text), units[i].name))
            continue;
        number = number * units[i].scale / divisor;
        if (number > UINT64_MAX || (fraction && units[i].scale == 1))
            return false;
        *out = (uint64_t)number;
        return true;
    }
    return false;
}

bool lap_parse_size(struct lap_text text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},
        {"b", 1},
        {"k", 1 << 10},
        {"kb", 1 << 10},
        {"kib", 1 << 10},
        {"m", 1 << 20},
        {"mb", 1 << 20},
        {"mib", 1 << 20},
        {"g", 1 << 30},
        {"gb", 1 << 30},
        {"gib", 1 << 30},
        {"t", 1ULL << 40},
        {"tb", 1ULL << 40},
        {"tib", 1ULL << 40},
    };

    return parse_scaled(text, units, LAP_COUNT(units), bytes) || lap_parse_uint(text, bytes);
}

bool lap_parse_duration(struct lap_text text, uint64_t *nanoseconds)
{
    static const struct unit units[] = {
        {"ns", 1},          {"us", 1000},         {"\xc2\xb5s", 1000},
        {"ms", 1000000},    {"s", 1000000000},    {"sec", 1000000000},
        {"m", 60000000000}, {"min", 60000000000}, {"h", 3600000000000},
    };

    if (lap_text_is(lap_text_trim(text), "0"))
        text = lap_text_of("0s");
    return parse_scaled(text, units, LAP_COUNT(units), nanoseconds);
}

bool lap_glob_match(struct lap_text glob, const char *name)
{
    /* Only the latest star ever needs another try, which keeps the time polynomial. */
    const char *retry = NULL;
    size_t at = 0, after_star = 0;

    while (*name) {
        if (at < glob.size && glob.start[at] == '*') {
            after_star = ++at;
            retry = name;
        } else if (at < glob.size && (glob.start[at] == '?' || glob.start[at] == *name)) {
            at++;
            name++;
        } else if (retry) {
            at = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    while (at < glob.size && glob.start[at] == '*')
        at++;
    return at == glob.size;
}

bool lap_globs_select(struct lap_text globs, const char *name)
{
    bool selected = true, first = true;

    while (globs.size) {
        struct lap_text glob = lap_text_split(&globs, LAP_GLOB_SEPARATORS);

        if (!glob.size)
            continue;

        bool excludes = glob.start[0] == '-';
        if (first)
            selected = excludes;
        first = false;
        if (lap_glob_match(lap_text_trim(after(glob, excludes)), name))
            selected = !excludes;
    }
    return selected;
}
