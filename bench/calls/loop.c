/* loop call|trace: prints the nanoseconds of one call or one tracepoint, as the median of many
 * batches. */
#include "../samples.h"

#include <lastlap.h>

#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    BATCHES = 100,
    BATCH = 10000
};

/* Long enough for uftrace, which leaves the smallest functions alone. */
__attribute__((noinline)) static long leaf(long a, long b)
{
    return (a * 1000003 + 0x12345678) ^ (b * 999983 + 0x7654321);
}

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int count, char **arguments)
{
    long (*volatile function)(long, long) = leaf;
    int traces = count > 1 && strcmp(arguments[1], "trace") == 0;
    static struct samples batches;

    if (traces)
        lap_start(NULL);
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now_ns();

        for (long i = 0; traces && i < BATCH; i++)
            LAP_TRACE("bench", LAP_I64("a", i), LAP_I64("b", batch));
        for (long i = 0; !traces && i < BATCH; i++)
            function(i, batch);

        samples_add(&batches, (now_ns() - start) / BATCH);
    }
    printf("%f\n", samples_median(&batches));
    return 0;
}
