#include "symbols/unwind.h"

#include "base/macros.h"
#include "symbols/cfi.h"

enum {
    SCAN_WORDS = 2048,
    SCAN_CONFIRMATIONS = 3, /* Callers that must follow from a scanned return address. */
};

struct walk {
    struct lap_unwind_target *target;
    const struct lap_arch_info *arch;
    struct lap_registers registers;
    struct lap_unwound_frame frame;
};

static bool read_word(const struct walk *walk, uint64_t address, uint64_t *value)
{
    return walk->target->read(walk->target, address, value);
}

static uint64_t without_signature(const struct walk *walk, uint64_t address)
{
    return address & ~walk->target->signature_bits;
}

enum evidence {
    NOT_A_RETURN,
    IN_A_MODULE, /* Whose code is not at hand. */
    AFTER_A_CALL,
};

static enum evidence judge_return(const struct walk *walk, uint64_t address)
{
    size_t needed = walk->arch->longest_call, size;
    struct lap_binary *binary;
    uint64_t bias;

    if (!walk->target->module_at(walk->target, address - 1, &binary, &bias))
        return NOT_A_RETURN;
    if (binary && !lap_binary_is_code(binary, address - 1 - bias))
        return NOT_A_RETURN;

    const uint8_t *code = binary ? lap_binary_bytes(binary, address - needed - bias, &size) : NULL;
    if (!code || size < needed)
        return IN_A_MODULE;
    return walk->arch->ends_in_call(code) ? AFTER_A_CALL : NOT_A_RETURN;
}

static void enter(struct walk *walk, const struct lap_registers *registers, bool after_call,
                  enum lap_frame_trust trust)
{
    uint64_t pc = registers->values[walk->arch->pc];

    walk->registers = *registers;
    walk->frame = (struct lap_unwound_frame){
        .pc = after_call ? without_signature(walk, pc) : pc,
        .sp = registers->values[walk->arch->sp],
        .trust = LAP_MAX(trust, walk->frame.trust),
        .after_call = after_call,
    };
}

/* Each step_by function moves the walk to the caller, or leaves it as it is. */

static enum lap_step_result step_by_rules(struct walk *walk, bool *signal)
{
    uint64_t address = walk->frame.pc - walk->frame.after_call, bias;
    struct lap_registers caller;
    struct lap_binary *binary;

    if (!walk->target->module_at(walk->target, address, &binary, &bias) || !binary)
        return LAP_STEP_NO_RULE;

    enum lap_step_result step =
        lap_symbols_step(walk->target, binary, address - bias, &walk->registers, &caller, signal);
    if (step == LAP_STEP_DONE)
        enter(walk, &caller, !*signal, LAP_FRAME_EXACT);
    return step;
}

/*
 * Knows the kernel's signal frame by its layout, since the trampoline may have no rules: it is in
 * a libc that is missing here or, on AArch64, in the vDSO.
 */
static bool step_by_signal_frame(struct walk *walk)
{
    const struct lap_arch_info *arch = walk->arch;
    uint64_t sp = walk->frame.sp, value;
    struct lap_registers interrupted = {.known = 0};

    if (!walk->frame.after_call || judge_return(walk, walk->frame.pc) == AFTER_A_CALL)
        return false;
    for (size_t i = 0; i < LAP_COUNT(arch->frame_marks) && arch->frame_marks[i].mask; i++) {
        const struct lap_arch_word *mark = &arch->frame_marks[i];

        if (!read_word(walk, sp + mark->offset, &value) || (value & mark->mask) != mark->value)
            return false;
    }
    for (unsigned number = 0; number <= arch->pc; number++) {
        if (!read_word(walk, sp + lap_arch_signal_slot(arch, number), &value))
            return false;
        lap_register_set(&interrupted, number, value);
    }
    enter(walk, &interrupted, false, LAP_FRAME_EXACT);
    return true;
}

/* After a call through a bad pointer, or in a leaf, the return address is where the call put it. */
static bool step_by_fresh_call(struct walk *walk)
{
    struct lap_registers caller = walk->registers;
    struct lap_binary *binary;
    uint64_t pc, bias;

    if (walk->frame.after_call)
        return false;
    if (walk->arch->call_pushes) {
        if (!read_word(walk, walk->frame.sp, &pc))
            return false;
        lap_register_set(&caller, walk->arch->sp, walk->frame.sp + 8);
    } else if (!lap_register_get(&caller, walk->arch->link, &pc)) {
        return false;
    }

    enum evidence evidence = judge_return(walk, without_signature(walk, pc));
    bool in_code = walk->target->module_at(walk->target, walk->frame.pc, &binary, &bias) &&
                   (!binary || lap_binary_is_code(binary, walk->frame.pc - bias));
    if (evidence == NOT_A_RETURN || (in_code && evidence != AFTER_A_CALL))
        return false;
    lap_register_set(&caller, walk->arch->pc, pc);
    caller.known &=
        walk->arch->callee_saved | UINT64_C(1) << walk->arch->sp | UINT64_C(1) << walk->arch->pc;
    enter(walk, &caller, true, in_code ? LAP_FRAME_SCANNED : LAP_FRAME_EXACT);
    return true;
}

static bool step_by_frame_pointer(struct walk *walk)
{
    struct lap_registers caller = {.known = 0};
    uint64_t fp, next_fp, pc;

    if (!lap_register_get(&walk->registers, walk->arch->fp, &fp) || fp % 8 || fp < walk->frame.sp ||
        !read_word(walk, fp, &next_fp) || !read_word(walk, fp + 8, &pc) ||
        judge_return(walk, without_signature(walk, pc)) == NOT_A_RETURN)
        return false;
    lap_register_set(&caller, walk->arch->fp, next_fp);
    lap_register_set(&caller, walk->arch->pc, pc);
    /* If a frame's record is at its bottom, the address of the caller's record is its sp. */
    bool at_bottom = walk->arch->frame_record_is_first && next_fp > fp;
    lap_register_set(&caller, walk->arch->sp, at_bottom ? next_fp : fp + 16);
    enter(walk, &caller, true, LAP_FRAME_POINTER);
    return true;
}

/* A stale return address seldom has a chain of callers above it. */
static bool leads_somewhere(struct walk walk)
{
    for (int i = 0; i < SCAN_CONFIRMATIONS; i++) {
        bool signal = false;
        enum lap_step_result step = step_by_rules(&walk, &signal);

        if (step != LAP_STEP_DONE)
            return i > 0 || step != LAP_STEP_NO_MEMORY;
        if (!signal && judge_return(&walk, walk.frame.pc) == NOT_A_RETURN)
            return false;
    }
    return true;
}

static bool step_by_scanning(struct walk *walk)
{
    uint64_t slot = walk->frame.sp, pc, fp;

    for (int i = 0; i < SCAN_WORDS && read_word(walk, slot, &pc); i++, slot += 8) {
        struct lap_registers caller = {.known = 0};
        struct walk trial = *walk;

        if (judge_return(walk, without_signature(walk, pc)) != AFTER_A_CALL)
            continue;
        lap_register_set(&caller, walk->arch->pc, pc);
        lap_register_set(&caller, walk->arch->sp, slot + 8);
        if (walk->arch->frame_record_is_first && read_word(walk, slot - 8, &fp) && fp > slot)
            lap_register_set(&caller, walk->arch->sp, fp);
        enter(&trial, &caller, true, LAP_FRAME_SCANNED);
        if (leads_somewhere(trial)) {
            *walk = trial;
            return true;
        }
    }
    return false;
}

static bool is_in_module(const struct walk *walk)
{
    struct lap_binary *binary;
    uint64_t bias;

    return walk->target->module_at(walk->target, walk->frame.pc - walk->frame.after_call, &binary,
                                   &bias);
}

/* Leaves the frame that `last` describes. False, with the reason, if there is no caller. */
static bool step(struct walk *walk, struct lap_unwound_frame *last, enum lap_stack_end *end)
{
    if (step_by_signal_frame(walk)) {
        last->signal = true;
        return true;
    }
    switch (step_by_rules(walk, &last->signal)) {
    case LAP_STEP_OUTERMOST:
        *end = LAP_STACK_COMPLETE;
        return false;
    case LAP_STEP_NO_MEMORY:
        *end = LAP_STACK_CUT;
        return false;
    case LAP_STEP_NO_RULE:
        *end = is_in_module(walk) ? LAP_STACK_NO_INFORMATION : LAP_STACK_CORRUPT;
        return step_by_fresh_call(walk) || step_by_frame_pointer(walk) || step_by_scanning(walk);
    case LAP_STEP_DONE:
        break;
    }
    if (last->signal) /* The handler may have run on another stack. */
        return true;

    /* Stacks grow down, and only an interrupted frame can be empty. */
    *end = LAP_STACK_CORRUPT;
    return walk->frame.sp > last->sp || (walk->frame.sp == last->sp && !last->after_call);
}

int lap_symbols_unwind(struct lap_unwind_target *target, const struct lap_registers *registers,
                       size_t max_frames, struct lap_unwound *out, struct lap_error *err)
{
    struct walk walk = {.target = target, .arch = lap_arch_info(target->arch)};
    uint64_t value;

    out->frames.count = 0;
    out->end = LAP_STACK_NO_REGISTERS;
    if (!walk.arch->register_count || !lap_register_get(registers, walk.arch->pc, &value) ||
        !lap_register_get(registers, walk.arch->sp, &value))
        return 0;

    enter(&walk, registers, false, LAP_FRAME_EXACT);
    do {
        if (out->frames.count == max_frames) {
            out->end = LAP_STACK_TOO_DEEP;
            break;
        }
        if (out->frames.count < LAP_FRAMES_WITH_REGISTERS)
            out->registers[out->frames.count] = walk.registers;
        if (!LAP_VEC_PUSH(&out->frames, walk.frame))
            return lap_fail_memory(err);
    } while (step(&walk, &out->frames.items[out->frames.count - 1], &out->end));
    return 0;
}
