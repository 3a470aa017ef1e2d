/* The recorder's few dealings with the thread that it runs on. */
#include "os/valgrind.h"
#include "record/crash/signals.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

uint64_t lap_critical_signals = LAP_BLOCKABLE_SIGNALS;
LAP_THREAD_LOCAL int lap_inside_;

static LAP_THREAD_LOCAL struct {
    uint64_t mask; /* To go back to. */
    unsigned depth;
} outermost;

uint64_t lap_mask_set(int how, uint64_t signals)
{
    uint64_t old = 0;

    syscall(SYS_rt_sigprocmask, how, &signals, &old, sizeof old);
    return old;
}

struct lap_critical lap_critical_enter(void)
{
    struct lap_critical critical = {.saved_errno = errno};
    uint64_t mask = lap_mask_set(SIG_BLOCK, lap_critical_signals);

    lap_inside_++;
    if (!outermost.depth++)
        outermost.mask = mask;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &critical.cancel_state);
    LAP_VALGRIND_MUTE();
    return critical;
}

void lap_critical_leave(const struct lap_critical *critical)
{
    uint64_t mask = outermost.mask;

    LAP_VALGRIND_UNMUTE();
    pthread_setcancelstate(critical->cancel_state, NULL);
    lap_inside_--;
    if (!--outermost.depth)
        lap_mask_set(SIG_SETMASK, mask);
    errno = critical->saved_errno;
}

uint64_t lap_critical_outer_mask(void)
{
    return outermost.depth ? outermost.mask : lap_mask_set(SIG_BLOCK, 0);
}

void lap_critical_set_outer_mask(uint64_t mask)
{
    if (outermost.depth)
        outermost.mask = mask;
    else
        lap_mask_set(SIG_SETMASK, mask);
}

int32_t lap_gettid(void)
{
    return (int32_t)syscall(SYS_gettid);
}
