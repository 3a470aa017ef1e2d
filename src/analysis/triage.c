#include "analysis/triage.h"

#include "base/macros.h"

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
    return group->programs == programs || programs >= LAP_LISTED_PROGRAMS ||
           (group->program_names[programs] = lap_pool_string(&triage->pool, process->program));
}

static bool count_value(struct lap_triage *triage, struct lap_triage_group *group,
                        struct lap_key_value annotation, int64_t time_ns)
{
    uint64_t hash = lap_hash(annotation.key, strlen(annotation.key) + 1, group->signature.hash);

    hash = lap_hash(annotation.value, strlen(annotation.value), hash);

    uintptr_t number = (uintptr_t)lap_map_get(&triage->values, hash);
    if (!number) {
        /* A key such as an id may have any number of values, and must not crowd out the version. */
        bool is_version = strcmp(annotation.key, "version") == 0;
        struct lap_triage_value value = {.first_ns = time_ns, .last_ns = time_ns};

        if (group->values.count >= LAP_LISTED_VALUES / (is_version ? 1 : 2))
            return group->values_cut = true;
        value.annotation.key = lap_pool_string(&triage->pool, annotation.key);
        value.annotation.value = lap_pool_string(&triage->pool, annotation.value);
        number = group->values.count + 1;
        if (!value.annotation.key || !value.annotation.value ||
            !LAP_VEC_PUSH(&group->values, value) ||
            !lap_map_put(&triage->values, hash, (void *)number))
            return false;
    }

    struct lap_triage_value *value = &group->values.items[number - 1];
    value->count++;
    value->first_ns = LAP_MIN(value->first_ns, time_ns);
    value->last_ns = LAP_MAX(value->last_ns, time_ns);
    return true;
}

static bool set_example(struct lap_triage *triage, struct lap_triage_group *group, const char *path,
                        const struct lap_process *process, const struct lap_frame *where)
{
    free(group->example);
    free((char *)group->cause.name);
    free((char *)group->cause.reason);
    group->example = strdup(path);
    group->pid = process->pid;
    group->cause = *process->causes.items;
    group->diagnosis = lap_diagnose(process, &group->cause, &triage->stack);
    group->cause.name = strdup(group->cause.name);
    group->cause.reason = strdup(group->cause.reason);
    group->where = where ? where->location : (struct lap_location){0};
    return group->example && group->cause.name && group->cause.reason;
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
    LAP_VEC_FOR (annotation, &process->annotations)
        if (!count_value(triage, group, *annotation, time_ns))
            return lap_fail_memory(err);
    group->first_ns = LAP_MIN(group->first_ns, time_ns);
    group->last_ns = LAP_MAX(group->last_ns, time_ns);
    group->count++;
    triage->dumps++;
    return 0;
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

static int compare_values(const void *left, const void *right)
{
    const struct lap_triage_value *a = left, *b = right;
    int order = strcmp(a->annotation.key, b->annotation.key);

    return order ? order : strverscmp(a->annotation.value, b->annotation.value);
}

void lap_triage_sort(struct lap_triage *triage)
{
    LAP_VEC_FOR (group, &triage->groups)
        LAP_VEC_SORT(&(*group)->values, compare_values);
    LAP_VEC_SORT(&triage->groups, compare_groups);
}

void lap_triage_free(struct lap_triage *triage)
{
    LAP_VEC_FOR (group, &triage->groups) {
        LAP_VEC_FREE(&(*group)->values);
        free((*group)->example);
        free((char *)(*group)->cause.name);
        free((char *)(*group)->cause.reason);
    }
    LAP_VEC_FREE(&triage->groups);
    lap_map_free(&triage->by_hash);
    lap_map_free(&triage->seen);
    lap_map_free(&triage->values);
    lap_stack_free(&triage->stack);
    lap_pool_free(&triage->pool);
    lap_pool_free(&triage->scratch);
}
