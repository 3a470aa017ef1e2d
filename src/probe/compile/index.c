/* One walk over a module's DWARF, which lists all that a probe can name. */
#include "probe/compile/module.h"

#include <dwarf.h>

enum {
    MAX_NESTING = 128
};

struct walk {
    struct lap_probe_module *module;
    struct lap_map prefixes; /* "space::Class::", by the address of an entry declared there. */
    bool is_shared;
};

struct surroundings {
    const char *prefix;
    Dwarf_Die outer, function; /* Zeroed outside any function. */
    unsigned depth;
};

/* A definition or a copy refers to the entry that stands in the namespace or class. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die next;

    for (int i = 0; i < 8 && (dwarf_attr(&die, DW_AT_abstract_origin, &attribute) ||
                              dwarf_attr(&die, DW_AT_specification, &attribute));
         i++)
        if (dwarf_formref_die(&attribute, &next))
            die = next;
    return die;
}

static uint64_t entry_of(Dwarf_Die *die)
{
    Dwarf_Addr entry, base, end;

    if (dwarf_entrypc(die, &entry) == 0 || dwarf_ranges(die, 0, &base, &entry, &end) > 0)
        return entry;
    return 0;
}

/* gcc splits the rest of a function from its first test, and may then inline that rest again. */
static bool is_own_remainder(Dwarf_Die *copy, Dwarf_Die *caller)
{
    Dwarf_Attribute attribute;
    int line = 0, column = 0;

    if (declaration_of(*copy).addr != declaration_of(*caller).addr)
        return false;
    dwarf_decl_line(caller, &line);
    dwarf_decl_column(caller, &column);
    return !dwarf_attr(copy, DW_AT_call_line, &attribute) ||
           (lap_die_number(copy, DW_AT_call_line, 0) == (uint64_t)line &&
            lap_die_number(copy, DW_AT_call_column, 0) == (uint64_t)column);
}

static void add_function(struct walk *walk, Dwarf_Die *die, struct surroundings *around)
{
    bool inlined = dwarf_tag(die) == DW_TAG_inlined_subroutine;
    struct lap_module_function function = {NULL, entry_of(die), *die,
                                           inlined ? around->outer : *die};

    /* Linkers move the code that they discard to near 0. */
    if (function.entry >= walk->module->binary->debug->code_start && function.outer.addr &&
        !walk->is_shared && lap_binary_is_code(walk->module->binary, function.entry) &&
        !(inlined && is_own_remainder(die, &around->function)))
        (void)LAP_VEC_PUSH(&walk->module->index.functions, function);
    around->outer = function.outer;
    around->function = *die;
}

static void add_name(struct walk *walk, struct lap_module_names *names, Dwarf_Die *die,
                     Dwarf_Die *parent)
{
    if (!walk->is_shared || names != &walk->module->index.variables)
        (void)LAP_VEC_PUSH(names, (struct lap_module_name){NULL, *die, *parent});
}

static bool is_call_site(Dwarf_Die *variable)
{
    const char *name =
        dwarf_hasattr(variable, DW_AT_location) ? lap_die_string(variable, DW_AT_name) : NULL;

    return name && strcmp(name, "lap_this_site_") == 0;
}

static void enter_scope(struct walk *walk, Dwarf_Die *die, struct surroundings *around)
{
    const char *name = dwarf_diename(die);

    if (name && dwarf_haschildren(die) > 0)
        around->prefix = lap_pool_format(&walk->module->pool,
                                         "%s%s::", around->prefix ? around->prefix : "", name);
}

static void visit(struct walk *walk, Dwarf_Die *parent, struct surroundings around)
{
    struct lap_module_index *index = &walk->module->index;
    Dwarf_Die die;

    if (++around.depth > MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        struct surroundings inside = around;
        bool holds_more = false;

        switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram:
        case DW_TAG_inlined_subroutine:
            holds_more = !dwarf_hasattr(&die, DW_AT_declaration);
            inside.prefix = NULL;
            if (holds_more)
                add_function(walk, &die, &inside);
            break;
        case DW_TAG_lexical_block:
            holds_more = true;
            break;
        case DW_TAG_variable:
            if (!around.function.addr)
                add_name(walk, &index->variables, &die, parent);
            else if (is_call_site(&die))
                add_name(walk, &index->sites, &die, parent);
            break;
        case DW_TAG_member: /* Before DWARF 5, that is what declares a static member. */
            if (!dwarf_hasattr(&die, DW_AT_declaration))
                continue;
            add_name(walk, &index->variables, &die, parent);
            break;
        case DW_TAG_enumerator:
            add_name(walk, &index->enumerators, &die, parent);
            break;
        case DW_TAG_structure_type:
        case DW_TAG_class_type:
        case DW_TAG_union_type:
        case DW_TAG_enumeration_type:
        case DW_TAG_typedef:
            if (!dwarf_hasattr(&die, DW_AT_declaration) && dwarf_hasattr(&die, DW_AT_name))
                add_name(walk, &index->types, &die, parent);
            /* Fall through. */
        case DW_TAG_namespace:
        case DW_TAG_module:
            holds_more = true;
            if (dwarf_tag(&die) != DW_TAG_enumeration_type || dwarf_hasattr(&die, DW_AT_enum_class))
                enter_scope(walk, &die, &inside);
            break;
        default:
            continue;
        }
        if (around.prefix)
            lap_map_put(&walk->prefixes, (uintptr_t)die.addr, (void *)around.prefix);
        if (holds_more)
            visit(walk, &die, inside);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void visit_units(struct walk *walk, Dwarf *dwarf)
{
    Dwarf_Die root;

    for (Dwarf_CU *at = NULL; lap_dwarf_next_root(dwarf, &at, &root);)
        visit(walk, &root, (struct surroundings){0});
}

/* Never NULL. It can be known only after the walk, since a declaration may come later. */
static const char *qualified_name(struct walk *walk, Dwarf_Die *die)
{
    const char *name = lap_die_string(die, DW_AT_name);
    const char *prefix = lap_map_get(&walk->prefixes, (uintptr_t)declaration_of(*die).addr);

    if (name && prefix)
        name = lap_pool_format(&walk->module->pool, "%s%s", prefix, name);
    return name ? name : "";
}

static uint64_t key_of(const char *name)
{
    const char *last = strrchr(name, ':') ? strrchr(name, ':') + 1 : name;

    return lap_hash(last, strlen(last), 0);
}

struct lap_module_name *lap_module_names_like(const struct lap_module_names *names,
                                              const char *name)
{
    return lap_map_get(&names->first, key_of(name));
}

static void name_all(struct walk *walk, struct lap_module_names *names)
{
    for (size_t i = names->count; i-- > 0;) {
        struct lap_module_name *entry = &names->items[i];

        entry->name = qualified_name(walk, &entry->die);
        entry->next = lap_module_names_like(names, entry->name);
        lap_map_put(&names->first, key_of(entry->name), entry);
    }
}

const struct lap_module_index *lap_module_get_index(struct lap_probe_module *module)
{
    struct lap_module_index *index = &module->index;
    struct walk walk = {module};

    if (module->has_index)
        return index;
    module->has_index = true;
    visit_units(&walk, lap_binary_dwarf(module->binary));
    /* What dwz moved out is shared with other programs, whose variables are not this one's. */
    walk.is_shared = true;
    visit_units(&walk, module->binary->shared_dwarf);
    LAP_VEC_FOR (function, &index->functions)
        function->name = qualified_name(&walk, &function->die);
    name_all(&walk, &index->variables);
    name_all(&walk, &index->types);
    name_all(&walk, &index->enumerators);
    lap_map_free(&walk.prefixes);
    return index;
}
