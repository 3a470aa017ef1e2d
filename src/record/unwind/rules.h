/*
 * What call frame information says about an address, cut down to 32 bits, and the cache of that.
 *
 * A cache entry is one word that holds a rule and the part of its key that its place does not
 * imply. It is read and written whole, so threads and signal handlers need no ordering.
 */
#ifndef LAP_RECORD_UNWIND_RULES_H
#define LAP_RECORD_UNWIND_RULES_H

#include <stdatomic.h>

#include "record/unwind/cfi.h"
#include "record/unwind/modules.h"

enum lap_rule_kind {
    LAP_RULE_FROM_SP,
    LAP_RULE_FROM_FP,
    LAP_RULE_OUTERMOST,
    LAP_RULE_OTHER, /* It does not fit, or there is no information. */
};

#define LAP_RULE_CFA_BITS (27 - LAP_RETURN_SLOT_BITS)

/* Distances are in words. */
struct lap_rule {
    uint32_t kind : 2;
    uint32_t fp_slot : 3; /* Below the return address; 0 if the frame pointer is unchanged. */
    uint32_t return_slot : LAP_RETURN_SLOT_BITS; /* Below the CFA. */
    uint32_t cfa : LAP_RULE_CFA_BITS;            /* Above the register that `kind` names. */
};

#define LAP_RULE_PLACE_BITS (LAP_UNWIND_KEY_BITS - 32)
#define LAP_RULE_PLACES (1U << LAP_RULE_PLACE_BITS)

/* A key's low bits are its place, unhashed: a walk is a chain of lookups, each waiting for the
 * last. */
extern struct lap_rule_cache {
    _Atomic uint64_t newer[LAP_RULE_PLACES], older[LAP_RULE_PLACES];
} lap_rule_cache;

/* Works the rule out, and caches it if the module has keys. */
struct lap_rule lap_rule_learn(const struct lap_unwind_module *module, uintptr_t address);

/* What turns the module's return addresses into keys. Without keys, they match no entry. */
static inline uint64_t lap_rule_bias(const struct lap_unwind_module *module)
{
    return (module->first_key ? module->first_key : UINT64_C(1) << LAP_UNWIND_KEY_BITS) -
           module->start - 1;
}

/* The rule for the call that returns to `pc`. */
static inline struct lap_rule lap_rule_before(const struct lap_unwind_module *module, uint64_t bias,
                                              uintptr_t pc)
{
    uint64_t key = pc + bias, place = key % LAP_RULE_PLACES, tag = key >> LAP_RULE_PLACE_BITS;
    uint64_t entry = atomic_load_explicit(&lap_rule_cache.newer[place], memory_order_relaxed);
    struct lap_rule rule;

    if (LAP_UNLIKELY(entry >> 32 != tag)) {
        entry = atomic_load_explicit(&lap_rule_cache.older[place], memory_order_relaxed);
        if (entry >> 32 != tag)
            return lap_rule_learn(module, pc - 1);
    }
    memcpy(&rule, &entry, sizeof(rule));
    return rule;
}

#endif
