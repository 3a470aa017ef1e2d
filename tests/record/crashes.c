/* Scenarios for test_crashes.py: ways to die, and conditions to die in. */
#include "scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

SCENARIO(die)
{
    static volatile int zero;

    start();
    LAP_TRACE("last", LAP_I32("pid", getpid()));
    if (is(argument, "segv"))
        crash();
    if (is(argument, "bus"))
        *(volatile char *)mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0) = 1;
    if (is(argument, "abort"))
        abort();
    if (is(argument, "divide"))
        zero = getpid() / zero; /* NOLINT(clang-analyzer-core.DivideZero) */
    if (is(argument, "trap"))
        __builtin_trap();
    kill(getpid(), (int)strtol(argument, NULL, 10));
    sleep(10);
}

static atomic_int running;

static void *work(void *number)
{
    sigset_t all;

    sigfillset(&all);
    if (number == (void *)1)
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(pthread_self(), number == (void *)1 ? "deaf" : "worker");
    LAP_TRACE("work", LAP_U64("i", 0));
    running++;
    if (number == (void *)2)
        return pause(), NULL;
    for (uint64_t i = 1;; i++)
        LAP_TRACE("work", LAP_U64("i", i));
}

static void start_workers(int count)
{
    for (int i = 0; i < count; i++)
        spawn(work, (uintptr_t)i);
    while (running < count)
        usleep(1000);
}

SCENARIO(threads)
{
    start();
    start_workers(3);
    usleep(20000);
    crash();
}

static void *poll_once(void *result)
{
    running++;
    *(int *)result = poll(NULL, 0, 400);
    return NULL;
}

SCENARIO(snapshot_under_load)
{
    int result = -1;

    start();
    start_workers(1);

    pthread_t poller = spawn(poll_once, (uintptr_t)&result);
    usleep(50000);
    snapshot();
    pthread_join(poller, NULL);
    CHECK(result == 0);
}

__attribute__((noinline)) static int recurse(int depth)
{
    volatile char frame[512];

    frame[0] = (char)depth;
    return running >= 0 ? recurse(depth + 1) + frame[0] : 0;
}

static void *overflow(void *unused)
{
    LAP_TRACE("before");
    recurse(0);
    return unused;
}

SCENARIO(overflow)
{
    static char own_stack[8192];
    stack_t stack = {.ss_sp = own_stack, .ss_size = sizeof own_stack};

    /* Where the processor's state is larger than the traditional size allows, take its least. */
    if (is(argument, "own_stack") && sysconf(_SC_MINSIGSTKSZ) > 4096)
        stack =
            (stack_t){.ss_sp = map_pages(16), .ss_size = (size_t)sysconf(_SC_MINSIGSTKSZ) + 4096};
    if (is(argument, "own_stack"))
        CHECK(sigaltstack(&stack, NULL) == 0);
    start();
    LAP_TRACE("started");
    if (is(argument, "own_stack")) {
        stack_t kept;

        CHECK(sigaltstack(NULL, &kept) == 0 && kept.ss_sp == stack.ss_sp);
    }
    if (is(argument, "worker"))
        pthread_join(spawn(overflow, 0), NULL);
    overflow(NULL);
}

static void *crash_at_once(void *unused)
{
    crash();
    return unused;
}

SCENARIO(untraced_thread)
{
    start();
    pthread_join(spawn(crash_at_once, 0), NULL);
}

/* With a second thread, malloc holds its lock when it meets the damage. */
SCENARIO(corrupt_heap)
{
    start();
    start_workers(1);

    char *volatile block = malloc(2000), *volatile guard = malloc(2000);
    char *volatile freed = block;
    free(block);
    memset(freed, 0x41, 32);
    __asm__ volatile("" : : "r"(freed) : "memory");
    block = malloc(3000);
    free(guard);
}

static void *crash_together(void *unused)
{
    LAP_TRACE("ready");
    for (running++; running < 2;)
        continue;
    LAP_TRACE("go");
    crash();
    return unused;
}

SCENARIO(together)
{
    start();
    spawn(crash_together, 0);
    crash_together(NULL);
}

SCENARIO(inside_record)
{
    const void *sources[] = {"readable", "readable", (void *)0x10};

    start();
    for (size_t i = 0; i < 3; i++)
        LAP_TRACE("copy", LAP_U64("i", i), LAP_BYTES("bytes", sources[i], 8));
}

SCENARIO(starved)
{
    if (is(argument, "address_space"))
        setrlimit(RLIMIT_AS, &(struct rlimit){400 << 20, 400 << 20});
    if (is(argument, "file_size"))
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){200000, 200000});
    start();
    for (uint64_t i = 0; i < 50000; i++)
        LAP_TRACE("tick", LAP_U64("i", i));
    if (is(argument, "descriptors")) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
        while (open("/dev/null", O_RDONLY) >= 0)
            continue;
    }
    if (is(argument, "address_space"))
        while (mmap(NULL, 4096 * 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
            continue;
    if (is(argument, "stderr")) {
        int ends[2];

        CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
    }
    crash();
}

/* The program overwrites the arena's own tables, as a wild pointer might. */
SCENARIO(wild_write)
{
    FILE *maps;
    char line[1024];

    start();
    LAP_TRACE("before");
    CHECK((maps = fopen("/proc/self/maps", "r")));
    while (fgets(line, sizeof line, maps)) {
        char *rest, *first = (char *)strtoull(line, &rest, 16);
        char *end = (char *)strtoull(rest + 1, NULL, 16);
        unsigned seed = 1;

        if (!strstr(line, "/arenas/") || !strstr(line, " rw-s 00000000 "))
            continue;
        for (char *byte = first; byte < (is(argument, "all") ? end : first + 8192); byte++)
            *byte = (char)rand_r(&seed);
    }
    for (int i = 0; i < 5000; i++)
        LAP_TRACE("after", LAP_I32("i", i));
    crash();
}

SCENARIO(killed)
{
    start();
    LAP_TRACE("last");
    raise(SIGKILL);
}

SCENARIO(exits)
{
    start();
    LAP_TRACE("last");
}
