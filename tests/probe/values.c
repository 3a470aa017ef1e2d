/* Variables of every kind, in functions that use them. It ends by abort(), for the dump. */
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if __has_include(<sys/sdt.h>)
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>
__attribute__((section(".probes"))) volatile unsigned short shop_sale__done_semaphore;
#endif

#define SUBJECT __attribute__((noinline))

enum state {
    BROKEN = -1,
    IDLE,
    BUSY = 5
};

struct point {
    int x, y;
};

struct mixed {
    double weight;
    long count;
};

struct large {
    long words[4];
};

struct zone {
    int numa_node;
    const char *name;
    char tag[8];
    unsigned ready : 1, level : 5;
    int bias : 7;
    enum state state;
    union {
        uint16_t half;
        uint8_t bytes[2];
    };
    float load;
    struct point corners[2];
    short grid[2][3];
    struct zone *next;
};

int total = 7;
static volatile long sink;
static volatile unsigned char limit = 200;
__thread int depth = 3;

long alloc_page(struct zone *zone, int order, bool urgent);
double scale(float factor, int8_t tiny, double base, uint16_t port);
long many(long a, int b, long c, long d, long e, long f, int g, long h);
struct large by_value(struct point point, struct mixed mixed, struct large large, int last);
struct mixed make_mixed(int count);
long parse(const char *buf, long len);
long hand_over(long len);
int fail_softly(int code);

SUBJECT long alloc_page(struct zone *zone, int order, bool urgent)
{
    long pages = 1L << order;
    int sum = 0;

#pragma GCC unroll 1
    for (int i = 0; i < order; i++) {
        sum += zone->corners[i % 2].x;
        sink = sum; /* line: loop */
    }
    total += order;
    sink = pages + urgent + depth + limit; /* line: after */
    return pages - sum;
}

SUBJECT double scale(float factor, int8_t tiny, double base, uint16_t port)
{
    return factor * base + tiny + port;
}

SUBJECT long many(long a, int b, long c, long d, long e, long f, int g, long h)
{
    return a + b + c + d + e + f + g + h;
}

SUBJECT struct large by_value(struct point point, struct mixed mixed, struct large large, int last)
{
    large.words[1] += point.x * point.y + (long)mixed.weight + mixed.count + last;
    return large;
}

SUBJECT struct mixed make_mixed(int count)
{
    return (struct mixed){count / 4.0, count};
}

SUBJECT long parse(const char *buf, long len)
{
    sink = (long)buf;
    return len - 10;
}

SUBJECT long hand_over(long len)
{
    return parse("", len + sink % 1);
}

SUBJECT int fail_softly(int code)
{
    errno = code;
    return -1;
}

__attribute__((always_inline)) static inline int twice(int amount)
{
    sink = amount;
    sink = amount + 1; /* line: inlined */
    return 2 * amount;
}

SUBJECT static void forget(int dropped)
{
    sink = dropped;
    puts("forgotten");
    sink = 1; /* line: dead */
}

static void sell(const char *item, int change, double price)
{
#if __has_include(<sys/sdt.h>)
    if (shop_sale__done_semaphore)
        STAP_PROBE5(shop, sale__done, item, change, total, 42, price);
#endif
    (void)item, (void)change, (void)price;
}

static void never(int number)
{
    _Exit(number);
}

/* A good page that ends without a NUL, a page that faults, and addresses that cannot exist. */
static void parse_bad_pointers(void)
{
    char *pages = mmap(NULL, 2 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *edge = pages + (1 << 16);

    mprotect(edge, 1 << 16, PROT_NONE);
    memset(pages, 'x', 1 << 16);
    sink = parse(NULL, 8);
    sink = parse(edge, 8);
    sink = parse(edge - 4, 8);
    sink = parse((const char *)UINT64_C(0x8badf00d8badf00d), 8);
    sink = parse(edge - 8, 8);
    sink = parse(pages, 20000);
}

int main(int count, char **arguments)
{
    static struct zone far = {9, "far"};
    struct zone zone = {
        2,
        "dma",
        {'n', 'o', 'r', 'm', 'a', 'l', '-', '8'},
        1,
        19,
        -33,
        BROKEN,
        {0x1234},
        0.1F,
        {{1, 2}, {3, -4}},
        {{1, 2, 3}, {4, 5, -6}},
        &far,
    };
    volatile int one = 1;

    if (count > 1) {
        sigset_t all;

        signal(SIGSEGV, never);
        sigfillset(&all);
        sigdelset(&all, SIGABRT);
        if (strcmp(arguments[1], "blocked") == 0)
            sigprocmask(SIG_BLOCK, &all, NULL);
        parse_bad_pointers();
        abort();
    }
    for (int order = 1; order <= 3 * one; order++) {
        zone.state = order == 1 ? BROKEN : order == 2 ? BUSY : (enum state)77;
        sink = alloc_page(&zone, order, order == 2);
    }
    printf("%.17g\n", scale(0.1F * one, (int8_t)(-5 * one), 2.5 * one, (uint16_t)(65535 * one)));
    sink = many(one, -2 * one, 3, 4, 5, 6, -7 * one, 8L * one);
    sink =
        by_value((struct point){one, -2}, (struct mixed){1.5, 30}, (struct large){{1, 2, 3, 4}}, 9)
            .words[1];
    sink = make_mixed(6 * one).count;
    sink = parse("GET /index.html", 15L * one);
    sink = hand_over(one);
    printf("%d %d\n", fail_softly(ENOENT * one), 0);
    sink = twice(10 * one);
    sink = twice(20 * one);
    forget(5 * one);
    sell("tea", -3 * one, 1.25 * one);
    fflush(stdout);
    abort();
}
