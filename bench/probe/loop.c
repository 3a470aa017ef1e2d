/*
 * loop CALLS: prints the nanoseconds of CPU time for a call of each function below, the median of
 * many rounds that take turns. They do the same work; some are probed, and one has a LAP_TRACE.
 */
#include "../samples.h"

#include <lastlap.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    ROUNDS = 41
};

struct request {
    long length;
    const char *path;
};

#define FUNCTION(name, trace)                                                                      \
    long name(const struct request *request, int flags);                                           \
    __attribute__((noinline)) long name(const struct request *request, int flags)                  \
    {                                                                                              \
        trace;                                                                                     \
        __asm__ volatile("");                                                                      \
        return request->length * 3 + flags;                                                        \
    }

FUNCTION(bare, (void)0)
FUNCTION(traced, LAP_TRACE("traced", LAP_PTR("request", request), LAP_I32("flags", flags)))
FUNCTION(arguments, (void)0)
FUNCTION(member, (void)0)
FUNCTION(string, (void)0)
FUNCTION(condition, (void)0)

static double cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int count, char **words)
{
    struct {
        const char *name;
        long (*volatile call)(const struct request *, int);
        struct samples rounds;
    } functions[] = {
        {"bare", bare},     {"traced", traced}, {"arguments", arguments},
        {"member", member}, {"string", string}, {"condition", condition},
    };
    const size_t kinds = sizeof functions / sizeof *functions;
    const struct request request = {1500, "/images/logo.png"};
    int calls = count > 1 ? (int)strtol(words[1], NULL, 10) : 100000;

    lap_start(NULL);
    for (size_t turn = 0; turn < ROUNDS * kinds; turn++) {
        __typeof__(&*functions) function = &functions[turn % kinds];
        double start = cpu_ns();

        for (int i = 0; i < calls; i++)
            function->call(&request, i);

        samples_add(&function->rounds, (cpu_ns() - start) / calls);
    }
    for (size_t i = 0; i < kinds; i++)
        printf("%s=%.2f\n", functions[i].name, samples_median(&functions[i].rounds));
    return 0;
}
