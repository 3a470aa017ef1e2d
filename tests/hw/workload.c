/* The program that the tests single-step. Its first argument says what it does after its stop. */
#include <lastlap.h>

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))

static volatile long sink;
static jmp_buf way_out;

KEEP static long fibonacci(long n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KEEP static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

KEEP static void *sort_numbers(void *size)
{
    int numbers[4096];
    size_t count = (size_t)size;

    for (size_t i = 0; i < count; i++)
        numbers[i] = (int)(i * 7919 % 1009);
    qsort(numbers, count, sizeof numbers[0], compare);
    sink = numbers[0];
    return NULL;
}

KEEP static void *count_rabbits(void *months)
{
    sink = fibonacci((long)months);
    return NULL;
}

KEEP static void on_signal(int number)
{
    sink = fibonacci(number / 4);
}

KEEP static void leaf(void)
{
    sink++;
}

/* In assembly, so that it is a tail call whatever the compiler's options. */
void hand_over(void);
__asm__(".text\n.type hand_over, @function\nhand_over: jmp leaf\n.size hand_over, . - hand_over");

KEEP static void bail_out(int depth)
{
    if (depth == 0)
        _longjmp(way_out, 1);
    bail_out(depth - 1);
    sink++;
}

KEEP static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    sink++;
}

KEEP static void do_oddities(void)
{
    struct timespec now;

    hand_over();
    if (!_setjmp(way_out))
        bail_out(2);
    leaf();
    kill(getpid(), SIGUSR1);
    clock_gettime(CLOCK_MONOTONIC, &now);
    descend(100);
    leaf();
}

KEEP static void do_threads(void)
{
    pthread_t sorter, counter;

    pthread_create(&sorter, NULL, sort_numbers, (void *)24);
    pthread_create(&counter, NULL, count_rabbits, (void *)10);
    sink = fibonacci(8);
    pthread_join(sorter, NULL);
    pthread_join(counter, NULL);
}

KEEP static void crash(volatile int *nowhere)
{
    *nowhere = 1;
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";

    signal(SIGUSR1, on_signal);
    if (strcmp(what, "dump") == 0 && lap_start(NULL) == 0) {
        LAP_TRACE("before.trace");
        lap_snapshot("its modules");
        what = "crash";
    }
    signal(SIGSEGV, SIG_DFL);
    if (argc > 1)
        raise(SIGSTOP);
    if (strcmp(what, "threads") == 0)
        do_threads();
    else if (strcmp(what, "oddities") == 0)
        do_oddities();
    else if (strcmp(what, "crash") == 0)
        crash(sort_numbers((void *)8));
    else if (strcmp(what, "sort") == 0)
        sort_numbers((void *)600);
    _exit(0);
}
