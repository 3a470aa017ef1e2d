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
#define simulated_cpu_start()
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
    if (strcmp(how, "snapshots") == 0)
        lap_snapshot("before the crash");
    return look_up();
}

/* The supervisor gives a new thread its buffer a little later, and a snapshot waits for it. */
static void *helper(void *unused)
{
    lap_snapshot("a thread has begun");
    warm_up(10);
    pthread_barrier_wait(&done);
    for (;;)
        pause();
    return unused;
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
    if (strcmp(arguments[1], "thread") == 0) {
        pthread_barrier_init(&done, NULL, 2);
        pthread_create(&thread, NULL, helper, NULL);
        pthread_barrier_wait(&done);
    }
    warm_up(strcmp(arguments[1], "long") == 0 ? 2000 : 3);
    return handle_request(arguments[1]);
}
