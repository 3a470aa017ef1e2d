/*
 * The same event in several kinds of loop, each at four alignments, for lastlap and for DPDK.
 * Prints "SHAPE OFFSET LASTLAP_NS DPDK_NS". run.py builds this with each compiler.
 */
#include "dpdk_points.h"

#include <lastlap.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    ROUNDS = 31,
    EVENTS = 1 << 15
};

struct packet packets[PACKETS];
static volatile uint32_t sink;

#define FIELDS(i) LAP_U64("a", i), LAP_U32("b", count), LAP_PTR("p", &packets[(i) % PACKETS])
#define OURS(i) LAP_TRACE("bench.trace", FIELDS(i))
#define THEIRS(i) bench_trace(i, count, &packets[(i) % PACKETS])

/* Each records `count` events. */
#define SHAPE_tight(TRACE, name)                                                                   \
    for (uint32_t i = 0; i < count; i++)                                                           \
    TRACE(i)
#define SHAPE_called(TRACE, name)                                                                  \
    for (uint32_t i = 0; i < count; i++)                                                           \
    name##_one(i, count)
#define SHAPE_four_sites(TRACE, name)                                                              \
    for (uint32_t i = 0; i < count; i += 4) {                                                      \
        TRACE(i);                                                                                  \
        TRACE(i + 1);                                                                              \
        TRACE(i + 2);                                                                              \
        TRACE(i + 3);                                                                              \
    }
#define SHAPE_branching(TRACE, name)                                                               \
    for (uint32_t i = 0; i < count; i++) {                                                         \
        if (i % 3)                                                                                 \
            TRACE(i);                                                                              \
        else                                                                                       \
            TRACE(count - i);                                                                      \
    }
#define SHAPE_with_work(TRACE, name)                                                               \
    for (uint32_t i = 0, hash = 0; i < count; i++) {                                               \
        sink = hash = (hash ^ packets[i % PACKETS].bytes[i % 64]) * 16777619U + i;                 \
        TRACE(hash);                                                                               \
    }
#define SHAPE_burst(TRACE, name)                                                                   \
    for (uint32_t first = 0; first < count; first += BURST) {                                      \
        TRACE(first);                                                                              \
        for (uint32_t i = first + 1; i < first + BURST; i++)                                       \
            TRACE##_BURST(i);                                                                      \
    }
#define SHAPE_each(TRACE, name)                                                                    \
    for (uint32_t first = 0; first < count; first += BURST)                                        \
    TRACE##_EACH(first)

#define OURS_BURST(i) LAP_TRACE_BURST("bench.burst", FIELDS(i))
#define THEIRS_BURST THEIRS
#define OURS_EACH(first) LAP_TRACE_EACH("bench.each", i, (uint32_t)BURST, FIELDS((first) + i))
#define THEIRS_EACH(first)                                                                         \
    for (uint32_t i = 0; i < BURST; i++)                                                           \
    THEIRS((first) + i)

#define SHAPES(X) X(tight) X(called) X(four_sites) X(branching) X(with_work) X(burst) X(each)

/* The no-operations before the entry point move the code, and never run. */
#ifdef __x86_64__
#define NOPS(bytes) (bytes)
#else
#define NOPS(bytes) ((bytes) / 4)
#endif
#define PLACED(offset)                                                                             \
    __attribute__((noinline, aligned(64), patchable_function_entry(NOPS(offset), NOPS(offset))))

#define DEFINE(shape, TRACE, name, offset)                                                         \
    PLACED(offset) __attribute__((unused)) static void name##_one(uint32_t i, uint32_t count)      \
    {                                                                                              \
        TRACE(i);                                                                                  \
    }                                                                                              \
    PLACED(offset) static void name(uint32_t count)                                                \
    {                                                                                              \
        SHAPE_##shape(TRACE, name);                                                                \
    }
#define DEFINE_PAIR(shape, offset)                                                                 \
    DEFINE(shape, OURS, ours_##shape##_##offset, offset)                                           \
    DEFINE(shape, THEIRS, theirs_##shape##_##offset, offset)
#define AT_OFFSETS(X, shape) X(shape, 0) X(shape, 16) X(shape, 32) X(shape, 48)
#define DEFINE_ALL(shape) AT_OFFSETS(DEFINE_PAIR, shape)
#define LIST_PAIR(shape, offset)                                                                   \
    {#shape, offset, {ours_##shape##_##offset, theirs_##shape##_##offset}},
#define LIST_ALL(shape) AT_OFFSETS(LIST_PAIR, shape)

SHAPES(DEFINE_ALL)

static struct pair {
    const char *shape;
    int offset;
    void (*run[2])(uint32_t count);
    double ns[2][ROUNDS];
} pairs[] = {SHAPES(LIST_ALL)};

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double samples[ROUNDS])
{
    qsort(samples, ROUNDS, sizeof *samples, compare);
    return samples[ROUNDS / 2];
}

int main(void)
{
    const struct lap_config config = {sizeof config, LAP_NO_ENVIRONMENT, .arena_dir = "/dev/shm"};
    struct pair *const end = pairs + sizeof pairs / sizeof *pairs;

    if (lap_start(&config) < 0 || !dpdk_contenders())
        return EXIT_FAILURE;
    for (int round = 0; round < ROUNDS; round++) {
        for (struct pair *pair = pairs; pair < end; pair++) {
            for (int turn = 0; turn < 2; turn++) {
                int side = (round + turn) % 2;

                /* Untimed first, so that each finds its buffer in the cache, full of its events. */
                pair->run[side](3 * EVENTS);

                double start = now_ns();
                pair->run[side](EVENTS);
                pair->ns[side][round] = (now_ns() - start) / EVENTS;
            }
        }
    }
    for (struct pair *pair = pairs; pair < end; pair++)
        printf("%s %d %f %f\n", pair->shape, pair->offset, median(pair->ns[0]),
               median(pair->ns[1]));
    return EXIT_SUCCESS;
}
