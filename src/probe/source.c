#include "probe/source.h"

#include "base/macros.h"
#include "base/words.h"
#include "probe/agent/probe.h"
#include "probe/compile/program.h"

#include <stdarg.h>
#include <stdio.h>

/* How one probe has fared in all the modules so far. */
struct tally {
    const struct lap_probe *probe;
    size_t matched, hooked;
    bool met_module;
    bool is_indirect, is_only_inlined, lacks_dwarf;
    struct lap_nearest nearest;
    struct lap_verdicts verdicts;
    char refusal[256];  /* The first that the patcher gave. */
    uint32_t warned_of; /* A bit for each verdict. */
};

struct source {
    struct lap_hook_source base;
    char program[256]; /* The first module's name. */
    size_t hooked;
    size_t count;
    struct tally tallies[];
};

/* The work on one module. */
struct job {
    const struct lap_patch_module *target;
    struct lap_probe_module module;
    struct lap_patcher *patcher;
    struct lap_problems *problems;
    struct lap_error *err;
};

static bool has_wildcard(const char *glob)
{
    return strpbrk(glob, "*?") != NULL;
}

static bool is_of_function(const struct lap_probe *probe)
{
    return probe->kind == LAP_PLACE_ENTRY || probe->kind == LAP_PLACE_RETURN;
}

static bool applies(const struct lap_probe *probe, const struct lap_patch_module *module)
{
    if (probe->module)
        return lap_patch_module_matches(module, probe->module);
    return !is_of_function(probe) || !has_wildcard(probe->name) ||
           !lap_patch_module_is_runtime(module);
}

__attribute__((format(printf, 3, 4))) static void
warn(const struct job *job, struct lap_position position, const char *format, ...)
{
    char message[sizeof job->err->message];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    lap_problem(job->problems, LAP_WARNING, NULL, LAP_NO_OFFSET, "%s:%u:%u: %s", position.origin,
                position.line, position.column, message);
}

static void warn_of_fields(const struct job *job, struct tally *tally)
{
    const struct lap_probe *probe = tally->probe;

    for (size_t i = 0; i <= LAP_PROBE_FIELDS && job->problems; i++) {
        const struct lap_verdict *verdict = &tally->verdicts.items[i];
        const struct lap_term *term =
            i < LAP_PROBE_FIELDS ? probe->fields[i].value : probe->condition;

        if (!term || verdict->has_value || tally->warned_of >> i & 1)
            continue;
        tally->warned_of |= 1U << i;
        if (!verdict->compiled && verdict->mistake)
            lap_problem(job->problems, LAP_WARNING, NULL, LAP_NO_OFFSET, "%s",
                        verdict->mistake->message);
        else if (verdict->absence && i < LAP_PROBE_FIELDS)
            warn(job, term->position, "'%s' will be null: %s at %s", probe->fields[i].name,
                 verdict->absence, probe->place);
        else if (verdict->absence)
            warn(job, term->position, "the condition needs a value that is null: %s at %s",
                 verdict->absence, probe->place);
    }
}

static struct lap_hook_request request_for(const struct lap_point *point)
{
    struct lap_hook_request request = {LAP_HOOK_INSTRUCTION, point->address, point->name,
                                       LAP_PROBE_HANDLER,
                                       .state_size = sizeof(struct lap_probe_state)};

    if (point->kind == LAP_PLACE_TRACEPOINT)
        request.place = LAP_HOOK_DATA;
    else if (point->kind == LAP_PLACE_RETURN)
        request.place = LAP_HOOK_RETURN;
    else if (point->kind == LAP_PLACE_ENTRY && !point->is_inlined && !point->is_after_prologue)
        request.place = LAP_HOOK_ENTRY;
    return request;
}

/* A wildcard over functions gets no traps, which could slow a program a hundredfold. */
static int hook_points(struct job *job, struct tally *tally, const struct lap_points *points)
{
    const struct lap_probe *probe = tally->probe;
    bool allow_traps = !is_of_function(probe) || !has_wildcard(probe->name);
    size_t traps = 0, refused = 0;

    LAP_VEC_FOR (point, points) {
        if (probe->field_count || probe->condition)
            lap_point_settle(&job->module, point);

        struct lap_hook_request request = request_for(point);
        const struct lap_program *program;
        int status = lap_program_compile(&job->module, probe, point, &tally->verdicts, &program,
                                         &request.data_size, job->err);

        if (status == 0 && !(request.data = program))
            continue;
        if (status == 0)
            status = lap_patcher_add(job->patcher, &request, 1, allow_traps, job->err);
        if (status < 0 && status != LAP_UNSUPPORTED)
            return status;
        if (status < 0 && !refused++)
            snprintf(tally->refusal, sizeof tally->refusal, "%s", job->err->message);
        tally->hooked += status >= 0;
        traps += status == LAP_HOOK_BY_TRAP;
    }
    if (traps)
        warn(job, probe->position,
             "%zu of the %zu place%s of %s in %s got a trap, for want of room for a jump: "
             "microseconds for each hit",
             traps, points->count, lap_plural(points->count), probe->place, job->target->name);
    if (refused)
        warn(job, probe->position, "%zu of the %zu place%s in %s cannot be probed; the first: %s",
             refused, points->count, lap_plural(points->count), job->target->name, tally->refusal);
    if (points->inlined_returns && !has_wildcard(probe->name))
        warn(job, probe->position, "%s is also inlined at %zu place%s, where it has no return",
             probe->name, points->inlined_returns, lap_plural(points->inlined_returns));
    return 0;
}

static int add_probe(struct job *job, struct tally *tally)
{
    const struct lap_probe *probe = tally->probe;
    LAP_SCOPED(lap_points_free) struct lap_points points = {0};
    bool thorough = job->target->is_program || (probe->module && strcmp(probe->module, "*") != 0);

    if (!lap_places_find(&job->module, probe, thorough, &points,
                         tally->matched ? NULL : &tally->nearest))
        return lap_fail_memory(job->err);
    tally->met_module |= probe->module && thorough && strcmp(probe->module, "*") != 0;
    tally->is_indirect |= points.is_indirect;
    tally->is_only_inlined |= points.inlined_returns != 0;
    tally->lacks_dwarf |=
        thorough && probe->kind != LAP_PLACE_MARKER && !lap_binary_dwarf(job->module.binary);
    tally->matched += points.count;

    int status = hook_points(job, tally, &points);
    if (status == 0 && points.count)
        warn_of_fields(job, tally);
    return status;
}

static int add_hooks(struct lap_hook_source *base, const struct lap_patch_module *target,
                     struct lap_patcher *patcher, struct lap_problems *problems,
                     struct lap_error *err)
{
    struct source *source = LAP_CONTAINER(base, struct source, base);
    struct job job = {target,
                      lap_probe_module_open(target->binary, target->name, target->is_program),
                      patcher, problems, err};
    int status = 0;

    if (!*source->program)
        snprintf(source->program, sizeof source->program, "%s", target->name);
    source->hooked = 0;
    for (struct tally *tally = source->tallies;
         status == 0 && tally < source->tallies + source->count; tally++) {
        size_t before = tally->hooked;

        if (applies(tally->probe, target))
            status = add_probe(&job, tally);
        source->hooked += tally->hooked - before;
    }
    lap_probe_module_close(&job.module);
    return status;
}

static int explain_absence(const struct source *source, struct tally *tally, struct lap_error *err)
{
    static const char *const nouns[] = {
        [LAP_PLACE_ENTRY] = "function",        [LAP_PLACE_RETURN] = "function",
        [LAP_PLACE_LINE] = "code at",          [LAP_PLACE_MARKER] = "marker",
        [LAP_PLACE_TRACEPOINT] = "tracepoint",
    };
    const struct lap_probe *probe = tally->probe;
    const char *name = is_of_function(probe) ? probe->name : probe->place;

    if (tally->is_indirect)
        return lap_mistake(err, probe->position,
                           "the loader chooses %s among several versions; name those, as in "
                           "'libc!__%s_*', which needs the library's debug file",
                           name, name);
    if (tally->is_only_inlined)
        return lap_mistake(err, probe->position,
                           "%s is always inlined, so it has no return; probe a line instead", name);
    if (probe->module && !tally->met_module && strcmp(probe->module, "*") != 0)
        return lap_mistake(err, probe->position, "no module '%s' was loaded", probe->module);
    return lap_mistake(err, probe->position, "no %s '%s' in %s%s%s%s", nouns[probe->kind], name,
                       tally->met_module ? probe->module : source->program,
                       tally->met_module ? "" : " or its libraries",
                       tally->lacks_dwarf ? " (it has no DWARF)" : "",
                       lap_nearest_hint(&tally->nearest));
}

static int judge(const struct source *source, struct tally *tally, bool more_may_come,
                 struct lap_error *err)
{
    const struct lap_probe *probe = tally->probe;

    if (!tally->matched) {
        bool is_certain = tally->met_module || tally->is_indirect || tally->is_only_inlined;
        bool may_come = probe->module || (more_may_come && !lap_nearest_is_typo(&tally->nearest));
        int status = may_come && !is_certain ? 0 : explain_absence(source, tally, err);

        if (status < 0 && more_may_come && !is_certain && probe->kind != LAP_PLACE_TRACEPOINT)
            lap_error_set(err, status, LAP_NO_OFFSET,
                          "%s. If it is in a child or a library that is opened later, write '*!%s'",
                          err->message, probe->place);
        return status;
    }
    for (size_t i = 0; i <= LAP_PROBE_FIELDS; i++) {
        const struct lap_verdict *verdict = &tally->verdicts.items[i];

        if (!verdict->compiled && verdict->mistake) {
            *err = *verdict->mistake;
            return err->status;
        }
    }
    return tally->hooked ? 0 : lap_mistake(err, probe->position, "%s", tally->refusal);
}

int lap_probe_source_judge(struct lap_hook_source *base, enum lap_probe_future future,
                           struct lap_error *err)
{
    struct source *source = LAP_CONTAINER(base, struct source, base);
    int status = 0;

    for (size_t i = 0; i < source->count && status == 0; i++)
        status = future == LAP_NO_MORE_MODULES && !source->tallies[i].matched
                     ? explain_absence(source, &source->tallies[i], err)
                     : judge(source, &source->tallies[i], future == LAP_ANY_MORE_MODULES, err);
    return status;
}

bool lap_probe_source_is_content(struct lap_hook_source *base)
{
    struct lap_error err;

    return lap_probe_source_judge(base, LAP_NO_MORE_MODULES, &err) == 0;
}

int lap_probe_source_try(struct lap_hook_source *base, const struct lap_patch_module *module,
                         struct lap_error *err)
{
    LAP_AUTO(lap_patcher_close) struct lap_patcher *patcher = NULL;
    int status = lap_patcher_open(module->binary, &patcher, err);

    if (status >= 0)
        status = add_hooks(base, module, patcher, NULL, err);
    return status < 0 ? lap_fail_in(err, module->path, status)
                      : LAP_CONTAINER(base, struct source, base)->hooked != 0;
}

static void finish(struct lap_hook_source *base, struct lap_problems *problems)
{
    struct source *source = LAP_CONTAINER(base, struct source, base);
    struct lap_error err;

    for (size_t i = 0; i < source->count; i++)
        if (!source->tallies[i].matched && explain_absence(source, &source->tallies[i], &err) < 0)
            lap_problem(problems, LAP_WARNING, NULL, LAP_NO_OFFSET, "%s", err.message);
}

static void close_source(struct lap_hook_source *base)
{
    struct source *source = LAP_CONTAINER(base, struct source, base);

    for (size_t i = 0; i < source->count; i++)
        lap_verdicts_free(&source->tallies[i].verdicts);
    free(source);
}

int lap_probe_source_open(const struct lap_script *script, struct lap_hook_source **out,
                          struct lap_error *err)
{
    struct source *source = calloc(1, sizeof *source + script->probes.count * sizeof(struct tally));

    if (!source)
        return lap_fail_memory(err);
    source->base = (struct lap_hook_source){add_hooks, finish, close_source};
    for (; source->count < script->probes.count; source->count++) {
        const struct lap_probe *probe = script->probes.items[source->count];
        const char *slash = probe->kind == LAP_PLACE_LINE ? strrchr(probe->name, '/') : NULL;
        const char *marker = probe->place + (probe->module ? strlen(probe->module) + 1 : 0);

        source->tallies[source->count].probe = probe;
        source->tallies[source->count].nearest.wanted = probe->kind == LAP_PLACE_MARKER ? marker
                                                        : slash                         ? slash + 1
                                                                : probe->name;
    }
    *out = &source->base;
    return 0;
}
