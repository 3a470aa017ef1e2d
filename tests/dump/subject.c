/* Programs for the dump writer to be tested on. The first argument names one. */
#undef NDEBUG
#include <assert.h>
#include <err.h>
#include <errno.h>
#include <lastlap.h>
#include <lastlap/read.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

static int *volatile nowhere;

static void *map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

static long peak_kib(void)
{
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Fills the ring with fresh references to so many buffers, and prints what the dump took, in KiB.
 */
static int flood(unsigned long count, unsigned long buffers, bool crash)
{
    static const char last[] = "the packet that kills";
    const char *pool = map(buffers * 16);

    for (unsigned long i = 0; i < count; i++)
        LAP_TRACE("rx", LAP_U32("i", i),
                  LAP_REF_WITH("frame", pool + i % buffers * 16, 16, LAP_FRESH));
    LAP_TRACE("last", LAP_REF_WITH("frame", last, sizeof last, LAP_CHECK));

    long before = peak_kib();
    int status = crash ? lap_crash(SIGSEGV, NULL, NULL) : lap_snapshot("flood");
    printf("%ld\n", peak_kib() - before);
    return status < 0;
}

static int ticks(unsigned long count)
{
    for (unsigned long i = 0; i < count; i++)
        LAP_TRACE("tick", LAP_U64("i", i));
    return raise(SIGKILL);
}

enum {
    CELLS = 4096,
    CELL = 16,
    TURNS = 6,
    TURN_EVENTS = 120000, /* Together, several times what the writer lists at once. */
};

static _Alignas(CELL) char cells[CELLS + 4][CELL];
static struct use {
    uint16_t first, count;
    bool fresh;
} uses[TURNS * TURN_EVENTS];

static void *take_turn(void *argument)
{
    for (size_t i = (size_t)argument * TURN_EVENTS; i < ((size_t)argument + 1) * TURN_EVENTS; i++)
        LAP_TRACE("use", LAP_U32("i", i),
                  LAP_REF_WITH("cells", cells[uses[i].first], uses[i].count * CELL,
                               uses[i].fresh ? LAP_FRESH : 0));
    return NULL;
}

/* Seeded, overlapping uses by threads that take turns. Cells fall out of use as time goes on. */
static int overlaps(void)
{
    unsigned seed = 1;

    for (size_t i = 0; i < (size_t)TURNS * TURN_EVENTS; i++) {
        size_t in_use = CELLS - i * (CELLS - 1) / TURNS / TURN_EVENTS;

        uses[i].first = (uint16_t)((size_t)rand_r(&seed) % in_use);
        uses[i].count = (uint16_t)(1 + rand_r(&seed) % 4);
        uses[i].fresh = rand_r(&seed) % 4 != 0;
    }
    for (size_t turn = 0; turn < TURNS; turn++) {
        pthread_t thread;

        if (turn % 2 == 0)
            take_turn((void *)turn);
        else if (pthread_create(&thread, NULL, take_turn, (void *)turn) == 0)
            pthread_join(thread, NULL);
    }
    return lap_snapshot("overlaps") < 0;
}

/* Prints how many of the dump's references are not recycled, and how many states are wrong. */
static int check_overlaps(const char *dump)
{
    static enum lap_reference_state states[TURNS * TURN_EVENTS];
    static bool reused[CELLS + 4];
    const struct lap_event *event;
    struct lap_reader *reader;
    size_t count = 0, kept = 0, wrong = 0;

    if (lap_reader_open(dump, &reader, NULL) < 0)
        errx(1, "cannot open %s", dump);
    while (lap_reader_next(reader, &event, NULL) > 0) {
        if (strcmp(lap_event_name(event), "use") != 0)
            continue;

        const struct lap_reference *reference =
            lap_field_reference(lap_event_field(event, "cells"));
        uint64_t i = 0;

        lap_field_uint(lap_event_field(event, "i"), &i);
        states[i] = reference->state;
        uses[i] = (struct use){(uint16_t)(reference->address / CELL % (CELLS + 4)),
                               (uint16_t)(reference->length / CELL), reference->fresh};
        count++;
    }
    lap_reader_close(reader);
    while (count-- > 0) {
        bool recycled = false;

        for (size_t n = 0; n < uses[count].count; n++) {
            bool *cell = &reused[(uses[count].first + n) % (CELLS + 4)];

            recycled |= *cell;
            *cell |= uses[count].fresh;
        }
        kept += !recycled;
        wrong += states[count] != (recycled ? LAP_STATE_RECYCLED : LAP_STATE_UNVERIFIED);
    }
    printf("%zu %zu\n", kept, wrong);
    return 0;
}

static uint32_t crc32c(const unsigned char *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;

    for (size_t i = 0; i < 8 * size; i++)
        crc = crc >> 1 ^ ((crc ^ bytes[i / 8] >> i % 8) & 1 ? 0x82f63b78 : 0);
    return ~crc;
}

static int sealed_blocks(void)
{
    static unsigned char block[32];

    for (int n = 0; n < 3; n++) {
        memset(block, 'A' + n, 28);
        memcpy(block + 28, &(uint32_t){crc32c(block, 28)}, 4);
        LAP_TRACE("block", LAP_REF_WITH("data", block, sizeof block, LAP_FRESH | LAP_CHECK));
    }
    return lap_snapshot("blocks") < 0;
}

/* The marks are made at run time, so that only the memory that is meant holds them. */
static void mark(char *place, const char *text)
{
    for (volatile char *at = place; *text; text++)
        *at++ = (char)(*text - 'a' + 'A');
}

static char global_text[64];
static __thread char local_text[64];

__attribute__((noinline)) static int fail_with(char *volatile pointed, char *volatile variable)
{
    errno = EDOM;
    return *nowhere + *pointed + *variable;
}

static int regions(void)
{
    char *heap = map(4096);

    mark(global_text, "globalshown");
    mark(global_text + 32, "globalhidden");
    mark(local_text, "tlsshown");
    mark(local_text + 32, "tlshidden");
    mark(heap, "heapshown");
    mark(heap + 32, "heaphidden");
    mark(heap + 64, "variablehidden");
    mark(heap + 2048, "farhidden");
    heap[64 + strlen("variable")] = '=';
    putenv(heap + 64);
    lap_secret(global_text + 32, 32);
    lap_secret(local_text + 32, 32);
    lap_secret(heap + 32, 32);
    return fail_with(heap, heap + 64);
}

int main(int count, char **words)
{
    const char *name = count > 1 ? words[1] : "";

    if (strcmp(name, "check_overlaps") == 0 && count == 3)
        return check_overlaps(words[2]);
    if (lap_start(NULL) < 0)
        errx(1, "cannot start");
    if ((strcmp(name, "crash") == 0 || strcmp(name, "snapshot") == 0) && count == 4)
        return flood(strtoul(words[2], NULL, 0), strtoul(words[3], NULL, 0), *name == 'c');
    if (strcmp(name, "ticks") == 0 && count == 3)
        return ticks(strtoul(words[2], NULL, 0));
    if (strcmp(name, "overlaps") == 0)
        return overlaps();
    if (strcmp(name, "sealed_blocks") == 0)
        return sealed_blocks();
    if (strcmp(name, "regions") == 0)
        return regions();
    assert(strcmp(name, "assertion") != 0 && "last words");
    errx(2, "no such program");
}
