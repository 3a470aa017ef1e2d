/* Threads that record as fast as they can, and note in a shared file what they have committed. */
#include <err.h>
#include <fcntl.h>
#include <lastlap.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    THREADS = 4,
    FAULTY = 0
};

/* The test sets `fault` to have one thread crash. */
static struct board {
    _Atomic uint64_t committed[THREADS], fault;
} * board;

static int *volatile nowhere;

/* Every field follows from the number, so a torn event shows. Their sizes vary. */
static void *flood(void *argument)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
    size_t index = (size_t)argument;

    for (uint64_t n = 1; index != FAULTY || !board->fault || *nowhere; n++) {
        if (n % 3 == 0)
            LAP_TRACE("load", LAP_U8("thread", index), LAP_U64("n", n), LAP_U64("inverse", ~n));
        else if (n % 3 == 1)
            LAP_TRACE("load", LAP_U8("thread", index), LAP_U64("n", n),
                      LAP_STR("text", &letters[n % 26]));
        else
            LAP_TRACE_BURST("load", LAP_U8("thread", index), LAP_U64("n", n),
                            LAP_REF_WITH("ref", letters, n % 26 + 1, LAP_KEEP_HEAD));
        atomic_store_explicit(&board->committed[index], n, memory_order_release);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int fd = open(argv[argc - 1], O_RDWR);
    pthread_t thread;

    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (board == MAP_FAILED || lap_start(NULL) < 0)
        err(1, "cannot start");
    printf("%d\n", getpid());
    fflush(stdout);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&thread, NULL, flood, (void *)i);
    pthread_join(thread, NULL);
}
