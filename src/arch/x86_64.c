/* x86-64. Layouts are written out, because a dump may be read on a machine of another kind. */
#include "arch/arch.h"

#include "base/macros.h"

#include <elf.h>
#include <signal.h>
#include <string.h>

enum {
    CONTEXT_REGISTERS = 40,
    USER_CODE_SEGMENT = 0x33, /* That of 64-bit code. */
};

static const struct lap_arch_register registers[] = {
    /* name, prstatus, sigcontext, gdb */
    {"rax", 10, 13, 0, .perf = 0},
    {"rdx", 12, 12, 3, .perf = 3},
    {"rcx", 11, 14, 2, .perf = 2},
    {"rbx", 5, 11, 1, .perf = 1},
    {"rsi", 13, 9, 4, .perf = 4},
    {"rdi", 14, 8, 5, .perf = 5},
    {"rbp", 4, 10, 6, "data_ptr", .perf = 6},
    {"rsp", 19, 15, 7, "data_ptr", .perf = 7},
    {"r8", 9, 0, 8, .perf = 16},
    {"r9", 8, 1, 9, .perf = 17},
    {"r10", 7, 2, 10, .perf = 18},
    {"r11", 6, 3, 11, .perf = 19},
    {"r12", 3, 4, 12, .perf = 20},
    {"r13", 2, 5, 13, .perf = 21},
    {"r14", 1, 6, 14, .perf = 22},
    {"r15", 0, 7, 15, .perf = 23},
    {"rip", 16, 16, 16, "code_ptr", .perf = 8},
    {"eflags", 18, 17, 17, "int32"},
};

/*
 * Offsets are those of struct user_regs_struct and of the FXSAVE area. gdb refuses a feature that
 * lacks a register, and knows of shared libraries only if "linux" is there.
 */
static const struct lap_arch_other_register other_registers[] = {
    {"i386.core", "cs", "int32", 4, NT_PRSTATUS, 136},
    {"i386.core", "ss", "int32", 4, NT_PRSTATUS, 160},
    {"i386.core", "ds", "int32", 4, NT_PRSTATUS, 184},
    {"i386.core", "es", "int32", 4, NT_PRSTATUS, 192},
    {"i386.core", "fs", "int32", 4, NT_PRSTATUS, 200},
    {"i386.core", "gs", "int32", 4, NT_PRSTATUS, 208},
    {"i386.core", "st", "i387_ext", 10, NT_PRFPREG, 32, .count = 8, .stride = 16},
    {"i386.core", "fctrl", "int", 4, NT_PRFPREG, 0, .width = 2},
    {"i386.core", "fstat", "int", 4, NT_PRFPREG, 2, .width = 2},
    {"i386.core", "ftag", "int", 4, NT_PRFPREG, 4, .width = 2},
    {"i386.core", "fiseg", "int", 4, NT_PRFPREG, 12},
    {"i386.core", "fioff", "int", 4, NT_PRFPREG, 8},
    {"i386.core", "foseg", "int", 4, NT_PRFPREG, 20},
    {"i386.core", "fooff", "int", 4, NT_PRFPREG, 16},
    {"i386.core", "fop", "int", 4, NT_PRFPREG, 6, .width = 2},
    {"i386.sse", "xmm", "vec128", 16, NT_PRFPREG, 160, .count = 16, .stride = 16},
    {"i386.sse", "mxcsr", "int", 4, NT_PRFPREG, 24},
    {"i386.linux", "orig_rax", "int64", 8, NT_PRSTATUS, 120},
    {"i386.segments", "fs_base", "int64", 8, NT_PRSTATUS, 168},
    {"i386.segments", "gs_base", "int64", 8, NT_PRSTATUS, 176},
    {.name = ""},
};

/* A direct call is e8 and four bytes. An indirect one is ff /2, of two to seven bytes. */
static bool ends_in_call(const uint8_t *code)
{
    if (code[2] == 0xe8)
        return true;
    for (unsigned length = 2; length <= 7; length++) {
        const uint8_t *start = code + 7 - length;
        unsigned mode = start[1] >> 6, base = start[1] & 7;
        unsigned index = mode != 3 && base == 4;
        bool absolute = mode == 0 && (base == 5 || (index && length > 2 && (start[2] & 7) == 5));
        unsigned displacement = mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0;

        if (start[0] == 0xff && (start[1] >> 3 & 7) == 2 && 2 + index + displacement == length)
            return true;
    }
    return false;
}

/* rax is also eax, ax, al and ah; rsi is esi, si and sil; r8 is r8d, r8w and r8b. */
static int assembler_register(const char *name, unsigned *first_bit)
{
    if (strncmp(name, "xmm", 3) == 0)
        return lap_arch_numbered(name + 3, 17, 16);
    for (int number = 0; number < 16; number++) {
        const char *whole = registers[number].name, *word = whole + 1;
        size_t size = strlen(whole);

        if (strncmp(name, whole, size) == 0 &&
            (!name[size] || (number >= 8 && strchr("dwb", name[size]) && !name[size + 1])))
            return number;
        if (number >= 8)
            continue;
        if (strcmp(name + (*name == 'e'), word) == 0 ||
            (strncmp(name, word, 2) == 0 && strcmp(name + 2, "l") == 0))
            return number;
        if (number < 4 && *name == *word && (name[1] == 'l' || name[1] == 'h') && !name[2]) {
            *first_bit = name[1] == 'h' ? 8 : 0;
            return number;
        }
    }
    return -1;
}

const struct lap_arch_info lap_arch_x86_64 = {
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .register_count = LAP_COUNT(registers),
    .registers = registers,
    .pc = 16,
    .sp = 7,
    .fp = 6,
    .flags = 17,
    .goroutine = 14,

    .callee_saved = 0xf048, /* rbx, rbp, r12 to r15 */
    .call_pushes = true,
    .tls_is_below = true,
    .longest_call = 7,
    .ends_in_call = ends_in_call,

    .arguments = {5, 4, 1, 2, 8, 9},
    .results = {0, 1},
    .argument_count = 6,
    .vector_arguments = 8,
    .first_vector = 17,
    .vector_count = 16,
    .passes_records_by_words = true,
    .red_zone = 128,
    .assembler_register = assembler_register,
    .got_relocation = R_X86_64_GLOB_DAT,

    .syscall = {"\x0f\x05", 2},
    .syscall_arguments = {5, 4, 1, 10, 8, 9},

    .context_registers = CONTEXT_REGISTERS,
    .frame_marks =
        {
            {0, ~UINT64_C(7), 0}, /* uc_flags */
            {8, UINT64_MAX, 0},   /* uc_link */
            {CONTEXT_REGISTERS + 144, 0xffff, USER_CODE_SEGMENT},
        },
    /* mov $__NR_rt_sigreturn, %rax; syscall */
    .sigreturn = {"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9},
    .libc_sets_restorer = true,

    .prstatus_words = 27,
    .prstatus_mark = {136, UINT64_MAX, USER_CODE_SEGMENT},
    .syscall_word = 15, /* orig_rax */

    .minidump = {9,
                 1232,
                 48,
                 0x100003,
                 {120, 136, 128, 144, 168, 176, 160, 152, 184, 192, 200, 208, 216, 224, 232, 240,
                  248, 68}},

    .gdb_name = "i386:x86-64",
    .gdb_feature = "i386.core",
    .lldb_triple = "x86_64-pc-linux-gnu",
    .other_registers = other_registers,
    .trap = {"\xcc", 1},
    .trap_advance = 1,
    .trap_code = SI_KERNEL,

    .clocksource = "tsc ",
};

#ifdef __x86_64__

#include <cpuid.h>

_Static_assert(offsetof(ucontext_t, uc_mcontext.gregs) == CONTEXT_REGISTERS, "ucontext_t");

LAP_ASM_FUNCTION(lap_native_save_registers, "movq %rbx, 3 * 8(%rdi)\n"
                                            "movq %rbp, 6 * 8(%rdi)\n"
                                            "leaq 8(%rsp), %rax\n"
                                            "movq %rax, 7 * 8(%rdi)\n"
                                            "movq %r12, 12 * 8(%rdi)\n"
                                            "movq %r13, 13 * 8(%rdi)\n"
                                            "movq %r14, 14 * 8(%rdi)\n"
                                            "movq %r15, 15 * 8(%rdi)\n"
                                            "movq (%rsp), %rax\n"
                                            "movq %rax, 16 * 8(%rdi)\n"
                                            "movl $0x1f0c8, %eax\n"
                                            "ret\n");

LAP_ASM_FUNCTION(lap_call_on_stack, "pushq %rbp\n"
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

uint64_t lap_native_counter_hertz(void)
{
    return 0;
}

bool lap_native_has_crc32c(void)
{
    unsigned a, b, c, d;

    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_SSE4_2);
}

uint32_t lap_native_crc32c(const uint8_t *bytes, size_t size)
{
    uint64_t crc = ~0U, word;

    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        __asm__("crc32q %1, %0" : "+r"(crc) : "r"(word));
    }
    for (; size; size--, bytes++)
        __asm__("crc32b %1, %k0" : "+r"(crc) : "q"(*bytes));
    return ~(uint32_t)crc;
}

#endif
