/*
 * Three ways to walk, each handing over to the next when it meets what it cannot do:
 *
 * 1. The chain of frame pointers, if the program declares that it has them.
 * 2. Cached rules, which follow only pc, sp and fp. An odd frame gets the interpreter.
 * 3. The interpreter for every frame, so that all saved registers are known.
 */
#include "record/unwind/unwind.h"

#include "record/unwind/rules.h"

#include <signal.h>

#define WORD sizeof(uintptr_t)
#define LOWEST_CODE 4096
#define SP_AND_FP (1U << LAP_DWARF_SP | 1U << LAP_DWARF_FP)

/*
 * Where signal handlers return to, if that is in the C library, which may be part of the program.
 */
static uintptr_t library_sigreturn;

struct walk {
    struct lap_unwind_registers registers;
    bool interrupted; /* pc is the next instruction to run, not a return address. */
    bool sp_guessed;  /* sp is only a lower bound. */
    struct lap_stack_window stack;
    const struct lap_unwind_module *module;
    struct lap_unwind_module scratch;
    void *frames;
    size_t count, max;
    unsigned flags;
};

static void find_library_sigreturn(void)
{
    struct sigaction action;

    /* The library adds it to every action that is set. Nothing on Linux raises this signal. */
    if (LAP_NATIVE->libc_sets_restorer && sigaction(SIGSTKFLT, NULL, &action) == 0 &&
        sigaction(SIGSTKFLT, &action, NULL) == 0 && sigaction(SIGSTKFLT, NULL, &action) == 0)
        library_sigreturn = (uintptr_t)action.sa_restorer;
}

void lap_unwind_init(void (*module_seen)(uintptr_t address))
{
    lap_stack_init();
    lap_unwind_modules_init();
    lap_unwind_plugins_init(module_seen);
    find_library_sigreturn();
}

__attribute__((no_sanitize("address"))) static bool is_sigreturn(uintptr_t pc)
{
    const struct lap_arch_code *code = &LAP_NATIVE->sigreturn;

    if (pc == library_sigreturn)
        return pc != 0;
    if (!lap_memory_is_readable(pc, code->size))
        return false;
    for (size_t i = 0; i < code->size; i++)
        if (((const char *)pc)[i] != code->bytes[i])
            return false;
    return true;
}

static inline void store_frame(void *frames, size_t index, uint64_t address)
{
    if (frames)
        memcpy((char *)frames + index * sizeof(address), &address, sizeof(address));
}

static bool step_out_of_signal(struct walk *walk)
{
    struct lap_unwind_registers *registers = &walk->registers;
    const struct lap_arch_info *arch = LAP_NATIVE;
    uintptr_t context = registers->value[LAP_DWARF_SP];

    for (unsigned number = 0; number < LAP_DWARF_COUNT; number++)
        if (!lap_stack_read(&walk->stack, context + lap_arch_signal_slot(arch, number),
                            &registers->value[number]))
            return false;
    registers->known = UINT32_MAX;
    return lap_stack_read(&walk->stack, context + lap_arch_signal_slot(arch, arch->pc),
                          &registers->pc);
}

/* As at a function's first instruction: right for a PLT entry, and for a call to a bad address. */
static bool step_out_of_entry(struct walk *walk)
{
    struct lap_unwind_registers *registers = &walk->registers;

    registers->known &= ~(1U << LAP_DWARF_RETURN);
    if (!LAP_CALL_PUSHES) {
        registers->pc = registers->value[LAP_DWARF_RETURN];
        return true;
    }
    registers->value[LAP_DWARF_SP] += WORD;
    return lap_stack_read(&walk->stack, registers->value[LAP_DWARF_SP] - WORD, &registers->pc);
}

/* The best guess for code without call frame information, such as a JIT compiler's. */
static bool step_by_frame_pointer(struct walk *walk)
{
    struct lap_unwind_registers *registers = &walk->registers;
    uintptr_t fp = registers->value[LAP_DWARF_FP];

    if (fp < registers->value[LAP_DWARF_SP] || fp % WORD)
        return false;
    registers->value[LAP_DWARF_SP] = fp + 2 * WORD;
    registers->known = SP_AND_FP;
    /* On AArch64 the record may be anywhere in its frame. */
    walk->sp_guessed = !LAP_CALL_PUSHES;
    return lap_stack_read(&walk->stack, fp, &registers->value[LAP_DWARF_FP]) &&
           lap_stack_read(&walk->stack, fp + WORD, &registers->pc);
}

static bool step_by_record(struct walk *walk, const struct lap_fde *fde, uintptr_t address)
{
    struct lap_cfi_row row;

    if (!lap_cfi_row_at(fde, address, &row))
        return false;
    if (walk->sp_guessed) {
        /* Without a frame pointer, whatever we read as the return address could be stale. */
        if (row.place[LAP_DWARF_FP] != LAP_CFI_AT_OFFSET)
            return false;
        /* The frame pointer points at where the previous one is saved. */
        row.cfa_register = LAP_DWARF_FP;
        row.cfa_offset = -row.operand[LAP_DWARF_FP];
    }
    walk->sp_guessed = false;
    return lap_cfi_step(fde, &row, &walk->stack, &walk->registers);
}

/* Moves to the caller of any kind of frame. Not inlined, to keep its rows off the usual stack. */
__attribute__((noinline)) static bool step(struct walk *walk, uintptr_t address)
{
    struct lap_unwind_registers *registers = &walk->registers;
    uintptr_t sp = registers->value[LAP_DWARF_SP];
    struct lap_fde fde;
    bool described = lap_fde_find(&walk->module->index, address, &fde);
    bool signal_frame = described && fde.signal_frame;
    bool has_link = !LAP_CALL_PUSHES && registers->known >> LAP_DWARF_RETURN & 1;
    bool stepped;

    if ((signal_frame || !described) && is_sigreturn(registers->pc)) {
        signal_frame = true;
        stepped = step_out_of_signal(walk);
    } else if (described) {
        stepped = step_by_record(walk, &fde, address);
    } else if (walk->interrupted && (walk->module->size || !lap_memory_is_readable(address, 1))) {
        stepped = step_out_of_entry(walk);
    } else {
        stepped = step_by_frame_pointer(walk);
    }
    if (!stepped)
        return false;

    /* A function that was interrupted or probed may have no frame yet, or be in a longjmp(). */
    bool sp_is_free = signal_frame || walk->interrupted || has_link;
    walk->interrupted = signal_frame;
    if (signal_frame) {
        walk->flags |= LAP_UNWIND_SIGNAL;
        walk->stack = lap_stack_window_at(registers->value[LAP_DWARF_SP], false);
        return true;
    }
    registers->pc = lap_strip_return_address(registers->pc);
    return registers->pc >= LOWEST_CODE && (sp_is_free || registers->value[LAP_DWARF_SP] > sp);
}

/*
 * Steps out of the frame that was stored last, and stores and leaves those after it while cached
 * rules will do. False at the end of the stack. Otherwise the registers are of a frame that is not
 * stored yet, or, if `stuck`, of the last that is.
 */
static inline bool step_by_rules(struct walk *walk, bool *stuck)
{
    struct lap_unwind_registers *registers = &walk->registers;
    const struct lap_unwind_module *module = walk->module;
    const uintptr_t code = module->start + 1, code_size = module->size;
    const uint64_t bias = lap_rule_bias(module);
    uintptr_t pc = registers->pc;
    uintptr_t sp = registers->value[LAP_DWARF_SP], fp = registers->value[LAP_DWARF_FP];
    void *frames = walk->frames;
    size_t count = walk->count, max = walk->max;
    bool more = false;

    for (;;) {
        struct lap_rule rule = lap_rule_before(module, bias, pc);

        if (LAP_UNLIKELY(rule.kind > LAP_RULE_FROM_FP)) {
            more = *stuck = rule.kind == LAP_RULE_OTHER;
            break;
        }

        uintptr_t cfa = (rule.kind == LAP_RULE_FROM_FP ? fp : sp) + rule.cfa * WORD;
        uintptr_t slot = cfa - (LAP_CALL_PUSHES ? 1 : rule.return_slot) * WORD;

        if (cfa <= sp || !lap_stack_read(&walk->stack, slot, &pc) ||
            (rule.fp_slot && !lap_stack_read(&walk->stack, slot - rule.fp_slot * WORD, &fp)))
            break;
        pc = lap_strip_return_address(pc);
        sp = cfa;
        if (LAP_UNLIKELY(pc - code >= code_size || count == max)) {
            more = pc >= LOWEST_CODE;
            break;
        }
        store_frame(frames, count++, pc);
    }
    if (sp != registers->value[LAP_DWARF_SP])
        registers->known = SP_AND_FP;
    registers->pc = pc;
    registers->value[LAP_DWARF_SP] = sp;
    registers->value[LAP_DWARF_FP] = fp;
    walk->count = count;
    return more;
}

static void walk_frames(struct walk *walk, const struct lap_unwind_start *start, bool use_rules)
{
    struct lap_unwind_registers *registers = &walk->registers;

    registers->pc = lap_strip_return_address(start->pc);
    registers->value[LAP_DWARF_SP] = start->sp;
    registers->value[LAP_DWARF_FP] = start->fp;
    registers->known = SP_AND_FP;
    registers->missed = walk->interrupted = walk->sp_guessed = false;
    walk->stack = lap_stack_window_at(start->sp, true);
    walk->count = walk->flags = 0;

    while (walk->count < walk->max) {
        walk->module = lap_unwind_module_at(registers->pc + walk->interrupted - 1, &walk->scratch);

        bool stuck = !use_rules || walk->interrupted || walk->sp_guessed || !walk->module->size;
        store_frame(walk->frames, walk->count++, registers->pc + walk->interrupted);
        if (!stuck && !step_by_rules(walk, &stuck))
            return;
        if (stuck && !step(walk, registers->pc + walk->interrupted - 1))
            return;
    }
    walk->flags |= LAP_UNWIND_CUT;
}

__attribute__((noinline)) static size_t unwind_by_tables(const struct lap_unwind_start *start,
                                                         void *frames, size_t max, unsigned *flags)
{
    struct walk walk; /* Not cleared: most registers are never looked at. */

    walk.frames = frames;
    walk.max = max;
    walk_frames(&walk, start, true);
    if (walk.registers.missed)
        walk_frames(&walk, start, false);
    *flags = walk.flags;
    return walk.count;
}

/* The kernel's own way out of a handler is in the vDSO, or under an emulator in no module. */
static inline bool may_be_kernel_sigreturn(const struct lap_unwind_module *module, uintptr_t pc)
{
    return !LAP_CALL_PUSHES &&
           (!module->size ||
            lap_rule_before(module, lap_rule_bias(module), pc).kind == LAP_RULE_OTHER);
}

/* Return addresses that need no further look: pc + bias < size. */
struct plain_code {
    uintptr_t bias, size;
};

/* The module's return addresses, on the same side of the C library's sigreturn as pc. */
static inline struct plain_code plain_code_around(const struct lap_unwind_module *module,
                                                  uintptr_t pc)
{
    uintptr_t start = module->start + 1, end = start + module->size, sigreturn = library_sigreturn;

    if (sigreturn - start < module->size) {
        start = pc > sigreturn ? sigreturn + 1 : start;
        end = pc > sigreturn ? end : sigreturn;
    }
    return (struct plain_code){-start, end - start};
}

/* False at a signal frame, where the chain leaves out the function that was interrupted. */
static inline bool unwind_by_chain(const struct lap_unwind_start *start, void *frames, size_t max,
                                   size_t *depth, unsigned *flags)
{
    struct lap_stack_window stack = lap_stack_window_at(start->sp, true);
    struct lap_unwind_module scratch;
    uintptr_t pc = lap_strip_return_address(start->pc), fp = start->fp, lowest = start->sp;
    struct plain_code code = plain_code_around(&lap_unwind_program, pc);
    /* Frame records from `lowest` up to here need no further check. */
    uintptr_t limit = stack.low + stack.span - WORD;
    size_t count = 0;

    *flags = 0;
    for (;;) {
        if (LAP_UNLIKELY(pc + code.bias >= code.size)) {
            if (pc < LOWEST_CODE)
                break;

            const struct lap_unwind_module *module = lap_unwind_module_at(pc - 1, &scratch);
            if (pc == library_sigreturn ||
                (may_be_kernel_sigreturn(module, pc) && is_sigreturn(pc)))
                return false;
            code = plain_code_around(module, pc);
        }
        if (LAP_UNLIKELY(count == max)) {
            *flags = LAP_UNWIND_CUT;
            break;
        }
        store_frame(frames, count++, pc);
        if (LAP_UNLIKELY(fp < lowest))
            break;
        if (LAP_UNLIKELY(fp >= limit)) {
            if (!lap_stack_read(&stack, fp, &pc) || !lap_stack_read(&stack, fp + WORD, &pc))
                break;
            limit = stack.low + stack.span - WORD;
        }
        lowest = fp + 2 * WORD;
        /* Or the compiler shares fp + WORD with the rare case above, at an instruction a frame. */
        __asm__("" : "+r"(fp));
        pc = lap_strip_return_address(lap_stack_word(fp + WORD));
        fp = lap_stack_word(fp);
    }
    *depth = count;
    return true;
}

size_t lap_unwind(const struct lap_unwind_start *start, bool frame_pointers, void *frames,
                  size_t max, unsigned *flags)
{
    size_t depth;

    if (frame_pointers && frames && unwind_by_chain(start, frames, max, &depth, flags))
        return depth;
    return unwind_by_tables(start, frames, max, flags);
}
