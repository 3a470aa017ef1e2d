/*
 * Pairs the begins and ends of spans and calls, for every view. enum lap_pairing has the rules.
 *
 * Memory is bounded: beyond LAP_SPANS_LIMIT open spans the oldest is forgotten, and counted. Each
 * event takes constant time.
 */
#ifndef LAP_ANALYSIS_SPANS_H
#define LAP_ANALYSIS_SPANS_H

#include "base/map.h"
#include "base/pool.h"
#include "timeline/event.h"

#include <sys/queue.h>

#define LAP_SPANS_LIMIT 65536

struct lap_span {
    const struct lap_event_class *class; /* Of its begin; of its end if it has none. */
    bool has_begin;

    /*
     * On its trace's clock. It lies before the begin event if that says so. Without a begin, it is
     * where the thread's history starts.
     */
    int64_t start_ns;
    int32_t tid;      /* Where it began. */
    int32_t last_tid; /* Of the latest event that had its id. */
    void *data;       /* The user's `data_size` bytes: zeroed at first, then as a span left them. */

    /* The rest is for spans.c. */
    struct span_name *name;
    struct span_thread *thread;
    uint64_t key, id_key, caller_key, scope;
    bool set_aside;
    struct lap_span *same_older, *same_newer; /* Those with its key. */
    LIST_ENTRY(lap_span) on_thread;
    TAILQ_ENTRY(lap_span) by_age;
};

enum lap_span_change {
    LAP_SPAN_BEGAN,
    LAP_SPAN_STEPPED,   /* An event carries the span's id. */
    LAP_SPAN_ENDED,     /* By its own end event. */
    LAP_SPAN_LEFT,      /* The event shows that a call was unwound, or that an id was reused. */
    LAP_SPAN_RESUMED,   /* A call that seemed left goes on: it belongs to a coroutine. */
    LAP_SPAN_FORGOTTEN, /* It is still open, but nothing more will be said of it. */
};

/* Embed it. Start with the first two members set and the rest zeroed, and do not move it. */
struct lap_spans {
    /* Returns false when out of memory. The event is the one that is being seen. */
    bool (*change)(struct lap_spans *self, struct lap_span *span, enum lap_span_change change,
                   const struct lap_event *event);
    size_t data_size;
    uint64_t forgotten;

    TAILQ_HEAD(, lap_span) open;
    size_t count;
    LIST_HEAD(, lap_span) spare;
    struct lap_map by_key, by_id, threads, names;
    struct span_thread *last_thread;
    struct lap_pool pool;
};

/* Takes every event of a timeline, in order. False when out of memory. */
bool lap_spans_see(struct lap_spans *spans, const struct lap_event *event);

/* The open spans, oldest first: pass NULL for the first. NULL follows the last. */
struct lap_span *lap_spans_next(const struct lap_spans *spans, const struct lap_span *after);

/* `release`, which may be NULL, gets the data of every span that there has been. */
void lap_spans_free(struct lap_spans *spans, void (*release)(void *data));

/*
 * Whether an open span's end may only be missing: other threads end spans of its name, and the
 * history of one of them does not reach back to its start.
 */
bool lap_span_may_have_ended(const struct lap_span *span);

static inline bool lap_span_is_call(const struct lap_span *span)
{
    return span->class->role == LAP_ROLE_CALL;
}

/* The name of the function that a LAP_ROLE_CALL event enters or leaves, else its address. */
struct lap_function_name {
    char text[256];
};
const char *lap_call_function(const struct lap_event *event, struct lap_function_name *buffer);

#endif
