/* The two ways in which lap_hw_show_flow() goes through the threads. */
#ifndef LAP_VIEWS_HW_FLOW_PARTS_H
#define LAP_VIEWS_HW_FLOW_PARTS_H

#include "views/hw/lines.h"

struct lap_flow {
    const struct lap_flow_options *options;
    struct lap_hw_plan plan;
    struct lap_hw_image *image;
    LAP_VEC(const struct lap_hw_thread *) threads; /* Those to show. */
    struct lap_pool pool;
    struct lap_out *out;
    struct lap_hw_gaps gaps; /* Those that were shown. */
};

bool lap_flow_wants_cpu(const struct lap_flow_options *options, int32_t cpu);

/* Instructions and branches: on all cores, since each unit decodes on its own. */
int lap_flow_show_steps(struct lap_flow *flow, struct lap_error *err);

/* Call trees: on one, since a call's depth depends on all before it. */
int lap_flow_show_calls(struct lap_flow *flow, struct lap_error *err);

#endif
