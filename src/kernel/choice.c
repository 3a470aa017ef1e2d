/* From a list of events as a user writes it to the events that are enabled. */
#include "base/macros.h"
#include "kernel/format.h"
#include "kernel/instance.h"
#include "kernel/roles.h"

#include <stdio.h>

#define SEPARATORS ", \t\n"

#define MODEL_EVENTS                                                                               \
    "task:task_newtask,task:task_rename,sched:sched_process_exec,sched:sched_process_exit,"        \
    "sched:sched_switch"
#define DEFAULT_EVENTS                                                                             \
    MODEL_EVENTS ",sched:sched_waking,sched:sched_wakeup,sched:sched_wakeup_new,"                  \
                 "sched:sched_migrate_task,sched:sched_process_fork,sched:sched_process_free"

struct candidate {
    const char *full_name, *system, *name;
    bool chosen, named;
};

typedef LAP_VEC(struct candidate) candidate_list;

static int list_candidates(struct lap_instance *instance, candidate_list *out,
                           struct lap_error *err)
{
    struct lap_text rest;
    int status = lap_instance_read(instance, instance->tracefs, "available_events", &rest, err);

    while (status == 0 && rest.size) {
        struct lap_text line = lap_text_split(&rest, "\n"), name = line;
        struct lap_text system = lap_text_split(&name, ":");
        struct candidate candidate = {
            lap_pool_copy(&instance->pool, line.start, line.size),
            lap_pool_copy(&instance->pool, system.start, system.size),
            lap_pool_copy(&instance->pool, name.start, name.size),
        };

        if (!candidate.full_name || !candidate.system || !candidate.name ||
            !LAP_VEC_PUSH(out, candidate))
            status = lap_fail_memory(err);
    }
    return status;
}

static bool is_among(const char *events, const struct candidate *candidate)
{
    return lap_globs_select(lap_text_of(events), candidate->full_name);
}

/* A pattern is SYSTEM:EVENT, SYSTEM/EVENT, or either of the two alone. */
static bool matches(struct lap_text pattern, const struct candidate *candidate)
{
    struct lap_text name = pattern, system = lap_text_split(&name, ":/");

    if (lap_text_is(pattern, "default"))
        return is_among(DEFAULT_EVENTS, candidate);
    if (lap_text_is(pattern, "interrupts"))
        return is_among(LAP_INTERRUPT_ENTRIES "," LAP_INTERRUPT_EXITS, candidate);
    if (system.size == pattern.size)
        return lap_text_is(pattern, "all") || lap_glob_match(pattern, candidate->system) ||
               lap_glob_match(pattern, candidate->name);
    return (!system.size || lap_glob_match(system, candidate->system)) &&
           (!name.size || lap_glob_match(name, candidate->name));
}

static bool mark(candidate_list *candidates, struct lap_text pattern, bool chosen)
{
    bool is_group = lap_text_is(pattern, "default") || lap_text_is(pattern, "interrupts");
    bool found = is_group;

    LAP_VEC_FOR (candidate, candidates) {
        if (matches(pattern, candidate)) {
            candidate->chosen = chosen;
            candidate->named = chosen && !is_group;
            found = true;
        }
    }
    return found;
}

static int apply_list(candidate_list *candidates, struct lap_text list, struct lap_error *err)
{
    bool first = true;

    while (list.size) {
        struct lap_text pattern = lap_text_split(&list, SEPARATORS);
        bool excludes = pattern.size && (pattern.start[0] == '-' || pattern.start[0] == '!');

        if (!pattern.size)
            continue;
        if (first && excludes)
            mark(candidates, lap_text_of("default"), true);
        first = false;
        pattern = (struct lap_text){pattern.start + excludes, pattern.size - excludes};
        if (!mark(candidates, pattern, !excludes))
            return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                            "this kernel has no event '%.*s'; available_events in tracefs lists "
                            "those that it has",
                            (int)LAP_MIN(pattern.size, 200), pattern.start);
    }
    if (first)
        mark(candidates, lap_text_of("default"), true);
    return 0;
}

/* The model needs only each task's last switch, after which its tid means no one. */
static int keep_last_switches(struct lap_instance *instance, struct lap_error *err)
{
    const struct lap_instance_event *event = &instance->events.items[instance->events.count - 1];
    struct lap_format *format;
    char filter[48];
    int status = lap_format_parse(event->system, event->format, instance->layout.long_size,
                                  &instance->pool, &format, err);

    if (status < 0)
        return status;
    snprintf(filter, sizeof filter, "prev_state & %llu",
             (unsigned long long)format->task_event.bits.dead);
    return lap_instance_write(instance, "events/sched/sched_switch/filter", filter, err);
}

static int enable(struct lap_instance *instance, const struct candidate *candidate,
                  bool *all_switches, struct lap_error *err)
{
    if (!candidate->chosen && !is_among(MODEL_EVENTS, candidate))
        return 0;

    int status = lap_instance_enable(instance, lap_text_of(candidate->system),
                                     lap_text_of(candidate->name), !candidate->chosen, err);
    if (status < 0)
        return status;
    instance->events.items[instance->events.count - 1].named = candidate->named;
    if (strcmp(candidate->full_name, "sched:sched_switch") != 0)
        return 0;
    *all_switches = candidate->chosen;
    return candidate->chosen ? 0 : keep_last_switches(instance, err);
}

int lap_instance_choose(struct lap_instance *instance, const char *list, bool *all_switches,
                        struct lap_error *err)
{
    candidate_list candidates = {0};
    int status = list_candidates(instance, &candidates, err);

    *all_switches = false;
    if (status == 0)
        status = apply_list(&candidates, lap_text_of(list), err);
    for (size_t i = 0; i < candidates.count && status == 0; i++)
        status = enable(instance, &candidates.items[i], all_switches, err);
    LAP_VEC_FREE(&candidates);
    return status;
}
