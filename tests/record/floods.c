/* Scenarios for test_floods.py: what outlives a flood, and events that are recorded in batches. */
#include "record/api.h"
#include "scenario.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    KINDS = 12
};

static uint64_t counts[KINDS];

/* Each kind numbers its own events. Some are bursts, and some have an extra. */
static void record_kind(unsigned kind)
{
    uint64_t n = counts[kind]++;

    switch (kind) {
#define POINT(k)                                                                                   \
    case k:                                                                                        \
        LAP_TRACE("kind." #k, LAP_U64("n", n));                                                    \
        break;
#define BURST(k)                                                                                   \
    case k:                                                                                        \
        LAP_TRACE_BURST("kind." #k, LAP_U64("n", n));                                              \
        break;
#define EXTENDED(k)                                                                                \
    case k:                                                                                        \
        LAP_TRACE("kind." #k, LAP_U64("n", n), LAP_STR("text", &"abcdefgh"[n % 8]));               \
        LAP_EXTRA("kind." #k, LAP_U64("twice", 2 * n));                                            \
        break;
        /* clang-format off */
        POINT(0) POINT(1) POINT(2) POINT(3) POINT(4) POINT(5)
        BURST(6) BURST(7) BURST(8) EXTENDED(9) EXTENDED(10) EXTENDED(11)
        /* clang-format on */
    }
}

static void print_counts(void)
{
    for (unsigned kind = 0; kind < KINDS; kind++)
        printf("%lu\n", counts[kind]);
}

/* In each phase another kind floods, and the others come at rates from none to one in ten. */
SCENARIO(changing_flood)
{
    unsigned seed = (unsigned)strtoul(argument, NULL, 10);

    start();
    for (int phase = 0; phase < 30; phase++) {
        unsigned flood = rand_r(&seed) % KINDS, length = 1U << (8 + rand_r(&seed) % 10);
        unsigned others = rand_r(&seed) % 4 ? rand_r(&seed) : 0, one_in = 10U << rand_r(&seed) % 10;

        for (unsigned i = 0; i < length; i++) {
            unsigned other = rand_r(&seed) % KINDS;

            record_kind(rand_r(&seed) % one_in == 0 && (others >> other & 1) ? other : flood);
        }
    }
    print_counts();
    snapshot();
}

SCENARIO(hundred_million)
{
    start();
    for (int i = 0; i < 150; i++)
        record_kind(0);
    for (uint32_t i = 0; i < 100000000; i += 500000) {
        record_kind(9);
        LAP_TRACE_EACH("flood", k, 500000U, LAP_U32("i", i + k));
    }
    crash();
}

static void flood(void)
{
    LAP_TRACE_EACH("flood", i, 200000, LAP_U64("i", i));
}

static void *flood_with_kind_0(void *unused)
{
    for (int i = 0; i < 200000; i++)
        record_kind(0);
    return unused;
}

/* An event is rare on this thread, though it floods on another. */
SCENARIO(rare_on_one_thread)
{
    start();
    pthread_join(spawn(flood_with_kind_0, 0), NULL);
    for (int i = 0; i < 3; i++)
        record_kind(0);
    flood();
    printf("%d\n", gettid());
    fflush(stdout);
    raise(SIGKILL);
}

/* The begins of "request" with a field are rare, but its ends are not. */
SCENARIO(spans)
{
    start();
    for (int i = 0; i < 300; i++) {
        LAP_SPAN("reload", LAP_I32("i", i));
    }
    LAP_BEGIN("call.f", LAP_PTR("lastlap_frame", 4096));
    LAP_END("call.f", LAP_PTR("lastlap_frame", 4096));
    LAP_BEGIN("request", LAP_I32("odd", 1));
    LAP_END("request");
    for (int i = 0; i < 100000; i++) {
        LAP_BEGIN("request");
        LAP_END("request");
    }
    snapshot();
}

/* Far more than fits: large events, and many kinds. */
SCENARIO(crowded)
{
    static char large[3000];
    struct lap_record *records[300];
    char description[32];

    start();
    record_kind(0);
    for (int i = 0; i < 300; i++) {
        snprintf(description, sizeof description, "event many.%d: u64 n", i);
        CHECK(lap_record_open(description, &records[i]) == 0);
    }
    for (uint64_t n = 0; n < 150; n++) {
        LAP_TRACE("large", LAP_U64("n", n), LAP_BYTES("bytes", large, sizeof large));
        for (int i = 0; i < 300; i++)
            CHECK(lap_record_add_uint(records[i], n) == 0 && lap_record_commit(records[i]) == 0);
    }
    flood();
    snapshot();
}

SCENARIO(lane)
{
    static const struct lap_site_field_ fields[] = {{LAP_FIELD_U64_, "n", ""}, {0, "", ""}};
    LAP_DEFINE_SITE_(site, LAP_KIND_POINT_, "matched", "", fields);
    const struct lap_unwind_start caller = LAP_UNWIND_CALLER();

    start();
    for (uint64_t n = 0; n < 1000 && lap_word_(&site); n++)
        CHECK(lap_emit_from_(LAP_LANE_MATCHED, &site, &(struct lap_value_){n}, lap_frame_(),
                             &caller));
    flood();
    snapshot();
}

static int evaluations;

static int counted(int value)
{
    evaluations++;
    return value;
}

SCENARIO(each)
{
    LAP_TRACE_EACH("early", i, counted(3), LAP_I32("i", counted(i)));
    CHECK(evaluations == 0);
    start();
    LAP_TRACE_EACH("none", i, counted(0), LAP_I32("i", counted(i)));
    LAP_TRACE_EACH("none", i, counted(-5), LAP_I32("i", counted(i)));
    CHECK(evaluations == 2);
    for (int batch = 0; batch < 2; batch++) {
        usleep(2000);
        LAP_TRACE_EACH("batch", i, counted(3), LAP_I32("i", counted(i)), LAP_STR("s", &"abc"[i]));
    }
    CHECK(evaluations == 10);
    LAP_EXTRA("batch", LAP_BOOL("last", true));
    LAP_TRACE_EACH("long", i, (size_t)30000, LAP_U64("i", i));
    snapshot();
}

static sigjmp_buf escape;

static void trace_in_handler(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    LAP_TRACE("handler");
    mprotect(info->si_addr, 4096, PROT_READ);
}

static int disturb(int i)
{
    if (i == 300)
        LAP_TRACE("inner");
    if (i == 500)
        siglongjmp(escape, 1);
    return i;
}

/* Its fields trace, fault in the middle of a record, jump out, and at last crash. */
SCENARIO(each_disturbed)
{
    static const int one = 1;
    char *page = map_pages(1);
    struct sigaction old;

    start();
    mprotect(page, 4096, PROT_NONE);
    handle(SIGSEGV, trace_in_handler, 0, &old);
    if (!sigsetjmp(escape, 1))
        LAP_TRACE_EACH("first", i, 1000, LAP_I32("i", disturb(i)),
                       LAP_BYTES("byte", i == 400 ? page : "", 1));
    sigaction(SIGSEGV, &old, NULL);
    LAP_TRACE_EACH("second", i, 1000, LAP_I32("i", i),
                   LAP_I32("one", *(const volatile int *)(i == 700 ? 16 : (uintptr_t)&one)));
}

static long page_faults(void)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

static void *lap_the_ring(void *prepare)
{
    CHECK(!prepare || lap_prepare_thread() == 0);

    long before = page_faults();
    for (int i = 0; i < 400000; i++)
        record_kind(i % 1000 ? 0 : 9);
    printf("%ld\n", page_faults() - before);
    return NULL;
}

/* The first thread also brings in the code and the stack that the second then uses. */
SCENARIO(prepared)
{
    CHECK(lap_prepare_thread() < 0);
    start();
    pthread_join(spawn(lap_the_ring, false), NULL);
    pthread_join(spawn(lap_the_ring, true), NULL);
}

static void *idle(void *unused)
{
    return unused;
}

static void *record_once(void *rings)
{
    record_kind(0);
    CHECK(lap_arena_()->ring_count == (uintptr_t)rings);
    return NULL;
}

SCENARIO(spares)
{
    start();
    pthread_join(spawn(idle, 0), NULL);
    CHECK(lap_arena_()->ring_count == 0);
    record_kind(0);
    for (int i = 0; i < 20; i++)
        pthread_join(spawn(idle, 0), NULL);
    CHECK(lap_arena_()->ring_count == 9);
    pthread_join(spawn(record_once, 9), NULL);
    snapshot();
}

/* The folder of arenas is a small tmpfs, which fills up while the ring is in its first lap. */
SCENARIO(full_tmpfs)
{
    static char block[4096];
    FILE *filler = fopen(argument, "w");

    start();
    record_kind(9);
    LAP_TRACE_EACH("flood", i, 10000, LAP_U64("i", i));
    CHECK(filler);
    while (fwrite(block, sizeof block, 1, filler))
        ;
    LAP_TRACE_EACH("flood", i, 200000, LAP_U64("i", 10000 + i));
    snapshot();
}

/* Enough call sites to outgrow the arena's head, used before and after a fork. */
SCENARIO(many_sites)
{
    unsigned count = (unsigned)strtoul(argument, NULL, 10);
    char description[200];

    start();
    for (unsigned i = 0; i < count; i++) {
        struct lap_record *record;

        snprintf(description, sizeof description,
                 "event subsystem.component%u.request_done: u64 request_id, u32 status, str peer",
                 i);
        CHECK(lap_record_open(description, &record) == 0);
        lap_record_add_uint(record, i);
        lap_record_add_uint(record, 200);
        lap_record_add_string(record, "x");
        CHECK(lap_record_commit(record) == 0);
        lap_record_close(record);
    }
    record_kind(0);
    snapshot();

    int status;
    if (fork() == 0) {
        for (int i = 0; i < 3; i++)
            record_kind(0);
        snapshot();
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}
