/*
 * The report: one pass over a timeline builds this model, and each writer shows the same facts.
 *
 * It keeps a few events of each thread and not the history. It points into the timeline's traces
 * and the lap_symbols, which must outlive it.
 */
#ifndef LAP_VIEWS_REPORT_REPORT_H
#define LAP_VIEWS_REPORT_REPORT_H

#include "views/report/cover.h"
#include "views/report/keep.h"
#include "views/report/sched.h"
#include "views/report/signature.h"
#include "views/report/typed.h"

#define LAP_REPORT_EVENTS 12
#define LAP_REPORT_CALLS 24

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

/* A reference of one of the events that the report shows. */
struct lap_report_memory {
    const struct lap_event *event;
    const char *field;
    const struct lap_reference *reference;
    struct lap_typed typed;
};

typedef LAP_VEC(struct lap_report_memory) lap_report_memories; /* Newest first, each once. */

struct lap_report_span {
    struct lap_kept begin;
    /* The longest time within it between two of the thread's events. */
    uint64_t pause_ns;
    const struct lap_event_class *pause_after, *pause_before;
};

/* From hardware trace. */
struct lap_report_call {
    const char *function;
    int64_t time_ns;
    int64_t depth; /* Relative to the thread's other calls. */
    bool returned;
};

struct lap_report_thread {
    int32_t tid;
    char comm[64];
    const struct lap_thread *state; /* NULL if it was not alive at the dump. */

    const struct lap_cause *cause; /* NULL if it is not to blame. */
    enum lap_diagnosis diagnosis;
    const char *sentence;

    struct lap_stack stack;
    struct lap_recent events;
    uint64_t ring_events;      /* All but notes. */
    int64_t first_ns, last_ns; /* Of the first of those, and of the last event of any kind. */
    const struct lap_event_class *last_class;
    lap_report_memories memories;

    /* The first `open_count` are the spans that it was in, outermost first. */
    LAP_VEC(struct lap_report_span) spans;
    size_t open_count;

    LAP_VEC(struct lap_report_call) calls; /* The last ones, oldest first. */
    uint64_t call_total;
    int64_t call_depth;
};

/* The fault address, or a register of a thread that is to blame, and the events that cover it. */
struct lap_report_pointer {
    const char *name; /* Of the register; NULL for the fault address. */
    const struct lap_report_thread *thread;
    struct lap_cover cover;
    struct lap_recent events;
    struct lap_report_memory memory; /* The newest reference among them, if `reference` is set. */
};

/* The span that ran late, or the time since a hung thread's last heartbeat. */
struct lap_report_delay {
    bool found, open;
    int64_t begin_ns, end_ns;
    struct lap_report_span span;
    struct lap_recent events; /* The last ones within the span. */
    bool has_split;
    struct lap_sched_split split;
};

struct lap_report_module {
    const struct lap_module *module;
    struct lap_binary *binary;
    const char *debug_path;
    bool on_stack; /* Files are looked for only if it is. */
    bool replaced; /* Its path holds another build. */
};

struct lap_report {
    struct lap_report_options options;
    const struct lap_trace *trace;     /* The dump, else the first trace; may be NULL. */
    const struct lap_process *process; /* NULL if the input is not a dump. */
    const struct lap_cause *cause;     /* Why the dump was made; may be NULL. */
    size_t other_dumps;                /* In the input, and left out. */
    int64_t end_ns; /* What times are shown relative to: the dump, or else the last event. */

    const char *summary;
    struct lap_signature signature;
    const struct lap_frame *where; /* May be NULL, as may: */
    const char *source_line;
    const char *fault_place; /* Such as "table+0x8 in libx.so", if the fault lies in a module. */

    LAP_VEC(struct lap_report_thread *) threads; /* Those to blame first, then the living. */
    LAP_VEC(struct lap_report_pointer) pointers; /* Only those that some event covers. */
    struct lap_report_delay delay;
    struct lap_recent notes;
    LAP_VEC(struct lap_loss) losses; /* Summed by thread, kind and reason. */
    uint64_t references[LAP_STATE_GONE + 1];
    LAP_VEC(struct lap_report_module) modules;
    struct lap_pool pool;
};

/* Reads the source to its end. Of several dumps among the traces, it is about the newest. */
int lap_report_build(const struct lap_report_options *options, struct lap_source *source,
                     const struct lap_trace *const *traces, size_t trace_count,
                     struct lap_report **out, struct lap_error *err);
void lap_report_free(struct lap_report *report);
LAP_DEFINE_AUTO(struct lap_report, lap_report_free)

int lap_report_write_text(struct lap_out *out, const struct lap_report *report,
                          struct lap_error *err);

/* One object and a newline. */
int lap_report_write_json(struct lap_out *out, const struct lap_report *report,
                          struct lap_error *err);

/* For this folder's files. */

/* gather.c: the pass over the events. */
int lap_report_gather(struct lap_report *report, struct lap_source *source, struct lap_error *err);

/* explain.c: what needs the binaries. */
int lap_report_explain(struct lap_report *report, struct lap_error *err);

static inline uint64_t lap_elapsed(int64_t from_ns, int64_t to_ns)
{
    return to_ns > from_ns ? (uint64_t)to_ns - (uint64_t)from_ns : 0;
}

/* The thread that the first cause names, or NULL. */
static inline const struct lap_report_thread *lap_report_culprit(const struct lap_report *report)
{
    const struct lap_report_thread *first = report->threads.count ? report->threads.items[0] : NULL;

    return first && report->cause && first->cause == report->cause ? first : NULL;
}

/* What was found of a module's files, in words; NULL if they were not looked for. */
const char *lap_report_module_state(const struct lap_report_module *entry);

/* The time between the first and the last event in a thread's ring. */
static inline uint64_t lap_report_covers(const struct lap_report_thread *thread)
{
    return thread->ring_events ? lap_elapsed(thread->first_ns, thread->last_ns) : 0;
}

/* How long before the report's end a time lies; 0 if it lies after. */
static inline uint64_t lap_report_age(const struct lap_report *report, int64_t time_ns)
{
    return lap_elapsed(time_ns, report->end_ns);
}

#endif
