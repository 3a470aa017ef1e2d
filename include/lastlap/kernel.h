/*
 * Live kernel events, each with the process that its threads belonged to at that moment.
 * pkg-config: lastlap-kernel, or lastlap-read to read files too. docs/kernel.md is the manual.
 *
 *     struct lap_reader *reader;
 *     lap_kernel_open(NULL, &reader, &err);
 *     struct pollfd ready = {lap_kernel_fd(reader), POLLIN};
 *     while (poll(&ready, 1, -1) > 0)
 *         while (lap_reader_next(reader, &event, &err) > 0)
 *             react(lap_kernel_task(event, LAP_TASK_CHILD));
 *
 * A reader is used by one thread at a time. Nothing here is async-signal-safe.
 */
#ifndef LASTLAP_KERNEL_H
#define LASTLAP_KERNEL_H

#include <lastlap/read.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What to append to each event, as extra fields. */
enum lap_kernel_extra {
    LAP_KERNEL_STACK = 1,     /**< `stack`: the kernel's call stack, with function names. */
    LAP_KERNEL_NUMA_NODE = 2, /**< `numa_node`: the node of the event's CPU. */
};

/** Zero means the default in every member but the first. Members may be added at the end. */
struct lap_kernel_options {
    size_t size; /**< sizeof(struct lap_kernel_options) */

    /**
     * Such as "sched_switch,irq:*,-irq:softirq_raise". "default" stands for the scheduler and task
     * events, which NULL gives too. The task model works whatever is chosen.
     */
    const char *events;
    uint64_t buffer_size; /**< Of the kernel's buffer, in bytes for each CPU. */
    uint64_t delay_ns;    /**< The longest that an event is held back: 50 ms; at least 1 ms. */
    int32_t pid;          /**< Record only this process and its descendants. */
    uint32_t extras;      /**< Bits of enum lap_kernel_extra. */
};

/**
 * Starts recording in a tracefs instance of its own, which lap_reader_close() removes. options may
 * be NULL. Returns 0 or a lap_status; without permission, the message says what is needed.
 *
 * lap_reader_next() never blocks on this reader: it returns 0 when no event is ready yet. Events
 * come in time order on CLOCK_MONOTONIC. Where the kernel dropped some, a `lastlap.lost` event
 * stands in their place.
 */
LAP_API int lap_kernel_open(const struct lap_kernel_options *options, struct lap_reader **out,
                            struct lap_error *err);

/**
 * A descriptor that becomes readable at least once per delay, and sooner when a buffer is half
 * full. Then call lap_reader_next() until it returns 0. The reader owns the descriptor. -1 for a
 * reader that lap_kernel_open() did not make.
 */
LAP_API int lap_kernel_fd(const struct lap_reader *reader);

/** Ends the recording. lap_reader_next() then gives all that is left before it returns 0. */
LAP_API int lap_kernel_stop(struct lap_reader *reader, struct lap_error *err);

/** A limit of this recording that its user should hear of, such as a pid namespace; or NULL. */
LAP_API const char *lap_kernel_notice(const struct lap_reader *reader);

/**
 * The task that has that role in an event, live or from a file; NULL if none has. It lives as long
 * as the event.
 */
LAP_API const struct lap_task *lap_kernel_task(const struct lap_event *event,
                                               enum lap_task_role role);

#ifdef __cplusplus
}
#endif

#endif
