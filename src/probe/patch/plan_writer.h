/* Puts the parts of a plan into the form of agent/plan.h. */
#ifndef LAP_PROBE_PATCH_PLAN_WRITER_H
#define LAP_PROBE_PATCH_PLAN_WRITER_H

#include "probe/patch/assembler.h"
#include "probe/patch/image.h"

struct lap_plan_parts {
    const struct lap_assembler *code;
    LAP_VEC(struct lap_plan_patch) patches;
    LAP_VEC(struct lap_plan_copy) copies;
    LAP_VEC(struct lap_plan_hook) hooks;
    const uint8_t *data;
    size_t data_size, hooks_offset, mapping_size;
    uint16_t flags;
};

int lap_plan_write(const struct lap_image *image, const struct lap_plan_parts *parts,
                   struct lap_plan_bytes *out, struct lap_error *err);

#endif
