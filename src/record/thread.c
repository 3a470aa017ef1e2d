/* The recorder's few dealings with the thread that it runs on. */
#include "record/recorder.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct lap_critical lap_critical_enter(void)
{
    struct lap_critical critical = {.saved_errno = errno};
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &critical.mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &critical.cancel_state);
    return critical;
}

void lap_critical_leave(const struct lap_critical *critical)
{
    pthread_setcancelstate(critical->cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &critical->mask, NULL);
    errno = critical->saved_errno;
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
