/*
 * What the timeline draws as bars: spans and calls, each in a row of its lane; the scheduler state
 * of each thread; and the task that each CPU runs.
 *
 * A bar is written when it stops. It goes in the present chunk if it lies within that, and else in
 * the index, so a chunk and the index together have every bar of the chunk's time.
 */
#include "analysis/sched.h"
#include "views/html/writer.h"

/* A span that finds no row is paired, but not drawn. */
#define MAX_ROWS 1024
#define MAX_ROWS_WITHOUT_BEGIN 256
#define NO_ROW INT32_MAX

#define TAKEN INT64_MAX

/* `is_whole` says that the present event ends it, and does not merely show that it is over. */
static void stop_bar(struct lap_html_writer *writer, struct lap_html_bar *bar, bool is_state,
                     bool is_whole)
{
    bool is_long = bar->begin < writer->chunk_event || bar->start < writer->chunk_time;
    struct lap_html_table *table =
        &writer->tables[(is_long ? LAP_HTML_LONG_SPANS : LAP_HTML_SPANS) + is_state];

    if (!bar->lane)
        return;
    LAP_HTML_PUT_NUMBERS(&table->json, (int64_t)bar->lane->number, bar->row, bar->what, is_whole,
                         writer->event - table->event,
                         bar->begin < 0 ? LAP_HTML_NO_EVENT : writer->event - bar->begin,
                         writer->time - table->time, writer->time - bar->start);
    table->event = writer->event;
    table->time = writer->time;
    if (!is_state && bar->row != NO_ROW) {
        size_t place = (size_t)(bar->row - bar->lane->first_row);

        bar->lane->rows.items[place] = writer->time;
        bar->lane->first_free = LAP_MIN(bar->lane->first_free, place);
    }
    bar->lane = NULL;
}

static bool add_row(struct lap_html_writer *writer, struct lap_html_lane *lane)
{
    if (lane->rows.count == MAX_ROWS)
        return false;
    if (LAP_VEC_PUSH(&lane->rows, TAKEN))
        return true;
    writer->out_of_memory = true;
    return false;
}

/* The first that has been free since `start`. For calls, that is the one under the caller's. */
static int64_t take_row(struct lap_html_writer *writer, struct lap_html_lane *lane, int64_t start)
{
    while (lane->first_free < lane->rows.count && lane->rows.items[lane->first_free] == TAKEN)
        lane->first_free++;

    size_t place = lane->first_free;
    while (place < lane->rows.count && lane->rows.items[place] > start)
        place++;
    if (place == lane->rows.count && !add_row(writer, lane))
        return NO_ROW;
    lane->rows.items[place] = TAKEN;
    return lane->first_row + (int64_t)place;
}

static int64_t take_row_above_all(struct lap_html_writer *writer, struct lap_html_lane *lane)
{
    if (lane->first_row == -MAX_ROWS_WITHOUT_BEGIN || !add_row(writer, lane))
        return NO_ROW;
    memmove(lane->rows.items + 1, lane->rows.items,
            (lane->rows.count - 1) * sizeof *lane->rows.items);
    return --lane->first_row;
}

/* Requests overlap and change threads, so each process has one lane for them all. */
static void start_span(struct lap_html_writer *writer, const struct lap_span *span, int64_t start)
{
    struct lap_html_bar *bar = span->data;
    struct lap_html_lane *lane = writer->actor->lane;

    if (span->class->pairing == LAP_PAIR_ID)
        lane = lap_html_lane(writer, LAP_HTML_REQUESTS, lane->process, 0);
    bar->lane = lane;
    bar->start = start;
    if (lane)
        bar->row =
            span->has_begin ? take_row(writer, lane, start) : take_row_above_all(writer, lane);
}

static bool change_span(struct lap_spans *spans, struct lap_span *span, enum lap_span_change change,
                        const struct lap_event *event)
{
    struct lap_html_writer *writer = LAP_CONTAINER(spans, struct lap_html_writer, spans);
    struct lap_html_bar *bar = span->data;

    if (change == LAP_SPAN_BEGAN || !span->has_begin) {
        uint64_t age = LAP_MIN(lap_elapsed(span->start_ns, event->time_ns), (uint64_t)writer->time);

        bar->what = (int64_t)writer->class;
        bar->begin = span->has_begin ? writer->event : LAP_HTML_NO_EVENT;
        start_span(writer, span, writer->time - (int64_t)age);
    }
    if (change == LAP_SPAN_RESUMED)
        start_span(writer, span, writer->time);
    else if (change == LAP_SPAN_STEPPED)
        LAP_HTML_PUT_NUMBERS(&writer->tables[LAP_HTML_STEPS].json, writer->event, bar->begin);
    else if (change != LAP_SPAN_BEGAN)
        stop_bar(writer, bar, false, change == LAP_SPAN_ENDED);
    return true;
}

static void start_state(struct lap_html_writer *writer, struct lap_html_lane *lane, int64_t what)
{
    lane->state = (struct lap_html_bar){lane, 0, what, writer->event, writer->time};
    lane->has_states = true;
}

static void see_states(struct lap_html_writer *writer, const struct lap_event *event)
{
    const struct lap_task *tasks[LAP_MAX_STATE_CHANGES];
    size_t count = lap_state_changes(event, tasks);

    for (size_t i = 0; i < count; i++) {
        const struct lap_html_actor *actor = lap_html_actor(writer, event, tasks[i]);
        struct lap_html_lane *lane = actor ? actor->lane : NULL;

        if (!lane || lane->kind != LAP_HTML_THREAD ||
            (lane->state.lane && lane->state.what == tasks[i]->state))
            continue;
        stop_bar(writer, &lane->state, true, true);
        if (tasks[i]->state != LAP_TASK_UNKNOWN)
            start_state(writer, lane, tasks[i]->state);
    }
}

static void see_switch(struct lap_html_writer *writer, const struct lap_event *event)
{
    const struct lap_task *next = lap_event_task(event, LAP_TASK_NEXT);
    const struct lap_html_actor *actor =
        next && next->tid > 0 ? lap_html_actor(writer, event, next) : NULL;

    stop_bar(writer, &writer->actor->cpu->state, true, true);
    if (actor)
        start_state(writer, writer->actor->cpu, (int64_t)actor->number);
}

static void forget_states(struct lap_html_writer *writer)
{
    LAP_VEC_FOR (lane, &writer->lane_list)
        stop_bar(writer, &(*lane)->state, true, false);
}

void lap_html_start_bars(struct lap_html_writer *writer)
{
    writer->spans = (struct lap_spans){change_span, sizeof(struct lap_html_bar)};
}

void lap_html_see_bars(struct lap_html_writer *writer, const struct lap_event *event)
{
    writer->out_of_memory |= !lap_spans_see(&writer->spans, event);
    see_states(writer, event);
    if (writer->actor->cpu && lap_event_is(event, LAP_ROLES(SWITCH) | LAP_ROLES(OWN_SWITCH)))
        see_switch(writer, event);
    if (lap_is_kernel_loss(event))
        forget_states(writer);
}

/* After the last chunk. */
void lap_html_end_bars(struct lap_html_writer *writer)
{
    for (const struct lap_span *span = NULL; (span = lap_spans_next(&writer->spans, span));)
        stop_bar(writer, span->data, false, false);
    forget_states(writer);
}
