/*
 * Source lines. As in a debugger, a line has one place in each copy of its function: the first
 * instruction that begins a statement of it.
 */
#include "probe/compile/places.h"

#include <dwarf.h>
#include <stdio.h>

struct search {
    struct lap_probe_module *module;
    const struct lap_probe *probe;
    struct lap_nearest *nearest;
    struct lap_points rows;
    unsigned before, after; /* The nearest lines that have code, or 0. */
    int start;              /* The line at which the function that holds the wanted one starts. */
};

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

/* Takes the last part off a path, after following any "." and ".." there. */
static struct lap_text take_part(struct lap_text *path)
{
    for (size_t skip = 0; path->size;) {
        const char *slash = memrchr(path->start, '/', path->size);
        const char *start = slash ? slash + 1 : path->start;
        struct lap_text part = {start, (size_t)(path->start + path->size - start)};

        path->size -= part.size + (slash != NULL);
        if (lap_text_is(part, ".."))
            skip++;
        else if (part.size && !lap_text_is(part, ".") && skip-- == 0)
            return part;
    }
    return lap_text_of(NULL);
}

/* The wanted file may leave out any of the folders at its start. */
static bool file_matches(const char *wanted, Dwarf_Die *unit, const char *name)
{
    const char *folder = *name == '/' ? NULL : lap_die_string(unit, DW_AT_comp_dir);
    char whole[4096];

    if (strcmp(last_part(wanted), last_part(name)) != 0)
        return false;
    snprintf(whole, sizeof whole, "%s/%s", folder ? folder : "", name);
    for (struct lap_text left = lap_text_of(wanted), path = lap_text_of(whole);;) {
        struct lap_text a = take_part(&left), b = take_part(&path);

        if (!a.size)
            return true;
        if (a.size != b.size || memcmp(a.start, b.start, a.size) != 0)
            return false;
    }
}

/* The line at which a function starts, if it could hold the wanted line; else 0. */
static int start_of(const struct search *search, Dwarf_Die *function)
{
    const char *file = lap_die_file(function);
    int line = 0;

    dwarf_decl_line(function, &line);
    if (file && strcmp(last_part(file), last_part(search->probe->name)) != 0)
        return 0;
    return line <= (int)search->probe->line ? line : 0;
}

/* An instruction may belong to an inlined call and still begin a statement of the caller. */
static bool add_row(struct search *search, uint64_t address)
{
    struct lap_point row = {LAP_PLACE_LINE, address};
    struct lap_scope scope;
    int best = -1;

    if (!lap_binary_is_code(search->module->binary, address))
        return true;
    for (lap_scope_at(search->module->binary, address, &scope); scope.count;) {
        size_t index = scope.count = lap_scope_function(&scope);
        int start = start_of(search, &scope.dies[index]);

        if (start > best) {
            best = start;
            row.function = scope.dies[index];
            row.outer = scope.dies[0];
            row.is_inlined = index != 0;
        }
    }
    search->start = best > search->start ? best : search->start;
    return LAP_VEC_PUSH(&search->rows, row);
}

static bool search_unit(struct search *search, Dwarf_Die *unit)
{
    const char *wanted = search->probe->name;
    unsigned line = search->probe->line;
    LAP_SCOPED(lap_line_table_free) struct lap_line_table table = {0};
    uint32_t last_file = UINT32_MAX;
    bool matches = false;
    Dwarf_Files *files;
    size_t count;

    if (dwarf_getsrcfiles(unit, &files, &count) != 0)
        return true;
    for (size_t i = 0; i < count && !matches; i++) {
        const char *name = dwarf_filesrc(files, i, NULL, NULL);

        matches = name && file_matches(wanted, unit, name);
        if (name && !matches && search->nearest && !search->before && !search->after)
            lap_nearest_offer(search->nearest, last_part(name));
    }
    if (!matches)
        return true;
    lap_line_table_read(&table, unit, search->module->binary->debug->code_start);
    LAP_VEC_FOR (row, &table.rows) {
        if (row->file != last_file) {
            const char *name = dwarf_filesrc(files, last_file = row->file, NULL, NULL);

            matches = name && file_matches(wanted, unit, name);
        }
        if (!matches || !row->is_statement || row->ends_sequence)
            continue;
        if (row->line == line && !add_row(search, row->address))
            return false;
        if (row->line < line && row->line > search->before)
            search->before = row->line;
        if (row->line > line && row->line - 1 < search->after - 1)
            search->after = row->line;
    }
    return true;
}

/* A function's cold part may lie below it, so distances count upwards from its entry. */
static uint64_t distance(struct lap_point *row)
{
    Dwarf_Addr base, entry = 0, end;

    if (row->outer.addr)
        dwarf_ranges(&row->outer, 0, &base, &entry, &end);
    return row->address - entry;
}

static int compare_rows(const void *first, const void *second)
{
    struct lap_point a = *(const struct lap_point *)first, b = *(const struct lap_point *)second;

    if (a.function.addr != b.function.addr)
        return (uintptr_t)a.function.addr < (uintptr_t)b.function.addr ? -1 : 1;
    return (distance(&a) > distance(&b)) - (distance(&a) < distance(&b));
}

static void offer_lines(const struct search *search)
{
    const unsigned lines[] = {search->before, search->after};
    struct lap_nearest *nearest = search->nearest;

    nearest->count = 0;
    for (size_t i = 0; i < 2; i++) {
        struct lap_near_name *near = &nearest->names[nearest->count];

        if (!lines[i])
            continue;
        near->distance = 0;
        snprintf(near->name, sizeof near->name, "%s:%u", last_part(search->probe->name), lines[i]);
        nearest->count++;
    }
}

bool lap_lines_find(struct lap_probe_module *module, const struct lap_probe *probe,
                    struct lap_points *out, struct lap_nearest *nearest)
{
    struct search search = {module, probe, .nearest = nearest};
    const char *name = lap_pool_format(&module->pool, "%s:%u", probe->name, probe->line);
    Dwarf *dwarf = lap_binary_dwarf(module->binary);
    const struct lap_point *last = NULL;
    bool done = name != NULL;
    Dwarf_CU *at = NULL;
    Dwarf_Die unit;
    uint8_t type;

    while (done && dwarf && dwarf_get_units(dwarf, at, &at, NULL, &type, &unit, NULL) == 0)
        if (type == DW_UT_compile || type == DW_UT_skeleton)
            done = search_unit(&search, &unit);
    LAP_VEC_SORT(&search.rows, compare_rows);
    LAP_VEC_FOR (row, &search.rows) {
        /* The statement of an inlined call that left no code would show the caller's variables. */
        if ((last && last->function.addr == row->function.addr) ||
            (row->function.addr && start_of(&search, &row->function) != search.start))
            continue;
        row->name = name;
        last = row;
        done = done && LAP_VEC_PUSH(out, *row);
    }
    if (nearest && (search.before || search.after))
        offer_lines(&search);
    lap_points_free(&search.rows);
    return done;
}
