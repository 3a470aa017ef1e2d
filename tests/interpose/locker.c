/* Threads that wait for locks. A scenario that is to be looked at prints its pid, and stays. */
#include "scenario.h"

#include <errno.h>

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t both;

static void announce(void)
{
    printf("%d\n", getpid());
    fflush(stdout);
}

static void meet(void)
{
    pthread_barrier_wait(&both);
}

static pthread_t start_other(void *(*function)(void *))
{
    pthread_barrier_init(&both, NULL, 2);
    return start_thread(function, NULL);
}

APART static void *audit(void *unused)
{
    pthread_mutex_lock(&journal);
    meet();
    pthread_mutex_lock(&accounts);
    ESCAPE(NULL);
    return unused;
}

APART static void mutexes(void)
{
    start_other(audit);
    pthread_mutex_lock(&accounts);
    meet();
    announce();
    pthread_mutex_lock(&journal);
    ESCAPE(NULL);
}

static void robust(void)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&journal, &attributes);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&accounts, &attributes);
    mutexes();
}

static void itself(void)
{
    pthread_mutex_lock(&accounts);
    announce();
    pthread_mutex_lock(&accounts);
}

static void joined(void)
{
    pthread_mutex_lock(&accounts);

    pthread_t other = start_other(audit);
    meet();
    announce();
    pthread_join(other, NULL);
}

static int (*others_lock)(pthread_rwlock_t *lock);

static void *hold_table(void *unused)
{
    others_lock(&table);
    meet();
    pthread_mutex_lock(&accounts);
    return unused;
}

static void cross_table(int (*other)(pthread_rwlock_t *), int (*own)(pthread_rwlock_t *))
{
    others_lock = other;
    pthread_mutex_lock(&accounts);
    start_other(hold_table);
    meet();
    announce();
    own(&table);
}

static void read_after_write(void)
{
    cross_table(pthread_rwlock_wrlock, pthread_rwlock_rdlock);
}

static void write_after_write(void)
{
    cross_table(pthread_rwlock_wrlock, pthread_rwlock_wrlock);
}

static void write_after_read(void)
{
    cross_table(pthread_rwlock_rdlock, pthread_rwlock_wrlock);
}

/* A long wait, but for a thread that could go on. */
static void merely_slow(void)
{
    pthread_mutex_lock(&accounts);
    start_other(audit);
    meet();
    announce();
    CHECK(getchar() == EOF);
}

APART static void contended(void)
{
    pthread_mutexattr_t attributes;
    pthread_mutex_t again;

    /* None of these waits. */
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&again, &attributes);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_mutex_lock(&again) == 0 && pthread_rwlock_rdlock(&table) == 0);

    pthread_mutex_lock(&accounts);
    pthread_t other = start_other(audit);
    meet();
    CHECK(pthread_mutex_timedlock(&journal, &(struct timespec){1}) == ETIMEDOUT);
    CHECK(pthread_rwlock_timedwrlock(&table, &(struct timespec){1}) == ETIMEDOUT);
    /* glibc's word says when the other thread waits. */
    while (__atomic_load_n(&accounts.__data.__lock, __ATOMIC_RELAXED) != 2)
        usleep(1000);
    usleep(2000);
    pthread_mutex_unlock(&accounts);
    pthread_join(other, NULL);
    abort();
}

APART static void *spin(void *unused)
{
    meet();
    for (;;)
        ESCAPE(NULL);
    return unused;
}

APART static void busy(void)
{
    start_other(spin);
    meet();
    announce();
    CHECK(getchar() == EOF);
}

/* clang-format off */
#define LIST(X)                                                                                    \
    X(mutexes) X(robust) X(itself) X(joined) X(read_after_write) X(write_after_write)              \
    X(write_after_read) X(merely_slow) X(contended) X(busy)
/* clang-format on */
SCENARIOS(LIST)
