/*
 * Turns OpenCSD's elements into steps.
 *
 * OpenCSD pushes, and steps are pulled, so it is fed a little at a time into a queue. A branch's
 * target is known only from what follows, so the newest step waits in the queue.
 */
#include "hw/coresight/tree.h"
#include "hw/decoder.h"

#define FEED_SIZE 256
#define THUMB_RUN 32 /* Thumb instructions have two sizes, which an entry holds for so many. */
#define EXCEPTION_SYSTEM_CALL 2

struct entry {
    struct lap_hw_step step;
    bool thumb;
    uint8_t sizes[THUMB_RUN];
};

struct progress {
    const struct lap_hw_unit *unit;
    const struct lap_hw_stretch *stretch;
    uint64_t marks, counter;
    bool following, ended;
    bool wants_target; /* The newest entry does. */
    bool in_missing_code;
    const struct lap_hw_mapping *missing;
};

struct decoder {
    struct lap_hw_decoder base;
    struct lap_etm_tree tree;
    struct lap_hw_sites *sites;
    struct progress at;
    LAP_VEC(struct entry) queue;
    size_t given;
    struct entry overflow; /* Takes what the queue has no memory for. */
};

static struct lap_hw_step step_at(const struct decoder *decoder, enum lap_hw_step_kind kind,
                                  uint64_t address)
{
    const struct lap_hw_clock *clock = &decoder->tree.recording->clock;
    const struct progress *at = &decoder->at;
    uint64_t time = at->unit->etm->counts_time && clock->mult && at->counter
                        ? lap_hw_clock_ns(clock, at->counter)
                        : 0;

    return (struct lap_hw_step){
        .kind = kind,
        .address = address,
        .stretch = at->stretch,
        .counter = at->counter,
        .time = time,
        .about = time ? time : at->unit->time,
    };
}

static struct entry *newest(struct decoder *decoder)
{
    return decoder->queue.count > decoder->given ? &decoder->queue.items[decoder->queue.count - 1]
                                                 : &decoder->overflow;
}

static struct entry *add(struct decoder *decoder, enum lap_hw_step_kind kind, uint64_t address)
{
    decoder->at.wants_target = false;
    if (LAP_VEC_PUSH(&decoder->queue, (struct entry){step_at(decoder, kind, address)}))
        return newest(decoder);
    decoder->sites->out_of_memory = true;
    return &decoder->overflow;
}

static const struct lap_hw_place *place_of(struct decoder *decoder, uint64_t address)
{
    struct lap_hw_step step = step_at(decoder, LAP_STEP_RUN, address);

    return &lap_hw_site_at(decoder->sites, step.stretch->pid, address, step.about)->place;
}

static uint32_t read_code(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
                          uint32_t size, uint8_t *buffer)
{
    const struct lap_hw_place *place =
        place_of(LAP_CONTAINER(context, struct decoder, tree), address);

    (void)space;
    size = place->code ? (uint32_t)LAP_MIN(size, place->code_size) : 0;
    if (size)
        memcpy(buffer, place->code, size);
    return size;
}

static void add_gap(struct decoder *decoder, enum lap_hw_gap gap, uint64_t address)
{
    add(decoder, LAP_STEP_GAP, address)->step.gap = gap;
    decoder->at.following = false;
    decoder->at.in_missing_code = gap == LAP_GAP_NO_CODE;
}

static void arrive(struct decoder *decoder, uint64_t address)
{
    if (decoder->at.wants_target)
        newest(decoder)->step.target = address;
    decoder->at.wants_target = false;
    if (!decoder->at.following)
        add(decoder, LAP_STEP_START, address);
    decoder->at.following = true;
    decoder->at.in_missing_code = false;
}

static enum lap_hw_branch branch_of(const ocsd_generic_trace_elem *range)
{
    if (!range->last_instr_exec ||
        (range->last_i_type != OCSD_INSTR_BR && range->last_i_type != OCSD_INSTR_BR_INDIRECT))
        return LAP_BRANCH_NONE;
    switch (range->last_i_subtype) {
    case OCSD_S_INSTR_BR_LINK:
        return LAP_BRANCH_CALL;
    case OCSD_S_INSTR_V8_RET:
    case OCSD_S_INSTR_V7_IMPLIED_RET:
        return LAP_BRANCH_RETURN;
    case OCSD_S_INSTR_V8_ERET:
        return LAP_BRANCH_FAR;
    default:
        return range->last_instr_cond ? LAP_BRANCH_CONDITIONAL : LAP_BRANCH_JUMP;
    }
}

static void fill_thumb_run(struct decoder *decoder, struct entry *entry, uint32_t most)
{
    struct lap_hw_step *step = &entry->step;

    entry->thumb = true;
    for (step->end = step->address; step->count < LAP_MIN(most, THUMB_RUN); step->count++) {
        const struct lap_hw_place *place = place_of(decoder, step->end);
        bool wide = place->code && place->code_size > 1 && place->code[1] >= 0xe8;

        step->last = step->end;
        step->end += entry->sizes[step->count] = wide ? 4 : 2;
    }
}

static void add_range(struct decoder *decoder, const ocsd_generic_trace_elem *range)
{
    struct entry *entry = NULL;

    arrive(decoder, range->st_addr);
    for (uint32_t left = range->num_instr_range; left; left -= entry->step.count) {
        entry = add(decoder, LAP_STEP_RUN, entry ? entry->step.end : range->st_addr);
        entry->step.count = 0;
        if (range->isa == ocsd_isa_thumb2) {
            fill_thumb_run(decoder, entry, left);
        } else {
            entry->step.count = left;
            entry->step.end = range->en_addr;
            entry->step.last = range->en_addr - 4;
        }
    }
    if (entry) {
        entry->step.branch = branch_of(range);
        decoder->at.wants_target = entry->step.branch != LAP_BRANCH_NONE;
    }
}

static void add_missing_code(struct decoder *decoder, uint64_t address)
{
    const struct lap_hw_mapping *mapping = place_of(decoder, address)->mapping;

    if (decoder->at.in_missing_code && decoder->at.missing == mapping)
        return;
    arrive(decoder, address);
    add_gap(decoder, LAP_GAP_NO_CODE, address);
    decoder->at.missing = mapping;
}

static void add_exception(struct decoder *decoder, const ocsd_generic_trace_elem *exception)
{
    struct lap_hw_step *last = &newest(decoder)->step;

    if (!exception->excep_ret_addr || decoder->at.in_missing_code)
        return;
    if (exception->exception_number == EXCEPTION_SYSTEM_CALL && last->kind == LAP_STEP_RUN &&
        last->branch == LAP_BRANCH_NONE && last->end == exception->en_addr) {
        last->branch = LAP_BRANCH_FAR;
    } else {
        arrive(decoder, exception->en_addr);
        add(decoder, LAP_STEP_INTERRUPT, exception->en_addr);
    }
    decoder->at.wants_target = true;
}

static void break_flow(struct decoder *decoder, bool overflow)
{
    const struct lap_hw_step *last = &newest(decoder)->step;

    decoder->at.following = decoder->at.wants_target = false;
    if (overflow && !(last->kind == LAP_STEP_GAP && last->gap == LAP_GAP_OVERFLOW))
        add_gap(decoder, LAP_GAP_OVERFLOW, 0);
}

static ocsd_datapath_resp_t on_element(const void *context, ocsd_trc_index_t index, uint8_t id,
                                       const ocsd_generic_trace_elem *element)
{
    struct decoder *decoder = LAP_CONTAINER(context, struct decoder, tree);
    struct progress *at = &decoder->at;
    const struct lap_hw_stretch *before = at->stretch;

    (void)index, (void)id;
    switch (element->elem_type) {
    case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
        at->stretch = lap_hw_stretch_at(at->unit, at->stretch, ++at->marks);
        at->in_missing_code &= at->stretch->tid == before->tid;
        break;
    case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
        add_range(decoder, element);
        break;
    case OCSD_GEN_TRC_ELEM_ADDR_NACC:
        add_missing_code(decoder, element->st_addr);
        break;
    case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH:
        add_gap(decoder, LAP_GAP_LOST, element->st_addr);
        break;
    case OCSD_GEN_TRC_ELEM_EXCEPTION:
        add_exception(decoder, element);
        break;
    case OCSD_GEN_TRC_ELEM_TRACE_ON:
        break_flow(decoder, element->trace_on_reason == TRACE_ON_OVERFLOW);
        break;
    case OCSD_GEN_TRC_ELEM_NO_SYNC:
        break_flow(decoder, element->unsync_eot_info == UNSYNC_OVERFLOW);
        if (element->unsync_eot_info == UNSYNC_BAD_PACKET)
            add_gap(decoder, LAP_GAP_BAD_PACKET, 0);
        break;
    case OCSD_GEN_TRC_ELEM_TIMESTAMP:
        at->counter = element->timestamp;
        break;
    default:
        break;
    }
    return OCSD_RESP_CONT;
}

static void refill(struct decoder *decoder)
{
    if (decoder->given) {
        decoder->queue.count -= decoder->given;
        memmove(decoder->queue.items, decoder->queue.items + decoder->given,
                decoder->queue.count * sizeof(struct entry));
        decoder->given = 0;
    }

    enum lap_etm_progress progress = lap_etm_tree_feed(&decoder->tree, FEED_SIZE);
    if (progress == LAP_ETM_FAULT)
        add_gap(decoder, LAP_GAP_BAD_PACKET, 0);
    if (progress != LAP_ETM_END)
        return;
    lap_etm_tree_flush(&decoder->tree);

    const struct lap_hw_fragment *fragment = decoder->at.unit->fragment;
    if (fragment->flags & LAP_AUX_TRUNCATED)
        add_gap(decoder, LAP_GAP_LOST, 0);
    lap_hw_recording_release(decoder->tree.recording, fragment->data, fragment->size);
    decoder->at.ended = true;
}

static bool next_step(struct lap_hw_decoder *base, struct lap_hw_step *step)
{
    struct decoder *decoder = LAP_CONTAINER(base, struct decoder, base);

    while (decoder->queue.count - decoder->given < 2 && !decoder->at.ended)
        refill(decoder);
    if (decoder->given == decoder->queue.count)
        return false;

    const struct entry *entry = &decoder->queue.items[decoder->given++];
    *step = entry->step;
    step->sizes = entry->thumb ? entry->sizes : NULL;
    return true;
}

static int start_unit(struct lap_hw_decoder *base, const struct lap_hw_unit *unit)
{
    struct decoder *decoder = LAP_CONTAINER(base, struct decoder, base);

    decoder->at = (struct progress){unit, unit->stretches};

    /* Planning built the same tree, so only memory can fail here. */
    int status = lap_etm_tree_start(&decoder->tree, unit->fragment, unit->etm, NULL);
    decoder->queue.count = decoder->given = 0;
    return status < 0 ? LAP_NO_MEMORY : 0;
}

static void close_decoder(struct lap_hw_decoder *base)
{
    struct decoder *decoder = LAP_CONTAINER(base, struct decoder, base);

    lap_etm_tree_close(&decoder->tree);
    LAP_VEC_FREE(&decoder->queue);
    free(decoder);
}

struct lap_hw_decoder *lap_etm_decoder_new(const struct lap_hw_plan *plan,
                                           struct lap_hw_sites *sites)
{
    struct decoder *decoder = malloc(sizeof *decoder);

    if (!decoder)
        return NULL;
    *decoder = (struct decoder){
        .base = {start_unit, next_step, close_decoder},
        .tree = {plan->recording, .on_element = on_element, .read_code = read_code},
        .sites = sites,
    };
    return &decoder->base;
}
