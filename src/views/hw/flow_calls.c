/*
 * A thread's call tree. A trace may start deep in a program and return from there, so the depth of
 * the outermost line is known only at the end. Rather than keep the lines, this decodes again.
 */
#include "views/hw/flow_parts.h"

enum pass {
    COUNT,
    MEASURE,
    SHOW,
};

struct tree {
    struct lap_flow_lines *lines;
    const struct lap_hw_thread *thread;
    struct lap_hw_gaps *gaps;
    uint64_t skip; /* Calls before the first that is shown. */
    int64_t least_depth;
};

/* Returns the number of calls. */
static uint64_t go_through(struct tree *tree, enum pass pass)
{
    struct lap_flow_lines *lines = tree->lines;
    LAP_SCOPED(lap_hw_calls_free) struct lap_hw_calls calls = {&lines->reader};
    const struct lap_hw_call *call;
    uint64_t count = 0;

    lap_hw_reader_start(&lines->reader, tree->thread->stretches, tree->thread->stretch_count);
    while (!lines->out->error && (call = lap_hw_calls_next(&calls))) {
        if (call->kind == LAP_CALL_LEAVE || !lap_flow_wants_cpu(lines->options, call->stretch->cpu))
            continue;

        bool shown = count >= tree->skip;
        count += call->kind != LAP_CALL_GAP;
        if (shown && pass == MEASURE)
            tree->least_depth = LAP_MIN(tree->least_depth, call->depth);
        if (!shown || pass != SHOW)
            continue;
        lap_flow_show_call(lines, call, (uint64_t)(call->depth - tree->least_depth));
        if (call->kind == LAP_CALL_GAP)
            tree->gaps->count[call->gap]++;
    }
    if (pass == SHOW && !lines->options->cpu_count)
        lap_flow_show_end(lines, calls.last);
    return count;
}

int lap_flow_show_calls(struct lap_flow *flow, struct lap_error *err)
{
    LAP_SCOPED(lap_flow_lines_free) struct lap_flow_lines lines = {0};
    int status = lap_flow_lines_open(&lines, &flow->plan, flow->image, flow->options, err);
    uint64_t last = flow->options->last;

    lines.out = flow->out;
    for (size_t i = 0; i < flow->threads.count && status == 0; i++) {
        struct tree tree = {&lines, flow->threads.items[i], &flow->gaps, 0, INT64_MAX};
        uint64_t count = last ? go_through(&tree, COUNT) : 0;

        tree.skip = count - LAP_MIN(count, last);
        go_through(&tree, MEASURE);
        lap_flow_show_heading(&lines, tree.thread, i == 0);
        go_through(&tree, SHOW);
        if (lines.sites.out_of_memory)
            status = lap_fail_memory(err);
    }
    return status;
}
