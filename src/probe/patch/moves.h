/*
 * Chooses which instructions move into generated code, and proves that their patches are safe.
 *
 * A moved instruction is a head if control can reach it from code that stays: it is pinned, or the
 * instruction before it or a branch to it has not moved. Only heads are patched. A head's jump may
 * overwrite moved instructions that are not heads, and spare padding, since neither runs in place.
 *
 * Moving one more instruction never makes an earlier one a head. So room that was found for a patch
 * stays safe whatever is added later.
 */
#ifndef LAP_PROBE_PATCH_MOVES_H
#define LAP_PROBE_PATCH_MOVES_H

#include "probe/patch/flow.h"

/* How a head is patched, if not by a plain jump. */
struct lap_detour {
    uint64_t head;
    uint64_t island; /* Unused bytes that hold the jump, which a short one leads to. 0: a trap. */
};

struct lap_changed_mark {
    uint64_t address;
    uint8_t before;
};

struct lap_moves {
    struct lap_flow_map *map;
    LAP_VEC(struct lap_detour) detours;
    LAP_VEC(struct lap_changed_mark) changes;
    bool failed; /* Memory ran out. */
};

struct lap_moves_savepoint {
    size_t detours, changes;
};

struct lap_moves_savepoint lap_moves_save(const struct lap_moves *moves);
void lap_moves_roll_back(struct lap_moves *moves, struct lap_moves_savepoint to);

/* Moves the instruction, and as few others as its patch needs. False if no jump can be safe. */
bool lap_moves_add(struct lap_moves *moves, uint64_t address);

/* Moves it alone. False if it cannot be moved. */
bool lap_moves_add_trap(struct lap_moves *moves, uint64_t address);

bool lap_moves_is_head(const struct lap_moves *moves, uint64_t address);
void lap_moves_free(struct lap_moves *moves);

#endif
