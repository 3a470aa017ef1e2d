/* The registers of the frame that the unwinder has reached. */
#ifndef LAP_RECORD_UNWIND_MACHINE_H
#define LAP_RECORD_UNWIND_MACHINE_H

#include "arch/arch.h"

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
