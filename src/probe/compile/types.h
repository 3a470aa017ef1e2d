/* The types of a probe's values: from DWARF, or made by a cast or an operator. */
#ifndef LAP_PROBE_COMPILE_TYPES_H
#define LAP_PROBE_COMPILE_TYPES_H

#include "probe/compile/module.h"
#include "probe/script/mistake.h"

enum lap_sort {
    LAP_SORT_VOID,
    LAP_SORT_INTEGER, /* An enumeration too. */
    LAP_SORT_BOOLEAN,
    LAP_SORT_FLOAT,
    LAP_SORT_POINTER,
    LAP_SORT_RECORD, /* A struct, class or union. */
    LAP_SORT_ARRAY,
    LAP_SORT_OTHER, /* Such as long double and __int128, which no field can hold. */
};

struct lap_probe_type {
    enum lap_sort sort;
    uint64_t size; /* 0 if unknown. */
    bool is_signed;
    bool is_reference;  /* A pointer that C++ follows by itself. */
    Dwarf_Die die;      /* Without typedefs and qualifiers. Zeroed if it is not from DWARF. */
    Dwarf_Die written;  /* With them. */
    unsigned dimension; /* How many of an array's subscripts are used up. */
    const struct lap_probe_type *target; /* Of a pointer that is not from DWARF; NULL for void. */
};

static inline struct lap_probe_type lap_type_integer(uint64_t size, bool is_signed)
{
    return (struct lap_probe_type){LAP_SORT_INTEGER, size, is_signed};
}

static inline bool lap_type_is_whole(const struct lap_probe_type *type)
{
    return type->sort == LAP_SORT_INTEGER || type->sort == LAP_SORT_BOOLEAN;
}

static inline bool lap_type_is_scalar(const struct lap_probe_type *type)
{
    return type->sort >= LAP_SORT_INTEGER && type->sort <= LAP_SORT_POINTER;
}

/* The type that a type's entry describes; the type of a variable, a member or a result. */
struct lap_probe_type lap_type_from(struct lap_probe_module *module, Dwarf_Die *die);
struct lap_probe_type lap_type_of(struct lap_probe_module *module, Dwarf_Die *die);

struct lap_probe_type lap_type_pointer_to(struct lap_probe_module *module,
                                          struct lap_probe_type target);

/* What a pointer points to, or an array's element. */
struct lap_probe_type lap_type_target(struct lap_probe_module *module,
                                      const struct lap_probe_type *type);

/* "int", "u32", "struct conn", "conn_t". Other names go to `nearest`. */
bool lap_type_named(struct lap_probe_module *module, const char *name, struct lap_probe_type *out,
                    struct lap_nearest *nearest);

/* As source code spells it. */
const char *lap_type_name(struct lap_probe_module *module, const struct lap_probe_type *type);

/* Whether it is char, signed char or unsigned char. */
bool lap_type_is_character(const struct lap_probe_type *type);

/* An enumeration's "IDLE=0,BUSY=1", as far as `limit` bytes hold; else "". */
const char *lap_type_enumerators(struct lap_probe_module *module, const struct lap_probe_type *type,
                                 size_t limit);

struct lap_record_member {
    Dwarf_Die die;
    uint64_t first_bit, bits; /* As from lap_die_member_place(). */
    bool is_virtual;          /* It is in a virtual base class, whose place is not fixed. */
};

/* Looks in anonymous members and base classes too. Other names go to `nearest`. */
bool lap_type_member(struct lap_probe_module *module, const struct lap_probe_type *record,
                     const char *name, struct lap_record_member *out, struct lap_nearest *nearest);

/* Of an integer, the value that has these low bits. */
uint64_t lap_type_extend(const struct lap_probe_type *type, uint64_t bits);

/* An entry's DW_AT_const_value, as a number of that type. */
bool lap_die_constant(Dwarf_Die *die, const struct lap_probe_type *type, uint64_t *out);

#endif
