/*
 * A program whose one span is held up, for `run --kernel`.
 *
 *     held lock      by a thread named "logger", which sleeps while it holds a mutex
 *     held faults    by touching 4,096 fresh pages
 *     held snapshot  by a sleep, after which it takes a snapshot
 *     held stuck     until its input ends, once it has printed its pid
 */
#include <lastlap.h>

#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    PAGES = 4096
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

__attribute__((noinline)) static void flush_log(void)
{
    if (usleep(100000) < 0)
        err(1, "cannot sleep");
}

static void *logger(void *nothing)
{
    prctl(PR_SET_NAME, "logger");
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(&barrier);
    flush_log();
    pthread_mutex_unlock(&mutex);
    return nothing;
}

__attribute__((noinline)) static void take_lock(void)
{
    pthread_t thread;

    pthread_barrier_init(&barrier, NULL, 2);
    if (pthread_create(&thread, NULL, logger, NULL) != 0)
        errx(1, "cannot start the logger");
    pthread_barrier_wait(&barrier);
    pthread_mutex_lock(&mutex);
    pthread_detach(thread);
}

__attribute__((noinline)) static void touch_pages(void)
{
    size_t page = (size_t)getpagesize();
    char *pages =
        mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED)
        err(1, "cannot map");
    madvise(pages, PAGES * page, MADV_NOHUGEPAGE);
    for (volatile char *next = pages; next < pages + PAGES * page; next += page)
        *next = 1;
}

int main(int argc, char **argv)
{
    if (argc != 2 || lap_start(NULL) < 0)
        errx(2, "usage: held lock|faults|snapshot|stuck");
    LAP_BEGIN("request");
    if (strcmp(argv[1], "lock") == 0)
        take_lock();
    else if (strcmp(argv[1], "faults") == 0)
        touch_pages();
    else
        flush_log();
    if (strcmp(argv[1], "stuck") == 0 && printf("%d\n", getpid()) > 0 && fflush(stdout) == 0)
        getchar();
    if (strcmp(argv[1], "snapshot") == 0)
        lap_snapshot("late");
    LAP_END("request");
    return 0;
}
