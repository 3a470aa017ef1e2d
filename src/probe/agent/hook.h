/*
 * What a hook is, inside the traced process. A plan names a handler for each of its hooks, and the
 * agent finds it among its own or as an exported variable of any loaded library.
 *
 * A hook may run wherever a signal handler may, and also inside libc with its locks held.
 */
#ifndef LAP_PROBE_AGENT_HOOK_H
#define LAP_PROBE_AGENT_HOOK_H

#include "arch/arch.h"

enum {
    LAP_HOOK_REGISTERS = LAP_DWARF_COUNT - LAP_CALL_PUSHES,
    LAP_HOOK_FP = LAP_DWARF_FP,
    LAP_HOOK_SP = LAP_DWARF_SP
};

/* The general registers as they were before the hooked instruction, by their DWARF numbers. */
struct lap_hook_registers {
    uint64_t r[LAP_HOOK_REGISTERS];
};

/* One hooked instruction. A hook at a function's return has one of these for each way out. */
struct lap_hook {
    void (*stub)(void); /* What the generated code calls. */
    uintptr_t
        return_address; /* pc + 1, which is what an unwinder should be given for this frame. */
    void (*hit)(struct lap_hook *hook, const struct lap_hook_registers *registers);
    void *state; /* The handler's `state_size` bytes, shared by all ways out. */

    uintptr_t pc, bias;
    const void *data; /* What the tool gave, aligned to 8 bytes. */
    uint32_t data_size;
    bool is_tail_call; /* The function leaves by a jump, so its result is not known. */
    bool is_unloaded;  /* For detach(): the module is unmapped, and the state and data go next. */

    const struct lap_hook_handler *handler;
    const struct lap_plan_hook *planned;
};

struct lap_hook_handler {
    /* Null for LAP_HOOK_WRAP. */
    void (*hit)(struct lap_hook *hook, const struct lap_hook_registers *registers);
    /*
     * A bare handler is compiled with -mgeneral-regs-only and calls nothing that is not, except
     * through lap_hook_shelter(). It finds the program's values in the vector registers. Any other
     * handler is sheltered as a whole, which costs about 100 ns.
     */
    bool bare;

    /*
     * Optional, and async-signal-safe. attach() comes before the first hit; false leaves the hook
     * off. detach() comes when the plan is taken out, but a hit may still be running: the state and
     * the data stay. If the same plan comes back, attach() is called again with the old state.
     */
    bool (*attach)(struct lap_hook *hook);
    void (*detach)(struct lap_hook *hook);

    /* For LAP_HOOK_WRAP: the function that runs instead, and where it finds the real one. */
    void (*wrapper)(void);
    void (**original)(void);
};

/*
 * Runs a function that may use libc and vector registers. It keeps those and errno, and turns this
 * thread's hooks off meanwhile. Takes 3 KiB of stack.
 */
void lap_hook_shelter(void (*function)(void *argument), void *argument);

#endif
