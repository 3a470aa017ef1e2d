/* Fails in the way that its argument names. Tests find lines by their "mark:" comments. */
#include <assert.h>
#include <dlfcn.h>
#include <lastlap.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

/* After a call, so that it is not a tail call and its frame stays. */
#define STAY() __asm__ volatile("" ::: "memory")

static int *volatile null_pointer;
static void (*volatile null_function)(void);
static volatile int forever = 1;
static char **arguments;

static inline __attribute__((always_inline)) void poke(int *target)
{
    *target = 1; /* mark: poke */
}

APART static void store(void)
{
    poke(null_pointer); /* mark: store */
    STAY();
}

APART static void handle(void)
{
    store(); /* mark: handle */
    STAY();
}

static void *idle(void *barrier)
{
    pthread_setname_np(pthread_self(), "idler");
    LAP_TRACE("idle.start", LAP_REF("greeting", "hello, bystander", 16));
    pthread_barrier_wait(barrier);
    while (forever)
        pause(); /* mark: idle */
    return NULL;
}

static void *pass_by(void *unused)
{
    pthread_setname_np(pthread_self(), "passer");
    LAP_TRACE("passer.done");
    return unused;
}

static void run_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    pthread_create(&thread, NULL, function, argument);
    pthread_join(thread, NULL);
}

APART static void null(void)
{
    static const unsigned char packet[] = "\x45\x00\xde\xad\xbe\xef killer packet";
    pthread_barrier_t barrier;
    pthread_t threads[2];

    pthread_barrier_init(&barrier, NULL, 3);
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, idle, &barrier);
    pthread_barrier_wait(&barrier);
    run_thread(pass_by, NULL);
    LAP_NOTE("config", LAP_STR("path", "/etc/\033[31mred"));
    for (unsigned i = 0; i < 100; i++)
        LAP_TRACE("step", LAP_U32("number", i));
    LAP_SPAN("request", LAP_U32("id", 7));
    LAP_TRACE("net.rx", LAP_REF_WITH("frame", packet, sizeof packet - 1, LAP_CHECK));
    handle(); /* mark: null */
    STAY();
}

APART static void plain(void)
{
    handle();
    STAY();
}

APART static void null_call(void)
{
    null_function(); /* mark: null_call */
    STAY();
}

APART static int pong(int depth);

APART static int ping(int depth)
{
    volatile char room[40] = {1};

    return forever ? pong(depth + 1) + room[0] : 0;
}

APART static int pong(int depth)
{
    volatile char room[72] = {1};

    return ping(depth + 1) + room[0];
}

static void overflow(void)
{
    forever = ping(0);
}

APART static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        handle();
    STAY();
}

static void recursion(void)
{
    descend(atoi(arguments[0]));
    STAY();
}

APART static void assertion(void)
{
    assert(!forever); /* mark: assertion */
}

APART static void double_free(void)
{
    char *volatile block = malloc(24);

    free(block);
    free(block); /* mark: double_free */
    STAY();
}

APART static void division(void)
{
    volatile int zero = 0, seven = 7;

    forever = seven / zero; /* NOLINT(clang-analyzer-core.DivideZero): the point */
}

APART static void on_signal(int number)
{
    (void)number;
    handle(); /* mark: on_signal */
    STAY();
}

APART static void in_handler(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1); /* mark: in_handler */
    STAY();
}

APART static void in_vdso(void)
{
    clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)null_pointer); /* mark: in_vdso */
    STAY();
}

APART static void smash(void)
{
    /* The frame's record holds the caller's frame pointer and then the return address. */
    ((void *volatile *)__builtin_frame_address(0))[1] = (void *)0x414141414141;
    handle();
    STAY();
}

static void *crash_together(void *barrier)
{
    sigset_t others;

    /* So that neither can be stopped before its own fault. */
    sigfillset(&others);
    sigdelset(&others, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &others, NULL);
    pthread_barrier_wait(barrier);
    handle();
    return NULL;
}

static void together(void)
{
    pthread_barrier_t barrier;
    pthread_t thread;

    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, crash_together, &barrier);
    crash_together(&barrier);
}

static void *release(void *buffer)
{
    LAP_TRACE("buffer.free", LAP_PTR("pointer", buffer));
    munmap(buffer, 4096);
    return NULL;
}

static void use_after_free(void)
{
    char *buffer = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    LAP_TRACE("buffer.alloc", LAP_PTR("pointer", buffer), LAP_U64("size", 256));
    LAP_TRACE("other.alloc", LAP_PTR("pointer", buffer + 256), LAP_U64("size", 256));
    memset(buffer, 'A', 256);
    LAP_TRACE("buffer.fill", LAP_REF_WITH("data", buffer, 256, LAP_KEEP_HEAD));
    LAP_TRACE("buffer.header", LAP_REF("data", buffer, 40));
    run_thread(release, buffer);
    LAP_TRACE("buffer.use");
    LAP_EXTRA("buffer.use", LAP_PTR("at", buffer + 40));
    printf("%p\n", (void *)buffer);
    fflush(stdout);
    ((volatile char *)buffer)[40] = 1;
}

static void overrun(void)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    volatile char *buffer = pages + page - 100;

    mprotect(pages + page, page, PROT_NONE);
    LAP_TRACE("copy", LAP_REF("into", pages + page - 100, 100));
    for (int i = 0; forever; i++)
        buffer[i] = 'x';
}

static void states(void)
{
    static char changed[20] = "as it was", recycled[20] = "first tenant", large[5000];

    LAP_TRACE("changed", LAP_REF_WITH("data", changed, sizeof changed, LAP_KEEP_HEAD));
    strcpy(changed, "as it is now");
    LAP_TRACE("recycled", LAP_REF_WITH("data", recycled, sizeof recycled, LAP_KEEP_HEAD));
    strcpy(recycled, "second tenant");
    LAP_TRACE("fresh", LAP_REF_WITH("data", recycled, sizeof recycled, LAP_FRESH));
    memcpy(large + 4992, "the end", 8);
    LAP_TRACE("large", LAP_REF("data", large, sizeof large));
    LAP_TRACE("nothing", LAP_REF("data", null_pointer, 4));
    LAP_EXTRA("no.such.event", LAP_U8("dropped", 1));
    handle();
}

static void slow(void)
{
    for (unsigned id = 0; id < 3; id++) {
        LAP_SPAN("request", LAP_U32("id", id));

        LAP_TRACE("db.ask");
        if (id == 1)
            usleep(300000);
        LAP_TRACE("db.answer");
    }
}

static void silent(void)
{
    LAP_SPAN("request");

    usleep(300000);
}

static void hang(void)
{
    lap_heartbeat();
    LAP_TRACE("lock.wait");
    sleep(2); /* mark: hang */
    STAY();
}

static void killed(void)
{
    LAP_TRACE("last.words", LAP_REF_WITH("text", "goodbye", 7, LAP_KEEP_HEAD));
    raise(SIGKILL);
}

static void wait_for_signal(void)
{
    puts("ready");
    fflush(stdout);
    pause();
}

APART static void snapshot(void)
{
    lap_snapshot("just looking"); /* mark: snapshot */
    STAY();
}

/* Opens each library in turn and calls its `enter`; only the last is left open. */
static void plugins(void)
{
    for (char **path = arguments; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        void (*enter)(void) = (void (*)(void))dlsym(library, "enter");

        enter();
        dlclose(library);
        if (!path[1])
            enter();
    }
}

int main(int argc, char **argv)
{
#define WAY(function)                                                                              \
    {                                                                                              \
#function, function                                                                        \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {
        WAY(null),           WAY(plain),       WAY(null_call), WAY(overflow),        WAY(recursion),
        WAY(assertion),      WAY(double_free), WAY(division),  WAY(in_handler),      WAY(in_vdso),
        WAY(smash),          WAY(together),    WAY(overrun),   WAY(states),          WAY(slow),
        WAY(use_after_free), WAY(hang),        WAY(killed),    WAY(wait_for_signal), WAY(snapshot),
        WAY(plugins),        WAY(silent),
    };

    if (argc < 2 || lap_start(NULL) < 0)
        return 2;
    arguments = argv + 2;
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            ways[i].run(); /* mark: main */
    return 0;
}
