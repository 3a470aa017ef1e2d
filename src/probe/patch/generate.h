/* Writes the plan for a set of moved instructions and the hooks on them. */
#ifndef LAP_PROBE_PATCH_GENERATE_H
#define LAP_PROBE_PATCH_GENERATE_H

#include "probe/patch/moves.h"

struct lap_placed_hook {
    uint64_t at;                  /* The moved instruction that it runs before. */
    struct lap_plan_hook planned; /* Its state counts from the first hook's. */
};

struct lap_hook_set {
    LAP_VEC(struct lap_placed_hook) hooks;
    /* Branches to a function's start from inside it, which must pass its entry hooks by. */
    LAP_VEC(struct lap_branch) loops;
    LAP_VEC(uint8_t) data;
    size_t state_size;
};

int lap_generate_plan(struct lap_moves *moves, struct lap_hook_set *set, struct lap_plan_bytes *out,
                      struct lap_error *err);

#endif
