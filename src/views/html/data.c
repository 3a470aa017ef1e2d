/* Everything that the page shows, as JSON. The events stream out; the tables follow them. */
#include "base/map.h"
#include "views/export/export.h"
#include "views/export/states.h"
#include "views/html/html.h"
#include "views/print/print.h"
#include "views/report/typed.h"

#include <inttypes.h>

/* The key of the lane that all events of other processes' tasks share. */
#define OTHER_TASKS (-2)

/* About the longest string that Chromium makes. */
#define MAX_SIZE 512000000

struct lane {
    size_t number;
    int32_t tid;
    char name[64];
};

/* An array that is written after the events. */
struct table {
    struct lap_out items;
    size_t count;
};

enum table_name {
    CLASSES,
    STATES,
    MEMORY,
    NOTES,
    TEXTS,
    TABLE_COUNT
};

struct page {
    const struct lap_report *report;
    struct lap_out *out;
    struct lap_printer *brief, *full;
    struct lap_type_cache types;
    struct lap_pool values; /* Of one typed reference. */
    struct lap_out json, text;
    struct table tables[TABLE_COUNT];

    struct lap_pool pool;
    struct lap_map lanes, classes, texts; /* The last two hold a place in their table, plus one. */
    LAP_VEC(struct lane *) lane_list;
    bool out_of_memory;
    uint64_t size;

    size_t count; /* Of the events so far, and so the number of the present one. */
    int64_t first, last, cause;
    bool has_wall_time;
};

static void end_page(struct page *page)
{
    lap_printer_close(page->brief);
    lap_printer_close(page->full);
    lap_type_cache_free(&page->types);
    lap_pool_free(&page->values);
    lap_out_close(&page->json);
    lap_out_close(&page->text);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        lap_out_close(&page->tables[i].items);
    lap_pool_free(&page->pool);
    lap_map_free(&page->lanes);
    lap_map_free(&page->classes);
    lap_map_free(&page->texts);
    LAP_VEC_FREE(&page->lane_list);
}

/*
 * Moves JSON to the page. Without `<`, which only its strings can hold, it cannot end its element.
 */
static void emit(struct page *page, struct lap_out *json)
{
    const char *at = json->data, *end = json->data + json->used;

    for (const char *found; (found = memchr(at, '<', (size_t)(end - at))); at = found + 1) {
        lap_out_bytes(page->out, at, (size_t)(found - at));
        lap_out_string(page->out, "\\u003c");
    }
    lap_out_bytes(page->out, at, (size_t)(end - at));
    page->out_of_memory |= json->error != 0;
    page->size += json->used;
    json->used = 0;
}

static struct lap_out *next_item(struct page *page, enum table_name name)
{
    struct table *table = &page->tables[name];

    if (table->count++)
        lap_out_char(&table->items, ',');
    return &table->items;
}

/* Moves what was printed to page->text into a JSON string. */
static void put_printed(struct page *page, struct lap_out *json)
{
    size_t space = page->text.used && page->text.data[0] == ' ';

    lap_out_json(json, page->text.data + space, page->text.used - space);
    page->text.used = 0;
}

/* As on a terminal, so that marks that reorder or hide text show as what they are. */
static void put_name(struct page *page, struct lap_out *json, const char *name)
{
    lap_out_text_string(&page->text, name);
    lap_out_json(json, page->text.data, page->text.used);
    page->text.used = 0;
}

/* Gives a key's place in a table. If that is the table's count, the item is to be added now. */
static size_t place_of(struct page *page, struct lap_map *map, uint64_t key)
{
    uintptr_t found = (uintptr_t)lap_map_get(map, key);

    if (!found) {
        found = map->count + 1;
        page->out_of_memory |= !lap_map_put(map, key, (void *)found);
    }
    return found - 1;
}

static size_t class_of(struct page *page, const struct lap_event *event)
{
    size_t place = place_of(page, &page->classes, (uintptr_t)event->class);

    if (place == page->tables[CLASSES].count) {
        struct lap_out *json = next_item(page, CLASSES);

        lap_out_char(json, '[');
        put_name(page, json, event->class->name);
        lap_out_format(json, ",\"%s\",%s]", lap_export_kind(event),
                       event->class->trace->process ? "true" : "false");
    }
    return place;
}

static size_t lane_of(struct page *page, int32_t tid, const char *name)
{
    struct lane *lane = lap_map_get(&page->lanes, (uint32_t)tid);

    if (!lane) {
        lane = LAP_POOL_NEW(&page->pool, struct lane, 1);
        if (!lane || !lap_map_put(&page->lanes, (uint32_t)tid, lane) ||
            !LAP_VEC_PUSH(&page->lane_list, lane)) {
            page->out_of_memory = true;
            return 0;
        }
        *lane = (struct lane){page->lane_list.count - 1, tid, "thread"};
    }
    if (name && *name)
        strncpy(lane->name, name, sizeof lane->name - 1);
    return lane->number;
}

/* A dump's kernel events tell only a part of what other processes did, so they get no lanes. */
static bool has_lane(const struct page *page, int32_t pid, int32_t tid)
{
    const struct lap_process *process = page->report->process;

    return !process || pid == process->pid || lap_map_get(&page->lanes, (uint32_t)tid) ||
           (pid == LAP_UNKNOWN && lap_process_thread(process, tid));
}

static size_t lane_of_event(struct page *page, const struct lap_event *event)
{
    if (event->tid < 0)
        return lane_of(page, LAP_UNKNOWN, page->report->process ? "whole process" : "no thread");
    if (!event->class->trace->process && !has_lane(page, event->pid, event->tid))
        return lane_of(page, OTHER_TASKS, "other processes");
    return lane_of(page, event->tid, event->tid ? event->comm : "idle");
}

static void put_state(struct page *page, size_t lane, enum lap_task_state state)
{
    lap_out_format(next_item(page, STATES), "%zu,%zu,%d", page->count, lane, state);
}

static void put_states(struct page *page, const struct lap_event *event)
{
    const struct lap_task *tasks[LAP_MAX_STATE_CHANGES];
    size_t count = lap_state_changes(event, tasks);

    for (size_t i = 0; i < count; i++)
        if (has_lane(page, tasks[i]->tgid, tasks[i]->tid))
            put_state(page, lane_of(page, tasks[i]->tid, tasks[i]->comm), tasks[i]->state);

    /* Any thread may have changed its state unseen. */
    if (event->class->kind == LAP_EVENT_LOSS && event->cpu != LAP_UNKNOWN &&
        page->tables[STATES].count)
        lap_out_format(next_item(page, STATES), "%zu,-1,%d", page->count, LAP_TASK_UNKNOWN);
}

static void put_hex(struct lap_out *json, const char *key, const uint8_t *bytes, size_t size)
{
    lap_out_format(json, ",\"%s\":\"", key);
    lap_out_hex(json, bytes, size);
    lap_out_char(json, '"');
}

/* Starts an item of the memory table; the caller adds to it and closes it. */
static struct lap_out *begin_memory(struct page *page, int64_t event, const char *name,
                                    uint64_t length, struct lap_saved_memory_piece piece)
{
    struct lap_out *json = next_item(page, MEMORY);

    lap_out_format(json, "{\"event\":%" PRId64 ",\"length\":%" PRIu64 ",\"name\":", event, length);
    put_name(page, json, name);
    if (piece.address)
        lap_out_format(json, ",\"address\":\"0x%" PRIx64 "\"", piece.address);
    put_hex(json, "bytes", piece.bytes, piece.size);
    return json;
}

static void put_reference(struct page *page, const char *name,
                          const struct lap_reference *reference)
{
    struct lap_saved_memory_piece piece = {reference->address, reference->bytes, reference->size};
    struct lap_out *json = begin_memory(page, (int64_t)page->count, name, reference->length, piece);

    lap_out_format(json, ",\"state\":\"%s\"", lap_reference_state_name(reference->state));
    if (reference->reason) {
        lap_out_string(json, ",\"reason\":");
        put_name(page, json, reference->reason);
    }
    if (reference->head_size)
        put_hex(json, "head", reference->head, reference->head_size);
    lap_out_char(json, '}');
}

/* Attaches what was printed to page->text to the event. Most such texts come many times. */
static void put_note(struct page *page)
{
    size_t place = place_of(page, &page->texts, lap_hash(page->text.data, page->text.used, 0));

    lap_out_format(next_item(page, NOTES), "%zu,%zu", page->count, place);
    if (place == page->tables[TEXTS].count)
        put_printed(page, next_item(page, TEXTS));
    page->text.used = 0;
}

static void put_struct(struct page *page, const struct lap_event *event,
                       const struct lap_field *field)
{
    struct lap_typed typed = {0};

    lap_pool_reset(&page->values);
    page->out_of_memory |=
        !lap_typed_decode(&page->types, event, field->reference, false, &page->values, &typed);
    lap_typed_write(&page->text, field->reference, &typed, 0);
    if (page->text.used)
        put_note(page);
}

/* What the event's line has no room for. */
static void put_long_fields(struct page *page, const struct lap_event *event,
                            struct lap_fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        const struct lap_field *field = &fields.items[i];
        const char *name = field->class->name;

        if (field->class->type == LAP_TYPE_REFERENCE) {
            put_reference(page, name, field->reference);
            if (field->reference->type)
                put_struct(page, event, field);
        } else if (field->class->type == LAP_TYPE_BYTES) {
            struct lap_saved_memory_piece piece = {0, field->bytes, field->count};

            lap_out_char(begin_memory(page, (int64_t)page->count, name, field->count, piece), '}');
        } else if (field->class->type == LAP_TYPE_BACKTRACE ||
                   field->class->type == LAP_TYPE_ARRAY) {
            lap_out_text_string(&page->text, name);
            lap_out_char(&page->text, '=');
            lap_print_text_value(page->full, &page->text, event, field);
            put_note(page);
        }
    }
}

static bool is_the_cause(const struct page *page, const struct lap_event *event)
{
    const struct lap_process *own = event->class->trace->process, *wanted = page->report->process;

    return page->cause < 0 && own && wanted && own->pid == wanted->pid &&
           own->dump_ns == wanted->dump_ns && strcmp(event->class->name, "lastlap.cause") == 0;
}

static void put_event(struct page *page, const struct lap_event *event)
{
    int64_t time = lap_event_order(event);

    if (page->count == 0) {
        page->first = event->time_ns;
        page->last = time;
        page->has_wall_time = lap_wall_time_of(event, &page->first);
    } else {
        lap_out_char(&page->json, ',');
    }
    if (is_the_cause(page, event))
        page->cause = (int64_t)page->count;

    /* The page searches times by bisection, so they must not step back. */
    time = LAP_MAX(time, page->last);
    lap_out_uint(&page->json, (uint64_t)time - (uint64_t)page->last);
    page->last = time;
    lap_out_char(&page->json, ',');
    lap_out_uint(&page->json, lane_of_event(page, event));
    lap_out_char(&page->json, ',');
    lap_out_uint(&page->json, class_of(page, event));
    lap_out_char(&page->json, ',');
    lap_print_text_fields(page->brief, &page->text, event);
    put_printed(page, &page->json);
    emit(page, &page->json);

    put_states(page, event);
    put_long_fields(page, event, event->fields);
    put_long_fields(page, event, event->extra);
    page->count++;
}

/* The report has these facts, and in the list they would bury the last events. */
static bool is_left_out(const struct lap_event *event)
{
    return lap_export_is_bookkeeping(event) ||
           (event->class->trace->process && (strcmp(event->class->name, "lastlap.thread") == 0 ||
                                             strcmp(event->class->name, "lastlap.process") == 0));
}

static void put_stacks(struct page *page, const struct lap_process *process)
{
    LAP_VEC_FOR (thread, &process->threads) {
        size_t lane = lane_of(page, thread->tid, thread->comm);

        LAP_VEC_FOR (piece, &thread->stack)
            if (piece->size)
                lap_out_format(begin_memory(page, -1, "stack", piece->size, *piece),
                               ",\"lane\":%zu}", lane);
    }
}

static void put_tables(struct page *page)
{
    static const char *const names[] = {"classes", "states", "memory", "notes", "texts"};
    struct lap_out *json = &page->json;

    for (size_t i = 0; i < TABLE_COUNT; i++) {
        lap_out_format(page->out, ",\"%s\":[", names[i]);
        emit(page, &page->tables[i].items);
        lap_out_char(page->out, ']');
    }
    lap_out_string(json, ",\"lanes\":[");
    for (size_t i = 0; i < page->lane_list.count; i++) {
        const struct lane *lane = page->lane_list.items[i];

        lap_out_format(json, "%s{\"tid\":%d,\"name\":", i ? "," : "", lane->tid);
        put_name(page, json, lane->name);
        lap_out_char(json, '}');
    }
    lap_out_string(json, "],\"stateNames\":[");
    for (int state = 0; state <= LAP_TASK_EXITED; state++)
        lap_out_format(json, "%s\"%s\"", state ? "," : "", lap_task_state_name(state));
    lap_out_char(json, ']');
}

static int put_report(struct page *page, struct lap_error *err)
{
    struct lap_out *json = &page->json;

    lap_out_format(json,
                   ",\"cause\":%" PRId64 ",\"wall\":%s,\"start\":\"%" PRId64 "\",\"headline\":",
                   page->cause, page->has_wall_time ? "true" : "false", page->first);
    put_name(page, json, page->report->summary);
    page->text.colour = true;

    int status = lap_report_write_text(&page->text, page->report, err);
    lap_out_string(json, ",\"report\":");
    lap_out_json(json, page->text.data, page->text.used);
    return status;
}

static int start_page(struct page *page, struct lap_error *err)
{
    struct lap_print_options options = {.symbols = page->report->options.symbols};

    page->types.symbols = options.symbols;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        if (lap_out_open(&page->tables[i].items, -1, err) < 0)
            return LAP_NO_MEMORY;
    if (lap_out_open(&page->json, -1, err) < 0 || lap_out_open(&page->text, -1, err) < 0 ||
        lap_printer_open(&options, &page->brief, err) < 0)
        return LAP_NO_MEMORY;
    options.full = true;
    return lap_printer_open(&options, &page->full, err);
}

int lap_html_write_data(struct lap_out *out, const struct lap_report *report,
                        struct lap_source *source, struct lap_error *err)
{
    LAP_SCOPED(end_page) struct page page = {report, out, .cause = -1};
    const struct lap_event *event;
    int status = start_page(&page, err);

    if (status < 0)
        return status;
    lap_out_string(out, "{\"events\":[");
    while (!out->error && !page.out_of_memory && (status = source->next(source, &event, err)) > 0)
        if (!is_left_out(event))
            put_event(&page, event);
    if (status < 0)
        return status;
    lap_out_char(out, ']');
    if (report->process)
        put_stacks(&page, report->process);
    put_tables(&page);
    status = put_report(&page, err);
    lap_out_char(&page.json, '}');
    emit(&page, &page.json);
    if (page.size > MAX_SIZE && report->options.damage)
        lap_problem(report->options.damage->next, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "the page is over 512 MB, more than a browser opens; try export --to perfetto");
    return page.out_of_memory || page.text.error ? lap_fail_memory(err) : status;
}
