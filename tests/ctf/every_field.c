/* Records one event of every kind and field, and dumps. It prints what printf() makes of each
 * format. */
#include <lastlap.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

struct point {
    int x, y;
};

#define BOTH(...)                                                                                  \
    do {                                                                                           \
        LAP_PRINTF("format", __VA_ARGS__);                                                         \
        printf(__VA_ARGS__);                                                                       \
        putchar('\n');                                                                             \
    } while (0)

static void record_formats(void)
{
    BOTH("plain 100%%");
    BOTH("%d %i %u %x %#X %#o", -1, 42, 4000000000U, 255U, 255U, 8U);
    BOTH("%hhd %hu %ld %llu %zu", (signed char)-3, (unsigned short)65535, -5L, ~0ULL, (size_t)7);
    BOTH("[%5d] [%-5d] [%05d] [%+d] [% d] [%.3d]", 1, 2, 3, 4, 5, 6);
    BOTH("[%*d] [%*d] [%.*f] [%.*s]", 4, 1, -4, 2, 2, 3.14159, 2, "abcdef");
    BOTH("%f %e %g %a %10.2f", 1.5, 1e10, 0.0001, 1.0, -2.345);
    BOTH("[%c] [%3c] [%8s] [%-8s] %p", 'a', 'b', "right", "left", (void *)0x1000);
}

static __attribute__((noinline)) void record_stack(void)
{
    LAP_TRACE("stack", LAP_BACKTRACE("frames"));
    __asm__ volatile("");
}

int main(void)
{
    static char changing[] = "before", long_text[100000];
    static struct point point = {1, 2};

    if (lap_start(NULL) < 0)
        return 1;
    memset(long_text, 'x', sizeof long_text - 1);
    LAP_TRACE("numbers", LAP_U8("u8", 255), LAP_I16("i16", -2), LAP_U64("u64", ~0ULL),
              LAP_F64("real", 0.1), LAP_F64("nan", NAN), LAP_BOOL("yes", 1),
              LAP_PTR("pointer", (void *)0xabc));
    LAP_TRACE("names", LAP_U8("struct", 1), LAP_U8("a.b c", 2), LAP_U8("_x41_", 3), LAP_U8("é", 4));
    LAP_TRACE("long", LAP_STR("text", long_text), LAP_BYTES("bytes", long_text, sizeof long_text),
              LAP_BYTES("short", "\x45\xff", 2));
    LAP_TRACE("references", LAP_REF_WITH("head", changing, 6, LAP_KEEP_HEAD),
              LAP_REF_STR("text", "kept"), LAP_REF_AS("typed", struct point, &point),
              LAP_REF("null", NULL, 4));
    changing[0] = 'B';
    LAP_TRACE("appended", LAP_U8("own", 1));
    LAP_EXTRA("appended", LAP_I32("node", -1));
    LAP_EXTRA("appended", LAP_STR("peer", "a"));
    LAP_TRACE("appended", LAP_U8("own", 2));
    LAP_BEGIN("work", LAP_U8("id", 7));
    LAP_TRACE_BURST("burst", LAP_U8("n", 1));
    LAP_END("work");
    record_stack();
    record_formats();
    return lap_snapshot("test") < 0;
}
