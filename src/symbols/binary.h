/*
 * What this folder's files share. A binary's parts are loaded on first use, and one that cannot be
 * loaded, for want of memory too, is simply missing: the answer is then "unknown".
 */
#ifndef LAP_SYMBOLS_BINARY_H
#define LAP_SYMBOLS_BINARY_H

#include "base/map.h"
#include "base/pool.h"
#include "symbols/elf_file.h"
#include "symbols/lines.h"
#include "symbols/symbols.h"

#include <elfutils/libdw.h>

#define LAP_MAX_BUILD_ID 64

struct lap_symbols {
    struct lap_symbol_paths paths; /* Copied into the pool. */
    struct lap_map binaries;       /* By a hash of the build-id, or of the path without one. */
    struct lap_map requests;       /* By a hash of both: what lap_symbols_find() answered. */
    struct lap_map folder_index;   /* The paths under debug_dirs, by a hash of the build-id. */
    bool folders_indexed;
    struct lap_debuginfod *debuginfod;
    struct lap_pool pool;
};

/* A compilation unit, whose functions are indexed when an address first falls into it. */
struct lap_unit {
    Dwarf_Die die;
    bool indexed;
    LAP_VEC(Dwarf_Die) functions;
    lap_ranges ranges;
    struct lap_line_table lines;
};

struct lap_binary {
    struct lap_symbols *symbols;
    const char *wanted_path;
    const uint8_t *build_id;
    size_t build_id_size;

    struct lap_elf *code;
    struct lap_elf *debug;  /* May be the same as `code`. */
    struct lap_elf *shared; /* DWARF that dwz moved out of several debug files. */
    struct lap_elf *mini;   /* MiniDebugInfo: the symbols that stripping left, compressed. */
    bool debug_searched;

    Dwarf *dwarf, *shared_dwarf;
    bool dwarf_opened;
    const char *dwarf_problem;

    Dwarf_CFI *eh_frame;
    bool eh_frame_opened;
    struct lap_map frames; /* Dwarf_Frame by address. */

    struct lap_symbol_table table;
    bool table_read;

    LAP_VEC(struct lap_unit) units;
    lap_ranges unit_ranges;
    bool units_indexed;
    struct lap_map answers; /* Of lap_binary_locate(), by address. */
    struct lap_map tail_calls;
    struct lap_map types; /* Of lap_binary_find_type(), by a hash of the name and size. */
};

struct lap_c_type {
    Dwarf_Die die;
    uint64_t layout; /* A hash. */
};

/* search.c: each fills in what it finds, and may find the other part on the way. */
void lap_search_code(struct lap_binary *binary, const char *path);
void lap_search_debug(struct lap_binary *binary);
struct lap_elf *lap_search_shared(struct lap_binary *binary, const char *path,
                                  const uint8_t *build_id, size_t build_id_size);
void lap_debuginfod_close(struct lap_debuginfod *debuginfod);

/* symbols.c */
Dwarf *lap_binary_dwarf(struct lap_binary *binary);
const char *lap_binary_function_symbol(struct lap_binary *binary, uint64_t address, uint64_t *start,
                                       bool *mangled);

/* The address of the one function with that symbol, or 0. */
uint64_t lap_binary_function_named(struct lap_binary *binary, const char *name);

/* locate.c */
bool lap_binary_function_at(struct lap_binary *binary, uint64_t address, Dwarf_Die *out);
const char *lap_die_string(Dwarf_Die *die, unsigned name); /* Also from its declaration. */

/*
 * tail_calls.c. The call site that returns to an address, if it is certain that this call itself
 * entered the function at `callee`, with no jump in between.
 */
bool lap_binary_direct_call(struct lap_binary *binary, uint64_t return_address, uint64_t callee,
                            Dwarf_Die *site);

/* types.c. Types come without their typedefs and qualifiers; false for void or bad DWARF. */
bool lap_die_type(Dwarf_Die *die, Dwarf_Die *out);
uint64_t lap_die_number(Dwarf_Die *die, unsigned name, uint64_t absent);

/*
 * Where a member of that type starts in its record, and its width if it is a bit field, else 0.
 * False if only running code could tell, as for a virtual base.
 */
bool lap_die_member_place(Dwarf_Die *member, Dwarf_Die *type, uint64_t *first_bit, uint64_t *bits);

/* demangle.c: C++ and Rust, without parameter lists. NULL if the name is not mangled. */
const char *lap_demangle(struct lap_pool *pool, const char *name);

#endif
