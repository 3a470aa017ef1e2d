/* All that patching needs to know about a processor. There is one file for each. */
#ifndef LAP_PROBE_PATCH_PROCESSOR_H
#define LAP_PROBE_PATCH_PROCESSOR_H

#include "probe/patch/assembler.h"

enum lap_flow_kind {
    LAP_FLOW_NEXT,
    LAP_FLOW_CALL, /* To `target`, or through a pointer if that is 0. */
    LAP_FLOW_BRANCH,
    LAP_FLOW_JUMP, /* This and the following never go on to the next instruction. */
    LAP_FLOW_INDIRECT_JUMP,
    LAP_FLOW_RETURN,
    LAP_FLOW_STOP,
};

struct lap_instruction {
    uint64_t address;
    const uint8_t *bytes;
    uint64_t target;
    uint64_t reference; /* An address that it names relative to its own, or 0. */
    uint64_t constant;  /* An operand that could be an absolute address, or 0. */
    uint8_t size, flow;
    uint8_t form, operand_at; /* For the processor's own use. */
    bool takes_address;       /* Of `reference`, without reading there. */
    bool is_padding;
    bool is_landing; /* It marks where indirect branches may go, and so must stay first. */
    bool is_fixed;   /* It would not do the same elsewhere. */
    bool opens_atomic, closes_atomic; /* Nothing may be stored between the two. */
};

static inline bool lap_falls_through(const struct lap_instruction *instruction)
{
    return instruction->flow < LAP_FLOW_JUMP;
}

/* Where an indirect jump's destination comes from. */
enum lap_jump_source {
    LAP_JUMP_BY_POINTER,    /* One variable or member. */
    LAP_JUMP_BY_TABLE,      /* An element of an array of addresses; or it is not known. */
    LAP_JUMP_BY_ARITHMETIC, /* A base and a distance. */
};

enum lap_patch_kind {
    LAP_PATCH_JUMP,
    LAP_PATCH_SHORT_JUMP,
    LAP_PATCH_TRAP,
};

struct lap_processor {
    unsigned machine;
    unsigned sp, entry_frame; /* The DWARF rule for the frame address at a function's entry. */
    unsigned largest_page;
    unsigned alignment;                    /* Of instructions. */
    unsigned jump_size;                    /* If that is more, a jump may replace several. */
    unsigned short_jump_size, short_reach; /* 0 where there is no need for one. */

    int (*open)(void **decoder, struct lap_error *err);
    void (*close)(void *decoder);
    bool (*decode)(void *decoder, const uint8_t *bytes, size_t size, uint64_t address,
                   struct lap_instruction *out);
    /* Looks back from all[index] through the instructions before it. */
    enum lap_jump_source (*jump_source)(void *decoder, const struct lap_instruction *all,
                                        size_t index);

    /* Each of these writes at most LAP_LONGEST_PIECE bytes. */
    void (*jump)(struct lap_assembler *code, struct lap_code_place target);
    /* Does what the instruction does. If it has a `target`, it goes to this one instead. */
    void (*move)(struct lap_assembler *code, const struct lap_instruction *instruction,
                 struct lap_code_place target);
    /* Calls the hook's stub with its address, keeping all state; or jumps to it, as to a function.
     */
    void (*call_hook)(struct lap_assembler *code, struct lap_code_place hook);
    void (*enter_wrapper)(struct lap_assembler *code, struct lap_code_place hook);

    /* Fills in the size and the new bytes. `distance` is from the patch to a short jump's end. */
    void (*patch)(enum lap_patch_kind kind, int distance, struct lap_plan_patch *patch);
};

extern const struct lap_processor lap_patch_x86_64, lap_patch_aarch64;

#endif
