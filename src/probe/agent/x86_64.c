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

/*
 * What calls.c does for a call that is in no chain of tail calls and is not sampled: lap_open_() and
 * lap_commit_(), in four registers. The compiler's version needs nine, and takes a sixth longer.
 */
#define CALL_STUB(name, site, count_down)                                                          \
    LAP_ASM_FUNCTION(name,                                                                         \
        AS_CALLED                                                                                  \
        PUSH("%rax") PUSH("%rcx") PUSH("%rdx") PUSH("%rsi")                                        \
        "lahf\n" "seto %al\n" PUSH("%rax")                                                         \
        "movq lap_inside_@gottpoff(%rip), %rax\n"                                                  \
        "cmpl $0, %fs:(%rax)\n"                                                                    \
        "jne 5f\n"                                                                                 \
        "movq 24(%rdi), %rcx\n"                       /* The function. */                          \
        "cmpb $0, 80(%rcx)\n"                         /* Is it ever tail called? */                \
        "jne 3f\n"                                                                                 \
        "1:" count_down                                                                            \
        "movq " #site "(%rcx), %rax\n"                                                             \
        "movl (%rax), %eax\n"                         /* The site's word, */                       \
        "movzwl " #site " + 12(%rcx), %ecx\n"         /* and its id. */                            \
        "movq lap_thread_writer_@gottpoff(%rip), %rsi\n"                                           \
        "movq %fs:(%rsi), %rsi\n"                                                                  \
        "testl %eax, 4(%rsi)\n"                       /* It is inline, and the writer is idle. */  \
        "jns 6f\n"                                                                                 \
        "movq %rsp, (%rsi)\n"                         /* Lock. */                                  \
        "rdtsc\n"                                                                                  \
        "subl 24(%rsi), %eax\n"                                                                    \
        "sbbl 28(%rsi), %edx\n"                                                                    \
        "jnz 4f\n"                                                                                 \
        "shlq $32, %rax\n"                                                                         \
        "shll $16, %ecx\n"                                                                         \
        "leaq 16(%rax, %rcx), %rax\n"                 /* The header: ticks, id and size. */        \
        "movq 8(%rsi), %rcx\n"                                                                     \
        "movl (%rcx), %edx\n"                                                                      \
        "addq $16, %rdx\n"                                                                         \
        "cmpq 16(%rsi), %rdx\n"                                                                    \
        "ja 4f\n"                                                                                  \
        "movq %rax, -16(%rcx, %rdx)\n"                                                             \
        "leaq 184(%rsp), %rax\n"                                                                   \
        "movq %rax, -8(%rcx, %rdx)\n"                 /* The frame. */                             \
        "movl %edx, (%rcx)\n"                         /* Publish, */                               \
        "movl $0x80000000, 4(%rsi)\n"                 /* and unlock. */                            \
        "2: .cfi_remember_state\n"                                                                 \
        RESTORE                                                                                    \
        "ret\n"                                                                                    \
        ".cfi_restore_state\n"                                                                     \
        "3: leaq 184(%rsp), %rdx\n"                   /* lap_tail_chain_at() */                    \
        "movq %rdx, %rax\n"                                                                        \
        "shrq $4, %rax\n"                                                                          \
        "imull $0x9e3779b1, %eax, %eax\n"                                                          \
        "shrl $22, %eax\n"                                                                         \
        "shll $6, %eax\n"                                                                          \
        "leaq lap_tail_chains(%rip), %rsi\n"                                                       \
        "cmpq %rdx, (%rsi, %rax)\n"                                                                \
        "jne 1b\n"                                                                                 \
        "jmp 5f\n"                                                                                 \
        "6: testl %eax, %eax\n"                       /* Is it off? */                             \
        "jz 2b\n"                                                                                  \
        "jmp 5f\n"                                                                                 \
        "4: movl $0x80000000, 4(%rsi)\n"                                                           \
        "5:" RESTORE                                                                               \
        "jmp lap_native_hook_stub\n")

#define RESTORE                                                                                    \
    POP("%rax") "addb $127, %al\n" "sahf\n" POP("%rsi") POP("%rdx") POP("%rcx") POP("%rax")

CALL_STUB(lap_native_call_entry_stub, 0,
          "movq lap_calls_to_sample@gottpoff(%rip), %rax\n" "decl %fs:(%rax)\n" "jle 5f\n");
CALL_STUB(lap_native_call_exit_stub, 40, "\n");

/* clang-format on */

#define IS_AT(type, member, offset)                                                                \
    _Static_assert(offsetof(struct type, member) == (offset), #member)
IS_AT(lap_hook, state, 24);
IS_AT(lap_traced_function, end, 40);
IS_AT(lap_traced_function, is_tail_called, 80);
IS_AT(lap_site_, library_use, 12);
IS_AT(lap_writer_, published, 8);
IS_AT(lap_writer_, limit, 16);
IS_AT(lap_writer_, base, 24);
_Static_assert(LAP_IDLE_ == 0x80000000, "the protocol of CALL_STUB");
_Static_assert(LAP_TAIL_CHAIN_BITS == 10 && sizeof(struct lap_tail_chain) == 64, "its hash table");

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
