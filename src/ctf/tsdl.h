/*
 * The parser of TSDL, the metadata language of CTF 1.8: tokens, types and top-level blocks.
 *
 * The first failure sticks. From then on every token is TSDL_END and no function does harm, so
 * loops end by themselves and callers check only what they dereference.
 */
#ifndef LAP_CTF_TSDL_H
#define LAP_CTF_TSDL_H

#include "ctf/metadata.h"

enum tsdl_token_kind {
    TSDL_END,
    TSDL_WORD,
    TSDL_NUMBER,
    TSDL_STRING,
    TSDL_MARK, /* Punctuation. */
};

struct tsdl_token {
    enum tsdl_token_kind kind;
    struct lap_text text; /* As written; of a string, with its quotes. */
    uint64_t number;
    unsigned line;
};

/* The right side of `name = value;`. */
struct tsdl_value {
    const char *text; /* A string or dotted words; NULL for a number. */
    uint64_t number;  /* Two's complement if negative. */
    bool negative;
};

/* A type's name. Those of inner scopes shadow outer ones until the scope ends. */
struct tsdl_name {
    uint64_t key;
    const char *text;
    const struct ctf_type *type;
    struct tsdl_name *shadowed, *older;
};

struct tsdl_parser {
    struct ctf_metadata *metadata;
    struct lap_text rest;
    unsigned line;
    struct tsdl_token token; /* The next one. */
    struct lap_error error;  /* Its status is 0 until something fails. */
    struct lap_map names;
    struct tsdl_name *newest_name;
    unsigned depth;
};

/* tsdl_tokens.c */
void lap_tsdl_fail(struct tsdl_parser *parser, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void lap_tsdl_unexpected(struct tsdl_parser *parser, const char *wanted);
void *lap_tsdl_need(struct tsdl_parser *parser, void *allocated); /* Fails on NULL. */
void lap_tsdl_advance(struct tsdl_parser *parser);
bool lap_tsdl_at(const struct tsdl_parser *parser, const char *text);
bool lap_tsdl_accept(struct tsdl_parser *parser, const char *text);
void lap_tsdl_expect(struct tsdl_parser *parser, const char *text);
bool lap_tsdl_more(struct tsdl_parser *parser, const char *closing); /* Else takes `closing`. */

/* These give "" after a failure. */
const char *lap_tsdl_word(struct tsdl_parser *parser);
const char *lap_tsdl_dotted_words(struct tsdl_parser *parser);

struct tsdl_value lap_tsdl_value(struct tsdl_parser *parser);
uint64_t lap_tsdl_unsigned(struct tsdl_parser *parser, const char *name, struct tsdl_value value,
                           uint64_t most);
bool lap_tsdl_boolean(struct tsdl_parser *parser, const char *name, struct tsdl_value value);
enum ctf_order lap_tsdl_order(struct tsdl_parser *parser, struct tsdl_value value);

/* tsdl_scalars.c: each is called after its keyword. */
struct ctf_type *lap_tsdl_new_type(struct tsdl_parser *parser, enum ctf_kind kind);
const struct ctf_type *lap_tsdl_seal(struct tsdl_parser *parser, struct ctf_type *type);
const struct ctf_type *lap_tsdl_integer(struct tsdl_parser *parser);
const struct ctf_type *lap_tsdl_float(struct tsdl_parser *parser);
const struct ctf_type *lap_tsdl_string(struct tsdl_parser *parser);
void lap_tsdl_enumerators(struct tsdl_parser *parser, struct ctf_type *type);

/* tsdl_types.c */
const struct ctf_type *lap_tsdl_type(struct tsdl_parser *parser);
bool lap_tsdl_type_declaration(struct tsdl_parser *parser); /* False if none starts here. */
void lap_tsdl_leave_scope(struct tsdl_parser *parser, const struct tsdl_name *newest_outside);

#endif
