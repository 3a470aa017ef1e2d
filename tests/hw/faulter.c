/* Takes a page fault three calls deep. It is built without frame pointers. */
#include <stddef.h>
#include <sys/mman.h>

#define APART __attribute__((noinline)) static

static volatile int calls;

APART void touch(volatile char *page)
{
    *page = 1;
    calls++;
}

APART void prepare(char *page)
{
    volatile char room[200];

    room[calls] = 0;
    touch(page);
    calls += room[0];
}

int main(void)
{
    prepare(mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return calls != 1;
}
