/*
 * Compiled-in tracepoints, for --extra. Their variables are read while they call the library, as a
 * debugger reads a caller's. So each address that such a call could return to is a place.
 */
#include "probe/compile/places.h"

#include <lastlap.h>

#include <dwarf.h>

/* 0 if the linker discarded it. */
static uint64_t address_of(Dwarf_Die *variable)
{
    struct lap_expression place;
    Dwarf_Attribute entry;
    Dwarf_Addr address = 0;

    if (!lap_die_expression(variable, DW_AT_location, 0, &place) || place.count != 1)
        return 0;
    if (place.ops->atom == DW_OP_addr)
        return place.ops->number;
    if (dwarf_getlocation_attr(&place.attribute, place.ops, &entry) == 0)
        dwarf_formaddr(&entry, &address);
    return address;
}

static bool is_listed(const struct lap_points *points, const struct lap_point *point)
{
    LAP_VEC_FOR (other, points)
        if (other->address == point->address && other->site == point->site)
            return true;
    return false;
}

/* Bytes that only look like the end of a call do no harm: no call ever returns there. */
static bool add_calls(struct lap_probe_module *module, struct lap_point point, uint64_t start,
                      uint64_t end, struct lap_points *out)
{
    size_t longest = module->arch->longest_call, size;
    const uint8_t *code = lap_binary_bytes(module->binary, start + 1 - longest, &size);

    for (size_t at = 0; code && start + at < end && at + longest <= size; at++) {
        point.address = start + at + 1;
        if (module->arch->ends_in_call(code + at) && !is_listed(out, &point) &&
            !LAP_VEC_PUSH(out, point))
            return false;
    }
    return true;
}

/* With -gsplit-dwarf, the lines belong to the skeleton that is left in the binary. */
static bool find_line_unit(struct lap_probe_module *module, Dwarf_Die *die, Dwarf_Die *unit)
{
    Dwarf *dwarf = lap_binary_dwarf(module->binary);
    Dwarf_Die split;

    if (dwarf_cu_getdwarf(die->cu) == dwarf)
        return dwarf_diecu(die, unit, NULL, NULL) != NULL;
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, unit, &split) == 0;)
        if (split.addr && split.cu == die->cu)
            return true;
    return false;
}

static bool add_site(struct lap_probe_module *module, Dwarf_Die *variable, struct lap_point point,
                     struct lap_points *out)
{
    LAP_SCOPED(lap_line_table_free) struct lap_line_table table = {0};
    const char *file = lap_die_file(variable);
    Dwarf_Files *files;
    Dwarf_Die unit;
    int line;

    if (dwarf_decl_line(variable, &line) != 0 || !find_line_unit(module, variable, &unit))
        return true;
    if (dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return true;
    lap_line_table_read(&table, &unit, module->binary->debug->code_start);
    for (size_t i = 0; i + 1 < table.rows.count; i++) {
        const struct lap_line_row *row = &table.rows.items[i];
        const char *name = dwarf_filesrc(files, row->file, NULL, NULL);

        if (row->line == (uint32_t)line && !row->ends_sequence && name &&
            (!file || strcmp(basename(name), basename(file)) == 0) &&
            !add_calls(module, point, row->address, row[1].address, out))
            return false;
    }
    return true;
}

bool lap_tracepoints_find(struct lap_probe_module *module, const struct lap_probe *probe,
                          struct lap_points *out, struct lap_nearest *nearest)
{
    LAP_VEC_FOR (site, &lap_module_get_index(module)->sites) {
        struct lap_point point = {LAP_PLACE_TRACEPOINT, .site = address_of(&site->die)};
        size_t size = 0;
        const uint8_t *bytes =
            point.site ? lap_binary_bytes(module->binary, point.site, &size) : NULL;

        if (size < sizeof(struct lap_site_) ||
            bytes[offsetof(struct lap_site_, kind)] == LAP_KIND_EXTRA_)
            continue;
        point.name = lap_module_string_at(module, point.site + offsetof(struct lap_site_, name));
        if (point.name && lap_globs_select(lap_text_of(probe->name), point.name)) {
            if (!add_site(module, &site->die, point, out))
                return false;
        } else if (nearest) {
            lap_nearest_offer(nearest, point.name);
        }
    }
    return true;
}
