/* The figures of a benchmark's batches, and their median. A zeroed one is empty. */
#ifndef BENCH_SAMPLES_H
#define BENCH_SAMPLES_H

#include <stdlib.h>

struct samples {
    size_t count;
    double items[1000];
};

static inline void samples_add(struct samples *samples, double figure)
{
    if (samples->count == sizeof samples->items / sizeof figure)
        abort();
    samples->items[samples->count++] = figure;
}

static inline int samples_compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static inline double samples_median(struct samples *samples)
{
    qsort(samples->items, samples->count, sizeof *samples->items, samples_compare);
    return samples->items[samples->count / 2];
}

#endif
