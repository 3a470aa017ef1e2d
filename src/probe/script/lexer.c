#include "probe/script/parser.h"

#include "base/macros.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0" /* As text that is copied from a web page has. */

static bool starts_with(const char *at, const char *end, const char *prefix)
{
    return (size_t)(end - at) >= strlen(prefix) && memcmp(at, prefix, strlen(prefix)) == 0;
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool continues_character(char c)
{
    return ((unsigned char)c & 0xc0) == 0x80;
}

static bool is_word_part(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Moves a position over some text. A line ends with LF, CRLF or CR. */
static void pass(struct lap_position *position, const char *at, const char *to)
{
    for (; at < to; at++) {
        if (starts_with(at, to, BYTE_ORDER_MARK)) {
            at += strlen(BYTE_ORDER_MARK) - 1;
        } else if (*at == '\n' || (*at == '\r' && !starts_with(at, to, "\r\n"))) {
            position->line++;
            position->column = 1;
        } else if (!continues_character(*at)) {
            position->column++;
        }
    }
}

static size_t space_size(const char *at, const char *end)
{
    if (starts_with(at, end, BYTE_ORDER_MARK))
        return strlen(BYTE_ORDER_MARK);
    if (starts_with(at, end, NO_BREAK_SPACE))
        return strlen(NO_BREAK_SPACE);
    return at < end && isspace((unsigned char)*at);
}

static const char *skip_spaces_and_comments(const char *at, const char *end)
{
    for (;;) {
        while (space_size(at, end))
            at += space_size(at, end);
        if (at == end || *at != '#')
            return at;
        while (at < end && !is_one_of(*at, "\r\n"))
            at++;
    }
}

/* A name, which "::" does not end. */
static const char *end_of_word(const char *at, const char *end)
{
    while (at < end && (is_word_part(*at) || starts_with(at, end, "::")))
        at += *at == ':' ? 2 : 1;
    return at;
}

static const char *end_of_number(const char *at, const char *end)
{
    bool hexadecimal = starts_with(at, end, "0x") || starts_with(at, end, "0X");

    while (++at < end && (is_word_part(*at) || *at == '.' ||
                          (!hexadecimal && is_one_of(*at, "+-") && is_one_of(at[-1], "eE"))))
        ;
    return at;
}

/* NULL if the line ends before the closing quote. */
static const char *end_of_quote(const char *at, const char *end)
{
    char quote = *at++;

    for (bool escaped = false; at < end && !is_one_of(*at, "\r\n"); at++) {
        if (*at == quote && !escaped)
            return at + 1;
        escaped = *at == '\\' && !escaped;
    }
    return NULL;
}

static enum lap_token_kind scan(const char *at, const char *end, const char **after)
{
    static const char *const pairs[] = {"->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};

    if ((*after = at) == end)
        return LAP_TOKEN_END;
    if (isdigit((unsigned char)*at)) {
        *after = end_of_number(at, end);
        return LAP_TOKEN_NUMBER;
    }
    if ((*after = end_of_word(at, end)) > at)
        return LAP_TOKEN_WORD;
    if (*at == '$' && (*after = end_of_word(at + 1, end)) > at + 1)
        return LAP_TOKEN_VARIABLE;
    if (is_one_of(*at, "\"'") && (*after = end_of_quote(at, end)))
        return *at == '"' ? LAP_TOKEN_STRING : LAP_TOKEN_CHARACTER;
    *after = at + 1;
    for (size_t i = 0; i < LAP_COUNT(pairs); i++)
        if (starts_with(at, end, pairs[i]))
            *after = at + 2;
    if (is_one_of(*at, "{}()[],;=.*&|^~!+-/%<>"))
        return LAP_TOKEN_SIGN;
    while (*after < end && continues_character(**after))
        ++*after;
    return LAP_TOKEN_STRAY;
}

void lap_parser_advance(struct lap_parser *parser)
{
    struct lap_token *token = &parser->token;
    const char *start = skip_spaces_and_comments(token->text.start + token->text.size, parser->end);
    unsigned line = token->position.line;
    const char *after;

    if (parser->status < 0)
        return;
    parser->taken = token->text.start + token->text.size;
    pass(&token->position, token->text.start, start);
    token->starts_line = token->position.line != line;
    token->kind = scan(start, parser->end, &after);
    token->text = (struct lap_text){start, (size_t)(after - start)};
}

void lap_parser_start(struct lap_parser *parser, const char *origin, struct lap_text whole,
                      struct lap_text part)
{
    struct lap_token *token = &parser->token;
    const char *zero = memchr(part.start, '\0', part.size);

    parser->end = part.start + part.size;
    *token = (struct lap_token){.text = {part.start, 0}, .position = {"", 1, 1}};
    token->position.origin = lap_parser_copy(parser, lap_text_of(origin));
    pass(&token->position, whole.start, zero ? zero : part.start);
    if (zero)
        lap_parser_fail(parser, token->position,
                        "a NUL byte: this is not text, or it is UTF-16; save it as UTF-8");
    lap_parser_advance(parser);
}

void lap_parser_widen(struct lap_parser *parser)
{
    struct lap_token *token = &parser->token;
    const char *at = token->text.start;
    int open = 0; /* A template's arguments may hold spaces. */

    for (; at < parser->end && !is_one_of(*at, "{};#\r\n"); at++) {
        if (open <= 0 && space_size(at, parser->end))
            break;
        open += is_one_of(*at, "<(") - is_one_of(*at, ">)");
    }
    token->text = lap_text_trim((struct lap_text){token->text.start, at - token->text.start});
}

bool lap_parser_accept(struct lap_parser *parser, const char *text)
{
    const struct lap_token *token = &parser->token;
    bool found = token->kind == LAP_TOKEN_SIGN
                     ? lap_text_is(token->text, text)
                     : token->kind == LAP_TOKEN_WORD && lap_text_is_keyword(token->text, text);

    if (found)
        lap_parser_advance(parser);
    return found;
}

void lap_parser_fail(struct lap_parser *parser, struct lap_position position, const char *format,
                     ...)
{
    char message[256];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (parser->status == 0)
        parser->status = lap_mistake(parser->err, position, "%s", message);
    parser->token.kind = LAP_TOKEN_END;
}

void lap_parser_expected(struct lap_parser *parser, const char *what)
{
    const struct lap_token *token = &parser->token;

    if (token->kind == LAP_TOKEN_END)
        lap_parser_fail(parser, token->position, "expected %s, but the text ends", what);
    else if (token->kind == LAP_TOKEN_STRAY && is_one_of(*token->text.start, "\"'"))
        lap_parser_fail(parser, token->position, "this quote is not closed on its line");
    else
        lap_parser_fail(parser, token->position, "expected %s, not '%.*s'", what,
                        (int)LAP_MIN(token->text.size, 64), token->text.start);
}

void *lap_parser_alloc(struct lap_parser *parser, size_t size)
{
    void *memory = lap_pool_alloc(&parser->script->pool, 1, size);

    if (!memory) {
        parser->status = lap_fail_memory(parser->err);
        parser->token.kind = LAP_TOKEN_END;
    }
    return memory;
}

const char *lap_parser_copy(struct lap_parser *parser, struct lap_text text)
{
    char *copy = lap_parser_alloc(parser, text.size + 1);

    return copy && text.size ? memcpy(copy, text.start, text.size) : "";
}
