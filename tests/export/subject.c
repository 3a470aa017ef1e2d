/* Makes the dumps that the exports are tested on: `subject SCENARIO [COUNT]`. */
#include "ledger.h"

#include <lastlap.h>

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define FRAME_SIZE 200
#define WORKERS 4

static long count;
static sem_t ready;

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);

    if (!memory)
        abort();
    return memory;
}

/* UDP to that port, with the port's low byte as all its payload. */
static uint8_t *fill_frame(uint8_t *frame, uint16_t port)
{
    static const uint8_t headers[] = {
        2,  0,  0, 0, 0,  1, 2, 0, 0,  0, 0, 2, 8,    0,    0x45, 0, 0, FRAME_SIZE - 14, 0, 0, 0, 0,
        64, 17, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2, 0x9c, 0x40, 0,    0, 0, FRAME_SIZE - 34, 0, 0,
    };

    memset(frame, (uint8_t)port, FRAME_SIZE);
    memcpy(frame, headers, sizeof headers);
    frame[36] = port >> 8;
    frame[37] = (uint8_t)port;
    return frame;
}

static uint8_t *receive(uint8_t *frame, uint16_t port, unsigned flags)
{
    fill_frame(frame ? frame : (frame = allocate(FRAME_SIZE)), port);
    LAP_TRACE("net.rx", LAP_U16("port", port),
              LAP_REF_WITH("frame", frame, FRAME_SIZE, LAP_ETHERNET | flags));
    return frame;
}

static void lose_an_extra(void)
{
    LAP_EXTRA("never.traced", LAP_U8("unused", 0));
}

static void frames(void)
{
    receive(NULL, 40001, LAP_CHECK);
    receive(NULL, 40002, LAP_KEEP_HEAD);
    receive(NULL, 40003, 0);
    fill_frame(receive(NULL, 40004, LAP_KEEP_HEAD), 49999);
    fill_frame(receive(NULL, 40005, LAP_CHECK), 49999);
    receive(receive(NULL, 40006, LAP_FRESH | LAP_KEEP_HEAD), 40007, LAP_FRESH | LAP_KEEP_HEAD);
    receive(receive(NULL, 40008, LAP_FRESH), 40009, LAP_FRESH);
    lap_secret(receive(NULL, 40010, LAP_KEEP_HEAD), FRAME_SIZE);
    LAP_TRACE("net.other", LAP_REF("frame", fill_frame(allocate(FRAME_SIZE), 49999), FRAME_SIZE));
    LAP_TRACE("net.tx", LAP_REF_WITH("frame", fill_frame(allocate(FRAME_SIZE), 40011), FRAME_SIZE,
                                     LAP_ETHERNET | LAP_CHECK));
    lose_an_extra();
    lap_snapshot("frames");
}

static void wait_for_work(int queue)
{
    LAP_SPAN("wait", LAP_I32("queue", queue));
    sem_post(&ready);
    for (;;)
        pause();
}

static void *idler(void *unused)
{
    pthread_setname_np(pthread_self(), "idler");
    wait_for_work(77);
    return unused;
}

static void settle(struct account *account, const char *memo)
{
    long amount = 250;
    char *untraced = allocate(1 << 20);

    LAP_SPAN("settle", LAP_I64("amount", -amount), LAP_REF_STR("memo", memo));
    LAP_TRACE("account.post", LAP_REF_AS("account", struct account, account), LAP_F64("rate", 1.5),
              LAP_BOOL("urgent", 1), LAP_PTR("untraced", untraced), LAP_STR("branch", "north"),
              LAP_BYTES("tag", "\x01\xfe", 2));
    LAP_EXTRA("account.post", LAP_U64("sequence", UINT64_MAX), LAP_BACKTRACE("stack"));
    ledger_post(account, amount);
}

static void crash(void)
{
    struct account *account = allocate(sizeof *account);
    pthread_t thread;

    *account = (struct account){4711, 1000, "Ada", (long *)0x28};
    pthread_create(&thread, NULL, idler, NULL);
    sem_wait(&ready);
    LAP_NOTE("ledger.opened", LAP_U32("accounts", 1));
    lose_an_extra();
    settle(account, strdup("rent for May"));
}

/* Made at run time, so that finding it in a dump shows that it came from memory. */
static char *mark(char *memory, size_t size)
{
    for (size_t i = 0; i < size; i++)
        memory[i] = (char)("tfdsfu.."[i % 8] - 1);
    memory[size - 1] = '\0';
    return memory;
}

static void secrets(void)
{
    char on_stack[256], *kept = mark(allocate(256), 256);
    struct account *account = (void *)mark(allocate(sizeof *account), sizeof *account);
    uint64_t word;

    memcpy(&word, mark(on_stack, sizeof on_stack), sizeof word);
    LAP_NOTE("key.loaded", LAP_BYTES("key", on_stack, 32));
    LAP_TRACE("request", LAP_REF("plain", mark(allocate(99), 99), 99), LAP_U32("id", 7),
              LAP_REF_WITH("kept", kept, 256, LAP_KEEP_HEAD | LAP_ETHERNET), LAP_STR("user", "ada"),
              LAP_REF_STR("text", mark(allocate(50), 50)), LAP_PTR("pointer", on_stack),
              LAP_REF_AS("typed", struct account, account), LAP_BACKTRACE("stack"));
    LAP_EXTRA("request", LAP_BYTES("more", on_stack, 16), LAP_REF("again", on_stack, 64));
    LAP_PRINTF("progress", "%d of %s", 3, "four");
    memset(kept, 0, 256);
#ifdef __x86_64__
    __asm__ volatile("mov %0, %%r12; movb $0, 0" : : "r"(word) : "r12", "memory");
#else
    __asm__ volatile("mov x19, %0; mov x9, #0; strb wzr, [x9]"
                     :
                     : "r"(word)
                     : "x9", "x19", "memory");
#endif
}

static void spans(void)
{
    LAP_BEGIN("outer");
    LAP_BEGIN("middle");
    for (long i = 0; i < 100000; i++)
        LAP_TRACE("filler", LAP_I64("i", i));
    LAP_END("middle");
    LAP_END("outer");
    LAP_BEGIN("first");
    LAP_BEGIN("second");
    LAP_END("first");
    LAP_END("second");
    LAP_BEGIN("unfinished");
    lap_snapshot("spans");
}

#define MARKUP "</script><img src=x onerror=window.hacked=1><script>window.hacked=1</script><!--"

static void hostile(void)
{
    pthread_setname_np(pthread_self(), "<b id=bad>\x1b[31m");
    LAP_BEGIN(MARKUP "span");
    LAP_TRACE(MARKUP, LAP_STR("<i id=bad>", MARKUP "\xff\"\\\n\xe2\x80\xa8\x1b[31m"),
              LAP_REF_STR(MARKUP, MARKUP), LAP_REF_WITH("frame", MARKUP, 20, LAP_ETHERNET));
    lap_snapshot(MARKUP);
}

static void *worker(void *number)
{
    char name[16];

    snprintf(name, sizeof name, "worker-%d", *(int *)number);
    pthread_setname_np(pthread_self(), name);
    for (long i = 0; i < count / WORKERS / 5; i++) {
        LAP_SPAN("request", LAP_I64("id", i * WORKERS + *(int *)number));
        LAP_BEGIN("lookup", LAP_STR("table", i % 1000 ? "users" : "needle"));
        LAP_TRACE("cache.miss", LAP_PTR("entry", &name[i % 16]), LAP_U32("bucket", i % 4096));
        LAP_END("lookup");
    }
    sem_post(&ready);
    for (;;)
        pause();
    return NULL;
}

static void busy(void)
{
    static int numbers[WORKERS];
    pthread_t thread;

    for (int i = 0; i < WORKERS; i++) {
        numbers[i] = i;
        pthread_create(&thread, NULL, worker, &numbers[i]);
    }
    for (int i = 0; i < WORKERS; i++)
        sem_wait(&ready);
    abort();
}

/* References with gaps between them, each of which holds its own number. */
static void scattered(void)
{
    long *cells = allocate(2 * count * sizeof *cells);

    for (long i = 0; i < count; i++) {
        cells[2 * i] = i;
        LAP_TRACE("cell", LAP_REF("value", &cells[2 * i], sizeof *cells));
    }
    __builtin_trap();
}

static void in_vdso(void)
{
    struct timespec *volatile nowhere = (void *)8;

    clock_gettime(CLOCK_MONOTONIC_COARSE, nowhere);
}

/* Writes to a frame that has been made read-only, some events after it came. */
static void read_only(void)
{
    long size = sysconf(_SC_PAGESIZE);
    uint8_t *frame = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    receive(frame, 40001, LAP_CHECK);
    LAP_TRACE("net.idle");
    mprotect(frame, size, PROT_READ);
    frame[14] = 0;
}

static void killed(void)
{
    receive(NULL, 40001, LAP_KEEP_HEAD);
    raise(SIGKILL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"frames", frames},       {"crash", crash},     {"secrets", secrets},
        {"spans", spans},         {"hostile", hostile}, {"busy", busy},
        {"scattered", scattered}, {"killed", killed},   {"vdso", in_vdso},
        {"read_only", read_only},
    };

    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (argc < 2 || sem_init(&ready, 0, 0) < 0 || lap_start(NULL) < 0)
        return 2;
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
