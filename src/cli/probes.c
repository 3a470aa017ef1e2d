#include "cli/probes.h"

#include "arena/layout.h"
#include "arena/rules.h"
#include "supervise/environment.h"

#include <stdio.h>

static int require_probe(const struct lap_script *script, size_t before, const char *origin,
                         struct lap_error *err)
{
    if (script->probes.count > before)
        return 0;
    return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "%s: it holds no probe", origin);
}

int lap_cli_read_probes(const char *option, const struct lap_arguments *texts,
                        const struct lap_arguments *files, struct lap_script *script,
                        struct lap_error *err)
{
    int status = 0;

    for (size_t i = 0; i < texts->count && status == 0; i++) {
        size_t before = script->probes.count;
        char origin[64];

        snprintf(origin, sizeof origin, texts->count > 1 ? "%s[%zu]" : "%s", option, i + 1);
        status = lap_script_add(script, origin, lap_text_of(texts->items[i]), err);
        if (status == 0)
            status = require_probe(script, before, origin, err);
    }
    for (size_t i = 0; i < files->count && status == 0; i++) {
        size_t before = script->probes.count;

        status = lap_script_add_file(script, files->items[i], err);
        if (status == 0 && script->probes.count == before)
            lap_cli_say("warning: %s: it holds no probe", files->items[i]);
    }
    return status;
}

static int pass_on(struct lap_text rule, struct lap_error *err)
{
    struct lap_text rest = rule, bad;
    const char *fault = lap_rules_next_fault(LAP_RULES_EXTRA, &rest, &bad);

    if (fault)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "--extra: '%.*s': %s", (int)bad.size,
                        bad.start, fault);
    if (rule.size >= LAP_MAX_RULES)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET, "--extra: longer than %d bytes",
                        LAP_MAX_RULES - 1);

    LAP_AUTO_FREE char *copy = strndup(rule.start, rule.size);
    return copy ? lap_environment_append("LASTLAP_EXTRA", ';', copy, err) : lap_fail_memory(err);
}

int lap_cli_read_extras(const struct lap_arguments *rules, struct lap_script *script,
                        struct lap_error *err)
{
    int status = 0;

    for (size_t i = 0; i < rules->count; i++) {
        struct lap_text whole = lap_text_of(rules->items[i]), bad;

        for (struct lap_text rest = whole; rest.size && status == 0;) {
            struct lap_text rule = lap_script_next_rule(&rest), tried = rule;
            bool has_more =
                memchr(rule.start, '$', rule.size) || memchr(rule.start, '=', rule.size);

            if (has_more && lap_rules_next_fault(LAP_RULES_EXTRA, &tried, &bad))
                status = lap_script_add_extra(script, "--extra", whole, rule, err);
            else if (rule.size)
                status = pass_on(rule, err);
        }
    }
    return status;
}

int lap_cli_add_probes(const struct lap_script *script, const char *command,
                       const struct lap_symbol_paths *paths, struct lap_hook_source **sources,
                       struct lap_error *err)
{
    struct lap_hook_source *source;

    if (!script->probes.count)
        return 0;

    int status = lap_probe_source_open(script, &source, err);
    if (status < 0)
        return status;
    lap_hook_sources_add(sources, source);
    return lap_probe_source_check(source, command, paths, err);
}
