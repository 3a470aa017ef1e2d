/*
 * Every way in which control can reach each instruction of a binary, as far as that decides what a
 * jump may overwrite. It errs on the safe side: whatever might be entered from a place that cannot
 * be redirected is pinned.
 */
#ifndef LAP_PROBE_PATCH_FLOW_H
#define LAP_PROBE_PATCH_FLOW_H

#include "probe/patch/image.h"
#include "probe/patch/processor.h"

/* What is known of a byte of code. */
enum lap_mark {
    LAP_MARK_START = 1 << 0,    /* An instruction starts here, */
    LAP_MARK_FOLLOWS = 1 << 1,  /* which the one before runs into, */
    LAP_MARK_BRANCHED = 1 << 2, /* or a direct branch goes to, */
    LAP_MARK_PINNED = 1 << 3,   /* or a call, a return, a pointer or an exception may go to. */
    LAP_MARK_SPARE = 1 << 4,    /* Padding that never runs. */

    /* Set by moves.c. */
    LAP_MARK_MOVED = 1 << 5,
    LAP_MARK_TAKEN = 1 << 6, /* Padding that a patch uses, or an island. */
};

struct lap_branch {
    uint64_t from, to;
};

typedef LAP_VEC(struct lap_instruction) lap_instructions;
typedef LAP_VEC(uint64_t) lap_addresses;

struct lap_flow_map {
    struct lap_image image;
    const struct lap_processor *processor;
    void *decoder;
    uint8_t *marks;                      /* One for each byte from image.code_start. */
    LAP_VEC(struct lap_branch) branches; /* By destination. */
};

/* The image is open. False when out of memory. */
bool lap_flow_read(struct lap_flow_map *map);

static inline uint8_t lap_marks_at(const struct lap_flow_map *map, uint64_t address)
{
    return address >= map->image.code_start && address < map->image.code_end
               ? map->marks[address - map->image.code_start]
               : 0;
}

bool lap_flow_decode(const struct lap_flow_map *map, uint64_t address, struct lap_instruction *out);

/* Replaces the list with the region's instructions. False when out of memory. */
bool lap_flow_decode_region(const struct lap_flow_map *map, struct lap_region *region,
                            lap_instructions *list);

/* The direct branches into [start, end). Returns how many. */
size_t lap_flow_branches_into(const struct lap_flow_map *map, uint64_t start, uint64_t end,
                              const struct lap_branch **out);

/* exits.c: a function with the parts that were split from it. */
struct lap_function_shape {
    uint64_t entry; /* Its first instruction, after any that must stay first. */
    LAP_VEC(struct lap_region *) parts;
    lap_addresses returns, tail_calls;
    lap_addresses callees; /* The functions of this binary that its tail calls go to. */
    lap_addresses loops;   /* Its own branches to its start, which are no new calls. */
    const char *doubt;     /* Why its ways out are not known for certain, or NULL. */
    lap_instructions scratch;
};

/* The shape may hold an earlier function's. False when out of memory. */
bool lap_function_shape_read(const struct lap_flow_map *map, struct lap_region *region,
                             struct lap_function_shape *shape);
void lap_function_shape_free(struct lap_function_shape *shape);

#endif
