/*
 * The compiler from types to programs. compile.c turns one field into ops, locate.c finds the
 * earlier fields that it depends on, and layout.c arranges whole scopes.
 *
 * The first failure sticks, and nothing that is compiled after it is used.
 */
#ifndef LAP_CTF_COMPILER_H
#define LAP_CTF_COMPILER_H

#include "ctf/layout.h"

/* A type at one of the places where it is used. */
struct ctf_node {
    const char *name;  /* As the metadata spells it. */
    const char *shown; /* As the user sees it; NULL for an element. */
    const struct ctf_type *type;
    uint8_t frame;
    uint32_t slot;
    unsigned roles;
    bool finished;
    struct ctf_node *parent, *last_child, *previous;
};

struct ctf_compiler {
    struct ctf_metadata *metadata;
    struct lap_pool *nodes; /* Must outlast the compiling of every later scope. */
    size_t node_count;
    struct lap_error error; /* Its status is 0 until something fails. */

    enum ctf_scope scope;
    const struct ctf_node *roots[CTF_SCOPE_COUNT];
    uint8_t frame;
    uint32_t slots; /* Taken so far in that frame. */
    unsigned roles;
    bool reads_event_header; /* Some length or selector is there. */
    bool raw_arrays;         /* Arrays of plain integers are read as bytes, for a composite. */

    LAP_VEC(struct ctf_op) ops;
    struct ctf_op run; /* Not yet among the ops. */
    LAP_VEC(struct ctf_number) run_numbers;
};

void lap_ctf_compiler_fail(struct ctf_compiler *compiler, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void *lap_ctf_compiler_need(struct ctf_compiler *compiler, void *allocated); /* Fails on NULL. */

/* A new last child of `parent`, which may be NULL. NULL after a failure. */
struct ctf_node *lap_ctf_add_node(struct ctf_compiler *compiler, struct ctf_node *parent,
                                  const char *name, const struct ctf_type *type, uint32_t slot);

void lap_ctf_align(struct ctf_compiler *compiler, uint32_t alignment);
void lap_ctf_compile_node(struct ctf_compiler *compiler, struct ctf_node *node);

/* Ends the run, adds the op, and gives its index. */
size_t lap_ctf_emit(struct ctf_compiler *compiler, struct ctf_op op);

/* Finds what a node's location names. *type is then that of an integer or a boolean. */
struct ctf_place lap_ctf_locate(struct ctf_compiler *compiler, const struct ctf_node *node,
                                const struct ctf_type **type);

/* The roles of a node: CTF 2 states them, and CTF 1.8 goes by names. */
unsigned lap_ctf_roles(const struct ctf_compiler *compiler, const struct ctf_node *node);

#endif
