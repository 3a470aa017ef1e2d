/* A program with a copy of the recorder inside it. */
#include <lastlap.h>

#include <stdlib.h>

__attribute__((noinline)) static void linked_step(void)
{
    LAP_TRACE("step");
    LAP_EXTRA("step", LAP_I32("x", 1));
}

int main(void)
{
    lap_start(NULL);
    for (int i = 0; i < 3; i++)
        linked_step();
    abort();
}
