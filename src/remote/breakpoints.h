/*
 * Software breakpoints. They are in the process's memory only while it runs, so a stopped process
 * is unharmed by anything that happens to the server, and reads need no correcting.
 *
 * `memory` is a descriptor of /proc/PID/mem, which can write to read-only code.
 */
#ifndef LAP_REMOTE_BREAKPOINTS_H
#define LAP_REMOTE_BREAKPOINTS_H

#include "base/vec.h"

#include <stdint.h>

/* The instruction, and how far past it the program counter is when it has trapped. */
#ifdef __aarch64__
#define LAP_TRAP "\x00\x00\x20\xd4"
#define LAP_TRAP_ADVANCE 0
#else
#define LAP_TRAP "\xcc"
#define LAP_TRAP_ADVANCE 1
#endif
#define LAP_TRAP_SIZE (sizeof(LAP_TRAP) - 1)

struct lap_breakpoint {
    uint64_t address;
    uint8_t code[LAP_TRAP_SIZE]; /* What the trap replaced. */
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
