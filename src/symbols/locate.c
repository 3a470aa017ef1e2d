/*
 * From an address to its functions, files and lines. The indexes are our own, because clang writes
 * no .debug_aranges and libdw's scope search walks a whole unit for every address.
 */
#include "symbols/binary.h"

#include "base/macros.h"

#include <dwarf.h>

enum {
    MAX_NESTING = 128, /* Of DWARF entries, so that a bad file cannot exhaust the stack. */
    MAX_INLINED = 64,
};

struct answer {
    size_t count;
    struct lap_location locations[];
};

static void add_ranges(const struct lap_binary *binary, lap_ranges *ranges, Dwarf_Die *die,
                       size_t item)
{
    Dwarf_Addr base, start, end;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start >= binary->debug->code_start) /* Linkers move what they discard to near 0. */
            lap_ranges_add(ranges, start, end, item, 0);
}

static void index_units(struct lap_binary *binary, Dwarf *dwarf)
{
    struct lap_unit unit = {0};
    Dwarf_CU *at = NULL;
    uint8_t type;

    binary->units_indexed = true;
    while (dwarf_get_units(dwarf, at, &at, NULL, &type, &unit.die, NULL) == 0)
        if ((type == DW_UT_compile || type == DW_UT_skeleton) && LAP_VEC_PUSH(&binary->units, unit))
            add_ranges(binary, &binary->unit_ranges, &unit.die, binary->units.count - 1);
    lap_ranges_sort(&binary->unit_ranges);
}

static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type ||
           tag == DW_TAG_class_type || tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
}

static void index_functions(const struct lap_binary *binary, struct lap_unit *unit,
                            Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die die;

    if (depth > MAX_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_subprogram &&
            (dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges)) &&
            LAP_VEC_PUSH(&unit->functions, die))
            add_ranges(binary, &unit->ranges, &die, unit->functions.count - 1);
        if (may_hold_functions(tag))
            index_functions(binary, unit, &die, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static struct lap_unit *unit_at(struct lap_binary *binary, uint64_t address)
{
    Dwarf *dwarf = lap_binary_dwarf(binary);

    if (dwarf && !binary->units_indexed)
        index_units(binary, dwarf);

    const struct lap_address_range *range = lap_ranges_find(&binary->unit_ranges, address);
    struct lap_unit *unit = range ? &binary->units.items[range->item] : NULL;
    if (unit && !unit->indexed) {
        Dwarf_Die split = {0}; /* With -gsplit-dwarf the entries are in a .dwo file. */

        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
        index_functions(binary, unit, split.addr ? &split : &unit->die, 0);
        lap_line_table_read(&unit->lines, &unit->die, binary->debug->code_start);
        lap_ranges_sort(&unit->ranges);
        unit->indexed = true;
    }
    return unit;
}

bool lap_binary_function_at(struct lap_binary *binary, uint64_t address, Dwarf_Die *out)
{
    const struct lap_unit *unit = unit_at(binary, address);
    const struct lap_address_range *range = unit ? lap_ranges_find(&unit->ranges, address) : NULL;

    if (range)
        *out = unit->functions.items[range->item];
    return range != NULL;
}

/* Finds the call that was inlined directly into `scope` and covers the address. */
static bool find_inlined(Dwarf_Die *scope, uint64_t address, unsigned depth, Dwarf_Die *out)
{
    Dwarf_Die die;

    if (depth > MAX_NESTING || dwarf_child(scope, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0) {
            *out = die;
            return true;
        }
        if (tag == DW_TAG_lexical_block && find_inlined(&die, address, depth + 1, out))
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

/* The function at an address, then the calls inlined into it, outermost first. */
static size_t find_scopes(struct lap_binary *binary, uint64_t address, Dwarf_Die *scopes)
{
    size_t count = 1;

    if (!lap_binary_function_at(binary, address, &scopes[0]))
        return 0;
    while (count < MAX_INLINED && find_inlined(&scopes[count - 1], address, 0, &scopes[count]))
        count++;
    return count;
}

const char *lap_die_string(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static const char *demangled_name(struct lap_pool *pool, Dwarf_Die *function)
{
    const char *name = lap_die_string(function, DW_AT_linkage_name);

    if (!name)
        name = lap_die_string(function, DW_AT_MIPS_linkage_name);
    return name ? lap_demangle(pool, name) : NULL;
}

/* Removes "." and "name/.." in place: build systems give paths such as build/../src/a.c. */
static char *tidy_path(char *path)
{
    char *root = path + (*path == '/'), *floor = root, *to = root;

    for (const char *from = root; *from;) {
        size_t length = strcspn(from, "/");
        bool up = length == 2 && from[0] == '.' && from[1] == '.';

        if (up && to > floor) {
            while (to > floor && *--to != '/')
                ;
        } else if (length > 1 || (length == 1 && *from != '.')) {
            if (to > root)
                *to++ = '/';
            to = (char *)memmove(to, from, length) + length;
            floor = up ? to : floor;
        }
        from += length + (from[length] == '/');
    }
    *to = '\0';
    return path;
}

static const char *source_path(struct lap_pool *pool, struct lap_unit *unit, const char *name)
{
    if (!name)
        return NULL;

    const char *folder = *name == '/' ? NULL : lap_die_string(&unit->die, DW_AT_comp_dir);
    char *path = folder && *folder == '/' ? lap_pool_format(pool, "%s/%s", folder, name)
                                          : lap_pool_string(pool, name);
    return path ? tidy_path(path) : NULL;
}

static void set_line(struct lap_pool *pool, struct lap_unit *unit, uint64_t address,
                     struct lap_location *location)
{
    const struct lap_line_row *row = lap_line_table_find(&unit->lines, address);
    Dwarf_Files *files;

    if (!row || dwarf_getsrcfiles(&unit->die, &files, NULL) != 0)
        return;
    location->file = source_path(pool, unit, dwarf_filesrc(files, row->file, NULL, NULL));
    location->line = row->line;
}

static void set_call_site(struct lap_pool *pool, struct lap_unit *unit, Dwarf_Die *call,
                          struct lap_location *caller)
{
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word file, line;

    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) == 0 &&
        dwarf_getsrcfiles(&unit->die, &files, NULL) == 0)
        caller->file = source_path(pool, unit, dwarf_filesrc(files, file, NULL, NULL));
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) == 0)
        caller->line = (unsigned)line;
}

/* Names the function that was not inlined, from DWARF if `function` is given. */
static void set_outermost(struct lap_binary *binary, Dwarf_Die *function, uint64_t address,
                          struct lap_location *location)
{
    bool mangled = false;
    Dwarf_Addr base, start = 0, end;
    const char *symbol = lap_binary_function_symbol(binary, address, &start, &mangled);

    location->function = function ? demangled_name(&binary->symbols->pool, function) : NULL;
    /* gcc gives a C++ function with internal linkage no qualified name, but its symbol has one. */
    if (!location->function && function && !mangled)
        location->function = lap_die_string(function, DW_AT_name);
    if (!location->function)
        location->function = symbol;
    if (function)
        dwarf_ranges(function, 0, &base, &start, &end);
    location->function_address = function || symbol ? start : 0;
}

static struct answer *look_up(struct lap_binary *binary, uint64_t address)
{
    struct lap_pool *pool = &binary->symbols->pool;
    struct lap_unit *unit = unit_at(binary, address);
    Dwarf_Die scopes[MAX_INLINED];
    size_t depth = find_scopes(binary, address, scopes), count = LAP_MAX(depth, 1);
    struct answer *answer =
        lap_pool_alloc(pool, 1, sizeof *answer + count * sizeof *answer->locations);

    if (!answer)
        return NULL;

    struct lap_location *outermost = &answer->locations[count - 1];
    set_outermost(binary, depth ? &scopes[0] : NULL, address, outermost);
    for (size_t i = 1; i < depth; i++) {
        struct lap_location *location = outermost - i;

        location->function = demangled_name(pool, &scopes[i]);
        if (!location->function)
            location->function = lap_die_string(&scopes[i], DW_AT_name);
        location->function_address = outermost->function_address;
        location->inlined = true;
        set_call_site(pool, unit, &scopes[i], location + 1);
    }
    if (unit)
        set_line(pool, unit, address, &answer->locations[0]);
    answer->count = depth || outermost->function || outermost->file ? count : 0;
    return answer;
}

size_t lap_binary_locate(struct lap_binary *binary, uint64_t address,
                         const struct lap_location **out)
{
    struct answer *answer = lap_map_get(&binary->answers, address);

    if (!answer && (answer = look_up(binary, address)))
        lap_map_put(&binary->answers, address, answer);
    *out = answer && answer->count ? answer->locations : NULL;
    return answer ? answer->count : 0;
}
