/* Crashes three calls deep, one of them inlined. It is small, so that its segments share pages. */
#include <lastlap.h>

#define TEN(x) x x x x x x x x x x

int *volatile nowhere;
void unused(void);
int inner(int value);
int outer(int value);

/* --gc-sections moves this to address 0, from where it reaches over all the other code. */
void unused(void)
{
    __asm__ volatile(TEN(TEN(TEN("nop\n"))));
    __asm__ volatile(".rept 4000\nnop\n.endr");
    __asm__ volatile(".rept 4000\nnop\n.endr");
}

static inline __attribute__((always_inline)) void poke(int value)
{
    *nowhere = value;
}

__attribute__((noinline)) int inner(int value)
{
    poke(value);
    return *nowhere;
}

__attribute__((noinline)) int outer(int value)
{
    return inner(value + 1) + 1;
}

int main(void)
{
    return outer(lap_start(NULL)) + 1;
}
