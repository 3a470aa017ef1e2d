/* The values of a stopped frame's arguments and local variables. */
#ifndef LAP_SYMBOLS_VARIABLES_H
#define LAP_SYMBOLS_VARIABLES_H

#include "symbols/scopes.h"
#include "symbols/types.h"
#include "symbols/unwind.h"

/* The stopped thread. Embed it to add state. */
struct lap_variable_target {
    struct lap_unwind_target unwind;
    struct lap_value_memory memory;
};

/* A frame on the stack, and so not an inlined call. */
struct lap_stopped_frame {
    const struct lap_registers *registers;
    struct lap_binary *binary; /* May be NULL. */
    uint64_t bias;
    uint64_t address; /* In the file: the instruction that is running, or the call. */
    const struct lap_stopped_frame *caller; /* NULL unless it is certain. */
};

enum lap_variable_gap {
    LAP_VARIABLE_KNOWN,
    LAP_VARIABLE_OPTIMISED_OUT,
    LAP_VARIABLE_NOT_CAPTURED, /* In memory or a register that the dump lacks. */
};

struct lap_variable_value {
    const char *name;
    bool is_parameter;
    enum lap_variable_gap gap;
    const struct lap_value *value;  /* NULL if there is a gap. */
    const struct lap_value *target; /* What it points to, if that was captured; else NULL. */
};

/* Long arrays are cut at `limit`. The result lives in the pool. False when out of memory. */
bool lap_variable_read(struct lap_variable_target *target, const struct lap_stopped_frame *frame,
                       const struct lap_variable *variable, size_t limit, struct lap_pool *pool,
                       struct lap_variable_value *out);

#endif
