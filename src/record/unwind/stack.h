/*
 * Reading a stack that may hold anything, without a fault.
 *
 * A thread's own stack stays mapped while the thread lives. So each thread asks the kernel once
 * about each page of it, from the top down to the guard, and later reads need only a comparison.
 * Any other stack (a coroutine's, or one for signals) may have been unmapped since it was last
 * seen, so nothing about it is remembered: each further page that a walk reaches costs a system
 * call.
 */
#ifndef LAP_RECORD_UNWIND_STACK_H
#define LAP_RECORD_UNWIND_STACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

/* What one walk may read: a word at any address with address - low < span. */
struct lap_stack_window {
    uintptr_t low, span;
    bool whole; /* It is the thread's own stack, and no frame lies outside it. */
};

/* The part of this thread's own stack that is known to be readable. */
struct lap_own_stack {
    uintptr_t low, span; /* As in a window. */
    uintptr_t top;       /* 0 until the first walk. */
    uintptr_t floor;     /* The stack does not reach below this. */
};

extern __thread struct lap_own_stack lap_own_stack __attribute__((tls_model("initial-exec")));

void lap_stack_init(void);

/* Asks the kernel. `size` is from 1 to a page. */
bool lap_memory_is_readable(uintptr_t address, size_t size);

struct lap_stack_window lap_stack_window_find(uintptr_t sp, bool in_use);
bool lap_stack_window_move(struct lap_stack_window *window, uintptr_t address);

/* `in_use` says that the caller is running on this stack, below `sp`. */
static inline struct lap_stack_window lap_stack_window_at(uintptr_t sp, bool in_use)
{
    /* span first: a signal handler that widens the range in between only makes this one short. */
    uintptr_t span = __atomic_load_n(&lap_own_stack.span, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    uintptr_t low = __atomic_load_n(&lap_own_stack.low, __ATOMIC_RELAXED);

    if (LAP_LIKELY(sp - low < span))
        return (struct lap_stack_window){low, span, true};
    return lap_stack_window_find(sp, in_use);
}

/* A damaged frame may point at a sanitizer's red zone, or be out of line. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t
lap_stack_word(uintptr_t address)
{
    typedef uintptr_t any_word __attribute__((aligned(1), may_alias));

    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no window holds address 0. */
    return *(const any_word *)address;
}

static inline bool lap_stack_read(struct lap_stack_window *window, uintptr_t address,
                                  uintptr_t *out)
{
    if (LAP_UNLIKELY(address - window->low >= window->span) &&
        !lap_stack_window_move(window, address))
        return false;
    *out = lap_stack_word(address);
    return true;
}

#endif
