/*
 * The one event model that every source fills and every view reads.
 *
 * An event and all that it points to live until its source's next call. Classes and traces live as
 * long as the source, so views may cache by their address.
 */
#ifndef LAP_TIMELINE_EVENT_H
#define LAP_TIMELINE_EVENT_H

#include <lastlap/read.h>

#include <stdbool.h>

struct lap_process;

/* One input: a dump, another CTF trace, a trace.dat, a perf.data. */
struct lap_trace {
    const char *path;
    const char *producer; /* "lastlap", "lttng-ust", "ftrace", ...; NULL if it does not say. */

    /* Two traces with equal ids count from the same origin. NULL: unknown. */
    const char *clock_id;
    bool has_wall_time;
    int64_t wall_offset_ns; /* Wall time is an event's time_ns plus this. */

    const struct lap_process *process; /* What a dump knows of its process; else NULL. */

    /* Set by src/open, so that the merge orders traces of one clock by that clock alone. */
    int64_t order_shift_ns;
};

/* A name for the integers from low to high, compared as the field's signedness says. */
struct lap_label {
    const char *name;
    uint64_t low, high;
};

struct lap_field_class {
    const char *name; /* NULL for an array's element. */
    enum lap_type type;
    uint8_t bits;  /* Of a number, as stored; 0 if unknown. */
    uint8_t radix; /* In which the producer wants an integer shown; 0 means 10. */
    const struct lap_label *labels;
    size_t label_count;
    bool label_bits; /* The labels name ranges of bits, and apply if any of those is set. */
};

struct lap_field {
    const struct lap_field_class *class;
    union {
        uint64_t uint; /* LAP_TYPE_UINT, _ADDRESS, _BOOL */
        int64_t sint;
        double real;
        const char *text; /* Any bytes but NUL; not terminated. */
        const uint8_t *bytes;
        const struct lap_field *items; /* LAP_TYPE_STRUCT, _ARRAY */
        const struct lap_reference *reference;
        const uint64_t *frames; /* LAP_TYPE_BACKTRACE: return addresses, innermost first. */
    };
    uint32_t count; /* Of text, bytes, items or frames. */
    bool cut;       /* There was more than a limit allowed. */
};

struct lap_fields {
    const struct lap_field *items;
    size_t count;
};

struct lap_event_class {
    const char *name;
    enum lap_event_kind kind;
    const struct lap_trace *trace;
    bool inferred; /* A loss that the reader worked out from counters: no event of the trace. */
};

/* Of a pid, tid or cpu. */
#define LAP_UNKNOWN (-1)

struct lap_event {
    const struct lap_event_class *class;
    int64_t time_ns; /* On the trace's own clock; 0 without has_time. */
    bool has_time;
    int32_t pid, tid, cpu;
    const char *comm; /* NUL-terminated; NULL if unknown. */
    struct lap_fields fields;
    struct lap_fields extra;   /* Appended to the event by someone other than its author. */
    struct lap_fields context; /* What the producer adds to every event, beyond the ids above. */
};

/* False if it is unknown. */
static inline bool lap_wall_time_of(const struct lap_event *event, int64_t *ns)
{
    const struct lap_trace *trace = event->class->trace;

    if (!event->has_time || !trace || !trace->has_wall_time)
        return false;
    *ns = (int64_t)((uint64_t)event->time_ns + (uint64_t)trace->wall_offset_ns);
    return true;
}

/* Where the merge puts an event that has a time: at its wall time, if the trace knows that. */
static inline int64_t lap_event_order(const struct lap_event *event)
{
    const struct lap_trace *trace = event->class->trace;
    uint64_t time = (uint64_t)event->time_ns;

    if (trace)
        time += (uint64_t)trace->order_shift_ns +
                (trace->has_wall_time ? (uint64_t)trace->wall_offset_ns : 0);
    return (int64_t)time;
}

/* The first field with that name, or NULL. */
const struct lap_field *lap_fields_find(struct lap_fields fields, const char *name);

static inline bool lap_label_covers(const struct lap_label *label, const struct lap_field *field)
{
    if (field->class->label_bits) {
        uint64_t up_to_high = label->high < 63 ? (2ULL << label->high) - 1 : UINT64_MAX;

        return label->low < 64 && (field->uint & up_to_high) >> label->low;
    }
    if (field->class->type == LAP_TYPE_INT)
        return field->sint >= (int64_t)label->low && field->sint <= (int64_t)label->high;
    return field->uint >= label->low && field->uint <= label->high;
}

/* "intact", "head_intact", ... */
const char *lap_reference_state_name(enum lap_reference_state state);

#endif
