/* The path of a call's event that needs no library. It is inlined into the processor's stubs. */
#ifndef LAP_PROBE_AGENT_CALLS_H
#define LAP_PROBE_AGENT_CALLS_H

#include "probe/agent/hook.h"
#include "probe/agent/tail_calls.h"
#include "record/hooks.h"

struct lap_traced_function {
    struct lap_site_ begin, end;
    bool is_tail_called;  /* By some hooked function. */
    uint32_t off_at_rate; /* In calls a second; 0 while it is on. */

    /* Since its rate was last judged. Threads race for these, which at worst loses a sample. */
    uint32_t samples, all_samples_before;
    uint64_t since_ns;
};

/* How many more calls this thread makes before one is sampled. */
extern __thread int32_t lap_calls_to_sample __attribute__((tls_model("initial-exec")));

/* Returns false, having written nothing, if the library is needed. */
LAP_INLINE_ bool lap_call_try_event(const struct lap_site_ *site, int kind, uintptr_t frame)
{
    uint32_t word =
        __atomic_load_n(__atomic_load_n(&site->word, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
    struct lap_draft_ draft;

    if (__builtin_expect(!(word & LAP_WORD_INLINE_), 0))
        return !word;
    if (!lap_open_(&draft, lap_thread_writer_, site, word, kind, sizeof frame))
        return false;
    lap_put_(draft.fields, frame, sizeof frame);
    lap_commit_(&draft);
    return true;
}

LAP_INLINE_ bool lap_call_is_plain(const struct lap_traced_function *function, uintptr_t frame)
{
    return __builtin_expect(!lap_inside_ && !(function->is_tail_called && lap_tail_chain_at(frame)),
                            1);
}

/* Each returns false if the hook's hit() must be called after all. */
LAP_INLINE_ bool lap_call_try_entry(const struct lap_hook *hook, uintptr_t frame)
{
    struct lap_traced_function *function = hook->state;

    return lap_call_is_plain(function, frame) && __builtin_expect(--lap_calls_to_sample > 0, 1) &&
           lap_call_try_event(&function->begin, LAP_KIND_BEGIN_, frame);
}

LAP_INLINE_ bool lap_call_try_exit(const struct lap_hook *hook, uintptr_t frame)
{
    struct lap_traced_function *function = hook->state;

    return lap_call_is_plain(function, frame) &&
           lap_call_try_event(&function->end, LAP_KIND_END_, frame);
}

#endif
