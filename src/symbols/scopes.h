/* The variables that can be named at an address, and where DWARF says that they are. */
#ifndef LAP_SYMBOLS_SCOPES_H
#define LAP_SYMBOLS_SCOPES_H

#include "base/vec.h"
#include "symbols/symbols.h"

#include <elfutils/libdw.h>

#define LAP_MAX_SCOPES 64

/*
 * The function that was not inlined, and then the blocks and inlined calls inside it, outermost
 * first. To look from an outer function, lower the count.
 */
struct lap_scope {
    size_t count;
    Dwarf_Die dies[LAP_MAX_SCOPES];
};

/* The address is one in the file. False if DWARF has no function there. */
bool lap_scope_at(struct lap_binary *binary, uint64_t address, struct lap_scope *out);

/* The index of the innermost function, inlined or not. */
size_t lap_scope_function(const struct lap_scope *scope);

struct lap_variable {
    const char *name; /* NULL for an unnamed parameter. */
    Dwarf_Die die;
    bool is_parameter;
};

typedef LAP_VEC(struct lap_variable) lap_variable_list;

/*
 * Appends the variables of the innermost function: those of inner blocks first, and each block's in
 * the order of their declarations, with any that were optimised out. False when out of memory.
 */
bool lap_scope_variables(const struct lap_scope *scope, lap_variable_list *out);

/* A DWARF expression. Some operations need the attribute that it came from. */
struct lap_expression {
    Dwarf_Op *ops;
    size_t count;
    Dwarf_Attribute attribute;
    bool is_listed; /* It holds for a range of addresses, and not for the whole function. */
};

/* `name` is DW_AT_location or DW_AT_frame_base. False if there is none for that address. */
bool lap_die_expression(Dwarf_Die *die, unsigned name, uint64_t address,
                        struct lap_expression *out);

/* The next unit's top entry; for a skeleton, its split unit's. Start with *at NULL. */
bool lap_dwarf_next_root(Dwarf *dwarf, Dwarf_CU **at, Dwarf_Die *root);

#endif
