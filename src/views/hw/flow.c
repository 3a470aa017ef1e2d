#include "views/hw/flow_parts.h"

static void flow_free(struct lap_flow *flow)
{
    LAP_VEC_FREE(&flow->threads);
    lap_hw_image_close(flow->image);
    lap_hw_plan_free(&flow->plan);
}

static bool is_wanted(const struct lap_flow_options *options, int32_t tid)
{
    for (size_t i = 0; i < options->tid_count; i++)
        if (options->tids[i] == tid)
            return true;
    return options->tid_count == 0;
}

static bool is_traced(const struct lap_hw_plan *plan, int32_t tid)
{
    LAP_VEC_FOR (thread, &plan->threads)
        if (thread->tid == tid)
            return true;
    return false;
}

static int choose_threads(struct lap_flow *flow, struct lap_error *err)
{
    const struct lap_flow_options *options = flow->options;

    for (size_t i = 0; i < options->tid_count; i++)
        if (!is_traced(&flow->plan, options->tids[i]))
            return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "it holds no trace of thread %d",
                            options->tids[i]);
    LAP_VEC_FOR (thread, &flow->plan.threads)
        if (is_wanted(options, thread->tid) && !LAP_VEC_PUSH(&flow->threads, thread))
            return lap_fail_memory(err);
    if (!flow->threads.count)
        lap_problem(options->problems, LAP_WARNING, flow->plan.recording->path, LAP_NO_OFFSET,
                    "no instructions were traced");
    return 0;
}

int lap_hw_show_flow(const struct lap_hw_recording *recording,
                     const struct lap_flow_options *options, struct lap_out *out,
                     struct lap_error *err)
{
    LAP_SCOPED(flow_free) struct lap_flow flow = {options, .out = out};
    int status = lap_hw_image_open(recording, options->paths, options->problems, &flow.image, err);

    if (status == 0)
        status = lap_hw_plan_make(recording, options->problems, &flow.plan, err);
    if (status == 0)
        status = choose_threads(&flow, err);
    if (status == 0)
        status = options->form == LAP_FLOW_CALLS ? lap_flow_show_calls(&flow, err)
                                                 : lap_flow_show_steps(&flow, err);
    if (status == 0 && lap_out_flush(out) == 0)
        lap_hw_gaps_report(&flow.gaps, &flow.plan);
    return lap_fail_in(err, recording->path, status);
}
