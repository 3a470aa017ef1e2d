/*
 * A periodic task whose every cycle runs late. Prints, in nanoseconds, the medians of how long
 * LAP_END takes, and of how long it takes to wake another process and do nothing else.
 */
#include <lastlap.h>

#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    CYCLES = 15,
    WORK_US = 2000,
    REST_US = 60000, /* Long enough for a dump. */
};

static long now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static long median(long *values)
{
    qsort(values, CYCLES, sizeof *values, compare);
    return values[CYCLES / 2];
}

int main(void)
{
    int *word = mmap(NULL, sizeof *word, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long ends[CYCLES], wakes[CYCLES];
    pid_t sleeper = word == MAP_FAILED ? -1 : fork();

    if (sleeper == 0)
        for (;;)
            syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL);
    if (sleeper < 0)
        return 1;
    lap_start(NULL);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        usleep(WORK_US);
        wakes[cycle] = -now_ns();
        syscall(SYS_futex, word, FUTEX_WAKE, 1);
        wakes[cycle] += now_ns();

        LAP_BEGIN("cycle", LAP_I32("number", cycle));
        usleep(WORK_US);
        ends[cycle] = -now_ns();
        LAP_END("cycle");
        ends[cycle] += now_ns();
        usleep(REST_US);
    }
    kill(sleeper, SIGTERM);
    waitpid(sleeper, NULL, 0);
    printf("%ld %ld\n", median(ends), median(wakes));
    return 0;
}
