#include "arch/signals.h"

#include "arch/arch.h"

#include <elf.h>

#ifdef __aarch64__

/*
 * Unwinders have no column for the interrupted pc beside the link register, so this is an ordinary
 * frame, and they go on through its callers to the kernel's signal frame.
 */
#define HANDLER_CALL(name)                                                                         \
    LAP_ASM_FUNCTION(name, "stp x29, x30, [sp, -16]!\n"                                            \
                           ".cfi_def_cfa_offset 16\n"                                              \
                           ".cfi_offset x29, -16\n"                                                \
                           ".cfi_offset x30, -8\n"                                                 \
                           "mov x29, sp\n"                                                         \
                           "mov x16, x0\n"                                                         \
                           "mov w0, w1\n"                                                          \
                           "mov x1, x2\n"                                                          \
                           "mov x2, x3\n"                                                          \
                           "blr x16\n"                                                             \
                           ".globl " #name "_return\n"                                             \
                           ".hidden " #name "_return\n" #name "_return:\n"                         \
                           "ldp x29, x30, [sp], 16\n"                                              \
                           ".cfi_def_cfa_offset 0\n"                                               \
                           "ret\n")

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
