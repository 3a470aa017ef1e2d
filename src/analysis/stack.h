/* A thread's stack as people read it: named, with inlined calls spread out and recursion folded. */
#ifndef LAP_ANALYSIS_STACK_H
#define LAP_ANALYSIS_STACK_H

#include "analysis/resolve.h"

struct lap_frame {
    size_t number; /* From 0, counting the frames that were folded away. */
    uint64_t address;
    const struct lap_module *module; /* NULL if the address is in none. */
    struct lap_binary *binary;
    struct lap_location location; /* Zeroed if nothing is known. */
    enum lap_frame_trust trust;
    bool tail_call; /* It had jumped away, and is known from DWARF and not from the stack. */
    bool signal;    /* The trampoline below a signal handler. */
    bool runtime;   /* In the C or C++ runtime or the recorder, where the bug seldom is. */

    /* The `cycle` frames that end with this one came `repeats` more times. */
    size_t cycle, repeats;
};

struct lap_stack {
    LAP_VEC(struct lap_frame) frames; /* Innermost first. */
    enum lap_stack_end end;
    bool in_recorder; /* The thread was in a tracepoint or making a snapshot. */
};

/* Replaces what *out holds, which starts zeroed. The thread may be NULL. */
int lap_stack_build(struct lap_symbols *symbols, const struct lap_process *process,
                    const struct lap_thread *thread, size_t max_frames, struct lap_stack *out,
                    struct lap_error *err);

/*
 * The stack from which a cause's exception or panic was thrown, if its thread's `own` no longer
 * shows that: it was caught and thrown again, as by a coroutine or a future. Else *out is empty.
 */
int lap_stack_of_throw(struct lap_symbols *symbols, const struct lap_process *process,
                       const struct lap_cause *cause, const struct lap_stack *own,
                       struct lap_stack *out, struct lap_error *err);
void lap_stack_free(struct lap_stack *stack);

/* The innermost frame of the program's own code, else the innermost; NULL if there is none. */
const struct lap_frame *lap_stack_culprit(const struct lap_stack *stack);

/* The same for stacks of one process that are the same. */
uint64_t lap_stack_key(const struct lap_stack *stack);

/* The last part of the module's path. */
const char *lap_module_name(const struct lap_module *module);

#endif
