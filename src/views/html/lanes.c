/* Which process and which lane of the timeline an event or a task belongs to. */
#include "views/html/writer.h"
#include "views/report/cause.h"

#include <stdio.h>

/* Processes in different pid namespaces may share a pid, and one process may have several dumps. */
int lap_html_process_number(const struct lap_html_writer *writer, const struct lap_process *process)
{
    for (size_t i = 0; process && i < writer->processes.count; i++)
        if (writer->processes.items[i]->pid == process->pid &&
            writer->processes.items[i]->start_ns == process->start_ns)
            return (int)i;
    return LAP_UNKNOWN;
}

/* The one that the report is about comes first. */
void lap_html_find_processes(struct lap_html_writer *writer, const lap_trace_list *traces)
{
    if (writer->report->process)
        writer->out_of_memory |= !LAP_VEC_PUSH(&writer->processes, writer->report->process);
    LAP_VEC_FOR (trace, traces)
        if ((*trace)->process && lap_html_process_number(writer, (*trace)->process) == LAP_UNKNOWN)
            writer->out_of_memory |= !LAP_VEC_PUSH(&writer->processes, (*trace)->process);
}

static uint64_t lane_key(enum lap_html_lane_kind kind, int process, int32_t id)
{
    return (uint64_t)(uint32_t)process << 35 | (uint64_t)kind << 32 | (uint32_t)id;
}

struct lap_html_lane *lap_html_lane(struct lap_html_writer *writer, enum lap_html_lane_kind kind,
                                    int process, int32_t id)
{
    uint64_t key = lane_key(kind, process, id);
    struct lap_html_lane *lane = lap_map_get(&writer->lanes, key);

    if (lane)
        return lane;
    lane = LAP_POOL_NEW(&writer->pool, struct lap_html_lane, 1);
    if (lane)
        *lane = (struct lap_html_lane){writer->lane_list.count, kind, process, LAP_UNKNOWN, id};
    if (lane && lap_map_put(&writer->lanes, key, lane) && LAP_VEC_PUSH(&writer->lane_list, lane))
        return lane;
    writer->out_of_memory = true;
    return NULL;
}

static bool has_task(const struct lap_html_writer *writer, int number, const struct lap_task *task)
{
    const struct lap_process *process = writer->processes.items[number];

    return task->tgid == process->pid ||
           lap_map_get(&writer->lanes, lane_key(LAP_HTML_THREAD, number, task->tid)) ||
           (task->tgid == LAP_UNKNOWN && lap_process_thread(process, task->tid));
}

static int process_of(const struct lap_html_writer *writer, const struct lap_trace *trace,
                      const struct lap_task *task)
{
    int own = lap_html_process_number(writer, trace->dump ? trace->dump->process : trace->process);

    if (own != LAP_UNKNOWN && (trace->process || has_task(writer, own, task)))
        return own;
    for (int i = 0; i < (int)writer->processes.count; i++)
        if (has_task(writer, i, task))
            return i;
    return LAP_UNKNOWN;
}

/* A dump's kernel events tell only a part of what other processes did, so those share one lane. */
static struct lap_html_lane *lane_of(struct lap_html_writer *writer, const struct lap_trace *trace,
                                     const struct lap_task *task)
{
    int process = process_of(writer, trace, task);

    if (task->tid < 0)
        return lap_html_lane(writer, LAP_HTML_NO_THREAD, process, 0);
    if (process == LAP_UNKNOWN && writer->processes.count)
        return lap_html_lane(writer, LAP_HTML_OTHERS, process, 0);

    struct lap_html_lane *lane = lap_html_lane(writer, LAP_HTML_THREAD, process, task->tid);
    if (lane && task->tgid != LAP_UNKNOWN)
        lane->pid = task->tgid;
    if (lane && (!task->tid || (task->comm && *task->comm)))
        snprintf(lane->name, sizeof lane->name, "%s", task->tid ? task->comm : "idle");
    return lane;
}

static void put_actor(struct lap_html_writer *writer, const struct lap_html_actor *actor,
                      const struct lap_task *task, int32_t cpu, bool in_interrupt)
{
    struct lap_json *json = &writer->tables[LAP_HTML_ACTORS].json;

    lap_json_open(json, NULL, '{');
    lap_json_uint(json, "lane", actor->lane->number);
    lap_json_int(json, "cpuLane", actor->cpu ? (int64_t)actor->cpu->number : LAP_UNKNOWN);
    lap_html_put_name(writer, json, "comm", task->comm);
    lap_json_int(json, "pid", task->tgid);
    lap_json_int(json, "tid", task->tid);
    lap_json_int(json, "cpu", cpu);
    lap_json_bool(json, "interrupt", in_interrupt);
    lap_json_close(json, '}');
}

const struct lap_html_actor *lap_html_actor(struct lap_html_writer *writer,
                                            const struct lap_event *event,
                                            const struct lap_task *task)
{
    const struct lap_trace *trace = event->class->trace;
    const struct lap_task own = {event->tid, event->pid, .comm = event->comm};
    bool in_interrupt = !task && event->in_interrupt;

    task = task ? task : &own;

    int64_t ids[] = {(intptr_t)trace, task->tgid, task->tid, event->cpu, in_interrupt};
    uint64_t key =
        lap_hash(ids, sizeof ids, task->comm ? lap_hash(task->comm, strlen(task->comm), 0) : 0);
    struct lap_html_actor *actor = lap_map_get(&writer->actors, key);

    if (actor)
        return actor;
    actor = LAP_POOL_NEW(&writer->pool, struct lap_html_actor, 1);
    if (actor) {
        *actor = (struct lap_html_actor){writer->actors.count, lane_of(writer, trace, task)};
        if (trace->has_tasks && event->cpu != LAP_UNKNOWN)
            actor->cpu = lap_html_lane(writer, LAP_HTML_CPU, LAP_UNKNOWN, event->cpu);
    }
    if (!actor || !actor->lane || !lap_map_put(&writer->actors, key, actor)) {
        writer->out_of_memory = true;
        return NULL;
    }
    put_actor(writer, actor, task, event->cpu, in_interrupt);
    return actor;
}

static void put_processes(struct lap_html_writer *writer, struct lap_json *json)
{
    lap_json_open(json, "processes", '[');
    LAP_VEC_FOR (item, &writer->processes) {
        const struct lap_process *process = *item;

        lap_json_open(json, NULL, '{');
        lap_html_put_name(writer, json, "program", process->program);
        lap_json_int(json, "pid", process->pid);
        lap_html_put_name(writer, json, "fate",
                          process->causes.count ? lap_cause_sentence(&writer->pool, process,
                                                                     process->causes.items, NULL)
                                                : NULL);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
}

void lap_html_put_lanes(struct lap_html_writer *writer, struct lap_json *json)
{
    static const char *const kinds[] = {"thread", "requests", "cpu", "none", "others"};

    put_processes(writer, json);
    lap_json_open(json, "lanes", '[');
    LAP_VEC_FOR (item, &writer->lane_list) {
        const struct lap_html_lane *lane = *item;

        lap_json_open(json, NULL, '{');
        lap_json_text(json, "kind", kinds[lane->kind]);
        lap_json_int(json, "process", lane->process);
        lap_json_int(json, "pid", lane->pid);
        lap_json_int(json, "id", lane->id);
        lap_html_put_name(writer, json, "name", lane->name);
        lap_json_int(json, "firstRow", lane->first_row);
        lap_json_uint(json, "rows", lane->rows.count);
        lap_json_bool(json, "hasStates", lane->has_states);
        lap_json_close(json, '}');
        lap_html_block_drain(&writer->blocks);
    }
    lap_json_close(json, ']');
}
