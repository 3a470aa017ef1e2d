/* The lines of `hw flow`, as text or JSON. What repeats from line to line is worded only once. */
#ifndef LAP_VIEWS_HW_LINES_H
#define LAP_VIEWS_HW_LINES_H

#include "hw/calls.h"
#include "views/hw/flow.h"

/* For one thread at a time. It owns the labels of the sites. */
struct lap_flow_lines {
    const struct lap_flow_options *options;
    struct lap_hw_sites sites;
    struct lap_hw_reader reader;
    struct lap_out *out;

    /* What every line starts with, and what that was made from. */
    struct lap_out lead;
    const struct lap_hw_stretch *stretch;
    uint64_t counter;
    struct lap_out scratch;
};

/* *lines must not move afterwards. The caller frees it, also after a failure. */
int lap_flow_lines_open(struct lap_flow_lines *lines, const struct lap_hw_plan *plan,
                        struct lap_hw_image *image, const struct lap_flow_options *options,
                        struct lap_error *err);
void lap_flow_lines_free(struct lap_flow_lines *lines);

void lap_flow_show_heading(const struct lap_flow_lines *lines, const struct lap_hw_thread *thread,
                           bool first);

/* How many instructions or branches a step has. A gap is neither. */
static inline uint32_t lap_flow_line_count(enum lap_flow_form form, const struct lap_hw_step *step)
{
    if (form == LAP_FLOW_INSTRUCTIONS)
        return step->kind == LAP_STEP_RUN ? step->count : 0;
    return step->kind == LAP_STEP_RUN ? step->branch != LAP_BRANCH_NONE
                                      : step->kind != LAP_STEP_GAP;
}

/* Leaves out the first `skip` of the step's instructions. */
void lap_flow_show_step(struct lap_flow_lines *lines, const struct lap_hw_step *step,
                        uint32_t skip);

/* `depth` is counted from the outermost call that is shown. */
void lap_flow_show_call(struct lap_flow_lines *lines, const struct lap_hw_call *call,
                        uint64_t depth);

/* Closes a call tree with the last instruction that ran. */
void lap_flow_show_end(struct lap_flow_lines *lines, struct lap_hw_site *last);

#endif
