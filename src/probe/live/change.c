#include "probe/live/change.h"

#include "probe/agent/program.h"
#include "probe/calls.h"
#include "probe/script/mistake.h"
#include "probe/source.h"

#include <stdio.h>

enum {
    MOST_PLACES = 1 << 22
};

LAP_DEFINE_AUTO(struct lap_hook_source, lap_hook_sources_close)
LAP_DEFINE_AUTO(FILE, fclose)

static void free_present(lap_present_probes *present)
{
    LAP_VEC_FREE(present);
}

static bool note_place(lap_present_probes *present, struct lap_present_probe probe,
                       struct lap_pool *pool)
{
    for (size_t i = present->count; i-- > 0;) {
        struct lap_present_probe *known = &present->items[i];

        if (known->bias == probe.bias && strcmp(known->source, probe.source) == 0) {
            known->places++;
            return true;
        }
    }
    return (probe.source = lap_pool_string(pool, probe.source)) && LAP_VEC_PUSH(present, probe);
}

int lap_probes_present(struct lap_probed_process *process, lap_present_probes *out,
                       struct lap_error *err)
{
    uint64_t list = lap_probed_symbol(process, LAP_AGENT_NAME, LAP_PROBE_LIST);
    struct lap_probe_link link = {NULL};
    bool readable = !list || lap_probed_read(process, list, &link.next, sizeof(void *));

    for (size_t count = 0; readable && link.next; count++) {
        readable = count < MOST_PLACES &&
                   lap_probed_read(process, (uintptr_t)link.next, &link, sizeof link) &&
                   link.source_size <= LAP_SCRIPT_BYTES;

        LAP_AUTO_FREE char *source = readable ? calloc(1, link.source_size + 1) : NULL;
        readable =
            source && lap_probed_read(process, (uintptr_t)link.source, source, link.source_size);
        if (readable &&
            !note_place(out, (struct lap_present_probe){source, link.bias, 1, link.is_extra},
                        &process->pool))
            return lap_fail_memory(err);
    }
    for (size_t i = 0; i < out->count / 2; i++) {
        struct lap_present_probe first = out->items[i];

        out->items[i] = out->items[out->count - 1 - i];
        out->items[out->count - 1 - i] = first;
    }
    return readable
               ? 0
               : lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                          "the probes of process %d changed while they were read", process->pid);
}

static int parse_present(struct lap_script *script, const struct lap_present_probe *probe,
                         struct lap_error *err)
{
    struct lap_text text = lap_text_of(probe->source);

    return probe->is_extra ? lap_script_add_extra(script, "--extra", text, text, err)
                           : lap_script_add(script, "an earlier probe", text, err);
}

/* The module keeps the hooks of `lastlap run --calls`. */
static int add_calls(const struct lap_probed_process *process, struct lap_hook_source **sources,
                     struct lap_error *err)
{
    static const char prefix[] = LAP_CALLS_VARIABLE "=";
    int fd = openat(process->proc, "environ", O_RDONLY | O_CLOEXEC);
    LAP_AUTO(fclose) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    LAP_AUTO_FREE char *entry = NULL;
    size_t capacity = 0;

    while (file && getdelim(&entry, &capacity, '\0', file) > 0)
        if (strncmp(entry, prefix, strlen(prefix)) == 0)
            return lap_calls_source_open(entry + strlen(prefix), sources, err);
    return 0;
}

static bool has_source(const struct lap_script *script, const char *source)
{
    LAP_VEC_FOR (probe, &script->probes)
        if (strcmp((*probe)->source, source) == 0)
            return true;
    return false;
}

/* Gives a module the probes among `kept` that are its own, and any that are added. */
static int replan(struct lap_probed_process *process, const struct lap_loaded_module *module,
                  const lap_present_probes *kept, const struct lap_probe_change *added,
                  struct lap_error *err)
{
    LAP_SCOPED(lap_script_free) struct lap_script script = {0};
    LAP_AUTO(lap_hook_sources_close) struct lap_hook_source *sources = NULL;
    struct lap_plan_bytes plan = {0};
    struct lap_hook_source *source;
    int status = add_calls(process, &sources, err);

    LAP_VEC_FOR (probe, kept)
        if (status == 0 && probe->bias == module->bias &&
            !(added && has_source(added->probes, probe->source)))
            status = parse_present(&script, probe, err);
    for (size_t i = 0; added && i < added->probes->probes.count && status == 0; i++)
        if (!LAP_VEC_PUSH(&script.probes, added->probes->probes.items[i]))
            status = lap_fail_memory(err);
    if (status < 0 || (status = lap_probe_source_open(&script, &source, err)) < 0)
        return status;
    lap_hook_sources_add(&sources, source);
    status = lap_plan_module(sources, &module->module, added ? added->problems : NULL, &plan, err);
    if (status >= 0)
        status = lap_probed_replace_plan(process, module, plan, err);
    free(plan.data);
    return status;
}

/* The loader has the agent's own hook, and lastlap's libraries are never patched. */
static bool may_be_patched(const struct lap_loaded_module *loaded)
{
    return !lap_patch_module_matches(&loaded->module, "liblastlap*") &&
           !lap_patch_module_matches(&loaded->module, "ld-*");
}

int lap_probes_add(struct lap_probed_process *process, const struct lap_probe_change *change,
                   struct lap_error *err)
{
    LAP_AUTO(lap_hook_sources_close) struct lap_hook_source *source = NULL;
    LAP_SCOPED(free_present) lap_present_probes present = {0};
    LAP_AUTO_FREE struct lap_loaded_module *changed =
        calloc(process->modules.count + 1, sizeof *changed);
    size_t count = 0;
    int status =
        changed ? lap_probe_source_open(change->probes, &source, err) : lap_fail_memory(err);

    LAP_VEC_FOR (loaded, &process->modules)
        if (status >= 0 && may_be_patched(loaded) &&
            (status = lap_probe_source_try(source, &loaded->module, err)) > 0)
            changed[count++] = *loaded;
    if (status >= 0)
        status = lap_probe_source_judge(source, LAP_NO_MORE_MODULES, err);
    if (status >= 0 &&
        (change->config || !lap_probed_symbol(process, LAP_AGENT_NAME, LAP_PROBE_LIST)))
        status = lap_probed_load_agent(process, change->agent, change->config, err);
    if (status >= 0)
        status = lap_probes_present(process, &present, err);
    for (size_t i = 0; i < count && status >= 0; i++)
        status = replan(process, &changed[i], &present, change, err);
    return status < 0 ? status : 0;
}

static bool names(const struct lap_probe *wanted, const struct lap_probe *probe)
{
    const char *name = wanted->name + (strncmp(wanted->name, "probe.", 6) == 0 ? 6 : 0);

    if (wanted->field_count || wanted->condition) {
        const char *a = wanted->source, *b = probe->source;

        while (*(a += strspn(a, " \t\r\n")) == *(b += strspn(b, " \t\r\n")) && *a)
            a++, b++;
        return *a == *b;
    }
    if (wanted->module && (!probe->module || strcmp(wanted->module, probe->module) != 0))
        return false;
    return (wanted->kind == probe->kind ||
            (wanted->kind == LAP_PLACE_ENTRY && probe->kind == LAP_PLACE_MARKER)) &&
           wanted->line == probe->line && lap_glob_match(lap_text_of(name), probe->name);
}

/* Sets `places` to 0 in those that are to go. */
static int mark(lap_present_probes *present, const struct lap_script *wanted, pid_t pid,
                struct lap_error *err)
{
    LAP_SCOPED(lap_script_free) struct lap_script parsed = {0};

    LAP_VEC_FOR (probe, present) {
        size_t before = parsed.probes.count;

        if (parse_present(&parsed, probe, err) < 0 || parsed.probes.count != before + 1)
            return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                            "process %d has a probe that cannot be read", pid);
        if (!wanted->probes.count && !probe->is_extra)
            probe->places = 0;
    }
    LAP_VEC_FOR (one, &wanted->probes) {
        struct lap_nearest nearest = {(*one)->place};
        bool found = false;

        for (size_t i = 0; i < parsed.probes.count; i++) {
            bool is_meant = names(*one, parsed.probes.items[i]);

            present->items[i].places *= !is_meant;
            found |= is_meant;
            lap_nearest_offer(&nearest, parsed.probes.items[i]->place);
        }
        if (!found)
            return lap_mistake(err, (*one)->position, "process %d has no probe '%s'%s", pid,
                               (*one)->source, lap_nearest_hint(&nearest));
    }
    return 0;
}

int lap_probes_remove(struct lap_probed_process *process, const struct lap_probe_change *change,
                      struct lap_error *err)
{
    LAP_SCOPED(free_present) lap_present_probes present = {0};
    LAP_SCOPED(free_present) lap_present_probes kept = {0};
    int status = lap_probes_present(process, &present, err);

    if (status == 0)
        status = mark(&present, change->probes, process->pid, err);
    LAP_VEC_FOR (probe, &present)
        if (status == 0 && probe->places && !LAP_VEC_PUSH(&kept, *probe))
            status = lap_fail_memory(err);
    LAP_VEC_FOR (loaded, &process->modules) {
        bool changes = false;

        LAP_VEC_FOR (probe, &present)
            changes |= probe->bias == loaded->bias && !probe->places;
        if (changes && status >= 0)
            status = replan(process, loaded, &kept, NULL, err);
    }
    return status < 0 ? status : 0;
}
