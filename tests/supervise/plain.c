/* A program that knows nothing of lastlap. Its argument says how it ends. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <threads.h>

static int *volatile nowhere;
static volatile int bottom = -1;

__attribute__((noinline)) static int descend(int depth)
{
    volatile char frame[256] = {(char)depth};

    return depth == bottom ? 0 : descend(depth + 1) + frame[0];
}

static void *overflow(void *unused)
{
    descend(0);
    return unused;
}

static int overflow_in_c11(void *unused)
{
    return overflow(unused) != NULL;
}

static void *echo(void *value)
{
    if ((size_t)value % 2)
        pthread_exit(value);
    return value;
}

static void *run_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    void *result = NULL;

    if (pthread_create(&thread, NULL, function, argument) == 0)
        pthread_join(thread, &result);
    return result;
}

/* Prints how many mappings there are after many threads. */
static int churn(void)
{
    int lines = 0;

    for (size_t i = 1; i <= 1000; i++)
        if (run_thread(echo, (void *)i) != (void *)i)
            return 1;

    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; maps && (c = getc(maps)) != EOF;)
        lines += c == '\n';
    return printf("%d\n", lines) < 0;
}

int main(int argc, char **argv)
{
    const char *how = argv[argc - 1];
    thrd_t thread;

    if (strcmp(how, "churn") == 0)
        return churn();
    if (strcmp(how, "main-overflow") == 0)
        overflow(NULL);
    if (strcmp(how, "thread-overflow") == 0)
        run_thread(overflow, NULL);
    if (strcmp(how, "c11-overflow") == 0 &&
        thrd_create(&thread, overflow_in_c11, NULL) == thrd_success)
        thrd_join(thread, NULL);
    return *nowhere;
}
