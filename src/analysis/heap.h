/*
 * From the events of `--record heap`: the block that a crash has to do with, and its life.
 *
 * A block is named only on evidence that ties the crash to it. That a register or a stack happens
 * to point into a freed block is none: stale pointers lie about in every program.
 */
#ifndef LAP_ANALYSIS_HEAP_H
#define LAP_ANALYSIS_HEAP_H

#include "analysis/origin.h"

/* One call of the allocator. */
struct lap_heap_call {
    const struct lap_event_class *class; /* NULL if it is not in the record. */
    int32_t tid;
    int64_t time_ns;
    uint64_t caller;
    const struct lap_heap_stack *stack; /* From --extra, or NULL. */
};

struct lap_heap_stack {
    size_t depth;
    uint64_t frames[];
};

struct lap_heap_block {
    uint64_t address, size; /* The size is 0 if the allocation is not in the record. */
    struct lap_heap_call allocated, freed;
    uint64_t freed_before; /* The block of its size class that the same thread freed last. */
};

enum lap_heap_evidence {
    LAP_HEAP_NO_EVIDENCE,
    LAP_HEAP_FAULT_IN_BLOCK,
    LAP_HEAP_READ_FROM_BLOCK, /* The code read the bad pointer, or one that led to it, from it. */
    LAP_HEAP_ALLOCATORS_LINK, /* The bad pointer is what glibc's free() wrote into it. */
    LAP_HEAP_FAILED_IN_FREE,  /* The crash is inside the second call. */
    LAP_HEAP_FREED_TWICE,     /* The allocator did not notice, and the crash came later. */
};

struct lap_heap_finding {
    enum lap_heap_evidence evidence;
    /* NULL if the record is not whole enough to say so, or the crash may have another cause. */
    const struct lap_diagnosis *diagnosis;
    struct lap_heap_block block;
    struct lap_heap_call freed_again;
    uint64_t address; /* In the block: where it was used. */
    uint64_t pc;      /* The instruction that used it; 0 if unknown. */
    uint64_t pointer; /* The bad one, if it is evidence. */
};

/* The part's state begins with a struct lap_heap_finding. */
extern const struct lap_analysis lap_heap_analysis;

#endif
