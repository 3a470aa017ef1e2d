#include "hw/calls.h"

/* How far down the stack a jump's or return's destination is looked for. */
#define MAX_UNWIND 1024

/* Lazy binding goes through three stubs. None is longer than this on x86-64 or AArch64. */
#define MAX_STUBS 4
#define MAX_STUB_LENGTH 8

static struct lap_hw_site *site_at(struct lap_hw_calls *calls, uint64_t address)
{
    struct lap_hw_sites *sites = calls->reader->sites;
    struct lap_hw_site *site =
        lap_hw_site_at(sites, calls->step.stretch->pid, address, calls->step.about);

    lap_hw_site_name(sites, site);
    return site;
}

static bool is_cold_part(const struct lap_hw_site *site)
{
    return site->name.function && strstr(site->name.function, ".cold");
}

static bool is_entry(const struct lap_hw_site *site)
{
    return site->name.function && site->name.offset == 0 && !is_cold_part(site);
}

/* Code without names counts as one function for each file. */
static bool same_function(const struct lap_hw_site *a, const struct lap_hw_site *b)
{
    if (!a->name.function || !b->name.function)
        return a->name.function == b->name.function && a->place.mapping == b->place.mapping;
    return a->address - a->name.offset == b->address - b->name.offset;
}

static void emit(struct lap_hw_calls *calls, enum lap_hw_call_kind kind, struct lap_hw_site *site,
                 struct lap_hw_site *from)
{
    const struct lap_hw_step *step = &calls->step;
    struct lap_hw_call call = {
        kind,          step->gap,  calls->base + (int64_t)calls->stack.count,
        site,          from,       step->stretch,
        step->counter, step->time, step->about,
    };

    if (!LAP_VEC_PUSH(&calls->queue, call))
        calls->reader->sites->out_of_memory = true;
}

static void push(struct lap_hw_calls *calls, enum lap_hw_call_kind kind, struct lap_hw_frame frame,
                 struct lap_hw_site *from)
{
    emit(calls, kind, frame.site, from);
    if (!LAP_VEC_PUSH(&calls->stack, frame))
        calls->reader->sites->out_of_memory = true;
}

static void pop_to(struct lap_hw_calls *calls, size_t count, struct lap_hw_site *from)
{
    while (calls->stack.count > count) {
        calls->stack.count--;
        emit(calls, LAP_CALL_LEAVE, calls->stack.items[calls->stack.count].site, from);
    }
}

/* The number of frames up to the newest that is of this function; 0 if there is none. */
static size_t frames_up_to(const struct lap_hw_calls *calls, const struct lap_hw_site *site)
{
    for (size_t count = calls->stack.count; count && calls->stack.count - count < MAX_UNWIND;
         count--)
        if (same_function(calls->stack.items[count - 1].site, site))
            return count;
    return 0;
}

/* Control turns up somewhere by way of the kernel, or of a gap. */
static void land(struct lap_hw_calls *calls, struct lap_hw_site *site, struct lap_hw_site *from)
{
    size_t count = frames_up_to(calls, site);
    bool in_top =
        calls->stack.count && (count == calls->stack.count || is_cold_part(site) ||
                               (!site->name.function && !calls->after_gap && site->place.code));

    if (in_top)
        return;
    if (is_entry(site))
        push(calls, LAP_CALL_ENTER, (struct lap_hw_frame){site}, from);
    else if (count)
        pop_to(calls, count, from);
    else
        push(calls, LAP_CALL_RESUME, (struct lap_hw_frame){site}, NULL);
}

static void settle_pending(struct lap_hw_calls *calls)
{
    if (calls->pending.site)
        push(calls, LAP_CALL_ENTER, calls->pending, calls->pending_from);
    calls->pending.site = NULL;
}

static void take_call(struct lap_hw_calls *calls, struct lap_hw_site *target)
{
    calls->pending = (struct lap_hw_frame){target, calls->step.end};
    calls->pending_from = calls->last;
    calls->pending_jumps = 0;
    if (target->name.function)
        settle_pending(calls);
}

/* True if the run was a stub's jump onwards. */
static bool follow_stub(struct lap_hw_calls *calls)
{
    const struct lap_hw_step *step = &calls->step;

    if (step->kind != LAP_STEP_RUN || step->branch != LAP_BRANCH_JUMP || !step->target ||
        step->count > MAX_STUB_LENGTH || calls->pending_jumps++ == MAX_STUBS)
        return false;

    struct lap_hw_site *target = site_at(calls, step->target);
    if (target->name.function || target->place.mapping != calls->pending.site->place.mapping) {
        calls->pending.site = target;
        settle_pending(calls);
    }
    return true;
}

static void take_return(struct lap_hw_calls *calls, struct lap_hw_site *target)
{
    size_t top = calls->stack.count, count = top;

    while (count && top - count < MAX_UNWIND &&
           calls->stack.items[count - 1].return_address != calls->step.target)
        count--;
    if (count && top - count < MAX_UNWIND) {
        pop_to(calls, count - 1, calls->last);
        return;
    }
    pop_to(calls, top - (top > 0), calls->last);
    if (!calls->stack.count) {
        calls->base--;
        push(calls, LAP_CALL_RESUME, (struct lap_hw_frame){target}, NULL);
    } else if ((count = frames_up_to(calls, target))) {
        pop_to(calls, count, calls->last);
    }
}

static void take_jump(struct lap_hw_calls *calls, struct lap_hw_site *target)
{
    if (!calls->stack.count || !target->name.function || same_function(target, calls->last))
        return;

    struct lap_hw_frame top = calls->stack.items[calls->stack.count - 1];
    if (is_entry(target)) {
        pop_to(calls, calls->stack.count - 1, calls->last);
        push(calls, LAP_CALL_ENTER, (struct lap_hw_frame){target, top.return_address}, calls->last);
        return;
    }

    size_t count = frames_up_to(calls, target);
    if (count)
        pop_to(calls, count, calls->last);
}

static void take_run(struct lap_hw_calls *calls)
{
    const struct lap_hw_step *step = &calls->step;
    struct lap_hw_site *target = step->target ? site_at(calls, step->target) : NULL;

    if (!calls->stack.count)
        land(calls, site_at(calls, step->address), NULL);
    calls->last = site_at(calls, step->last);
    if (step->branch == LAP_BRANCH_RETURN && target)
        take_return(calls, target);
    else if (step->branch == LAP_BRANCH_CALL && target && step->target != step->end)
        take_call(calls, target);
    else if (step->branch == LAP_BRANCH_FAR && target)
        land(calls, target, calls->last);
    else if (target)
        take_jump(calls, target);
}

static void take_step(struct lap_hw_calls *calls)
{
    const struct lap_hw_step *step = &calls->step;

    if (calls->pending.site) {
        /* A stub may be interrupted like any code. */
        bool pauses =
            (step->kind == LAP_STEP_INTERRUPT && !step->target) ||
            (step->kind == LAP_STEP_START && !site_at(calls, step->address)->name.function);

        if (pauses || follow_stub(calls))
            return;
        settle_pending(calls);
    }
    if (step->kind == LAP_STEP_RUN)
        take_run(calls);
    else if (step->kind == LAP_STEP_START)
        land(calls, site_at(calls, step->address), NULL);
    else if (step->kind == LAP_STEP_INTERRUPT && step->target)
        land(calls, site_at(calls, step->target), site_at(calls, step->address));
    else if (step->kind == LAP_STEP_GAP)
        emit(calls, LAP_CALL_GAP, step->address ? site_at(calls, step->address) : NULL, NULL);
    calls->after_gap = step->kind == LAP_STEP_GAP;
}

static const struct lap_hw_step *next_step(struct lap_hw_calls *calls)
{
    if (calls->final_stretch && !calls->final_steps)
        return NULL;

    const struct lap_hw_step *step = lap_hw_reader_next(calls->reader);
    calls->final_steps -= step && step->stretch == calls->final_stretch;
    return step;
}

const struct lap_hw_call *lap_hw_calls_next(struct lap_hw_calls *calls)
{
    while (calls->given == calls->queue.count) {
        const struct lap_hw_step *step = next_step(calls);

        calls->given = calls->queue.count = 0;
        if (step) {
            calls->step = *step;
            take_step(calls);
        } else if (calls->pending.site) {
            settle_pending(calls);
        } else {
            return NULL;
        }
    }
    return &calls->queue.items[calls->given++];
}

void lap_hw_calls_free(struct lap_hw_calls *calls)
{
    LAP_VEC_FREE(&calls->stack);
    LAP_VEC_FREE(&calls->queue);
}
