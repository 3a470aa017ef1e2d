/*
 * A capture: a recording that `lastlap run` keeps beside its child and adds to each dump: kernel
 * events or hardware trace. Every call comes from the supervisor's one thread. A capture that fails
 * is reported and closed, and the program runs on.
 */
#ifndef LAP_CAPTURE_CAPTURE_H
#define LAP_CAPTURE_CAPTURE_H

#include "base/error.h"
#include "base/macros.h" /* LAP_CONTAINER, since each kind embeds the struct. */

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct lap_capture {
    const char *folder; /* Its name inside a dump. */
    int fd;             /* Valid after attach(). When readable, service() is called. -1: never. */

    /* The child exists and has not yet called exec. */
    int (*attach)(struct lap_capture *self, pid_t child, struct lap_error *err);
    int (*service)(struct lap_capture *self, struct lap_error *err);

    /* The process lives, and may be dumped once it has gone. May be NULL. */
    void (*meet)(struct lap_capture *self, pid_t pid);

    /* A dump is about to be made, so keep what is recorded; and it is over, so go on. */
    void (*pause)(struct lap_capture *self);
    void (*resume)(struct lap_capture *self);

    /* Writes what it has for process `pid` into an empty folder. Called while paused. */
    int (*save)(struct lap_capture *self, pid_t pid, const char *folder, struct lap_error *err);
    void (*close)(struct lap_capture *self);
};

struct lap_registers;

/* Turns a sample's registers and the top of its stack into a backtrace, with a dump's modules. */
struct lap_sample_unwinder {
    void *(*open)(const char *dump); /* NULL if it cannot. */
    size_t (*unwind)(void *state, const struct lap_registers *registers, const uint8_t *stack,
                     size_t size, uint64_t *frames, size_t limit);
    void (*close)(void *state);
};

struct lap_kernel_capture_options {
    const char *events; /* Beside the scheduler's and the interrupts. May be NULL. */
    bool no_samples;    /* No stacks and no page faults. */
    const struct lap_sample_unwinder *unwinder;
    bool whole_system;    /* Not only what touches the child's process tree. */
    uint64_t buffer_size; /* Per CPU. 0: the default. */
};

struct lap_hw_capture_options {
    bool per_cpu, per_thread;    /* Neither: per thread where the machine can. */
    uint64_t buffer_size, limit; /* 0: the default. */
};

/* LAP_UNSUPPORTED says why this machine or this build cannot, and how to mend that. */
int lap_kernel_capture_open(const struct lap_kernel_capture_options *options,
                            struct lap_problems *problems, struct lap_capture **out,
                            struct lap_error *err);
int lap_hw_capture_open(const struct lap_hw_capture_options *options, struct lap_problems *problems,
                        struct lap_capture **out, struct lap_error *err);

#endif
