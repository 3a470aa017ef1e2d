/* The page from top to bottom: its markup, the events, the dumps' memory, the index, its script. */
#include "views/html/html.h"

#include "views/html/page.h"
#include "views/html/writer.h"

/* A browser holds the whole file in memory, although it unpacks only a part. */
#define LARGE_PAGE 1000000000

static void end_writer(struct lap_html_writer *writer)
{
    lap_html_blocks_close(&writer->blocks);
    for (size_t i = 0; i < LAP_HTML_TABLE_COUNT; i++)
        lap_out_close(&writer->tables[i].items);
    lap_out_close(&writer->text);
    LAP_VEC_FREE(&writer->chunk_lanes);
    lap_map_free(&writer->classes);
    LAP_VEC_FREE(&writer->processes);
    LAP_VEC_FOR (lane, &writer->lane_list)
        LAP_VEC_FREE(&(*lane)->rows);
    LAP_VEC_FREE(&writer->lane_list);
    lap_map_free(&writer->lanes);
    lap_map_free(&writer->actors);
    lap_printer_close(writer->brief);
    lap_printer_close(writer->full);
    lap_map_free(&writer->fields);
    lap_type_cache_free(&writer->types);
    lap_pool_free(&writer->values);
    lap_spans_free(&writer->spans, NULL);
    lap_map_free(&writer->conversations);
    lap_pool_free(&writer->pool);
}

static int start_writer(struct lap_html_writer *writer, struct lap_out *out, struct lap_error *err)
{
    struct lap_print_options options = {.symbols = writer->report->options.symbols};

    writer->types.symbols = options.symbols;
    lap_html_start_bars(writer);
    for (size_t i = 0; i < LAP_HTML_TABLE_COUNT; i++) {
        writer->tables[i].json.out = &writer->tables[i].items;
        if (lap_out_open(&writer->tables[i].items, -1, err) < 0)
            return LAP_NO_MEMORY;
    }
    if (lap_html_blocks_open(&writer->blocks, out, err) < 0 ||
        lap_out_open(&writer->text, -1, err) < 0 ||
        lap_printer_open(&options, &writer->brief, err) < 0)
        return LAP_NO_MEMORY;
    options.full = true;
    return lap_printer_open(&options, &writer->full, err);
}

static int put_events(struct lap_html_writer *writer, struct lap_source *source,
                      struct lap_error *err)
{
    /* The report has these facts, and in the list they would bury the last events. */
    const unsigned left_out = LAP_DUMP_ROLES & ~LAP_ROLES(DUMP_CAUSE);
    const struct lap_event *event;
    int status = 0;

    while (!writer->blocks.page->error && !writer->out_of_memory &&
           (status = source->next(source, &event, err)) > 0)
        if (!lap_event_is(event, left_out))
            lap_html_put_event(writer, event);
    lap_html_end_chunk(writer);
    lap_html_end_bars(writer);
    lap_html_end_conversations(writer);
    return status;
}

/* `lane` is that of the thread whose stack it is, or NULL. */
static void put_piece(struct lap_html_writer *writer, int process, const struct lap_html_lane *lane,
                      const struct lap_saved_memory_piece *piece)
{
    struct lap_json *entry = &writer->tables[LAP_HTML_MEMORY].json;

    lap_json_open(entry, NULL, '{');
    lap_json_uint(entry, "block", writer->blocks.count);
    lap_json_int(entry, "process", process);
    lap_json_int(entry, "lane", lane ? (int64_t)lane->number : LAP_UNKNOWN);
    lap_json_address(entry, "address", piece->address);
    lap_json_uint(entry, "length", piece->size);
    lap_json_close(entry, '}');

    struct lap_json json = lap_html_block_begin(&writer->blocks, false);
    lap_html_block_hex(&writer->blocks, &json, NULL, piece->bytes, piece->size);
    lap_html_block_end(&writer->blocks);
}

static void put_memory(struct lap_html_writer *writer, int number)
{
    const struct lap_process *process = writer->processes.items[number];

    LAP_VEC_FOR (thread, &process->threads) {
        struct lap_html_lane *lane = lap_html_lane(writer, LAP_HTML_THREAD, number, thread->tid);

        if (lane && *thread->comm)
            strncpy(lane->name, thread->comm, sizeof lane->name - 1);
        LAP_VEC_FOR (piece, &thread->stack)
            put_piece(writer, number, lane, piece);
    }
    LAP_VEC_FOR (piece, &process->regions)
        put_piece(writer, number, NULL, piece);
}

static int put_last_of_index(struct lap_html_writer *writer, struct lap_error *err)
{
    struct lap_json json = lap_html_block_begin(&writer->blocks, true);

    lap_json_open(&json, NULL, '{');
    lap_html_put_tables(writer, &json, LAP_HTML_LONG_SPANS, LAP_HTML_MEMORY);
    lap_html_put_lanes(writer, &json);
    lap_json_open(&json, "stateNames", '[');
    for (int state = 0; state <= LAP_TASK_EXITED; state++)
        lap_json_text(&json, NULL, lap_task_state_name(state));
    lap_json_close(&json, ']');
    lap_json_bool(&json, "wall", writer->has_wall_time);
    lap_out_format(lap_json_key(&json, "origin"), "\"%" PRId64 "\"", writer->origin);
    lap_json_int(&json, "historyStart", writer->history_start);
    lap_html_put_name(writer, &json, "headline",
                      lap_report_headline(writer->report, &writer->pool));

    writer->text.colour = true;
    int status = lap_report_write_text(&writer->text, writer->report,
                                       &(struct lap_report_form){.links = true}, err);
    lap_html_put_text(writer, &json, "report");
    lap_json_close(&json, '}');
    lap_html_block_end(&writer->blocks);
    return status;
}

int lap_html_write(struct lap_out *out, const struct lap_report *report, struct lap_source *source,
                   const lap_trace_list *traces, struct lap_error *err)
{
    LAP_SCOPED(end_writer) struct lap_html_writer writer = {report};
    int status = start_writer(&writer, out, err);

    if (status < 0)
        return status;
    lap_out_string(out, page_before_data);
    lap_html_find_processes(&writer, traces);
    status = put_events(&writer, source, err);
    if (status < 0)
        return status;
    for (size_t i = 0; i < writer.processes.count; i++)
        put_memory(&writer, (int)i);
    status = put_last_of_index(&writer, err);
    lap_out_string(out, page_after_data);
    if (writer.blocks.page_size > LARGE_PAGE && report->options.damage)
        lap_problem(report->options.damage->next, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "the page is over 1 GB, and a browser may run out of memory opening it");
    return writer.out_of_memory || writer.text.error || writer.blocks.text.error
               ? lap_fail_memory(err)
               : status;
}
