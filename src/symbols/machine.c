#include "symbols/machine.h"

#include "base/macros.h"

#include <dwarf.h>

static bool push(struct lap_dwarf_machine *machine, uint64_t value)
{
    if (machine->depth == LAP_COUNT(machine->stack))
        return false;
    machine->stack[machine->depth++] = value;
    return true;
}

static bool pop(struct lap_dwarf_machine *machine, uint64_t *value)
{
    if (!machine->depth)
        return false;
    *value = machine->stack[--machine->depth];
    return true;
}

static bool push_register(struct lap_dwarf_machine *machine, uint64_t number, uint64_t offset)
{
    uint64_t value;

    return lap_register_get(machine->registers, number, &value) && push(machine, value + offset);
}

bool lap_dwarf_load(struct lap_dwarf_machine *machine, uint64_t address, uint64_t *value)
{
    machine->absent = !machine->target->read(machine->target, address, value);
    return !machine->absent;
}

static bool combine(struct lap_dwarf_machine *machine, uint8_t operation)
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
    case DW_OP_le:
        return push(machine, (int64_t)a <= (int64_t)b);
    case DW_OP_gt:
        return push(machine, (int64_t)a > (int64_t)b);
    case DW_OP_eq:
        return push(machine, a == b);
    case DW_OP_ne:
        return push(machine, a != b);
    case DW_OP_xor:
        return push(machine, a ^ b);
    case DW_OP_shra:
        return push(machine, (uint64_t)((int64_t)a >> LAP_MIN(b, 63)));
    case DW_OP_div:
        return b && push(machine, b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b));
    case DW_OP_mod:
        return b && push(machine, a % b);
    case DW_OP_swap:
        return push(machine, b) && push(machine, a);
    case DW_OP_over:
        return push(machine, a) && push(machine, b) && push(machine, a);
    default:
        return false;
    }
}

static bool execute(struct lap_dwarf_machine *machine, const Dwarf_Op *op)
{
    uint64_t top;

    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        return push(machine, op->atom - DW_OP_lit0);
    if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        return push(machine, op->number);
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return push_register(machine, op->atom - DW_OP_breg0, op->number);
    if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
        return push_register(machine, op->atom - DW_OP_reg0, 0);
    if (machine->operand && machine->operand(machine, op, &top))
        return push(machine, top);
    switch (op->atom) {
    case DW_OP_bregx:
        return push_register(machine, op->number, op->number2);
    case DW_OP_regx:
        return push_register(machine, op->number, 0);
    case DW_OP_call_frame_cfa:
        machine->absent = !machine->cfa;
        return machine->cfa && push(machine, machine->cfa);
    case DW_OP_plus_uconst:
        return pop(machine, &top) && push(machine, top + op->number);
    case DW_OP_deref:
        return pop(machine, &top) && lap_dwarf_load(machine, top, &top) && push(machine, top);
    case DW_OP_deref_size:
        return pop(machine, &top) && lap_dwarf_load(machine, top, &top) &&
               push(machine, op->number < 8 ? top & ((UINT64_C(1) << 8 * op->number) - 1) : top);
    case DW_OP_neg:
        return pop(machine, &top) && push(machine, -top);
    case DW_OP_not:
        return pop(machine, &top) && push(machine, ~top);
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

bool lap_dwarf_evaluate(struct lap_dwarf_machine *machine, const Dwarf_Op *ops, size_t count,
                        uint64_t *value)
{
    machine->depth = 0;
    machine->absent = false;
    for (size_t i = 0; i < count; i++)
        if (!execute(machine, &ops[i]))
            return false;
    return pop(machine, value);
}
