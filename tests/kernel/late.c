/*
 * A program with one late span, for `run --kernel --slow`. It prints what it measured itself.
 *
 *     late sleep    waits for a thread named "waker", which takes 100 ms
 *     late crowded  works for 50 ms on a CPU that it shares with a process named "hog"
 *     late flood    as sleep, after enough switches to overwrite a small buffer, which a thread
 *                   named "elder" outlives only just
 *     late twice    takes a snapshot, and then crashes
 */
#include <lastlap.h>

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MILLISECOND 1000000LL

static int bell[2], other;

static long long read_clock(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

static void *waker(void *begun)
{
    char byte;

    prctl(PR_SET_NAME, "waker");
    other = gettid();
    if (read(*(int *)begun, &byte, 1) != 1 || usleep(100000) < 0 || write(bell[1], "", 1) != 1)
        err(1, "waker");
    return NULL;
}

static void report(long long wall_ns, long long cpu_ns)
{
    printf("{\"pid\":%d,\"other\":%d,\"wall_ns\":%lld,\"cpu_ns\":%lld}\n", getpid(), other,
           read_clock(CLOCK_MONOTONIC) - wall_ns, read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
}

/* On every CPU, since each has a buffer of its own to overwrite. */
static void *nap_often(void *nothing)
{
    prctl(PR_SET_NAME, "elder");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        cpu_set_t one;

        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (sched_setaffinity(0, sizeof one, &one) < 0)
            continue;
        for (int nap = 0; nap < 1000; nap++)
            usleep(1);
    }
    return nothing;
}

static void sleep_in_span(bool flood)
{
    pthread_t thread, elder;
    int begun[2];
    char byte;

    if (pipe(bell) < 0 || pipe(begun) < 0 || pthread_create(&thread, NULL, waker, begun) != 0)
        err(1, "cannot start the waker");
    if (flood && (pthread_create(&elder, NULL, nap_often, NULL) || pthread_join(elder, NULL)))
        err(1, "cannot run the elder");

    long long wall_ns = read_clock(CLOCK_MONOTONIC), cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    LAP_BEGIN("request");
    if (write(begun[1], "", 1) != 1 || read(bell[0], &byte, 1) != 1)
        err(1, "cannot wait for the waker");
    LAP_END("request");
    report(wall_ns, cpu_ns);
    pthread_join(thread, NULL);
}

static void work_beside_hog(void)
{
    cpu_set_t one;
    char byte;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) < 0 || pipe(bell) < 0 || (other = fork()) < 0)
        err(1, "cannot start the hog");
    if (other == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "hog");
        if (write(bell[1], "", 1) != 1)
            _exit(1);
        for (;;)
            read_clock(CLOCK_MONOTONIC);
    }
    if (read(bell[0], &byte, 1) != 1)
        err(1, "the hog did not start");

    long long wall_ns = read_clock(CLOCK_MONOTONIC), cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    LAP_BEGIN("request");
    /* Counted from here: under emulation, a thread's first event can take as long as the work. */
    for (long long begun_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
         read_clock(CLOCK_THREAD_CPUTIME_ID) - begun_ns < 50 * MILLISECOND;)
        continue;
    LAP_END("request");
    report(wall_ns, cpu_ns);
    kill(other, SIGTERM); /* After SIGKILL it would get a dump of its own. */
    waitpid(other, NULL, 0);
}

int main(int argc, char **argv)
{
    if (argc != 2 || lap_start(NULL) < 0)
        errx(2, "usage: late sleep|crowded|flood|twice");
    if (strcmp(argv[1], "twice") == 0 && lap_snapshot("first") == 0 && usleep(100000) == 0)
        abort();
    if (strcmp(argv[1], "crowded") == 0)
        work_beside_hog();
    else
        sleep_in_span(strcmp(argv[1], "flood") == 0);
    fflush(stdout);
    usleep(200000); /* The supervisor dumps a process that lives. */
    return 0;
}
