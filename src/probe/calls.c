#include "probe/calls.h"

#include "base/macros.h"
#include "base/map.h"
#include "base/parse.h"
#include "base/pool.h"
#include "base/vec.h"
#include "probe/agent/plan.h"

#include <stdio.h>

enum {
    LONGEST_NAME = 200,
    NAMES_IN_WARNING = 3,
};

/* A wildcard leaves these out unless its MODULE names them: they would drown the program's calls.
 */
static const char *const runtime_libraries[] = {
    "libc",    "libm", "libpthread", "libdl",    "librt",       "libgcc_s",     "libstdc++",
    "libc++*", "ld-*", "lib?san",    "libubsan", "libjemalloc", "libtcmalloc*",
};

/*
 * And these functions. On a crash, Redis and its kin test memory by overwriting all of it for a
 * moment, the hooks' own included.
 */
static const char memory_tests[] = "memtest_*";

/* And libgcc's atomic operations for AArch64, which a recorder that is linked in calls too. */
static const char outline_atomics[] = "__aarch64_*";

struct rule {
    const char *text, *module; /* The module may be NULL. */
    struct lap_text glob;
    bool excludes, is_exact;
    bool applies; /* To the module that is being planned. */
    bool has_matched;
};

struct calls {
    struct lap_hook_source source;
    LAP_VEC(struct rule) rules;
    struct lap_pool pool;
};

struct choice {
    const struct lap_patch_function *function; /* NULL: it is not selected. */
    bool is_exact;
};

/* The functions of one module that only a wildcard selected, and that could not be hooked. */
struct omissions {
    size_t count, selected;
    char names[NAMES_IN_WARNING * 64];
};

/* A function that a hooked one jumps to. The caller's span ends when this returns. */
struct callee {
    uint64_t address;
    bool stays_on;
};

/* The work on one module. */
struct hooking {
    struct lap_patcher *patcher;
    struct lap_map tried; /* By address. */
    LAP_VEC(struct callee) callees;
};

static bool is_runtime_library(const struct lap_patch_module *module)
{
    for (size_t i = 0; i < LAP_COUNT(runtime_libraries); i++)
        if (!module->is_program && lap_patch_module_matches(module, runtime_libraries[i]))
            return true;
    return false;
}

/* Returns whether any function of the module could be selected. */
static bool apply_to(struct calls *calls, const struct lap_patch_module *module)
{
    bool is_runtime = is_runtime_library(module), any = false;

    LAP_VEC_FOR (rule, &calls->rules) {
        rule->applies = rule->module ? lap_patch_module_matches(module, rule->module)
                                     : rule->is_exact || rule->excludes || !is_runtime;
        any |= rule->applies && !rule->excludes;
    }
    return any;
}

/* gcc's copies of a function, such as parse.isra.0, answer to its plain name too. */
static bool names(const struct rule *rule, const struct lap_patch_function *function)
{
    const char *name = function->name;

    return lap_glob_match(rule->glob, name) || lap_text_is(rule->glob, function->symbol) ||
           (strncmp(name, rule->glob.start, rule->glob.size) == 0 && name[rule->glob.size] == '.');
}

/* Symbols without a size are labels, such as those of the C runtime's start files. */
static bool suits_wildcards(const struct lap_patch_function *function)
{
    return function->size && !function->is_recorder &&
           !lap_glob_match(lap_text_of(memory_tests), function->name) &&
           !lap_glob_match(lap_text_of(outline_atomics), function->name);
}

/* The last rule that matches any of the function's names decides. */
static struct choice choose(struct calls *calls, const struct lap_patch_function *aliases,
                            size_t count)
{
    struct choice choice = {0};

    LAP_VEC_FOR (rule, &calls->rules) {
        for (size_t i = 0; rule->applies && i < count; i++) {
            if (!names(rule, &aliases[i]))
                continue;
            rule->has_matched = true;
            if (rule->excludes)
                choice = (struct choice){0};
            else if (!choice.is_exact)
                choice = (struct choice){&aliases[i], rule->is_exact};
            break;
        }
    }
    return choice;
}

/* Without a name, it records nothing of its own. */
static int hook(struct hooking *hooking, uint64_t address, const char *name, bool stays_on,
                struct lap_error *err)
{
    char data[sizeof(struct lap_plan_call) + sizeof "call." + LONGEST_NAME] = {0};
    char *event = data + offsetof(struct lap_plan_call, event);
    size_t size =
        (size_t)(event - data) + (*name ? sprintf(event, "call.%.*s", LONGEST_NAME, name) : 0);
    const struct lap_hook_request hooks[] = {
        {LAP_HOOK_ENTRY, address, name, LAP_CALL_HANDLER, data, size, LAP_PLAN_CALL_STATE},
        {LAP_HOOK_RETURN, address, name, LAP_CALL_HANDLER, data, size},
    };
    const uint64_t *callees;

    memcpy(data, &(struct lap_plan_call){stays_on}, sizeof(struct lap_plan_call));
    if (!lap_map_put(&hooking->tried, address, hooking))
        return lap_fail_memory(err);

    int status = lap_patcher_add(hooking->patcher, hooks, LAP_COUNT(hooks), stays_on && *name, err);
    for (size_t i = status < 0 ? 0 : lap_patcher_tail_callees(hooking->patcher, &callees); i-- > 0;)
        if (!LAP_VEC_PUSH(&hooking->callees, (struct callee){callees[i], stays_on}))
            return lap_fail_memory(err);
    return status;
}

/* Where that cannot be done, the caller's span ends at its jump. */
static int hook_callees(struct hooking *hooking, struct lap_error *err)
{
    for (size_t i = 0; i < hooking->callees.count; i++) {
        struct callee callee = hooking->callees.items[i];

        if (!lap_map_get(&hooking->tried, callee.address) &&
            hook(hooking, callee.address, "", callee.stays_on, err) == LAP_NO_MEMORY)
            return LAP_NO_MEMORY;
    }
    return 0;
}

static void omit(struct omissions *omissions, const char *name)
{
    size_t used = strlen(omissions->names);

    if (omissions->count++ < NAMES_IN_WARNING)
        snprintf(omissions->names + used, sizeof omissions->names - used, "%s%.60s",
                 used ? ", " : "", name);
}

static int hook_selected(struct calls *calls, const struct lap_patch_module *module,
                         struct hooking *hooking, struct lap_problems *problems,
                         struct lap_error *err)
{
    const struct lap_patch_function *all = NULL;
    size_t count = apply_to(calls, module) ? lap_patcher_functions(hooking->patcher, &all) : 0;
    struct omissions omissions = {0};

    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && all[end].address == all[first].address)
            end++;

        struct choice choice = choose(calls, &all[first], end - first);
        if (!choice.function)
            continue;
        if (!choice.is_exact && !suits_wildcards(choice.function)) {
            if (!lap_map_put(&hooking->tried, choice.function->address, hooking))
                return lap_fail_memory(err);
            continue;
        }

        int status =
            hook(hooking, choice.function->address, choice.function->name, choice.is_exact, err);
        omissions.selected++;
        if (status == LAP_HOOK_BY_TRAP)
            lap_problem(problems, LAP_WARNING, module->name, LAP_NO_OFFSET,
                        "%s has no room for a jump, so it gets a trap: microseconds for each call",
                        choice.function->name);
        else if (status == LAP_UNSUPPORTED && choice.is_exact)
            lap_problem(problems, LAP_WARNING, module->name, LAP_NO_OFFSET, "%s", err->message);
        else if (status == LAP_UNSUPPORTED)
            omit(&omissions, choice.function->name);
        else if (status < 0)
            return status;
    }
    if (omissions.count)
        lap_problem(problems, LAP_WARNING, module->name, LAP_NO_OFFSET,
                    "--calls leaves out %zu of %zu functions (%s%s); name one exactly to get a "
                    "trap or the reason",
                    omissions.count, omissions.selected, omissions.names,
                    omissions.count > NAMES_IN_WARNING ? ", …" : "");
    return 0;
}

static int add_hooks(struct lap_hook_source *source, const struct lap_patch_module *module,
                     struct lap_patcher *patcher, struct lap_problems *problems,
                     struct lap_error *err)
{
    struct hooking hooking = {patcher};
    int status =
        hook_selected(LAP_CONTAINER(source, struct calls, source), module, &hooking, problems, err);

    if (status == 0)
        status = hook_callees(&hooking, err);
    lap_map_free(&hooking.tried);
    LAP_VEC_FREE(&hooking.callees);
    return status;
}

static void finish(struct lap_hook_source *source, struct lap_problems *problems)
{
    LAP_VEC_FOR (rule, &LAP_CONTAINER(source, struct calls, source)->rules)
        if (!rule->has_matched && !rule->excludes)
            lap_problem(problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                        "--calls: '%s' matched no function that has a symbol%s", rule->text,
                        rule->module || rule->is_exact
                            ? ""
                            : "; for those of the C runtime, write 'libc!' before it");
}

static void close_calls(struct lap_hook_source *source)
{
    struct calls *calls = LAP_CONTAINER(source, struct calls, source);

    LAP_VEC_FREE(&calls->rules);
    lap_pool_free(&calls->pool);
    free(calls);
}

static int add_rule(struct calls *calls, struct lap_text text, struct lap_error *err)
{
    struct rule rule = {lap_pool_copy(&calls->pool, text.start, text.size)};

    if (!rule.text)
        return lap_fail_memory(err);
    rule.excludes = rule.text[0] == '-';

    const char *start = rule.text + rule.excludes, *bang = strchr(start, '!');
    if (bang && !memmem(start, (size_t)(bang - start), "operator", strlen("operator"))) {
        struct lap_text module = lap_text_trim((struct lap_text){start, (size_t)(bang - start)});

        if (!module.size)
            return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                            "'%s' has no module before its '!'; to leave functions out, write '-'",
                            rule.text);
        if (!(rule.module = lap_pool_copy(&calls->pool, module.start, module.size)))
            return lap_fail_memory(err);
        start = bang + 1;
    }
    rule.glob = lap_text_trim(lap_text_of(start));
    rule.is_exact = !strpbrk(start, "*?");
    if (!rule.glob.size)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "'%s' names no function; '*' means all",
                        rule.text);
    /* As for events, a list that starts with an exclusion starts from all. */
    if (!calls->rules.count && rule.excludes &&
        !LAP_VEC_PUSH(&calls->rules, (struct rule){"*", .glob = lap_text_of("*")}))
        return lap_fail_memory(err);
    return LAP_VEC_PUSH(&calls->rules, rule) ? 0 : lap_fail_memory(err);
}

int lap_calls_source_open(const char *globs, struct lap_hook_source **out, struct lap_error *err)
{
    struct calls *calls = calloc(1, sizeof *calls);
    int status = 0;

    if (!calls)
        return lap_fail_memory(err);
    calls->source = (struct lap_hook_source){add_hooks, finish, close_calls};
    for (struct lap_text rest = lap_text_of(globs); rest.size && status == 0;) {
        struct lap_text text = lap_text_split(&rest, LAP_GLOB_SEPARATORS);

        status = text.size ? add_rule(calls, text, err) : 0;
    }
    if (status == 0 && !calls->rules.count)
        status = lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "it names no function; '*' means all");
    if (status < 0)
        close_calls(&calls->source);
    else
        *out = &calls->source;
    return status;
}
