#include "arch/signals.h"

#include "arch/arch.h"

#include <elf.h>

#ifdef __x86_64__

/*
 * DWARF for the address of a register's word in the ucontext_t whose address is on top of the
 * stack: DW_OP_breg7 0, DW_OP_deref, DW_OP_plus_uconst with two bytes.
 */
#define SLOT(word)                                                                                 \
    "0x77, 0, 0x06, 0x23, (40 + 8 * " #word ") % 128 + 128, (40 + 8 * " #word ") / 128"
#define SAVED(number, word) ".cfi_escape 0x10, " #number ", 6, " SLOT(word) "\n"

/* clang-format off */
#define CALLER_IS_CONTEXT                                                                          \
    ".cfi_escape 0x0f, 7, " SLOT(15) ", 0x06\n"                                                    \
    SAVED(0, 13) SAVED(1, 12) SAVED(2, 14) SAVED(3, 11) SAVED(4, 9) SAVED(5, 8) SAVED(6, 10)       \
    SAVED(7, 15) SAVED(8, 0) SAVED(9, 1) SAVED(10, 2) SAVED(11, 3) SAVED(12, 4) SAVED(13, 5)       \
    SAVED(14, 6) SAVED(15, 7) SAVED(16, 16)

#define HANDLER_CALL(name)                                                                         \
    LAP_ASM_FUNCTION(name, ".cfi_signal_frame\n"                                                   \
                           ".cfi_remember_state\n"                                                 \
                           "pushq %rcx\n"                                                          \
                           CALLER_IS_CONTEXT                                                       \
                           "movq %rdi, %r11\n"                                                     \
                           "movl %esi, %edi\n"                                                     \
                           "movq %rdx, %rsi\n"                                                     \
                           "movq %rcx, %rdx\n"                                                     \
                           "xorl %eax, %eax\n"                                                     \
                           "call *%r11\n"                                                          \
                           ".globl " #name "_return\n"                                             \
                           ".hidden " #name "_return\n"                                            \
                           #name "_return:\n"                                                      \
                           "popq %rcx\n"                                                           \
                           ".cfi_restore_state\n"                                                  \
                           "ret\n")
/* clang-format on */

HANDLER_CALL(lap_native_call_handler);
HANDLER_CALL(lap_native_call_fault_handler);

void lap_native_move_context(ucontext_t *context, ptrdiff_t distance)
{
    if (context->uc_mcontext.fpregs)
        context->uc_mcontext.fpregs = (void *)((char *)context->uc_mcontext.fpregs + distance);
}

uint64_t lap_native_thread_pointer(void)
{
    uint64_t pointer;

    __asm__("movq %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

bool lap_native_is_symbol_slot(uint32_t relocation)
{
    return relocation == R_X86_64_JUMP_SLOT || relocation == R_X86_64_GLOB_DAT;
}

#endif
