/*
 * Records calls as spans, and switches off the functions that would wash out the others.
 *
 * Counting each function's calls would make threads fight for cache lines. Instead each thread
 * samples one call in about SAMPLE_PERIOD, at uneven intervals so that no loop can hide in them.
 */
#include "probe/agent/calls.h"

#include "probe/agent/applied.h"

#include <time.h>

enum {
    SAMPLE_PERIOD = 64,
    SAMPLES_TO_JUDGE = 256, /* As many calls as fill half of a default ring. */
    HOT_CALLS_PER_SECOND = 250000,
    HOT_SHARE = 50, /* It must also make one in this many of all recorded calls. */
};

_Static_assert(sizeof(struct lap_traced_function) <= LAP_PLAN_CALL_STATE, "the plan's room");

__thread int32_t lap_calls_to_sample;

static _Atomic uint32_t all_samples;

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
        function->end = function->begin;
        function->end.kind = LAP_KIND_END_;
    }
    return true;
}

static void switch_off(const struct lap_hook *hook, uint64_t calls_per_second)
{
    static const uint32_t off;
    struct lap_traced_function *function = hook->state;

    if (__atomic_exchange_n(&function->begin.word, &off, __ATOMIC_RELAXED) == &off)
        return;
    __atomic_store_n(&function->end.word, &off, __ATOMIC_RELAXED);
    LAP_NOTE("calls.switched_off", LAP_STR("function", event_of(hook) + strlen("call.")),
             LAP_U64("calls_per_second", calls_per_second));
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
        switch_off(hook, rate);
    function->since_ns = now_ns;
    function->all_samples_before = all;
}

static void sample(struct lap_hook *hook)
{
    static __thread uint32_t random __attribute__((tls_model("initial-exec")));
    struct lap_traced_function *function = hook->state;

    random = random * 1664525 + 1013904223;
    lap_calls_to_sample = SAMPLE_PERIOD / 2 + (int32_t)(random >> 16) % (SAMPLE_PERIOD + 1);
    if (!*function->begin.word)
        return;
    atomic_fetch_add_explicit(&all_samples, 1, memory_order_relaxed);
    if (!((const struct lap_plan_call *)hook->data)->stays_on &&
        __atomic_fetch_add(&function->samples, 1, __ATOMIC_RELAXED) % SAMPLES_TO_JUDGE == 0)
        lap_hook_shelter(judge, hook);
}

struct event {
    struct lap_site_ *site;
    uintptr_t frame;
};

static void emit(void *argument)
{
    const struct event *event = argument;
    struct lap_value_ frame = lap_integer_(event->frame);

    if (lap_word_(event->site))
        lap_emit_(event->site, &frame, lap_frame_());
}

static void hit(struct lap_hook *hook, const struct lap_hook_registers *registers)
{
    struct lap_traced_function *function = hook->state;
    bool is_entry = hook->planned->kind == LAP_PLAN_ENTRY;
    struct event event = {is_entry ? &function->begin : &function->end, registers->r[LAP_HOOK_SP]};

    if (is_entry && --lap_calls_to_sample <= 0)
        sample(hook);
    if (!lap_call_try_event(event.site, LAP_KIND_BEGIN_, event.frame))
        lap_hook_shelter(emit, &event);
}

const struct lap_hook_handler lap_call_handler = {hit, .bare = true, .attach = attach};
