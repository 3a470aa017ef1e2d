#include "views/report/triage.h"

#include "base/words.h"
#include "views/json.h"
#include "views/report/cause.h"

enum {
    SHOWN_VALUES = 6
};

/* How many values, from this one on, have its key. */
static size_t values_of_key(const struct lap_triage_group *group,
                            const struct lap_triage_value *first)
{
    const struct lap_triage_value *end = first;

    while (end < group->values.items + group->values.count &&
           strcmp(end->annotation.key, first->annotation.key) == 0)
        end++;
    return (size_t)(end - first);
}

static void write_values_json(const struct lap_triage_group *group, struct lap_json *json)
{
    lap_json_open(json, "annotations", '{');
    for (size_t at = 0; at < group->values.count;) {
        const struct lap_triage_value *value = &group->values.items[at];
        size_t count = values_of_key(group, value);

        lap_json_open(json, value->annotation.key, '[');
        for (at += count; count--; value++) {
            lap_json_open(json, NULL, '{');
            lap_json_string(json, "value", value->annotation.value);
            lap_json_uint(json, "count", value->count);
            lap_json_wall_time(json, "first", value->first_ns);
            lap_json_wall_time(json, "last", value->last_ns);
            lap_json_close(json, '}');
        }
        lap_json_close(json, ']');
    }
    lap_json_close(json, '}');
    lap_json_bool(json, "annotations_cut", group->values_cut);
}

/* "version: 1.9 (2), 1.10 (40)". Of many values, the lowest and the highest. */
static void write_values(const struct lap_triage_group *group, struct lap_out *out)
{
    for (size_t at = 0, count; at < group->values.count; at += count) {
        const struct lap_triage_value *values = &group->values.items[at];

        count = values_of_key(group, values);
        lap_out_string(out, at ? "\n           " : "\n  about    ");
        lap_out_text_string(out, values->annotation.key);
        for (size_t i = 0; i < count; i++) {
            if (i == SHOWN_VALUES / 2 && count > SHOWN_VALUES + 1) {
                lap_out_format(out, ", %zu more", count - SHOWN_VALUES);
                i = count - SHOWN_VALUES / 2;
            }
            lap_out_string(out, i ? ", "
                                : count > 1 && !strcmp(values->annotation.key, "version")
                                    ? ": since "
                                    : ": ");
            lap_out_text_string(out, values[i].annotation.value);
            lap_out_format(out, " (%" PRIu64 ")", values[i].count);
        }
    }
    if (group->values_cut)
        lap_out_string(out, "\n           and more values, which were not counted");
}

static void write_json(const struct lap_triage_group *group, const char *sentence,
                       struct lap_out *out)
{
    struct lap_json json = {out};

    lap_json_open(&json, NULL, '{');
    lap_json_hash(&json, "signature", group->signature.hash);
    lap_json_uint(&json, "count", group->count);
    lap_json_string(&json, "title", group->signature.title);
    lap_json_open(&json, "frames", '[');
    for (size_t i = 0; i < group->signature.frame_count; i++)
        lap_json_string(&json, NULL, group->signature.frames[i]);
    lap_json_close(&json, ']');
    lap_json_bool(&json, "named", !group->signature.unnamed);
    lap_json_wall_time(&json, "first", group->first_ns);
    lap_json_wall_time(&json, "last", group->last_ns);
    lap_json_open(&json, "programs", '[');
    for (size_t i = 0; i < LAP_MIN(group->programs, LAP_LISTED_PROGRAMS); i++)
        lap_json_string(&json, NULL, group->program_names[i]);
    lap_json_close(&json, ']');
    lap_json_uint(&json, "hosts", group->hosts);
    lap_json_uint(&json, "builds", group->builds);
    write_values_json(group, &json);
    lap_json_string(&json, "example", group->example);
    lap_json_string(&json, "summary", sentence);
    lap_json_string(&json, "file", group->where.file);
    lap_json_positive(&json, "line", group->where.line);
    lap_out_string(out, "}\n");
}

static void write_origins(const struct lap_triage_group *group, struct lap_out *out)
{
    lap_out_string(out, "\n  program  ");
    for (size_t i = 0; i < LAP_MIN(group->programs, LAP_LISTED_PROGRAMS); i++) {
        lap_out_string(out, i ? ", " : "");
        lap_out_text_string(out, group->program_names[i]);
    }
    lap_out_format(out, "%s (%" PRIu64 " host%s",
                   group->programs > LAP_LISTED_PROGRAMS ? ", ..." : "", group->hosts,
                   lap_plural(group->hosts));
    if (group->builds)
        lap_out_format(out, ", %" PRIu64 " build%s", group->builds, lap_plural(group->builds));
    lap_out_char(out, ')');
}

static void write_text(const struct lap_triage_group *group, const char *sentence,
                       struct lap_out *out)
{
    const struct lap_signature *signature = &group->signature;

    lap_out_format(out, "\n%s%" PRIu64 " dump%s: ", out->colour ? "\033[1m" : "", group->count,
                   lap_plural(group->count));
    lap_out_text_string(out, signature->title);
    for (size_t i = 0; i < signature->frame_count; i++) {
        lap_out_string(out, i ? " < " : " in ");
        lap_out_text_string(out, signature->frames[i]);
    }
    lap_out_format(out, "%s\n  group    %016" PRIx64, out->colour ? "\033[0m" : "",
                   signature->hash);
    if (signature->unnamed)
        lap_out_string(out, " (frames without names group one build alone; try --debug-dir)");
    write_origins(group, out);
    write_values(group, out);
    lap_out_string(out, "\n  first    ");
    lap_print_wall_time(out, group->first_ns);
    lap_out_string(out, "\n  last     ");
    lap_print_wall_time(out, group->last_ns);
    lap_out_string(out, "\n  example  ");
    lap_out_text_string(out, group->example);
    lap_out_string(out, "\n           ");
    lap_out_text_string(out, sentence);
    if (group->where.file) {
        lap_out_string(out, " at ");
        lap_out_text_string(out, basename(group->where.file));
        lap_out_format(out, ":%u", group->where.line);
    }
    lap_out_char(out, '\n');
}

void lap_triage_write(const struct lap_triage *triage, bool json, struct lap_out *out)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};

    if (!json) {
        lap_out_format(out, "%" PRIu64 " dump%s in %zu group%s", triage->dumps,
                       lap_plural(triage->dumps), triage->groups.count,
                       lap_plural(triage->groups.count));
        if (triage->skipped)
            lap_out_format(out, "; %" PRIu64 " could not be read", triage->skipped);
        lap_out_char(out, '\n');
    }
    LAP_VEC_FOR (slot, &triage->groups) {
        const struct lap_triage_group *group = *slot;
        const char *sentence = lap_cause_sentence(&pool, &(struct lap_process){.pid = group->pid},
                                                  &group->cause, group->diagnosis);

        (json ? write_json : write_text)(group, sentence, out);
    }
}
