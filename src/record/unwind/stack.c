#include "record/unwind/stack.h"

#include "os/valgrind.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No page is smaller, and asking twice about a larger one does no harm. */
#define PAGE ((uintptr_t)4096)
#define LARGEST_STACK ((uintptr_t)1 << 30)
/* A longer step on a stack of unknown extent is taken for damage. */
#define LARGEST_FRAME ((uintptr_t)64 << 20)
/* Spreads the cost of exploring a large stack over many walks. */
#define PAGES_PER_WALK 32

__thread struct lap_own_stack lap_own_stack;

static struct {
    uintptr_t top, size;
    uintptr_t thread; /* 0 if lap_stack_init() ran on another. */
} main_stack;

static uintptr_t page_of(uintptr_t address)
{
    return address & ~(PAGE - 1);
}

static uintptr_t span_of(uintptr_t low, uintptr_t high)
{
    return high - low - (sizeof(uintptr_t) - 1);
}

static bool is_group_leader(void)
{
    return syscall(SYS_gettid) == getpid();
}

void lap_stack_init(void)
{
    struct rlimit limit;

    /* The kernel puts these bytes above the first frame. */
    main_stack.top = page_of(getauxval(AT_RANDOM)) + PAGE;
    main_stack.size = LARGEST_STACK;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur < LARGEST_STACK)
        main_stack.size = limit.rlim_cur;
    if (is_group_leader())
        main_stack.thread = (uintptr_t)pthread_self();
}

/*
 * Requeueing no waiters makes the kernel read the word and do nothing else. Unlike other ways to
 * ask, futex() needs no descriptor, passes seccomp filters, and works under emulators.
 */
static bool page_is_readable(uintptr_t page)
{
    int saved_errno = errno;
    uint32_t unused = 0;

    LAP_VALGRIND_MUTE();
    bool readable = syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &unused, 0) >= 0 ||
                    errno == EAGAIN;
    LAP_VALGRIND_UNMUTE();
    errno = saved_errno;
    return readable;
}

bool lap_memory_is_readable(uintptr_t address, size_t size)
{
    uintptr_t first = page_of(address), last = page_of(address + size - 1);

    return first != 0 && first <= last && page_is_readable(first) &&
           (last == first || page_is_readable(last));
}

static void find_own_top(struct lap_own_stack *own)
{
    uintptr_t self = (uintptr_t)pthread_self();
    bool is_main = main_stack.thread ? self == main_stack.thread : is_group_leader();
    /* The C library keeps a thread's descriptor at the top of its stack. */
    uintptr_t top = is_main ? main_stack.top : page_of(self) + PAGE;
    uintptr_t size = is_main ? main_stack.size : LARGEST_STACK;

    own->floor = top - LAP_MIN(size, top - PAGE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    own->top = top;
}

/*
 * A signal handler may run this in the middle of itself. Every pair of low and span that either
 * leaves behind is safe, because low only ever falls and the span is computed from it afterwards.
 */
static void explore_own_stack(struct lap_own_stack *own, uintptr_t sp)
{
    uintptr_t low = own->low ? own->low : own->top;

    for (int i = 0; i < PAGES_PER_WALK && low > sp; i++) {
        if (!page_is_readable(low - PAGE)) {
            own->floor = low;
            break;
        }
        low -= PAGE;
    }
    if (low == own->top)
        return;
    for (uintptr_t old = own->low; !old || low < old;)
        if (__atomic_compare_exchange_n(&own->low, &old, low, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            break;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    own->span = span_of(own->low, own->top);
}

struct lap_stack_window lap_stack_window_find(uintptr_t sp, bool in_use)
{
    struct lap_own_stack *own = &lap_own_stack;

    if (!own->top)
        find_own_top(own);
    if (sp >= own->floor && sp < own->top) {
        explore_own_stack(own, sp);

        uintptr_t low = __atomic_load_n(&own->low, __ATOMIC_RELAXED);
        if (low && sp >= low)
            return (struct lap_stack_window){low, span_of(low, own->top), true};
    }
    return (struct lap_stack_window){page_of(sp - 1), in_use ? span_of(0, PAGE) : 0, false};
}

bool lap_stack_window_move(struct lap_stack_window *window, uintptr_t address)
{
    uintptr_t low = page_of(address), high = page_of(address + sizeof(uintptr_t) - 1) + PAGE;

    /* One page back, because a frame's saved registers are not read in the order of addresses. */
    if (window->whole || low - (window->low - PAGE) > window->span + LARGEST_FRAME ||
        !lap_memory_is_readable(address, sizeof(uintptr_t)))
        return false;
    if (window->span && low > window->low && span_of(window->low, low) <= window->span)
        low = window->low;
    window->low = low;
    window->span = span_of(low, high);
    return true;
}
