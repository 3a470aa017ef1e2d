#include "probe/compile/types.h"

#include "base/macros.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_NESTING = 16,
    MAX_MEMBERS = 1 << 16, /* That one search looks at. */
};

/* A file that only declares a struct leaves its members to another. */
static void complete(struct lap_probe_module *module, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die);
    Dwarf_Die found = {0};

    if (!name || !dwarf_hasattr(die, DW_AT_declaration))
        return;
    LAP_NAMES_LIKE (type, &lap_module_get_index(module)->types, name) {
        if (dwarf_tag(&type->die) == DW_TAG_typedef || !lap_name_ends_with(type->name, name))
            continue;
        if (!found.addr)
            found = type->die;
        else if (dwarf_bytesize(&found) != dwarf_bytesize(&type->die))
            return; /* Two types share the name. */
    }
    if (found.addr)
        *die = found;
}

static void describe_number(Dwarf_Die *die, struct lap_probe_type *type)
{
    uint64_t encoding = lap_die_number(die, DW_AT_encoding, DW_ATE_unsigned);
    bool fits = type->size && type->size <= 8 && !(type->size & (type->size - 1)) &&
                lap_die_number(die, DW_AT_endianity, 0) != DW_END_big;

    type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    if (!fits || encoding == DW_ATE_complex_float || encoding == DW_ATE_decimal_float)
        type->sort = LAP_SORT_OTHER;
    else if (encoding == DW_ATE_float)
        type->sort = type->size >= sizeof(float) ? LAP_SORT_FLOAT : LAP_SORT_OTHER;
    else
        type->sort = encoding == DW_ATE_boolean ? LAP_SORT_BOOLEAN : LAP_SORT_INTEGER;
}

/* The size of an array, less its first `skipped` dimensions; 0 if that is unknown. */
static uint64_t array_size(Dwarf_Die *array, unsigned skipped, unsigned *dimensions)
{
    Dwarf_Die element, range;
    Dwarf_Word size = 0;

    *dimensions = 0;
    if (!lap_die_type(array, &element) || dwarf_aggregate_size(&element, &size) != 0)
        size = 0;
    for (int end = dwarf_child(array, &range); !end; end = dwarf_siblingof(&range, &range))
        if ((*dimensions)++ >= skipped)
            size *= lap_die_number(&range, DW_AT_count,
                                   lap_die_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
    return size;
}

struct lap_probe_type lap_type_from(struct lap_probe_module *module, Dwarf_Die *die)
{
    struct lap_probe_type type = {.written = *die};
    Dwarf_Attribute attribute;
    Dwarf_Die underlying;
    unsigned dimensions;

    if (dwarf_peel_type(die, &type.die) != 0)
        return (struct lap_probe_type){LAP_SORT_VOID};
    if (dwarf_attr(&type.die, DW_AT_signature, &attribute))
        dwarf_formref_die(&attribute, &type.die);
    complete(module, &type.die);
    type.size = lap_die_number(&type.die, DW_AT_byte_size, 0);
    switch (dwarf_tag(&type.die)) {
    case DW_TAG_base_type:
        describe_number(&type.die, &type);
        break;
    case DW_TAG_enumeration_type:
        describe_number(lap_die_type(&type.die, &underlying) ? &underlying : &type.die, &type);
        break;
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        type.is_reference = true;
        /* Fall through. */
    case DW_TAG_pointer_type:
        type.sort = LAP_SORT_POINTER;
        type.size = sizeof(uint64_t);
        break;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        type.sort = LAP_SORT_RECORD;
        break;
    case DW_TAG_array_type:
        type.sort = LAP_SORT_ARRAY;
        type.size = array_size(&type.die, 0, &dimensions);
        break;
    default:
        type.sort = LAP_SORT_OTHER;
    }
    return type;
}

struct lap_probe_type lap_type_of(struct lap_probe_module *module, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;

    if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &type))
        return (struct lap_probe_type){LAP_SORT_VOID};
    return lap_type_from(module, &type);
}

struct lap_probe_type lap_type_pointer_to(struct lap_probe_module *module,
                                          struct lap_probe_type target)
{
    struct lap_probe_type *copy = LAP_POOL_NEW(&module->pool, struct lap_probe_type, 1);

    if (copy)
        *copy = target;
    return (struct lap_probe_type){LAP_SORT_POINTER, sizeof(uint64_t), .target = copy};
}

struct lap_probe_type lap_type_target(struct lap_probe_module *module,
                                      const struct lap_probe_type *type)
{
    struct lap_probe_type row = *type;
    unsigned dimensions = 0;

    if (!row.die.addr)
        return type->target ? *type->target : (struct lap_probe_type){LAP_SORT_VOID};
    if (row.sort == LAP_SORT_ARRAY)
        row.size = array_size(&row.die, ++row.dimension, &dimensions);
    return row.dimension < dimensions ? row : lap_type_of(module, &row.die);
}

/* C's own types, in any order of their words, and short names such as u32 and uint32_t. */
static bool find_built_in(const char *name, struct lap_probe_type *out)
{
    static const struct {
        const char *names;
        enum lap_sort sort;
        uint8_t size;
        bool is_signed;
    } types[] = {
        {"int", LAP_SORT_INTEGER, 4, true},
        {"i8 s8 int8_t char", LAP_SORT_INTEGER, 1, true},
        {"i16 s16 int16_t short", LAP_SORT_INTEGER, 2, true},
        {"i32 s32 int32_t", LAP_SORT_INTEGER, 4, true},
        {"i64 s64 int64_t long ssize_t intptr_t", LAP_SORT_INTEGER, 8, true},
        {"u8 uint8_t", LAP_SORT_INTEGER, 1},
        {"u16 uint16_t", LAP_SORT_INTEGER, 2},
        {"u32 uint32_t", LAP_SORT_INTEGER, 4},
        {"u64 uint64_t size_t uintptr_t", LAP_SORT_INTEGER, 8},
        {"bool _Bool", LAP_SORT_BOOLEAN, 1},
        {"f32 float", LAP_SORT_FLOAT, 4},
        {"f64 double", LAP_SORT_FLOAT, 8},
        {"ptr", LAP_SORT_POINTER, 8},
        {"void", LAP_SORT_VOID},
    };
    bool is_unsigned = false;
    size_t chosen = 0;

    for (struct lap_text words = lap_text_of(name); words.size;) {
        struct lap_text word = lap_text_split(&words, " ");
        bool known = lap_text_is(word, "unsigned") || lap_text_is(word, "signed");

        is_unsigned |= lap_text_is(word, "unsigned");
        for (size_t i = 0; i < LAP_COUNT(types); i++) {
            for (struct lap_text names = lap_text_of(types[i].names); names.size;) {
                struct lap_text other = lap_text_split(&names, " ");

                if (other.size == word.size && memcmp(other.start, word.start, word.size) == 0) {
                    chosen = LAP_MAX(chosen, i);
                    known = true;
                }
            }
        }
        if (!known)
            return false;
    }
    *out = (struct lap_probe_type){types[chosen].sort, types[chosen].size,
                                   types[chosen].is_signed && !is_unsigned};
    return true;
}

bool lap_type_named(struct lap_probe_module *module, const char *name, struct lap_probe_type *out,
                    struct lap_nearest *nearest)
{
    const char *space = strrchr(name, ' '), *last = space ? space + 1 : name;

    if (find_built_in(name, out))
        return true;
    nearest->wanted = last;
    LAP_NAMES_LIKE (type, &lap_module_get_index(module)->types, last) {
        if (lap_name_ends_with(type->name, last) &&
            !(space && dwarf_tag(&type->die) == DW_TAG_typedef)) {
            *out = lap_type_from(module, &type->die);
            return true;
        }
    }
    LAP_VEC_FOR (type, &lap_module_get_index(module)->types)
        lap_nearest_offer(nearest, type->name);
    return false;
}

static const char *name_of(struct lap_pool *pool, Dwarf_Die *die, unsigned depth)
{
    const char *name = dwarf_diename(die), *inner = "void", *whole;
    Dwarf_Attribute attribute;
    Dwarf_Die next;

    if (!name && depth < MAX_NESTING &&
        dwarf_formref_die(dwarf_attr(die, DW_AT_type, &attribute), &next))
        inner = name_of(pool, &next, depth + 1);
    switch (dwarf_tag(die)) {
    case DW_TAG_structure_type:
        whole = lap_pool_format(pool, "struct %s", name ? name : "{...}");
        break;
    case DW_TAG_union_type:
        whole = lap_pool_format(pool, "union %s", name ? name : "{...}");
        break;
    case DW_TAG_enumeration_type:
        whole = lap_pool_format(pool, "enum %s", name ? name : "{...}");
        break;
    case DW_TAG_pointer_type:
        whole = name ? name : lap_pool_format(pool, "%s%s", inner, strchr(inner, '*') ? "*" : " *");
        break;
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        whole = lap_pool_format(pool, "%s &", inner);
        break;
    case DW_TAG_array_type:
        whole = lap_pool_format(pool, "%s[]", inner);
        break;
    case DW_TAG_subroutine_type:
        whole = lap_pool_format(pool, "%s()", inner);
        break;
    default:
        whole = name ? name : inner;
    }
    return whole ? whole : "?";
}

const char *lap_type_name(struct lap_probe_module *module, const struct lap_probe_type *type)
{
    static const char *const sorts[] = {
        "void",      "an integer", "bool",     "a floating-point number",
        "a pointer", "a struct",   "an array", "of an unknown type"};
    Dwarf_Die written = type->written;

    return written.addr ? name_of(&module->pool, &written, 0) : sorts[type->sort];
}

bool lap_type_is_character(const struct lap_probe_type *type)
{
    Dwarf_Die die = type->die;

    return type->sort == LAP_SORT_INTEGER && type->size == 1 &&
           (!die.addr || dwarf_tag(&die) == DW_TAG_base_type);
}

uint64_t lap_type_extend(const struct lap_probe_type *type, uint64_t bits)
{
    unsigned unused = type->size - 1 < 8 ? 64 - 8 * (unsigned)type->size : 0;

    return type->is_signed ? (uint64_t)((int64_t)(bits << unused) >> unused)
                           : bits << unused >> unused;
}

bool lap_die_constant(Dwarf_Die *die, const struct lap_probe_type *type, uint64_t *out)
{
    Dwarf_Attribute attribute;

    if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_const_value, &attribute), out) != 0)
        return false;
    *out = lap_type_extend(type, *out);
    return true;
}

const char *lap_type_enumerators(struct lap_probe_module *module, const struct lap_probe_type *type,
                                 size_t limit)
{
    Dwarf_Die die = type->die, enumerator;
    size_t size = 0;
    uint64_t value;

    if (!die.addr || dwarf_tag(&die) != DW_TAG_enumeration_type)
        return "";

    LAP_AUTO_FREE char *text = malloc(limit + 1);
    for (int end = dwarf_child(&die, &enumerator); text && !end;
         end = dwarf_siblingof(&enumerator, &enumerator)) {
        const char *name = dwarf_diename(&enumerator);

        if (!name || strpbrk(name, ",=") || !lap_die_constant(&enumerator, type, &value))
            continue;

        size_t added = (size_t)snprintf(text + size, limit + 1 - size,
                                        type->is_signed ? "%s%s=%" PRId64 : "%s%s=%" PRIu64,
                                        size ? "," : "", name, value);
        if (added > limit - size)
            break;
        size += added;
    }

    const char *kept = size ? lap_pool_copy(&module->pool, text, size) : NULL;
    return kept ? kept : "";
}

struct member_search {
    struct lap_probe_module *module;
    const char *name;
    struct lap_nearest *nearest;
    unsigned budget;
};

/* A class's own members hide those of its bases, so it is searched twice. */
static bool find_member(struct member_search *search, Dwarf_Die record, unsigned depth,
                        struct lap_record_member *out)
{
    Dwarf_Die die, type = {0};

    for (int pass = 0; pass < 2 && depth < MAX_NESTING; pass++) {
        for (int end = dwarf_child(&record, &die); !end && search->budget;
             end = dwarf_siblingof(&die, &die), search->budget -= search->budget != 0) {
            const char *name = dwarf_diename(&die);
            uint64_t first_bit = 0, bits = 0;

            if (dwarf_tag(&die) != (pass ? DW_TAG_inheritance : DW_TAG_member) ||
                dwarf_hasattr(&die, DW_AT_declaration) || !lap_die_type(&die, &type))
                continue;
            if (name && strcmp(name, search->name) != 0) {
                lap_nearest_offer(search->nearest, name);
                continue;
            }

            bool is_fixed = lap_die_member_place(&die, &type, &first_bit, &bits);
            if (name) {
                *out = (struct lap_record_member){die, first_bit, bits, !is_fixed};
                return true;
            }
            complete(search->module, &type);
            if (find_member(search, type, depth + 1, out)) {
                out->first_bit += first_bit;
                out->is_virtual |= !is_fixed;
                return true;
            }
        }
    }
    return false;
}

bool lap_type_member(struct lap_probe_module *module, const struct lap_probe_type *record,
                     const char *name, struct lap_record_member *out, struct lap_nearest *nearest)
{
    struct member_search search = {module, name, nearest, MAX_MEMBERS};

    return record->sort == LAP_SORT_RECORD && find_member(&search, record->die, 0, out);
}
