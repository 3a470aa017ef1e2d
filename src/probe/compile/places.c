/* Functions and markers by their names. */
#include "probe/compile/places.h"

#include "base/macros.h"

#include <ctype.h>
#include <dwarf.h>

enum {
    LONGEST_NAME = 1024
};

struct search {
    struct lap_probe_module *module;
    const struct lap_probe *probe;
    struct lap_points *points;
    struct lap_nearest *nearest;
    char clue[16];        /* Letters that every matching name has. */
    struct lap_map found; /* The entries of the functions that were added. */
};

/* Leaves out template arguments and ABI tags: "list<int>::name[abi:cxx11]" is "list::name". */
static void make_plain(const char *name, char plain[LONGEST_NAME])
{
    size_t size = 0;

    for (int open = 0; *name && size < LONGEST_NAME - 1; name++) {
        if (!open && size >= 8 && memcmp(plain + size - 8, "operator", 8) == 0)
            open = -1; /* Its brackets are its name. */
        if (open >= 0 && (*name == '<' || *name == '['))
            open++;
        else if (open > 0)
            open -= *name == '>' || *name == ']';
        else
            plain[size++] = *name;
    }
    plain[size] = '\0';
}

/* A name may leave out any of the namespaces and classes at its start. */
static bool name_matches(const char *glob, const char *name)
{
    bool anchored = strncmp(glob, "::", 2) == 0;
    struct lap_text wanted = lap_text_of(anchored ? glob + 2 : glob);

    for (const char *colons; !lap_glob_match(wanted, name); name = colons + 2)
        if (anchored || !(colons = strstr(name, "::")) || memchr(name, '<', colons - name))
            return false;
    return true;
}

/* Returns what the function's events are called, or NULL if it does not match. */
static const char *match(struct search *search, const char *name)
{
    const char *glob = search->probe->name;
    char plain[LONGEST_NAME];

    if (!search->nearest && !strstr(name, search->clue))
        return NULL;
    make_plain(name, plain);
    if (!*name || (!name_matches(glob, plain) && !name_matches(glob, name))) {
        const char *last = strrchr(plain, ':');

        if (search->nearest && *name)
            lap_nearest_offer(search->nearest, last && !strchr(glob, ':') ? last + 1 : plain);
        return NULL;
    }
    return strpbrk(glob, "*?") ? lap_pool_string(&search->module->pool, plain) : glob;
}

/* Compilers split these off a function, which enters them from its middle. */
static bool is_fragment(const char *symbol)
{
    return strstr(symbol, ".cold") || strstr(symbol, ".part.") || strstr(symbol, "[clone .part");
}

static bool add_function(struct search *search, struct lap_point point)
{
    if (point.is_inlined && point.kind == LAP_PLACE_RETURN) {
        search->points->inlined_returns++;
        return true;
    }
    if (!point.is_inlined && lap_map_get(&search->found, point.address))
        return true;
    return (point.is_inlined || lap_map_put(&search->found, point.address, search)) &&
           LAP_VEC_PUSH(search->points, point);
}

static bool find_described(struct search *search)
{
    LAP_VEC_FOR (symbol, lap_module_get_symbols(search->module, true))
        if (symbol->type == STT_FUNC && is_fragment(symbol->name) &&
            !lap_map_put(&search->found, symbol->address, search))
            return false;
    LAP_VEC_FOR (function, &lap_module_get_index(search->module)->functions) {
        const char *name = match(search, function->name);
        struct lap_point point = {
            search->probe->kind, function->entry, name,
            function->die,       function->outer, function->die.addr != function->outer.addr};

        if (name && !add_function(search, point))
            return false;
    }
    return true;
}

static bool find_symbols(struct search *search, bool thorough)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool names = {0};

    LAP_VEC_FOR (symbol, lap_module_get_symbols(search->module, thorough)) {
        if ((symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC) ||
            is_fragment(symbol->name) ||
            !lap_binary_is_code(search->module->binary, symbol->address))
            continue;
        lap_pool_reset(&names);

        /* "parse.constprop.0" is a copy of parse. */
        const char *bare = lap_pool_copy(&names, symbol->name, strcspn(symbol->name, "."));
        const char *demangled = bare ? lap_demangle(&names, bare) : NULL;
        const char *name = strcmp(symbol->name, search->probe->name) == 0 ? search->probe->name
                           : bare ? match(search, demangled ? demangled : bare)
                                  : NULL;
        if (name && symbol->type == STT_GNU_IFUNC)
            search->points->is_indirect = true;
        else if (name && !add_function(search, (struct lap_point){search->probe->kind,
                                                                  symbol->address, name}))
            return false;
    }
    return true;
}

/* DTrace writes query-start for query__start. */
static bool marker_matches(const char *glob, const char *name)
{
    char dashed[LONGEST_NAME];
    size_t size = 0;

    for (const char *at = name; *at && size < LONGEST_NAME - 1; at++)
        dashed[size++] = at[0] == '_' && at[1] == '_' ? (at++, '-') : *at;
    dashed[size] = '\0';
    return lap_glob_match(lap_text_of(glob), name) || lap_glob_match(lap_text_of(glob), dashed);
}

static bool find_markers(struct search *search)
{
    const struct lap_probe *probe = search->probe;

    LAP_VEC_FOR (marker, lap_module_get_markers(search->module)) {
        struct lap_point point = {LAP_PLACE_MARKER, marker->address, marker->name,
                                  .marker = marker};

        if (marker_matches(probe->name, marker->name) &&
            (!probe->provider || marker_matches(probe->provider, marker->provider))) {
            if (!LAP_VEC_PUSH(search->points, point))
                return false;
        } else if (search->nearest) {
            lap_nearest_offer(search->nearest,
                              lap_pool_format(&search->module->pool, "usdt:%s%s%s",
                                              probe->provider ? marker->provider : "",
                                              probe->provider ? ":" : "", marker->name));
        }
    }
    return true;
}

/* At one address, the function that holds a copy comes before the copy. */
static int compare_points(const void *first, const void *second)
{
    const struct lap_point *a = first, *b = second;
    uintptr_t a_die = (uintptr_t)a->function.addr, b_die = (uintptr_t)b->function.addr;

    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a_die > b_die) - (a_die < b_die);
}

/* The first run of letters after the last "::". */
static void find_clue(const char *glob, char *clue, size_t room)
{
    const char *start = strrchr(glob, ':') && !strpbrk(glob, "<[") ? strrchr(glob, ':') : glob;
    size_t size = 0;

    while (*start && !isalpha((unsigned char)*start))
        start++;
    while (size < room - 1 && (isalnum((unsigned char)start[size]) || start[size] == '_'))
        size++;
    memcpy(clue, start, size);
}

static bool find(struct lap_probe_module *module, const struct lap_probe *probe, bool thorough,
                 struct lap_points *out, struct lap_nearest *nearest)
{
    struct search search = {module, probe, out, nearest};
    bool has_dwarf = thorough || module->binary->code->has_dwarf, done;

    find_clue(probe->name, search.clue, sizeof search.clue);
    switch (probe->kind) {
    case LAP_PLACE_LINE:
        done = !has_dwarf || lap_lines_find(module, probe, out, nearest);
        break;
    case LAP_PLACE_TRACEPOINT:
        done = !(has_dwarf || lap_module_imports(module, "lap_emit*")) ||
               lap_tracepoints_find(module, probe, out, nearest);
        break;
    case LAP_PLACE_MARKER:
        done = find_markers(&search);
        break;
    default:
        done = (!has_dwarf || find_described(&search)) && find_symbols(&search, thorough);
    }
    lap_map_free(&search.found);
    LAP_VEC_SORT(out, compare_points);
    return done;
}

/* Looking for near names is slow, so that waits until nothing has been found. */
bool lap_places_find(struct lap_probe_module *module, const struct lap_probe *probe, bool thorough,
                     struct lap_points *out, struct lap_nearest *nearest)
{
    return find(module, probe, thorough, out, NULL) &&
           (out->count || !nearest || find(module, probe, thorough, out, nearest));
}

void lap_points_free(struct lap_points *points)
{
    LAP_VEC_FREE(points);
}

void lap_point_scope(struct lap_probe_module *module, const struct lap_point *point,
                     struct lap_scope *out)
{
    bool is_function = point->kind == LAP_PLACE_ENTRY || point->kind == LAP_PLACE_RETURN;
    Dwarf_Addr entry, base, end;

    if (is_function && !point->function.addr) {
        out->count = lap_binary_function_at(module->binary, point->address, &out->dies[0]) &&
                     dwarf_ranges(&out->dies[0], 0, &base, &entry, &end) > 0 &&
                     entry == point->address;
        return;
    }
    /* A return address may be the first of the next block. */
    if (!is_function &&
        lap_scope_at(module->binary, point->address - (point->kind == LAP_PLACE_TRACEPOINT), out)) {
        while (point->function.addr && out->count &&
               out->dies[lap_scope_function(out)].addr != point->function.addr)
            out->count = lap_scope_function(out);
        if (out->count)
            return;
    }
    out->dies[0] = point->outer;
    out->dies[1] = point->function;
    out->count = point->function.addr ? 1 + point->is_inlined : 0;
}
