/*
 * The rules that change recording without recompiling. Async-signal-safe.
 *
 *     LASTLAP_EXTRA   net.*:backtrace,numa_node;db.write:errno
 *     LASTLAP_REFS    net.rx:mbuf=128;db.write:buf=len
 *     LASTLAP_SLOW    request=1ms;db.*=20ms
 *
 * Spaces, the letter case of keywords and empty rules do not matter. Looking up skips a bad rule.
 */
#ifndef LAP_ARENA_RULES_H
#define LAP_ARENA_RULES_H

#include "base/parse.h"

enum lap_rule_set {
    LAP_RULES_EXTRA,
    LAP_RULES_REFS,
    LAP_RULES_SLOW
};

/* Moves past the next bad rule, and returns what is wrong with it; NULL if there is none. */
const char *lap_rules_next_fault(enum lap_rule_set set, struct lap_text *rules,
                                 struct lap_text *bad_rule);

/* In the order in which they are recorded. */
enum lap_builtin_extra {
    LAP_EXTRA_BACKTRACE,
    LAP_EXTRA_CPU,
    LAP_EXTRA_NUMA_NODE,
    LAP_EXTRA_ERRNO,
    LAP_BUILTIN_EXTRAS,
};

extern const char *const lap_builtin_extra_names[LAP_BUILTIN_EXTRAS];

/* A bit for each enum lap_builtin_extra that the event gets. */
unsigned lap_rules_extras(struct lap_text rules, const char *event);

/* The span's limit in nanoseconds; 0 if it has none. The last rule that matches decides. */
uint64_t lap_rules_slow(struct lap_text rules, const char *span);

struct lap_ref_rule {
    struct lap_text glob, field;
    struct lap_text length_field; /* Empty if the length is fixed. */
    uint64_t length;
};

/* Start with `rules` set and the rest zeroed. */
struct lap_ref_rules {
    struct lap_text rules, glob, items;
};

bool lap_ref_rules_next(struct lap_ref_rules *iterator, struct lap_ref_rule *out);

#endif
