/*
 * Spans as Perfetto's slices, which have to nest on their track.
 *
 * A span is drawn on the track of the thread that began it. Those that would not nest there get a
 * lane: a track of their name that holds one at a time. Flows join a request's events.
 */
#include "views/export/perfetto.h"

enum {
    /*
     * Perfetto drops a slice that lies deeper than this, and its end then closes another. Its later
     * versions take twice as many.
     */
    MAX_DEPTH = 255,
    TRACK_DEPTH = 240, /* The rest is for slices that are added around them later. */
    MAX_REOPENED = 16,
};

struct lane {
    uint64_t uuid;
    int64_t free_ns;
    struct lanes *owner;
    STAILQ_ENTRY(lane) link;
};

/* The free lanes for one name below one track, in the order in which they became free. */
STAILQ_HEAD(lanes, lane);

/* A span's data. */
struct perfetto_slice {
    const char *name;
    struct perfetto_track *track;
    size_t depth;
    struct lane *lane; /* If it is not on the track itself. */
    uint64_t flow;
    bool nests; /* It pairs by its name and its thread alone. */
};

/* Lives as long as the export. */
static const char *name_of(struct perfetto *trace, const struct lap_event *event)
{
    struct lap_function_name buffer;

    if (!event->class->function_field)
        return event->class->name;

    const char *name = lap_call_function(event, &buffer);
    uint64_t key = lap_hash(name, strlen(name), 0);
    char *copy = lap_map_get(&trace->names, key);
    if (!copy && (copy = lap_pool_string(&trace->pool, name)) &&
        !lap_map_put(&trace->names, key, copy))
        return NULL;
    return copy;
}

static uint64_t uuid_of(const struct perfetto_slice *slice)
{
    size_t level = slice->depth / TRACK_DEPTH;

    return slice->lane ? slice->lane->uuid
           : level     ? slice->track->deeper.items[level - 1]
                       : slice->track->uuid;
}

static bool take_lane(struct perfetto *trace, struct perfetto_slice *slice, uint64_t parent,
                      int64_t start_ns)
{
    uint64_t key = lap_hash(slice->name, strlen(slice->name), parent);
    struct lanes *lanes = lap_map_get(&trace->lanes, key);

    if (!lanes) {
        lanes = LAP_POOL_NEW(&trace->pool, struct lanes, 1);
        if (!lanes || !lap_map_put(&trace->lanes, key, lanes))
            return false;
        STAILQ_INIT(lanes);
    }
    slice->lane = STAILQ_FIRST(lanes);
    if (slice->lane && slice->lane->free_ns <= start_ns) {
        STAILQ_REMOVE_HEAD(lanes, link);
        return true;
    }
    slice->lane = LAP_POOL_NEW(&trace->pool, struct lane, 1);
    if (slice->lane)
        *slice->lane =
            (struct lane){lap_perfetto_child_track(trace, parent, slice->name), 0, lanes};
    return slice->lane != NULL;
}

static bool push(struct perfetto *trace, struct perfetto_slice *slice, int64_t start_ns)
{
    struct perfetto_track *track = slice->track;

    slice->depth = track->open.count;
    track->height = LAP_MAX(track->height, LAP_MIN(slice->depth + 1, TRACK_DEPTH));
    track->first_ns = LAP_MIN(track->first_ns, start_ns);
    track->last_ns = start_ns;
    if (slice->depth / TRACK_DEPTH > track->deeper.count &&
        !LAP_VEC_PUSH(&track->deeper, lap_perfetto_child_track(trace, track->uuid, "deeper")))
        return false;
    return LAP_VEC_PUSH(&track->open, slice);
}

static void put_instant(struct perfetto *trace, const char *name, const struct lap_event *event,
                        const char *remark)
{
    lap_perfetto_put(
        trace, (struct perfetto_mark){trace->track->uuid, TYPE_INSTANT, name, trace->now, remark},
        event);
}

static void set_flow(struct perfetto *trace, unsigned field, uint64_t flow)
{
    trace->flow_field = field;
    trace->flow = flow;
}

static int64_t start_of(const struct perfetto *trace, const struct lap_span *span,
                        const struct lap_event *event)
{
    return trace->now -
           (int64_t)LAP_MIN(lap_elapsed(span->start_ns, event->time_ns), (uint64_t)trace->now);
}

static bool begin(struct perfetto *trace, const struct lap_span *span,
                  const struct lap_event *event)
{
    struct perfetto_slice *slice = span->data;
    int64_t start_ns = start_of(trace, span, event);
    bool is_request = span->class->pairing == LAP_PAIR_ID;

    *slice = (struct perfetto_slice){name_of(trace, event), trace->track,
                                     .nests = span->class->pairing == LAP_PAIR_NESTED};
    if (!slice->name)
        return false;
    /* A span that was released before the last one ended overlaps it. */
    if (!(is_request ? take_lane(trace, slice, slice->track->process->uuid, start_ns)
          : start_ns < trace->now && start_ns < slice->track->last_ns
              ? take_lane(trace, slice, slice->track->uuid, start_ns)
              : push(trace, slice, start_ns)))
        return false;
    lap_perfetto_put(
        trace, (struct perfetto_mark){uuid_of(slice), TYPE_SLICE_BEGIN, slice->name, start_ns},
        event);
    if (is_request) {
        set_flow(trace, EVENT_FLOW, slice->flow = ++trace->last_id);
        put_instant(trace, slice->name, event, NULL);
    }
    return true;
}

static bool resume(struct perfetto *trace, struct perfetto_slice *slice)
{
    *slice = (struct perfetto_slice){slice->name, trace->track};
    if (!push(trace, slice, trace->now))
        return false;
    lap_perfetto_put(trace,
                     (struct perfetto_mark){uuid_of(slice), TYPE_SLICE_BEGIN, slice->name,
                                            trace->now,
                                            "goes on after its thread ran on another stack"},
                     NULL);
    return true;
}

static void put_end(struct perfetto *trace, const struct perfetto_slice *slice,
                    const struct lap_event *event, const char *remark)
{
    lap_perfetto_put(
        trace, (struct perfetto_mark){uuid_of(slice), TYPE_SLICE_END, NULL, trace->now, remark},
        event);
}

/* The spans that began inside it and outlive it are drawn in two parts. */
static bool close_slice(struct perfetto *trace, struct perfetto_slice *slice,
                        const struct lap_event *event, const char *remark)
{
    struct perfetto_track *track = slice->track;
    size_t count = track->open.count;

    if (slice->lane) {
        put_end(trace, slice, event, remark);
        slice->lane->free_ns = trace->now;
        STAILQ_INSERT_TAIL(slice->lane->owner, slice->lane, link);
        return true;
    }
    for (size_t depth = count - 1; depth > slice->depth; depth--)
        put_end(trace, &(struct perfetto_slice){.track = track, .depth = depth}, NULL, NULL);
    put_end(trace, slice, event, remark);
    track->last_ns = trace->now;
    track->open.count = slice->depth;
    for (size_t depth = slice->depth + 1; depth < count; depth++) {
        struct perfetto_slice *inner = track->open.items[depth];

        if (!inner)
            continue;
        if (!(inner->nests && count - slice->depth <= MAX_REOPENED
                  ? push(trace, inner, trace->now)
                  : take_lane(trace, inner, track->uuid, trace->now)))
            return false;
        lap_perfetto_put(trace,
                         (struct perfetto_mark){uuid_of(inner), TYPE_SLICE_BEGIN, inner->name,
                                                trace->now,
                                                "goes on after the span around it has ended"},
                         NULL);
    }
    return true;
}

static bool end(struct perfetto *trace, struct perfetto_slice *slice, const struct lap_event *event)
{
    uint64_t flow = slice->flow;

    if (!flow && slice->track != trace->track && !event->task)
        set_flow(trace, EVENT_FLOW, flow = ++trace->last_id);
    if (!close_slice(trace, slice, event, NULL))
        return false;
    if (flow) {
        set_flow(trace, EVENT_TERMINATING_FLOW, flow);
        put_instant(trace, slice->name, event, NULL);
    }
    return true;
}

/* Such a span holds all the earlier ones, so it has to start before them. */
static bool end_without_begin(struct perfetto *trace, const struct lap_span *span,
                              const struct lap_event *event)
{
    struct perfetto_track *track = trace->track;
    const char *name = name_of(trace, event);

    if (!name)
        return false;
    if (track->open.count || track->height + 1 >= MAX_DEPTH ||
        span->class->pairing == LAP_PAIR_ID) {
        put_instant(trace, name, event, "the end of a span whose begin is missing");
        return true;
    }
    track->height++;
    track->first_ns = LAP_MIN(track->first_ns, start_of(trace, span, event)) - 1;
    track->last_ns = trace->now;
    lap_perfetto_put(trace,
                     (struct perfetto_mark){track->uuid, TYPE_SLICE_BEGIN, name, track->first_ns,
                                            "began before the history that was kept"},
                     NULL);
    put_end(trace, &(struct perfetto_slice){.track = track}, event, NULL);
    return true;
}

static bool change_span(struct lap_spans *spans, struct lap_span *span, enum lap_span_change change,
                        const struct lap_event *event)
{
    struct perfetto *trace = LAP_CONTAINER(spans, struct perfetto, spans);
    struct perfetto_slice *slice = span->data;

    switch (change) {
    case LAP_SPAN_BEGAN:
        return begin(trace, span, event);
    case LAP_SPAN_STEPPED:
        set_flow(trace, EVENT_FLOW, slice->flow);
        break;
    case LAP_SPAN_ENDED:
        return span->has_begin ? end(trace, slice, event) : end_without_begin(trace, span, event);
    case LAP_SPAN_LEFT:
        return close_slice(trace, slice, NULL, "was left without an end");
    case LAP_SPAN_RESUMED:
        return resume(trace, slice);
    case LAP_SPAN_FORGOTTEN:
        if (!slice->lane)
            slice->track->open.items[slice->depth] = NULL;
        break;
    }
    return true;
}

void lap_perfetto_slices_start(struct perfetto *trace)
{
    trace->spans = (struct lap_spans){change_span, sizeof(struct perfetto_slice)};
}
