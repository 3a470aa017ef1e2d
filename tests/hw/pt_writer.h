/*
 * Encodes the user-space control flow of one thread or one CPU as Intel PT, as the hardware would:
 * with compressed addresses and returns, a PSB now and then, and tracing off during system calls.
 *
 * Fill in the settings, leave the rest zeroed, and give it each instruction that ran.
 */
#ifndef TESTS_HW_PT_WRITER_H
#define TESTS_HW_PT_WRITER_H

#include "hw/pt/x86.h"

struct pt_writer {
    void (*write)(struct pt_writer *self, const uint8_t *bytes, size_t size);
    void *context;
    size_t psb_period; /* In bytes; 0 means 2,048. */
    uint64_t tsc;      /* The time now, which the caller keeps current. 0: no timestamps. */

    bool enabled, synchronised;
    size_t since_psb;
    uint64_t last_address;
    uint8_t taken, taken_count;
    uint64_t returns[64];
    unsigned top, depth;
};

/* Decodes 64-bit code, of which 15 bytes are always enough. Aborts if it is no instruction. */
struct lap_x86_instruction pt_classify(uint64_t address, const uint8_t *code, size_t size);

/* The instruction at `address` ran, and the next is at `next`. Tracing starts if it was off. */
void pt_writer_step(struct pt_writer *writer, uint64_t address,
                    const struct lap_x86_instruction *instruction, uint64_t next);

/* Tracing stops before `address`: a signal, a fault or a debugger. All bytes are then written. */
void pt_writer_interrupt(struct pt_writer *writer, uint64_t address);

/* The same for a context switch, after which the trace starts anew with a PSB. */
void pt_writer_switch_out(struct pt_writer *writer, uint64_t address);

/* Trace was dropped since the last step, and resumes at `address`. */
void pt_writer_overflow(struct pt_writer *writer, uint64_t address);

#endif
