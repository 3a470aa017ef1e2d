#include "analysis/signature.h"

#include "base/map.h"
#include "base/words.h"

#include <inttypes.h>

static const char *signature_title(struct lap_pool *pool, const struct lap_process *process,
                                   const struct lap_cause *cause,
                                   const struct lap_diagnosis *diagnosis)
{
    if (!cause)
        return "unknown cause";

    struct lap_word signal = lap_signal_name(cause->signal);
    if (lap_cause_is(cause, LAP_CAUSE_KILLED) && cause->signal)
        return lap_pool_format(pool, "killed by %s", signal.text);
    if (lap_cause_is(cause, LAP_CAUSE_SLOW) || lap_cause_is(cause, LAP_CAUSE_SNAPSHOT))
        return lap_pool_format(pool, "%s%s%s", cause->name, *cause->reason ? ": " : "",
                               cause->reason);
    if (lap_cause_is(cause, LAP_CAUSE_EXIT))
        return lap_pool_format(pool, "exit with status %d", cause->code);
    if (!lap_cause_is(cause, LAP_CAUSE_SIGNAL))
        return lap_pool_string(pool, cause->name);
    if (lap_cause_is_foreign(process, cause))
        return lap_pool_format(pool, "%s from another process", signal.text);
    /* One bad pointer may be null on one day and garbage on the next. */
    if (diagnosis == &lap_stack_overflow)
        return lap_pool_format(pool, "%s: stack overflow", signal.text);
    return lap_pool_string(pool, signal.text);
}

/* A frame's name without what a compiler adds for one build, such as ".isra.0" or ".cold". */
static const char *stable_name(struct lap_pool *pool, const struct lap_frame *frame)
{
    const char *function = frame->location.function;

    if (function)
        return lap_pool_copy(pool, function,
                             strchr(function, ':') ? strlen(function) : strcspn(function, "."));
    return lap_pool_format(pool, "%s+0x%" PRIx64, lap_module_name(frame->module),
                           frame->address - frame->module->bias);
}

static bool is_recursive(const struct lap_stack *stack, const struct lap_frame *frame)
{
    const char *function = frame->location.function;

    LAP_VEC_FOR (other, &stack->frames) {
        bool same = function && other->location.function
                        ? strcmp(function, other->location.function) == 0
                        : frame->address == other->address;

        if ((same && other != frame) || (other >= frame && other < frame + other->cycle))
            return true;
    }
    return false;
}

enum choice {
    RECURSIVE_FRAMES,
    OWN_FRAMES,
    ANY_FRAMES,
};

/*
 * Takes each function once, so that the depth of a recursion does not matter. An overflow may
 * strike anywhere in its cycle, so the cycle's functions are taken in the order of their names.
 */
static bool choose_frames(struct lap_pool *pool, const struct lap_stack *stack, enum choice choice,
                          struct lap_signature *out)
{
    LAP_VEC_FOR (frame, &stack->frames) {
        if (!frame->module || (choice != ANY_FRAMES && frame->runtime) ||
            (choice == RECURSIVE_FRAMES && !is_recursive(stack, frame)))
            continue;

        const char *name = stable_name(pool, frame);
        size_t at = out->frame_count;
        bool seen = false;
        if (!name)
            return false;
        for (size_t i = out->frame_count; i-- > 0;) {
            seen |= strcmp(out->frames[i], name) == 0;
            if (choice == RECURSIVE_FRAMES && strcmp(out->frames[i], name) > 0)
                at = i;
        }
        if (seen || at == LAP_SIGNATURE_FRAMES)
            continue;
        out->frame_count += out->frame_count < LAP_SIGNATURE_FRAMES;
        for (size_t i = out->frame_count - 1; i > at; i--)
            out->frames[i] = out->frames[i - 1];
        out->frames[at] = name;
        out->unnamed |= !frame->location.function;
    }
    return true;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return lap_hash(text, strlen(text) + 1, seed);
}

bool lap_signature_make(struct lap_pool *pool, const struct lap_process *process,
                        const struct lap_cause *cause, const struct lap_stack *stack,
                        struct lap_signature *out)
{
    const struct lap_diagnosis *diagnosis = lap_diagnose(process, cause, stack);
    enum choice choice = diagnosis == &lap_stack_overflow ? RECURSIVE_FRAMES : OWN_FRAMES;

    *out = (struct lap_signature){.title = signature_title(pool, process, cause, diagnosis)};
    if (!out->title)
        return false;
    /* By the time of a late span's dump, its thread has moved on. */
    for (; choice <= ANY_FRAMES && !out->frame_count && !lap_cause_is(cause, LAP_CAUSE_SLOW);
         choice++)
        if (!choose_frames(pool, stack, choice, out))
            return false;

    out->hash = hash_text(out->title, 0);
    for (size_t i = 0; i < out->frame_count; i++)
        out->hash = hash_text(out->frames[i], out->hash);
    if (!out->frame_count)
        out->hash = hash_text(process->program, out->hash);
    return true;
}

int lap_signature_of(struct lap_symbols *symbols, const struct lap_process *process,
                     struct lap_pool *pool, struct lap_stack *stack, struct lap_signature *out,
                     struct lap_error *err)
{
    const struct lap_cause *cause = process->causes.count ? process->causes.items : NULL;
    const struct lap_thread *thread = cause ? lap_process_thread(process, cause->tid) : NULL;
    int status = lap_stack_build(symbols, process, thread, LAP_MAX_STACK_DEPTH, stack, err);
    LAP_SCOPED(lap_stack_free) struct lap_stack thrown = {0};

    if (status == 0)
        status = lap_stack_of_throw(symbols, process, cause, stack, &thrown, err);
    if (thrown.frames.count) {
        struct lap_stack own = *stack;

        *stack = thrown;
        thrown = own;
    }
    if (status == 0 && !lap_signature_make(pool, process, cause, stack, out))
        return lap_fail_memory(err);
    return status;
}
