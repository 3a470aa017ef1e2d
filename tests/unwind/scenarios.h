/* What the unwinder's scenarios share. Each is a function that exits with 1 if a check fails. */
#ifndef LAP_TESTS_UNWIND_SCENARIOS_H
#define LAP_TESTS_UNWIND_SCENARIOS_H

#include <stdio.h>
#include <stdlib.h>

#include "record/unwind/unwind.h"

#define MAX_FRAMES 512

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);                        \
            _Exit(1);                                                                              \
        }                                                                                          \
    } while (0)

#ifdef __clang__
#define OWN_FRAME __attribute__((noinline))
#else
#define OWN_FRAME __attribute__((noipa))
#endif

/* After a call, keeps it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

struct trace {
    uint64_t frames[MAX_FRAMES];
    size_t depth;
    unsigned flags;
};

extern bool use_frame_pointers;

void capture(struct trace *trace, size_t max);
bool holds(const struct trace *trace, uintptr_t address);

/* Checks the caller's stack against backtrace(), which is libgcc's unwinder. */
void compare_with_libgcc(void);
void descend(unsigned depth, void (*at_bottom)(void));

void garbage_registers(void);
void garbage_stacks(void);
void shrunken_coroutine_stack(void);
void call_to_nowhere(void);
void stack_overflow(void);
void no_system_calls(void);
void small_signal_stack(void);

#endif
