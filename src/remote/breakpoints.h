/*
 * Software breakpoints. They are in the process's memory only while it runs, so a stopped process
 * is unharmed by anything that happens to the server, and reads need no correcting.
 *
 * `memory` is a descriptor of /proc/PID/mem, which can write to read-only code.
 */
#ifndef LAP_REMOTE_BREAKPOINTS_H
#define LAP_REMOTE_BREAKPOINTS_H

#include "arch/arch.h"
#include "base/vec.h"

#include <stdint.h>

struct lap_breakpoint {
    uint64_t address;
    uint8_t code[LAP_MAX_TRAP_SIZE]; /* What the trap replaced. */
};

typedef LAP_VEC(struct lap_breakpoint) lap_breakpoints;

/* While they are lifted. Adding one twice is adding it once. */
bool lap_breakpoints_add(lap_breakpoints *list, int memory, uint64_t address);
void lap_breakpoints_remove(lap_breakpoints *list, uint64_t address);

struct lap_breakpoint *lap_breakpoints_find(const lap_breakpoints *list, uint64_t address);

void lap_breakpoints_plant(lap_breakpoints *list, int memory);

/* Also mends the copy that a forked child has. */
void lap_breakpoints_lift(const lap_breakpoints *list, int memory);

#endif
