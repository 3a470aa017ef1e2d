/*
 * tracer EAL-OPTIONS -- STEPS crash|deadlock|wait|flood|exit: emits DPDK events on three threads.
 */
#include "tracepoints.h"

#include <rte_eal.h>
#include <rte_trace.h>

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static uint32_t steps;

static void step(uint32_t number)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    if (number % 3 == 2)
        app_tick(number);
    else
        app_step(number, rte_get_tsc_cycles(), now.tv_sec * UINT64_C(1000000000) + now.tv_nsec);
}

static int take_steps(__rte_unused void *argument)
{
    printf("%d\n", gettid());
    for (uint32_t number = 0; number < steps; number++) {
        step(number);
        LAP_TRACE("own.step", LAP_U32("number", number));
    }
    return 0;
}

static void *emit_and_end(void *unused)
{
    app_buffer("from a thread that has ended", 28);
    return unused;
}

static void emit_samples(void)
{
    static const struct sample sample = {
        200,        {1, 2},    -100, 60000, -30000, 4000000000, -2000000000,
        UINT64_MAX, INT64_MIN, -5,   6,     1.5F,   -2.25,      "marked text",
    };
    pthread_t thread;

    app_types(&sample, -7, "a name that is longer than the 32 bytes that DPDK keeps");
    app_buffer("by rule", 7);
    app_marked(&sample, 9);
    pthread_create(&thread, NULL, emit_and_end, NULL);
    pthread_join(thread, NULL);
}

/* rte_trace_dump() writes while it holds the lock that rte_trace_save() would wait for. */
static ssize_t crash_under_lock(__rte_unused void *cookie, const char *text, size_t size)
{
    if (memmem(text, size, "mem=", 4))
        abort();
    return (ssize_t)size;
}

int main(int argc, char **argv)
{
    if (rte_eal_init(argc, argv) < 0)
        return 1;
    lap_dpdk_start();
    steps = strtoul(argv[argc - 2], NULL, 10);
    take_steps(NULL);
    rte_eal_mp_remote_launch(take_steps, NULL, SKIP_MAIN);
    rte_eal_mp_wait_lcore();
    emit_samples();
    fflush(stdout);

    const char *ending = argv[argc - 1];
    if (strcmp(ending, "crash") == 0)
        raise(SIGSEGV);
    if (strcmp(ending, "deadlock") == 0) {
        FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = crash_under_lock});

        setvbuf(stream, NULL, _IONBF, 0);
        rte_trace_dump(stream);
    }
    for (uint32_t number = steps; strcmp(ending, "flood") == 0; number++)
        step(number);
    while (strcmp(ending, "wait") == 0)
        pause();
    return rte_eal_cleanup();
}
