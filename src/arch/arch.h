/*
 * What lastlap knows about processors. It needs libc alone, and is async-signal-safe.
 *
 * Each has one file, with a table that describes it on any host, and with the code that runs only
 * on that processor. Registers are numbered as in a dump: by their DWARF numbers, with the program
 * counter and the flags last.
 */
#ifndef LAP_ARCH_ARCH_H
#define LAP_ARCH_ARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Arenas store these numbers, so add to the end. */
#define LAP_PROCESSORS(X) X(X86_64, x86_64) X(AARCH64, aarch64)
#define LAP_PROCESSOR_NAMES "x86-64 and AArch64"

enum lap_arch {
    LAP_ARCH_UNKNOWN,
#define LAP_ARCH_NUMBER(UPPER, lower) LAP_ARCH_##UPPER,
    LAP_PROCESSORS(LAP_ARCH_NUMBER)
};

#define LAP_MAX_REGISTERS 34
#define LAP_MAX_PRSTATUS_WORDS 34
#define LAP_MAX_TRAP_SIZE 4
#define LAP_MAX_MINIDUMP_CONTEXT 1232

struct lap_arch_register {
    char name[8];
    uint8_t prstatus;                /* Its word in NT_PRSTATUS, for cores and ptrace. */
    uint8_t sigcontext;              /* Its word among the registers of a ucontext_t. */
    uint8_t gdb;                     /* Its number in gdb's protocol. */
    const char *gdb_type, *gdb_name; /* NULL: "int64", and the same name. */
    uint8_t perf;                    /* Its bit in perf's sample_regs_user. Not of the flags. */
};

/* Registers that debuggers expect and dumps lack: one, or `count` that lie `stride` bytes apart. */
struct lap_arch_other_register {
    char feature[16], name[12], type[12]; /* As in gdb's target descriptions. */
    uint16_t size, set, offset;           /* The set is a note, such as NT_PRFPREG. */
    uint8_t width;                        /* In the set. 0: the same as size. */
    uint8_t count, stride;
};

/* Holds if the 64-bit word at `offset`, masked, has this value. */
struct lap_arch_word {
    uint64_t offset, mask, value;
};

struct lap_arch_code {
    const char *bytes;
    size_t size;
};

struct lap_arch_info {
    const char *name; /* As a dump and uname spell it. */
    uint16_t elf_machine;

    unsigned register_count; /* 0 for LAP_ARCH_UNKNOWN. */
    const struct lap_arch_register *registers;
    unsigned pc, sp, fp, flags;
    unsigned goroutine; /* Where Go code keeps the address of its goroutine. */

    bool tls_is_below; /* Static TLS lies below the thread pointer, and not above it. */

    /* Calls. */
    uint64_t callee_saved;      /* Bit n: a call preserves register n. */
    bool call_pushes;           /* A call puts the return address on the stack, */
    unsigned link;              /* or else in this register. */
    bool frame_record_is_first; /* The saved fp and return address lie at the bottom of a frame. */
    bool signs_returns; /* Pointer authentication may sign a return address in its unused bits. */
    uint64_t tag_bits;  /* Loads and stores ignore these bits of an address. */
    size_t longest_call;
    bool (*ends_in_call)(const uint8_t *code); /* Given the longest_call bytes before an address. */

    /* Arguments and results. Vector registers have DWARF numbers from first_vector. */
    uint8_t arguments[8], results[2];
    unsigned argument_count, vector_arguments, first_vector, vector_count;
    bool passes_records_by_words; /* As System V does on x86-64, and not as AAPCS64 does. */
    unsigned red_zone;            /* Bytes below the stack pointer that signals leave alone. */

    /* The DWARF number of a register, or part of one, as assembly spells it; -1 if it is none. */
    int (*assembler_register)(const char *name, unsigned *first_bit);
    unsigned got_relocation; /* R_*_GLOB_DAT */
    unsigned tls_header;     /* Between the thread pointer and the TLS; 0 if that lies below it. */

    /* System calls: the instruction, and the registers of the arguments. */
    struct lap_arch_code syscall;
    uint8_t syscall_arguments[6];

    /* Signals. The signal frame begins at the stack pointer with which a handler returns. */
    size_t frame_context;                /* Offset of the ucontext_t in the signal frame. */
    size_t context_registers;            /* Offset of the registers in the ucontext_t. */
    struct lap_arch_word frame_marks[3]; /* True of every signal frame. Unused ones are zero. */
    struct lap_arch_code sigreturn;      /* The code that a handler returns to. */
    bool libc_sets_restorer;             /* That code is libc's, and sa_restorer points to it. */

    /* NT_PRSTATUS. */
    unsigned prstatus_words;
    struct lap_arch_word prstatus_mark; /* Dumps lack it, and a debugger needs it in a core. */
    unsigned syscall_word; /* The system call in progress; its result is register 0. 0: none. */

    /* A minidump's number for the processor, and the layout of a thread's context there. */
    struct {
        uint16_t processor, context_size, flags_offset;
        uint32_t flags; /* Say that the integer and control registers are set. */
        uint16_t offsets[LAP_MAX_REGISTERS]; /* The flags register has 4 bytes, the others 8. */
    } minidump;

    /* Debuggers. */
    const char *gdb_name, *gdb_feature, *lldb_triple;
    const struct lap_arch_other_register *other_registers; /* Ends with an empty name. */
    struct lap_arch_code trap;                             /* A software breakpoint. */
    unsigned trap_advance; /* How far past it the program counter is when it has trapped, */
    int trap_code;         /* and that SIGTRAP's si_code. */

    /* The kernel's name for the counter, if its rate must be measured and it may prove unstable. */
    const char *clocksource;
};

#define LAP_ARCH_DECLARE(UPPER, lower) extern const struct lap_arch_info lap_arch_##lower;
LAP_PROCESSORS(LAP_ARCH_DECLARE)

/* Never NULL: any other number gives the entry of LAP_ARCH_UNKNOWN. */
const struct lap_arch_info *lap_arch_info(enum lap_arch arch);

enum lap_arch lap_arch_named(const char *name);
enum lap_arch lap_arch_of_elf(unsigned machine);

/* The bits of a return address that may hold a signature, if addresses use no more than `used`. */
static inline uint64_t lap_arch_signature_bits(const struct lap_arch_info *arch, uint64_t used)
{
    return arch->signs_returns ? ~(UINT64_MAX >> __builtin_clzll(used | UINT32_MAX)) : 0;
}

static inline uint64_t lap_arch_untag(const struct lap_arch_info *arch, uint64_t address)
{
    return address & ~arch->tag_bits;
}

/* A bit for each register. */
static inline uint64_t lap_arch_all_registers(const struct lap_arch_info *arch)
{
    return (UINT64_C(1) << arch->register_count) - 1;
}

/* For the 12 of x12: `first` plus that number if it is below `count`, and otherwise -1. */
static inline int lap_arch_numbered(const char *digits, int first, int count)
{
    int number = 0, size = 0;

    for (; size < 2 && digits[size] >= '0' && digits[size] <= '9'; size++)
        number = number * 10 + digits[size] - '0';
    return size && !digits[size] && number < count ? first + number : -1;
}

/* The offset of a register in a signal frame. */
static inline size_t lap_arch_signal_slot(const struct lap_arch_info *arch, unsigned number)
{
    return arch->frame_context + arch->context_registers +
           arch->registers[number].sigcontext * sizeof(uint64_t);
}

/* These fill registers[], and return a bit for each register that they set. */
uint64_t lap_arch_from_prstatus(const struct lap_arch_info *arch, const void *words,
                                uint64_t *registers);
uint64_t lap_arch_from_context(const struct lap_arch_info *arch, const void *ucontext,
                               uint64_t *registers);

/* The processor that this is compiled for. Its file defines these functions. */

#define LAP_NATIVE lap_arch_info(LAP_NATIVE_ARCH)

/* Stores the registers that a call preserves, as they will be when it has returned. */
uint64_t lap_native_save_registers(uint64_t *registers);

void lap_call_on_stack(void (*work)(void *), void *argument, void *stack_end);

/* The rate of lap_counter_(); 0 if the processor does not state it. */
uint64_t lap_native_counter_hertz(void);

/* CRC-32C by the processor's own instruction, which may be used only if it has one. */
bool lap_native_has_crc32c(void);
uint32_t lap_native_crc32c(const uint8_t *bytes, size_t size);

/* Defines a hidden function in assembly. */
#define LAP_ASM_FUNCTION(name, body)                                                               \
    __asm__(".pushsection .text\n.balign 16\n.globl " #name "\n.hidden " #name "\n.type " #name    \
            ", %function\n" #name ":\n.cfi_startproc\n" body ".cfi_endproc\n.size " #name          \
            ", . - " #name "\n.popsection\n")

/*
 * Exports a function that calls `before` with its own arguments, and then jumps with them to the
 * function that `before` returns. It leaves no frame, so it can stand in front of vfork().
 */
#define LAP_FRAMELESS_WRAPPER(name, before)                                                        \
    __asm__(".pushsection .text\n.balign 16\n.globl " #name "\n.type " #name ", %function\n" #name \
            ":\n.cfi_startproc\n" LAP_CALL_AND_JUMP(#before) ".cfi_endproc\n.size " #name          \
                                                             ", . - " #name "\n.popsection\n")

/*
 * What the recorder's unwinder must know when it is compiled. LAP_RETURN_SLOT_BITS is the room for
 * a return address's place in a cached rule, and LAP_ENTRY_SP() is the caller's stack pointer.
 */
#if defined(__x86_64__)

#define LAP_NATIVE_ARCH LAP_ARCH_X86_64
#define LAP_CALL_PUSHES true
#define LAP_RETURN_SLOT_BITS 1
/* clang-format off */
#define LAP_CALL_AND_JUMP(before)                                                                  \
    "endbr64\n"                                                                                    \
    ".irp r, rdi, rsi, rdx, rcx, r8, r9, rax\n"                                                    \
    "pushq %\\r\n.cfi_adjust_cfa_offset 8\n"                                                       \
    ".endr\n"                                                                                      \
    "call " before "\nmovq %rax, %r11\n"                                                           \
    ".irp r, rax, r9, r8, rcx, rdx, rsi, rdi\n"                                                    \
    "popq %\\r\n.cfi_adjust_cfa_offset -8\n"                                                       \
    ".endr\n"                                                                                      \
    "jmp *%r11\n"
/* clang-format on */
#define LAP_ENTRY_SP() __builtin_dwarf_cfa()

enum {
    LAP_DWARF_FP = 6,
    LAP_DWARF_SP = 7,
    LAP_DWARF_RETURN = 16,
    LAP_DWARF_COUNT = 17
};

static inline uintptr_t lap_strip_return_address(uintptr_t address)
{
    return address;
}

#elif defined(__aarch64__)

#define LAP_NATIVE_ARCH LAP_ARCH_AARCH64
#define LAP_CALL_PUSHES false
#define LAP_RETURN_SLOT_BITS 13
/* clang-format off */
#define LAP_CALL_AND_JUMP(before)                                                                  \
    "hint #34\n" /* bti c */                                                                       \
    "stp x7, x30, [sp, #-80]!\n.cfi_adjust_cfa_offset 80\n.cfi_offset x30, -72\n"                  \
    "stp x0, x1, [sp, #16]\nstp x2, x3, [sp, #32]\nstp x4, x5, [sp, #48]\nstr x6, [sp, #64]\n"     \
    "bl " before "\nmov x16, x0\n"                                                                 \
    "ldp x0, x1, [sp, #16]\nldp x2, x3, [sp, #32]\nldp x4, x5, [sp, #48]\nldr x6, [sp, #64]\n"     \
    "ldp x7, x30, [sp], #80\n.cfi_adjust_cfa_offset -80\n.cfi_restore x30\n"                       \
    "br x16\n"
/* clang-format on */
#ifdef __clang__ /* Its __builtin_dwarf_cfa() gives the frame record's address instead. */
#define LAP_ENTRY_SP() __builtin_sponentry()
#else
#define LAP_ENTRY_SP() __builtin_dwarf_cfa()
#endif

enum {
    LAP_DWARF_FP = 29,
    LAP_DWARF_RETURN = 30,
    LAP_DWARF_SP = 31,
    LAP_DWARF_COUNT = 32
};

/* Removes a pointer authentication code. xpaclri is a no-op on processors that have none. */
static inline uintptr_t lap_strip_return_address(uintptr_t address)
{
    register uintptr_t link __asm__("x30") = address;

    __asm__("hint #7" : "+r"(link));
    return link;
}

#else
#error "lastlap does not know this processor; docs/architecture.md says how to add one"
#endif

#endif
