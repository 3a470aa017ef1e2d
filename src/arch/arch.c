#include "arch/arch.h"

#include "base/macros.h"

#include <string.h>

static const struct lap_arch_info unknown = {.name = "unknown"};

#define ENTRY(UPPER, lower) &lap_arch_##lower,
static const struct lap_arch_info *const processors[] = {&unknown, LAP_PROCESSORS(ENTRY)};

const struct lap_arch_info *lap_arch_info(enum lap_arch arch)
{
    return (size_t)arch < LAP_COUNT(processors) ? processors[arch] : &unknown;
}

enum lap_arch lap_arch_named(const char *name)
{
    for (size_t i = 0; i < LAP_COUNT(processors); i++)
        if (strcmp(processors[i]->name, name) == 0)
            return (enum lap_arch)i;
    return LAP_ARCH_UNKNOWN;
}

enum lap_arch lap_arch_of_elf(unsigned machine)
{
    for (size_t i = 0; i < LAP_COUNT(processors); i++)
        if (processors[i]->elf_machine == machine)
            return (enum lap_arch)i;
    return LAP_ARCH_UNKNOWN;
}

static uint64_t word_at(const void *start, size_t index)
{
    uint64_t word;

    memcpy(&word, (const char *)start + index * sizeof word, sizeof word);
    return word;
}

uint64_t lap_arch_from_prstatus(const struct lap_arch_info *arch, const void *words,
                                uint64_t *registers)
{
    for (unsigned i = 0; i < arch->register_count; i++)
        registers[i] = word_at(words, arch->registers[i].prstatus);
    return lap_arch_all_registers(arch);
}

uint64_t lap_arch_from_context(const struct lap_arch_info *arch, const void *ucontext,
                               uint64_t *registers)
{
    const char *words = (const char *)ucontext + arch->context_registers;

    for (unsigned i = 0; i < arch->register_count; i++)
        registers[i] = word_at(words, arch->registers[i].sigcontext);
    return lap_arch_all_registers(arch);
}
