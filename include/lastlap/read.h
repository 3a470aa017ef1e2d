/*
 * Read lastlap dumps and other traces, merged by time. pkg-config: lastlap-read.
 *
 * An event, its fields and all that they point to belong to the reader, and live until its next
 * call. Nothing is copied for the caller. One thread at a time may use a reader; readers are
 * independent of each other. Nothing here prints, and nothing is async-signal-safe.
 */
#ifndef LASTLAP_READ_H
#define LASTLAP_READ_H

#include <lastlap/error.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct lap_reader;
struct lap_event;
struct lap_field;

/** What a field holds. More may be added. */
enum lap_type {
    LAP_TYPE_NULL, /**< Absent or unknown. */
    LAP_TYPE_BOOL,
    LAP_TYPE_UINT,
    LAP_TYPE_INT,
    LAP_TYPE_ADDRESS,
    LAP_TYPE_FLOAT,
    LAP_TYPE_STRING,
    LAP_TYPE_BYTES,
    LAP_TYPE_STRUCT,
    LAP_TYPE_ARRAY,
    LAP_TYPE_REFERENCE,
    LAP_TYPE_BACKTRACE,
};

/** What is known of a reference's memory; docs/references.md explains each. */
enum lap_reference_state {
    LAP_STATE_INTACT,
    LAP_STATE_HEAD_INTACT,
    LAP_STATE_CHANGED,
    LAP_STATE_UNVERIFIED,
    LAP_STATE_RECYCLED,
    LAP_STATE_UNREADABLE,
    LAP_STATE_OMITTED,
    LAP_STATE_GONE,
};

/** Memory that an event pointed to. The library owns it, and may add members at its end. */
struct lap_reference {
    uint64_t address, length; /**< As the event gave them. */
    enum lap_reference_state state;
    const char *reason;   /**< Why it is omitted or unreadable; else NULL. */
    const char *type;     /**< The C type of LAP_REF_AS; else NULL. */
    const uint8_t *bytes; /**< The memory when the dump was made. */
    size_t size;
    const uint8_t *head; /**< Its first bytes when the event happened, if they were kept. */
    size_t head_size;
    unsigned fresh : 1, checked : 1, ethernet : 1, string : 1;
    unsigned
        joined : 1; /**< `bytes` are several pieces in a row; only the first is at `address`. */
    unsigned textual : 1; /**< Input or output, which may well be text. */
};

/** Zero it, set `size` to its sizeof, and then what you need. */
struct lap_reader_options {
    size_t size;

    /**
     * Called for each problem that does not stop the reading: damage, by which events were lost,
     * or a mere warning. *problem lives until it returns.
     */
    void (*on_problem)(void *context, bool is_damage, const struct lap_error *problem);
    void *context;
};

/** Opens whatever `lastlap print` does. Returns 0 or a lap_status. err may be NULL everywhere. */
LAP_API int lap_reader_open(const char *path, struct lap_reader **out, struct lap_error *err);

/** The same for several inputs, which are merged. options may be NULL. */
LAP_API int lap_reader_open_all(const char *const *paths, size_t count,
                                const struct lap_reader_options *options, struct lap_reader **out,
                                struct lap_error *err);

/** Accepts NULL. */
LAP_API void lap_reader_close(struct lap_reader *reader);

/**
 * 1 with the next event in time, 0 at the end (of a live reader: none for now), or a lap_status.
 * Damage is skipped. Losses are events named "lastlap.lost".
 */
LAP_API int lap_reader_next(struct lap_reader *reader, const struct lap_event **out,
                            struct lap_error *err);

/** How many damaged places were skipped so far. Fills *first, which may be NULL, if any were. */
LAP_API size_t lap_reader_damage(const struct lap_reader *reader, struct lap_error *first);

/** The same pointer for all events of a class, valid until the reader is closed. */
LAP_API const char *lap_event_name(const struct lap_event *event);

/** The input that the event is from, valid as long. */
LAP_API const char *lap_event_path(const struct lap_event *event);

/** Nanoseconds on the trace's own clock, and since 1970. False if the trace does not say. */
LAP_API bool lap_event_time(const struct lap_event *event, int64_t *ns);
LAP_API bool lap_event_wall_time(const struct lap_event *event, int64_t *ns);

/** The thread group, the thread, its CPU and its name: -1 or NULL if unknown. */
LAP_API int32_t lap_event_pid(const struct lap_event *event);
LAP_API int32_t lap_event_tid(const struct lap_event *event);
LAP_API int32_t lap_event_cpu(const struct lap_event *event);
LAP_API const char *lap_event_comm(const struct lap_event *event);

/** What an event stands for. More may be added. */
enum lap_event_kind {
    LAP_EVENT_POINT,
    LAP_EVENT_BURST, /**< Between its time and that of its thread's next clocked event. */
    LAP_EVENT_NOTE,
    LAP_EVENT_BEGIN, /**< Of a span or a call, up to its thread's matching LAP_EVENT_END. */
    LAP_EVENT_END,
    LAP_EVENT_LOSS, /**< "lastlap.lost", with the fields `what`, `count` and `reason`. */
};

LAP_API enum lap_event_kind lap_event_kind_of(const struct lap_event *event);

/** The three lists of an event's fields. */
enum lap_section {
    LAP_SECTION_FIELDS,  /**< What its author recorded. */
    LAP_SECTION_EXTRA,   /**< What others appended. */
    LAP_SECTION_CONTEXT, /**< What the tracer adds to every event. */
};

/** NULL past the last. */
LAP_API const struct lap_field *lap_event_field_at(const struct lap_event *event,
                                                   enum lap_section section, size_t index);

/** By name, from the first section that has it, or by a path such as "peer.ports.0"; or NULL. */
LAP_API const struct lap_field *lap_event_field(const struct lap_event *event, const char *name);

/* All that follow accept NULL, as a field of LAP_TYPE_NULL, so that calls can be chained. */

LAP_API enum lap_type lap_field_type(const struct lap_field *field);

/** NULL for an array's element. */
LAP_API const char *lap_field_name(const struct lap_field *field);

/** Whether there was more than a limit allowed. */
LAP_API bool lap_field_is_cut(const struct lap_field *field);

/** Each is false, and leaves *out alone, unless the field is a number that fits. */
LAP_API bool lap_field_uint(const struct lap_field *field, uint64_t *out);
LAP_API bool lap_field_int(const struct lap_field *field, int64_t *out);
LAP_API bool lap_field_float(const struct lap_field *field, double *out);

/** The name of an enumeration's value; NULL if it has none. */
LAP_API const char *lap_field_label(const struct lap_field *field);

/** Each is NULL, with a size of 0, for a field of another type. A string is not terminated. */
LAP_API const char *lap_field_string(const struct lap_field *field, size_t *size);
LAP_API const uint8_t *lap_field_bytes(const struct lap_field *field, size_t *size);
LAP_API const uint64_t *lap_field_backtrace(const struct lap_field *field, size_t *depth);
LAP_API const struct lap_reference *lap_field_reference(const struct lap_field *field);

/** A structure's members or an array's elements: how many, and each; NULL if there is none. */
LAP_API size_t lap_field_count(const struct lap_field *field);
LAP_API const struct lap_field *lap_field_at(const struct lap_field *field, size_t index);
LAP_API const struct lap_field *lap_field_member(const struct lap_field *field, const char *name);

/* The tasks that kernel events are about; see lap_kernel_task() in <lastlap/kernel.h>. */

enum lap_task_state {
    LAP_TASK_UNKNOWN,
    LAP_TASK_RUNNING,
    LAP_TASK_RUNNABLE, /**< Waiting for a CPU. */
    LAP_TASK_SLEEPING, /**< Also stopped, parked, or an idle kernel thread. */
    LAP_TASK_BLOCKED,  /**< In uninterruptible sleep. */
    LAP_TASK_EXITED,
};

enum lap_task_kind {
    LAP_TASK_KIND_UNKNOWN,
    LAP_TASK_PROCESS, /**< The first thread of its process. */
    LAP_TASK_THREAD,  /**< Any other. */
};

/** A task just after an event. The library owns it, and may add members at its end. */
struct lap_task {
    int32_t tid;
    int32_t tgid;   /**< Its process; -1 if unknown. */
    int32_t parent; /**< The tgid of that process's parent; -1 if unknown. */
    enum lap_task_kind kind;
    enum lap_task_state state;
    const char *comm; /**< NULL if unknown. */
};

/** The part that a task has in an event. More may be added. */
enum lap_task_role {
    LAP_TASK_SELF,   /**< Was on the CPU. Every kernel event has one. */
    LAP_TASK_PREV,   /**< sched_switch */
    LAP_TASK_NEXT,   /**< sched_switch */
    LAP_TASK_WAKEE,  /**< sched_waking, sched_wakeup, sched_wakeup_new */
    LAP_TASK_CHILD,  /**< task_newtask, sched_process_fork */
    LAP_TASK_TARGET, /**< task_rename, sched_migrate_task, signal_generate, ... */
};

/** "running", "runnable", "sleeping", "blocked", "exited" or "unknown". */
LAP_API const char *lap_task_state_name(enum lap_task_state state);

#ifdef __cplusplus
}
#endif

#endif
