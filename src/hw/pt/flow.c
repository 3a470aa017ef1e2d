/*
 * Follows Intel PT through the code, a block at a time.
 *
 * libipt has decoders for this, but after code that they cannot read they skip to the next PSB,
 * thousands of branches later. Walking the blocks here, over its query decoder, resumes at the very
 * next address in the trace.
 */
#include "hw/decoder.h"
#include "hw/pt/query.h"

#define RETURN_STACK_SIZE 64 /* The processor's. */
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

static struct lap_hw_site *current_site(struct decoder *decoder)
{
    struct walk *walk = &decoder->walk;

    return lap_hw_site_at(decoder->sites, walk->stretch->pid, walk->address, about(decoder));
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
        const struct lap_hw_place *place = &current_site(decoder)->place;
        if (!walk->in_missing_code || place->code || place->mapping != walk->missing ||
            before != walk->stretch)
            return false;
        walk->following = false;
    }
}

/* Where the flow must stop although the code goes on; 0 if nowhere. */
static uint64_t barrier(const struct lap_pt_query *query)
{
    if (!query->has_event)
        return query->status == -pte_eos || (query->status >= 0 && query->status & pts_eos)
                   ? query->unit->stop_address
                   : 0;
    if (query->event.type == ptev_async_disabled)
        return query->event.variant.async_disabled.at;
    return query->event.type == ptev_async_branch ? query->event.variant.async_branch.from : 0;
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

/* Shortens a run to the instructions before `limit`, if that is where one of them starts. */
static bool cut_run(struct lap_hw_step *step, uint64_t limit)
{
    uint64_t at = step->address;

    for (uint32_t count = 1; count < step->count; count++) {
        at += step->sizes[count - 1];
        if (at == limit) {
            step->count = count;
            step->last = at - step->sizes[count - 1];
            step->end = at;
            return true;
        }
    }
    return false;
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
    return query->has_event && query->event.type == ptev_disabled &&
           (needs_trace ||
            (!query->event.ip_suppressed && query->event.variant.disabled.ip == branch->target));
}

static void take_branch(struct decoder *decoder, const struct lap_x86_instruction *branch,
                        struct lap_hw_step *step)
{
    struct lap_pt_query *query = &decoder->query;
    struct walk *walk = &decoder->walk;
    bool needs_trace = !branch->direct || branch->branch == LAP_BRANCH_CONDITIONAL;
    uint64_t expected_return = track_returns(walk, branch, step->end);

    step->branch = branch->branch;
    if (LAP_UNLIKELY(leaves_trace(query, branch, needs_trace))) {
        step->target = query->event.ip_suppressed ? 0 : query->event.variant.disabled.ip;
        lap_pt_query_take_event(query);
        walk->following = false;
        return;
    }
    if (!needs_trace) {
        jump_directly(walk, step->target = branch->target);
        return;
    }

    int status = query->has_event    ? -pte_bad_query
                 : query->status < 0 ? query->status
                                     : ask_trace(decoder, branch, expected_return, step);
    if (LAP_LIKELY(status == 0))
        return;
    if (branch->branch == LAP_BRANCH_CONDITIONAL)
        step->branch = LAP_BRANCH_NONE;
    walk->address = step->last;
    walk->following = false;

    /* The end of the trace and bad packets are for the skimming to find. */
    if (query->status >= 0)
        lose(walk, status == -pte_retstack_empty ? LAP_GAP_NO_CALLER : LAP_GAP_WRONG_CODE);
}

static bool give_run(struct decoder *decoder, uint64_t limit, struct lap_hw_step *step)
{
    struct walk *walk = &decoder->walk;
    struct lap_hw_site *site = current_site(decoder);
    const struct lap_x86_block *block = &site->block;

    if (LAP_UNLIKELY(block->mode != decoder->query.mode))
        lap_hw_site_decode(decoder->sites, site, decoder->query.mode);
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
    if ((limit && cut_run(step, limit)) || block->last.branch == LAP_BRANCH_NONE)
        walk->address = step->end;
    else
        take_branch(decoder, &block->last, step);
    return true;
}

/* Such an event says that the flow did not go on from here, whatever the code says. */
static bool breaks_flow(const struct lap_pt_query *query)
{
    if (query->has_event)
        return query->event.type == ptev_overflow || query->event.type == ptev_enabled;
    return query->status < 0 && query->status != -pte_eos;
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
        if (LAP_UNLIKELY(query->status & pts_event_pending))
            lap_pt_query_fetch_event(query);

        uint64_t limit = barrier(query);
        if (LAP_UNLIKELY(limit == walk->address && query->has_event))
            return give_interrupt(decoder, step);
        if (LAP_LIKELY(limit != walk->address && !breaks_flow(query)))
            return give_run(decoder, limit, step);
        walk->following = false;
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
