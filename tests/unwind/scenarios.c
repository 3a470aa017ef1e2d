/* scenarios tables|chain NAME [PLUGIN...]: stacks that are sound, and must come out whole. */
#include "scenarios.h"

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>

#include "base/macros.h"

bool use_frame_pointers;
static unsigned modules_seen;
static char **plugins;
static unsigned signal_frames; /* How many the present stack has. */
static uintptr_t anchor;       /* The outermost frame that is compiled with the scenarios. */

OWN_FRAME void capture(struct trace *trace, size_t max)
{
    struct lap_unwind_start start = LAP_UNWIND_CALLER();

    errno = EDOM;
    trace->depth = lap_unwind(&start, use_frame_pointers, trace->frames, max, &trace->flags);
    CHECK(errno == EDOM && trace->depth <= max);
}

bool holds(const struct trace *trace, uintptr_t address)
{
    for (size_t i = 0; i < trace->depth; i++)
        if (trace->frames[i] == address)
            return true;
    return false;
}

OWN_FRAME void compare_with_libgcc(void)
{
    void *expected[MAX_FRAMES];
    size_t depth = backtrace(expected, MAX_FRAMES);
    struct trace trace;

    /* Once to learn the rules, once from the cache. */
    for (int round = 0; round < 2; round++) {
        unsigned interrupted = 0;

        capture(&trace, MAX_FRAMES);
        for (size_t i = 1; i < depth; i++) {
            uint64_t difference = trace.frames[i] - (uintptr_t)expected[i];

            CHECK(i < trace.depth && difference <= 1);
            interrupted += difference;
            if (use_frame_pointers && trace.frames[i] == anchor)
                break;
        }
        CHECK(use_frame_pointers || trace.depth == depth);
        CHECK(interrupted == signal_frames);
        CHECK(trace.flags == (signal_frames ? LAP_UNWIND_SIGNAL : 0));
    }
}

OWN_FRAME void descend(unsigned depth, void (*at_bottom)(void))
{
    volatile char padding[200];

    padding[depth % sizeof(padding)] = 0;
    if (depth)
        descend(depth - 1, at_bottom);
    else
        at_bottom();
    NO_TAIL_CALL();
}

static void deep(void)
{
    descend(300, compare_with_libgcc);
}

static void check_limits(void)
{
    struct trace whole, part;
    struct lap_unwind_start start = LAP_UNWIND_CALLER();
    unsigned flags;

    capture(&whole, MAX_FRAMES);
    for (size_t max = 0; max <= whole.depth; max++) {
        part.frames[max] = 0;
        capture(&part, max);
        CHECK(part.depth == max && part.frames[max] == 0);
        CHECK(part.flags == (max < whole.depth ? LAP_UNWIND_CUT : 0));
        CHECK(max < 2 || part.frames[max - 1] == whole.frames[max - 1]);
    }
    CHECK(lap_unwind(&start, use_frame_pointers, NULL, 5, &flags) == 5 && flags == LAP_UNWIND_CUT);
}

static void cut(void)
{
    descend(20, check_limits);
}

OWN_FRAME static void with_huge_frame(void)
{
    volatile char buffer[300000];

    buffer[0] = 0;
    descend(buffer[0] + 2, compare_with_libgcc);
    NO_TAIL_CALL();
}

/* On x86-64, gcc describes this frame with expressions. */
OWN_FRAME static void with_realigned_stack(size_t size)
{
    _Alignas(256) char aligned[256];
    char *more = alloca(size);

    __asm__ volatile("" : : "r"(aligned), "r"(more) : "memory");
    descend(2, with_huge_frame);
    NO_TAIL_CALL();
}

static void odd_frames(void)
{
    with_realigned_stack(1000);
}

static int compare_and_unwind(const void *left, const void *right)
{
    compare_with_libgcc();
    return *(const int *)left - *(const int *)right;
}

static void through_libc(void)
{
    int numbers[] = {5, 3, 8, 1, 9, 2, 7};

    qsort(numbers, LAP_COUNT(numbers), sizeof(int), compare_and_unwind);
    CHECK(modules_seen == 0);
}

static void on_signal(int number)
{
    signal_frames++;
    descend(3, compare_with_libgcc);
    if (number == SIGUSR1)
        raise(SIGUSR2);
    signal_frames--;
}

static void raise_first(void)
{
    raise(SIGUSR1);
}

static void nested_signals(void)
{
    static char alternate[1 << 17];

    CHECK(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof(alternate)}, NULL) == 0);
    for (int variant = 0; variant < 3; variant++) {
        struct sigaction action = {.sa_handler = on_signal};

        action.sa_flags = variant == 2 ? SA_ONSTACK : 0;
        sigaction(SIGUSR1, &action, NULL);
        action.sa_flags = variant >= 1 ? SA_ONSTACK : 0;
        sigaction(SIGUSR2, &action, NULL);
        descend(40, raise_first);
    }
}

static void *run_thread(void *unused)
{
    anchor = (uintptr_t)__builtin_return_address(0);
    deep();
    odd_frames();
    nested_signals();
    return unused;
}

static void in_thread(void)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, run_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void check_coroutine(void)
{
    struct trace trace;

    capture(&trace, MAX_FRAMES);
    CHECK(trace.depth > 102 && trace.frames[102] == anchor);
}

static void run_coroutine(void)
{
    anchor = (uintptr_t)__builtin_return_address(0);
    descend(99, check_coroutine);
    NO_TAIL_CALL();
}

static void in_coroutine(void)
{
    static char stack[1 << 17];
    ucontext_t here, there;

    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    there.uc_link = &here;
    makecontext(&there, run_coroutine, 0);
    CHECK(swapcontext(&here, &there) == 0);
}

static volatile unsigned samples;

static void take_sample(int number)
{
    static struct trace trace;
    int saved_errno = errno;

    (void)number;
    capture(&trace, MAX_FRAMES);
    CHECK(holds(&trace, anchor) && trace.flags == LAP_UNWIND_SIGNAL);
    samples++;
    errno = saved_errno;
}

/* Calls through the PLT, lazily bound, and runs the unwinder that the handler will interrupt. */
static void do_work(void)
{
    static volatile int seed = 12;
    static struct trace trace;
    char text[32];

    snprintf(text, sizeof(text), "%d", seed);
    CHECK(strtol(text, NULL, 10) == seed);
    capture(&trace, MAX_FRAMES);
    CHECK(holds(&trace, anchor));
}

static void sampled(void)
{
    signal(SIGALRM, take_sample);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    while (samples < 500)
        descend(3, do_work);
    signal(SIGALRM, SIG_IGN);
}

#ifdef __x86_64__
OWN_FRAME static void set_trap_flag(uint64_t flag)
{
    __asm__ volatile("pushfq\n.cfi_adjust_cfa_offset 8\n"
                     "andq $~0x100, (%%rsp)\norq %0, (%%rsp)\n"
                     "popfq\n.cfi_adjust_cfa_offset -8"
                     :
                     : "r"(flag)
                     : "cc", "memory");
}

static void single_stepped(void)
{
    signal(SIGTRAP, take_sample);
    set_trap_flag(0x100);
    descend(3, do_work);
    descend(3, do_work); /* With the unwinder's cache warm. */
    set_trap_flag(0);
    CHECK(samples > 1000);
}
#endif

#ifndef STATIC
static void check_plugin_frame(void)
{
    compare_with_libgcc();
    NO_TAIL_CALL();
}

/* The plugins differ in the size of a frame alone, and take each other's place. */
static void reloaded_plugins(void)
{
    void *previous = NULL;
    unsigned reused = 0;

    for (unsigned load = 0; load < 6; load++) {
        void *plugin = dlopen(plugins[load % 2], RTLD_NOW);
        void (*call)(void (*)(void)) = plugin ? dlsym(plugin, "call_back") : NULL;

        CHECK(call);
        call(check_plugin_frame);
        CHECK(modules_seen == load + 1);
        reused += call == previous;
        previous = call;
        dlclose(plugin);
    }
    CHECK(reused > 0 || getenv("EMULATED"));
}

static void check_anchor(void)
{
    struct trace trace;

    capture(&trace, MAX_FRAMES);
    CHECK(holds(&trace, anchor));
}

static void plugin_without_tables(void)
{
    void *plugin = dlopen(plugins[0], RTLD_NOW);
    void (*call)(void (*)(void)) = plugin ? dlsym(plugin, "call_back") : NULL;

    CHECK(call);
    call(check_anchor);
    call(check_anchor);
    NO_TAIL_CALL();
}
#endif

static void count_module(uintptr_t address)
{
    (void)address;
    modules_seen++;
}

OWN_FRAME static void run_anchored(void (*scenario)(void))
{
    anchor = (uintptr_t)__builtin_return_address(0);
    scenario();
    NO_TAIL_CALL();
}

#define SCENARIO(name) {#name, name},

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    // clang-format off
    SCENARIO(deep) SCENARIO(cut) SCENARIO(odd_frames) SCENARIO(through_libc)
    SCENARIO(nested_signals) SCENARIO(in_thread) SCENARIO(in_coroutine) SCENARIO(sampled)
    SCENARIO(garbage_registers) SCENARIO(garbage_stacks) SCENARIO(shrunken_coroutine_stack)
    SCENARIO(call_to_nowhere) SCENARIO(stack_overflow) SCENARIO(small_signal_stack)
#ifdef __x86_64__
    SCENARIO(single_stepped) SCENARIO(no_system_calls)
#endif
#ifndef STATIC
    SCENARIO(reloaded_plugins) SCENARIO(plugin_without_tables)
#endif
    // clang-format on
};

int main(int argc, char **argv)
{
    void *frame;

    CHECK(argc >= 3);
    use_frame_pointers = strcmp(argv[1], "chain") == 0;
    plugins = argv + 3;
    backtrace(&frame, 1); /* It loads libgcc, which a signal handler must not. */
#ifndef STATIC
    /* A library that is open at the start is no more permanent for that. */
    void *early = argc > 3 ? dlopen(plugins[0], RTLD_NOW) : NULL;
    lap_unwind_init(count_module);
    if (early)
        dlclose(early);
#else
    lap_unwind_init(count_module);
#endif
    for (size_t i = 0; i < LAP_COUNT(scenarios); i++) {
        if (strcmp(argv[2], scenarios[i].name) == 0) {
            run_anchored(scenarios[i].run);
            return 0;
        }
    }
    return 2;
}
