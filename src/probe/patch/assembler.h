/* Collects generated code in pages, each with the map that leads back to the original. */
#ifndef LAP_PROBE_PATCH_ASSEMBLER_H
#define LAP_PROBE_PATCH_ASSEMBLER_H

#include "arena/moved.h"
#include "base/error.h"
#include "base/vec.h"
#include "probe/agent/plan.h"

enum {
    LAP_LONGEST_PIECE = 48,
    LAP_ORIGINS_IN_PIECE = 6,
};

struct lap_code_place {
    enum {
        LAP_TO_MODULE, /* An address in the file. */
        LAP_TO_LABEL,
        LAP_TO_HOOK, /* By its index. */
    } space;
    uint64_t value;
};

struct lap_local_fixup {
    struct lap_code_place target;
    uint32_t offset, link;
};

struct lap_assembler {
    LAP_VEC(uint8_t) bytes;
    LAP_VEC(uint32_t) labels; /* Their offsets. */
    LAP_VEC(struct lap_plan_fixup) fixups;
    LAP_VEC(struct lap_local_fixup) local_fixups;
    LAP_VEC(struct lap_moved_origin) origins; /* Of the page that is being filled. */
    uint64_t base;                            /* No origin is below this address. */
    uint64_t origin;
    bool failed; /* Memory ran out. Nothing is added from then on. */
};

void lap_assembler_free(struct lap_assembler *code);

/* Makes `count` labels, and returns the number of the first. */
size_t lap_assembler_labels(struct lap_assembler *code, size_t count);
void lap_assembler_bind(struct lap_assembler *code, size_t label);

void lap_assembler_put(struct lap_assembler *code, const void *bytes, size_t size);
#define LAP_ASSEMBLE(code, ...)                                                                    \
    lap_assembler_put(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

/* The field that starts `back` bytes before the end refers to the target. */
void lap_assembler_refer(struct lap_assembler *code, size_t back, enum lap_link link,
                         struct lap_code_place target, bool is_jump);

/* What follows stands for the instruction at `origin`, with the stack pointer that much lower. */
void lap_assembler_stand_for(struct lap_assembler *code, uint64_t origin, unsigned pushed);

/* Whether the page can take one more piece, and a jump to the next page. */
bool lap_assembler_has_room(const struct lap_assembler *code);
void lap_assembler_end_page(struct lap_assembler *code);

/* Fills in the references to labels and hooks. */
void lap_assembler_link(struct lap_assembler *code, uint32_t hooks_offset);

#endif
