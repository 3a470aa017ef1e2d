/* An AArch64 program whose flow the tests take from qemu. libc does most of the work. */
#include <stdio.h>
#include <stdlib.h>

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int main(void)
{
    int numbers[40];

    for (int i = 0; i < 40; i++)
        numbers[i] = i * 7919 % 1009;
    qsort(numbers, 40, sizeof numbers[0], compare);
    return printf("%d %.3f\n", numbers[7], numbers[9] / 7.0) < 0;
}
