#include "views/hw/flow_parts.h"

static void flow_free(struct lap_flow *flow)
{
    LAP_VEC_FREE(&flow->threads);
    lap_pool_free(&flow->pool);
    lap_hw_image_close(flow->image);
    lap_hw_plan_free(&flow->plan);
}

/* An empty list stands for all. */
static bool is_among(int32_t id, const int32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] == id)
            return true;
    return count == 0;
}

bool lap_flow_wants_cpu(const struct lap_flow_options *options, int32_t cpu)
{
    return is_among(cpu, options->cpus, options->cpu_count);
}

static bool has_thread(const struct lap_hw_plan *plan, int32_t tid)
{
    LAP_VEC_FOR (thread, &plan->threads)
        if (thread->tid == tid)
            return true;
    return false;
}

static bool has_cpu(const struct lap_hw_plan *plan, int32_t cpu)
{
    LAP_VEC_FOR (stretch, &plan->stretches)
        if (stretch->cpu == cpu)
            return true;
    return false;
}

static int check_choice(const struct lap_flow *flow, struct lap_error *err)
{
    const struct lap_flow_options *options = flow->options;

    for (size_t i = 0; i < options->tid_count; i++)
        if (!has_thread(&flow->plan, options->tids[i]))
            return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "it holds no trace of thread %d",
                            options->tids[i]);
    for (size_t i = 0; i < options->cpu_count; i++)
        if (has_cpu(&flow->plan, options->cpus[i]))
            return 0;
    if (!options->cpu_count)
        return 0;
    return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "it holds no trace of %s",
                    has_cpu(&flow->plan, LAP_UNKNOWN)
                        ? "a known CPU: Intel PT that is recorded per thread does not tell"
                    : options->cpu_count > 1 ? "these CPUs"
                                             : "this CPU");
}

/* A call tree keeps the stretches on other CPUs, since a call's depth depends on them. */
static bool add_thread(struct lap_flow *flow, const struct lap_hw_thread *thread)
{
    if (!flow->options->cpu_count)
        return LAP_VEC_PUSH(&flow->threads, thread);

    struct lap_hw_thread *part = lap_pool_copy(&flow->pool, thread, sizeof *thread);
    const struct lap_hw_stretch **stretches =
        LAP_POOL_NEW(&flow->pool, const struct lap_hw_stretch *, thread->stretch_count);

    if (!part || !stretches)
        return false;
    part->stretches = stretches;
    part->stretch_count = 0;
    for (size_t i = 0; i < thread->stretch_count; i++)
        if (lap_flow_wants_cpu(flow->options, thread->stretches[i]->cpu))
            stretches[part->stretch_count++] = thread->stretches[i];
    return !part->stretch_count ||
           LAP_VEC_PUSH(&flow->threads, flow->options->form == LAP_FLOW_CALLS ? thread : part);
}

static int choose_threads(struct lap_flow *flow, struct lap_error *err)
{
    const struct lap_flow_options *options = flow->options;
    int status = check_choice(flow, err);

    if (status < 0)
        return status;
    LAP_VEC_FOR (thread, &flow->plan.threads)
        if (is_among(thread->tid, options->tids, options->tid_count) && !add_thread(flow, thread))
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
