/* Crashes below frames whose variables lie in registers, on the stack, in pieces and nowhere. */
#include <lastlap.h>
#include <stdlib.h>

#define SEPARATE __attribute__((noinline))

enum phase {
    OPENING,
    CLOSING
};

struct span {
    long start, end;
};

struct order {
    int quantity;
    char item[8];
};

int *volatile nowhere;
volatile long sink;

int fill(const struct order *order, const char *venue, struct span span, enum phase phase);
int route(struct order *order, long attempt);

static inline int check(int limit, const struct order *order)
{
    int excess = order->quantity - limit;

    *nowhere = excess;
    return excess;
}

SEPARATE int fill(const struct order *order, const char *venue, struct span span, enum phase phase)
{
    static int calls;
    const short fee = -3;
    long width = span.end - span.start;

    sink = ++calls;
    sink = check((int)width, order);
    return (int)(sink + *venue + phase + fee + span.start + span.end);
}

/* `attempt` is dead after the call, so only its caller's call site knows it. */
SEPARATE int route(struct order *order, long attempt)
{
    volatile int tries[3] = {1, 2, 3};
    struct span span = {attempt, attempt * 4};

    sink = fill(order, "exchange", span, CLOSING);
    return tries[1];
}

int main(int count, char **words)
{
    struct order *order = malloc(sizeof *order);

    (void)words;
    if (!order || lap_start(NULL) < 0)
        abort();
    *order = (struct order){40 + count, "bolts"};
    LAP_SPAN("order");
    sink = route(order, 7);
    free(order);
    return 0;
}
