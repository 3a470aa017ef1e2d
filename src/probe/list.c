#include "probe/list.h"

#include "probe/compile/compiler.h"
#include "probe/compile/program.h"

#include <dwarf.h>
#include <inttypes.h>

enum {
    MOST_ARGUMENTS = 32
};

struct listing {
    struct lap_probe_module module;
    struct lap_out *out;
    struct lap_error *err;
};

static void put_value(struct listing *listing, const char *name, const char *type,
                      const char *absence)
{
    lap_out_string(listing->out, "    $");
    lap_out_text_string(listing->out, name);
    lap_out_string(listing->out, ": ");
    lap_out_text_string(listing->out, type);
    lap_out_string(listing->out, absence ? "  (optimised out)\n" : "\n");
}

/* A struct counts as there if its first byte is. */
static const char *absence_of(struct lap_compiler *compiler, struct lap_operand operand)
{
    if (operand.where == LAP_IN_STORAGE)
        lap_storage_push_bytes(compiler, &operand.storage, 0, 1);
    return LAP_TAKE(compiler->absence);
}

static void put_marker_arguments(struct listing *listing, struct lap_compiler *compiler)
{
    for (struct lap_term term = {.position.origin = "", .integer = 1};
         term.integer <= MOST_ARGUMENTS; term.integer++) {
        struct lap_probe_type type = lap_compile_marker_argument(compiler, &term).type;
        struct lap_pool *pool = &listing->module.pool;

        if (compiler->status < 0)
            break;
        put_value(listing, lap_pool_format(pool, "%" PRIu64, term.integer),
                  lap_pool_format(pool, "%c%" PRIu64,
                                  type.sort == LAP_SORT_FLOAT ? 'f'
                                  : type.is_signed            ? 'i'
                                                              : 'u',
                                  8 * type.size),
                  LAP_TAKE(compiler->absence));
    }
}

static void put_variables(struct listing *listing, struct lap_compiler *compiler)
{
    enum lap_place_kind kind = compiler->point->kind;
    struct lap_probe_module *module = &listing->module;

    if (kind == LAP_PLACE_RETURN && compiler->scope.count &&
        dwarf_hasattr_integrate(compiler->scope.dies, DW_AT_type)) {
        struct lap_probe_type type = lap_type_of(module, compiler->scope.dies);

        put_value(listing, "return", lap_type_name(module, &type),
                  absence_of(compiler, lap_compile_result(compiler, compiler->whole, NULL)));
    }
    LAP_VEC_FOR (variable, &compiler->variables) {
        struct lap_probe_type type = lap_type_of(module, &variable->die);
        struct lap_operand operand = {type, LAP_IN_STORAGE,
                                      .storage = lap_variable_storage(compiler, &variable->die)};
        const char *absence = absence_of(compiler, operand);

        /* A local has no value yet at the entry, which is not the optimiser's doing. */
        if (variable->name && (!absence || kind == LAP_PLACE_LINE ||
                               (kind == LAP_PLACE_ENTRY && variable->is_parameter)))
            put_value(listing, variable->name, lap_type_name(module, &type), absence);
    }
}

static void put_point(struct listing *listing, const struct lap_point *point)
{
    static const struct lap_term whole = {.position.origin = "", .text = ""};
    struct lap_compiler compiler = {&listing->module, point, .whole = &whole, .err = listing->err};
    struct lap_out *out = listing->out;
    int line;

    lap_compiler_enter_scope(&compiler);
    if (point->marker) {
        lap_out_string(out, "usdt:");
        lap_out_text_string(out, point->marker->provider);
        lap_out_char(out, ':');
    }
    lap_out_text_string(out, point->name);
    lap_out_format(out, "%s  0x%" PRIx64, point->kind == LAP_PLACE_RETURN ? ".return" : "",
                   point->address);

    Dwarf_Die *function = &compiler.scope.dies[lap_scope_function(&compiler.scope)];
    bool is_function = point->kind == LAP_PLACE_ENTRY || point->kind == LAP_PLACE_RETURN;
    if (is_function && compiler.scope.count && lap_die_file(function) &&
        dwarf_decl_line(function, &line) == 0) {
        lap_out_string(out, "  ");
        lap_out_text_string(out, basename(lap_die_file(function)));
        lap_out_format(out, ":%d", line);
    }
    if (compiler.scope.count && (point->is_inlined || !is_function)) {
        lap_out_string(out, point->is_inlined ? "  inlined in " : "  in ");
        lap_out_text_string(out, lap_die_string(compiler.scope.dies, DW_AT_name));
    }
    lap_out_char(out, '\n');
    if (point->marker)
        put_marker_arguments(listing, &compiler);
    put_variables(listing, &compiler);
    lap_compiler_release(&compiler);
}

static int compare_names(const void *first, const void *second)
{
    const struct lap_point *a = first, *b = second;
    int order = strcmp(a->name, b->name);

    return order ? order : (a->address > b->address) - (a->address < b->address);
}

/* Returns 1 if there were any, 0, or a lap_status. */
static int put_places(struct listing *listing, const struct lap_probe *probe,
                      struct lap_nearest *nearest)
{
    LAP_SCOPED(lap_points_free) struct lap_points points = {0};

    if (!lap_places_find(&listing->module, probe, true, &points, nearest))
        return lap_fail_memory(listing->err);
    LAP_VEC_SORT(&points, compare_names);
    for (size_t i = 0; i < points.count && !listing->out->error; i++) {
        lap_point_settle(&listing->module, &points.items[i]);
        put_point(listing, &points.items[i]);
    }
    return points.count != 0;
}

static int list(struct listing *listing, const struct lap_probe *probe)
{
    struct lap_nearest nearest = {probe->kind == LAP_PLACE_MARKER ? probe->place : probe->name};
    int found = put_places(listing, probe, &nearest), markers = 0;

    /* A bare name or glob may be a marker's too. */
    if (found >= 0 && probe->kind == LAP_PLACE_ENTRY)
        markers = put_places(
            listing, &(struct lap_probe){.kind = LAP_PLACE_MARKER, .name = probe->name}, NULL);
    if (found < 0 || markers < 0)
        return found < 0 ? found : markers;
    if (found || markers)
        return 0;
    return lap_fail(listing->err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "no place matches '%s'%s%s",
                    probe->place,
                    lap_binary_dwarf(listing->module.binary) ? "" : " (it has no DWARF)",
                    lap_nearest_hint(&nearest));
}

int lap_probe_list(struct lap_symbols *symbols, const char *path, const char *place,
                   struct lap_out *out, struct lap_error *err)
{
    LAP_SCOPED(lap_script_free) struct lap_script script = {0};
    int status = lap_script_add(&script, "GLOB", lap_text_of(place ? place : "*"), err);

    if (status < 0)
        return status;
    if (access(path, R_OK) < 0)
        return lap_fail_errno(err, path, "cannot open it");

    struct lap_binary *binary = lap_probe_binary_at(symbols, path);
    if (!binary)
        return lap_fail_in(
            err, path, lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "it is no program or library"));

    struct listing listing = {lap_probe_module_open(binary, basename(path), true), out, err};
    if (!listing.module.arch->register_count)
        status = lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "it is for another processor");
    for (size_t i = 0; i < script.probes.count && status == 0; i++)
        status = list(&listing, script.probes.items[i]);
    lap_probe_module_close(&listing.module);
    return lap_fail_in(err, path, status);
}
