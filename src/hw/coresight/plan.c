/* Finds which CPUs wrote to each CoreSight fragment, and which threads their contexts name. */
#include "hw/plan.h"
#include "hw/coresight/tree.h"

#define FEED_SIZE 65536

/* TRCCONFIGR: the thread's id is traced as the context ID, or by a kernel at EL2 as the VMID. */
#define TRACES_CONTEXT_ID (1U << 6)
#define VMID_IS_CONTEXT_ID (1U << 15)

/* One trace ID's progress through a fragment. */
struct channel {
    bool has_unit, restarted, timed;
    size_t unit, stretch;
    uint64_t marks, counter;
};

struct planner {
    struct lap_etm_tree tree;
    struct lap_hw_plan *plan;
    struct channel channels[LAP_ETM_IDS];
    bool any_timestamp, out_of_memory;
};

static void planner_free(struct planner *planner)
{
    lap_etm_tree_close(&planner->tree);
}

static int32_t thread_in(const struct planner *planner, const struct lap_etm_unit *etm,
                         const ocsd_pe_context *context)
{
    const struct lap_hw_fragment *fragment = planner->tree.fragment;

    if (etm->configr & VMID_IS_CONTEXT_ID && context->vmid_valid)
        return (int32_t)(context->vmid & INT32_MAX);
    if (etm->configr & TRACES_CONTEXT_ID && context->ctxt_id_valid)
        return (int32_t)(context->context_id & INT32_MAX);
    if (fragment->buffer->cpu == LAP_UNKNOWN)
        return fragment->buffer->tid;

    /* The record names the thread that ran last on its own CPU, and says nothing of the others. */
    return lap_hw_fragment_follows_task(fragment) && fragment->aux->cpu == etm->cpu
               ? fragment->aux->tid
               : LAP_UNKNOWN;
}

static bool add_unit(struct planner *planner, struct channel *channel,
                     const struct lap_etm_unit *etm)
{
    const struct lap_hw_fragment *fragment = planner->tree.fragment;
    struct lap_hw_unit unit = {
        .lane = (size_t)(etm - planner->plan->recording->etm_units.items),
        .size = fragment->size,
        .time = fragment->aux ? fragment->aux->time : 0,
        .fragment = fragment,
        .etm = etm,
    };

    channel->has_unit = true;
    channel->unit = planner->plan->units.count;
    return LAP_VEC_PUSH(&planner->plan->units, unit);
}

/* While tracing was off the thread may have been on another CPU, so that too starts a stretch. */
static bool meet_context(struct planner *planner, struct channel *channel,
                         const struct lap_etm_unit *etm, const ocsd_pe_context *context)
{
    struct lap_hw_plan *plan = planner->plan;
    int32_t tid = thread_in(planner, etm, context);

    channel->marks++;
    if (channel->has_unit && !channel->restarted &&
        plan->stretches.items[channel->stretch].tid == tid)
        return true;
    if (!channel->has_unit && !add_unit(planner, channel, etm))
        return false;
    channel->restarted = channel->timed = false;
    channel->stretch = plan->stretches.count;
    return LAP_VEC_PUSH(&plan->stretches,
                        (struct lap_hw_stretch){channel->unit, channel->marks, LAP_UNKNOWN, tid,
                                                etm->cpu, channel->counter});
}

static ocsd_datapath_resp_t on_element(const void *context, ocsd_trc_index_t index, uint8_t id,
                                       const ocsd_generic_trace_elem *element)
{
    struct planner *planner = LAP_CONTAINER(context, struct planner, tree);
    const struct lap_etm_unit *etm = lap_etm_tree_unit(&planner->tree, id);

    (void)index;
    if (!etm || planner->out_of_memory)
        return OCSD_RESP_CONT;

    struct channel *channel = &planner->channels[id];
    if (element->elem_type == OCSD_GEN_TRC_ELEM_PE_CONTEXT) {
        planner->out_of_memory = !meet_context(planner, channel, etm, &element->context);
    } else if (element->elem_type == OCSD_GEN_TRC_ELEM_TRACE_ON) {
        channel->restarted = true;
    } else if (element->elem_type == OCSD_GEN_TRC_ELEM_TIMESTAMP && element->timestamp) {
        if (channel->has_unit && !channel->timed && !channel->restarted)
            planner->plan->stretches.items[channel->stretch].order = element->timestamp;
        channel->counter = element->timestamp;
        channel->timed = planner->any_timestamp = true;
    }
    return OCSD_RESP_CONT;
}

static uint32_t read_no_code(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
                             uint32_t size, uint8_t *buffer)
{
    (void)context, (void)address, (void)space, (void)size, (void)buffer;
    return 0;
}

/* A stretch with no timestamp before or in it goes just before the next of its CPU that has one. */
static void fill_in_order(struct planner *planner)
{
    struct lap_hw_plan *plan = planner->plan;

    for (size_t i = plan->stretches.count; i--;) {
        struct lap_hw_stretch *stretch = &plan->stretches.items[i];
        const struct lap_hw_unit *unit = &plan->units.items[stretch->unit];
        uint64_t *later = &planner->channels[unit->etm->traceidr % LAP_ETM_IDS].counter;

        if (!planner->any_timestamp)
            stretch->order = unit->time;
        else if (!stretch->order)
            stretch->order = *later;
        *later = stretch->order;
    }
}

/* A sink that has overwritten itself starts with a barrier. In a snapshot no flag says so. */
static bool follows_overwriting(const struct lap_hw_fragment *fragment)
{
    static const char barrier[] =
        "\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff\x7f";

    return (fragment->flags & (LAP_AUX_OVERWRITE | LAP_AUX_RAW)) == LAP_AUX_OVERWRITE &&
           fragment->size >= LAP_ETM_FRAME_SIZE &&
           memcmp(fragment->data, barrier, LAP_ETM_FRAME_SIZE) == 0;
}

/* What a CPU has lost may have been any thread's. */
static bool list_losses(struct lap_hw_plan *plan)
{
    const struct lap_hw_recording *recording = plan->recording;
    bool per_cpu = !recording->buffers.count || recording->buffers.items[0].cpu != LAP_UNKNOWN;
    bool enough = true;

    LAP_VEC_FOR (aux, &recording->aux)
        if (!aux->size && aux->flags & LAP_AUX_TRUNCATED)
            enough &= LAP_VEC_PUSH(
                &plan->losses, (struct lap_hw_loss){per_cpu ? LAP_UNKNOWN : aux->tid, aux->time});
    if (plan->losses.count)
        lap_problem(plan->problems, LAP_WARNING, recording->path, LAP_NO_OFFSET,
                    "trace is missing: the kernel could not always start the trace unit");
    LAP_VEC_FOR (fragment, &plan->streams.fragments) {
        const struct lap_hw_aux *aux = fragment->aux;

        if (aux && aux->time && follows_overwriting(fragment))
            enough &=
                LAP_VEC_PUSH(&plan->losses,
                             (struct lap_hw_loss){per_cpu ? LAP_UNKNOWN : aux->tid, aux->time - 1});
    }
    return enough;
}

int lap_etm_plan(struct lap_hw_plan *plan, struct lap_error *err)
{
    LAP_SCOPED(planner_free)
    struct planner planner = {
        .tree = {plan->recording, .on_element = on_element, .read_code = read_no_code},
        .plan = plan,
    };
    int status = lap_hw_split(plan->recording, plan->problems, &plan->streams.fragments, err);

    for (size_t i = 0; i < plan->streams.fragments.count && status == 0; i++) {
        const struct lap_hw_fragment *fragment = &plan->streams.fragments.items[i];

        if ((status = lap_etm_tree_start(&planner.tree, fragment, NULL, err)) < 0)
            break;
        for (size_t id = 0; id < LAP_ETM_IDS; id++)
            planner.channels[id] = (struct channel){.counter = planner.channels[id].counter};
        while (lap_etm_tree_feed(&planner.tree, FEED_SIZE) != LAP_ETM_END)
            continue;
        lap_etm_tree_flush(&planner.tree);
        lap_hw_recording_release(plan->recording, fragment->data, fragment->size);
        if (planner.out_of_memory)
            return lap_fail_memory(err);
    }
    fill_in_order(&planner);
    return status == 0 && !list_losses(plan) ? lap_fail_memory(err) : status;
}
