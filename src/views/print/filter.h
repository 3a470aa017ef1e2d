/* Which events to show: by name, thread, time and the values of their fields. */
#ifndef LAP_VIEWS_PRINT_FILTER_H
#define LAP_VIEWS_PRINT_FILTER_H

#include "base/error.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/vec.h"
#include "timeline/event.h"

enum lap_moment_kind {
    LAP_MOMENT_NONE,
    LAP_MOMENT_WALL,
    LAP_MOMENT_TRACE_CLOCK,
    LAP_MOMENT_TIME_OF_DAY, /* On the day that brings it nearest to the first event. */
    LAP_MOMENT_AFTER_FIRST,
    LAP_MOMENT_BEFORE_LAST,
};

struct lap_moment {
    enum lap_moment_kind kind;
    int64_t ns;
};

/* False if the text is none of the forms that docs/reading.md lists. */
bool lap_parse_moment(const char *text, struct lap_moment *out);

struct lap_condition {
    const char *path, *text;
    unsigned accepted; /* A mask of the orders, of field against value, that pass. */
    bool is_glob;
    bool is_integer, is_number;
    __int128 integer;
    double number;
    bool field_seen; /* In some event. */
};

/* Zeroed, it passes everything. An event must pass each of its parts. */
struct lap_filter {
    const char *globs;
    lap_id_list pids, tids;
    LAP_VEC(struct lap_condition) conditions;
    struct lap_moment since, until; /* Both are included. */

    /* As lap_event_order() gives them. The caller finds the last, if a moment needs it. */
    int64_t first_ns, last_ns;
    bool has_first;

    struct lap_map verdicts; /* On names, by the address of the class. */
    struct lap_pool pool;
};

/* These fail with LAP_BAD_ARGUMENT for what they cannot read. */
int lap_filter_add_names(struct lap_filter *filter, const char *globs, struct lap_error *err);
int lap_filter_add_ids(lap_id_list *ids, const char *list, struct lap_error *err);
int lap_filter_add_condition(struct lap_filter *filter, const char *text, struct lap_error *err);

bool lap_filter_is_empty(const struct lap_filter *filter);

/* An inferred loss may have been of any event, so only its time is looked at. */
bool lap_filter_passes(struct lap_filter *filter, const struct lap_event *event);

/* Before the filter is used on other sources. */
void lap_filter_forget_classes(struct lap_filter *filter);
void lap_filter_free(struct lap_filter *filter);

#endif
