#include "symbols/scopes.h"

#include "symbols/binary.h"

#include <dwarf.h>

/* Adds the child that covers the address. A block with no addresses may still hold one that does.
 */
static bool enter(struct lap_scope *scope, uint64_t address)
{
    size_t count = scope->count;
    Dwarf_Die die;

    if (count == LAP_MAX_SCOPES || dwarf_child(&scope->dies[count - 1], &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);

        if (tag != DW_TAG_lexical_block && tag != DW_TAG_inlined_subroutine)
            continue;
        scope->dies[scope->count++] = die;
        if (dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges)
                ? dwarf_haspc(&die, address) > 0
                : enter(scope, address))
            return true;
        scope->count = count;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

bool lap_scope_at(struct lap_binary *binary, uint64_t address, struct lap_scope *out)
{
    out->count = lap_binary_function_at(binary, address, &out->dies[0]);
    while (out->count && enter(out, address))
        ;
    return out->count != 0;
}

size_t lap_scope_function(const struct lap_scope *scope)
{
    for (size_t i = scope->count; i-- > 1;)
        if (dwarf_tag((Dwarf_Die *)&scope->dies[i]) != DW_TAG_lexical_block)
            return i;
    return 0;
}

static bool origin_of(Dwarf_Die *die, Dwarf_Die *out)
{
    Dwarf_Attribute attribute;

    return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), out) != NULL;
}

/* Puts a copy's variable in place of the one that it is a copy of, if that is listed. */
static bool replace_origin(lap_variable_list *list, size_t first, Dwarf_Die *copy)
{
    Dwarf_Die origin;

    if (!origin_of(copy, &origin))
        return false;
    for (size_t i = first; i < list->count; i++) {
        if (list->items[i].die.addr == origin.addr) {
            list->items[i].die = *copy;
            return true;
        }
    }
    return false;
}

/* gcc puts the copies of an inlined function's variables in a block of their own. */
static bool has_copy(lap_variable_list *list, size_t end, const Dwarf_Die *variable)
{
    Dwarf_Die origin;

    for (size_t i = 0; i < end; i++)
        if (origin_of(&list->items[i].die, &origin) && origin.addr == variable->addr)
            return true;
    return false;
}

static bool add_children(Dwarf_Die *parent, size_t first, bool in_pack, lap_variable_list *out)
{
    Dwarf_Die die;

    if (dwarf_child(parent, &die) != 0)
        return true;
    do {
        int tag = dwarf_tag(&die);
        bool is_parameter = tag == DW_TAG_formal_parameter;

        if (tag == DW_TAG_GNU_formal_parameter_pack && !in_pack &&
            !add_children(&die, first, true, out))
            return false;
        if (!is_parameter && (tag != DW_TAG_variable || dwarf_hasattr(&die, DW_AT_declaration)))
            continue;

        struct lap_variable variable = {lap_die_string(&die, DW_AT_name), die, is_parameter};
        if (!has_copy(out, first, &die) && !replace_origin(out, first, &die) &&
            !LAP_VEC_PUSH(out, variable))
            return false;
    } while (dwarf_siblingof(&die, &die) == 0);
    return true;
}

/* An inlined or cloned copy may leave variables out or reorder them, so its origin comes first. */
bool lap_scope_variables(const struct lap_scope *scope, lap_variable_list *out)
{
    for (size_t i = scope->count, function = lap_scope_function(scope); i-- > function;) {
        Dwarf_Die die = scope->dies[i], origin;
        size_t first = out->count;

        if ((origin_of(&die, &origin) && !add_children(&origin, first, false, out)) ||
            !add_children(&die, first, false, out))
            return false;
    }
    return true;
}

bool lap_die_expression(Dwarf_Die *die, unsigned name, uint64_t address, struct lap_expression *out)
{
    Dwarf_Addr base, start, end;

    /* A static variable's location is in the origin alone. */
    if (!dwarf_attr_integrate(die, name, &out->attribute))
        return false;
    for (ptrdiff_t at = 0; (at = dwarf_getlocations(&out->attribute, at, &base, &start, &end,
                                                    &out->ops, &out->count)) > 0;) {
        out->is_listed = start != 0 || end != (Dwarf_Addr)-1;
        if (address >= start && address < end)
            return out->count != 0;
    }
    return false;
}

bool lap_dwarf_next_root(Dwarf *dwarf, Dwarf_CU **at, Dwarf_Die *root)
{
    Dwarf_Die unit, split;
    uint8_t type;

    while (dwarf && dwarf_get_units(dwarf, *at, at, NULL, &type, &unit, &split) == 0) {
        *root = type == DW_UT_skeleton ? split : unit;
        if (root->addr)
            return true;
    }
    return false;
}
