/*
 * The one event model that every source fills and every view reads.
 *
 * An event and all that it points to live until its source's next call. Classes and traces live as
 * long as the source, so views may cache by their address.
 *
 * Sources say what an event means: its kind, its role, its tasks and how its span pairs. Names are
 * for people and their filters. No analysis or view compares them.
 */
#ifndef LAP_TIMELINE_EVENT_H
#define LAP_TIMELINE_EVENT_H

#include "format/recorded.h"

#include <lastlap/read.h>

#include <stdbool.h>

struct lap_process;

/* A thread of a process that is in a pid namespace, and its id in the kernel's events. */
struct lap_outer_id {
    int32_t inner, outer;
};

/* One input: a dump, another CTF trace, a trace.dat, a perf.data. */
struct lap_trace {
    const char *path;
    const char *producer;   /* "lastlap", "lttng-ust", "ftrace", ...; NULL if it does not say. */
    bool has_tasks;         /* It is the kernel's, and its events have a `task`. */
    bool is_kernel_ctf;     /* Those are added after the merge: see kernel/converted.h. */
    const char *calls_from; /* Such as "hardware trace", if its calls were decoded; else NULL. */

    /* Two traces with equal ids count from the same origin. NULL: unknown. */
    const char *clock_id;
    bool has_wall_time;
    int64_t wall_offset_ns; /* Wall time is an event's time_ns plus this. */

    const struct lap_process *process; /* What a dump knows of its process; else NULL. */

    /* The dump that it is part of, as a dump's own trace is; else NULL. */
    const struct lap_trace *dump;

    /* Of a dump's kernel trace, ascending by `inner`. See timeline/renumber.h. */
    const struct lap_outer_id *outer_ids;
    size_t outer_id_count;

    /* Set by src/open, so that the merge orders traces of one clock by that clock alone. */
    int64_t order_shift_ns;
};

/* Whether a dump lies in the `peers` folder of another, which is then the first of an incident. */
bool lap_trace_is_peer_of(const struct lap_trace *trace, const struct lap_trace *first);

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

/* What an event is to an analysis. */
enum lap_role {
    LAP_ROLE_PROGRAM, /* Something that the traced program did. */
    LAP_ROLE_CALL,    /* A function's entry (LAP_EVENT_BEGIN) or return (LAP_EVENT_END). */

    /* What the kernel did. */
    LAP_ROLE_KERNEL,     /* Anything but the following. */
    LAP_ROLE_SWITCH,     /* A CPU went from one task to another. */
    LAP_ROLE_OWN_SWITCH, /* A task left a CPU or got one; the other task is not recorded. */
    LAP_ROLE_WAKING,     /* In the waker's context. */
    LAP_ROLE_WAKEUP,     /* The wakee is queued, perhaps by an interrupt on its own CPU. */
    LAP_ROLE_WAKEUP_NEW, /* The same for a task that has yet to run. */
    LAP_ROLE_MIGRATION,
    LAP_ROLE_EXEC,      /* If a thread took its leader's tid, `other` is the tid that it gave up. */
    LAP_ROLE_INTERRUPT, /* A handler starts. `span` is its kind, and `name_field` its name. */
    LAP_ROLE_INTERRUPT_END,

    /* These have a `sample` and no `task`. */
    LAP_ROLE_MINOR_FAULT,
    LAP_ROLE_MAJOR_FAULT,
    LAP_ROLE_FAULTS_MISSED, /* Some before this time were overwritten. */
    LAP_ROLE_THROTTLED,     /* The process's cgroup ran out of CPU quota before `until_ns`. */

    /* Of LAP_EVENT_LOSS. */
    LAP_ROLE_LOSS, /* Events that should be here are missing. */
    LAP_ROLE_WRAP, /* A ring overwrote its oldest events, as it is meant to. */

    LAP_ROLE_CALLS_OFF, /* From here on, a function's calls are not recorded: it was too hot. */

    /* A dump's description of its process, which timeline/process.h gathers. */
    LAP_ROLE_DUMP_CAUSE,
    LAP_ROLE_DUMP_THREAD,
    LAP_ROLE_DUMP_FACT,  /* Anything else that people may want to see. */
    LAP_ROLE_DUMP_TABLE, /* Modules, registers and stack memory. */
};

/* A set of roles. */
#define LAP_ROLES(role) (1U << LAP_ROLE_##role)
#define LAP_KERNEL_ROLES (LAP_ROLES(LOSS) - LAP_ROLES(KERNEL))
#define LAP_DUMP_ROLES (2 * LAP_ROLES(DUMP_TABLE) - LAP_ROLES(DUMP_CAUSE))

/* How a span's end finds its begin, among those of the same name. */
enum lap_pairing {
    LAP_PAIR_NESTED, /* The innermost on its thread; with `id_field`, that has the same id. */
    LAP_PAIR_ID,     /* By `id_field`, on any thread. */
    LAP_PAIR_SCOPE,  /* By the event's `scope`, the address of a variable, on any thread. */
    LAP_PAIR_FRAME,  /* By the event's `scope`, the stack pointer at a function's entry. */
};

struct lap_event_class {
    const char *name;
    enum lap_event_kind kind;
    const struct lap_trace *trace;
    bool inferred; /* A loss that the reader worked out from counters: no event of the trace. */
    enum lap_role role;
    enum lap_recorded recorded; /* Which call of libc it stands for; see timeline/recorded.h. */

    /* The parts that an event's `task` and `other` have in it. Every `task` is LAP_TASK_SELF too.
     */
    enum lap_task_role task_role, other_role;

    enum lap_pairing pairing;
    const char *span; /* A call's function, or what else a begin and its end share; NULL: `name`. */

    /* Fields with a meaning, for lap_event_number(): each is a place in `fields` plus 1, or 0. */
    uint16_t id_field;       /* The span that it begins, ends or belongs to. */
    uint16_t start_field;    /* When its span began, if that was before the event. */
    uint16_t function_field; /* The address of the function, where the class does not say which. */
    uint16_t cpu_field;      /* Where a wake-up or a migration puts `other`. */
    uint16_t name_field;     /* Text, or a number with labels. */
    const struct lap_field_class *function_name; /* Of the extra that names that function. */
};

/* What `run --kernel` found out beside ftrace. It lives as long as the source. */
struct lap_sample {
    int64_t until_ns;
    uint64_t ns;                 /* How long a fault or the throttling took. */
    const char *syscall, *wchan; /* The kernel function that a thread slept in. NULL if unknown. */
    bool in_fault, in_io;        /* What it slept for. */
    const uint64_t *frames;      /* The user stack, as in LAP_TYPE_BACKTRACE. */
    size_t frame_count;
};

/* Of a pid, tid or cpu. */
#define LAP_UNKNOWN (-1)

struct lap_event {
    const struct lap_event_class *class;
    int64_t time_ns; /* On the trace's own clock; 0 without has_time. */
    bool has_time;
    bool in_interrupt; /* Then `task` is only the one that was interrupted. */
    int32_t pid, tid, cpu;
    const char *comm; /* NUL-terminated; NULL if unknown. */
    struct lap_fields fields;
    struct lap_fields extra;   /* Appended to the event by someone other than its author. */
    struct lap_fields context; /* What the producer adds to every event, beyond the ids above. */

    /* Of a kernel event: the task that was on the CPU, and one that it names. Else NULL. */
    const struct lap_task *task, *other;
    const struct lap_sample *sample; /* May be NULL. */
    uint64_t scope;                  /* See enum lap_pairing. */
    bool time_is_guess; /* It serves to order the event, which may have been much earlier. */
};

static inline bool lap_event_is(const struct lap_event *event, unsigned roles)
{
    return roles >> event->class->role & 1;
}

/* The task that has that part in the event, or NULL. */
static inline const struct lap_task *lap_event_task(const struct lap_event *event,
                                                    enum lap_task_role role)
{
    if (role == LAP_TASK_SELF || role == event->class->task_role)
        return event->task;
    return role == event->class->other_role ? event->other : NULL;
}

/* The integer in one of its class's fields with a meaning, or `otherwise` if it has none. */
static inline int64_t lap_event_number(const struct lap_event *event, uint16_t field,
                                       int64_t otherwise)
{
    return field ? event->fields.items[field - 1].sint : otherwise;
}

static inline uint64_t lap_elapsed(int64_t from_ns, int64_t to_ns)
{
    return to_ns > from_ns ? (uint64_t)to_ns - (uint64_t)from_ns : 0;
}

/* False if it is unknown. */
static inline bool lap_wall_time_of(const struct lap_event *event, int64_t *ns)
{
    const struct lap_trace *trace = event->class->trace;

    if (!event->has_time || !trace || !trace->has_wall_time)
        return false;
    return !__builtin_add_overflow(event->time_ns, trace->wall_offset_ns, ns);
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

/* The start of a reference's memory as its event saw it, as far as nothing speaks against that. */
const uint8_t *lap_reference_contents(const struct lap_reference *reference, size_t *size);

/* The same, or NULL unless it is to be shown as text. It may hold NULs, and is not terminated. */
const char *lap_reference_text(const struct lap_reference *reference, size_t *size);

/* "intact", "head_intact", ... */
const char *lap_reference_state_name(enum lap_reference_state state);

#endif
