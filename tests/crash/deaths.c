/* Scenarios for test_deaths.py: programs that stand between their crash and its dump. */
#include "../record/scenario.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    NOBODY = 65534
};

static const char *manner;
static struct sigaction older;
static sigjmp_buf recovery;
static int *volatile elsewhere = (int *)0x20;

/* Each scenario's dump is to show this event, its text, and a fault in crash(). */
__attribute__((noinline)) static void *serve_request(void *unused)
{
    static char request[] = "the request that kills";

    LAP_TRACE("request", LAP_REF_WITH("text", request, sizeof request, LAP_CHECK));
    errno = EDOM;
    crash();
    __asm__ volatile("");
    return unused;
}

static void open_page(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    mprotect(info->si_addr, 4096, PROT_READ);
}

static void probe_memory(void)
{
    volatile char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigset_t none;

    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    handle(SIGSEGV, open_page, 0, NULL);
    (void)*page;
}

static void give_up(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    say("handled\n");
    if (is(manner, "exit"))
        exit(9);
    if (is(manner, "_exit"))
        _exit(9);
    if (is(manner, "bare_exit"))
        syscall(SYS_exit_group, 9);
    if (is(manner, "sigkill"))
        raise(SIGKILL);
    /* As a JVM does, which reads doubtful memory for its report. */
    if (is(manner, "probe"))
        probe_memory();
    if (is(manner, "abort") || is(manner, "probe"))
        abort();
    if (is(manner, "fault"))
        *elsewhere = 1;
    if (is(manner, "chain"))
        sigaction(number, &older, NULL);
    else if (!is(manner, "one_shot"))
        signal(number, SIG_DFL);
    if (is(manner, "kill"))
        kill(getpid(), number);
    else if (!is(manner, "return") && !is(manner, "one_shot"))
        raise(number);
}

static void give_up_last(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    signal(number, SIG_DFL);
    raise(number);
}

static void install_own_handler(const char *how)
{
    manner = how;
    if (is(how, "chain"))
        handle(SIGSEGV, give_up_last, 0, NULL);
    handle(SIGSEGV, give_up,
           is(how, "one_shot")  ? SA_RESETHAND
           : is(how, "nodefer") ? SA_NODEFER | SA_ONSTACK
                                : 0,
           &older);
}

/* It never calls lap_start(), so it is for `lastlap run`. */
SCENARIO(later_handler)
{
    install_own_handler(argument);
    serve_request(NULL);
}

SCENARIO(later_handler_on_thread)
{
    install_own_handler(argument);
    pthread_join(spawn(serve_request, 0), NULL);
}

SCENARIO(earlier_handler)
{
    install_own_handler(argument);
    start();
    serve_request(NULL);
}

static void jump_out(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    siglongjmp(recovery, 1);
}

/* Its frame covers what the handler left on the stack, and overwrites none of it. */
__attribute__((noinline)) static void end_below(const char *how)
{
    char untouched[64 << 10];

    __asm__ volatile("" : : "r"(untouched));
    LAP_TRACE("survived");
    if (is(how, "abort"))
        abort();
    if (is(how, "exit"))
        exit(3);
    if (is(how, "sigkill"))
        raise(SIGKILL);
    serve_request(NULL);
    __asm__ volatile("" : : "r"(untouched));
}

SCENARIO(after_a_probe)
{
    handle(SIGILL, jump_out, SA_RESETHAND, NULL);
    handle(SIGTRAP, jump_out, SA_RESETHAND, NULL);
    start();
    if (!sigsetjmp(recovery, 1))
        __builtin_trap();
    end_below(argument);
}

static void block_all(void)
{
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
}

static void *trace_then_block(void *unused)
{
    LAP_TRACE("early");
    block_all();
    return serve_request(unused);
}

static void *crash_untraced(void *unused)
{
    crash();
    return unused;
}

static void serve_in_handler(int number)
{
    (void)number;
    serve_request(NULL);
}

SCENARIO(blocked)
{
    struct sigaction action = {.sa_handler = serve_in_handler};

    if (is(argument, "before_start"))
        block_all();
    start();
    if (is(argument, "in_handler")) {
        sigfillset(&action.sa_mask);
        sigaction(SIGUSR1, &action, NULL);
        raise(SIGUSR1);
    }
    if (!is(argument, "after_event"))
        block_all();
    pthread_join(spawn(is(argument, "after_event") ? trace_then_block
                       : is(argument, "untraced")  ? crash_untraced
                                                   : serve_request,
                       0),
                 NULL);
}

static void *leak_descriptors(void *unused)
{
    for (;;)
        open("/dev/null", O_RDONLY);
    return unused;
}

SCENARIO(exhausted)
{
    start();
    LAP_TRACE("early");
    if (is(argument, "descriptors")) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
        while (open("/dev/null", O_RDONLY) >= 0)
            continue;
        spawn(leak_descriptors, 0);
    }
    if (is(argument, "address_space"))
        setrlimit(RLIMIT_AS, &(struct rlimit){1 << 20, 1 << 20});
    /* Some machines allow a million, which would take seconds. */
    for (int i = 0; is(argument, "mappings") && i < 1 << 17; i++)
        if (mmap(NULL, 4096, i & 1, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
            break;
    serve_request(NULL);
}

static void *idle(void *ready)
{
    LAP_TRACE("idle");
    ++*(atomic_int *)ready;
    for (;;)
        pause();
    return NULL;
}

/* The argument is a folder to chroot into, or empty. */
SCENARIO(confined)
{
    atomic_int ready = 0;

    CHECK(lap_start(&(struct lap_config){sizeof(struct lap_config), LAP_MEMORY_ALWAYS}) == 0);
    spawn(idle, (uintptr_t)&ready);
    while (!ready)
        usleep(1000);
    if (*argument)
        CHECK(chroot(argument) == 0 && chdir("/") == 0);
    if (!getenv("STAY_ROOT"))
        CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    if (!getenv("SURVIVE"))
        serve_request(NULL);
}

/* It prints its pid, and ends as the argument says when its input does. */
SCENARIO(worker)
{
    char byte;
    pid_t child = fork();

    if (child) {
        CHECK(waitpid(child, NULL, 0) == child);
        return;
    }
    if (geteuid() == 0)
        CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    if (!is(argument, "undumpable"))
        prctl(PR_SET_DUMPABLE, 1);
    printf("%d\n", getpid());
    CHECK(read(STDIN_FILENO, &byte, 1) == 0);
    if (is(argument, "sigkill") || is(argument, "sigterm"))
        raise(is(argument, "sigkill") ? SIGKILL : SIGTERM);
    if (is(argument, "bare_exit"))
        syscall(SYS_exit_group, 0);
    crash();
}

static void *outlive_main(void *main_thread)
{
    char byte;

    pthread_join((pthread_t)main_thread, NULL);
    printf("%d\n", getpid());
    CHECK(read(STDIN_FILENO, &byte, 1) == 0);
    return serve_request(NULL);
}

SCENARIO(main_exits)
{
    start();
    spawn(outlive_main, (uintptr_t)pthread_self());
    pthread_exit(NULL);
}

SCENARIO(victim_among_many)
{
    start();
    for (int i = 0; i <= 40; i++) {
        pid_t child = fork();

        if (child == 0) {
            LAP_TRACE("child", LAP_I32("i", i));
            if (i == 0)
                raise(SIGKILL);
            if (i % 2)
                execlp("true", "true", NULL);
            _exit(0);
        }
        CHECK(waitpid(child, NULL, 0) == child);
    }
}

SCENARIO(last_words)
{
    char *volatile block = malloc(2000), *volatile guard = malloc(2000);

    start();
    if (getenv("AS_NOBODY"))
        CHECK(setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
    assert(!is(argument, "assert"));
    free(block);
    if (is(argument, "double_free"))
        free(block);
    free(guard);
    abort();
}

static void *trace_and_wait(void *barrier)
{
    LAP_TRACE("up");
    pthread_barrier_wait(barrier);
    for (;;)
        pause();
    return NULL;
}

static void start_tracing_threads(unsigned count)
{
    static pthread_barrier_t barrier;
    pthread_attr_t small;
    pthread_t thread;

    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&barrier, NULL, count + 1);
    for (unsigned i = 0; i < count; i++)
        CHECK(pthread_create(&thread, &small, trace_and_wait, &barrier) == 0);
    pthread_barrier_wait(&barrier);
}

/* The program itself needs 6 of the 8 MiB that it may lock. */
SCENARIO(locks_memory)
{
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}) == 0);
    if (is(argument, "after"))
        start();
    LAP_TRACE("early");
    map_pages(256);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    start();
    start_tracing_threads(8);
    map_pages(256);
    say("locked\n");
    serve_request(NULL);
}

/* The argument is a file on the tmpfs of the arenas, of whose 16 MiB the program needs 11. */
SCENARIO(shares_tmpfs)
{
    int fd = open(argument, O_RDWR | O_CREAT, 0600);

    start();
    start_tracing_threads(24);
    CHECK(posix_fallocate(fd, 0, 11 << 20) == 0);
    serve_request(NULL);
}
