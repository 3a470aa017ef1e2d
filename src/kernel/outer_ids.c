/*
 * Kernel events carry the ids of the outermost pid namespace, and nothing in an inner one shows
 * those. But sched_process_wait does: it records the outer id of whatever waitid() is asked about,
 * child or not. So a short-lived instance watches this thread ask about each id.
 */
#include "base/scope.h"
#include "kernel/format.h"
#include "kernel/instance.h"
#include "kernel/proc.h"

#include <stdio.h>
#include <sys/wait.h>

struct probe {
    struct lap_instance instance;
    uint8_t *page;
    struct lap_ftrace_record *records;
};

static void close_probe(struct probe *probe)
{
    free(probe->page);
    free(probe->records);
    lap_instance_close(&probe->instance);
}

/* Empties the buffers, and gives the id at `offset` in the one record that they held, or 0. */
static int32_t take_id(struct probe *probe, uint32_t offset)
{
    const struct lap_instance *instance = &probe->instance;
    int32_t id = 0;
    ssize_t size;

    LAP_VEC_FOR (cpu, &instance->cpus) {
        while ((size = lap_instance_take_page(instance, cpu, probe->page, NULL)) > 0) {
            if (!lap_page_parse(&instance->layout, probe->page, (size_t)size, probe->records).count)
                continue;

            struct lap_cursor record = lap_cursor_over(probe->records->data, probe->records->size);
            lap_cursor_seek(&record, offset);
            id = (int32_t)lap_cursor_u32(&record);
        }
    }
    return id;
}

/* A marker carries its writer's outer id, with which the instance is kept to this thread. */
static int watch_self(struct probe *probe, struct lap_error *err)
{
    char tid[16];
    int status;

    if ((status = lap_instance_write(&probe->instance, "tracing_on", "1", err)) < 0 ||
        (status = lap_instance_write(&probe->instance, "trace_marker", "who", err)) < 0)
        return status;
    snprintf(tid, sizeof tid, "%d", take_id(probe, LAP_RECORD_TID));
    if ((status = lap_instance_write(&probe->instance, "set_event_pid", tid, err)) < 0)
        return status;
    return lap_instance_enable(&probe->instance, lap_text_of("sched"),
                               lap_text_of("sched_process_wait"), false, err);
}

/* Gives the offset of the id in the event, or a lap_status. */
static int open_probe(struct probe *probe, struct lap_error *err)
{
    int status = lap_instance_open(&probe->instance, 1, err);

    if (status < 0)
        return status;
    probe->page = malloc(probe->instance.page_size);
    probe->records = calloc(lap_page_capacity(probe->instance.page_size), sizeof *probe->records);
    if (!probe->page || !probe->records)
        return lap_fail_memory(err);
    if ((status = watch_self(probe, err)) < 0)
        return status;

    struct lap_text format = probe->instance.events.items[0].format;
    for (struct lap_field_line line; lap_format_next_field(&format, &line);)
        if (lap_text_is(line.name, "pid"))
            return (int)line.offset;
    return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                    "this kernel cannot tell the ids that a pid namespace's tasks have outside it");
}

static int32_t outer_id(struct probe *probe, uint32_t offset, int32_t id)
{
    siginfo_t ignored;

    if (id <= 0)
        return LAP_UNKNOWN;
    waitid(P_PID, (id_t)id, &ignored, WEXITED | WNOHANG | WNOWAIT);
    id = take_id(probe, offset);
    return id > 0 ? id : LAP_UNKNOWN;
}

int lap_facts_to_outer_ids(lap_fact_list *facts, struct lap_error *err)
{
    LAP_SCOPED(close_probe) struct probe probe = {0};
    int offset = open_probe(&probe, err);
    size_t kept = 0;

    if (offset < 0)
        return offset;
    LAP_VEC_FOR (fact, facts) {
        fact->tid = outer_id(&probe, (uint32_t)offset, fact->tid);
        fact->tgid = outer_id(&probe, (uint32_t)offset, fact->tgid);
        fact->parent = outer_id(&probe, (uint32_t)offset, fact->parent);
        if (fact->tid != LAP_UNKNOWN && fact->tgid != LAP_UNKNOWN)
            facts->items[kept++] = *fact;
    }
    facts->count = kept;
    return 0;
}
