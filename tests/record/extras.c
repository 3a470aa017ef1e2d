/* Scenarios for test_extras.py. */
#include "scenario.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/time.h>

SCENARIO(extras)
{
    static char buffer[] = "memory";

    start();
    LAP_EXTRA("rx", LAP_U8("too_early", 1));
    for (int i = 0; i < 2; i++) {
        LAP_TRACE("rx", LAP_I32("i", i));
        LAP_EXTRA("rx", LAP_I32("node", -i), LAP_STR("who", "me"));
        LAP_EXTRA("tx", LAP_U8("wrong_name", 1));
        LAP_EXTRA("rx", LAP_REF("data", buffer, 6));
    }
    LAP_TRACE("rx", LAP_I32("i", 2));
    LAP_TRACE("other");
    LAP_EXTRA("rx", LAP_U8("too_late", 1));
    LAP_TRACE("off");
    LAP_EXTRA("off", LAP_U8("of_an_event_that_is_off", 1));
    LAP_NOTE("note");
    LAP_EXTRA("note", LAP_U8("kept", 1));
    LAP_TRACE_BURST("many");
    for (int i = 0; i < 5000; i++)
        LAP_EXTRA("many", LAP_I32("i", i));
    snapshot();
}

SCENARIO(extras_wrap)
{
    start();
    for (uint32_t i = 0, count = (uint32_t)strtoul(argument, NULL, 10); i < count; i++) {
        LAP_TRACE("rx", LAP_U32("i", i));
        LAP_EXTRA("rx", LAP_U32("a", i));
        LAP_EXTRA("rx", LAP_U32("b", i));
    }
    snapshot();
}

static volatile uint32_t interrupts;

__attribute__((noinline)) static void receive(uint32_t number)
{
    LAP_TRACE("rx", LAP_U32("number", number));
}

__attribute__((noinline)) static void receive_deep(uint32_t number)
{
    volatile char padding[20000];

    padding[number % sizeof padding] = 1;
    receive(number);
    padding[0] = padding[number % sizeof padding];
}

static void receive_in_handler(int number, siginfo_t *info, void *context)
{
    uint32_t own = 0x80000000 + interrupts++;

    (void)number, (void)info, (void)context;
    receive(own);
    if (own % 2)
        LAP_EXTRA("rx", LAP_U32("of", own));
}

SCENARIO(extras_between)
{
    start();
    handle(SIGUSR1, receive_in_handler, is(argument, "altstack") ? SA_ONSTACK : 0, NULL);
    for (uint32_t i = 0; i < 12; i++) {
        (i / 4 == 1 ? receive_deep : receive)(i);
        if (i % 2) {
            raise(SIGUSR1);
            printf("%.0f\n", 1e300); /* Overwrites whatever the signal left on the stack. */
        }
        LAP_EXTRA("rx", LAP_U32("of", i));
    }
    snapshot();
}

SCENARIO(extras_storm)
{
    start();
    handle(SIGALRM, receive_in_handler, 0, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 40}, {0, 40}}, NULL);
    for (uint32_t i = 0; interrupts < 2000; i++) {
        receive(i);
        for (volatile int spin = 0; spin < 300; spin++)
            continue;
        LAP_EXTRA("rx", LAP_U32("of", i));
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    snapshot();
}

__attribute__((always_inline)) static inline void inlined_leaf(int depth)
{
    LAP_TRACE("deep", LAP_I32("depth", depth), LAP_BACKTRACE("stack"), LAP_U8("after", 9));
}

__attribute__((noinline)) static void descend(int left, int depth)
{
    if (left)
        descend(left - 1, depth);
    else
        inlined_leaf(depth);
    __asm__ volatile("" ::: "memory");
}

SCENARIO(backtraces)
{
    start();
    for (int i = 0; i < 20; i++)
        descend(400, 400);
    descend(600, 600);
    descend(0, 0);
    snapshot();
}

SCENARIO(shallow_backtraces)
{
    start();
    for (int i = 0; i < 20000; i++)
        descend(0, i);
    snapshot();
}

SCENARIO(rules)
{
    static char buffer[] = "0123456789";

    start();
    for (int i = 0; i < 2; i++) {
        errno = ENOENT + i;
        LAP_TRACE("db.write", LAP_PTR("buf", buffer), LAP_I32("len", i ? -1 : 4));
        LAP_TRACE_BURST("net.rx", LAP_PTR("mbuf", buffer), LAP_PTR("other", buffer));
        LAP_TRACE("idle");
    }
    snapshot();
}

#define BOTH(...)                                                                                  \
    do {                                                                                           \
        LAP_PRINTF("text", __VA_ARGS__);                                                           \
        printf(__VA_ARGS__);                                                                       \
        printf("\n");                                                                              \
    } while (0)

SCENARIO(formats)
{
    struct {
        const char *host;
        unsigned flag : 3;
    } peer = {"db1", 5}, *connection = &peer;
    char *unterminated = (char *)map_pages(2) + 4096 - 3;
    int ms = -12;

    start();
    munmap(unterminated + 3, 4096);
    unterminated[0] = unterminated[1] = unterminated[2] = 'z';
    for (int i = 0; i < 2; i++) {
        BOTH("took %d ms on %s", ms, connection->host);
        BOTH("100%% plain");
        BOTH("%5u|%-4x|%#o|%c|%hhd|%zu|%lld|%d", 7U, 255U, 8U, 'q', (signed char)-3, sizeof ms,
             -5LL, peer.flag);
        BOTH("%.2f %e %g %Lf", 1.005F, 1e10, 0.5, 2.5L);
        BOTH("%.3s %.*s %*d %s", unterminated, 2, unterminated, 4, 1, (const unsigned char *)"raw");
        BOTH("%p", unterminated + 3);
    }
    snapshot();
}

SCENARIO(built_records)
{
    static char memory[] = "abcd";
    struct lap_record *event, *extra, *bad;
    char text[] = "first";

    CHECK(lap_record_open(" Event db:query : u64 id, i8 delta, F64 ratio, bool hit, str text, "
                          "bytes key, backtrace stack, ref row, ref_str name,",
                          &event) == 0);
    CHECK(lap_record_open("extra db:query: u16 port", &extra) == 0);
    CHECK(lap_record_open("event x: u65 id", &bad) == -EINVAL && !bad);
    CHECK(lap_record_open("happening x", &bad) == -EINVAL);
    start();
    CHECK(lap_record_add_uint(event, 1) == 0 && lap_record_add_double(event, 1) == -EINVAL);
    CHECK(lap_record_add_uint(event, 1) == 0 && lap_record_commit(event) == -EINVAL);
    CHECK(!lap_record_add_uint(event, 7) && !lap_record_add_int(event, -2) &&
          !lap_record_add_double(event, 0.5) && !lap_record_add_uint(event, 256) &&
          !lap_record_add_string(event, text) && !lap_record_add_bytes(event, text, 2) &&
          !lap_record_add_ref(event, memory, 4, LAP_CHECK) &&
          !lap_record_add_string(event, memory));
    text[0] = 'X';
    CHECK(lap_record_commit(event) == 0);
    CHECK(!lap_record_add_uint(extra, 80) && !lap_record_commit(extra));
    lap_record_close(event);
    lap_record_close(extra);
    snapshot();
}
