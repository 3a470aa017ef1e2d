#include "record/unwind/cfi.h"

/* DW_CFA_*. The first three carry an operand in their low six bits. */
enum {
    ADVANCE = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
    NOP = 0x00,
    SET_LOCATION = 0x01,
    ADVANCE_1 = 0x02,
    ADVANCE_2 = 0x03,
    ADVANCE_4 = 0x04,
    OFFSET_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    REGISTER = 0x09,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE = 0x0b,
    DEFINE_CFA = 0x0c,
    DEFINE_CFA_REGISTER = 0x0d,
    DEFINE_CFA_OFFSET = 0x0e,
    DEFINE_CFA_EXPRESSION = 0x0f,
    EXPRESSION = 0x10,
    OFFSET_EXTENDED_SIGNED = 0x11,
    DEFINE_CFA_SIGNED = 0x12,
    DEFINE_CFA_OFFSET_SIGNED = 0x13,
    VALUE_OFFSET = 0x14,
    VALUE_OFFSET_SIGNED = 0x15,
    VALUE_EXPRESSION = 0x16,
    NEGATE_RETURN_STATE_WITH_PC = 0x2c,
    NEGATE_RETURN_STATE = 0x2d,
    ARGUMENTS_SIZE = 0x2e,
    NEGATIVE_OFFSET_EXTENDED = 0x2f,
};

/* Compilers nest remembered states one deep, and hand-written code seldom two. */
#define REMEMBERED_ROWS 3

struct interpreter {
    const struct lap_fde *fde;
    struct lap_cursor code;
    uintptr_t location;
    struct lap_cfi_row *row;
    struct lap_cfi_row initial, remembered[REMEMBERED_ROWS];
    unsigned depth;
};

/* Vector registers play no part in finding a caller. */
static void set_rule(struct interpreter *state, uint64_t number, enum lap_cfi_place place,
                     int32_t operand)
{
    if (number < LAP_DWARF_COUNT) {
        state->row->place[number] = place;
        state->row->operand[number] = operand;
    }
}

static void restore_rule(struct interpreter *state, uint64_t number)
{
    if (number < LAP_DWARF_COUNT)
        set_rule(state, number, state->initial.place[number], state->initial.operand[number]);
}

static int32_t read_offset(struct interpreter *state, bool is_signed)
{
    uint64_t factor =
        is_signed ? (uint64_t)lap_dwarf_sleb(&state->code) : lap_dwarf_uleb(&state->code);

    return (int32_t)(factor * (uint64_t)state->fde->data_alignment);
}

static int32_t skip_expression(struct interpreter *state)
{
    uintptr_t address = (uintptr_t)state->code.data + state->code.position;

    lap_cursor_skip(&state->code, lap_dwarf_uleb(&state->code));
    return (int32_t)(address - (uintptr_t)state->fde->program.data);
}

/* The instructions whose first operand is the register that they describe. */
static bool run_register_instruction(struct interpreter *state, uint8_t opcode)
{
    uint64_t number = lap_dwarf_uleb(&state->code);

    switch (opcode) {
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SIGNED:
        set_rule(state, number, LAP_CFI_AT_OFFSET, read_offset(state, opcode != OFFSET_EXTENDED));
        return true;
    case NEGATIVE_OFFSET_EXTENDED:
        set_rule(state, number, LAP_CFI_AT_OFFSET, -read_offset(state, false));
        return true;
    case VALUE_OFFSET:
    case VALUE_OFFSET_SIGNED:
        set_rule(state, number, LAP_CFI_IS_OFFSET, read_offset(state, opcode != VALUE_OFFSET));
        return true;
    case RESTORE_EXTENDED:
        restore_rule(state, number);
        return true;
    case UNDEFINED:
        set_rule(state, number, LAP_CFI_UNDEFINED, 0);
        return true;
    case SAME_VALUE:
        set_rule(state, number, LAP_CFI_UNCHANGED, 0);
        return true;
    case REGISTER:
        set_rule(state, number, LAP_CFI_IN_REGISTER, (int32_t)lap_dwarf_uleb(&state->code));
        return true;
    case EXPRESSION:
        set_rule(state, number, LAP_CFI_AT_EXPRESSION, skip_expression(state));
        return true;
    case VALUE_EXPRESSION:
        set_rule(state, number, LAP_CFI_IS_EXPRESSION, skip_expression(state));
        return true;
    default:
        return false;
    }
}

static void run_cfa_instruction(struct interpreter *state, uint8_t opcode)
{
    struct lap_cfi_row *row = state->row;

    if (opcode == DEFINE_CFA || opcode == DEFINE_CFA_SIGNED || opcode == DEFINE_CFA_REGISTER) {
        row->cfa_register = (uint32_t)lap_dwarf_uleb(&state->code);
        row->cfa_expression = 0;
    }
    if (opcode == DEFINE_CFA || opcode == DEFINE_CFA_OFFSET)
        row->cfa_offset = (int32_t)lap_dwarf_uleb(&state->code);
    else if (opcode == DEFINE_CFA_SIGNED || opcode == DEFINE_CFA_OFFSET_SIGNED)
        row->cfa_offset = read_offset(state, true);
    else if (opcode == DEFINE_CFA_EXPRESSION)
        row->cfa_expression = skip_expression(state);
}

static bool run_instruction(struct interpreter *state)
{
    uint8_t byte = lap_cursor_u8(&state->code), operand = byte & 0x3f;
    uint8_t opcode = byte == operand ? byte : byte - operand;

    switch (opcode) {
    case ADVANCE:
        state->location += operand * state->fde->code_alignment;
        return true;
    case ADVANCE_1:
    case ADVANCE_2:
    case ADVANCE_4:
        state->location +=
            lap_cursor_uint(&state->code, 1U << (opcode - ADVANCE_1)) * state->fde->code_alignment;
        return true;
    case SET_LOCATION:
        state->location = lap_dwarf_pointer(&state->code, state->fde->address_encoding);
        return true;
    case OFFSET:
        set_rule(state, operand, LAP_CFI_AT_OFFSET, read_offset(state, false));
        return true;
    case RESTORE:
        restore_rule(state, operand);
        return true;
    case REMEMBER_STATE:
        if (state->depth == REMEMBERED_ROWS)
            return false;
        state->remembered[state->depth++] = *state->row;
        return true;
    case RESTORE_STATE:
        if (state->depth == 0)
            return false;
        *state->row = state->remembered[--state->depth];
        return true;
    case DEFINE_CFA:
    case DEFINE_CFA_SIGNED:
    case DEFINE_CFA_REGISTER:
    case DEFINE_CFA_OFFSET:
    case DEFINE_CFA_OFFSET_SIGNED:
    case DEFINE_CFA_EXPRESSION:
        run_cfa_instruction(state, opcode);
        return true;
    case ARGUMENTS_SIZE:
        lap_dwarf_uleb(&state->code);
        return true;
    case NOP:
    case NEGATE_RETURN_STATE: /* Every return address is stripped, signed or not. */
    case NEGATE_RETURN_STATE_WITH_PC:
        return true;
    default:
        return run_register_instruction(state, opcode);
    }
}

static bool run_program(struct interpreter *state, struct lap_cursor code, uintptr_t address)
{
    state->code = code;
    while (lap_cursor_left(&state->code) && state->location <= address)
        if (!run_instruction(state))
            return false;
    return !state->code.overrun;
}

bool lap_cfi_row_at(const struct lap_fde *fde, uintptr_t address, struct lap_cfi_row *out)
{
    struct interpreter state; /* Not cleared: most of it is remembered rows. */

    state.fde = fde;
    state.location = fde->start;
    state.row = out;
    state.depth = 0;
    state.initial = *out = (struct lap_cfi_row){0};
    if (fde->return_register >= LAP_DWARF_COUNT ||
        !run_program(&state, fde->common_program, address))
        return false;
    state.initial = *out;
    return run_program(&state, fde->program, address);
}

/* skip_expression() has checked that all of it lies within its record. */
static struct lap_cursor expression_at(const struct lap_fde *fde, int32_t distance)
{
    struct lap_cursor cursor = lap_cursor_over(fde->program.data + distance, INT32_MAX);

    return lap_cursor_slice(&cursor, lap_dwarf_uleb(&cursor));
}

static bool find_cfa(const struct lap_fde *fde, const struct lap_cfi_row *row,
                     struct lap_stack_window *stack, struct lap_unwind_registers *registers,
                     uintptr_t *cfa)
{
    if (row->cfa_expression)
        return lap_cfi_evaluate(expression_at(fde, row->cfa_expression), NULL, stack, registers,
                                cfa);
    if (!lap_unwind_register(registers, row->cfa_register, cfa))
        return false;
    *cfa += row->cfa_offset;
    return true;
}

static bool recover(const struct lap_fde *fde, const struct lap_cfi_row *row, unsigned number,
                    uintptr_t cfa, struct lap_stack_window *stack,
                    struct lap_unwind_registers *registers, uintptr_t *out)
{
    int32_t operand = row->operand[number];

    switch (row->place[number]) {
    case LAP_CFI_UNCHANGED:
        *out = number == LAP_DWARF_SP ? cfa : registers->value[number];
        return number == LAP_DWARF_SP || (registers->known >> number & 1);
    case LAP_CFI_AT_OFFSET:
        return lap_stack_read(stack, cfa + operand, out);
    case LAP_CFI_IS_OFFSET:
        *out = cfa + operand;
        return true;
    case LAP_CFI_IN_REGISTER:
        return lap_unwind_register(registers, (uint64_t)operand, out);
    case LAP_CFI_AT_EXPRESSION:
        return lap_cfi_evaluate(expression_at(fde, operand), &cfa, stack, registers, out) &&
               lap_stack_read(stack, *out, out);
    case LAP_CFI_IS_EXPRESSION:
        return lap_cfi_evaluate(expression_at(fde, operand), &cfa, stack, registers, out);
    default:
        return false;
    }
}

bool lap_cfi_step(const struct lap_fde *fde, const struct lap_cfi_row *row,
                  struct lap_stack_window *stack, struct lap_unwind_registers *registers)
{
    struct lap_unwind_registers caller = {0};
    uintptr_t cfa;

    if (!find_cfa(fde, row, stack, registers, &cfa))
        return false;
    for (unsigned number = 0; number < LAP_DWARF_COUNT; number++)
        if (recover(fde, row, number, cfa, stack, registers, &caller.value[number]))
            caller.known |= 1U << number;
    if (!lap_unwind_register(&caller, fde->return_register, &caller.pc) ||
        !(caller.known >> LAP_DWARF_SP & 1))
        return false;
    /* glibc's lazy binding on AArch64 puts the CFA below what its PLT entry pushed. */
    if (row->cfa_register == LAP_DWARF_SP && caller.value[LAP_DWARF_SP] == cfa &&
        row->place[fde->return_register] == LAP_CFI_AT_OFFSET &&
        row->operand[fde->return_register] >= 0)
        caller.value[LAP_DWARF_SP] += (uintptr_t)row->operand[fde->return_register] + sizeof cfa;
    /* The caller's call has overwritten its link register. A hook's stub names another, and keeps
     * it. */
    caller.known &= ~(1U << fde->return_register);
    *registers = caller;
    return true;
}
