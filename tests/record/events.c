/* Scenarios for test_events.py. */
#include "scenario.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <setjmp.h>
#include <sys/time.h>
#include <time.h>

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Twice each, because a site's first event does not take the inline path. */
SCENARIO(fields)
{
    start();
    for (int i = 0; i < 2; i++) {
        LAP_TRACE("none");
        LAP_TRACE("numbers", LAP_U8("u8", 255), LAP_U16("u16", 65535), LAP_U32("u32", UINT32_MAX),
                  LAP_U64("u64", UINT64_MAX), LAP_I8("i8", -128), LAP_I16("i16", -32768),
                  LAP_I32("i32", INT32_MIN), LAP_I64("i64", INT64_MIN), LAP_F64("f64", -0.125),
                  LAP_BOOL("yes", 256), LAP_BOOL("no", 0), LAP_PTR("ptr", (void *)0xabcdef));
        LAP_TRACE("text", LAP_STR("plain", "caf\xc3\xa9 \"\\\n"), LAP_STR("empty", ""),
                  LAP_STR("null", NULL), LAP_BYTES("bytes", "\0\1\xff", 3),
                  LAP_BYTES("nothing", NULL, 0));
        LAP_TRACE("odd \"name\"\\\xc3\xa9\n}; */", LAP_U8("event", 1), LAP_U8("a-b c", 2),
                  LAP_U8("_x41_", 3), LAP_U8("9", 4), LAP_U8("_hidden", 5), LAP_U8("size", 6));
        LAP_SPAN("span", LAP_U8("id", i));
        LAP_TRACE_BURST("burst", LAP_I32("i", i));
        LAP_NOTE("note", LAP_I32("i", i));
    }
    snapshot();
}

SCENARIO(duplicate_fields)
{
    start();
    LAP_TRACE("twice", LAP_U8("a", 1), LAP_U8("a", 2), LAP_U8("a_2", 3), LAP_U8("", 4));
    LAP_TRACE("special", LAP_F64("nan", NAN), LAP_F64("inf", -INFINITY), LAP_STR("bad", "\xff"));
    snapshot();
}

SCENARIO(long_values)
{
    static char text[20000];

    start();
    memset(text, 'x', sizeof text - 1);
    for (int i = 0; i < 2; i++) {
        LAP_TRACE("whole", LAP_STR("text", text + sizeof text - 1 - LAP_MAX_STRING),
                  LAP_BYTES("bytes", text, LAP_MAX_BYTES));
        LAP_TRACE("cut", LAP_STR("text", text), LAP_BYTES("bytes", text, LAP_MAX_BYTES + 1));
        LAP_TRACE("crowded", LAP_BYTES("a", text, 9000), LAP_BYTES("b", text, 9000),
                  LAP_STR("c", "short"), LAP_BYTES("d", text, 9000), LAP_U8("e", 7));
    }
    snapshot();
}

static void count_evaluations(int *count)
{
    LAP_TRACE("net.rx", LAP_I32("n", ++*count));
    LAP_TRACE("net.idle", LAP_I32("n", ++*count));
    LAP_TRACE("db.write", LAP_I32("n", ++*count));
}

SCENARIO(switches)
{
    int count = 0;

    count_evaluations(&count);
    CHECK(count == 0 && lap_snapshot(NULL) == -ENODEV);
    start();
    errno = EDOM;
    count_evaluations(&count);
    count_evaluations(&count);
    CHECK(errno == EDOM);
    printf("%d\n", count);
    snapshot();
}

SCENARIO(flood)
{
    start();
    LAP_NOTE("config", LAP_STR("path", "/etc/x"));
    for (uint64_t i = 0, count = strtoull(argument, NULL, 10); i < count; i++)
        LAP_TRACE("tick", LAP_U64("i", i));
    snapshot();
}

SCENARIO(hot)
{
    start();
    LAP_NOTE("config", LAP_STR("path", "/etc/x"));
    for (uint64_t i = 0; i < 100000000; i++)
        LAP_TRACE_BURST("tick", LAP_U64("i", i));
    snapshot();
}

SCENARIO(many_notes)
{
    start();
    for (uint32_t i = 0; i < 10000; i++)
        LAP_NOTE("note", LAP_U32("i", i));
    snapshot();
}

/* Each event lies between the reading that it holds and the one that the next holds. */
SCENARIO(times)
{
    static const unsigned pauses_us[] = {0, 10, 20000, 0, 4400000, 0, 100, 0};
    cpu_set_t allowed, one;

    start();
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (size_t i = 0; i < sizeof pauses_us / sizeof *pauses_us; i++) {
        CPU_ZERO(&one);
        CPU_SET(i % (size_t)CPU_COUNT(&allowed), &one);
        sched_setaffinity(0, sizeof one, &one);
        usleep(is(argument, "short") ? pauses_us[i] % 100000 : pauses_us[i]);
        for (int k = 0; k < 400; k++) {
            uint64_t before = now_ns();

            LAP_TRACE("clock", LAP_U64("before", before));
            LAP_TRACE_BURST("after", LAP_U64("after", now_ns()));
        }
    }
    snapshot();
}

static void *short_thread(void *number)
{
    LAP_TRACE("life", LAP_U64("number", (uintptr_t)number));
    return NULL;
}

static long resident_kib(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    char text[128];

    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtol(strchr(text, ' '), NULL, 10) * 4;
}

SCENARIO(short_threads)
{
    uint64_t count = strtoull(argument, NULL, 10);

    start();
    for (uint64_t i = 0; i < count; i += 4) {
        pthread_t threads[4];

        for (size_t k = 0; k < 4; k++)
            threads[k] = spawn(short_thread, i + k);
        for (size_t k = 0; k < 4; k++)
            pthread_join(threads[k], NULL);
    }
    printf("%ld\n", resident_kib());
    snapshot();
}

static volatile uint32_t interrupts;
static sigjmp_buf restart;

static void trace_in_handler(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    LAP_TRACE("handler", LAP_U32("i", interrupts));
    interrupts++;
}

static void jump_out(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    siglongjmp(restart, 1);
}

SCENARIO(interrupted)
{
    start();
    handle(SIGALRM, trace_in_handler, 0, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (uint64_t i = 0; interrupts < 300; i++)
        LAP_TRACE("main", LAP_U64("i", i), LAP_U64("twice", 2 * i));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%u\n", interrupts);
    snapshot();
}

/* Each fault strikes in the middle of a record, and the handler never comes back to it. */
SCENARIO(abandoned)
{
    static volatile int round;

    start();
    handle(SIGSEGV, jump_out, 0, NULL);
    for (round = 0; round < 20; round++) {
        if (!sigsetjmp(restart, 1))
            LAP_TRACE("torn", LAP_U8("a", 1), LAP_BYTES("b", (void *)0x10, 8));
        LAP_TRACE("after", LAP_I32("round", round));
    }
    snapshot();
}

static void request(uint32_t id, unsigned pause_us)
{
    LAP_SPAN("request", LAP_U32("id", id));
    LAP_SPAN("inner");
    if (pause_us)
        usleep(pause_us);
}

SCENARIO(slow)
{
    const struct lap_config config = {.size = sizeof config, .slow = "request=300ms"};

    CHECK(lap_start(&config) == 0);
    for (uint32_t id = 0; id < 100; id++)
        request(id, id == 40 || id == 60 ? 320000 : 0);
    snapshot();
}

SCENARIO(config)
{
    struct {
        struct lap_config known;
        uint64_t later;
    } grown = {{.size = sizeof grown, .dir = argument, .events = "-b", .ring = 32768}, 1};

    CHECK(lap_start(&(struct lap_config){0}) == -EINVAL);
    CHECK(lap_start(&(struct lap_config){.size = sizeof grown.known, .flags = 1 << 20}) == -EINVAL);
    CHECK(lap_start(&grown.known) == -E2BIG);
    grown.later = 0;
    CHECK(lap_start(&grown.known) == 0);
    start();
    CHECK(chdir("/") == 0);
    for (uint32_t i = 0; i < 10000; i++) {
        LAP_TRACE("a", LAP_U32("i", i));
        LAP_TRACE("b");
    }
    snapshot();
}
