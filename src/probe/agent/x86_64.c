/*
 * The agent on x86-64. Generated code calls a stub with the hook in %rdi, and this stack:
 *
 *     the return address | %rdi | the red zone, 128 bytes | where %rsp was
 *
 * The stubs tell unwinders that they were called from the hooked instruction itself. They restore
 * the flags with sahf, since popf takes as long as all the rest.
 */
#include "probe/agent/calls.h"
#include "probe/agent/native.h"

#include <cpuid.h>

/* Half of a jump's, so that any two plans of a module are in reach of each other. */
const uintptr_t lap_native_reach = 1 << 30;

/* Of xsave. The mask is 0 where there is only fxsave. */
__attribute__((used)) static uint32_t vector_mask;
__attribute__((used)) static uint64_t vector_size;

void lap_native_prepare(void)
{
    /* x87, SSE, AVX, AVX-512 and APX. Not AMX, which libc does not touch. */
    const uint32_t wanted = 0x800e7;
    uint32_t size = 576, mask = 0, a, b, c, d;

    if (vector_size)
        return;
    __cpuid(1, a, b, c, d);
    if (c & bit_OSXSAVE)
        __asm__("xgetbv" : "=a"(mask), "=d"(d) : "c"(0));
    mask &= wanted;
    for (unsigned part = 2; mask >> part; part++) {
        if (mask >> part & 1) {
            __cpuid_count(0xd, part, a, b, c, d);
            size = a + b > size ? a + b : size;
        }
    }
    vector_mask = mask;
    vector_size = size;
}

bool lap_native_has_shadow_stack(void)
{
    uint64_t pointer = 0;

    __asm__ volatile("rdsspq %0" : "+r"(pointer)); /* Without one, this is a nop. */
    return pointer;
}

/* clang-format off */

/* The return address is at 8(%rdi): DW_CFA_expression, %rip, DW_OP_breg5 8. */
#define AS_CALLED ".cfi_def_cfa_offset 144\n" ".cfi_escape 0x10, 16, 2, 0x75, 8\n"

#define PUSH(operand) "pushq " operand "\n" ".cfi_adjust_cfa_offset 8\n"
#define POP(operand) "popq " operand "\n" ".cfi_adjust_cfa_offset -8\n"
#define SKIP(bytes) "leaq " #bytes "(%rsp), %rsp\n" ".cfi_adjust_cfa_offset -(" #bytes ")\n"

/* These store and fetch a register at its DWARF number. */
#define SAVE(name, number) "movq %" #name ", " #number " * 8(%rsp)\n"
#define LOAD(name, number) "movq " #number " * 8(%rsp), %" #name "\n"
#define SCRATCH(X) X(rdx, 1) X(rcx, 2) X(rsi, 4) X(r8, 8) X(r9, 9) X(r10, 10) X(r11, 11)

LAP_ASM_FUNCTION(lap_native_hook_stub,
    AS_CALLED
    PUSH("8(%rdi)")
    ".cfi_offset %rip, -152\n"
    "pushfq\n" ".cfi_adjust_cfa_offset 8\n"
    SKIP(-128)
    SAVE(rax, 0) SAVE(rbx, 3) SAVE(rbp, 6) SCRATCH(SAVE)
    SAVE(r12, 12) SAVE(r13, 13) SAVE(r14, 14) SAVE(r15, 15)
    ".cfi_rel_offset %rbx, 3 * 8\n"
    "movq 152(%rsp), %rax\n" SAVE(rax, 5)
    "leaq 288(%rsp), %rax\n" SAVE(rax, 7)
    "movq lap_inside_@gottpoff(%rip), %rax\n"
    "cmpl $0, %fs:(%rax)\n"
    "jne 2f\n"
    "testb $4, 129(%rsp)\n" /* The direction flag, which C needs clear. */
    "jz 1f\n"
    "cld\n"
    "1: movq %rsp, %rbx\n"
    ".cfi_def_cfa_register %rbx\n"
    "movq %rsp, %rsi\n"
    "andq $-16, %rsp\n"
    "call *16(%rdi)\n"
    "movq %rbx, %rsp\n"
    ".cfi_def_cfa_register %rsp\n"
    LOAD(rbx, 3) SCRATCH(LOAD)
    "testb $4, 129(%rsp)\n"
    "jz 2f\n"
    "std\n"
    "2: movzwl 128(%rsp), %eax\n"
    "xchgb %al, %ah\n"
    "andb $8, %al\n"   /* The overflow flag, */
    "addb $120, %al\n" /* which this sets again. */
    "sahf\n"
    LOAD(rax, 0)
    ".cfi_restore %rbx\n"
    SKIP(144) /* What is just below %rsp is still safe from signals. */
    "ret\n");

LAP_ASM_FUNCTION(lap_native_idle_stub, AS_CALLED "ret\n");

/* These save only the few registers that `attempt` uses. */
#define CALL_STUB(name, attempt)                                                                   \
    __attribute__((used, no_caller_saved_registers)) static bool name##_attempt(                   \
        const struct lap_hook *hook)                                                               \
    {                                                                                              \
        return attempt(hook, (uintptr_t)__builtin_dwarf_cfa() + 168);                              \
    }                                                                                              \
    LAP_ASM_FUNCTION(name,                                                                         \
        AS_CALLED                                                                                  \
        PUSH("8(%rdi)")                                                                            \
        ".cfi_offset %rip, -152\n"                                                                 \
        PUSH("%rax")                                                                               \
        "lahf\n" "seto %al\n"                                                                      \
        PUSH("%rax")                                                                               \
        "call " #name "_attempt\n"                                                                 \
        "testb %al, %al\n"                                                                         \
        POP("%rax")                                                                                \
        ".cfi_remember_state\n"                                                                    \
        "jz 1f\n"                                                                                  \
        "addb $127, %al\n" "sahf\n"                                                                \
        POP("%rax") SKIP(8)                                                                        \
        "ret\n"                                                                                    \
        ".cfi_restore_state\n"                                                                     \
        "1: addb $127, %al\n" "sahf\n"                                                             \
        POP("%rax") SKIP(8)                                                                        \
        "jmp lap_native_hook_stub\n")

/* clang-format on */

CALL_STUB(lap_native_call_entry_stub, lap_call_try_entry);
CALL_STUB(lap_native_call_exit_stub, lap_call_try_exit);

LAP_ASM_FUNCTION(lap_native_keep_vectors,
                 "pushq %rbp\n"
                 ".cfi_def_cfa_offset 16\n"
                 ".cfi_offset %rbp, -16\n"
                 "movq %rsp, %rbp\n"
                 ".cfi_def_cfa_register %rbp\n"
                 "subq vector_size(%rip), %rsp\n"
                 "andq $-64, %rsp\n"
                 "movq %rdi, %rcx\n"
                 "movq %rsi, %rdi\n"
                 "xorl %edx, %edx\n"
                 "movl vector_mask(%rip), %eax\n"
                 "testl %eax, %eax\n"
                 "jz 1f\n"
                 ".irp word, 0, 1, 2, 3, 4, 5, 6, 7\n" /* xrstor checks all of the header. */
                 "movq %rdx, 512 + \\word * 8(%rsp)\n"
                 ".endr\n"
                 "xsave64 (%rsp)\n"
                 "call *%rcx\n"
                 "xorl %edx, %edx\n"
                 "movl vector_mask(%rip), %eax\n"
                 "xrstor64 (%rsp)\n"
                 "jmp 2f\n"
                 "1: fxsave64 (%rsp)\n"
                 "call *%rcx\n"
                 "fxrstor64 (%rsp)\n"
                 "2: leave\n"
                 ".cfi_def_cfa %rsp, 8\n"
                 "ret\n");
