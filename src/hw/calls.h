/*
 * Follows a thread's call stack through its steps.
 *
 * Calls and returns come properly nested, although programs do not always keep to that: a tail call
 * is a return and a call, and a longjmp or an exception is as many returns as it takes. A call
 * through the PLT is a call of the function that it reaches.
 */
#ifndef LAP_HW_CALLS_H
#define LAP_HW_CALLS_H

#include "hw/reader.h"

enum lap_hw_call_kind {
    LAP_CALL_ENTER,
    LAP_CALL_RESUME, /* The flow turns up in a function whose call is not in the trace. */
    LAP_CALL_LEAVE,
    LAP_CALL_GAP,
};

struct lap_hw_call {
    enum lap_hw_call_kind kind;
    enum lap_hw_gap gap;
    int64_t depth;            /* The first function's is 0; its callers' are negative. */
    struct lap_hw_site *site; /* Where the function was entered, or the gap is. NULL: unknown. */
    struct lap_hw_site *from; /* The branch, if there was one. */
    const struct lap_hw_stretch *stretch;
    uint64_t counter, time, about; /* As in a step. */
};

struct lap_hw_frame {
    struct lap_hw_site *site;
    uint64_t return_address; /* 0 if unknown. */
};

/* Set `reader` and start it, and zero the rest. */
struct lap_hw_calls {
    struct lap_hw_reader *reader;
    const struct lap_hw_stretch *final_stretch; /* If set, it ends after so many of its steps. */
    uint64_t final_steps;
    struct lap_hw_site *last; /* The last instruction that ran; NULL if none has. */

    LAP_VEC(struct lap_hw_frame) stack;
    int64_t base; /* The depth of the stack's first frame. */
    LAP_VEC(struct lap_hw_call) queue;
    size_t given;
    struct lap_hw_step step;

    /* A call that has so far reached only code without a name, which may be a PLT stub. */
    struct lap_hw_frame pending;
    struct lap_hw_site *pending_from;
    unsigned pending_jumps;
    bool after_gap;
};

/* NULL at the end. The call lives until the next. */
const struct lap_hw_call *lap_hw_calls_next(struct lap_hw_calls *calls);
void lap_hw_calls_free(struct lap_hw_calls *calls);

#endif
