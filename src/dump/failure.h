/* A thread's fatal signal, and its form in the arena. Async-signal-safe. */
#ifndef LAP_DUMP_FAILURE_H
#define LAP_DUMP_FAILURE_H

#include "dump/dump.h"

struct lap_failure {
    struct lap_dump_cause cause;
    struct lap_dump_thread thread;
    uint64_t time_ns;
    bool is_past; /* The program's handler has had it since, and may have recorded events. */
};

/* For lap_fault.flags. Without the first, the process is dying of it, or its handler is running. */
enum {
    LAP_FAULT_HANDLED = 1 << 0, /* Its handler has returned, or jumped out. */
    LAP_FAULT_GAVE_UP = 1 << 1, /* Before that, the handler put back another action. */
    LAP_FAULT_HAS_ERRNO = 1 << 2,
};

/* Fills in all but the message, the stack, the check and the tid, which is to be stored last. */
void lap_failure_store(const struct lap_failure *failure, struct lap_fault *out);

/* False if none is noted, or it is damaged. The message is left in `fault`. */
bool lap_failure_load(const struct lap_fault *fault, struct lap_failure *out);

/* The stack that was saved with a fault, as a source of memory. */
struct lap_saved_stack {
    struct lap_memory memory;
    const struct lap_fault *fault;
};

struct lap_saved_stack lap_saved_stack_of(const struct lap_fault *fault);

#endif
