/*
 * The wrappers of mutexes and read-write locks. A wait is a span, from finding the lock taken to
 * getting it. A lock that is free costs one look at its fields, which are glibc's to lay out; so a
 * wait goes unrecorded if another thread takes the lock in the instant after that look.
 */
#include "dump/waits.h"
#include "interpose/record/common.h"

#include <pthread.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

/* clang-format off */
#define WRAPPED(X)                                                                                 \
    X(pthread_mutex_lock) X(pthread_mutex_timedlock) X(pthread_mutex_clocklock) X(mtx_lock)        \
    X(pthread_rwlock_rdlock) X(pthread_rwlock_timedrdlock) X(pthread_rwlock_clockrdlock)           \
    X(pthread_rwlock_wrlock) X(pthread_rwlock_timedwrlock) X(pthread_rwlock_clockwrlock)           \
    X(pthread_rwlock_tryrdlock) X(pthread_rwlock_unlock)
/* clang-format on */
LAP_WRAPPERS(locks, WRAPPED);

enum kind {
    MUTEX,
    READ,
    WRITE,
};

/* An rwlock does not say who is reading, so each thread keeps its own list. */
static LAP_PER_THREAD struct {
    size_t count;
    uint64_t locks[LAP_MAX_READ_LOCKS];
} reading;

void lap_recording_prepare(void)
{
}

struct wait {
    enum kind kind;
    const void *lock;
    uintptr_t caller;
    bool is_recorded;
    int owner; /* 0 if unknown. */
    struct timespec start;
    volatile struct lap_read_locks held; /* For the dump writer, which finds it on the stack. */
};

/* By the owner: to read the word that the last unlock exchanged would add a third to the cost. */
static inline bool mutex_is_taken(const pthread_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->__data.__owner, __ATOMIC_RELAXED);
}

static inline bool rwlock_is_taken(const pthread_rwlock_t *lock, enum kind kind)
{
    unsigned state = __atomic_load_n(&lock->__data.__readers, __ATOMIC_RELAXED);
    bool has_readers = state >> LAP_RWLOCK_READER_SHIFT;

    /* A writer that only waits keeps readers out of no lock but one that prefers writers. */
    if (kind == READ)
        return (state & LAP_RWLOCK_HAS_WRITER) &&
               ((state & LAP_RWLOCK_WRITE_PHASE) ||
                lock->__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    return has_readers || (state & LAP_RWLOCK_HAS_WRITER);
}

#define TRACE(MACRO, wait, ...)                                                                    \
    do {                                                                                           \
        if ((wait)->kind == MUTEX)                                                                 \
            MACRO("lock.mutex", __VA_ARGS__, LAP_CALLER_FIELD((wait)->caller));                    \
        else if ((wait)->kind == READ)                                                             \
            MACRO("lock.read", __VA_ARGS__, LAP_CALLER_FIELD((wait)->caller));                     \
        else                                                                                       \
            MACRO("lock.write", __VA_ARGS__, LAP_CALLER_FIELD((wait)->caller));                    \
    } while (0)

/* Without `is_taken` it only leaves the list of read locks, in case the thread blocks after all. */
static void begin_wait(struct wait *wait, bool is_taken, const int *owner)
{
    for (size_t i = 0; i < reading.count; i++)
        wait->held.locks[i] = reading.locks[i];
    wait->held.mark = lap_read_locks_mark((uintptr_t)&wait->held);
    wait->is_recorded = is_taken && lap_may_record(wait->caller);
    if (!wait->is_recorded)
        return;
    wait->owner = __atomic_load_n(owner, __ATOMIC_RELAXED);
    clock_gettime(CLOCK_MONOTONIC, &wait->start);
    TRACE(LAP_BEGIN, wait, LAP_PTR("lock", wait->lock), LAP_I32("owner", wait->owner));
}

static int end_wait(struct wait *wait, int result)
{
    struct timespec now;

    wait->held.mark = 0;
    if (!wait->is_recorded)
        return result;
    clock_gettime(CLOCK_MONOTONIC, &now);
    TRACE(LAP_END, wait, LAP_PTR("lock", wait->lock), LAP_I32("owner", wait->owner),
          LAP_U64("waited_ns", (now.tv_sec - wait->start.tv_sec) * INT64_C(1000000000) +
                                   now.tv_nsec - wait->start.tv_nsec),
          LAP_I32("result", result));
    return result;
}

/* Its owner finds a recursive mutex taken too, and has no wait. */
static bool would_wait(const pthread_mutex_t *mutex)
{
    static LAP_PER_THREAD pid_t self;
    pid_t owner = __atomic_load_n(&mutex->__data.__owner, __ATOMIC_RELAXED);

    if (!owner)
        return false;
    if ((mutex->__data.__kind & LAP_MUTEX_TYPE) != PTHREAD_MUTEX_RECURSIVE)
        return true;
    /* After a fork, the number that was kept is that of the parent's thread. */
    if (owner != self)
        self = gettid();
    return owner != self;
}

#define LIST(...) __VA_ARGS__

/* `more` and `passed` are the further parameters and arguments, each list with a leading comma. */
#define MUTEX_WRAPPER(name, type, more, passed)                                                    \
    __attribute__((noinline)) static int wait_in_##name(type lock LIST more, uintptr_t caller)     \
    {                                                                                              \
        const pthread_mutex_t *mutex = (const void *)lock;                                         \
        struct wait wait = {MUTEX, lock, caller};                                                  \
                                                                                                   \
        begin_wait(&wait, would_wait(mutex), &mutex->__data.__owner);                              \
        return end_wait(&wait, LAP_NEXT(name)(lock LIST passed));                                  \
    }                                                                                              \
                                                                                                   \
    int LAP_WRAPPER(name)(type lock LIST more)                                                     \
    {                                                                                              \
        __typeof__(name) *next = (__typeof__(name) *)lap_wrapped_##name.next;                      \
                                                                                                   \
        if (LAP_LIKELY(next && !(reading.count | mutex_is_taken((const void *)lock))))             \
            return next(lock LIST passed);                                                         \
        return wait_in_##name(lock LIST passed, LAP_CALLER());                                     \
    }

#define TIMED (, const struct timespec *until), (, until)
#define CLOCKED (, clockid_t clock, const struct timespec *until), (, clock, until)
#define WITH(macro, ...) macro(__VA_ARGS__)

MUTEX_WRAPPER(pthread_mutex_lock, pthread_mutex_t *, (), ())
WITH(MUTEX_WRAPPER, pthread_mutex_timedlock, pthread_mutex_t *, TIMED)
WITH(MUTEX_WRAPPER, pthread_mutex_clocklock, pthread_mutex_t *, CLOCKED)
MUTEX_WRAPPER(mtx_lock, mtx_t *, (), ())

/* Those beyond the list's room stay unknown. */
static inline int note_if_reading(const void *lock, enum kind kind, int result)
{
    if (kind == READ && result == 0 && reading.count < LAP_MAX_READ_LOCKS)
        reading.locks[reading.count++] = (uintptr_t)lock;
    return result;
}

#define RWLOCK_WRAPPER(name, kind, more, passed)                                                   \
    __attribute__((noinline)) static int wait_in_##name(pthread_rwlock_t *lock LIST more,          \
                                                        uintptr_t caller)                          \
    {                                                                                              \
        struct wait wait = {kind, lock, caller};                                                   \
                                                                                                   \
        begin_wait(&wait, rwlock_is_taken(lock, kind), &lock->__data.__cur_writer);                \
        return end_wait(&wait, LAP_NEXT(name)(lock LIST passed));                                  \
    }                                                                                              \
                                                                                                   \
    int LAP_WRAPPER(name)(pthread_rwlock_t * lock LIST more)                                       \
    {                                                                                              \
        return note_if_reading(lock, kind,                                                         \
                               LAP_LIKELY(!reading.count && !rwlock_is_taken(lock, kind))          \
                                   ? LAP_NEXT(name)(lock LIST passed)                              \
                                   : wait_in_##name(lock LIST passed, LAP_CALLER()));              \
    }

RWLOCK_WRAPPER(pthread_rwlock_rdlock, READ, (), ())
WITH(RWLOCK_WRAPPER, pthread_rwlock_timedrdlock, READ, TIMED)
WITH(RWLOCK_WRAPPER, pthread_rwlock_clockrdlock, READ, CLOCKED)
RWLOCK_WRAPPER(pthread_rwlock_wrlock, WRITE, (), ())
WITH(RWLOCK_WRAPPER, pthread_rwlock_timedwrlock, WRITE, TIMED)
WITH(RWLOCK_WRAPPER, pthread_rwlock_clockwrlock, WRITE, CLOCKED)

int LAP_WRAPPER(pthread_rwlock_tryrdlock)(pthread_rwlock_t *lock)
{
    return note_if_reading(lock, READ, LAP_NEXT(pthread_rwlock_tryrdlock)(lock));
}

int LAP_WRAPPER(pthread_rwlock_unlock)(pthread_rwlock_t *lock)
{
    for (size_t i = reading.count; i-- > 0;) {
        if (reading.locks[i] == (uintptr_t)lock) {
            reading.locks[i] = reading.locks[--reading.count];
            break;
        }
    }
    return LAP_NEXT(pthread_rwlock_unlock)(lock);
}
