/* libdw finds the rules for an address; applying them to another machine's state is done here. */
#include "symbols/cfi.h"

#include "base/macros.h"
#include "symbols/binary.h"

#include <dwarf.h>

static Dwarf_Frame *find_rules(struct lap_binary *binary, uint64_t address)
{
    Dwarf_Frame *frame = lap_map_get(&binary->frames, address);

    if (frame)
        return frame;
    if (!binary->eh_frame_opened && binary->code) {
        binary->eh_frame = dwarf_getcfi_elf(binary->code->elf);
        binary->eh_frame_opened = true;
    }
    if (dwarf_cfi_addrframe(binary->eh_frame, address, &frame) != 0 &&
        dwarf_cfi_addrframe(dwarf_getcfi(lap_binary_dwarf(binary)), address, &frame) != 0)
        return NULL;
    if (lap_map_put(&binary->frames, address, frame))
        return frame;
    free(frame);
    return NULL;
}

/* The stack machine of DWARF expressions, as far as compilers and libc use it for frames. */
struct machine {
    struct lap_unwind_target *target;
    const struct lap_registers *registers;
    uint64_t cfa;
    uint64_t stack[16];
    size_t depth;
    bool absent; /* It failed for want of memory that was not captured. */
};

static bool push(struct machine *machine, uint64_t value)
{
    if (machine->depth == LAP_COUNT(machine->stack))
        return false;
    machine->stack[machine->depth++] = value;
    return true;
}

static bool pop(struct machine *machine, uint64_t *value)
{
    if (!machine->depth)
        return false;
    *value = machine->stack[--machine->depth];
    return true;
}

static bool push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
    uint64_t value;

    return lap_register_get(machine->registers, number, &value) && push(machine, value + offset);
}

static bool load(struct machine *machine, uint64_t address, uint64_t *value)
{
    machine->absent = !machine->target->read(machine->target, address, value);
    return !machine->absent;
}

static bool combine(struct machine *machine, uint8_t operation)
{
    uint64_t a, b;

    if (!pop(machine, &b) || !pop(machine, &a))
        return false;
    switch (operation) {
    case DW_OP_plus:
        return push(machine, a + b);
    case DW_OP_minus:
        return push(machine, a - b);
    case DW_OP_mul:
        return push(machine, a * b);
    case DW_OP_and:
        return push(machine, a & b);
    case DW_OP_or:
        return push(machine, a | b);
    case DW_OP_shl:
        return push(machine, b < 64 ? a << b : 0);
    case DW_OP_shr:
        return push(machine, b < 64 ? a >> b : 0);
    case DW_OP_ge:
        return push(machine, (int64_t)a >= (int64_t)b);
    case DW_OP_lt:
        return push(machine, (int64_t)a < (int64_t)b);
    default:
        return false;
    }
}

static bool execute(struct machine *machine, const Dwarf_Op *op)
{
    uint64_t top;

    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        return push(machine, op->atom - DW_OP_lit0);
    if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        return push(machine, op->number);
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return push_register(machine, op->atom - DW_OP_breg0, op->number);
    switch (op->atom) {
    case DW_OP_bregx:
        return push_register(machine, op->number, op->number2);
    case DW_OP_regx:
        return push_register(machine, op->number, 0);
    case DW_OP_call_frame_cfa:
        return push(machine, machine->cfa);
    case DW_OP_plus_uconst:
        return pop(machine, &top) && push(machine, top + op->number);
    case DW_OP_deref:
        return pop(machine, &top) && load(machine, top, &top) && push(machine, top);
    case DW_OP_dup:
        return pop(machine, &top) && push(machine, top) && push(machine, top);
    case DW_OP_drop:
        return pop(machine, &top);
    case DW_OP_stack_value:
    case DW_OP_nop:
        return true;
    default:
        return combine(machine, op->atom);
    }
}

static bool evaluate(struct machine *machine, const Dwarf_Op *ops, size_t count, uint64_t *value)
{
    machine->depth = 0;
    machine->absent = false;
    for (size_t i = 0; i < count; i++)
        if (!execute(machine, &ops[i]))
            return false;
    return pop(machine, value);
}

enum recovery {
    RECOVERED,
    UNDEFINED, /* The rules say that there is no value. */
    FAILED,
};

static enum recovery recover(struct machine *machine, Dwarf_Frame *rules, unsigned number,
                             uint64_t *value)
{
    Dwarf_Op room[3], *ops;
    size_t count;

    machine->absent = false;
    if (dwarf_frame_register(rules, (int)number, room, &ops, &count) != 0)
        return FAILED;
    if (!count && ops)
        return UNDEFINED;
    if (!count)
        return lap_register_get(machine->registers, number, value) ? RECOVERED : FAILED;
    if (!evaluate(machine, ops, count, value))
        return FAILED;

    bool is_value = ops[count - 1].atom == DW_OP_stack_value || ops[count - 1].atom == DW_OP_regx;
    return is_value || load(machine, *value, value) ? RECOVERED : FAILED;
}

enum lap_step_result lap_symbols_step(struct lap_unwind_target *target, struct lap_binary *binary,
                                      uint64_t address, const struct lap_registers *callee,
                                      struct lap_registers *caller, bool *signal)
{
    const struct lap_arch_info *arch = lap_arch_info(target->arch);
    struct machine machine = {.target = target, .registers = callee};
    Dwarf_Frame *rules = find_rules(binary, address);
    int column = rules ? dwarf_frame_info(rules, NULL, NULL, signal) : -1;
    uint64_t value, pc = 0;
    Dwarf_Op *ops;
    size_t count;

    if (column < 0 || dwarf_frame_cfa(rules, &ops, &count) != 0)
        return LAP_STEP_NO_RULE;

    enum recovery found = evaluate(&machine, ops, count, &machine.cfa)
                              ? recover(&machine, rules, (unsigned)column, &pc)
                              : FAILED;
    if (found == UNDEFINED)
        return LAP_STEP_OUTERMOST;
    if (found == FAILED)
        return machine.absent ? LAP_STEP_NO_MEMORY : LAP_STEP_NO_RULE;

    *caller = (struct lap_registers){.known = 0};
    lap_register_set(caller, arch->sp, machine.cfa);
    for (unsigned number = 0; number < arch->pc; number++) {
        bool preserved = arch->callee_saved >> number & 1;

        if (!preserved && !*signal && number != arch->sp)
            continue;
        /* libdw's defaults call some preserved registers undefined, so the ABI decides. */
        found = recover(&machine, rules, number, &value);
        if (found == RECOVERED ||
            (found == UNDEFINED && preserved && lap_register_get(callee, number, &value)))
            lap_register_set(caller, number, value);
    }
    lap_register_set(caller, arch->pc, pc);
    return LAP_STEP_DONE;
}
