/*
 * What one pass over a timeline finds out about a dump: its cause, and each thread's stack, spans
 * and last events. Everything else is a part, which a struct lap_analysis adds.
 *
 * It keeps a few events of each thread and not the history. It points into the timeline's traces
 * and the lap_symbols, which must outlive it.
 */
#ifndef LAP_ANALYSIS_REPORT_H
#define LAP_ANALYSIS_REPORT_H

#include "analysis/keep.h"
#include "analysis/references.h"
#include "analysis/signature.h"
#include "analysis/spans.h"
#include "base/macros.h"

#define LAP_REPORT_EVENTS 12

/* Remembers the damage that a timeline's sources report, and passes every problem on. */
struct lap_damage_log {
    struct lap_problems problems;
    struct lap_problems *next;
    uint64_t count;
    struct lap_error first[8];
};

void lap_damage_log_start(struct lap_damage_log *log, struct lap_problems *next);

struct lap_report_options {
    const char *path;
    struct lap_symbols *symbols;
    const struct lap_damage_log *damage; /* May be NULL. */
    size_t events;                       /* How many of each thread's last events to keep. */
    bool full;                           /* Leave nothing out for the sake of brevity. */
};

struct lap_report_thread {
    int32_t tid;
    char comm[64];
    const struct lap_thread *state; /* NULL if it was not alive at the dump. */

    const struct lap_cause *cause;         /* NULL if it is not to blame. */
    const struct lap_diagnosis *diagnosis; /* May be NULL. */

    struct lap_stack stack;
    struct lap_recent events;  /* Without its calls. */
    uint64_t ring_events;      /* All but notes and those before complete_ns. */
    int64_t first_ns, last_ns; /* Of the first of those, and of the last event of any kind. */
    int64_t complete_ns;       /* Before this, only some events are left; 0 if all are. */
    lap_memories memories;     /* That `events` refer to. */

    /* The open spans that it began, or last had an event of; oldest first, and without calls. */
    LAP_VEC(const struct lap_span *) spans;

    _Alignas(max_align_t) char part_states[];
};

/* One analysis at work on one report. */
struct lap_report_part {
    const struct lap_analysis *analysis;
    struct lap_report *report;
    void *state;
    unsigned roles; /* Of the events that it sees. start() may change them. */
    size_t thread_offset;
};

/* Every member may be left out. The functions return false when out of memory. */
struct lap_analysis {
    size_t size,
        thread_size; /* Of its state, and of its state for each thread. Both start zeroed. */
    unsigned roles;  /* Such as LAP_ROLES(PROGRAM) | LAP_KERNEL_ROLES. */

    /* The report has its process, its cause, and the threads that were alive or are to blame. */
    bool (*start)(struct lap_report_part *part);

    /* Each event, in time order. `thread` is NULL unless it is the program's own, or a call. */
    bool (*see)(struct lap_report_part *part, struct lap_report_thread *thread,
                const struct lap_event *event);

    /* Each of the program's own events in the other dumps of an incident. */
    bool (*see_peer)(struct lap_report_part *part, const struct lap_event *event);

    /* What that event did to a span, if the span's role is among `roles`. */
    bool (*span)(struct lap_report_part *part, struct lap_report_thread *thread,
                 const struct lap_span *span, enum lap_span_change change,
                 const struct lap_event *event);

    /* The report is whole, and the parts before this one are finished. */
    bool (*finish)(struct lap_report_part *part);

    /* Also after a failure at any point. */
    void (*free)(struct lap_report_part *part);
};

struct lap_report {
    struct lap_report_options options;
    const struct lap_trace *trace;     /* The dump, else the first trace; may be NULL. */
    const struct lap_process *process; /* NULL if the input is not a dump. */
    const struct lap_cause *cause;     /* Why the dump was made; may be NULL. */
    lap_trace_list peers;              /* The other dumps of its incident. */
    size_t other_dumps;                /* In the input, and left out. */
    int64_t end_ns; /* What times are shown relative to: the dump, or else the last event. */

    /* Of `cause`; may be NULL. A part that knows better replaces it when it finishes. */
    const struct lap_diagnosis *diagnosis;
    const char *message; /* The program's last words, from `cause` or from a part. May be NULL. */
    struct lap_signature signature;
    struct lap_stack thrown;             /* See lap_stack_of_throw(). */
    const struct lap_frame *where;       /* May be NULL, as may: */
    const struct lap_stack *where_stack; /* That holds it: the culprit's, or `thrown`. */
    const char *source_line;
    const char *fault_place; /* Such as "table+0x8 in libx.so", if the fault lies in a module. */

    /* Once whole: those to blame first, then the living. */
    LAP_VEC(struct lap_report_thread *) threads;
    struct lap_map threads_by_tid;
    struct lap_spans spans;
    struct lap_recent notes;

    LAP_VEC(struct lap_report_part) parts;
    LAP_VEC(struct lap_report_part *) watchers[32]; /* By role, the parts that see it. */
    size_t thread_size;                             /* Of all their states for one thread. */
    struct lap_type_cache types;
    struct lap_pool pool;
};

/* Reads the source to its end. Of several dumps among the traces, it is about the newest. */
int lap_report_analyse(const struct lap_report_options *options,
                       const struct lap_analysis *const *analyses, size_t analysis_count,
                       struct lap_source *source, const lap_trace_list *traces,
                       struct lap_report **out, struct lap_error *err);
void lap_report_free(struct lap_report *report);
LAP_DEFINE_AUTO(struct lap_report, lap_report_free)

/* explain.c, for report.c: what needs the binaries. */
int lap_report_explain(struct lap_report *report, struct lap_error *err);

/* For a part that builds on another; NULL if the report lacks it. */
const struct lap_report_part *lap_report_part(const struct lap_report *report,
                                              const struct lap_analysis *analysis);

static inline void *lap_part_thread(const struct lap_report_part *part,
                                    const struct lap_report_thread *thread)
{
    return (char *)thread->part_states + part->thread_offset;
}

/* NULL if it neither was alive at the dump nor has had an event. */
static inline struct lap_report_thread *lap_report_thread(const struct lap_report *report,
                                                          int32_t tid)
{
    return lap_map_get(&report->threads_by_tid, (uint32_t)tid);
}

static inline bool lap_report_is_earlier(const struct lap_report_thread *thread,
                                         const struct lap_event *event)
{
    return thread->complete_ns && event->time_ns < thread->complete_ns;
}

/* The thread that the first cause names, or NULL. */
static inline const struct lap_report_thread *lap_report_culprit(const struct lap_report *report)
{
    return report->cause && report->cause->tid > 0 ? lap_report_thread(report, report->cause->tid)
                                                   : NULL;
}

/* The begin event of a span that has one. Of calls, only a late span's report keeps them. */
static inline const struct lap_event *lap_report_begin(const struct lap_span *span)
{
    return &((const struct lap_kept *)span->data)->event;
}

/*
 * Whether the event came after the crash, from the program's own handler or another thread. Events
 * are timed by the counter and the crash by the clock, so it must be clearly later.
 */
static inline bool lap_report_is_over(const struct lap_report *report,
                                      const struct lap_event *event)
{
    const uint64_t clock_error_ns = 1000;

    return report->process && lap_cause_is(report->cause, LAP_CAUSE_SIGNAL) &&
           lap_elapsed(report->process->dump_ns, event->time_ns) > clock_error_ns;
}

/* How long before the report's end a time lies; 0 if it lies after. */
static inline uint64_t lap_report_age(const struct lap_report *report, int64_t time_ns)
{
    return lap_elapsed(time_ns, report->end_ns);
}

#endif
