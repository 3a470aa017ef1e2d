/* Probes and --extra rules, parsed and then compiled against this program's own DWARF. */
#include "input_file.h"
#include "probe/compile/program.h"

#include <assert.h>

struct fuzzed {
    int number;
    unsigned flag : 3;
    enum lap_status status;
    float real;
    char text[8];
    short grid[2][3];
    struct fuzzed *next;
};

int fuzzed_function(struct fuzzed *subject, double real);

__attribute__((noinline, used)) int fuzzed_function(struct fuzzed *subject, double real)
{
    return subject->number + (int)real;
}

static struct lap_probe_module module;
static struct lap_points points;

static void open_module(void)
{
    static struct lap_symbols *symbols;
    const struct lap_probe probe = {.name = "fuzzed_function"};

    if (lap_symbols_open(NULL, &symbols, NULL) < 0)
        abort();
    module =
        lap_probe_module_open(lap_symbols_find(symbols, "/proc/self/exe", NULL, 0), "self", true);
    if (!lap_places_find(&module, &probe, true, &points, NULL) || !points.count)
        abort();
}

static void compile(const struct lap_probe *probe)
{
    LAP_SCOPED(lap_verdicts_free) struct lap_verdicts verdicts = {0};
    struct lap_point point = points.items[0];
    const struct lap_program *program;
    struct lap_error err;
    size_t size;

    point.kind = probe->kind == LAP_PLACE_RETURN ? LAP_PLACE_RETURN : LAP_PLACE_ENTRY;
    if (probe->kind == LAP_PLACE_MARKER) {
        point.kind = LAP_PLACE_MARKER;
        point.marker = &(struct lap_module_marker){"self", "marker", probe->name};
        assert(lap_program_compile(&module, probe, &point, &verdicts, &program, &size, &err) == 0);
        return;
    }
    assert(lap_program_compile(&module, probe, &point, &verdicts, &program, &size, &err) == 0);
    assert(!program || strcmp(lap_program_part(program, program->source), probe->source) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    LAP_SCOPED(lap_script_free) struct lap_script script = {0};
    LAP_SCOPED(lap_script_free) struct lap_script again = {0};
    struct lap_text text = {size ? (const char *)data : "", size}, rules = text;
    struct lap_error err;

    if (!module.binary)
        open_module();
    if (lap_script_add(&script, "input", text, &err) < 0)
        assert(strncmp(err.message, "input:", strlen("input:")) == 0);

    /* A process keeps each probe's own text, from which it is compiled again. */
    LAP_VEC_FOR (probe, &script.probes)
        assert(lap_script_add(&again, "kept", lap_text_of((*probe)->source), &err) == 0);
    assert(again.probes.count == script.probes.count);
    lap_script_add_extra(&script, "input", text, lap_script_next_rule(&rules), &err);

    /* The names stay in the first pool, and what compiling takes is given back. */
    struct lap_pool names = module.pool;
    module.pool = (struct lap_pool){0};
    LAP_VEC_FOR (probe, &script.probes)
        compile(*probe);
    lap_pool_free(&module.pool);
    module.pool = names;
    return 0;
}
