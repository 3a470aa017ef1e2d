/* The length of an x86 instruction, and what Intel PT says when it runs. */
#ifndef LAP_HW_PT_X86_H
#define LAP_HW_PT_X86_H

#include "hw/step.h"

/* Instructions that a packet other than a branch's may be about. */
enum lap_x86_effect {
    LAP_X86_PLAIN,
    LAP_X86_WRITES_CR3, /* A PIP packet; tracing may also turn off here. */
    LAP_X86_LOADS_VMCS, /* A VMCS packet. */
    LAP_X86_PTWRITE,    /* A PTW packet. */
    LAP_X86_ENTERS_VM,  /* A far branch that erratum SKD022 concerns. */
};

struct lap_x86_instruction {
    enum lap_hw_branch branch;
    enum lap_x86_effect effect;
    bool direct; /* The trace does not give its target, which is in the instruction. */
    uint8_t size;
    uint64_t target;
};

/* Instructions from an address up to the first that branches or has an effect. */
struct lap_x86_block {
    uint8_t mode;  /* In which they were decoded; 0 if they have not been. */
    uint8_t count; /* 0 if there is no instruction. */
    uint16_t size;
    const uint8_t *sizes;
    struct lap_x86_instruction last;
};

/* False if the bytes do not start with a whole instruction. mode is 16, 32 or 64. */
bool lap_x86_decode(unsigned mode, uint64_t address, const uint8_t *code, size_t size,
                    struct lap_x86_instruction *out);

struct lap_hw_site;
struct lap_hw_sites;

/* Fills in site->block. */
void lap_x86_decode_block(struct lap_hw_sites *sites, struct lap_hw_site *site, unsigned mode);

#endif
