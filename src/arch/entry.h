/* A function that is told what its caller has in the registers, as only assembly can tell. */
#ifndef LAP_ARCH_ENTRY_H
#define LAP_ARCH_ENTRY_H

#include "arch/arch.h"

/* clang-format off */
#ifdef __x86_64__

#define LAP_SAVING_BODY(target)                                                                    \
    "endbr64\n"                                                                                    \
    "subq $136, %rsp\n"                                                                            \
    ".cfi_adjust_cfa_offset 136\n"                                                                 \
    "movq %rbx, 3 * 8(%rsp)\n"                                                                     \
    "movq %rbp, 6 * 8(%rsp)\n"                                                                     \
    "leaq 144(%rsp), %rax\n"                                                                       \
    "movq %rax, 7 * 8(%rsp)\n"                                                                     \
    ".irp n, 12, 13, 14, 15\nmovq %r\\n, \\n * 8(%rsp)\n.endr\n"                                   \
    "movq 136(%rsp), %rax\n"                                                                       \
    "movq %rax, 16 * 8(%rsp)\n"                                                                    \
    "movq %rsp, %rcx\n"                                                                            \
    "call " #target "\n"                                                                           \
    "addq $136, %rsp\n"                                                                            \
    ".cfi_adjust_cfa_offset -136\n"                                                                \
    "ret\n"

#else

/* The frame record lies where x0 and x1 would. */
#define LAP_SAVING_BODY(target)                                                                    \
    "hint 34\n"                                                                                    \
    "stp x29, x30, [sp, -256]!\n"                                                                  \
    ".cfi_def_cfa_offset 256\n"                                                                    \
    ".cfi_offset x29, -256\n"                                                                      \
    ".cfi_offset x30, -248\n"                                                                      \
    ".irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30\nstr x\\n, [sp, \\n * 8]\n.endr\n"     \
    "add x3, sp, 256\n"                                                                            \
    "str x3, [sp, 31 * 8]\n"                                                                       \
    "mov x29, sp\n"                                                                                \
    "mov x3, sp\n"                                                                                 \
    "bl " #target "\n"                                                                             \
    "ldp x29, x30, [sp], 256\n"                                                                    \
    ".cfi_def_cfa_offset 0\n"                                                                      \
    ".cfi_restore x29\n"                                                                           \
    ".cfi_restore x30\n"                                                                           \
    "ret\n"

#endif

/*
 * Defines an exported function of three arguments, which calls `target` with a fourth: the registers
 * that a call preserves, the stack pointer and the return address, by their DWARF numbers.
 */
#define LAP_SAVING_FUNCTION(name, target)                                                          \
    __asm__(".pushsection .text\n.balign 16\n.globl " #name "\n.type " #name ", %function\n"       \
            #name ":\n.cfi_startproc\n" LAP_SAVING_BODY(target) ".cfi_endproc\n"                   \
            ".size " #name ", . - " #name "\n.popsection\n")
/* clang-format on */

#endif
