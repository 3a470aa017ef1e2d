/* The stack machine of DWARF expressions, over a stopped thread. Private to this folder. */
#ifndef LAP_SYMBOLS_MACHINE_H
#define LAP_SYMBOLS_MACHINE_H

#include "symbols/cfi.h"

#include <elfutils/libdw.h>

/* Embed it to add state. Operations on typed values, and branches, make an evaluation fail. */
struct lap_dwarf_machine {
    struct lap_unwind_target *target;
    const struct lap_registers *registers;
    uint64_t cfa; /* 0 if unknown. */

    /* Gives the value of an operation that depends on the function or the module. May be NULL. */
    bool (*operand)(struct lap_dwarf_machine *self, const Dwarf_Op *op, uint64_t *value);

    uint64_t stack[16];
    size_t depth;
    bool absent; /* It failed for want of memory that was not captured. */
};

bool lap_dwarf_evaluate(struct lap_dwarf_machine *machine, const Dwarf_Op *ops, size_t count,
                        uint64_t *value);

/* Reads 8 bytes, or sets `absent`. */
bool lap_dwarf_load(struct lap_dwarf_machine *machine, uint64_t address, uint64_t *value);

#endif
