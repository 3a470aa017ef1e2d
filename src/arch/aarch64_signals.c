#include "arch/signals.h"

#include "arch/arch.h"

#include <elf.h>

#ifdef __aarch64__

/*
 * Unwind tables have no column for the interrupted pc beside the link register. Unwinders know a
 * signal frame instead by the code that it returns to, which must have no table. This copy of that
 * code never runs. They look for the table at the address before it, hence the nop.
 */
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".type lap_signal_return, %function\n"
        "lap_signal_return: nop\n"
        ".Lsigreturn: mov x8, 139\n"
        "svc 0\n"
        ".size lap_signal_return, . - lap_signal_return\n"
        ".popsection\n");

/*
 * During the call, the tables say that this frame returns to that code, with the stack pointer at
 * the signal frame, which begins 128 bytes before the context. Without a context they tell the
 * truth. The two addresses are at [sp, 16] and [sp, 24].
 */
/* clang-format off */
#define HANDLER_CALL(name)                                                                         \
    LAP_ASM_FUNCTION(name, "stp x29, x30, [sp, -32]!\n"                                            \
                           ".cfi_def_cfa_offset 32\n"                                              \
                           ".cfi_offset x29, -32\n"                                                \
                           ".cfi_offset x30, -24\n"                                                \
                           "mov x29, sp\n"                                                         \
                           "sub x9, x3, 128\n"                                                     \
                           "add x10, sp, 32\n"                                                     \
                           "adr x11, .Lsigreturn\n"                                                \
                           "cmp x3, 0\n"                                                           \
                           "csel x9, x9, x10, ne\n"                                                \
                           "csel x11, x11, x30, ne\n"                                              \
                           "stp x9, x11, [sp, 16]\n"                                               \
                           ".cfi_escape 0x0f, 3, 0x8f, 16, 0x06\n" /* CFA = [sp, 16] */            \
                           ".cfi_escape 0x10, 29, 2, 0x8f, 0\n"    /* x29 is at [sp] */            \
                           ".cfi_escape 0x10, 30, 2, 0x8f, 24\n"   /* x30 is at [sp, 24] */        \
                           "mov x16, x0\n"                                                         \
                           "mov w0, w1\n"                                                          \
                           "mov x1, x2\n"                                                          \
                           "mov x2, x3\n"                                                          \
                           "blr x16\n"                                                             \
                           ".globl " #name "_return\n"                                             \
                           ".hidden " #name "_return\n"                                            \
                           #name "_return:\n"                                                      \
                           "ldp x29, x30, [sp], 32\n"                                              \
                           ".cfi_def_cfa sp, 0\n"                                                  \
                           ".cfi_restore x29\n"                                                    \
                           ".cfi_restore x30\n"                                                    \
                           "ret\n")
/* clang-format on */

HANDLER_CALL(lap_native_call_handler);
HANDLER_CALL(lap_native_call_fault_handler);

void lap_native_move_context(ucontext_t *context, ptrdiff_t distance)
{
    /* Records follow the registers. The kernel's extra_context points to those that did not fit. */
    const uint32_t extra_magic = 0x45585401;
    struct __attribute__((may_alias)) record {
        uint32_t magic, size;
        uint64_t data;
    } *record = (void *)context->uc_mcontext.__reserved;

    for (; record->magic && record->size; record = (void *)((char *)record + record->size))
        if (record->magic == extra_magic)
            record->data += (uint64_t)distance;
}

uint64_t lap_native_thread_pointer(void)
{
    uint64_t pointer;

    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer;
}

bool lap_native_is_symbol_slot(uint32_t relocation)
{
    return relocation == R_AARCH64_JUMP_SLOT || relocation == R_AARCH64_GLOB_DAT;
}

#endif
