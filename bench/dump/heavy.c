/*
 * A 2 GiB process with eight threads, whose rings are full and refer to 16 MiB spread over all of
 * it. It says "ready", and crashes when its input ends.
 */
#include <err.h>
#include <lastlap.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    THREADS = 8,
    EVENTS = 200000, /* Several laps. */
    FRAME = 1500,
    FRAMES = (16 << 20) / FRAME / THREADS,
    EVENTS_PER_FRAME = 24, /* Few enough that every frame is still in the ring. */
};

#define MEMORY (UINT64_C(2) << 30)

static char *memory;
static pthread_barrier_t filled;
static int *volatile nowhere;

static void *fill(void *argument)
{
    char *frame = memory + (size_t)argument * (MEMORY / THREADS);

    for (uint64_t left = EVENTS; left > 0; left--) {
        LAP_TRACE("step", LAP_U64("left", left), LAP_U32("state", left % 7));
        if (left <= FRAMES * EVENTS_PER_FRAME && left % EVENTS_PER_FRAME == 0) {
            LAP_TRACE("rx", LAP_REF("frame", frame, FRAME));
            frame += MEMORY / THREADS / FRAMES;
        }
    }
    pthread_barrier_wait(&filled);
    pause();
    return NULL;
}

int main(void)
{
    memory = mmap(NULL, MEMORY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || lap_start(NULL) < 0)
        errx(1, "cannot start");
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    memset(memory, 0x5a, MEMORY);
    pthread_barrier_init(&filled, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        if (pthread_create(&(pthread_t){0}, NULL, fill, (void *)i) != 0)
            errx(1, "cannot make a thread");
    pthread_barrier_wait(&filled);
    puts("ready");
    fflush(stdout);
    getchar();
    return *nowhere;
}
