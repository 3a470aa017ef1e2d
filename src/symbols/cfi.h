/* One step of unwinding by DWARF call frame information. Private to this folder. */
#ifndef LAP_SYMBOLS_CFI_H
#define LAP_SYMBOLS_CFI_H

#include "symbols/unwind.h"

enum lap_step_result {
    LAP_STEP_DONE,
    LAP_STEP_OUTERMOST,
    LAP_STEP_NO_RULE,   /* For this address, or none that the known registers can satisfy. */
    LAP_STEP_NO_MEMORY, /* The return address was not captured. */
};

static inline bool lap_register_get(const struct lap_registers *registers, uint64_t number,
                                    uint64_t *value)
{
    if (number >= LAP_MAX_REGISTERS || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

static inline void lap_register_set(struct lap_registers *registers, unsigned number,
                                    uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

/* Gives the caller's registers. `address` is in the file; *signal: it is a signal trampoline. */
enum lap_step_result lap_symbols_step(struct lap_unwind_target *target, struct lap_binary *binary,
                                      uint64_t address, const struct lap_registers *callee,
                                      struct lap_registers *caller, bool *signal);

#endif
