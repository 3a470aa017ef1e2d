/* What the unwinder knows about each processor and its signal frames. */
#ifndef LAP_RECORD_UNWIND_MACHINE_H
#define LAP_RECORD_UNWIND_MACHINE_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#if defined(__x86_64__)

/* DWARF register numbers. */
enum {
    LAP_DWARF_FP = 6,
    LAP_DWARF_SP = 7,
    LAP_DWARF_RETURN = 16,
    LAP_DWARF_COUNT = 17
};

/* A call pushes the return address, so it is always the frame's first word. */
#define LAP_CALL_PUSHES true
#define LAP_RETURN_SLOT_BITS 1

/* mov $__NR_rt_sigreturn, %rax; syscall */
#define LAP_SIGRETURN_CODE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"

/* Offsets from the stack pointer with which a signal handler returns. */
#define LAP_SIGNAL_PC offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP])

static inline size_t lap_signal_register(unsigned number)
{
    static const uint8_t order[LAP_DWARF_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };

    return offsetof(ucontext_t, uc_mcontext.gregs) + order[number] * sizeof(greg_t);
}

static inline uintptr_t lap_strip_return_address(uintptr_t address)
{
    return address;
}

#elif defined(__aarch64__)

enum {
    LAP_DWARF_FP = 29,
    LAP_DWARF_RETURN = 30,
    LAP_DWARF_SP = 31,
    LAP_DWARF_COUNT = 32
};

#define LAP_CALL_PUSHES false
#define LAP_RETURN_SLOT_BITS 13

/* mov x8, #__NR_rt_sigreturn; svc #0 */
#define LAP_SIGRETURN_CODE "\x68\x11\x80\xd2\x01\x00\x00\xd4"

#define LAP_SIGNAL_PC (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.pc))

static inline size_t lap_signal_register(unsigned number)
{
    /* sp follows x30. */
    return sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t);
}

/* Removes a pointer authentication code. xpaclri is a no-op on processors that have none. */
static inline uintptr_t lap_strip_return_address(uintptr_t address)
{
    register uintptr_t link __asm__("x30") = address;

    __asm__("hint #7" : "+r"(link));
    return link;
}

#else
#error "lastlap runs on x86-64 and AArch64"
#endif

/* One frame's registers, as far as they are known. */
struct lap_unwind_registers {
    uintptr_t pc;
    uintptr_t value[LAP_DWARF_COUNT];
    uint32_t known; /* Bit n: value[n] is right. */
    bool missed;    /* Something asked for a register that is not known. */
};

static inline bool lap_unwind_register(struct lap_unwind_registers *registers, uint64_t number,
                                       uintptr_t *out)
{
    if (number >= LAP_DWARF_COUNT || !(registers->known >> number & 1)) {
        registers->missed = true;
        return false;
    }
    *out = registers->value[number];
    return true;
}

#endif
