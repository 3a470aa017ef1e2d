/* The recorder's few dealings with the thread that it runs on. */
#include "record/recorder.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct lap_shield lap_shield_raise(void)
{
    struct lap_shield shield = {.saved_errno = errno};
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &shield.mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &shield.cancel_state);
    return shield;
}

void lap_shield_lower(const struct lap_shield *shield)
{
    pthread_setcancelstate(shield->cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &shield->mask, NULL);
    errno = shield->saved_errno;
}

void *lap_map_private(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

int32_t lap_gettid(void)
{
    return (int32_t)syscall(SYS_gettid);
}
