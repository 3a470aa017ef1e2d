/* What the three tracers' programs share: COUNT events of a fixed mix, on two threads. */
#ifndef LAP_TESTS_CTF_WORKLOAD_H
#define LAP_TESTS_CTF_WORKLOAD_H

#include <pthread.h>
#include <stdint.h>

static void trace_packet(uint64_t sequence, uint32_t size, const void *buffer);
static void trace_peer(uint32_t port, const char *name);

/* Seven events in eight hold two integers and a pointer; the eighth holds a string. */
static inline void run_workload(uint64_t count)
{
    static const char *const peers[] = {"alpha.example", "b.example", "gamma-7.example"};
    static char buffers[64][64];

    for (uint64_t i = 0; i < count; i++)
        if (i % 8 == 7)
            trace_peer((uint32_t)(i % 65536), peers[i % 3]);
        else
            trace_packet(i, (uint32_t)(64 + i * 37 % 1437), buffers[i % 64]);
}

static inline void *workload_thread(void *count)
{
    run_workload(*(uint64_t *)count);
    return NULL;
}

static inline int run_workload_twice(uint64_t total)
{
    uint64_t count = total / 2;
    pthread_t other;

    if (pthread_create(&other, NULL, workload_thread, &count) != 0)
        return 1;
    run_workload(count);
    return pthread_join(other, NULL);
}

#endif
