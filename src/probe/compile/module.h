/*
 * A binary as the probe compiler sees it: its names, which are read when they are first needed.
 * What cannot be read, for want of memory too, is missing, as it is in symbols/. Addresses are
 * those in the file, and all that is returned lives until the module is closed.
 */
#ifndef LAP_PROBE_COMPILE_MODULE_H
#define LAP_PROBE_COMPILE_MODULE_H

#include "arch/arch.h"
#include "symbols/binary.h"
#include "symbols/scopes.h"

struct lap_module_symbol {
    const char *name;
    uint64_t address, size;
    uint8_t type; /* STT_* */
    bool is_global;
    bool is_ambiguous; /* Another local variable has the same name. */
};

/* A function that DWARF describes, or an inlined copy of one. */
struct lap_module_function {
    const char *name; /* With its namespaces and classes. */
    uint64_t entry;
    Dwarf_Die die, outer; /* `outer` is the function that holds the copy, or the same. */
};

/* A global variable, a type or an enumerator. */
struct lap_module_name {
    const char *name;
    Dwarf_Die die, parent;
    struct lap_module_name *next; /* Whose name may have the same last part. */
};

struct lap_module_marker {
    const char *provider, *name, *arguments;
    uint64_t address, semaphore;
};

/* A word that the loader fills in with a symbol's address, or with the addend as an address. */
struct lap_module_slot {
    uint64_t address, addend;
    const char *symbol;
};

typedef LAP_VEC(struct lap_module_symbol) lap_module_symbols;
typedef LAP_VEC(struct lap_module_marker) lap_module_markers;
struct lap_module_names {
    struct lap_module_name *items;
    size_t count, capacity;
    struct lap_map first; /* By a hash of a name's last part. */
};

#define LAP_NAMES_LIKE(entry, names, name)                                                         \
    for (struct lap_module_name * (entry) = lap_module_names_like(names, name); (entry);           \
         (entry) = (entry)->next)

/* The first of those whose names may end like this one, or NULL. */
struct lap_module_name *lap_module_names_like(const struct lap_module_names *names,
                                              const char *name);

struct lap_module_index {
    LAP_VEC(struct lap_module_function) functions;
    struct lap_module_names variables, types, enumerators;
    struct lap_module_names sites; /* What LAP_TRACE and its like declare. They have no names. */
};

struct lap_probe_module {
    struct lap_binary *binary;
    const char *name;
    bool is_program;
    const struct lap_arch_info *arch;
    struct lap_pool pool;

    lap_module_symbols symbols[2]; /* Of its own file; and of that and its debug file. */
    struct lap_map variables;      /* Symbols, by a hash of their names. */
    struct lap_map clones; /* Symbols of functions that the compiler specialised, by address. */
    lap_module_markers markers;
    LAP_VEC(struct lap_module_slot) slots;
    struct lap_module_index index;
    Dwarf_CFI *eh_frame;
    bool has_symbols[2], has_markers, has_slots, has_index;
};

/* The program or library at a path, with its debug file. NULL if there is none. */
struct lap_binary *lap_probe_binary_at(struct lap_symbols *symbols, const char *path);

/* The binary must have its code, and outlive the module. */
struct lap_probe_module lap_probe_module_open(struct lap_binary *binary, const char *name,
                                              bool is_program);
void lap_probe_module_close(struct lap_probe_module *module);

/* Its functions and variables; with `all`, those of its debug file too. */
const lap_module_symbols *lap_module_get_symbols(struct lap_probe_module *module, bool all);
const lap_module_markers *lap_module_get_markers(struct lap_probe_module *module);
const struct lap_module_index *lap_module_get_index(struct lap_probe_module *module);

/* The variable with that symbol, a global one before others; NULL if there is none. */
const struct lap_module_symbol *lap_module_variable(struct lap_probe_module *module,
                                                    const char *name);

/* The symbol, such as parse.isra.0, if the function is a specialised copy; else NULL. */
const char *lap_module_clone_at(struct lap_probe_module *module, uint64_t address);

/* Where the module's code looks for the address of a symbol; 0 if it does not. */
uint64_t lap_module_slot_of(struct lap_probe_module *module, const char *symbol);

/* The string that the pointer at an address will point to; NULL if it is not known. */
const char *lap_module_string_at(struct lap_probe_module *module, uint64_t pointer);

/* Whether it uses a symbol that matches the glob and that another module defines. */
bool lap_module_imports(struct lap_probe_module *module, const char *glob);

/* How the canonical frame address is found at an address. False if that is not known. */
bool lap_module_frame_rule(struct lap_probe_module *module, uint64_t address,
                           struct lap_expression *out);

/* How far its thread-local variables lie from the thread pointer. Only the program's are known. */
bool lap_module_tls_offset(struct lap_probe_module *module, uint64_t *out);

/* The file that declares an entry; NULL if it is not known. */
const char *lap_die_file(Dwarf_Die *die);

/* Whether `name`, or what follows any "::" in it, is `wanted`. */
bool lap_name_ends_with(const char *name, const char *wanted);

#endif
