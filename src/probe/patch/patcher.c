/* Finds the instructions that each hook belongs on, and moves them or says why it cannot. */
#include "probe/patch/patcher.h"

#include "base/macros.h"
#include "probe/patch/generate.h"

static const struct lap_processor *const processors[] = {&lap_patch_x86_64, &lap_patch_aarch64};

struct lap_patcher {
    struct lap_flow_map map;
    struct lap_moves moves;
    struct lap_hook_set set;
    struct lap_function_shape shape;
    const struct lap_region *shaped; /* Whose shape that is. */
    bool is_ready;
};

/* One call of lap_patcher_add(). */
struct addition {
    struct lap_patcher *patcher;
    bool allow_traps, used_trap;
    const char *refusal;
    struct lap_plan_hook planned; /* What the present request's hooks have in common. */
};

int lap_patcher_open(struct lap_binary *binary, struct lap_patcher **out, struct lap_error *err)
{
    LAP_AUTO(lap_patcher_close) struct lap_patcher *patcher = calloc(1, sizeof *patcher);

    if (!patcher)
        return lap_fail_memory(err);
    patcher->moves.map = &patcher->map;

    int status = lap_image_open(&patcher->map.image, binary, err);
    if (status < 0)
        return status;
    for (size_t i = 0; i < LAP_COUNT(processors); i++)
        if (processors[i]->machine == patcher->map.image.machine)
            patcher->map.processor = processors[i];
    *out = LAP_TAKE(patcher);
    return 0;
}

void lap_patcher_close(struct lap_patcher *patcher)
{
    if (!patcher)
        return;
    if (patcher->map.decoder)
        patcher->map.processor->close(patcher->map.decoder);
    lap_image_close(&patcher->map.image);
    free(patcher->map.marks);
    LAP_VEC_FREE(&patcher->map.branches);
    lap_moves_free(&patcher->moves);
    lap_function_shape_free(&patcher->shape);
    LAP_VEC_FREE(&patcher->set.hooks);
    LAP_VEC_FREE(&patcher->set.loops);
    LAP_VEC_FREE(&patcher->set.data);
    free(patcher);
}

size_t lap_patcher_functions(struct lap_patcher *patcher, const struct lap_patch_function **out)
{
    patcher->moves.failed |= !lap_image_read_functions(&patcher->map.image);
    *out = patcher->map.image.functions.items;
    return patcher->map.image.functions.count;
}

static int refuse(const char *name, const char *reason, struct lap_error *err)
{
    return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "cannot hook %s: %s", name, reason);
}

static int get_ready(struct lap_patcher *patcher, const char *name, struct lap_error *err)
{
    struct lap_flow_map *map = &patcher->map;

    if (patcher->is_ready)
        return 0;
    if (!map->processor)
        return refuse(name, "its file is for neither x86-64 nor AArch64", err);
    if (lap_image_refusal(&map->image))
        return refuse(name, lap_image_refusal(&map->image), err);

    int status = map->processor->open(&map->decoder, err);
    if (status < 0)
        return status;
    patcher->is_ready = true;
    patcher->moves.failed |= !lap_flow_read(map);
    return 0;
}

/* Returns its place in the plan's data. A NUL follows it. */
static uint32_t add_data(struct lap_patcher *patcher, const void *data, size_t size)
{
    struct lap_hook_set *set = &patcher->set;
    size_t at = set->data.count, room = LAP_ROUND_UP(size + 1, 8);

    if (!LAP_VEC_RESERVE(&set->data, at + room)) {
        patcher->moves.failed = true;
        return 0;
    }
    memset(set->data.items + at, 0, room);
    if (size)
        memcpy(set->data.items + at, data, size);
    set->data.count += room;
    return (uint32_t)at;
}

static uint32_t add_handler_name(struct lap_patcher *patcher, const char *name)
{
    const struct lap_hook_set *set = &patcher->set;
    uint32_t last = set->hooks.count ? set->hooks.items[set->hooks.count - 1].planned.handler : 0;

    if (set->hooks.count && strcmp((const char *)set->data.items + last, name) == 0)
        return last;
    return add_data(patcher, name, strlen(name));
}

static bool move(struct addition *addition, uint64_t address)
{
    struct lap_patcher *patcher = addition->patcher;

    if (lap_moves_add(&patcher->moves, address))
        return true;
    if (lap_image_region_at(&patcher->map.image, address)->is_unclear)
        addition->refusal = "its code holds data, or instructions that must stay as they are";
    else if (!lap_moves_add_trap(&patcher->moves, address))
        addition->refusal = "the instruction there cannot be moved";
    else if (!addition->allow_traps)
        addition->refusal = "there is no room for a jump";
    addition->used_trap = true;
    return !addition->refusal;
}

static void note_hook(struct addition *addition, uint64_t at, uint64_t pc,
                      enum lap_plan_hook_kind kind)
{
    struct lap_placed_hook hook = {at, addition->planned};

    hook.planned.address = pc;
    hook.planned.kind = kind;
    addition->planned.is_first = false;
    addition->patcher->moves.failed |= !LAP_VEC_PUSH(&addition->patcher->set.hooks, hook);
}

static bool place(struct addition *addition, uint64_t at, uint64_t pc, enum lap_plan_hook_kind kind)
{
    note_hook(addition, at, pc, kind);
    return move(addition, at);
}

/* A store between a load-exclusive and its store-exclusive may make the pair fail for ever. */
static bool is_inside_atomic(const struct lap_flow_map *map, const struct lap_region *region,
                             uint64_t address)
{
    const unsigned step = map->processor->alignment, longest = 32 * step;
    struct lap_instruction before;

    for (uint64_t at = address - step;
         step > 1 && at >= region->start && address - at <= longest &&
         lap_flow_decode(map, at, &before) && !before.closes_atomic && lap_falls_through(&before);
         at -= step)
        if (before.opens_atomic)
            return true;
    return false;
}

static bool place_on_instruction(struct addition *addition, const struct lap_region *region,
                                 uint64_t address)
{
    const struct lap_flow_map *map = &addition->patcher->map;
    struct lap_instruction instruction;
    uint64_t at = address;

    if (!(lap_marks_at(map, address) & LAP_MARK_START) ||
        !lap_flow_decode(map, address, &instruction))
        addition->refusal = "no instruction starts there";
    else if (is_inside_atomic(map, region, address))
        addition->refusal = "it lies inside an atomic sequence";
    else if (instruction.is_landing && address + instruction.size < region->end &&
             !(lap_marks_at(map, address + instruction.size) & LAP_MARK_BRANCHED))
        at += instruction.size;
    return !addition->refusal && place(addition, at, address, LAP_PLAN_INSTRUCTION);
}

static bool place_on_entry(struct addition *addition, uint64_t address,
                           enum lap_plan_hook_kind kind)
{
    struct lap_patcher *patcher = addition->patcher;

    if (!place(addition, patcher->shape.entry, address, kind))
        return false;
    LAP_VEC_FOR (loop, &patcher->shape.loops) {
        patcher->moves.failed |=
            !LAP_VEC_PUSH(&patcher->set.loops, (struct lap_branch){*loop, patcher->shape.entry});
        if (!move(addition, *loop))
            return false;
    }
    return true;
}

static bool place_on_exits(struct addition *addition)
{
    const struct lap_function_shape *shape = &addition->patcher->shape;

    if ((addition->refusal = shape->doubt))
        return false;
    LAP_VEC_FOR (exit, &shape->returns)
        if (!place(addition, *exit, *exit, LAP_PLAN_RETURN))
            return false;
    LAP_VEC_FOR (exit, &shape->tail_calls)
        if (!place(addition, *exit, *exit, LAP_PLAN_TAIL_CALL))
            return false;
    return true;
}

static bool place_request(struct addition *addition, const struct lap_hook_request *request)
{
    struct lap_patcher *patcher = addition->patcher;
    struct lap_region *region = lap_image_region_at(&patcher->map.image, request->address);

    if (request->place == LAP_HOOK_DATA) {
        note_hook(addition, UINT64_MAX, request->address, LAP_PLAN_NOWHERE);
        return true;
    }
    if (!region)
        addition->refusal = "neither an unwind entry nor a symbol gives its function's bounds";
    else if (!region->has_cfi && lap_image_section_named(&patcher->map.image, ".go.buildinfo"))
        addition->refusal = "Go code runs on stacks too small for a hook";
    /* Such as V8's built-ins, which it may copy to another address. */
    else if (!region->has_cfi && patcher->map.image.mostly_has_cfi && !addition->allow_traps)
        addition->refusal = "it has no unwind entry, and so may not follow the usual conventions";
    else if (request->place == LAP_HOOK_INSTRUCTION)
        return place_on_instruction(addition, region, request->address);
    else if (region->start != request->address)
        addition->refusal = "it starts inside another function";
    if (addition->refusal)
        return false;
    if (patcher->shaped != region)
        patcher->moves.failed |= !lap_function_shape_read(&patcher->map, region, &patcher->shape);
    patcher->shaped = region;
    if (request->place == LAP_HOOK_RETURN)
        return place_on_exits(addition);
    return place_on_entry(addition, request->address,
                          request->place == LAP_HOOK_WRAP ? LAP_PLAN_WRAP : LAP_PLAN_ENTRY);
}

static void describe(struct addition *addition, const struct lap_hook_request *request,
                     const struct lap_hook_request *before)
{
    struct lap_patcher *patcher = addition->patcher;
    struct lap_plan_hook *planned = &addition->planned;

    planned->is_first = true;
    planned->handler = add_handler_name(patcher, request->handler);
    if (!before || before->data != request->data || before->data_size != request->data_size) {
        planned->data = add_data(patcher, request->data, request->data_size);
        planned->data_size = (uint32_t)request->data_size;
    }
    if (!before || request->state_size) {
        planned->state = (uint32_t)patcher->set.state_size;
        patcher->set.state_size += LAP_ROUND_UP(LAP_MAX(request->state_size, 1), 8);
    }
}

int lap_patcher_add(struct lap_patcher *patcher, const struct lap_hook_request *hooks, size_t count,
                    bool allow_traps, struct lap_error *err)
{
    struct addition addition = {patcher, allow_traps};
    struct lap_moves_savepoint savepoint = lap_moves_save(&patcher->moves);
    const struct lap_hook_set before = patcher->set;
    int status = 0;

    for (size_t i = 0; i < count && status == 0; i++)
        if (hooks[i].place != LAP_HOOK_DATA)
            status = get_ready(patcher, hooks[i].name, err);
    for (size_t i = 0; i < count && status == 0 && !patcher->moves.failed; i++) {
        describe(&addition, &hooks[i], i ? &hooks[i - 1] : NULL);
        if (!place_request(&addition, &hooks[i]))
            status = refuse(hooks[i].name, addition.refusal, err);
    }
    if (patcher->moves.failed)
        return lap_fail_memory(err);
    if (status == 0)
        return addition.used_trap ? LAP_HOOK_BY_TRAP : LAP_HOOK_BY_JUMP;
    lap_moves_roll_back(&patcher->moves, savepoint);
    patcher->set.hooks.count = before.hooks.count;
    patcher->set.loops.count = before.loops.count;
    patcher->set.data.count = before.data.count;
    patcher->set.state_size = before.state_size;
    return status;
}

size_t lap_patcher_tail_callees(const struct lap_patcher *patcher, const uint64_t **out)
{
    *out = patcher->shape.callees.items;
    return patcher->shape.callees.count;
}

int lap_patcher_finish(struct lap_patcher *patcher, struct lap_plan_bytes *out,
                       struct lap_error *err)
{
    if (patcher->moves.failed)
        return lap_fail_memory(err);
    return lap_generate_plan(&patcher->moves, &patcher->set, out, err);
}
