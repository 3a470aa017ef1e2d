/*
 * steady EVENTS STEPS: records events, each after so many steps of arithmetic, and then takes a
 * snapshot. It prints the seconds that the events took, on the clock and on its CPU.
 */
#include <lastlap.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef HAVE_LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_points.h"
#define RECORD(a, b, p) lttng_ust_tracepoint(bench, trace, a, b, p)
#else
#define RECORD(a, b, p) LAP_TRACE("trace", LAP_U64("a", a), LAP_U32("b", b), LAP_PTR("p", p))
#endif

static double seconds(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    static char buffers[256][2048];
    uint64_t state = 1;

    if (argc != 3 || lap_start(NULL) < 0)
        return 2;

    uint64_t events = strtoull(argv[1], NULL, 10), steps = strtoull(argv[2], NULL, 10);
    double wall = seconds(CLOCK_MONOTONIC), cpu = seconds(CLOCK_THREAD_CPUTIME_ID);
    for (uint64_t n = 0; n < events; n++) {
        for (uint64_t step = 0; step < steps; step++)
            state = state * 6364136223846793005U + 1;
        RECORD(n, 64 + (uint32_t)(state >> 60), buffers[n % 256]);
    }
    printf("%f %f\n", seconds(CLOCK_MONOTONIC) - wall, seconds(CLOCK_THREAD_CPUTIME_ID) - cpu);
    return lap_snapshot("the end") < 0;
}
