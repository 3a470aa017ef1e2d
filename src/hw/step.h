/* What the decoders of both kinds of trace give: a thread's execution, a step at a time. */
#ifndef LAP_HW_STEP_H
#define LAP_HW_STEP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct lap_hw_stretch;

enum lap_hw_branch {
    LAP_BRANCH_NONE,
    LAP_BRANCH_CONDITIONAL,
    LAP_BRANCH_JUMP,
    LAP_BRANCH_CALL,
    LAP_BRANCH_RETURN,
    LAP_BRANCH_FAR, /* A system call, a return from one, or another change of privilege. */
};

enum lap_hw_step_kind {
    LAP_STEP_RUN,   /* `count` instructions from `address`, of which only the last can branch. */
    LAP_STEP_START, /* Tracing starts or resumes at `address`. */
    LAP_STEP_INTERRUPT, /* Control leaves before the instruction at `address`. */
    LAP_STEP_GAP,       /* Something ran that cannot be shown; `address` is 0 if unknown. */
};

enum lap_hw_gap {
    LAP_GAP_OVERFLOW,   /* The processor dropped trace. */
    LAP_GAP_LOST,       /* A buffer was full, or was overwritten. */
    LAP_GAP_NO_CODE,    /* The executable is missing. */
    LAP_GAP_NO_CALLER,  /* A return whose target only the trace before a gap could tell. */
    LAP_GAP_WRONG_CODE, /* The trace does not fit the executable. */
    LAP_GAP_BAD_PACKET,
    LAP_GAP_KINDS,
};

struct lap_hw_step {
    enum lap_hw_step_kind kind;
    enum lap_hw_gap gap;
    uint64_t address;
    const struct lap_hw_stretch *stretch; /* Which says what thread and CPU this is. */
    uint64_t counter;                     /* The trace's latest timestamp; 0 if there is none. */
    uint64_t time;                        /* The same on the recording's clock; 0 if unknown. */
    uint64_t about; /* The time, or else the best guess at it; 0 if there is none. */

    uint32_t count;
    uint64_t last;        /* The address of the run's last instruction. */
    uint64_t end;         /* The address after it. */
    const uint8_t *sizes; /* Of each instruction. NULL: all have four bytes. */

    enum lap_hw_branch branch; /* Of the last instruction, if it was taken. */
    uint64_t target;           /* Of the branch or interrupt; 0 if outside the trace. */
};

/* "conditional", "jump", ... */
const char *lap_hw_branch_name(enum lap_hw_branch branch);

/* A word for programs, and a phrase for people. */
const char *lap_hw_gap_name(enum lap_hw_gap gap);
const char *lap_hw_gap_reason(enum lap_hw_gap gap);

#endif
