/* Functions of every shape that compilers make, whose calls are checked by single-stepping. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION __attribute__((noinline, used, visibility("default")))

/* NOLINTBEGIN(misc-no-recursion) */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

static volatile long sink;
static volatile int zero;

FUNCTION void shape_empty(void)
{
    __asm__ volatile("");
}

FUNCTION long shape_leaf(long x)
{
    return x * 3 + sink;
}

FUNCTION double shape_real(double x, double y)
{
    return x * y + 0.25 + (double)sink;
}

FUNCTION long shape_recursive(long n)
{
    long result = n < 2 ? n : shape_recursive(n - 1) ^ shape_recursive(n - 2);

    sink = result;
    return result + 1;
}

FUNCTION long shape_tail(long x)
{
    return shape_leaf(x + 1);
}

FUNCTION long shape_tail_or_not(long x)
{
    return x & 1 ? shape_tail(x) : x;
}

FUNCTION long shape_tail_into_libc(const char *text)
{
    return strtol(text, NULL, 10);
}

FUNCTION long shape_tail_by_pointer(long (*const *function)(long), long x)
{
    return (*function)(x);
}

FUNCTION long shape_call_first(long (*function)(long))
{
    return function(1) + 1;
}

FUNCTION void shape_loop_at_entry(volatile long *counter)
{
    while (--*counter > 0)
        ;
}

FUNCTION __attribute__((cold)) long shape_rare(long x)
{
    return sink += x;
}

FUNCTION long shape_with_cold_part(long x)
{
    long result = shape_leaf(x);

    if (x % 5 == 3)
        return shape_rare(result) * shape_rare(x) + x;
    if (x % 5 == 4)
        result += shape_rare(x);
    return result + shape_leaf(result) + x;
}

FUNCTION long shape_switch(long x)
{
    switch (x % 9) {
    case 0:
        return sink;
    case 1:
        sink = 5; /* fall through */
    case 2:
        sink += 2; /* fall through */
    case 3:
        return x;
    case 4:
        return shape_leaf(x);
    case 5:
        return x * sink;
    case 6:
        return -x;
    case 7:
        return x >> 1;
    default:
        return 0;
    }
}

FUNCTION long shape_computed_goto(const unsigned char *program)
{
    static const void *const operations[] = {&&end, &&add, &&twice};
    long value = 1;

    goto *operations[*program++];
add:
    value += 3;
    goto *operations[*program++];
twice:
    value *= 2;
    goto *operations[*program++];
end:
    return value;
}

FUNCTION int shape_compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

FUNCTION long shape_all(void)
{
    static long (*const functions[])(long) = {shape_leaf, shape_tail, shape_switch};
    int numbers[] = {5, 2, 8, 1};
    volatile long counter = 4;
    long sum = shape_recursive(5 + zero) + shape_tail_into_libc(zero ? "0" : "42");

    shape_empty();
    shape_loop_at_entry(&counter);
    qsort(numbers, 4, sizeof *numbers, shape_compare);
    for (long i = zero; i < 10; i++)
        sum += shape_switch(i) + shape_with_cold_part(i) + shape_tail_or_not(i) +
               shape_tail_by_pointer(&functions[i % 3], i) + shape_call_first(functions[i % 3]) +
               (long)shape_real((double)i, 1.5);
    return sum + shape_computed_goto((const unsigned char *)"\1\2\2\1" + zero) + numbers[0];
}

/* NOLINTEND(misc-no-recursion) */

/* It ends in a crash, for the dump. The stepper begins at its SIGSTOP. */
int main(int count, char **arguments)
{
    if (count > 1 && strcmp(arguments[1], "stop") == 0)
        raise(SIGSTOP);
    printf("%ld\n", shape_all());
    fflush(stdout);
    if (count > 1 && strcmp(arguments[1], "exit") == 0)
        return 0;
    abort();
}
