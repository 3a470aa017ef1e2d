/*
 * The probe language, parsed. docs/probes.md describes it.
 *
 *     alloc_page { node=$zone->numa_node, $order, backtrace } if $order > 2
 *
 * Parsing knows no binary, so names are only text here. Every part keeps its position, for the
 * mistakes that show when it is compiled. All of a script lives until lap_script_free().
 */
#ifndef LAP_PROBE_SCRIPT_SCRIPT_H
#define LAP_PROBE_SCRIPT_SCRIPT_H

#include "base/error.h"
#include "base/parse.h"
#include "base/pool.h"
#include "base/vec.h"
#include "probe/agent/program.h"

enum {
    LAP_PROBE_TERMS = 256, /* In one probe. This bounds the recursion of all that walks them. */
    LAP_SCRIPT_BYTES = 4 << 20,
};

struct lap_position {
    const char *origin;    /* A file, or an option. */
    unsigned line, column; /* From 1. A column is a character of UTF-8. */
};

enum lap_term_kind {
    LAP_TERM_INTEGER,
    LAP_TERM_REAL,
    LAP_TERM_STRING,
    LAP_TERM_WORD,     /* backtrace, an enumerator, a flag of ref() */
    LAP_TERM_VARIABLE, /* $text */
    LAP_TERM_ARGUMENT, /* $integer */
    LAP_TERM_RETURN,
    LAP_TERM_MEMBER, /* left.text or left->text */
    LAP_TERM_INDEX,  /* left[right] */
    LAP_TERM_UNARY,  /* The text is the operator, here and in the next. */
    LAP_TERM_BINARY,
    LAP_TERM_CAST, /* (text)left, with `integer` stars after the type's name. */
    LAP_TERM_CALL, /* text(left, left->next, ...) */
};

struct lap_term {
    enum lap_term_kind kind;
    struct lap_position position;
    const char *text;
    union {
        uint64_t integer;
        double real;
    };
    struct lap_term *left, *right, *next;
};

enum lap_place_kind {
    LAP_PLACE_ENTRY,
    LAP_PLACE_RETURN,
    LAP_PLACE_LINE,
    LAP_PLACE_MARKER,     /* USDT */
    LAP_PLACE_TRACEPOINT, /* Of --extra. */
};

struct lap_probe_field {
    const char *name; /* No two of a probe are alike. */
    const struct lap_term *value;
};

struct lap_probe {
    struct lap_position position;
    const char *source; /* All of it, as it was typed. */
    const char *place;  /* With its module. */
    enum lap_place_kind kind;
    const char *module;   /* A glob; NULL for any. */
    const char *provider; /* A glob, for a marker; NULL for any. */
    const char *name;     /* A glob for functions, markers or events; a source file. */
    unsigned line;
    size_t field_count;
    struct lap_probe_field fields[LAP_PROBE_FIELDS];
    const struct lap_term *condition; /* NULL if there is none. */
};

/* A zeroed one is empty. */
struct lap_script {
    LAP_VEC(const struct lap_probe *) probes;
    struct lap_pool pool;
};

/* Each adds to the script. `origin` is what messages call the text. */
int lap_script_add(struct lap_script *script, const char *origin, struct lap_text text,
                   struct lap_error *err);
int lap_script_add_file(struct lap_script *script, const char *path, struct lap_error *err);

/* One rule of --extra, EVENTS:FIELDS. */
int lap_script_add_extra(struct lap_script *script, const char *origin, struct lap_text rules,
                         struct lap_text rule, struct lap_error *err);

/* Takes the next rule of --extra from *rules. A ';' in a string does not end it. */
struct lap_text lap_script_next_rule(struct lap_text *rules);

void lap_script_free(struct lap_script *script);

#endif
