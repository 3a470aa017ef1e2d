/* All that a dump needs to know of the processor: registers, and changing stacks. */
#include "record/crash.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

_Static_assert(offsetof(struct lap_dump_thread, known) == 24 &&
                   offsetof(struct lap_dump_thread, registers) == 32,
               "lap_save_registers() knows these offsets");

#define FUNCTION(name, body)                                                                       \
    __asm__(".pushsection .text\n.balign 16\n.globl " #name "\n.hidden " #name "\n.type " #name    \
            ", %function\n" #name ":\n.cfi_startproc\n" body ".cfi_endproc\n.size " #name          \
            ", . - " #name "\n.popsection\n")

#ifdef __x86_64__

/* The registers that a call preserves, as they will be when this one has returned. */
FUNCTION(lap_save_registers, "movq %rbx, 32 + 3 * 8(%rdi)\n"
                             "movq %rbp, 32 + 6 * 8(%rdi)\n"
                             "leaq 8(%rsp), %rax\n"
                             "movq %rax, 32 + 7 * 8(%rdi)\n"
                             "movq %r12, 32 + 12 * 8(%rdi)\n"
                             "movq %r13, 32 + 13 * 8(%rdi)\n"
                             "movq %r14, 32 + 14 * 8(%rdi)\n"
                             "movq %r15, 32 + 15 * 8(%rdi)\n"
                             "movq (%rsp), %rax\n"
                             "movq %rax, 32 + 16 * 8(%rdi)\n"
                             "movq $0x1f0c8, 24(%rdi)\n"
                             "ret\n");

FUNCTION(lap_call_on_stack, "pushq %rbp\n"
                            ".cfi_def_cfa_offset 16\n"
                            ".cfi_offset %rbp, -16\n"
                            "movq %rsp, %rbp\n"
                            ".cfi_def_cfa_register %rbp\n"
                            "movq %rdx, %rsp\n"
                            "movq %rdi, %rax\n"
                            "movq %rsi, %rdi\n"
                            "call *%rax\n"
                            "leave\n"
                            ".cfi_def_cfa %rsp, 8\n"
                            "ret\n");

static void copy_registers(struct lap_dump_thread *thread, const ucontext_t *context)
{
    static const uint8_t order[LAP_X86_64_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_EFL,
    };

    for (size_t i = 0; i < LAP_X86_64_REGISTERS; i++)
        thread->registers[i] = (uint64_t)context->uc_mcontext.gregs[order[i]];
    thread->known = (UINT64_C(1) << LAP_X86_64_REGISTERS) - 1;
}

#else

FUNCTION(lap_save_registers, "stp x19, x20, [x0, 32 + 19 * 8]\n"
                             "stp x21, x22, [x0, 32 + 21 * 8]\n"
                             "stp x23, x24, [x0, 32 + 23 * 8]\n"
                             "stp x25, x26, [x0, 32 + 25 * 8]\n"
                             "stp x27, x28, [x0, 32 + 27 * 8]\n"
                             "stp x29, x30, [x0, 32 + 29 * 8]\n"
                             "mov x1, sp\n"
                             "stp x1, x30, [x0, 32 + 31 * 8]\n"
                             "mov x1, 0x1fff80000\n"
                             "str x1, [x0, 24]\n"
                             "ret\n");

FUNCTION(lap_call_on_stack, "stp x29, x30, [sp, -16]!\n"
                            ".cfi_def_cfa_offset 16\n"
                            ".cfi_offset x29, -16\n"
                            ".cfi_offset x30, -8\n"
                            "mov x29, sp\n"
                            ".cfi_def_cfa_register x29\n"
                            "mov sp, x2\n"
                            "mov x2, x0\n"
                            "mov x0, x1\n"
                            "blr x2\n"
                            "mov sp, x29\n"
                            "ldp x29, x30, [sp], 16\n"
                            ".cfi_def_cfa sp, 0\n"
                            "ret\n");

static void copy_registers(struct lap_dump_thread *thread, const ucontext_t *context)
{
    memcpy(thread->registers, context->uc_mcontext.regs, sizeof context->uc_mcontext.regs);
    thread->registers[LAP_AARCH64_SP] = context->uc_mcontext.sp;
    thread->registers[LAP_AARCH64_PC] = context->uc_mcontext.pc;
    thread->registers[LAP_AARCH64_PC + 1] = context->uc_mcontext.pstate;
    thread->known = (UINT64_C(1) << LAP_AARCH64_REGISTERS) - 1;
}

#endif

void lap_thread_from_context(struct lap_dump_thread *thread, const ucontext_t *context)
{
    *thread = (struct lap_dump_thread){.tid = lap_gettid()};
    prctl(PR_GET_NAME, thread->comm);
    if (context)
        copy_registers(thread, context);
}

struct lap_dump_cause lap_cause_of(const struct lap_signal *signal)
{
    struct lap_dump_cause cause = {.kind = "signal", .tid = lap_gettid(), .signal = signal->number};

    if (!signal->info)
        return cause;
    cause.code = signal->info->si_code;
    if (cause.code > 0)
        cause.address = (uintptr_t)signal->info->si_addr;
    else
        cause.sender = signal->info->si_pid;
    return cause;
}

bool lap_call_on_new_stack(void (*work)(void *), void *argument)
{
    char *stack = lap_map_private(LAP_DUMP_STACK);

    if (!stack)
        return false;
    lap_call_on_stack(work, argument, stack + LAP_DUMP_STACK);
    munmap(stack, LAP_DUMP_STACK);
    return true;
}
