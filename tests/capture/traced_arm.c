/*
 * Runs under `lastlap run --hw` on a simulated CoreSight machine. It acts out its arguments, for
 * itself (thread 0), a second thread (1) and another process (2), and then crashes.
 *
 *     in:CPU:THREAD    out:CPU        schedules a thread in, or out
 *     a:CPU:COUNT      b: and c:      the thread on that CPU calls alpha, bravo or charlie
 *     wait:CPU:THREAD                 waits until the thread would be traced there
 *     +NAME            -NAME          sets or clears one of the machine's conditions
 */
#include "capture/simulated.h"

#include <lastlap.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AARCH64(name, words)                                                                       \
    extern const char(name)[];                                                                     \
    __asm__(".pushsection .text\n.balign 4\n.type " #name ", @function\n" #name ": .long " words   \
            "\n.size " #name ", . - " #name "\n.popsection")

AARCH64(arm_caller, "0xd63f0000, 0x17ffffff");
AARCH64(arm_alpha, "0xd65f03c0");
AARCH64(arm_bravo, "0xd65f03c0");
AARCH64(arm_charlie, "0xd65f03c0");

static pid_t pids[3], tids[3];
static pthread_barrier_t started;
static int *volatile nowhere;

static void *second_thread(void *unused)
{
    tids[1] = gettid();
    LAP_TRACE("traced.thread");
    pthread_barrier_wait(&started);
    for (;;)
        pause();
    return unused;
}

static void act(const char *word)
{
    const char *functions[] = {arm_alpha, arm_bravo, arm_charlie};
    pthread_mutex_t *lock = &simulated_machine()->lock;
    char *rest = strchr(word, ':');
    int cpu = rest ? (int)strtol(rest + 1, &rest, 10) : 0;
    long number = rest && *rest ? strtol(rest + 1, NULL, 10) : 0;

    pthread_mutex_lock(lock);
    if (word[0] == '+')
        close(creat(simulated_path(word + 1), 0600));
    else if (word[0] == '-')
        unlink(simulated_path(word + 1));
    else if (word[0] == 'i')
        simulated_coresight_enter(cpu, pids[number], tids[number]);
    else if (word[0] == 'o')
        simulated_coresight_leave(cpu);
    while (word[0] == 'w' && !simulated_coresight_event(cpu, tids[number])) {
        pthread_mutex_unlock(lock);
        usleep(1000);
        pthread_mutex_lock(lock);
    }
    while (word[0] >= 'a' && word[0] <= 'c' && number--)
        simulated_coresight_call(cpu, (uintptr_t)arm_caller, (uintptr_t)functions[word[0] - 'a']);
    pthread_mutex_unlock(lock);
}

int main(int count, char **arguments)
{
    pthread_t thread;

    if (lap_start(NULL) < 0)
        return 2;
    alarm(60); /* A wait that never ends fails its test. */
    pids[0] = pids[1] = tids[0] = getpid();
    pids[2] = tids[2] = getppid();
    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&thread, NULL, second_thread, NULL);
    pthread_barrier_wait(&started);
    printf("%d %d\n", tids[0], tids[1]);
    fflush(stdout);
    for (int i = 1; i < count; i++)
        act(arguments[i]);
    return *nowhere;
}
