#include "remote/breakpoints.h"

#include <unistd.h>

static bool read_code(int memory, uint64_t address, uint8_t *code)
{
    return pread(memory, code, LAP_NATIVE->trap.size, (off_t)address) ==
           (ssize_t)LAP_NATIVE->trap.size;
}

static bool write_code(int memory, uint64_t address, const void *code)
{
    return pwrite(memory, code, LAP_NATIVE->trap.size, (off_t)address) ==
           (ssize_t)LAP_NATIVE->trap.size;
}

static bool is_trap(const uint8_t *code)
{
    return memcmp(code, LAP_NATIVE->trap.bytes, LAP_NATIVE->trap.size) == 0;
}

struct lap_breakpoint *lap_breakpoints_find(const lap_breakpoints *list, uint64_t address)
{
    LAP_VEC_FOR (breakpoint, list)
        if (breakpoint->address == address)
            return breakpoint;
    return NULL;
}

bool lap_breakpoints_add(lap_breakpoints *list, int memory, uint64_t address)
{
    struct lap_breakpoint added = {address};

    /* Writing the code back finds out now, and not at the next resume, whether it can be done. */
    return lap_breakpoints_find(list, address) ||
           (read_code(memory, address, added.code) && write_code(memory, address, added.code) &&
            LAP_VEC_PUSH(list, added));
}

void lap_breakpoints_remove(lap_breakpoints *list, uint64_t address)
{
    struct lap_breakpoint *breakpoint = lap_breakpoints_find(list, address);

    if (breakpoint)
        *breakpoint = list->items[--list->count];
}

void lap_breakpoints_plant(lap_breakpoints *list, int memory)
{
    uint8_t code[LAP_MAX_TRAP_SIZE];

    LAP_VEC_FOR (breakpoint, list) {
        /* One that could not be lifted must not be taken for the program's code. */
        if (!read_code(memory, breakpoint->address, code) || is_trap(code))
            continue;
        memcpy(breakpoint->code, code, sizeof(code));
        write_code(memory, breakpoint->address, LAP_NATIVE->trap.bytes);
    }
}

void lap_breakpoints_lift(const lap_breakpoints *list, int memory)
{
    uint8_t code[LAP_MAX_TRAP_SIZE];

    /* The library may have been closed, and its place given to something else. */
    LAP_VEC_FOR (breakpoint, list)
        if (read_code(memory, breakpoint->address, code) && is_trap(code))
            write_code(memory, breakpoint->address, breakpoint->code);
}
