/*
 * What the lexer and the two halves of the parser share. After the first mistake every token is
 * LAP_TOKEN_END, so parsing unwinds by itself and is checked once.
 */
#ifndef LAP_PROBE_SCRIPT_PARSER_H
#define LAP_PROBE_SCRIPT_PARSER_H

#include "probe/script/mistake.h"

enum lap_token_kind {
    LAP_TOKEN_END,
    LAP_TOKEN_NUMBER,
    LAP_TOKEN_STRING, /* With its quotes, as is a character. */
    LAP_TOKEN_CHARACTER,
    LAP_TOKEN_WORD,
    LAP_TOKEN_VARIABLE, /* With its dollar. */
    LAP_TOKEN_SIGN,
    LAP_TOKEN_STRAY, /* Nothing that a field can hold; it may begin a place. */
};

struct lap_token {
    enum lap_token_kind kind;
    struct lap_text text;
    struct lap_position position;
    bool starts_line;
};

/* A copy is a way to look further ahead. */
struct lap_parser {
    struct lap_script *script;
    const char *end;
    const char *taken;      /* Where the token before the next ends. */
    struct lap_token token; /* The next, not yet taken. */
    unsigned terms;         /* In this probe so far. */
    unsigned brackets;      /* Open now. Inside them, a line's end ends nothing. */
    int status;
    struct lap_error *err;
};

/* lexer.c. Parsing covers `part`, and positions count from the start of `whole`. */
void lap_parser_start(struct lap_parser *parser, const char *origin, struct lap_text whole,
                      struct lap_text part);
void lap_parser_advance(struct lap_parser *parser);

/* Reads the next token again as a place, which runs to a space, a brace or a semicolon. */
void lap_parser_widen(struct lap_parser *parser);

/* Takes the next token if it is that sign, or that word in any letter case. */
bool lap_parser_accept(struct lap_parser *parser, const char *text);

void lap_parser_fail(struct lap_parser *parser, struct lap_position position, const char *format,
                     ...) __attribute__((format(printf, 3, 4)));

/* Fails with "expected WHAT, not" the next token. */
void lap_parser_expected(struct lap_parser *parser, const char *what);

/* These come from the script's pool. Without memory they fail the parser, and give NULL or "". */
void *lap_parser_alloc(struct lap_parser *parser, size_t size);
const char *lap_parser_copy(struct lap_parser *parser, struct lap_text text);

/* terms.c. NULL after a mistake. */
struct lap_term *lap_parser_expression(struct lap_parser *parser);

#endif
