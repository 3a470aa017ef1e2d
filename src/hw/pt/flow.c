/*
 * Follows Intel PT through the code, a block at a time.
 *
 * libipt has decoders for this, but after code that they cannot read they skip to the next PSB,
 * thousands of branches later. Walking the blocks here, over its query decoder, resumes at the very
 * next address in the trace.
 *
 * An instruction is given only if a later packet shows that the flow got past it. So at the end of
 * the trace, at an overflow and at a bad packet the flow stops, although the code goes on.
 */
#include "hw/decoder.h"
#include "hw/pt/query.h"

#define RETURN_STACK_SIZE 64 /* The processor's. */
#define BDM64_MAX_BLOCKS 256
#define RELEASE_STEP (1U << 20)

/* Where the flow is. */
struct walk {
    const struct lap_hw_stretch *stretch;
    bool following; /* Else tracing is off, or the flow was lost, and the query is skimmed. */
    bool announced; /* A start step has been given since. */
    uint64_t address;

    bool has_gap; /* That comes after the step just given. */
    enum lap_hw_gap gap;
    bool in_missing_code;
    const struct lap_hw_mapping *missing;

    uint64_t returns[RETURN_STACK_SIZE];
    unsigned top, depth;

    /* Direct jumps use no trace, so a loop of them must be noticed: by Brent's method. */
    uint64_t jumps, landmark;
};

struct decoder {
    struct lap_hw_decoder base;
    const struct lap_hw_plan *plan;
    struct lap_hw_sites *sites;
    struct lap_pt_query query;
    struct walk walk;
    size_t unreleased;
};

static uint64_t about(const struct decoder *decoder)
{
    return decoder->query.time ? decoder->query.time : decoder->query.unit->time;
}

static void begin_step(struct decoder *decoder, enum lap_hw_step_kind kind,
                       struct lap_hw_step *step)
{
    *step = (struct lap_hw_step){
        .kind = kind,
        .address = decoder->walk.address,
        .stretch = decoder->walk.stretch,
        .counter = decoder->query.counter,
        .time = decoder->query.time,
        .about = about(decoder),
    };
}

static struct lap_hw_site *site_at(struct decoder *decoder, uint64_t address)
{
    return lap_hw_site_at(decoder->sites, decoder->walk.stretch->pid, address, about(decoder));
}

static const struct lap_hw_site *decoded_site(struct decoder *decoder, uint64_t address)
{
    struct lap_hw_site *site = site_at(decoder, address);

    if (LAP_UNLIKELY(site->block.mode != decoder->query.mode))
        lap_x86_decode_block(decoder->sites, site, decoder->query.mode);
    return site;
}

/* Goes to the address that the trace has just given. */
static void arrive(struct decoder *decoder)
{
    struct walk *walk = &decoder->walk;

    walk->address = decoder->query.address;
    walk->following = walk->address != 0;
    walk->jumps = 0;
    walk->stretch = lap_hw_stretch_at(decoder->query.unit, walk->stretch, decoder->query.marks);
}

static void lose(struct walk *walk, enum lap_hw_gap gap)
{
    walk->following = false;
    walk->depth = 0;
    walk->has_gap = true;
    walk->gap = gap;
}

static bool give_gap(struct decoder *decoder, struct lap_hw_step *step)
{
    begin_step(decoder, LAP_STEP_GAP, step);
    step->gap = decoder->walk.gap;
    decoder->walk.has_gap = decoder->walk.announced = false;
    return true;
}

static bool give_plain_gap(struct decoder *decoder, enum lap_hw_gap gap, struct lap_hw_step *step)
{
    decoder->walk.address = 0;
    decoder->walk.in_missing_code = false;
    lose(&decoder->walk, gap);
    return give_gap(decoder, step);
}

/* True with a gap. Otherwise the flow is being followed again, unless the unit has ended. */
static bool find_flow(struct decoder *decoder, struct lap_hw_step *step)
{
    struct walk *walk = &decoder->walk;

    for (;;) {
        enum lap_pt_find found = lap_pt_query_skim(&decoder->query);

        if (found == LAP_PT_END)
            return false;
        if (found == LAP_PT_BAD_PACKET)
            return give_plain_gap(decoder, LAP_GAP_BAD_PACKET, step);
        if (found == LAP_PT_OVERFLOW) {
            give_plain_gap(decoder, LAP_GAP_OVERFLOW, step);
            arrive(decoder);
            return true;
        }

        const struct lap_hw_stretch *before = walk->stretch;
        arrive(decoder);
        if (!walk->following)
            continue;

        /* One gap stands for a whole stay in a file that is missing. */
        const struct lap_hw_place *place = &site_at(decoder, walk->address)->place;
        if (!walk->in_missing_code || place->code || place->mapping != walk->missing ||
            before != walk->stretch)
            return false;
        walk->following = false;
    }
}

static bool is_flow_event(const struct lap_pt_query *query, enum pt_event_type type)
{
    return query->pending == LAP_PT_FLOW_EVENT && query->event.type == type;
}

static bool is_at_end(const struct lap_pt_query *query)
{
    return !query->pending &&
           (query->status == -pte_eos || (query->status >= 0 && query->status & pts_eos));
}

/* Nothing shows that the flow went on from here, whatever the code says. */
static bool breaks_flow(const struct lap_pt_query *query)
{
    if (query->pending)
        return is_flow_event(query, ptev_overflow) || is_flow_event(query, ptev_enabled);
    return is_at_end(query) ? !query->unit->stop_address : query->status < 0;
}

/* The address that the next event, or the next unit, waits for; 0 if none. */
static uint64_t barrier(const struct lap_pt_query *query)
{
    if (query->pending == LAP_PT_WAYPOINT)
        return query->waypoint;
    if (is_flow_event(query, ptev_async_disabled))
        return query->event.variant.async_disabled.at;
    if (is_flow_event(query, ptev_async_branch))
        return query->event.variant.async_branch.from;
    return is_at_end(query) ? query->unit->stop_address : 0;
}

static void pass_event(struct lap_pt_query *query)
{
    lap_pt_query_take_event(query);
    lap_pt_query_fetch_event(query);
}

/*
 * Erratum SKD022: a VM entry that turns tracing off may have a FUP, as if it had not run. True if
 * that is so here; the event is then what it should have been.
 */
static bool mend_vm_entry(struct decoder *decoder)
{
    struct pt_event *event = &decoder->query.event;

    if (!decoder->query.has_erratum_skd022 || event->type != ptev_async_disabled)
        return false;

    const struct lap_x86_block *block = &decoded_site(decoder, decoder->walk.address)->block;
    uint64_t target = event->variant.async_disabled.ip;

    if (block->count != 1 || block->last.effect != LAP_X86_ENTERS_VM)
        return false;
    event->type = ptev_disabled;
    event->variant.disabled.ip = target;
    return true;
}

static bool give_interrupt(struct decoder *decoder, struct lap_hw_step *step)
{
    begin_step(decoder, LAP_STEP_INTERRUPT, step);
    decoder->walk.following = false;
    if (lap_pt_query_take_event(&decoder->query) == LAP_PT_BRANCH) {
        arrive(decoder);
        step->target = decoder->walk.address;
    }
    return true;
}

/* How many of a block's instructions come before `limit`: all, unless one of them starts there. */
static uint32_t count_before(const struct lap_hw_site *site, uint64_t limit)
{
    uint32_t count = 0;

    for (uint64_t at = site->address; count < site->block.count && at != limit; count++)
        at += site->block.sizes[count];
    return count;
}

/* How many of a block's instructions the trace shows to have run. Passes their waypoints. */
static uint32_t count_shown(struct lap_pt_query *query, const struct lap_hw_site *site)
{
    for (uint32_t passed = 0;;) {
        uint32_t count = count_before(site, barrier(query));

        if (count < passed)
            return site->block.count; /* It is in this block's next round. */
        if (count == site->block.count || query->pending != LAP_PT_WAYPOINT)
            return count;
        passed = count;
        pass_event(query);
        if (breaks_flow(query))
            return passed;
    }
}

static void cut_run(struct lap_hw_step *step, uint32_t count)
{
    step->count = count;
    step->end = step->address;
    for (uint32_t i = 0; i < count; i++) {
        step->last = step->end;
        step->end += step->sizes[i];
    }
}

/* Whether the flow gets from one address to another without a branch that needs the trace. */
static bool leads_to(struct decoder *decoder, uint64_t address, uint64_t goal)
{
    for (unsigned blocks = 0; blocks < BDM64_MAX_BLOCKS && address != goal; blocks++) {
        const struct lap_hw_site *site = decoded_site(decoder, address);
        const struct lap_x86_instruction *last = &site->block.last;

        if (count_before(site, goal) < site->block.count)
            return true;
        if (!site->block.count || last->branch == LAP_BRANCH_CONDITIONAL ||
            (last->branch != LAP_BRANCH_NONE && !last->direct))
            return false;
        address = last->direct ? last->target : address + site->block.size;
    }
    return address == goal;
}

/* Erratum BDM64: a branch's packet may be wrong if a transaction aborts right after it. */
static void mend_branch_before_abort(struct decoder *decoder, struct lap_hw_step *step)
{
    struct lap_pt_query *query = &decoder->query;

    lap_pt_query_fetch_event(query);
    if (query->pending != LAP_PT_WAYPOINT || query->event.type != ptev_tsx ||
        !query->event.variant.tsx.aborted ||
        leads_to(decoder, decoder->walk.address, query->waypoint))
        return;
    decoder->walk.address = query->waypoint;
    if (step->branch == LAP_BRANCH_NONE || step->branch == LAP_BRANCH_CONDITIONAL)
        step->branch = query->waypoint == step->end ? LAP_BRANCH_NONE : LAP_BRANCH_CONDITIONAL;
    step->target = step->branch == LAP_BRANCH_NONE ? 0 : query->waypoint;
}

static void jump_directly(struct walk *walk, uint64_t target)
{
    walk->address = target;
    if (walk->jumps && target == walk->landmark)
        lose(walk, LAP_GAP_WRONG_CODE);
    walk->jumps++;
    if ((walk->jumps & (walk->jumps - 1)) == 0)
        walk->landmark = target;
}

/* Completes the step and moves on. Returns 0 or libipt's error. */
static int ask_trace(struct decoder *decoder, const struct lap_x86_instruction *branch,
                     uint64_t expected_return, struct lap_hw_step *step)
{
    struct walk *walk = &decoder->walk;
    bool conditional = branch->branch == LAP_BRANCH_CONDITIONAL, taken = false;
    int status = -pte_bad_query;

    /* A return to where the processor expected is given as a branch that was taken. */
    if (conditional || branch->branch == LAP_BRANCH_RETURN)
        status = lap_pt_query_taken(&decoder->query, &taken);
    if (status == 0) {
        if (!conditional && !(taken && expected_return))
            return taken ? -pte_retstack_empty : -pte_bad_retcomp;
        step->target = !taken ? 0 : conditional ? branch->target : expected_return;
        step->branch = taken ? branch->branch : LAP_BRANCH_NONE;
        walk->address = taken ? step->target : step->end;
        walk->jumps = 0;
    } else if (status == -pte_bad_query && !conditional &&
               (status = lap_pt_query_target(&decoder->query)) == 0) {
        arrive(decoder);
        step->target = walk->address;
    }
    return status;
}

static uint64_t track_returns(struct walk *walk, const struct lap_x86_instruction *branch,
                              uint64_t after)
{
    /* A call to the next instruction only reads the program counter, and is not remembered. */
    if (branch->branch == LAP_BRANCH_CALL && !(branch->direct && branch->target == after)) {
        walk->returns[walk->top++ % RETURN_STACK_SIZE] = after;
        walk->depth += walk->depth < RETURN_STACK_SIZE;
    } else if (branch->branch == LAP_BRANCH_RETURN && walk->depth) {
        walk->depth--;
        return walk->returns[--walk->top % RETURN_STACK_SIZE];
    }
    return 0;
}

/* Whether tracing turns off at this branch: it leaves for the kernel, or for filtered code. */
static bool leaves_trace(const struct lap_pt_query *query, const struct lap_x86_instruction *branch,
                         bool needs_trace)
{
    return is_flow_event(query, ptev_disabled) &&
           (needs_trace ||
            (!query->event.ip_suppressed && query->event.variant.disabled.ip == branch->target));
}

static void take_branch(struct decoder *decoder, const struct lap_x86_instruction *branch,
                        struct lap_hw_step *step)
{
    struct lap_pt_query *query = &decoder->query;
    struct walk *walk = &decoder->walk;
    bool needs_trace = !branch->direct || branch->branch == LAP_BRANCH_CONDITIONAL;

    /* A far branch has side effects of its own. No other is left to wait for beyond a packet. */
    while (LAP_UNLIKELY(query->pending == LAP_PT_SIDE_EFFECT) && needs_trace)
        pass_event(query);
    step->branch = branch->branch;
    if (LAP_UNLIKELY(leaves_trace(query, branch, needs_trace))) {
        step->target = query->event.ip_suppressed ? 0 : query->event.variant.disabled.ip;
        lap_pt_query_take_event(query);
        walk->following = false;
        return;
    }

    /* Not before: a call into filtered code is returned from there, unseen. */
    uint64_t expected_return = track_returns(walk, branch, step->end);
    if (!needs_trace) {
        jump_directly(walk, step->target = branch->target);
        return;
    }

    int status = query->pending      ? -pte_bad_query
                 : query->status < 0 ? query->status
                                     : ask_trace(decoder, branch, expected_return, step);
    if (LAP_LIKELY(status == 0)) {
        if (LAP_UNLIKELY(query->has_erratum_bdm64))
            mend_branch_before_abort(decoder, step);
        return;
    }
    if (branch->branch == LAP_BRANCH_CONDITIONAL)
        step->branch = LAP_BRANCH_NONE;
    walk->address = step->last;
    walk->following = false;

    /* The end of the trace and bad packets are for the skimming to find. */
    if (query->status >= 0)
        lose(walk, status == -pte_retstack_empty ? LAP_GAP_NO_CALLER : LAP_GAP_WRONG_CODE);
}

/* Tracing turns off at a write to CR3 if only some address spaces are traced. */
static void take_side_effect(struct decoder *decoder, enum lap_x86_effect effect)
{
    struct lap_pt_query *query = &decoder->query;

    if (query->pending == LAP_PT_SIDE_EFFECT && query->effect == effect)
        pass_event(query);
    if (effect == LAP_X86_WRITES_CR3 && is_flow_event(query, ptev_disabled) &&
        query->event.ip_suppressed) {
        lap_pt_query_take_event(query);
        decoder->walk.following = false;
    }
}

/* The flow is not at a barrier, so the first instruction ran. */
static bool give_run(struct decoder *decoder, bool has_barrier, struct lap_hw_step *step)
{
    struct walk *walk = &decoder->walk;
    const struct lap_hw_site *site = decoded_site(decoder, walk->address);
    const struct lap_x86_block *block = &site->block;

    walk->in_missing_code = !site->place.code;
    if (LAP_UNLIKELY(!block->count)) {
        walk->missing = site->place.mapping;
        lose(walk, site->place.code ? LAP_GAP_WRONG_CODE : LAP_GAP_NO_CODE);
        return give_gap(decoder, step);
    }
    begin_step(decoder, LAP_STEP_RUN, step);
    step->count = block->count;
    step->sizes = block->sizes;
    step->end = step->address + block->size;
    step->last = step->end - block->last.size;

    uint32_t count = LAP_UNLIKELY(has_barrier) ? count_shown(&decoder->query, site) : block->count;
    if (LAP_UNLIKELY(count < block->count)) {
        cut_run(step, count);
        walk->address = step->end;
    } else if (LAP_LIKELY(block->last.branch != LAP_BRANCH_NONE)) {
        take_branch(decoder, &block->last, step);
    } else {
        walk->address = step->end;
        take_side_effect(decoder, block->last.effect);
    }
    return true;
}

static bool next_step(struct lap_hw_decoder *base, struct lap_hw_step *step)
{
    struct decoder *decoder = LAP_CONTAINER(base, struct decoder, base);
    struct lap_pt_query *query = &decoder->query;
    struct walk *walk = &decoder->walk;

    for (;;) {
        if (LAP_UNLIKELY(walk->has_gap))
            return give_gap(decoder, step);
        if (LAP_UNLIKELY(!walk->following)) {
            bool in_mid_flow = query->fresh && !query->marks && query->unit->in_mid_flow;

            if (find_flow(decoder, step))
                return true;
            if (!walk->following)
                return false;
            walk->announced = in_mid_flow;
        }
        if (LAP_UNLIKELY(!walk->announced)) {
            walk->announced = true;
            begin_step(decoder, LAP_STEP_START, step);
            return true;
        }
        if (LAP_LIKELY(query->status == 0 && !query->pending))
            return give_run(decoder, false, step);
        lap_pt_query_fetch_event(query);

        bool at_barrier = barrier(query) == walk->address;
        if (breaks_flow(query) || (at_barrier && !query->pending))
            walk->following = false;
        else if (at_barrier && query->pending == LAP_PT_WAYPOINT)
            lap_pt_query_take_event(query);
        else if (at_barrier && !mend_vm_entry(decoder))
            return give_interrupt(decoder, step);
        else
            return give_run(decoder, barrier(query) != 0, step);
    }
}

/* Reading a page also maps its neighbours, so whole files are given back, now and then. */
static void release_trace(struct decoder *decoder, size_t size)
{
    decoder->unreleased += size;
    if (decoder->unreleased < RELEASE_STEP)
        return;
    decoder->unreleased = 0;
    LAP_VEC_FOR (file, &decoder->plan->recording->files)
        lap_file_release(file, 0, file->size);
}

static int start_unit(struct lap_hw_decoder *base, const struct lap_hw_unit *unit)
{
    struct decoder *decoder = LAP_CONTAINER(base, struct decoder, base);

    release_trace(decoder, unit->size);
    decoder->walk =
        (struct walk){.stretch = unit->stretches, .has_gap = unit->after_loss, .gap = LAP_GAP_LOST};
    return lap_pt_query_open(&decoder->query, decoder->plan->recording, unit) ? 0 : LAP_NO_MEMORY;
}

static void close_decoder(struct lap_hw_decoder *base)
{
    struct decoder *decoder = LAP_CONTAINER(base, struct decoder, base);

    lap_pt_query_close(&decoder->query);
    free(decoder);
}

struct lap_hw_decoder *lap_pt_decoder_new(const struct lap_hw_plan *plan,
                                          struct lap_hw_sites *sites)
{
    struct decoder *decoder = malloc(sizeof *decoder);

    if (!decoder)
        return NULL;
    *decoder = (struct decoder){{start_unit, next_step, close_decoder}, plan, sites};
    return &decoder->base;
}
