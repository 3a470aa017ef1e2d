/* backtrace lastlap|libunwind|glibc: prints the nanoseconds that one 20-frame backtrace takes. */
#include "../samples.h"

#include <lastlap.h>

#include <execinfo.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#ifdef HAVE_LIBUNWIND
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#endif

#ifdef FRAME_POINTERS
#define FRAMES 22 /* Their chain ends in the C library, without the two outermost. */
#else
#define FRAMES 20
#endif

enum {
    BATCH = 200,
    BATCHES = 1000
};

static const char *method;
static struct samples batches;

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

#define TIME(...)                                                                                  \
    for (int batch = 0; batch < BATCHES; batch++) {                                                \
        double start = now_ns();                                                                   \
        for (int i = 0; i < BATCH; i++)                                                            \
            __VA_ARGS__;                                                                           \
        samples_add(&batches, (now_ns() - start) / BATCH);                                         \
    }

/* Returns how many frames its stack lacks, and times nothing unless that is 0. */
__attribute__((noinline)) static int measure(void)
{
    void *frames[64];
    int missing = FRAMES - backtrace(frames, 64);

    if (missing != 0)
        return missing;
    if (strcmp(method, "lastlap") == 0) {
        TIME(LAP_TRACE("bench.backtrace", LAP_BACKTRACE("stack")))
    } else if (strcmp(method, "glibc") == 0) {
        TIME(backtrace(frames, 64))
    }
#ifdef HAVE_LIBUNWIND
    if (strcmp(method, "libunwind") == 0) {
        TIME(unw_backtrace(frames, 64))
    }
#endif
    return 0;
}

/* Four functions in turn, with frames of different sizes. */
#define LEVEL(name, next, size)                                                                    \
    __attribute__((noinline)) static int name(int depth)                                           \
    {                                                                                              \
        volatile char room[size];                                                                  \
        room[0] = 0;                                                                               \
        int missing = depth > 0 ? next(depth - 1) : measure();                                     \
        return missing + room[0];                                                                  \
    }

static int first(int depth);
LEVEL(fourth, first, 200)
LEVEL(third, fourth, 8)
LEVEL(second, third, 72)
LEVEL(first, second, 24)

int main(int argc, char **argv)
{
    struct lap_config config = {.size = sizeof(config)};

#ifdef FRAME_POINTERS
    config.flags = LAP_FRAME_POINTERS;
#endif
    method = argc > 1 ? argv[1] : "lastlap";
    if (lap_start(&config) != 0 || first(first(0)) != 0 || !batches.count)
        return 1;
    printf("%.2f\n", samples_median(&batches));
    return 0;
}
