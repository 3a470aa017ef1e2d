/*
 * Unwinds a stack from captured registers and memory, for any architecture on any host.
 *
 * Call frame information is used wherever there is some. Elsewhere the unwinder falls back on
 * guesses, and every frame from the first guess on says so.
 */
#ifndef LAP_SYMBOLS_UNWIND_H
#define LAP_SYMBOLS_UNWIND_H

#include "arch/arch.h"
#include "base/vec.h"
#include "symbols/symbols.h"

#define LAP_MAX_STACK_DEPTH 65536
#define LAP_FRAMES_WITH_REGISTERS 32

struct lap_registers {
    uint64_t values[LAP_MAX_REGISTERS];
    uint64_t known; /* Bit n: values[n] is known. */
};

/* The stopped thread, as the unwinder sees it. Embed it to add state. */
struct lap_unwind_target {
    enum lap_arch arch;
    /* Reads 8 bytes; false if they were not captured. */
    bool (*read)(struct lap_unwind_target *self, uint64_t address, uint64_t *value);
    /* False if no module lies at the address. *binary is NULL if its files were not found. */
    bool (*module_at)(struct lap_unwind_target *self, uint64_t address, struct lap_binary **binary,
                      uint64_t *bias);
    uint64_t signature_bits; /* Of a return address: those that are no part of the address. */
};

/* From the most to the least certain. */
enum lap_frame_trust {
    LAP_FRAME_EXACT,
    LAP_FRAME_POINTER, /* Through a frame pointer: a caller before it may be missing. */
    LAP_FRAME_SCANNED, /* A return address that lay on the stack: it may be a stale one. */
};

struct lap_unwound_frame {
    uint64_t pc;
    uint64_t sp;
    enum lap_frame_trust trust;
    bool after_call; /* pc is a return address: the call is at pc - 1. */
    bool signal;     /* The trampoline between a signal handler and what it interrupted. */
};

enum lap_stack_end {
    LAP_STACK_COMPLETE,
    LAP_STACK_NO_REGISTERS,
    LAP_STACK_CUT,            /* The rest was not captured. */
    LAP_STACK_NO_INFORMATION, /* On how to leave the last frame. */
    LAP_STACK_CORRUPT,        /* The last frame does not lead to a caller. */
    LAP_STACK_TOO_DEEP,
};

struct lap_unwound {
    LAP_VEC(struct lap_unwound_frame) frames; /* Innermost first. */
    enum lap_stack_end end;
    struct lap_registers registers[LAP_FRAMES_WITH_REGISTERS]; /* Of the innermost. */
};

/* Replaces what *out holds, which starts zeroed and is the caller's to free. */
int lap_symbols_unwind(struct lap_unwind_target *target, const struct lap_registers *registers,
                       size_t max_frames, struct lap_unwound *out, struct lap_error *err);

#endif
