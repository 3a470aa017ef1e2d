/* Scenarios for test_references.py. Each event is named for what its reference `r` should show. */
#include "scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define REFER(name, data, length, flags) LAP_TRACE(name, LAP_REF_WITH("r", data, length, flags))

static char buffers[16][200];

static char *filled(size_t index)
{
    return memset(buffers[index], (int)('a' + index), sizeof buffers[index]);
}

SCENARIO(states)
{
    static char long_text[5000];
    char *pages = map_pages(3);

    start();
    REFER("unverified", filled(0), 100, 0);
    REFER("intact.checked", filled(1), 100, LAP_CHECK);
    REFER("intact.short", filled(2), 64, LAP_KEEP_HEAD);
    REFER("intact.long_head", filled(2), 100, LAP_KEEP_HEAD_OF(100));
    REFER("head_intact", filled(3), 100, LAP_KEEP_HEAD);
    buffers[3][64] = '!';
    REFER("changed.head", filled(4), 100, LAP_KEEP_HEAD);
    buffers[4][63] = '!';
    REFER("changed.checked", filled(5), 100, LAP_CHECK | LAP_KEEP_HEAD);
    buffers[5][99] = '!';
    REFER("recycled", filled(6), 100, LAP_KEEP_HEAD);
    REFER("intact.though_reused", filled(6), 100, LAP_CHECK);
    REFER("unverified.just_before", buffers[6], 99, 0);
    REFER("unverified.fresh", buffers[6] + 99, 10, LAP_FRESH);
    REFER("unreadable.null", NULL, 100, LAP_KEEP_HEAD | LAP_CHECK);
    REFER("unreadable.kernel", (void *)0xffff800000000000, 100, 0);
    REFER("unreadable.wraps", (void *)0xfffffffffffffff0, 100, 0);
    memset(pages, 'p', 3 * 4096);
    REFER("unreadable.prefix", pages + 4090, 100, 0);
    REFER("unreadable.protected", pages + 4096, 100, LAP_KEEP_HEAD);
    REFER("unreadable.unmapped", pages + 8192, 100, 0);
    LAP_TRACE("unreadable.string", LAP_REF_STR("r", pages + 4093));
    LAP_TRACE("unverified.string", LAP_REF_STR("r", "hello"));
    memset(long_text, 't', sizeof long_text - 1);
    LAP_TRACE("unverified.long_string", LAP_REF_STR("r", long_text + 4000));
    LAP_TRACE("omitted.endless_string", LAP_REF_STR("r", long_text));
    REFER("unverified.empty", filled(7), 0, 0);
    mprotect(pages + 4096, 4096, PROT_NONE);
    munmap(pages + 8192, 4096);
    crash();
}

static void deny(int call, uint32_t action)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
}

SCENARIO(sandboxed)
{
    deny(SYS_ptrace, SECCOMP_RET_KILL_PROCESS);
    deny(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
    if (is(argument, "no_memfd"))
        deny(SYS_memfd_create, SECCOMP_RET_ERRNO | EPERM);
    scenario_states("");
}

SCENARIO(mappings)
{
    const int rw = PROT_READ | PROT_WRITE, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
    int fd = open(argument, O_RDWR | O_CREAT, 0600);
    char *shared = mmap(NULL, 4096, rw, MAP_SHARED | MAP_ANONYMOUS, -1, 0), *hidden = map_pages(1);
    char *huge = mmap(NULL, 2 << 20, rw, anonymous | MAP_HUGETLB, -1, 0);
    char *sparse = mmap(NULL, (size_t)8 << 40, rw, anonymous | MAP_NORESERVE, -1, 0);

    CHECK(fd >= 0 && ftruncate(fd, 8192) == 0);
    char *file = mmap(NULL, 8192, rw, MAP_SHARED, fd, 0);
    if (huge == MAP_FAILED) { /* None are reserved: take transparent ones. */
        huge = map_pages(1024);
        madvise(huge, 4 << 20, MADV_HUGEPAGE);
        huge += 2 << 20;
    }
    CHECK(shared != MAP_FAILED && file != MAP_FAILED && sparse != MAP_FAILED);
    madvise(hidden, 4096, MADV_DONTDUMP);
    start();
    REFER("intact.shared", memset(shared, 's', 8), 8, LAP_CHECK);
    REFER("intact.huge", memset(huge, 'h', 8), 8, LAP_CHECK);
    REFER("intact.dontdump", memset(hidden, 'd', 8), 8, LAP_CHECK);
    REFER("omitted.sparse", sparse, (size_t)8 << 40, 0);
    REFER("unreadable.truncated", memset(file + 4092, 'f', 8), 8, 0);
    CHECK(ftruncate(fd, 4096) == 0);
    crash();
}

static void *refer_fresh(void *index)
{
    REFER("fresh", buffers[(uintptr_t)index], 100, LAP_FRESH);
    return NULL;
}

SCENARIO(reuse_across_threads)
{
    start();
    pthread_join(spawn(refer_fresh, 3), NULL);
    REFER("unverified.after_fresh", filled(3), 100, 0);
    REFER("recycled.clocked", filled(0), 100, 0);
    LAP_TRACE_BURST("recycled.burst_closed", LAP_REF("r", filled(1), 100));
    LAP_TRACE("closes the burst");
    LAP_TRACE_BURST("unverified.burst_open", LAP_REF("r", filled(2), 100));
    for (uintptr_t i = 0; i < 3; i++)
        pthread_join(spawn(refer_fresh, i), NULL);
    snapshot();
}

/* Seeded, overlapping references, for a comparison with the plain quadratic rule. */
SCENARIO(random_reuse)
{
    unsigned seed = (unsigned)strtoul(argument, NULL, 10);
    char *pool = map_pages(16);

    start();
    for (int i = 0; i < 1000; i++) {
        size_t offset = (size_t)rand_r(&seed) % 2000 * 16, length = (size_t)rand_r(&seed) % 100;
        bool fresh = rand_r(&seed) % 3 == 0;

        length *= rand_r(&seed) % 200 ? 1 : 30;
        LAP_TRACE_BURST("r", LAP_REF_WITH("r", pool + offset, length, fresh ? LAP_FRESH : 0),
                        LAP_BOOL("fresh", fresh));
    }
    snapshot();
}

static void *refer_many(void *pool)
{
    for (int i = 0; i < 10; i++)
        LAP_TRACE("other", LAP_REF("r", pool, 1000));
    return NULL;
}

SCENARIO(budget)
{
    char *pool = map_pages(2048);

    start();
    for (int i = 0; i < 10; i++)
        LAP_TRACE("crashing", LAP_REF("r", pool, 1000));
    if (is(argument, "bad_length"))
        LAP_TRACE("bad", LAP_REF("r", pool, SIZE_MAX));
    if (is(argument, "large"))
        LAP_TRACE("large", LAP_REF("r", pool, 6 << 20));
    pthread_join(spawn(refer_many, (uintptr_t)pool), NULL);
    crash();
}

/* The key is spelled out here, so that the only copies are those that the test means. */
__attribute__((noinline)) static void spell_key(volatile char *key)
{
    for (int i = 0; i < 16; i++)
        key[i] = (char)('K' + i % 2);
}

SCENARIO(secrets)
{
    volatile char on_stack[16];

    CHECK(lap_secret(buffers[1] + 50, 16) == 0);
    start();
    spell_key(filled(1) + 50);
    spell_key(on_stack);
    REFER("omitted.overlaps", buffers[1], 51, LAP_KEEP_HEAD);
    REFER("omitted.stack", on_stack, 16, 0);
    REFER("unverified.before", buffers[1], 50, 0);
    LAP_TRACE("omitted.string", LAP_REF_STR("r", buffers[1]));
    LAP_TRACE("omitted.environment", LAP_REF_STR("r", getenv("PASSWORD")));
    LAP_TRACE("unverified.argument", LAP_REF_STR("r", argument));
    CHECK(lap_secret((const void *)on_stack, 16) == 0);
    if (is(argument, "kill"))
        raise(SIGKILL);
    crash();
}

SCENARIO(undumpable)
{
    struct lap_config config = {.size = sizeof config};
    volatile char on_stack[16];

    config.flags = is(argument, "always") ? LAP_MEMORY_ALWAYS : 0;
    CHECK(lap_start(&config) == 0);
    spell_key(on_stack);
    REFER("r", on_stack, 16, LAP_KEEP_HEAD);
    prctl(PR_SET_DUMPABLE, 0);
    crash();
}
