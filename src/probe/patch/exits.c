/*
 * The ways out of a function: its returns, and the jumps by which it hands over to another.
 *
 * A jump out of the function's bounds may also lead to a cold part that the compiler split from it.
 * In a stripped binary that has no name, and is known by its unwind entry, which starts with a
 * frame already in use, or by its branches back.
 */
#include "probe/patch/flow.h"

enum {
    MOST_PARTS = 64
};

static const char shares_code[] = "it shares code with another function";

struct reading {
    const struct lap_flow_map *map;
    struct lap_function_shape *shape;
    bool failed;
};

static enum lap_frame_state frame_at(const struct lap_flow_map *map, uint64_t address)
{
    return lap_image_frame_at(&map->image, address, map->processor->sp,
                              map->processor->entry_frame);
}

static void note(struct reading *reading, lap_addresses *list, uint64_t address)
{
    reading->failed |= !LAP_VEC_PUSH(list, address);
}

static bool is_part(const struct lap_function_shape *shape, const struct lap_region *region)
{
    LAP_VEC_FOR (part, &shape->parts)
        if (*part == region)
            return true;
    return false;
}

static void add_part(struct reading *reading, struct lap_region *region)
{
    if (region->is_named || reading->shape->parts.count == MOST_PARTS)
        reading->shape->doubt = shares_code;
    else
        reading->failed |= !LAP_VEC_PUSH(&reading->shape->parts, region);
}

/* Whatever branches into the middle of a function is a part of it. */
static void add_parts_that_branch_into(struct reading *reading, const struct lap_region *region)
{
    const struct lap_branch *branches;
    size_t count = lap_flow_branches_into(reading->map, region->start + 1, region->end, &branches);

    for (size_t i = 0; i < count; i++) {
        if (branches[i].from - region->start < region->end - region->start)
            continue;

        struct lap_region *from = lap_image_region_at(&reading->map->image, branches[i].from);
        if (from && !is_part(reading->shape, from))
            add_part(reading, from);
    }
}

static bool is_stub(const struct lap_flow_map *map, uint64_t address)
{
    return strstr(lap_image_section_at(&map->image, address)->name, "plt");
}

static void note_tail_call(struct reading *reading, const struct lap_instruction *jump,
                           const struct lap_region *callee)
{
    note(reading, &reading->shape->tail_calls, jump->address);
    if (callee && callee->start == jump->target && !is_stub(reading->map, jump->target))
        note(reading, &reading->shape->callees, jump->target);
}

static bool leads_to_part(const struct lap_flow_map *map, const struct lap_region *region,
                          uint64_t target)
{
    if (!region || (region->is_named && target == region->start) || is_stub(map, target))
        return false;
    return region->is_cold || (!region->is_named && target != region->start) ||
           frame_at(map, target) == LAP_FRAME_IN_USE;
}

static void follow_direct(struct reading *reading, const struct lap_instruction *instruction)
{
    struct lap_function_shape *shape = reading->shape;
    struct lap_region *region = lap_image_region_at(&reading->map->image, instruction->target);

    if (region == shape->parts.items[0] && instruction->target <= shape->entry)
        note(reading, &shape->loops, instruction->address);
    else if (is_part(shape, region))
        return;
    else if (leads_to_part(reading->map, region, instruction->target))
        add_part(reading, region);
    /* A case that cannot happen is sent just past the end. */
    else if (instruction->target != shape->parts.items[0]->end || region)
        note_tail_call(reading, instruction, region);
}

static enum lap_jump_source source_of(const struct reading *reading, size_t index)
{
    return reading->map->processor->jump_source(reading->map->decoder,
                                                reading->shape->scratch.items, index);
}

static bool has_jump_by_table(const struct reading *reading)
{
    for (size_t i = 0; i < reading->shape->scratch.count; i++)
        if (reading->shape->scratch.items[i].flow == LAP_FLOW_INDIRECT_JUMP &&
            source_of(reading, i) == LAP_JUMP_BY_TABLE)
            return true;
    return false;
}

/* An indirect jump is a tail call if the frame is gone and it is no switch or computed goto. */
static bool is_tail_call(const struct reading *reading, size_t index)
{
    const struct lap_instruction *instruction = &reading->shape->scratch.items[index];
    enum lap_jump_source source = source_of(reading, index);

    if (source == LAP_JUMP_BY_ARITHMETIC ||
        frame_at(reading->map, instruction->address) == LAP_FRAME_IN_USE)
        return false;
    if (!reading->shape->parts.items[0]->has_labels)
        return true;
    return source == LAP_JUMP_BY_POINTER && (instruction->reference || has_jump_by_table(reading));
}

static void read_part(struct reading *reading, struct lap_region *region)
{
    struct lap_function_shape *shape = reading->shape;
    const struct lap_instruction *last = NULL;

    reading->failed |= !lap_flow_decode_region(reading->map, region, &shape->scratch);
    add_parts_that_branch_into(reading, region);
    for (size_t i = 0; i < shape->scratch.count && !reading->failed; i++) {
        const struct lap_instruction *instruction = &shape->scratch.items[i];

        if (instruction->flow == LAP_FLOW_RETURN)
            note(reading, &shape->returns, instruction->address);
        else if (instruction->flow == LAP_FLOW_JUMP || instruction->flow == LAP_FLOW_BRANCH)
            follow_direct(reading, instruction);
        else if (instruction->flow == LAP_FLOW_INDIRECT_JUMP && is_tail_call(reading, i))
            note(reading, &shape->tail_calls, instruction->address);
        if (!instruction->is_padding)
            last = instruction;
    }
    /* Compilers end a function in the middle only where it cannot go on. Assembly runs on. */
    if (last && last->flow == LAP_FLOW_BRANCH && region->is_named &&
        last->target - region->start >= region->end - region->start)
        shape->doubt = shares_code;
}

bool lap_function_shape_read(const struct lap_flow_map *map, struct lap_region *region,
                             struct lap_function_shape *shape)
{
    struct reading reading = {map, shape};
    struct lap_instruction first;

    shape->parts.count = shape->returns.count = shape->tail_calls.count = shape->loops.count = 0;
    shape->callees.count = 0;
    shape->doubt = NULL;
    shape->entry = region->start;
    if (lap_flow_decode(map, region->start, &first) && first.is_landing &&
        region->start + first.size < region->end)
        shape->entry += first.size;
    reading.failed = !LAP_VEC_PUSH(&shape->parts, region);
    for (size_t i = 0; i < shape->parts.count && !reading.failed; i++)
        read_part(&reading, shape->parts.items[i]);
    return !reading.failed;
}

void lap_function_shape_free(struct lap_function_shape *shape)
{
    LAP_VEC_FREE(&shape->parts);
    LAP_VEC_FREE(&shape->returns);
    LAP_VEC_FREE(&shape->tail_calls);
    LAP_VEC_FREE(&shape->callees);
    LAP_VEC_FREE(&shape->loops);
    LAP_VEC_FREE(&shape->scratch);
}
