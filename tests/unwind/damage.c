/* Stacks that are damaged or tight, on which the unwinder must not fault. */
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "scenarios.h"

#define PIECE ((size_t)1 << 16) /* A multiple of any page size. */

static struct trace real; /* Return addresses to make garbage from, a signal frame's too. */
static char *forbidden;
static uintptr_t expected;

static char *map(size_t size, int protection)
{
    char *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(memory != MAP_FAILED);
    return memory;
}

static void run_on(char *stack, size_t size, void (*function)(void))
{
    ucontext_t here, there;

    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    there.uc_link = &here;
    makecontext(&there, function, 0);
    CHECK(swapcontext(&here, &there) == 0);
}

static void handle_on_own_stack(int number, void (*handler)(int), char *stack, size_t size)
{
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, NULL) == 0);
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
}

static void capture_real(int number)
{
    (void)number;
    capture(&real, MAX_FRAMES);
}

static uintptr_t garbage_near(const void *stack)
{
    switch (random() % 8) {
    case 0:
        return (uintptr_t)random() << 33 ^ random();
    case 1:
        return -(uintptr_t)(random() % 32);
    case 2:
        return (uintptr_t)forbidden - 24 + random() % 48;
    case 3:
        return (uintptr_t)stack + 8 * (random() % 65536);
    case 4:
        return (uintptr_t)stack + 8 * (random() % 256);
    case 5:
        return real.frames[random() % real.depth] + random() % 65536 - 32768;
    default:
        return real.frames[random() % real.depth];
    }
}

static void unwind_garbage(void)
{
    uintptr_t stack[256];
    uint64_t frames[64];
    size_t total = 0;

    for (int round = 0; round < 3000; round++) {
        struct lap_unwind_start start = {garbage_near(stack), (uintptr_t)stack,
                                         garbage_near(stack)};
        unsigned flags;

        for (int i = 0; i < 256; i++)
            if (round % 16 == 0 || i % 16 == round % 16)
                stack[i] = garbage_near(stack);
        total += lap_unwind(&start, round % 2, frames, 64, &flags);
    }
    CHECK(total > 3000);
}

static void *unwind_garbage_in_thread(void *unused)
{
    unwind_garbage();
    return unused;
}

void garbage_stacks(void)
{
    char *stack = map(2 * PIECE, PROT_READ | PROT_WRITE);
    pthread_t thread;

    forbidden = stack + PIECE;
    CHECK(mprotect(forbidden, PIECE, PROT_NONE) == 0);
    signal(SIGUSR1, capture_real);
    raise(SIGUSR1);
    unwind_garbage();
    run_on(stack, PIECE, unwind_garbage);
    CHECK(pthread_create(&thread, NULL, unwind_garbage_in_thread, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

OWN_FRAME static void unwind_with_fp(uintptr_t fp)
{
    struct lap_unwind_start start = LAP_UNWIND_CALLER();
    uint64_t frames[8];
    unsigned flags;

    start.fp = fp;
    CHECK(lap_unwind(&start, true, frames, 8, &flags) >= 1 && frames[0] == start.pc);
    CHECK(lap_unwind(&start, false, frames, 8, &flags) >= 1 && frames[0] == start.pc);
}

void garbage_registers(void)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);

    for (unsigned bit = 0; bit < 64; bit++) {
        unwind_with_fp((uintptr_t)1 << bit);
        unwind_with_fp(-((uintptr_t)1 << bit));
        unwind_with_fp(here ^ (uintptr_t)1 << bit);
    }
    /* Across the top of the stack. */
    for (uintptr_t page = here | 4095; page < here + PIECE; page += 4096)
        for (unsigned back = 0; back < 24; back++)
            unwind_with_fp(page - back);
}

static void unwind_into_forbidden(void)
{
    for (int offset = -24; offset < (int)PIECE; offset += offset < 0 ? 1 : 1024)
        unwind_with_fp((uintptr_t)forbidden + offset);
}

static void *shrink_stack(void *unused)
{
    char *stack = map(2 * PIECE, PROT_READ | PROT_WRITE);

    forbidden = stack + PIECE;
    run_on(stack, PIECE, unwind_into_forbidden);
    CHECK(munmap(forbidden, PIECE) == 0);
    run_on(stack, PIECE, unwind_into_forbidden);
    return unused;
}

/* Memory that an earlier walk could read is gone at the next. */
void shrunken_coroutine_stack(void)
{
    pthread_t thread;

    shrink_stack(NULL);
    CHECK(pthread_create(&thread, NULL, shrink_stack, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void expect_caller(int number)
{
    capture_real(number);
    CHECK(real.flags == LAP_UNWIND_SIGNAL && holds(&real, 1) && holds(&real, expected));
    _exit(0);
}

OWN_FRAME void call_to_nowhere(void)
{
    void (*volatile nowhere)(void) = NULL;

    expected = (uintptr_t)__builtin_return_address(0);
    signal(SIGSEGV, expect_caller);
    nowhere(); // NOLINT(clang-analyzer-core.CallAndMessage): the crash is the scenario
    CHECK(!"reached");
}

static void expect_recursion(int number)
{
    capture_real(number);
    CHECK(real.flags == (LAP_UNWIND_SIGNAL | LAP_UNWIND_CUT));
    CHECK(real.frames[10] == real.frames[MAX_FRAMES - 1]);
    _exit(0);
}

void stack_overflow(void)
{
    handle_on_own_stack(SIGSEGV, expect_recursion, map(PIECE, PROT_READ | PROT_WRITE), PIECE);
    descend(UINT32_MAX, abort);
}

static void measure_stack_use(int number)
{
    expected = (uintptr_t)__builtin_frame_address(0);
    capture_real(number);
    NO_TAIL_CALL();
}

void small_signal_stack(void)
{
    char *stack = map(PIECE, PROT_READ | PROT_WRITE);

    handle_on_own_stack(SIGUSR1, measure_stack_use, stack, PIECE);
    raise(SIGUSR1); /* Binds the C library's functions, which takes more. */
    memset(stack, 0, PIECE);
    raise(SIGUSR1);
    while (!*stack)
        stack++;
    CHECK(real.depth > 4 && expected - (uintptr_t)stack < 3072);
}

static void capture_deep(void)
{
    capture(&real, MAX_FRAMES);
    CHECK(real.depth > 100);
}

void no_system_calls(void)
{
    descend(100, capture_deep);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0)
        _exit(77);
    descend(100, capture_deep);
    syscall(SYS_exit, 0);
}
