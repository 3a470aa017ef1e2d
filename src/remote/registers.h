/* The registers that debuggers are told of, and where the kernel keeps each. */
#ifndef LAP_REMOTE_REGISTERS_H
#define LAP_REMOTE_REGISTERS_H

#include "arch/arch.h"
#include "base/out.h"

#define LAP_REGISTER_MAX_SIZE 16

struct lap_register {
    char name[16];
    const char *feature, *type; /* As gdb's target descriptions have them. */
    size_t size;
    unsigned set;         /* NT_PRSTATUS, NT_PRFPREG or NT_ARM_PAC_MASK. */
    size_t offset, width; /* In that set, where it may be narrower. */
    unsigned number;      /* In a dump; LAP_MAX_REGISTERS if dumps lack it. */
};

/* In the order of the protocol's register numbers. */
struct lap_gdb_registers {
    const struct lap_arch_info *arch;
    struct lap_register items[72];
    size_t count;
    const struct lap_register *pc;
    uint64_t signature_bits; /* The value of those in NT_ARM_PAC_MASK, which never changes. */
};

/* The architecture is not LAP_ARCH_UNKNOWN. */
void lap_registers_list(const struct lap_arch_info *arch, uint64_t signature_bits,
                        struct lap_gdb_registers *out);

/* NULL if there is none. */
const struct lap_register *lap_registers_find(const struct lap_gdb_registers *registers,
                                              const char *name);

/* Writes target.xml. */
void lap_registers_describe(const struct lap_gdb_registers *registers, struct lap_out *out);

#endif
