/* A program with tracepoints. Each argument is a step, and it takes them in order. */
#include <err.h>
#include <lastlap.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NOBODY = 65534,
    PAGE = 65536,
    BROOD = 30
};

static int *volatile nowhere;
static volatile bool spinning = true;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void start(void)
{
    lap_start(NULL);
}

static void start_always(void)
{
    lap_start(&(struct lap_config){.size = sizeof(struct lap_config), .flags = LAP_MEMORY_ALWAYS});
}

static void start_bare(void)
{
    lap_start(&(struct lap_config){.size = sizeof(struct lap_config), .flags = LAP_NO_HANDLER});
}

static void undumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}

static void nobody(void)
{
    if (setgid(NOBODY) < 0 || setuid(NOBODY) < 0)
        err(1, "cannot become nobody");
    prctl(PR_SET_DUMPABLE, 1);
}

static void trace(void)
{
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *key = pages + 1000, *edge = pages + PAGE - 4;

    memset(pages, 'm', 2 * PAGE);
    memset(key, 'k', 32);
    mprotect(pages + PAGE, PAGE, PROT_NONE);
    lap_secret(key, 32);
    LAP_TRACE("sample", LAP_REF_WITH("checked", pages, 100, LAP_CHECK | LAP_KEEP_HEAD),
              LAP_REF("wild", (void *)8, 8), LAP_REF("edge", edge, 8), LAP_REF("key", key, 32),
              LAP_REF("plain", pages, 2), LAP_PTR("pointer", pages), LAP_U32("size", 3));
}

/* Every kind of event, and the kinds of field that trace() lacks. */
static void variety(void)
{
    static const char text[] = "some text";

    LAP_SPAN("span", LAP_I64("signed", -1), LAP_F64("real", 0.5), LAP_BOOL("flag", true));
    LAP_NOTE("all.note", LAP_STR("text", text));
    LAP_TRACE("all.point", LAP_BYTES("bytes", text, 4), LAP_REF_STR("string", text),
              LAP_REF_AS("typed", int, nowhere));
    LAP_EXTRA("all.point", LAP_BACKTRACE("stack"));
    for (int i = 0; i < 2; i++)
        LAP_TRACE_BURST("burst", LAP_REF_WITH("frame", text, 8, LAP_FRESH | LAP_KEEP_HEAD));
    LAP_PRINTF("printed", "%d and %s", 1, text);
}

static void ready(void)
{
    printf("%d\n", getpid());
    fflush(stdout);
}

/* Answers each line. Any signal or stop would make epoll_wait() fail, and so end the program. */
static void serve(void)
{
    struct epoll_event event = {EPOLLIN};
    int waiter = epoll_create1(0);
    char line[2];

    epoll_ctl(waiter, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    for (int n = 0;; n++) {
        if (epoll_wait(waiter, &event, 1, -1) < 0)
            err(7, "disturbed");
        if (read(STDIN_FILENO, line, sizeof line) <= 0)
            return;
        lap_heartbeat();
        LAP_TRACE("net.rx", LAP_I32("n", n));
        LAP_TRACE("db.write", LAP_I32("n", n));
        if (n == 2)
            LAP_TRACE("net.late", LAP_I32("n", n));
        ready();
    }
}

static void *wait_for_events(void *unused)
{
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    err(7, "disturbed in epoll_wait");
    return unused;
}

static void *wait_for_signal(void *unused)
{
    sigset_t none;

    sigemptyset(&none);
    sigtimedwait(&none, NULL, &(struct timespec){.tv_sec = 3600});
    err(7, "disturbed in sigtimedwait");
    return unused;
}

static void *wait_for_data(void *unused)
{
    const struct timeval limit = {.tv_sec = 3600};
    int ends[2];

    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    recv(ends[0], &(char){0}, 1, 0);
    err(7, "disturbed in recv");
    return unused;
}

/* The kernel restarts none of these calls after a stop. */
static void wait_in_many_ways(void)
{
    void *(*const ways[])(void *) = {wait_for_events, wait_for_events, wait_for_signal,
                                     wait_for_data};

    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        pthread_create(&(pthread_t){0}, NULL, ways[i], NULL);
}

static void *beat_and_end(void *unused)
{
    lap_heartbeat();
    return unused;
}

/* Polls in good health until its input closes, after a thread that has ended. */
static void idle(void)
{
    struct epoll_event event = {EPOLLIN};
    int waiter = epoll_create1(0);
    pthread_t thread;

    pthread_create(&thread, NULL, beat_and_end, NULL);
    pthread_join(thread, NULL);
    epoll_ctl(waiter, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    do
        lap_heartbeat();
    while (epoll_wait(waiter, &event, 1, 5) <= 0);
}

static void *spin_with_the_lock(void *unused)
{
    lap_heartbeat();
    while (spinning)
        ;
    return unused;
}

static void *wait_for_the_lock(void *unused)
{
    lap_heartbeat();
    pthread_mutex_lock(&lock);
    spinning = false;
    return unused;
}

static void spin(void)
{
    pthread_create(&(pthread_t){0}, NULL, spin_with_the_lock, NULL);
}

static void deadlock(void)
{
    pthread_mutex_lock(&lock);
    pthread_create(&(pthread_t){0}, NULL, wait_for_the_lock, NULL);
}

/* Three late spans, each followed by enough events to lap the ring. */
static void late(void)
{
    for (int request = 0; request < 3; request++) {
        LAP_BEGIN("request", LAP_I32("id", request));
        usleep(5000);
        LAP_END("request");
        for (int i = 0; i < 200000; i++)
            LAP_TRACE("filler", LAP_I32("i", i));
    }
}

static void crash(void)
{
    *nowhere = 1;
}

static void die(void)
{
    raise(SIGKILL);
}

/* The children take the remaining steps. */
static void have_children(int count)
{
    for (int i = 0; i < count; i++)
        if (fork() == 0)
            return;
    while (wait(NULL) > 0)
        ;
    exit(0);
}

static void child(void)
{
    have_children(1);
}

static void brood(void)
{
    have_children(BROOD);
}

static void leave(void)
{
    _exit(0);
}

static void become_echo(void)
{
    execle("/bin/sh", "sh", "-c", "echo $0 $WORD", "hello", NULL,
           (const char *[]){"WORD=there", NULL});
}

static void fail_to_exec(void)
{
    execlp("no-such-program", "no-such-program", NULL);
}

#define STEP(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    void (*take)(void);
} steps[] = {
    STEP(start),       STEP(start_always), STEP(start_bare),
    STEP(undumpable),  STEP(nobody),       STEP(trace),
    STEP(variety),     STEP(ready),        STEP(serve),
    STEP(idle),        STEP(spin),         STEP(deadlock),
    STEP(late),        STEP(crash),        STEP(die),
    STEP(child),       STEP(brood),        STEP(leave),
    STEP(become_echo), STEP(fail_to_exec), STEP(wait_in_many_ways),
};

int main(int argc, char **argv)
{
    /* Where Yama is on, let the tests read us although they did not start us. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int i = 1; i < argc; i++) {
        size_t step = 0;

        while (strcmp(argv[i], steps[step].name) != 0)
            if (++step == sizeof steps / sizeof *steps)
                errx(2, "no step %s", argv[i]);
        steps[step].take();
    }
    return 0;
}
