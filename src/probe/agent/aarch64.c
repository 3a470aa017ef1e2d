/*
 * The agent on AArch64. Generated code pushes x0 and lr, and calls a stub with the hook in x0.
 *
 * The stub tells unwinders that it was called from the hooked instruction itself. That address goes
 * in the column of x15, since the hooked function may still have its own return address in lr.
 */
#include "probe/agent/native.h"

#include <sys/auxv.h>

const uintptr_t lap_native_reach = 128 << 20;

__attribute__((used)) static uint64_t has_sve;

void lap_native_prepare(void)
{
    const unsigned long sve = 1 << 22;

    has_sve = getauxval(AT_HWCAP) & sve;
}

bool lap_native_has_shadow_stack(void)
{
    register uint64_t missing __asm__("x16") = 1;

    __asm__ volatile("hint #40" : "+r"(missing)); /* chkfeat clears the bit if there is one. */
    return !missing;
}

/* clang-format off */

/* The return address is at [x0, 8]: DW_CFA_expression, x15, DW_OP_breg0 8. */
#define AS_CALLED                                                                                  \
    ".cfi_return_column 15\n" ".cfi_def_cfa_offset 16\n" ".cfi_offset 30, -8\n"                    \
    ".cfi_escape 0x10, 15, 2, 0x70, 8\n"                                                           \
    "hint #34\n" /* bti c */

#define PAIR(op, a, b) #op " x" #a ", x" #b ", [sp, #" #a " * 8]\n"
#define SCRATCH(op)                                                                                \
    PAIR(op, 1, 2) PAIR(op, 3, 4) PAIR(op, 5, 6) PAIR(op, 7, 8) PAIR(op, 9, 10) PAIR(op, 11, 12)   \
    PAIR(op, 13, 14) PAIR(op, 15, 16) PAIR(op, 17, 18)

/* Its frame: the 32 registers, the way back, the flags, and the hook's return address. */
LAP_ASM_FUNCTION(lap_native_hook_stub,
    AS_CALLED
    "sub sp, sp, #288\n"
    ".cfi_def_cfa_offset 304\n"
    SCRATCH(stp)
    PAIR(stp, 19, 20) PAIR(stp, 21, 22) PAIR(stp, 23, 24) PAIR(stp, 25, 26) PAIR(stp, 27, 28)
    "mrs x1, nzcv\n"
    "stp x30, x1, [sp, #256]\n"
    "ldr x1, [x0, #8]\n"
    "str x1, [sp, #272]\n"
    ".cfi_offset 15, -32\n"
    "ldp x1, x2, [sp, #288]\n"
    "add x3, sp, #304\n"
    "str x1, [sp]\n"
    "stp x29, x2, [sp, #29 * 8]\n"
    "str x3, [sp, #31 * 8]\n"
    "adrp x1, :gottprel:lap_inside_\n"
    "ldr x1, [x1, #:gottprel_lo12:lap_inside_]\n"
    "mrs x2, tpidr_el0\n"
    "ldr w1, [x2, x1]\n"
    "cbnz w1, 1f\n"
    "mov x1, sp\n"
    "ldr x2, [x0, #16]\n"
    "blr x2\n"
    "1: ldp x30, x1, [sp, #256]\n"
    "msr nzcv, x1\n"
    SCRATCH(ldp)
    "ldr x0, [sp, #272]\n"
    ".cfi_register 15, 0\n"
    "add sp, sp, #288\n"
    ".cfi_def_cfa_offset 16\n"
    "ret\n");

LAP_ASM_FUNCTION(lap_native_idle_stub, AS_CALLED "ret\n");
LAP_ASM_FUNCTION(lap_native_call_entry_stub, AS_CALLED "b lap_native_hook_stub\n");
LAP_ASM_FUNCTION(lap_native_call_exit_stub, AS_CALLED "b lap_native_hook_stub\n");

#define FOR_16(line) ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n" line ".endr\n"
#define FOR_32(line)                                                                               \
    FOR_16(line)                                                                                   \
    ".irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n" line ".endr\n"

/* Writing a q register, or any system call, would clear the rest of its SVE register. */
LAP_ASM_FUNCTION(lap_native_keep_vectors,
    ".arch_extension sve\n"
    "stp x29, x30, [sp, #-32]!\n"
    ".cfi_def_cfa_offset 32\n" ".cfi_offset 29, -32\n" ".cfi_offset 30, -24\n"
    "mov x29, sp\n"
    ".cfi_def_cfa_register 29\n"
    "mrs x2, fpsr\n"
    "str x2, [x29, #16]\n"
    "mov x2, x0\n"
    "mov x0, x1\n"
    "adrp x3, has_sve\n"
    "ldr x3, [x3, #:lo12:has_sve]\n"
    "cbnz x3, 1f\n"
    "sub sp, sp, #512\n"
    FOR_32("str q\\n, [sp, #\\n * 16]\n")
    "blr x2\n"
    FOR_32("ldr q\\n, [sp, #\\n * 16]\n")
    "b 2f\n"
    "1: addvl sp, sp, #-32\n"
    FOR_32("str z\\n, [sp, #\\n, mul vl]\n")
    "addvl sp, sp, #-3\n"
    FOR_16("str p\\n, [sp, #\\n, mul vl]\n")
    "rdffr p0.b\n"
    "str p0, [sp, #16, mul vl]\n"
    "blr x2\n"
    "ldr p0, [sp, #16, mul vl]\n"
    "wrffr p0.b\n"
    FOR_16("ldr p\\n, [sp, #\\n, mul vl]\n")
    "addvl sp, sp, #3\n"
    FOR_32("ldr z\\n, [sp, #\\n, mul vl]\n")
    "2: ldr x2, [x29, #16]\n"
    "msr fpsr, x2\n"
    "mov sp, x29\n"
    "ldp x29, x30, [sp], #32\n"
    ".cfi_def_cfa sp, 0\n" ".cfi_restore 29\n" ".cfi_restore 30\n"
    "ret\n");

/* clang-format on */
