/* AArch64. Layouts are written out, because a dump may be read on a machine of another kind. */
#include "arch/arch.h"

#include "base/macros.h"

#include <elf.h>
#include <signal.h>
#include <string.h>

enum {
    CONTEXT_REGISTERS = 184,
    SIGINFO_SIZE = 128,
};

/* prstatus, sigcontext, gdb and perf all use DWARF's order. */
#define X(n)                                                                                       \
    {                                                                                              \
        "x" #n, n, n, n, .perf = (n)                                                               \
    }

/* clang-format off */
static const struct lap_arch_register registers[] = {
    X(0),  X(1),  X(2),  X(3),  X(4),  X(5),  X(6),  X(7),  X(8),  X(9),  X(10),
    X(11), X(12), X(13), X(14), X(15), X(16), X(17), X(18), X(19), X(20),
    X(21), X(22), X(23), X(24), X(25), X(26), X(27), X(28), X(29), X(30),
    {"sp", 31, 31, 31, "data_ptr", .perf = 31},
    {"pc", 32, 32, 32, "code_ptr", .perf = 32},
    {"pstate", 33, 33, 33, "int32", "cpsr"},
};
/* clang-format on */

/* Offsets are those of struct user_fpsimd_state. */
static const struct lap_arch_other_register other_registers[] = {
    {"aarch64.fpu", "v", "vec128", 16, NT_PRFPREG, 0, .count = 32, .stride = 16},
    {"aarch64.fpu", "fpsr", "int", 4, NT_PRFPREG, 512},
    {"aarch64.fpu", "fpcr", "int", 4, NT_PRFPREG, 516},
    {"aarch64.pauth", "pauth_dmask", "uint64", 8, NT_ARM_PAC_MASK, 0},
    {"aarch64.pauth", "pauth_cmask", "uint64", 8, NT_ARM_PAC_MASK, 8},
    {.name = ""},
};

static bool ends_in_call(const uint8_t *code)
{
    uint32_t instruction;

    memcpy(&instruction, code, sizeof instruction);
    /* BL, or BLR with or without authentication. */
    return (instruction & 0xfc000000) == 0x94000000 || (instruction & 0xfefff000) == 0xd63f0000;
}

static int assembler_register(const char *name, unsigned *first_bit)
{
    *first_bit = 0;
    if (strcmp(name, "sp") == 0)
        return 31;
    if (*name == 'x' || *name == 'w')
        return lap_arch_numbered(name + 1, 0, 31);
    return *name && strchr("vds", *name) ? lap_arch_numbered(name + 1, 64, 32) : -1;
}

const struct lap_arch_info lap_arch_aarch64 = {
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .register_count = LAP_COUNT(registers),
    .registers = registers,
    .pc = 32,
    .sp = 31,
    .fp = 29,
    .flags = 33,
    .goroutine = 28,

    .callee_saved = 0x3ff80000, /* x19 to x29 */
    .link = 30,
    .frame_record_is_first = true,
    .signs_returns = true,
    .tag_bits = UINT64_MAX << 56,
    .longest_call = 4,
    .ends_in_call = ends_in_call,

    .arguments = {0, 1, 2, 3, 4, 5, 6, 7},
    .results = {0, 1},
    .argument_count = 8,
    .vector_arguments = 8,
    .first_vector = 64,
    .vector_count = 32,
    .assembler_register = assembler_register,
    .got_relocation = R_AARCH64_GLOB_DAT,
    .tls_header = 16,

    .syscall = {"\x01\x00\x00\xd4", 4}, /* svc #0 */
    .syscall_arguments = {0, 1, 2, 3, 4, 5},

    .frame_context = SIGINFO_SIZE,
    .context_registers = CONTEXT_REGISTERS,
    /* The size and FPSIMD_MAGIC of the first record after the registers. */
    .frame_marks = {{SIGINFO_SIZE + CONTEXT_REGISTERS + 280, UINT64_MAX, 0x21046508001}},
    /* mov x8, #__NR_rt_sigreturn; svc #0 */
    .sigreturn = {"\x68\x11\x80\xd2\x01\x00\x00\xd4", 8},

    .prstatus_words = 34,

    .minidump = {12, 912, 0, 0x400003, {8,   16,  24,  32,  40,  48,  56,  64,  72,  80,  88,  96,
                                        104, 112, 120, 128, 136, 144, 152, 160, 168, 176, 184, 192,
                                        200, 208, 216, 224, 232, 240, 248, 256, 264, 4}},

    .gdb_name = "aarch64",
    .gdb_feature = "aarch64.core",
    .lldb_triple = "aarch64-unknown-linux-gnu",
    .other_registers = other_registers,
    .trap = {"\x00\x00\x20\xd4", 4},
    .trap_code = TRAP_BRKPT,
};

#ifdef __aarch64__

#include <sys/auxv.h>

_Static_assert(offsetof(ucontext_t, uc_mcontext.regs) == CONTEXT_REGISTERS, "ucontext_t");

LAP_ASM_FUNCTION(lap_native_save_registers, "stp x19, x20, [x0, 19 * 8]\n"
                                            "stp x21, x22, [x0, 21 * 8]\n"
                                            "stp x23, x24, [x0, 23 * 8]\n"
                                            "stp x25, x26, [x0, 25 * 8]\n"
                                            "stp x27, x28, [x0, 27 * 8]\n"
                                            "stp x29, x30, [x0, 29 * 8]\n"
                                            "mov x1, sp\n"
                                            "stp x1, x30, [x0, 31 * 8]\n"
                                            "mov x0, 0x1fff80000\n"
                                            "ret\n");

LAP_ASM_FUNCTION(lap_call_on_stack, "stp x29, x30, [sp, -16]!\n"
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

uint64_t lap_native_counter_hertz(void)
{
    uint64_t hertz;

    __asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
    return hertz;
}

bool lap_native_has_crc32c(void)
{
    return getauxval(AT_HWCAP) & HWCAP_CRC32;
}

uint32_t lap_native_crc32c(const uint8_t *bytes, size_t size)
{
    uint64_t crc = ~0U, word;

    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
    }
    for (; size; size--, bytes++)
        __asm__(".arch_extension crc\n\tcrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(*bytes));
    return ~(uint32_t)crc;
}

#endif
