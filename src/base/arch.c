#include "base/arch.h"

#include "base/macros.h"

#include <elf.h>
#include <string.h>

static const struct lap_arch_info architectures[] = {
    [LAP_ARCH_UNKNOWN] = {.name = "unknown"},
    [LAP_ARCH_X86_64] =
        {
            .name = "x86_64",
            .elf_machine = EM_X86_64,
            .register_count = 18,
            .pc = 16,
            .sp = 7,
            .fp = 6,
            .flags = 17,
            .callee_saved = 0xf048, /* rbx, rbp, r12 to r15 */
            .register_names = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9",
                               "r10", "r11", "r12", "r13", "r14", "r15", "rip", "eflags"},
        },
    [LAP_ARCH_AARCH64] =
        {
            .name = "aarch64",
            .elf_machine = EM_AARCH64,
            .register_count = 34,
            .pc = 32,
            .sp = 31,
            .fp = 29,
            .flags = 33,
            .callee_saved = 0x3ff80000, /* x19 to x29 */
            .register_names = {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",    "x7",  "x8",
                               "x9",  "x10", "x11", "x12", "x13", "x14", "x15",   "x16", "x17",
                               "x18", "x19", "x20", "x21", "x22", "x23", "x24",   "x25", "x26",
                               "x27", "x28", "x29", "x30", "sp",  "pc",  "pstate"},
        },
};

const struct lap_arch_info *lap_arch_info(enum lap_arch arch)
{
    return &architectures[arch];
}

enum lap_arch lap_arch_named(const char *name)
{
    for (size_t i = 0; i < LAP_COUNT(architectures); i++)
        if (strcmp(architectures[i].name, name) == 0)
            return (enum lap_arch)i;
    return LAP_ARCH_UNKNOWN;
}

enum lap_arch lap_arch_of_elf(unsigned machine)
{
    for (size_t i = 0; i < LAP_COUNT(architectures); i++)
        if (architectures[i].elf_machine == machine)
            return (enum lap_arch)i;
    return LAP_ARCH_UNKNOWN;
}
