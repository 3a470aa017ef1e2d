/* Calls each function of cramped.S with 0 to 3, and crashes for the dump if all were right. */
#include <stdlib.h>

#define FUNCTIONS(X)                                                                               \
    X(shared_return) X(loop) X(flags) X(conditional_tail) X(call_first) X(trap) X(computed) X(data)

#define DECLARE(name) long cramped_##name(long);
FUNCTIONS(DECLARE)

int main(void)
{
#define LIST(name) cramped_##name,
    long (*const functions[])(long) = {FUNCTIONS(LIST)};

    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        for (long x = 0; x < 4; x++)
            if (functions[i](x) != x + 1)
                return (int)i + 1;
    abort();
}
