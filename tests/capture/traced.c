/*
 * Runs under `lastlap run --hw`, and ends as its argument says. On a simulated machine it is
 * single-stepped from after its start, the recorder's crash handler included.
 */
#include <lastlap.h>

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef NO_SIMULATION
#define simulated_cpu_start() ((void)0)
#define simulated_cpu_wait_until_traced() ((void)0)
#else
#include "capture/simulated.h"
#endif

static int *volatile nowhere;
static pthread_barrier_t done;

static int leaf(int value)
{
    return value + 1;
}

/* Indirect calls fill a small buffer quickly. */
static int warm_up(int count)
{
    int (*volatile function)(int) = leaf;
    int sum = 0;

    while (count--)
        sum = function(sum);
    return sum;
}

static int parse_header(void)
{
    return leaf(0);
}

static int look_up(void)
{
    return *nowhere;
}

static int handle_request(const char *how)
{
    parse_header();
    if (strcmp(how, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(how, "snapshots") == 0) {
        lap_snapshot("before the crash");
        simulated_cpu_wait_until_traced();
    }
    return look_up();
}

static void *helper(void *how)
{
    if (strcmp(how, "thread") == 0)
        simulated_cpu_wait_until_traced();
    warm_up(10);
    pthread_barrier_wait(&done);
    for (;;)
        pause();
    return NULL;
}

int main(int count, char **arguments)
{
    pthread_t thread;

    if (count != 2 || lap_start(NULL) < 0)
        return 2;
    LAP_TRACE("traced.start");
    printf("%d\n", getpid());
    fflush(stdout);
    if (getenv("SIMULATED_MACHINE"))
        simulated_cpu_start();
    if (strstr(arguments[1], "thread")) {
        pthread_barrier_init(&done, NULL, 2);
        pthread_create(&thread, NULL, helper, arguments[1]);
        pthread_barrier_wait(&done);
    }
    warm_up(strcmp(arguments[1], "long") == 0 ? 2000 : 3);
    return handle_request(arguments[1]);
}
