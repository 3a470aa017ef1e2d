/*
 * The architectures whose dumps can be read, on any host. Registers are numbered as in a dump: in
 * DWARF order, with the program counter and the flags last.
 */
#ifndef LAP_BASE_ARCH_H
#define LAP_BASE_ARCH_H

#include <stdint.h>

enum lap_arch {
    LAP_ARCH_UNKNOWN,
    LAP_ARCH_X86_64,
    LAP_ARCH_AARCH64,
};

#define LAP_MAX_REGISTERS 34

struct lap_arch_info {
    const char *name; /* As a dump spells it. */
    uint16_t elf_machine;
    unsigned register_count; /* 0 for LAP_ARCH_UNKNOWN. */
    unsigned pc, sp, fp, flags;
    uint64_t callee_saved; /* Bit n: a call preserves register n. */
    const char *register_names[LAP_MAX_REGISTERS];
};

/* Never NULL. */
const struct lap_arch_info *lap_arch_info(enum lap_arch arch);

enum lap_arch lap_arch_named(const char *name);
enum lap_arch lap_arch_of_elf(unsigned machine);

#endif
