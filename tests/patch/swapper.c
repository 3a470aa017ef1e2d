/*
 * swapper ROUNDS PLAN...: applies these plans to itself in turn while its threads compute, and
 * checks each of their results. A signal stops the threads, so they stand in signal frames.
 */
#include "probe/agent/agent.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

enum {
    THREADS = 3
};

static struct lap_agent_thread threads[THREADS];
static __thread struct lap_agent_thread *own;
static sem_t stopped, may_go_on[THREADS];
static _Atomic bool done;
static volatile uint64_t seed = 1;

KEPT static uint64_t mix(uint64_t x)
{
    return x & 1 ? x * 3 + 1 : x >> 1;
}

KEPT static uint64_t compute(uint64_t x)
{
    double real = 1;

    for (int i = 0; i < 50; i++) {
        x += mix(x) ^ (x % 7 < 3 ? x >> 3 : x << 2);
        real = real / 2 + (double)(x & 15);
    }
    return x + (uint64_t)real;
}

static void spared_stop(int number)
{
    int saved = errno;

    (void)number;
    own->sp = (uintptr_t)__builtin_frame_address(0);
    sem_post(&stopped);
    while (sem_wait(&may_go_on[own - threads]) < 0)
        ;
    errno = saved;
}

static void *spared_work(void *thread)
{
    uint64_t right = compute(seed);

    own = thread;
    own->stack_end = (uintptr_t)__builtin_frame_address(0);
    sem_post(&stopped);
    while (!done)
        if (compute(seed) != right)
            exit(1);
    return NULL;
}

KEPT static int spared_apply(const char *path)
{
    int (*replace)(struct lap_agent_change *) = dlsym(RTLD_DEFAULT, "lap_agent_replace_");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0)
        return -errno;

    void *plan = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    int status = replace(&(struct lap_agent_change){
        (uintptr_t)plan, file.st_size, _r_debug.r_map->l_addr, (uintptr_t)threads, THREADS});
    munmap(plan, file.st_size);
    close(fd);
    return status;
}

KEPT static int spared_main(long rounds, char **plans, int count)
{
    pthread_t ids[THREADS];

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = spared_stop}, NULL);
    for (int i = 0; i < THREADS; i++) {
        pthread_create(&ids[i], NULL, spared_work, &threads[i]);
        sem_wait(&stopped);
    }
    for (long round = 0; round < rounds; round++) {
        for (int i = 0; i < THREADS; i++)
            pthread_kill(ids[i], SIGUSR1);
        for (int i = 0; i < THREADS; i++)
            sem_wait(&stopped);

        int status = spared_apply(plans[round % count]);
        if (status < 0) {
            puts(strerrorname_np(-status));
            exit(2);
        }
        compute(seed);
        for (int i = 0; i < THREADS; i++)
            sem_post(&may_go_on[i]);
        usleep(20);
    }
    done = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(ids[i], NULL);
    return 0;
}

int main(int count, char **arguments)
{
    sem_init(&stopped, 0, 0);
    for (int i = 0; i < THREADS; i++)
        sem_init(&may_go_on[i], 0, 0);
    return spared_main(strtol(arguments[1], NULL, 10), arguments + 2, count - 2);
}
