/*
 * The parser of CTF 2 metadata, a sequence of JSON fragments (CTF2-SPEC-2.0).
 *
 * The first failure in a fragment sticks, and every getter then gives a harmless default, so
 * callers check only what they dereference.
 */
#ifndef LAP_CTF_CTF2_H
#define LAP_CTF_CTF2_H

#include "ctf/metadata.h"

#include <json-c/json.h>

struct ctf2_parser {
    struct ctf_metadata *metadata;
    struct lap_map aliases; /* Types, by the hash of their name. */
    struct lap_error error; /* Its status is 0 until something fails. */
    size_t fragment;        /* Its number, from 1. */
};

enum ctf2_need {
    CTF2_OPTIONAL,
    CTF2_REQUIRED,
};

void lap_ctf2_fail(struct ctf2_parser *parser, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Zeroed room in the model's pool; NULL after a failure. */
void *lap_ctf2_alloc(struct ctf2_parser *parser, size_t count, size_t size);
#define CTF2_NEW(parser, type, count) ((type *)lap_ctf2_alloc(parser, count, sizeof(type)))
const char *lap_ctf2_keep(struct ctf2_parser *parser, const char *text);

/* An object's property, which must have that type. Each gives NULL or `otherwise` without it. */
json_object *lap_ctf2_get(struct ctf2_parser *parser, json_object *object, const char *key,
                          json_type type, enum ctf2_need need);
const char *lap_ctf2_text(struct ctf2_parser *parser, json_object *object, const char *key,
                          enum ctf2_need need); /* Lives as long as the object. */
uint64_t lap_ctf2_unsigned(struct ctf2_parser *parser, json_object *object, const char *key,
                           enum ctf2_need need, uint64_t otherwise);

/* The field class under that key. */
const struct ctf_type *lap_ctf2_type(struct ctf2_parser *parser, json_object *object,
                                     const char *key, enum ctf2_need need);

#endif
