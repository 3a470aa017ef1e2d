/*
 * Each moved instruction becomes, in the order of their addresses:
 *
 *     arrival:  wrappers, entry hooks
 *     body:     instruction hooks, return hooks, the instruction's copy
 *               a jump back, unless the next instruction has moved too
 *
 * A moved branch to a moved instruction stays in the generated code.
 */
#include "probe/patch/generate.h"

#include "base/macros.h"
#include "base/search.h"
#include "probe/patch/plan_writer.h"

enum {
    ARRIVAL,
    BODY,
    LABELS_EACH
};

#define SHARED UINT32_MAX

struct generator {
    struct lap_moves *moves;
    const struct lap_processor *processor;
    struct lap_hook_set *set;
    lap_addresses moved;   /* Sorted. */
    LAP_VEC(size_t) order; /* The hooks' indices, in the order in which they are generated. */
    size_t next_hook;
    struct lap_assembler code;
    struct lap_plan_parts parts;
    bool failed;
};

static bool has_moved(const struct generator *generator, uint64_t address)
{
    return lap_marks_at(generator->moves->map, address) & LAP_MARK_MOVED;
}

static size_t label_of(const struct generator *generator, uint64_t address)
{
    return LABELS_EACH *
           LAP_PARTITION(i, generator->moved.count, generator->moved.items[i] < address);
}

static struct lap_code_place to_label(size_t label)
{
    return (struct lap_code_place){LAP_TO_LABEL, label};
}

static struct lap_code_place target_of(const struct generator *generator,
                                       const struct lap_instruction *instruction)
{
    const struct lap_branch *loops = generator->set->loops.items;
    size_t count = generator->set->loops.count;
    size_t loop = LAP_PARTITION(i, count, loops[i].from < instruction->address);

    if (loop < count && loops[loop].from == instruction->address)
        return to_label(label_of(generator, loops[loop].to) + BODY);
    /* A pinned instruction has a patch for as long as it needs one. */
    if (has_moved(generator, instruction->target) &&
        !(lap_marks_at(generator->moves->map, instruction->target) & LAP_MARK_PINNED))
        return to_label(label_of(generator, instruction->target) + ARRIVAL);
    return (struct lap_code_place){LAP_TO_MODULE, instruction->target};
}

/* Call before each piece of code. */
static void begin_piece(struct generator *generator, uint64_t origin)
{
    struct lap_assembler *code = &generator->code;

    if (!lap_assembler_has_room(code)) {
        size_t next_page = lap_assembler_labels(code, 1);

        lap_assembler_stand_for(code, origin, 0);
        generator->processor->jump(code, to_label(next_page));
        lap_assembler_end_page(code);
        lap_assembler_bind(code, next_page);
    }
    lap_assembler_stand_for(code, origin, 0);
}

/* The next hook, if it is at this instruction and not of a later kind. */
static struct lap_placed_hook *hook_due(const struct generator *generator, uint64_t address,
                                        enum lap_plan_hook_kind last_kind)
{
    if (generator->next_hook == generator->order.count)
        return NULL;

    struct lap_placed_hook *hook =
        &generator->set->hooks.items[generator->order.items[generator->next_hook]];
    return hook->at == address && hook->planned.kind <= last_kind ? hook : NULL;
}

static void put_hooks(struct generator *generator, uint64_t address,
                      enum lap_plan_hook_kind last_kind)
{
    for (struct lap_placed_hook *hook; (hook = hook_due(generator, address, last_kind));) {
        struct lap_code_place target = {LAP_TO_HOOK,
                                        generator->order.items[generator->next_hook++]};

        begin_piece(generator, address);
        if (hook->planned.kind == LAP_PLAN_WRAP) {
            generator->processor->enter_wrapper(&generator->code, target);
            hook->planned.onward = (uint32_t)generator->code.bytes.count;
        } else {
            generator->processor->call_hook(&generator->code, target);
        }
    }
}

static void put_jump(struct generator *generator, uint64_t origin, struct lap_code_place target)
{
    begin_piece(generator, origin);
    generator->processor->jump(&generator->code, target);
}

/* Its hooks run only if the branch is taken. */
static void put_conditional_tail_call(struct generator *generator,
                                      const struct lap_instruction *instruction)
{
    size_t taken = lap_assembler_labels(&generator->code, 2), not_taken = taken + 1;

    generator->processor->move(&generator->code, instruction, to_label(taken));
    put_jump(generator, instruction->address + instruction->size, to_label(not_taken));
    lap_assembler_bind(&generator->code, taken);
    put_hooks(generator, instruction->address, LAP_PLAN_TAIL_CALL);
    put_jump(generator, instruction->address, target_of(generator, instruction));
    lap_assembler_bind(&generator->code, not_taken);
}

static void put_instruction(struct generator *generator, const struct lap_instruction *instruction,
                            size_t labels)
{
    uint64_t address = instruction->address, next = address + instruction->size;
    bool is_branch = instruction->flow == LAP_FLOW_BRANCH;

    begin_piece(generator, address);
    lap_assembler_bind(&generator->code, labels + ARRIVAL);
    put_hooks(generator, address, LAP_PLAN_ENTRY);
    lap_assembler_bind(&generator->code, labels + BODY);
    put_hooks(generator, address, is_branch ? LAP_PLAN_INSTRUCTION : LAP_PLAN_TAIL_CALL);
    begin_piece(generator, address);
    if (hook_due(generator, address, LAP_PLAN_TAIL_CALL))
        put_conditional_tail_call(generator, instruction);
    else
        generator->processor->move(&generator->code, instruction,
                                   target_of(generator, instruction));
    if (instruction->flow == LAP_FLOW_CALL)
        generator->parts.flags |= LAP_PLAN_MOVES_CALLS;
    else if (lap_falls_through(instruction) && !has_moved(generator, next))
        put_jump(generator, next, (struct lap_code_place){LAP_TO_MODULE, next});
}

static void add_patch(struct generator *generator, uint64_t address, enum lap_patch_kind kind,
                      int distance, uint32_t offset)
{
    const struct lap_image_section *section =
        lap_image_section_at(&generator->moves->map->image, address);
    struct lap_plan_patch patch = {address, offset, .is_trap = kind == LAP_PATCH_TRAP};

    generator->processor->patch(kind, distance, &patch);
    memcpy(patch.original, section->bytes + (address - section->address),
           LAP_MIN(patch.size, section->address + section->size - address));
    generator->parts.flags |= patch.is_trap ? LAP_PLAN_HAS_TRAPS : 0;
    generator->failed |= !LAP_VEC_PUSH(&generator->parts.patches, patch);
}

/* The head's own patch comes last. */
static void patch_head(struct generator *generator, uint64_t head, uint32_t offset)
{
    const struct lap_detour *detours = generator->moves->detours.items;
    size_t count = generator->moves->detours.count;
    size_t index = LAP_PARTITION(i, count, detours[i].head < head);

    if (index == count || detours[index].head != head) {
        add_patch(generator, head, LAP_PATCH_JUMP, 0, offset);
    } else if (detours[index].island) {
        add_patch(generator, detours[index].island, LAP_PATCH_JUMP, 0, offset);
        generator->parts.patches.items[generator->parts.patches.count - 1].owner = SHARED;
        add_patch(generator, head, LAP_PATCH_SHORT_JUMP, (int)(detours[index].island - head), 0);
    } else {
        add_patch(generator, head, LAP_PATCH_TRAP, 0, offset);
    }
}

/*
 * A patch can be taken out alone if what it leads to serves hooks with one state, holds no island,
 * and has no branch to an instruction that must not run in place. Until the plan is laid out, an
 * owner is a state plus one.
 */
static void note_owner(struct generator *generator, const struct lap_instruction *instruction,
                       size_t first_hook)
{
    struct lap_plan_patch *patch =
        &generator->parts.patches.items[generator->parts.patches.count - 1];

    for (size_t i = first_hook; i < generator->next_hook; i++) {
        uint32_t owner = generator->set->hooks.items[generator->order.items[i]].planned.state + 1;

        patch->owner = !patch->owner || patch->owner == owner ? owner : SHARED;
    }
    if (target_of(generator, instruction).space == LAP_TO_LABEL)
        patch->owner = SHARED;
    for (size_t i = 0; i < instruction->size; i++)
        if (lap_marks_at(generator->moves->map, instruction->address + i) & LAP_MARK_TAKEN)
            patch->owner = SHARED;
}

static void put_all(struct generator *generator)
{
    lap_assembler_labels(&generator->code, LABELS_EACH * generator->moved.count);
    for (size_t i = 0; i < generator->moved.count && !generator->failed; i++) {
        uint64_t address = generator->moved.items[i];
        size_t first_hook = generator->next_hook;
        struct lap_instruction instruction;

        lap_flow_decode(generator->moves->map, address, &instruction);
        put_instruction(generator, &instruction, LABELS_EACH * i);
        if ((generator->failed |= generator->code.failed))
            return;

        uint32_t offset = generator->code.labels.items[LABELS_EACH * i + ARRIVAL];
        if (lap_moves_is_head(generator->moves, address))
            patch_head(generator, address, offset);
        else
            generator->failed |=
                !LAP_VEC_PUSH(&generator->parts.copies, (struct lap_plan_copy){address, offset});
        if (generator->parts.patches.count)
            note_owner(generator, &instruction, first_hook);
    }
    lap_assembler_end_page(&generator->code);
}

/* For the structs that start with an address. */
static int compare_addresses(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

static int compare_hooks(const void *left, const void *right, void *hooks)
{
    size_t i = *(const size_t *)left, k = *(const size_t *)right;
    const struct lap_placed_hook *a = (struct lap_placed_hook *)hooks + i;
    const struct lap_placed_hook *b = (struct lap_placed_hook *)hooks + k;

    if (a->at != b->at)
        return compare_addresses(a, b);
    if (a->planned.kind != b->planned.kind)
        return a->planned.kind - b->planned.kind;
    /* What is first on the way in is last on the way out. */
    return (i < k) == (a->planned.kind < LAP_PLAN_RETURN) ? -1 : 1;
}

static bool put_in_order(struct generator *generator)
{
    struct lap_hook_set *set = generator->set;

    LAP_VEC_FOR (change, &generator->moves->changes)
        if (has_moved(generator, change->address) && !(change->before & LAP_MARK_MOVED) &&
            !LAP_VEC_PUSH(&generator->moved, change->address))
            return false;
    for (size_t i = 0; i < set->hooks.count; i++)
        if (!LAP_VEC_PUSH(&generator->order, i))
            return false;
    if (generator->order.count)
        qsort_r(generator->order.items, generator->order.count, sizeof(size_t), compare_hooks,
                set->hooks.items);
    LAP_VEC_SORT(&generator->moved, compare_addresses);
    LAP_VEC_SORT(&generator->moves->detours, compare_addresses);
    LAP_VEC_SORT(&set->loops, compare_addresses);
    return true;
}

/* The same handler's hook at the entry of the function that a tail call goes to, or NULL. */
static const struct lap_placed_hook *hook_of_callee(const struct generator *generator,
                                                    const struct lap_placed_hook *tail_call)
{
    const struct lap_placed_hook *all = generator->set->hooks.items;
    const size_t *order = generator->order.items, count = generator->order.count;
    const char *data = (const char *)generator->set->data.items;
    struct lap_instruction jump;

    if (tail_call->planned.kind != LAP_PLAN_TAIL_CALL ||
        !lap_flow_decode(generator->moves->map, tail_call->at, &jump) || !jump.target)
        return NULL;
    /* The hook may be on the callee's second instruction. */
    for (size_t i = LAP_PARTITION(k, count, all[order[k]].at < jump.target);
         i < count && all[order[i]].at - jump.target <= LAP_PLAN_MAX_PATCH; i++) {
        const struct lap_plan_hook *planned = &all[order[i]].planned;

        if (planned->kind == LAP_PLAN_ENTRY && planned->address == jump.target &&
            strcmp(data + planned->handler, data + tail_call->planned.handler) == 0)
            return &all[order[i]];
    }
    return NULL;
}

/* Gives the hooks and their states their places behind the code. */
static void lay_out(struct generator *generator)
{
    struct lap_plan_parts *parts = &generator->parts;
    size_t page = generator->processor ? generator->processor->largest_page : LAP_MOVED_PAGE;

    parts->hooks_offset = LAP_ROUND_UP(generator->code.bytes.count, page);

    size_t states = parts->hooks_offset + generator->set->hooks.count * LAP_PLAN_HOOK_ROOM;
    states = LAP_ROUND_UP(states, 64);
    parts->mapping_size = LAP_ROUND_UP(states + generator->set->state_size, page);
    LAP_VEC_FOR (hook, &generator->set->hooks) {
        struct lap_plan_hook planned = hook->planned;
        const struct lap_placed_hook *callee =
            generator->failed ? NULL : hook_of_callee(generator, hook);

        if (callee)
            planned.onward = (uint32_t)states + callee->planned.state;
        planned.state += (uint32_t)states;
        generator->failed |= !LAP_VEC_PUSH(&parts->hooks, planned);
    }
    LAP_VEC_FOR (patch, &parts->patches)
        patch->owner =
            patch->owner && patch->owner != SHARED ? (uint32_t)states + patch->owner - 1 : 0;
    LAP_VEC_SORT(&parts->patches, compare_addresses);
    lap_assembler_link(&generator->code, (uint32_t)parts->hooks_offset);
}

int lap_generate_plan(struct lap_moves *moves, struct lap_hook_set *set, struct lap_plan_bytes *out,
                      struct lap_error *err)
{
    struct generator generator = {moves, moves->map->processor, set,
                                  .code.base = moves->map->image.code_start};

    generator.failed = !put_in_order(&generator);
    put_all(&generator);
    lay_out(&generator);
    generator.parts.code = &generator.code;
    generator.parts.data = set->data.items;
    generator.parts.data_size = set->data.count;

    int status = generator.failed || generator.code.failed
                     ? lap_fail_memory(err)
                     : lap_plan_write(&moves->map->image, &generator.parts, out, err);
    LAP_VEC_FREE(&generator.moved);
    LAP_VEC_FREE(&generator.order);
    LAP_VEC_FREE(&generator.parts.patches);
    LAP_VEC_FREE(&generator.parts.copies);
    LAP_VEC_FREE(&generator.parts.hooks);
    lap_assembler_free(&generator.code);
    return status;
}
