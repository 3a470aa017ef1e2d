/* Uses the parts of the recorder that lean on libc, and then ends as its argument says. */
#include <lastlap.h>

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static sem_t ticked;
static int *volatile nowhere;

static void *tick(void *unused)
{
    for (uint32_t n = 0; n < 100000; n++)
        LAP_TRACE("tick", LAP_U32("n", n));
    sem_post(&ticked);
    pause();
    return unused;
}

__attribute__((noinline)) static int fail(void)
{
    return *nowhere;
}

__attribute__((noinline)) static int recurse(const volatile char *outer)
{
    volatile char frame[256] = {*outer};

    return nowhere ? 0 : recurse(frame) + frame[1];
}

static int snapshot_child(void)
{
    int status = 1;

    if (fork() == 0) {
        LAP_TRACE("tick", LAP_U32("n", 1));
        exit(lap_snapshot("child") < 0);
    }
    return wait(&status) < 0 || status;
}

int main(int argc, char **argv)
{
    static char frame[] = "the frame";
    pthread_t thread;

    if (argc != 2 || lap_start(NULL) < 0 || sem_init(&ticked, 0, 0) < 0 ||
        pthread_create(&thread, NULL, tick, NULL) != 0 || sem_wait(&ticked) < 0)
        return 2;
    LAP_TRACE("packet", LAP_REF_WITH("frame", frame, 9, LAP_CHECK), LAP_BACKTRACE("stack"));
    if (strcmp(argv[1], "crash") == 0)
        return fail() + 1;
    if (strcmp(argv[1], "overflow") == 0)
        return recurse(frame);
    if (strcmp(argv[1], "fork") == 0)
        return snapshot_child();
    if (strcmp(argv[1], "kill") == 0)
        return raise(SIGKILL);
    return write(STDOUT_FILENO, "\n", 1) != 1 || read(STDIN_FILENO, frame, 1) != 0;
}
