/* Prints the nanoseconds that one of a few calls takes: the median of many batches. */
#include "../samples.h"

#include <lastlap.h>

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    FD = 99, /* See instant_read.c. */
};

static char buffer[4096];
static size_t size;

static void trace(uint64_t i)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it loses track in the loop. */
    LAP_TRACE("bench", LAP_U64("a", i), LAP_U64("b", size));
}

static void read_some(uint64_t i)
{
    (void)i;
    if (read(FD, buffer, size) < 0)
        exit(1);
}

static void allocate(uint64_t i)
{
    void *block = malloc(64);

    __asm__ volatile("" : : "r"(block), "r"(i) : "memory");
    free(block);
}

static void lock(uint64_t i)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

    (void)i;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

static double now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* A batch is long enough to hold its share of new packets. */
__attribute__((always_inline)) static inline double median_of(void (*call)(uint64_t),
                                                              unsigned batch)
{
    struct samples samples = {0};

    for (int round = 0; round < 100; round++) {
        double start = now_ns();

        for (uint64_t i = 0; i < batch; i++)
            call(i);
        samples_add(&samples, (now_ns() - start) / batch);
    }
    return samples_median(&samples);
}

static void *sleep_for_ever(void *unused)
{
    pause();
    return unused;
}

/* trace, read, malloc or lock; the size of a read; and the calls in a batch. */
int main(int count, char **words)
{
    pthread_t other;

    if (count != 4 || dup2(open("/dev/zero", O_RDONLY), FD) != FD)
        return 2;
    size = strtoul(words[2], NULL, 10) % sizeof buffer;

    unsigned batch = (unsigned)strtoul(words[3], NULL, 10);
    char kind = words[1][0];
    /* glibc's locks take a short cut in a process that has never had a second thread. */
    pthread_create(&other, NULL, sleep_for_ever, NULL);
    printf("%f\n", kind == 't'   ? median_of(trace, batch)
                   : kind == 'r' ? median_of(read_some, batch)
                   : kind == 'm' ? median_of(allocate, batch)
                                 : median_of(lock, batch));
    return 0;
}
