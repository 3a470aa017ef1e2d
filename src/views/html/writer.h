/*
 * What the files that write the page's data share. script/data.js describes that data.
 *
 * Events stream out in chunks of a block each. What a chunk cannot hold alone goes to the index,
 * which streams out too, so memory does not grow with the number of events. Events are numbered
 * from 0, and times count nanoseconds from the first.
 */
#ifndef LAP_VIEWS_HTML_WRITER_H
#define LAP_VIEWS_HTML_WRITER_H

#include "views/html/block.h"
#include "views/report/report.h"

#define LAP_HTML_NO_EVENT (-1)

/* An array that is written later. */
struct lap_html_table {
    struct lap_out items;
    struct lap_json json;
    int64_t event, time; /* Where its last bar stopped: the next is given relative to that. */
};

enum lap_html_table_name {
    LAP_HTML_SPANS, /* Of the present chunk. */
    LAP_HTML_STATES,
    LAP_HTML_STEPS,
    LAP_HTML_LOSSES,

    LAP_HTML_LONG_SPANS, /* Of the index. */
    LAP_HTML_LONG_STATES,
    LAP_HTML_CHUNKS,
    LAP_HTML_CLASSES,
    LAP_HTML_FIELDS,
    LAP_HTML_ACTORS,
    LAP_HTML_CAUSES,
    LAP_HTML_CONVERSATIONS,
    LAP_HTML_MEMORY,
    LAP_HTML_TABLE_COUNT
};

/* A span or a state that has begun. */
struct lap_html_bar {
    struct lap_html_lane *lane; /* NULL if there is none. */
    int64_t row, what, begin, start;
};

enum lap_html_lane_kind {
    LAP_HTML_THREAD,
    LAP_HTML_REQUESTS,
    LAP_HTML_CPU,
    LAP_HTML_NO_THREAD,
    LAP_HTML_OTHERS, /* Tasks of the processes that were not dumped. */
};

struct lap_html_lane {
    size_t number;
    enum lap_html_lane_kind kind;
    int process; /* A place in the writer's list, or LAP_UNKNOWN. */
    int32_t pid, id;
    char name[64];

    int64_t count, first, last; /* Its events in the present chunk, and their times. */

    /*
     * Since when each row has been free; INT64_MAX while a span is open in it. Spans that began
     * before the history did are found last but enclose all others, so they get negative rows.
     */
    LAP_VEC(int64_t) rows;
    int64_t first_row;
    size_t first_free; /* No place in `rows` before this is free. */
    struct lap_html_bar state;
    bool has_states;
};

/* Who an event is of, and where it ran. */
struct lap_html_actor {
    size_t number;
    struct lap_html_lane *lane, *cpu; /* `cpu` is NULL except for kernel events. */
};

struct lap_html_writer {
    const struct lap_report *report;
    struct lap_html_blocks blocks;
    struct lap_html_table tables[LAP_HTML_TABLE_COUNT];
    struct lap_out text; /* For lap_html_put_text(). */
    struct lap_pool pool;
    bool out_of_memory;

    /* The present event. */
    int64_t event, time;
    size_t class;
    const struct lap_html_actor *actor;

    /* chunks.c */
    struct lap_json chunk;
    int64_t chunk_event, chunk_time; /* Of its first event. */
    LAP_VEC(struct lap_html_lane *) chunk_lanes;
    struct lap_map classes;
    int64_t origin, history_start;
    bool has_wall_time, has_history;

    /* lanes.c */
    LAP_VEC(const struct lap_process *) processes;
    LAP_VEC(struct lap_html_lane *) lane_list;
    struct lap_map lanes, actors;

    /* fields.c */
    struct lap_printer *brief, *full;
    struct lap_map fields;
    struct lap_type_cache types;
    struct lap_pool values; /* Of one typed reference. */

    struct lap_spans spans;       /* bars.c */
    struct lap_map conversations; /* conversations.c */
};

/* tables.c */

#define LAP_HTML_PUT_NUMBERS(json, ...)                                                            \
    lap_html_put_numbers(json, (int64_t[]){__VA_ARGS__}, LAP_COUNT(((int64_t[]){__VA_ARGS__})))
void lap_html_put_numbers(struct lap_json *json, const int64_t *numbers, size_t count);

/* Moves what was printed to writer->text into a string. */
void lap_html_put_text(struct lap_html_writer *writer, struct lap_json *json, const char *key);

/* As on a terminal, so that marks that reorder or hide text show as what they are. NULL is null. */
void lap_html_put_name(struct lap_html_writer *writer, struct lap_json *json, const char *key,
                       const char *name);

/* Gives a key's place in a table. If it is new there, the item is to be added now. */
size_t lap_html_place(struct lap_html_writer *writer, struct lap_map *map, uint64_t key,
                      bool *is_new);

/* Moves the tables from `first` to `last` into the present block. */
void lap_html_put_tables(struct lap_html_writer *writer, struct lap_json *json,
                         enum lap_html_table_name first, enum lap_html_table_name last);

/* chunks.c */
void lap_html_put_event(struct lap_html_writer *writer, const struct lap_event *event);
void lap_html_end_chunk(struct lap_html_writer *writer);

/* fields.c: adds two items to an array for each field. */
void lap_html_put_fields(struct lap_html_writer *writer, struct lap_json *json,
                         const struct lap_event *event);

/* lanes.c: those that return a pointer return NULL when out of memory. */
void lap_html_find_processes(struct lap_html_writer *writer, const lap_trace_list *traces);
int lap_html_process_number(const struct lap_html_writer *writer,
                            const struct lap_process *process);
struct lap_html_lane *lap_html_lane(struct lap_html_writer *writer, enum lap_html_lane_kind kind,
                                    int process, int32_t id);
/* Of `task`, which the event names; if that is NULL, of the event itself. */
const struct lap_html_actor *lap_html_actor(struct lap_html_writer *writer,
                                            const struct lap_event *event,
                                            const struct lap_task *task);
void lap_html_put_lanes(struct lap_html_writer *writer, struct lap_json *json);

/* bars.c */
void lap_html_start_bars(struct lap_html_writer *writer);
void lap_html_see_bars(struct lap_html_writer *writer, const struct lap_event *event);
void lap_html_end_bars(struct lap_html_writer *writer);

/* conversations.c */
const char *lap_html_io_kind(enum lap_recorded recorded); /* NULL if it is not I/O. */
void lap_html_see_io(struct lap_html_writer *writer, const struct lap_event *event);
void lap_html_end_conversations(struct lap_html_writer *writer);

#endif
