/* Times every contender in turn, round after round, and prints "NAME NANOSECONDS" lines. */
#include "contender.h"

#include <lastlap.h>

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    ROUNDS = 41,
    EVENTS = 1 << 17,
    MAX_CONTENDERS = 16,
    SINGLES = 250000,
    LONGEST_TICKS = 8191,
    TAIL_ROUNDS = 9,
    THREADS = 15
};

struct packet packets[PACKETS];

static cpu_set_t allowed;
static struct contender contenders[MAX_CONTENDERS];
static size_t contender_count;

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

static double quantile(double *samples, size_t count, double share)
{
    qsort(samples, count, sizeof *samples, compare);
    return samples[(size_t)(share * (double)(count - 1))];
}

/* To the nth CPU that we may use. */
static int pin(int nth)
{
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && nth-- == 0) {
            cpu_set_t one;

            CPU_ZERO(&one);
            CPU_SET(cpu, &one);
            return sched_setaffinity(0, sizeof one, &one);
        }
    }
    return -1;
}

static double time_events(const struct contender *contender)
{
    /* Untimed first, so that it finds its own buffer in the cache and its own events in that. */
    contender->run(EVENTS);

    double start = now_ns();
    contender->run(EVENTS);
    return (now_ns() - start) / EVENTS;
}

static void race(void)
{
    static double samples[MAX_CONTENDERS][ROUNDS];

    for (size_t round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < contender_count; i++)
            samples[(round + i) % contender_count][round] =
                time_events(&contenders[(round + i) % contender_count]);
    for (size_t i = 0; i < contender_count; i++)
        printf("%s %f\n", contenders[i].name, quantile(samples[i], ROUNDS, 0.5));
}

static _Atomic enum {
    WAIT,
    RECORD,
    RECORDING,
    STOP
} order;

/* It spins when it does not record, so that the two CPUs share a core's resources alike. */
static void *second_thread(void *unused)
{
    pin(1);
    while (order != STOP) {
        __typeof__(order + 0) asked = RECORD;

        if (atomic_compare_exchange_strong(&order, &asked, RECORDING) || asked == RECORDING)
            contenders[0].run(1024);
        else
            contenders[1].run(1024);
    }
    return unused;
}

static void race_two_threads(void)
{
    double alone[ROUNDS], together[ROUNDS];
    pthread_t thread;

    if (CPU_COUNT(&allowed) < 2 || pthread_create(&thread, NULL, second_thread, NULL) != 0)
        return;
    for (size_t round = 0; round < ROUNDS; round++) {
        alone[round] = time_events(&contenders[0]);
        for (order = RECORD; order != RECORDING;)
            sched_yield();
        together[round] = time_events(&contenders[0]);
        order = WAIT;
    }
    order = STOP;
    pthread_join(thread, NULL);
    printf("alone %f\ntogether %f\n", quantile(alone, ROUNDS, 0.5),
           quantile(together, ROUNDS, 0.5));
}

enum tail {
    P999,
    WORST,
    FIRST,
    FIRST_WORST,
    TAILS
};

/* Events one by one, each between two readings of the counter, which the figures include. */
static void time_singles(const struct contender *contender, double *p999, double *worst)
{
    /* A list of samples would pass through the cache, and its own misses would be the tail. */
    uint32_t histogram[LONGEST_TICKS + 1] = {0};
    uint64_t longest = 0, ticks = LONGEST_TICKS;

    contender->run(EVENTS);

    double start_ns = now_ns();
    uint64_t start = lap_counter_();
    for (size_t i = 0; i < SINGLES; i++) {
        uint64_t before = lap_counter_();

        contender->run(1);

        uint64_t took = lap_counter_() - before;
        histogram[took < LONGEST_TICKS ? took : LONGEST_TICKS]++;
        longest = took > longest ? took : longest;
    }

    double tick_ns = (now_ns() - start_ns) / (double)(lap_counter_() - start);
    for (uint32_t slower = histogram[ticks]; slower <= SINGLES / 1000;)
        slower += histogram[--ticks];
    *p999 = (double)ticks * tick_ns;
    *worst = (double)longest * tick_ns;
}

struct first_event {
    const struct contender *contender;
    double ns;
    sem_t recorded, released;
};

static void *record_first(void *argument)
{
    struct first_event *first = argument;
    double start = now_ns();

    first->contender->run(1);
    first->ns = now_ns() - start;
    sem_post(&first->recorded);
    sem_wait(&first->released);
    return NULL;
}

/* The threads stay until the process ends, so none can take over another's buffer. */
static void time_first_events(const struct contender *contender, double *median, double *worst)
{
    static struct first_event first;
    double samples[THREADS] = {0};
    pthread_t thread;

    if (!first.contender && (sem_init(&first.recorded, 0, 0) || sem_init(&first.released, 0, 0)))
        abort();
    first.contender = contender;
    for (size_t i = 0; i < THREADS; i++) {
        if (pthread_create(&thread, NULL, record_first, &first) != 0)
            abort();
        sem_wait(&first.recorded);
        samples[i] = first.ns;
    }
    *median = quantile(samples, THREADS, 0.5);
    *worst = samples[THREADS - 1];
}

static void race_tails(const struct contender *const *racers, size_t count)
{
    static const char *const names[TAILS] = {"p999", "worst", "first", "first_worst"};
    static double samples[MAX_CONTENDERS][TAILS][TAIL_ROUNDS];

    for (size_t round = 0; round < TAIL_ROUNDS; round++) {
        for (size_t i = 0; i < count; i++) {
            if (!racers[i])
                continue;
            time_singles(racers[i], &samples[i][P999][round], &samples[i][WORST][round]);
            time_first_events(racers[i], &samples[i][FIRST][round],
                              &samples[i][FIRST_WORST][round]);
        }
    }
    for (size_t i = 0; i < count; i++)
        for (size_t tail = 0; racers[i] && tail < TAILS; tail++)
            printf("%s.%s %f\n", racers[i]->name, names[tail],
                   quantile(samples[i][tail], TAIL_ROUNDS, 0.5));
}

int main(void)
{
    sched_getaffinity(0, sizeof allowed, &allowed);

    const struct contender *const tracers[] = {
        lastlap_contenders(),
#ifdef HAVE_DPDK
        dpdk_contenders(),
#endif
#ifdef HAVE_LTTNG
        lttng_contenders(),
#endif
    };
    const size_t tracer_count = sizeof tracers / sizeof(const struct contender *);

    if (!tracers[0] || pin(0) < 0)
        return EXIT_FAILURE;
    for (size_t i = 0; i < tracer_count; i++)
        for (const struct contender *next = tracers[i]; next && next->name; next++)
            contenders[contender_count++] = *next;
    race();
    race_two_threads();
    race_tails(tracers, tracer_count);
    race_tails(&(const struct contender *){&contenders[1]}, 1);
    return EXIT_SUCCESS;
}
