/* The length of an x86 instruction and what it does to the control flow, as libipt sees it. */
#ifndef LAP_HW_PT_X86_H
#define LAP_HW_PT_X86_H

#include "hw/step.h"

struct lap_x86_decoder;

struct lap_x86_instruction {
    enum lap_hw_branch branch;
    bool direct; /* Its target is in the instruction, and so not in the trace. */
    uint8_t size;
    uint64_t target;
};

/* NULL when out of memory. One thread at a time. */
struct lap_x86_decoder *lap_x86_decoder_new(void);
void lap_x86_decoder_free(struct lap_x86_decoder *decoder);

/* False if the bytes do not start with a whole instruction. mode is 16, 32 or 64. */
bool lap_x86_decode(struct lap_x86_decoder *decoder, unsigned mode, uint64_t address,
                    const uint8_t *code, size_t size, struct lap_x86_instruction *out);

#endif
