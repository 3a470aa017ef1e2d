/* The events, a few thousand to a block, and what the index says of each such chunk. */
#include "views/export/export.h"
#include "views/html/writer.h"

/* A chunk ends at either limit. script/search.js numbers its events in 16 bits. */
#define CHUNK_EVENTS 8192
#define CHUNK_SIZE (1 << 20)

#define INDEX_BLOCK_SIZE (1 << 20)

/* A class of calls that may be to any function counts as one for each. */
static size_t class_of(struct lap_html_writer *writer, const struct lap_event *event)
{
    const struct lap_event_class *class = event->class;
    uint64_t key[] = {(uintptr_t) class,
                      (uint64_t)lap_event_number(event, class->function_field, 0)};
    struct lap_json *json = &writer->tables[LAP_HTML_CLASSES].json;
    struct lap_function_name buffer;
    bool is_new;
    size_t place = lap_html_place(writer, &writer->classes,
                                  key[1] ? lap_hash(key, sizeof key, 0) : key[0], &is_new);

    if (!is_new)
        return place;

    const char *function = class->role == LAP_ROLE_CALL ? lap_call_function(event, &buffer) : NULL;
    lap_json_open(json, NULL, '{');
    lap_html_put_name(writer, json, "name", class->function_field ? function : class->name);
    lap_html_put_name(writer, json, "function", function);
    lap_json_text(json, "kind", lap_export_kind(event));
    lap_json_bool(json, "own", class->trace->process != NULL);
    lap_json_bool(json, "allocates", class->recorded == LAP_RECORDED_ALLOCATION);
    lap_json_text(json, "io", lap_html_io_kind(class->recorded));
    lap_json_close(json, '}');
    return place;
}

static void count_in_lane(struct lap_html_writer *writer, struct lap_html_lane *lane)
{
    if (!lane->count++) {
        lane->first = writer->time;
        writer->out_of_memory |= !LAP_VEC_PUSH(&writer->chunk_lanes, lane);
    }
    lane->last = writer->time;
}

static void put_cause(struct lap_html_writer *writer, const struct lap_process *process)
{
    const struct lap_process *reported = writer->report->process;
    struct lap_json *json = &writer->tables[LAP_HTML_CAUSES].json;

    lap_json_open(json, NULL, '{');
    lap_json_int(json, "event", writer->event);
    lap_json_int(json, "time", writer->time);
    lap_json_uint(json, "lane", writer->actor->lane->number);
    lap_html_put_name(writer, json, "kind", process->causes.items->name);
    lap_json_bool(json, "reported",
                  reported && process->pid == reported->pid &&
                      process->dump_ns == reported->dump_ns);
    lap_json_close(json, '}');
}

static void begin_chunk(struct lap_html_writer *writer)
{
    writer->chunk = lap_html_block_begin(&writer->blocks, false);
    writer->chunk_time = writer->time;
    lap_json_open(&writer->chunk, NULL, '{');
    lap_json_open(&writer->chunk, "events", '[');
}

static void describe_chunk(struct lap_html_writer *writer)
{
    struct lap_json *json = &writer->tables[LAP_HTML_CHUNKS].json;

    lap_json_open(json, NULL, '{');
    lap_json_uint(json, "block", writer->blocks.count);
    lap_json_uint(json, "size", lap_html_block_size(&writer->blocks));
    lap_json_int(json, "first", writer->chunk_event);
    lap_json_int(json, "count", writer->event - writer->chunk_event);
    lap_json_int(json, "start", writer->chunk_time);
    lap_json_int(json, "end", writer->time);
    lap_json_open(json, "lanes", '[');
    LAP_VEC_FOR (item, &writer->chunk_lanes) {
        struct lap_html_lane *lane = *item;

        LAP_HTML_PUT_NUMBERS(json, (int64_t)lane->number, lane->count, lane->first, lane->last);
        lane->count = 0;
    }
    writer->chunk_lanes.count = 0;
    lap_json_close(json, ']');
    lap_html_put_tables(writer, json, LAP_HTML_LOSSES, LAP_HTML_LOSSES);
    lap_json_close(json, '}');
}

static void put_index_if_large(struct lap_html_writer *writer)
{
    size_t size = 0;

    for (size_t i = LAP_HTML_LONG_SPANS; i < LAP_HTML_TABLE_COUNT; i++)
        size += writer->tables[i].items.used;
    if (size < INDEX_BLOCK_SIZE)
        return;

    struct lap_json json = lap_html_block_begin(&writer->blocks, true);
    lap_json_open(&json, NULL, '{');
    lap_html_put_tables(writer, &json, LAP_HTML_LONG_SPANS, LAP_HTML_MEMORY);
    lap_json_close(&json, '}');
    lap_html_block_end(&writer->blocks);
}

void lap_html_end_chunk(struct lap_html_writer *writer)
{
    if (writer->event == writer->chunk_event)
        return;
    lap_json_close(&writer->chunk, ']');
    lap_html_put_tables(writer, &writer->chunk, LAP_HTML_SPANS, LAP_HTML_STEPS);
    lap_json_close(&writer->chunk, '}');
    describe_chunk(writer);
    lap_html_block_end(&writer->blocks);
    writer->chunk_event = writer->event;
    put_index_if_large(writer);
}

/* Returns the time since the event before. The page bisects times, so they must not step back. */
static int64_t advance_time(struct lap_html_writer *writer, const struct lap_event *event)
{
    int64_t before = writer->time, wall_ns;

    if (writer->event == 0)
        writer->origin = lap_event_order(event);
    writer->has_wall_time |= lap_wall_time_of(event, &wall_ns);

    uint64_t time = lap_elapsed(writer->origin, lap_event_order(event));
    writer->time = LAP_MAX((int64_t)LAP_MIN(time, INT64_MAX - 1), before);
    if (!writer->has_history && event->class->kind != LAP_EVENT_NOTE) {
        writer->has_history = true;
        writer->history_start = writer->time;
    }
    return writer->time - before;
}

void lap_html_put_event(struct lap_html_writer *writer, const struct lap_event *event)
{
    const struct lap_process *process = event->class->trace->process;
    const struct lap_html_actor *actor = lap_html_actor(writer, event, NULL);
    struct lap_json *json = &writer->chunk;
    int64_t step = advance_time(writer, event);

    if (!actor)
        return;
    writer->actor = actor;
    writer->class = class_of(writer, event);
    if (writer->event == writer->chunk_event) {
        begin_chunk(writer);
        step = 0;
    }
    lap_json_open(json, NULL, '[');
    LAP_HTML_PUT_NUMBERS(json, step, (int64_t)actor->number, (int64_t)writer->class);
    lap_html_put_fields(writer, json, event);
    lap_json_close(json, ']');
    lap_html_block_drain(&writer->blocks);

    count_in_lane(writer, actor->lane);
    if (actor->cpu)
        count_in_lane(writer, actor->cpu);
    if (event->class->kind == LAP_EVENT_LOSS)
        LAP_HTML_PUT_NUMBERS(&writer->tables[LAP_HTML_LOSSES].json,
                             (int64_t)(actor->cpu ? actor->cpu : actor->lane)->number,
                             writer->time);
    if (event->class->role == LAP_ROLE_DUMP_CAUSE && process && process->causes.count)
        put_cause(writer, process);
    lap_html_see_bars(writer, event);
    lap_html_see_io(writer, event);

    if (++writer->event - writer->chunk_event == CHUNK_EVENTS ||
        lap_html_block_size(&writer->blocks) >= CHUNK_SIZE)
        lap_html_end_chunk(writer);
}
