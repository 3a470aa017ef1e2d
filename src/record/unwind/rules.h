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

#define LAP_RULE_SET_BITS (LAP_UNWIND_KEY_BITS - 32)

struct lap_rule_set {
    _Atomic uint64_t newer, older;
};

extern struct lap_rule_set lap_rule_cache[1 << LAP_RULE_SET_BITS];

static inline struct lap_rule_set *lap_rule_set_of(uint64_t key)
{
    return &lap_rule_cache[(key ^ key >> LAP_RULE_SET_BITS) % LAP_COUNT(lap_rule_cache)];
}

/* Works the rule out, and caches it if the module has keys. */
struct lap_rule lap_rule_learn(const struct lap_unwind_module *module, uintptr_t address);

static inline struct lap_rule lap_rule_at(const struct lap_unwind_module *module, uintptr_t address)
{
    uint64_t key = address + (module->first_key - module->start);
    struct lap_rule_set *set = lap_rule_set_of(key);
    uint64_t entry = atomic_load_explicit(&set->newer, memory_order_relaxed);
    struct lap_rule rule;

    if (LAP_UNLIKELY(entry >> 32 != key >> LAP_RULE_SET_BITS))
        entry = atomic_load_explicit(&set->older, memory_order_relaxed);
    if (LAP_UNLIKELY(entry >> 32 != key >> LAP_RULE_SET_BITS || !module->first_key))
        return lap_rule_learn(module, address);
    memcpy(&rule, &entry, sizeof(rule));
    return rule;
}

#endif
