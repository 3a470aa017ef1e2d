/* The path of a call's event that needs no library. It is inlined into the processor's stubs. */
#ifndef LAP_PROBE_AGENT_CALLS_H
#define LAP_PROBE_AGENT_CALLS_H

#include "probe/agent/hook.h"
#include "probe/agent/inside.h"

struct lap_traced_function {
    struct lap_site_ begin, end;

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
    struct lap_writer_ *writer = lap_thread_;

    if (__builtin_expect(!(word & LAP_WORD_INLINE_), 0))
        return !word;

    unsigned char *at = lap_open_(writer, word, kind, sizeof frame, frame);
    if (!at)
        return false;
    lap_commit_(writer, word, lap_put_(at, frame, sizeof frame), frame);
    return true;
}

/* Each returns false if the hook's hit() must be called after all. */
LAP_INLINE_ bool lap_call_try_entry(const struct lap_hook *hook, uintptr_t frame)
{
    return !lap_inside_ && __builtin_expect(--lap_calls_to_sample > 0, 1) &&
           lap_call_try_event(&((struct lap_traced_function *)hook->state)->begin, LAP_KIND_BEGIN_,
                              frame);
}

LAP_INLINE_ bool lap_call_try_exit(const struct lap_hook *hook, uintptr_t frame)
{
    return !lap_inside_ && lap_call_try_event(&((struct lap_traced_function *)hook->state)->end,
                                              LAP_KIND_END_, frame);
}

#endif
