/* DWARF call frame information: from a function's record to the registers of its caller. */
#ifndef LAP_RECORD_UNWIND_CFI_H
#define LAP_RECORD_UNWIND_CFI_H

#include "record/unwind/eh_frame.h"
#include "record/unwind/machine.h"
#include "record/unwind/stack.h"

/* Where a register of the caller is. The CFA is the stack pointer before the call. */
enum lap_cfi_place {
    LAP_CFI_UNCHANGED,
    LAP_CFI_UNDEFINED,
    LAP_CFI_AT_OFFSET, /* The operand is added to the CFA. */
    LAP_CFI_IS_OFFSET,
    LAP_CFI_IN_REGISTER,
    LAP_CFI_AT_EXPRESSION, /* The operand is the distance from the record's program to it. */
    LAP_CFI_IS_EXPRESSION,
};

/* The rules that hold at one address. Kept small, since a signal stack has to hold several. */
struct lap_cfi_row {
    int32_t operand[LAP_DWARF_COUNT];
    uint8_t place[LAP_DWARF_COUNT];
    int32_t cfa_offset;
    int32_t cfa_expression; /* Replaces the register and offset unless it is 0. */
    uint32_t cfa_register;
};

bool lap_cfi_row_at(const struct lap_fde *fde, uintptr_t address, struct lap_cfi_row *out);

/* Replaces the registers with the caller's. False if there is none, or it cannot be found. */
bool lap_cfi_step(const struct lap_fde *fde, const struct lap_cfi_row *row,
                  struct lap_stack_window *stack, struct lap_unwind_registers *registers);

/* Evaluates a DWARF expression, with *cfa on its stack unless that is NULL. */
bool lap_cfi_evaluate(struct lap_cursor code, const uintptr_t *cfa, struct lap_stack_window *stack,
                      struct lap_unwind_registers *registers, uintptr_t *out);

#endif
