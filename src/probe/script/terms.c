/* Expressions, which are C's without those that assign. */
#include "probe/script/parser.h"

#include "base/macros.h"

#include <errno.h>

static struct lap_term *parse_unary(struct lap_parser *parser);

/* Each term counts, and each pair of brackets. */
static bool count_term(struct lap_parser *parser)
{
    if (++parser->terms > LAP_PROBE_TERMS)
        lap_parser_fail(parser, parser->token.position, "a probe has at most %d terms",
                        LAP_PROBE_TERMS);
    return parser->status == 0;
}

/* A term with the next token's position and text, which it takes. NULL after a mistake. */
static struct lap_term *take_term(struct lap_parser *parser, enum lap_term_kind kind)
{
    struct lap_term *term = count_term(parser) ? lap_parser_alloc(parser, sizeof *term) : NULL;

    if (!term)
        return NULL;
    term->kind = kind;
    term->position = parser->token.position;
    term->text = lap_parser_copy(parser, parser->token.text);
    lap_parser_advance(parser);
    return term;
}

static bool next_is(const struct lap_parser *parser, const char *sign)
{
    return parser->token.kind == LAP_TOKEN_SIGN && lap_text_is(parser->token.text, sign);
}

/* Outside brackets, a new line starts the next field or probe. */
static bool continues(const struct lap_parser *parser)
{
    return !parser->token.starts_line || parser->brackets || next_is(parser, "&&") ||
           next_is(parser, "||");
}

static void close_bracket(struct lap_parser *parser, const char *sign, const char *expected)
{
    parser->brackets--;
    if (!lap_parser_accept(parser, sign))
        lap_parser_expected(parser, expected);
}

static struct lap_term *parse_number(struct lap_parser *parser)
{
    struct lap_term *term = take_term(parser, LAP_TERM_INTEGER);
    char *end;

    if (!term)
        return NULL;
    errno = 0;
    term->integer = strtoull(term->text, &end, 0);
    if (*end && strchr(".eE", *end)) {
        errno = 0;
        term->kind = LAP_TERM_REAL;
        term->real = strtod(term->text, &end);
    }
    if (end[strspn(end, term->kind == LAP_TERM_REAL ? "fF" : "uUlL")])
        lap_parser_fail(parser, term->position, "'%.64s' is not a number", term->text);
    else if (errno)
        lap_parser_fail(parser, term->position, "%.64s does not fit in 64 bits", term->text);
    return term;
}

/* A string, or a character as its number. */
static struct lap_term *parse_quoted(struct lap_parser *parser)
{
    static const char escapes[] = "nrt0\\\"'", meanings[] = "\n\r\t\0\\\"'";
    bool is_string = parser->token.kind == LAP_TOKEN_STRING;
    struct lap_term *term = take_term(parser, is_string ? LAP_TERM_STRING : LAP_TERM_INTEGER);
    char *plain = term ? lap_parser_alloc(parser, strlen(term->text)) : NULL;
    size_t size = 0;

    if (!plain || parser->status < 0)
        return NULL;
    for (const char *at = term->text + 1; at[1]; at++) {
        bool escaped = *at == '\\';
        const char *escape = escaped ? strchr(escapes, *++at) : NULL;

        if (escaped && !escape)
            lap_parser_fail(parser, term->position, "unknown escape '\\%c'", *at);
        plain[size++] = escape ? meanings[escape - escapes] : *at;
    }
    if (!is_string && size != 1)
        lap_parser_fail(parser, term->position, "a string takes double quotes");
    term->text = plain;
    term->integer = (unsigned char)*plain;
    return term;
}

static struct lap_term *parse_variable(struct lap_parser *parser)
{
    struct lap_term *term = take_term(parser, LAP_TERM_VARIABLE);

    if (!term || parser->status < 0)
        return NULL;
    term->text++;
    if (strcasecmp(term->text, "return") == 0)
        term->kind = LAP_TERM_RETURN;
    if (*term->text < '0' || *term->text > '9')
        return term;
    term->kind = LAP_TERM_ARGUMENT;
    if (!lap_parse_uint(lap_text_of(term->text), &term->integer) || term->integer - 1 >= 32)
        lap_parser_fail(parser, term->position, "arguments are $1 to $32, not $%.64s", term->text);
    return term;
}

static struct lap_term *parse_word(struct lap_parser *parser)
{
    struct lap_term *term = take_term(parser, LAP_TERM_WORD);

    if (!term || !continues(parser) || !lap_parser_accept(parser, "("))
        return term;
    term->kind = LAP_TERM_CALL;
    parser->brackets++;
    for (struct lap_term **last = &term->left;
         (*last = lap_parser_expression(parser)) && lap_parser_accept(parser, ",");)
        last = &(*last)->next;
    close_bracket(parser, ")", "',' or ')'");
    return term;
}

static struct lap_term *parse_primary(struct lap_parser *parser)
{
    switch (parser->token.kind) {
    case LAP_TOKEN_NUMBER:
        return parse_number(parser);
    case LAP_TOKEN_STRING:
    case LAP_TOKEN_CHARACTER:
        return parse_quoted(parser);
    case LAP_TOKEN_VARIABLE:
        return parse_variable(parser);
    case LAP_TOKEN_WORD:
        return parse_word(parser);
    default:
        break;
    }
    if (!lap_parser_accept(parser, "(") || !count_term(parser)) {
        lap_parser_expected(parser, "a value such as $name");
        return NULL;
    }
    parser->brackets++;

    struct lap_term *term = lap_parser_expression(parser);
    close_bracket(parser, ")", "')'");
    return term;
}

static struct lap_term *parse_postfix(struct lap_parser *parser)
{
    struct lap_term *term = parse_primary(parser), *outer;

    for (; term && continues(parser); term = outer) {
        if (next_is(parser, "[")) {
            outer = take_term(parser, LAP_TERM_INDEX);
            parser->brackets++;
            if (outer)
                outer->right = lap_parser_expression(parser);
            close_bracket(parser, "]", "']'");
        } else if (lap_parser_accept(parser, ".") || lap_parser_accept(parser, "->")) {
            if (parser->token.kind != LAP_TOKEN_WORD)
                lap_parser_expected(parser, "a member's name");
            outer = take_term(parser, LAP_TERM_MEMBER);
        } else {
            break;
        }
        if (outer)
            outer->left = term;
    }
    return term;
}

/*
 * Words and stars in brackets are a cast if a value follows. No type is known yet, so in
 * "(A) - 1" a single word is taken for a type if it is in lower case.
 */
static struct lap_term *parse_cast(struct lap_parser *parser)
{
    struct lap_parser ahead = *parser;
    char name[256];
    size_t size = 0;
    uint64_t stars = 0;

    if (!lap_parser_accept(&ahead, "("))
        return NULL;
    for (; ahead.token.kind == LAP_TOKEN_WORD; lap_parser_advance(&ahead)) {
        struct lap_text word = ahead.token.text;

        if (word.size >= sizeof name - size)
            return NULL;
        if (lap_text_is(word, "const") || lap_text_is(word, "volatile"))
            continue;
        memcpy(name + size, word.start, word.size);
        size += word.size;
        name[size++] = ' ';
    }
    while (stars < 8 && lap_parser_accept(&ahead, "*"))
        stars++;
    if (!size || !lap_parser_accept(&ahead, ")") || !continues(&ahead))
        return NULL;

    bool is_type = stars || (*name >= 'a' && *name <= 'z');
    bool is_either = next_is(&ahead, "*") || next_is(&ahead, "-") || next_is(&ahead, "&");
    if (ahead.token.kind == LAP_TOKEN_SIGN ? !(is_either ? is_type : next_is(&ahead, "("))
                                           : ahead.token.kind == LAP_TOKEN_END)
        return NULL;

    struct lap_term *term = take_term(parser, LAP_TERM_CAST);
    if (!term)
        return NULL;
    parser->token = ahead.token;
    term->text = lap_parser_copy(parser, (struct lap_text){name, size - 1});
    term->integer = stars;
    return term;
}

static struct lap_term *parse_unary(struct lap_parser *parser)
{
    bool is_operator = parser->token.kind == LAP_TOKEN_SIGN && parser->token.text.size == 1 &&
                       strchr("-!~*&", *parser->token.text.start);
    struct lap_term *term = is_operator ? take_term(parser, LAP_TERM_UNARY) : parse_cast(parser);

    if (!term)
        return parse_postfix(parser);
    term->left = parse_unary(parser);
    return term;
}

/* 0 if the next token is not a binary operator. */
static unsigned precedence(const struct lap_parser *parser)
{
    static const char *const levels[][4] = {
        {"||"},
        {"&&"},
        {"|"},
        {"^"},
        {"&"},
        {"==", "!="},
        {"<", "<=", ">", ">="},
        {"<<", ">>"},
        {"+", "-"},
        {"*", "/", "%"},
    };

    for (unsigned level = 0; level < LAP_COUNT(levels); level++)
        for (size_t i = 0; i < LAP_COUNT(*levels) && levels[level][i]; i++)
            if (next_is(parser, levels[level][i]))
                return level + 1;
    return 0;
}

static struct lap_term *parse_binary(struct lap_parser *parser, unsigned above)
{
    struct lap_term *term = parse_unary(parser);

    for (unsigned level; term && continues(parser) && (level = precedence(parser)) > above;) {
        struct lap_term *left = term;

        term = take_term(parser, LAP_TERM_BINARY);
        if (term) {
            term->left = left;
            term->right = parse_binary(parser, level);
        }
    }
    return term;
}

struct lap_term *lap_parser_expression(struct lap_parser *parser)
{
    struct lap_term *term = parse_binary(parser, 0);

    return parser->status == 0 ? term : NULL;
}
