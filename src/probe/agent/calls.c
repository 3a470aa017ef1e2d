/*
 * Records calls as spans, and switches off the functions that would wash out the others.
 *
 * Counting each function's calls would make threads fight for cache lines. Instead each thread
 * samples one call in about SAMPLE_PERIOD, at uneven intervals so that no loop can hide in them.
 */
#include "probe/agent/calls.h"

#include "base/macros.h"
#include "probe/agent/applied.h"
#include "probe/agent/native.h"
#include "record/api.h"

#include <time.h>
#include <unistd.h>

enum {
    SAMPLE_PERIOD = 64,
    SAMPLES_TO_JUDGE = 256, /* As many calls as fill half of a default ring. */
    HOT_CALLS_PER_SECOND = 250000,
    HOT_SHARE = 50, /* It must also make one in this many of all recorded calls. */
};

_Static_assert(sizeof(struct lap_traced_function) <= LAP_PLAN_CALL_STATE, "the plan's room");

__thread int32_t lap_calls_to_sample;

struct lap_tail_chain lap_tail_chains[1 << LAP_TAIL_CHAIN_BITS];

static const uint32_t never;
static _Atomic uint32_t all_samples;
static _Atomic pid_t noted_in; /* The process whose notes say which functions are off. */

static const char *event_of(const struct lap_hook *hook)
{
    return ((const struct lap_plan_call *)hook->data)->event;
}

static bool attach(struct lap_hook *hook)
{
    static const struct lap_site_field_ fields[] = {{LAP_FIELD_PTR_, "lastlap_frame"}, {0}};
    struct lap_traced_function *function = hook->state;

    if (!function->begin.word) {
        function->begin = (struct lap_site_){&lap_unregistered_, LAP_SITE_VERSION_, LAP_KIND_BEGIN_,
                                             .name = event_of(hook), .fields = fields};
        if (!*event_of(hook))
            function->begin.word = &never;
        function->end = function->begin;
        function->end.kind = LAP_KIND_END_;
    }
    return true;
}

/* A chain must not outlive the call sites that it holds. */
static void detach(struct lap_hook *hook)
{
    struct lap_traced_function *function = hook->state;

    for (size_t i = 0;
         hook->is_unloaded && function->is_tail_called && i < LAP_COUNT(lap_tail_chains); i++)
        if (lap_tail_chains[i].expected == function)
            lap_tail_chain_free(&lap_tail_chains[i]);
}

/* The function that the hook's tail call goes to, if that is hooked. */
static struct lap_traced_function *callee_of(const struct lap_hook *hook)
{
    const struct lap_plan_hook *planned = hook->planned;

    return planned->onward ? (void *)((char *)hook->state - planned->state + planned->onward)
                           : NULL;
}

void lap_call_connect(struct lap_hook *hook)
{
    struct lap_traced_function *callee = callee_of(hook);

    if (callee)
        callee->is_tail_called = true;
    else
        hook->stub = hook->planned->kind == LAP_PLAN_ENTRY ? lap_native_call_entry_stub
                                                           : lap_native_call_exit_stub;
}

static void note_if_off(const struct lap_hook *hook)
{
    const struct lap_traced_function *function = hook->state;

    if (hook->handler == &lap_call_handler && hook->planned->kind == LAP_PLAN_ENTRY &&
        function->off_at_rate && *event_of(hook))
        LAP_NOTE("calls.switched_off", LAP_STR("function", event_of(hook) + strlen("call.")),
                 LAP_U64("calls_per_second", function->off_at_rate));
}

/* A forked child has its parent's functions off, but not its notes. */
static void inherit_notes(void)
{
    if (!noted_in || noted_in == getpid() || !lap_agent_try_lock())
        return;
    noted_in = getpid();
    lap_applied_visit_hooks(note_if_off);
    lap_agent_unlock();
}

static void switch_off(const struct lap_hook *hook, uint32_t calls_per_second)
{
    struct lap_traced_function *function = hook->state;

    inherit_notes();
    if (__atomic_exchange_n(&function->off_at_rate, calls_per_second, __ATOMIC_RELAXED))
        return;
    __atomic_store_n(&function->begin.word, &never, __ATOMIC_RELAXED);
    __atomic_store_n(&function->end.word, &never, __ATOMIC_RELAXED);
    noted_in = getpid();
    note_if_off(hook);
    lap_text_remove_own(function);
}

/* Ends one period of a function's samples, and begins the next. */
static void judge(void *argument)
{
    const struct lap_hook *hook = argument;
    struct lap_traced_function *function = hook->state;
    const uint64_t ns_per_s = 1000000000;
    uint32_t all = atomic_load_explicit(&all_samples, memory_order_relaxed);
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);

    uint64_t now_ns = (uint64_t)now.tv_sec * ns_per_s + (uint64_t)now.tv_nsec;
    uint64_t rate = ns_per_s * SAMPLES_TO_JUDGE * SAMPLE_PERIOD / (now_ns - function->since_ns + 1);
    if (function->since_ns && rate >= HOT_CALLS_PER_SECOND &&
        all - function->all_samples_before <= SAMPLES_TO_JUDGE * HOT_SHARE)
        switch_off(hook, (uint32_t)LAP_MIN(rate, UINT32_MAX));
    function->since_ns = now_ns;
    function->all_samples_before = all;
}

static void sample(struct lap_hook *hook)
{
    static __thread uint32_t random __attribute__((tls_model("initial-exec")));
    struct lap_traced_function *function = hook->state;

    random = random * 1664525 + 1013904223;
    lap_calls_to_sample = SAMPLE_PERIOD / 2 + (int32_t)(random >> 16) % (SAMPLE_PERIOD + 1);
    if (function->off_at_rate)
        return;
    atomic_fetch_add_explicit(&all_samples, 1, memory_order_relaxed);
    if (!((const struct lap_plan_call *)hook->data)->stays_on &&
        __atomic_fetch_add(&function->samples, 1, __ATOMIC_RELAXED) % SAMPLES_TO_JUDGE == 0)
        lap_hook_shelter(judge, hook);
}

struct event {
    struct lap_site_ *site;
    uintptr_t frame;
    struct lap_unwind_start place;
};

static void emit(void *argument)
{
    const struct event *event = argument;
    struct lap_value_ frame = lap_integer_(event->frame);
    struct lap_writer_ *writer;

    inherit_notes();
    if (lap_word_(event->site) &&
        (writer = lap_emit_from_(LAP_LANE_MAIN, event->site, &frame, lap_frame_(), &event->place)))
        lap_thread_writer_ = writer;
}

static void record(struct lap_site_ *site, uintptr_t frame, const struct lap_unwind_start *place)
{
    const uint32_t *word_at = __atomic_load_n(&site->word, __ATOMIC_RELAXED);
    uint32_t word = __atomic_load_n(word_at, __ATOMIC_RELAXED);
    struct lap_draft_ draft = {0};

    if (lap_open_(&draft, lap_thread_writer_, site, word, LAP_KIND_BEGIN_, sizeof frame)) {
        lap_put_(draft.fields, frame, sizeof frame);
        lap_commit_(&draft);
    } else if (word) {
        lap_hook_shelter(emit, &(struct event){site, frame, *place});
    }
}

/* A tail call's frame is stated one byte below its caller's, so that readers nest it inside. */
static uintptr_t frame_in(const struct lap_tail_chain *chain, uintptr_t sp)
{
    return chain ? sp - chain->count : sp;
}

static void end_chain(struct lap_tail_chain *chain, const struct lap_unwind_start *place)
{
    while (chain->count) {
        struct lap_site_ *end = chain->ends[--chain->count];

        record(end, frame_in(chain, place->sp), place);
    }
    lap_tail_chain_free(chain);
}

static void enter(struct lap_hook *hook, struct lap_tail_chain *chain,
                  const struct lap_unwind_start *place)
{
    struct lap_traced_function *function = hook->state;

    if (--lap_calls_to_sample <= 0)
        sample(hook);
    if (chain && (chain->expected != function || chain->has_arrived)) {
        lap_tail_chain_free(chain);
        chain = NULL;
    }
    record(&function->begin, frame_in(chain, place->sp), place);
    if (chain)
        chain->has_arrived = true;
    if (chain && function->off_at_rate)
        end_chain(chain, place);
}

static void leave(struct lap_hook *hook, struct lap_tail_chain *chain,
                  const struct lap_unwind_start *place)
{
    struct lap_traced_function *function = hook->state, *callee = callee_of(hook);
    bool goes_on =
        callee && !callee->off_at_rate && (chain || (chain = lap_tail_chain_begin(place->sp)));

    if (!goes_on || chain->count == LAP_LONGEST_TAIL_CHAIN)
        record(&function->end, frame_in(chain, place->sp), place);
    else if (function->end.word != &never)
        chain->ends[chain->count++] = &function->end;
    if (goes_on) {
        chain->expected = callee;
        chain->has_arrived = false;
    } else if (chain) {
        end_chain(chain, place);
    }
}

static void hit(struct lap_hook *hook, const struct lap_hook_registers *registers)
{
    const struct lap_traced_function *function = hook->state;
    const struct lap_unwind_start place = {hook->return_address, registers->r[LAP_HOOK_SP],
                                           registers->r[LAP_HOOK_FP]};
    struct lap_tail_chain *chain = function->is_tail_called ? lap_tail_chain_at(place.sp) : NULL;

    if (hook->planned->kind == LAP_PLAN_ENTRY)
        enter(hook, chain, &place);
    else if (!function->off_at_rate)
        leave(hook, chain && chain->expected == function ? chain : NULL, &place);
}

const struct lap_hook_handler lap_call_handler = {hit, .bare = true, .attach = attach,
                                                  .detach = detach};
