/* Everything that the page shows, as JSON. The events stream out; the tables follow them. */
#include "analysis/sched.h"
#include "views/export/export.h"
#include "views/html/html.h"
#include "views/print/value.h"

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
    struct lap_json json;
};

enum table_name {
    CLASSES,
    STATES,
    SPANS,
    STEPS,
    MEMORY,
    NOTES,
    TEXTS,
    TABLE_COUNT
};

/* A span's data. */
struct drawn_span {
    size_t lane;
    int64_t event; /* Its begin, or where it was resumed. */
    int64_t start;
};

struct page {
    const struct lap_report *report;
    struct lap_out *out;
    struct lap_printer *brief, *full;
    struct lap_type_cache types;
    struct lap_pool values; /* Of one typed reference. */
    struct lap_out json, text;
    struct table tables[TABLE_COUNT];
    struct lap_spans spans;

    struct lap_pool pool;
    struct lap_map lanes, classes, texts; /* The last two hold a place in their table, plus one. */
    LAP_VEC(struct lane *) lane_list;
    bool out_of_memory;
    uint64_t size;

    size_t count; /* Of the events so far, and so the number of the present one. */
    size_t lane;  /* Of the present one. */
    int64_t first, cause;
    int64_t origin, last; /* The first and the present event's time, as lap_event_order() has it. */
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
    lap_spans_free(&page->spans, NULL);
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

static void put_numbers(struct page *page, enum table_name name, const int64_t *numbers,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        lap_json_int(&page->tables[name].json, NULL, numbers[i]);
}

#define PUT_NUMBERS(page, name, ...)                                                               \
    put_numbers(page, name, (int64_t[]){__VA_ARGS__}, LAP_COUNT(((int64_t[]){__VA_ARGS__})))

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

/* Gives a key's place in a table. If it is new there, the item is to be added now. */
static size_t place_of(struct page *page, struct lap_map *map, uint64_t key, bool *is_new)
{
    uintptr_t found = (uintptr_t)lap_map_get(map, key);

    *is_new = !found;
    if (!found) {
        found = map->count + 1;
        page->out_of_memory |= !lap_map_put(map, key, (void *)found);
    }
    return found - 1;
}

/* A class of calls that may be to any function counts as one for each. */
static size_t class_of(struct page *page, const struct lap_event *event)
{
    const struct lap_event_class *class = event->class;
    uint64_t key[] = {(uintptr_t) class,
                      (uint64_t)lap_event_number(event, class->function_field, 0)};
    struct lap_json *json = &page->tables[CLASSES].json;
    struct lap_function_name buffer;
    bool is_new;
    size_t place =
        place_of(page, &page->classes, key[1] ? lap_hash(key, sizeof key, 0) : key[0], &is_new);

    if (is_new) {
        lap_json_open(json, NULL, '[');
        put_name(page, lap_json_key(json, NULL),
                 class->function_field ? lap_call_function(event, &buffer) : class->name);
        lap_json_text(json, NULL, lap_export_kind(event));
        lap_json_bool(json, NULL, class->trace->process != NULL);
        lap_json_close(json, ']');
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

static void put_states(struct page *page, const struct lap_event *event)
{
    const struct lap_task *tasks[LAP_MAX_STATE_CHANGES];
    size_t count = lap_state_changes(event, tasks);

    for (size_t i = 0; i < count; i++) {
        if (!has_lane(page, tasks[i]->tgid, tasks[i]->tid))
            continue;

        size_t lane = lane_of(page, tasks[i]->tid, tasks[i]->comm);
        PUT_NUMBERS(page, STATES, (int64_t)page->count, (int64_t)lane, tasks[i]->state);
    }
    if (lap_is_kernel_loss(event) && page->tables[STATES].items.used)
        PUT_NUMBERS(page, STATES, (int64_t)page->count, -1, LAP_TASK_UNKNOWN);
}

/* `end` is the event that ends it, or -1. A span that is still open has no `stop` either. */
static void put_span(struct page *page, const struct lap_span *span, int64_t end, int64_t stop)
{
    const struct drawn_span *drawn = span->data;

    PUT_NUMBERS(page, SPANS, (int64_t)drawn->lane, drawn->event, end, drawn->start, stop,
                span->class->pairing == LAP_PAIR_ID);
}

static bool change_span(struct lap_spans *spans, struct lap_span *span, enum lap_span_change change,
                        const struct lap_event *event)
{
    struct page *page = LAP_CONTAINER(spans, struct page, spans);
    struct drawn_span *drawn = span->data;
    int64_t now = (int64_t)LAP_MIN(lap_elapsed(page->origin, page->last), INT64_MAX),
            count = (int64_t)page->count;
    int64_t start =
        now - (int64_t)LAP_MIN(lap_elapsed(span->start_ns, event->time_ns), (uint64_t)now);

    if (change == LAP_SPAN_BEGAN || !span->has_begin)
        *drawn = (struct drawn_span){page->lane, span->has_begin ? count : -1, start};
    if (change == LAP_SPAN_RESUMED)
        *drawn = (struct drawn_span){page->lane, drawn->event, now};
    else if (change == LAP_SPAN_STEPPED)
        PUT_NUMBERS(page, STEPS, count, drawn->event);
    else if (change != LAP_SPAN_BEGAN)
        put_span(page, span, change == LAP_SPAN_ENDED ? count : -1,
                 change == LAP_SPAN_FORGOTTEN ? -1 : now);
    return true;
}

/* Starts an item of the memory table; the caller adds to it and closes it. */
static struct lap_json *begin_memory(struct page *page, int64_t event, const char *name,
                                     uint64_t length, struct lap_saved_memory_piece piece)
{
    struct lap_json *json = &page->tables[MEMORY].json;

    lap_json_open(json, NULL, '{');
    lap_json_int(json, "event", event);
    lap_json_uint(json, "length", length);
    put_name(page, lap_json_key(json, "name"), name);
    if (piece.address)
        lap_json_address(json, "address", piece.address);
    lap_json_hex(json, "bytes", piece.bytes, piece.size);
    return json;
}

static void put_reference(struct page *page, const char *name,
                          const struct lap_reference *reference)
{
    struct lap_saved_memory_piece piece = {reference->address, reference->bytes, reference->size};
    struct lap_json *json =
        begin_memory(page, (int64_t)page->count, name, reference->length, piece);

    lap_json_text(json, "state", lap_reference_state_name(reference->state));
    if (reference->reason)
        put_name(page, lap_json_key(json, "reason"), reference->reason);
    if (reference->head_size)
        lap_json_hex(json, "head", reference->head, reference->head_size);
    lap_json_close(json, '}');
}

/* Attaches what was printed to page->text to the event. Most such texts come many times. */
static void put_note(struct page *page)
{
    bool is_new;
    size_t place =
        place_of(page, &page->texts, lap_hash(page->text.data, page->text.used, 0), &is_new);

    PUT_NUMBERS(page, NOTES, (int64_t)page->count, (int64_t)place);
    if (is_new)
        put_printed(page, lap_json_key(&page->tables[TEXTS].json, NULL));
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

            lap_json_close(begin_memory(page, (int64_t)page->count, name, field->count, piece),
                           '}');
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
           own->dump_ns == wanted->dump_ns && event->class->role == LAP_ROLE_DUMP_CAUSE;
}

static void put_event(struct page *page, const struct lap_event *event)
{
    struct lap_json json = {&page->json, .needs_comma = page->count > 0};
    int64_t time = lap_event_order(event);

    if (page->count == 0) {
        page->first = event->time_ns;
        page->origin = page->last = time;
        page->has_wall_time = lap_wall_time_of(event, &page->first);
    }
    if (is_the_cause(page, event))
        page->cause = (int64_t)page->count;

    /* The page searches times by bisection, so they must not step back. */
    time = LAP_MAX(time, page->last);
    lap_json_uint(&json, NULL, lap_elapsed(page->last, time));
    page->last = time;
    page->lane = lane_of_event(page, event);
    lap_json_uint(&json, NULL, page->lane);
    lap_json_uint(&json, NULL, class_of(page, event));
    lap_print_text_fields(page->brief, &page->text, event);
    put_printed(page, lap_json_key(&json, NULL));
    emit(page, &page->json);

    page->out_of_memory |= !lap_spans_see(&page->spans, event);
    put_states(page, event);
    put_long_fields(page, event, event->fields);
    put_long_fields(page, event, event->extra);
    page->count++;
}

static void put_stacks(struct page *page, const struct lap_process *process)
{
    LAP_VEC_FOR (thread, &process->threads) {
        size_t lane = lane_of(page, thread->tid, thread->comm);

        LAP_VEC_FOR (piece, &thread->stack) {
            struct lap_json *json = begin_memory(page, -1, "stack", piece->size, *piece);

            lap_json_uint(json, "lane", lane);
            lap_json_close(json, '}');
        }
    }
}

static void put_tables(struct page *page, struct lap_json *json)
{
    static const char *const names[] = {"classes", "states", "spans", "steps",
                                        "memory",  "notes",  "texts"};

    for (const struct lap_span *span = NULL; (span = lap_spans_next(&page->spans, span));)
        put_span(page, span, -1, -1);
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        lap_json_open(json, names[i], '[');
        emit(page, json->out);
        emit(page, &page->tables[i].items);
        lap_json_close(json, ']');
    }
    lap_json_open(json, "lanes", '[');
    LAP_VEC_FOR (lane, &page->lane_list) {
        lap_json_open(json, NULL, '{');
        lap_json_int(json, "tid", (*lane)->tid);
        put_name(page, lap_json_key(json, "name"), (*lane)->name);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
    lap_json_open(json, "stateNames", '[');
    for (int state = 0; state <= LAP_TASK_EXITED; state++)
        lap_json_text(json, NULL, lap_task_state_name(state));
    lap_json_close(json, ']');
}

static int put_report(struct page *page, struct lap_json *json, struct lap_error *err)
{
    lap_json_int(json, "cause", page->cause);
    lap_json_bool(json, "wall", page->has_wall_time);
    lap_out_format(lap_json_key(json, "start"), "\"%" PRId64 "\"", page->first);
    put_name(page, lap_json_key(json, "headline"), lap_report_headline(page->report, &page->pool));
    page->text.colour = true;

    int status =
        lap_report_write_text(&page->text, page->report, &(struct lap_report_form){0}, err);
    lap_out_json(lap_json_key(json, "report"), page->text.data, page->text.used);
    return status;
}

static int start_page(struct page *page, struct lap_error *err)
{
    struct lap_print_options options = {.symbols = page->report->options.symbols};

    page->types.symbols = options.symbols;
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        page->tables[i].json.out = &page->tables[i].items;
        if (lap_out_open(&page->tables[i].items, -1, err) < 0)
            return LAP_NO_MEMORY;
    }
    if (lap_out_open(&page->json, -1, err) < 0 || lap_out_open(&page->text, -1, err) < 0 ||
        lap_printer_open(&options, &page->brief, err) < 0)
        return LAP_NO_MEMORY;
    options.full = true;
    return lap_printer_open(&options, &page->full, err);
}

int lap_html_write_data(struct lap_out *out, const struct lap_report *report,
                        struct lap_source *source, struct lap_error *err)
{
    /* The report has these facts, and in the list they would bury the last events. */
    const unsigned left_out = LAP_DUMP_ROLES & ~LAP_ROLES(DUMP_CAUSE);
    LAP_SCOPED(end_page)
    struct page page = {report, out, .cause = -1,
                        .spans = {change_span, sizeof(struct drawn_span)}};
    struct lap_json json = {&page.json, .needs_comma = true};
    const struct lap_event *event;
    int status = start_page(&page, err);

    if (status < 0)
        return status;
    lap_out_string(out, "{\"events\":[");
    while (!out->error && !page.out_of_memory && (status = source->next(source, &event, err)) > 0)
        if (!lap_event_is(event, left_out))
            put_event(&page, event);
    if (status < 0)
        return status;
    lap_out_char(out, ']');
    if (report->process)
        put_stacks(&page, report->process);
    put_tables(&page, &json);
    status = put_report(&page, &json, err);
    lap_json_close(&json, '}');
    emit(&page, &page.json);
    if (page.size > MAX_SIZE && report->options.damage)
        lap_problem(report->options.damage->next, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "the page is over 512 MB, more than a browser opens; try export --to perfetto");
    return page.out_of_memory || page.text.error ? lap_fail_memory(err) : status;
}
