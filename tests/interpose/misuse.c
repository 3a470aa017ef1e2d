/* Misuses of the heap, and crashes that only look like one. Built with and without optimisation. */
#include "scenario.h"

#include <errno.h>
#include <malloc.h>
#include <stdint.h>

#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Wuse-after-free"

/* NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-core.*) */

/* glibc's free() overwrites the first two words. */
struct session {
    struct session *next;
    const char *name;
    void (*handle)(struct session *session);
    long *counter;
    char rest[400];
};

static long requests;
static struct session *current;

static void count_request(struct session *session)
{
    ++*session->counter;
}

APART static struct session *open_session(size_t size)
{
    struct session *session = malloc(size); /* mark: allocated */

    *session = (struct session){NULL, "guest", count_request, &requests};
    ESCAPE(session);
    return session;
}

APART static void *expire_session(void *session)
{
    free(session); /* mark: freed */
    ESCAPE(NULL);
    return NULL;
}

/* It stays, so that its cache of freed blocks does too. */
static void *reap(void *barrier)
{
    expire_session(current);
    pthread_barrier_wait(barrier);
    pause();
    return NULL;
}

static void expire_elsewhere(struct session *session)
{
    static pthread_barrier_t barrier;

    current = session;
    pthread_barrier_init(&barrier, NULL, 2);
    start_thread(reap, &barrier);
    pthread_barrier_wait(&barrier);
}

APART static void serve(struct session *session)
{
    session->handle(session); /* mark: unmapped poisoned cleared */
    ESCAPE(NULL);
}

static void unmapped(void)
{
    mallopt(M_MMAP_THRESHOLD, 1 << 20);

    struct session *session = open_session(64 << 20);
    expire_elsewhere(session);
    serve(session);
}

static void overwritten_with(int byte)
{
    struct session *session = open_session(sizeof *session);

    memset(session, byte, sizeof *session);
    ESCAPE(session);
    expire_elsewhere(session);
    serve(session);
}

static void poisoned(void)
{
    overwritten_with(0x5a);
}

static void cleared(void)
{
    overwritten_with(0);
}

APART static void count_current(void)
{
    ++*current->counter; /* mark: global */
}

static void global(void)
{
    struct session *session = open_session(sizeof *session);

    session->counter = NULL;
    expire_elsewhere(session);
    count_current();
}

APART static void greet(const struct session *session)
{
    requests = (long)strlen(session->name); /* mark: passed_on */
    ESCAPE(session);
}

static void passed_on(void)
{
    struct session *session = open_session(sizeof *session);

    session->name = (const char *)0x700000;
    memcpy(session->rest, &session->name, sizeof session->name);
    expire_elsewhere(session);
    /* The word that free() wrote is random, and could by chance be a good address. */
    memcpy(&session->name, session->rest, sizeof session->name);
    greet(session);
}

APART static void walk(const struct session *session)
{
    for (; session; session = session->next) /* mark: listed */
        ESCAPE(session);
}

static void listed(void)
{
    struct session *first = open_session(sizeof *first + 100);

    first->next = open_session(sizeof *first);
    expire_elsewhere(first->next);
    walk(first);
}

APART static void close_again(void *session)
{
    free(session); /* mark: again */
    ESCAPE(NULL);
}

static void twice(void)
{
    struct session *session = open_session(sizeof *session);

    expire_session(session);
    close_again(session);
    abort(); /* For allocators that do not notice. */
}

/* Pointers to a freed block are in a register, on the stack and in a global, and none is used. */
APART static void crash_beside(void *stale, long *volatile bad)
{
    void *volatile spilled = stale;
    long *pointer = bad;

    __asm__ volatile("" : "+r"(stale));
    *pointer = 1;
    ESCAPE(stale);
    ESCAPE(spilled);
}

static void stale_and_null(void)
{
    struct session *session = open_session(sizeof *session);

    session->counter = NULL;
    expire_elsewhere(session);
    crash_beside(session, NULL);
}

/* The freed block even holds the bad pointer, which the program has from elsewhere. */
static void stale_and_wild(void)
{
    struct session *session = open_session(sizeof *session);

    session->counter = (long *)0x700000;
    expire_elsewhere(session);
    crash_beside(session, (long *)0x700000);
}

static void allocated_again(void)
{
    expire_session(open_session(sizeof *current));
    current = open_session(sizeof *current);
    current->counter = NULL;
    count_current();
}

static void read_before_free(void)
{
    struct session *session = open_session(sizeof *session);

    session->counter = NULL;
    ESCAPE(session);

    long *counter = session->counter;
    expire_session(session);
    *counter = 1;
    ESCAPE(session);
}

static void failed_realloc(void)
{
    size_t too_much = PTRDIFF_MAX;

    ESCAPE(&too_much);
    current = open_session(sizeof *current);
    CHECK(!realloc(current, too_much) && errno == ENOMEM);
    current->counter = NULL;
    count_current();
}

APART static void family(void)
{
    void *blocks[] = {malloc(1001), calloc(2, 501), aligned_alloc(64, 1024), memalign(32, 1004),
                      NULL};

    CHECK(posix_memalign(&blocks[4], 128, 1005) == 0);
    ESCAPE(blocks);
    blocks[0] = realloc(blocks[0], 100006);
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        ESCAPE(blocks);
        free(blocks[i]);
    }
    abort();
}

/* NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-core.*) */

/* clang-format off */
#define LIST(X)                                                                                    \
    X(unmapped) X(poisoned) X(cleared) X(global) X(passed_on) X(listed) X(twice)                   \
    X(stale_and_null) X(stale_and_wild) X(allocated_again) X(read_before_free) X(failed_realloc)   \
    X(family)
/* clang-format on */
SCENARIOS(LIST)
