/* Leaves a dump to serve, and prints the addresses that the tests look at. */
#include <lastlap.h>

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

int changed_since_the_link = 1;
const char constant[] = "from the file";
static pthread_barrier_t started;

static void *bystander(void *unused)
{
    prctl(PR_SET_NAME, "bystander");
    LAP_TRACE("bystander.start");
    pthread_barrier_wait(&started);
    for (;;)
        pause();
    return unused;
}

static int compare(const void *left, const void *right)
{
    int *volatile nowhere = NULL;

    (void)left, (void)right;
    return *nowhere; /* NOLINT(clang-analyzer-core.NullDereference): the crash. */
}

static void handle(const char *message, int depth, const char *how)
{
    int numbers[] = {depth, 2, 3};

    if (strcmp(how, "crash") == 0)
        qsort(numbers, 3, sizeof(int), compare);
    if (strcmp(how, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(how, "vdso") == 0)
        clock_getres(CLOCK_MONOTONIC, (struct timespec *)8);
    lap_snapshot(message);
}

int main(int count, char **arguments)
{
    char *block = aligned_alloc(4096, 4096);
    pthread_t thread;

    if (count != 2 || lap_start(NULL) < 0)
        return 2;
    memset(block, 'x', 4096);
    memcpy(block + 1000, "a referenced text", 18);
    LAP_TRACE("message", LAP_REF("text", block + 1000, 18));
    changed_since_the_link = 2;
    printf("%p\n", (void *)(block + 1000));
    fflush(stdout);

    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&thread, NULL, bystander, NULL);
    pthread_barrier_wait(&started);
    handle(block + 1000, 41, arguments[1]);
}
