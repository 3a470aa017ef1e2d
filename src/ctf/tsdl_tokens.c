/* TSDL's tokens, and the values that attributes take. */
#include "ctf/tsdl.h"

#include "base/macros.h"
#include "ctf/convert.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

enum {
    MAX_DOTTED_WORDS = 4096 /* Bytes. */
};

void lap_tsdl_fail(struct tsdl_parser *parser, const char *format, ...)
{
    char message[sizeof parser->error.message];
    va_list args;

    if (parser->error.status)
        return;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    lap_error_set(&parser->error, LAP_BAD_DATA, LAP_NO_OFFSET, "line %u: %s", parser->token.line,
                  message);
    parser->token.kind = TSDL_END;
}

void lap_tsdl_unexpected(struct tsdl_parser *parser, const char *wanted)
{
    struct lap_text found = parser->token.text;

    if (parser->token.kind == TSDL_END)
        lap_tsdl_fail(parser, "expected %s, but the metadata ends", wanted);
    else
        lap_tsdl_fail(parser, "expected %s before '%.*s'", wanted, (int)LAP_MIN(found.size, 40),
                      found.start);
}

void *lap_tsdl_need(struct tsdl_parser *parser, void *allocated)
{
    if (allocated || parser->error.status)
        return allocated;

    bool over_limit = parser->metadata->pool.total > CTF_MAX_MODEL;
    lap_tsdl_fail(parser, over_limit ? "the types take over 256 MiB" : "out of memory");
    parser->error.status = over_limit ? LAP_OVER_LIMIT : LAP_NO_MEMORY;
    return NULL;
}

static int peek(const struct tsdl_parser *parser, size_t ahead)
{
    return ahead < parser->rest.size ? (uint8_t)parser->rest.start[ahead] : -1;
}

static void skip(struct tsdl_parser *parser, size_t count)
{
    for (; count && parser->rest.size; count--, parser->rest.size--)
        parser->line += *parser->rest.start++ == '\n';
}

static bool skip_past(struct tsdl_parser *parser, const char *end)
{
    const char *found = memmem(parser->rest.start, parser->rest.size, end, strlen(end));

    skip(parser, found ? (size_t)(found - parser->rest.start) + strlen(end) : parser->rest.size);
    return found != NULL;
}

static void skip_space(struct tsdl_parser *parser)
{
    for (;;) {
        int c = peek(parser, 0);

        parser->token.line = parser->line;
        /* Some producers pad the text with NULs. */
        if (c == 0 || c == ' ' || (c >= '\t' && c <= '\r')) {
            skip(parser, 1);
        } else if (c == '/' && peek(parser, 1) == '/') {
            skip_past(parser, "\n");
        } else if (c == '/' && peek(parser, 1) == '*') {
            skip(parser, 2);
            if (!skip_past(parser, "*/"))
                lap_tsdl_fail(parser, "a comment is not closed");
        } else {
            return;
        }
    }
}

static unsigned digit_value(int c)
{
    if (c >= '0' && c <= '9')
        return (unsigned)(c - '0');
    return (c | 32) >= 'a' && (c | 32) <= 'z' ? (unsigned)((c | 32) - 'a' + 10) : 36;
}

static bool is_word_byte(int c)
{
    return digit_value(c) < 36 || c == '_' || c == '$' || c >= 0x80;
}

static size_t scan_number(struct tsdl_parser *parser)
{
    bool hex = peek(parser, 0) == '0' && (peek(parser, 1) | 32) == 'x';
    unsigned radix = hex ? 16 : peek(parser, 0) == '0' ? 8 : 10;
    size_t size = hex ? 2 : 0;
    uint64_t value = 0;

    for (unsigned digit; (digit = digit_value(peek(parser, size))) < radix; size++)
        if (__builtin_mul_overflow(value, radix, &value) ||
            __builtin_add_overflow(value, digit, &value))
            lap_tsdl_fail(parser, "a number does not fit in 64 bits");
    while ((peek(parser, size) | 32) == 'u' || (peek(parser, size) | 32) == 'l')
        size++;
    if (is_word_byte(peek(parser, size)))
        lap_tsdl_fail(parser, "a number has a wrong digit");
    parser->token.number = value;
    return size;
}

static size_t scan_string(struct tsdl_parser *parser)
{
    size_t size = 1;

    for (int c; (c = peek(parser, size)) != peek(parser, 0); size += c == '\\' ? 2 : 1)
        if (c < 0) {
            lap_tsdl_fail(parser, "a string is not closed");
            return parser->rest.size;
        }
    return size + 1;
}

static size_t scan_mark(const struct tsdl_parser *parser)
{
    if (peek(parser, 0) == '.' && peek(parser, 1) == '.' && peek(parser, 2) == '.')
        return 3;
    return peek(parser, 0) == ':' && peek(parser, 1) == '=' ? 2 : 1;
}

void lap_tsdl_advance(struct tsdl_parser *parser)
{
    enum tsdl_token_kind kind = TSDL_MARK;
    size_t size = 0;

    if (parser->error.status)
        return;
    skip_space(parser);

    int c = peek(parser, 0);
    if (c < 0) {
        kind = TSDL_END;
    } else if (digit_value(c) < 10) {
        kind = TSDL_NUMBER;
        size = scan_number(parser);
    } else if (is_word_byte(c)) {
        kind = TSDL_WORD;
        while (is_word_byte(peek(parser, size)))
            size++;
    } else if (c == '"' || c == '\'') {
        kind = TSDL_STRING;
        size = scan_string(parser);
    } else {
        size = scan_mark(parser);
    }
    parser->token.kind = parser->error.status ? TSDL_END : kind;
    parser->token.text = (struct lap_text){parser->rest.start, size};
    skip(parser, size);
}

bool lap_tsdl_at(const struct tsdl_parser *parser, const char *text)
{
    return parser->token.kind != TSDL_END && lap_text_is(parser->token.text, text);
}

bool lap_tsdl_accept(struct tsdl_parser *parser, const char *text)
{
    if (!lap_tsdl_at(parser, text))
        return false;
    lap_tsdl_advance(parser);
    return true;
}

void lap_tsdl_expect(struct tsdl_parser *parser, const char *text)
{
    char quoted[16];

    if (lap_tsdl_accept(parser, text))
        return;
    snprintf(quoted, sizeof quoted, "'%s'", text);
    lap_tsdl_unexpected(parser, quoted);
}

bool lap_tsdl_more(struct tsdl_parser *parser, const char *closing)
{
    if (parser->token.kind != TSDL_END && !lap_tsdl_at(parser, closing))
        return true;
    lap_tsdl_expect(parser, closing);
    return false;
}

static const char *keep(struct tsdl_parser *parser, const char *text, size_t size)
{
    const char *copy = lap_tsdl_need(parser, lap_pool_copy(&parser->metadata->pool, text, size));

    return copy ? copy : "";
}

const char *lap_tsdl_word(struct tsdl_parser *parser)
{
    struct lap_text word = parser->token.text;

    if (parser->token.kind != TSDL_WORD) {
        lap_tsdl_unexpected(parser, "a name");
        return "";
    }
    lap_tsdl_advance(parser);
    return keep(parser, word.start, word.size);
}

const char *lap_tsdl_dotted_words(struct tsdl_parser *parser)
{
    char words[MAX_DOTTED_WORDS];
    size_t used = 0;

    do {
        struct lap_text word = parser->token.text;

        if (parser->token.kind != TSDL_WORD)
            lap_tsdl_unexpected(parser, "a name");
        else if (word.size >= sizeof words - used)
            lap_tsdl_fail(parser, "a name is longer than %zu bytes", sizeof words - 1);
        if (parser->error.status)
            return "";
        memcpy(words + used, word.start, word.size);
        used += word.size;
        words[used++] = '.';
        lap_tsdl_advance(parser);
    } while (lap_tsdl_accept(parser, "."));
    return keep(parser, words, used - 1);
}

static uint32_t take_digits(const char **at, unsigned radix, unsigned most)
{
    uint32_t value = 0;

    for (; most && digit_value(**at) < radix; most--)
        value = value * radix + digit_value(*(*at)++);
    return value;
}

/* *at follows a backslash. The result is never longer than the escape. */
static char *unescape_one(const char **at, char *out)
{
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";

    if (digit_value(**at) < 8) {
        *out++ = (char)take_digits(at, 8, 3);
        return out;
    }

    char c = *(*at)++;
    const char *letter = strchr(letters, c);
    if ((c | 32) == 'u' && digit_value(**at) < 16)
        return lap_ctf_put_utf8(out, take_digits(at, 16, c == 'u' ? 4 : 8));
    if ((c | 32) == 'x')
        c = (char)take_digits(at, 16, 2);
    else if (letter)
        c = meanings[letter - letters];
    *out++ = c;
    return out;
}

static const char *take_string(struct tsdl_parser *parser)
{
    struct lap_text quoted = parser->token.text;
    char *text = lap_pool_copy(&parser->metadata->pool, quoted.start + 1, quoted.size - 2);
    char *out = text;

    if (!lap_tsdl_need(parser, text))
        return "";
    for (const char *at = text; *at;) {
        char c = *at++;

        if (c == '\\' && *at)
            out = unescape_one(&at, out);
        else
            *out++ = c;
    }
    *out = '\0';
    lap_tsdl_advance(parser);
    return text;
}

struct tsdl_value lap_tsdl_value(struct tsdl_parser *parser)
{
    struct tsdl_value value = {0};

    if (parser->token.kind == TSDL_STRING)
        return (struct tsdl_value){.text = take_string(parser)};
    if (parser->token.kind == TSDL_WORD)
        return (struct tsdl_value){.text = lap_tsdl_dotted_words(parser)};

    bool minus = lap_tsdl_accept(parser, "-");
    if (!minus)
        lap_tsdl_accept(parser, "+");
    if (parser->token.kind != TSDL_NUMBER) {
        lap_tsdl_unexpected(parser, "a value");
        return value;
    }
    value.number = minus ? -parser->token.number : parser->token.number;
    value.negative = minus && value.number;
    lap_tsdl_advance(parser);
    return value;
}

uint64_t lap_tsdl_unsigned(struct tsdl_parser *parser, const char *name, struct tsdl_value value,
                           uint64_t most)
{
    if (!value.text && !value.negative && value.number <= most)
        return value.number;
    lap_tsdl_fail(parser, "%s must be a number from 0 to %llu", name, (unsigned long long)most);
    return 0;
}

bool lap_tsdl_boolean(struct tsdl_parser *parser, const char *name, struct tsdl_value value)
{
    if (!value.text)
        return value.number != 0;
    if (strcasecmp(value.text, "true") != 0 && strcasecmp(value.text, "false") != 0)
        lap_tsdl_fail(parser, "%s must be true or false", name);
    return strcasecmp(value.text, "true") == 0;
}

enum ctf_order lap_tsdl_order(struct tsdl_parser *parser, struct tsdl_value value)
{
    const char *text = value.text ? value.text : "";

    if (strcmp(text, "le") == 0)
        return CTF_LITTLE_ENDIAN;
    if (strcmp(text, "be") == 0 || strcmp(text, "network") == 0)
        return CTF_BIG_ENDIAN;
    if (strcmp(text, "native") != 0)
        lap_tsdl_fail(parser, "byte_order must be le, be, network or native");
    return CTF_TRACE_ORDER;
}
