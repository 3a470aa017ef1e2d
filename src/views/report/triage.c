#include "views/report/triage.h"

#include "views/report/json_writer.h"

enum {
    LISTED_PROGRAMS = 8,
};

struct lap_triage_group {
    struct lap_signature signature;
    uint64_t count, hosts, builds, programs;
    const char *program_names[LISTED_PROGRAMS];
    int64_t first_ns, last_ns; /* Wall time. */

    /* Of the newest dump. */
    char *example, *sentence;
    struct lap_location where;
};

static struct lap_triage_group *group_for(struct lap_triage *triage,
                                          const struct lap_signature *signature)
{
    struct lap_triage_group *group = lap_map_get(&triage->by_hash, signature->hash);

    if (group)
        return group;
    group = LAP_POOL_NEW(&triage->pool, struct lap_triage_group, 1);
    if (!group)
        return NULL;
    group->signature = *signature;
    group->first_ns = INT64_MAX;
    group->last_ns = INT64_MIN;
    for (size_t i = 0; i < signature->frame_count; i++)
        if (!(group->signature.frames[i] = lap_pool_string(&triage->pool, signature->frames[i])))
            return NULL;
    group->signature.title = lap_pool_string(&triage->pool, signature->title);
    return group->signature.title && LAP_VEC_PUSH(&triage->groups, group) &&
                   lap_map_put(&triage->by_hash, signature->hash, group)
               ? group
               : NULL;
}

/* Adds one to a counter of a group, if it has not met this value before. */
static bool count_once(struct lap_triage *triage, uint64_t *counter, const void *value, size_t size)
{
    uint64_t key = lap_hash(value, size, lap_hash(&counter, sizeof counter, 0));

    if (lap_map_get(&triage->seen, key))
        return true;
    ++*counter;
    return lap_map_put(&triage->seen, key, counter);
}

static bool count_origins(struct lap_triage *triage, struct lap_triage_group *group,
                          const struct lap_process *process, const struct lap_frame *where)
{
    const struct lap_module *module = where ? where->module : NULL;
    uint64_t programs = group->programs;

    if (!count_once(triage, &group->hosts, process->hostname, strlen(process->hostname)) ||
        !count_once(triage, &group->programs, process->program, strlen(process->program)) ||
        (module && !count_once(triage, &group->builds, module->build_id, module->build_id_size)))
        return false;
    return group->programs == programs || programs >= LISTED_PROGRAMS ||
           (group->program_names[programs] = lap_pool_string(&triage->pool, process->program));
}

static bool set_example(struct lap_triage *triage, struct lap_triage_group *group, const char *path,
                        const struct lap_process *process, const struct lap_frame *where)
{
    const struct lap_cause *cause = process->causes.items;
    const char *sentence = lap_cause_sentence(&triage->scratch, process, cause,
                                              lap_diagnose(process, cause, &triage->stack));

    free(group->example);
    free(group->sentence);
    group->example = strdup(path);
    group->sentence = sentence ? strdup(sentence) : NULL;
    group->where = where ? where->location : (struct lap_location){0};
    return group->example && group->sentence;
}

int lap_triage_add(struct lap_triage *triage, const char *path, const struct lap_process *process,
                   struct lap_error *err)
{
    int64_t time_ns = lap_process_wall_ns(process, process->dump_ns);
    struct lap_signature signature;

    if (!process->causes.count)
        return lap_fail_in(
            err, path, lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "the dump has lost its cause"));

    lap_pool_reset(&triage->scratch);

    int status = lap_signature_of(triage->symbols, process, &triage->scratch, &triage->stack,
                                  &signature, err);
    if (status < 0)
        return status;

    const struct lap_frame *where =
        signature.frame_count ? lap_stack_culprit(&triage->stack) : NULL;
    struct lap_triage_group *group = group_for(triage, &signature);
    if (!group || !count_origins(triage, group, process, where) ||
        (time_ns >= group->last_ns && !set_example(triage, group, path, process, where)))
        return lap_fail_memory(err);
    group->first_ns = LAP_MIN(group->first_ns, time_ns);
    group->last_ns = LAP_MAX(group->last_ns, time_ns);
    group->count++;
    triage->dumps++;
    return 0;
}

static void write_json(const struct lap_triage_group *group, struct lap_out *out)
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
    for (size_t i = 0; i < LAP_MIN(group->programs, LISTED_PROGRAMS); i++)
        lap_json_string(&json, NULL, group->program_names[i]);
    lap_json_close(&json, ']');
    lap_json_uint(&json, "hosts", group->hosts);
    lap_json_uint(&json, "builds", group->builds);
    lap_json_string(&json, "example", group->example);
    lap_json_string(&json, "summary", group->sentence);
    lap_json_string(&json, "file", group->where.file);
    lap_json_positive(&json, "line", group->where.line);
    lap_out_string(out, "}\n");
}

static void write_origins(const struct lap_triage_group *group, struct lap_out *out)
{
    lap_out_string(out, "\n  program  ");
    for (size_t i = 0; i < LAP_MIN(group->programs, LISTED_PROGRAMS); i++) {
        lap_out_string(out, i ? ", " : "");
        lap_out_text_string(out, group->program_names[i]);
    }
    lap_out_format(out, "%s (%" PRIu64 " host%s", group->programs > LISTED_PROGRAMS ? ", ..." : "",
                   group->hosts, lap_plural(group->hosts));
    if (group->builds)
        lap_out_format(out, ", %" PRIu64 " build%s", group->builds, lap_plural(group->builds));
    lap_out_char(out, ')');
}

static void write_text(const struct lap_triage_group *group, struct lap_out *out)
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
    lap_out_string(out, "\n  first    ");
    lap_print_wall_time(out, group->first_ns);
    lap_out_string(out, "\n  last     ");
    lap_print_wall_time(out, group->last_ns);
    lap_out_string(out, "\n  example  ");
    lap_out_text_string(out, group->example);
    lap_out_string(out, "\n           ");
    lap_out_text_string(out, group->sentence);
    if (group->where.file) {
        lap_out_string(out, " at ");
        lap_out_text_string(out, basename(group->where.file));
        lap_out_format(out, ":%u", group->where.line);
    }
    lap_out_char(out, '\n');
}

static int compare_groups(const void *left, const void *right)
{
    const struct lap_triage_group *a = *(struct lap_triage_group *const *)left;
    const struct lap_triage_group *b = *(struct lap_triage_group *const *)right;

    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    if (a->last_ns != b->last_ns)
        return a->last_ns > b->last_ns ? -1 : 1;
    return a->signature.hash < b->signature.hash ? -1 : 1;
}

void lap_triage_write(struct lap_triage *triage, bool json, struct lap_out *out)
{
    LAP_VEC_SORT(&triage->groups, compare_groups);
    if (!json) {
        lap_out_format(out, "%" PRIu64 " dump%s in %zu group%s", triage->dumps,
                       lap_plural(triage->dumps), triage->groups.count,
                       lap_plural(triage->groups.count));
        if (triage->skipped)
            lap_out_format(out, "; %" PRIu64 " could not be read", triage->skipped);
        lap_out_char(out, '\n');
    }
    LAP_VEC_FOR (group, &triage->groups)
        (json ? write_json : write_text)(*group, out);
}

void lap_triage_free(struct lap_triage *triage)
{
    LAP_VEC_FOR (group, &triage->groups) {
        free((*group)->example);
        free((*group)->sentence);
    }
    LAP_VEC_FREE(&triage->groups);
    lap_map_free(&triage->by_hash);
    lap_map_free(&triage->seen);
    lap_stack_free(&triage->stack);
    lap_pool_free(&triage->pool);
    lap_pool_free(&triage->scratch);
}
