/*
 * The calls that have ended in a jump to another hooked function, and so end when that returns.
 *
 * They wait in a chain, which is found by the stack pointer that they all had at their entries.
 * That is unique among threads and coroutines, so a chain has one user and needs no lock. One that
 * an exception or longjmp() abandoned is noticed by the next entry that nobody expects there.
 */
#ifndef LAP_PROBE_AGENT_TAIL_CALLS_H
#define LAP_PROBE_AGENT_TAIL_CALLS_H

#include <lastlap.h>

#include <stdatomic.h>

enum {
    LAP_TAIL_CHAIN_BITS = 10,
    LAP_LONGEST_TAIL_CHAIN = 5,
};

struct lap_tail_chain {
    _Alignas(64) _Atomic uintptr_t sp; /* 0: free. */
    const void *expected;              /* The function that was last jumped to. */
    bool has_arrived;
    uint32_t count;
    struct lap_site_ *ends[LAP_LONGEST_TAIL_CHAIN]; /* Outermost first. */
};

extern struct lap_tail_chain lap_tail_chains[1 << LAP_TAIL_CHAIN_BITS]
    __attribute__((visibility("hidden")));

LAP_INLINE_ struct lap_tail_chain *lap_tail_slot(uintptr_t sp)
{
    return &lap_tail_chains[(uint32_t)(sp >> 4) * 0x9e3779b1U >> (32 - LAP_TAIL_CHAIN_BITS)];
}

LAP_INLINE_ struct lap_tail_chain *lap_tail_chain_at(uintptr_t sp)
{
    struct lap_tail_chain *slot = lap_tail_slot(sp);

    return atomic_load_explicit(&slot->sp, memory_order_relaxed) == sp ? slot : NULL;
}

/* An empty chain; NULL if another frame has its slot. Acquire, with lap_tail_chain_free(). */
static inline struct lap_tail_chain *lap_tail_chain_begin(uintptr_t sp)
{
    struct lap_tail_chain *slot = lap_tail_slot(sp);
    uintptr_t owner = 0;

    if (!atomic_compare_exchange_strong_explicit(&slot->sp, &owner, sp, memory_order_acquire,
                                                 memory_order_relaxed) &&
        owner != sp)
        return NULL;
    slot->count = 0;
    return slot;
}

/* Release: the slot's next user must not have its stores overtaken by this one's. */
static inline void lap_tail_chain_free(struct lap_tail_chain *chain)
{
    atomic_store_explicit(&chain->sp, 0, memory_order_release);
}

#endif
