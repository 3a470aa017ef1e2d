/*
 * Which thread each blocked thread is waiting for. Async-signal-safe.
 *
 * Nothing need have been recorded: a thread that sleeps in futex() has the lock's address in its
 * registers, and glibc keeps the owner in the lock. Waits with a time limit are left out, since
 * they end by themselves. The layouts are the same on all 64-bit processors, from glibc 2.25 on.
 */
#ifndef LAP_DUMP_WAITS_H
#define LAP_DUMP_WAITS_H

#include "dump/dump.h"
#include "dump/scratch.h"

enum {
    /* In a mutex's kind. */
    LAP_MUTEX_TYPE = 3,
    LAP_MUTEX_IS_ROBUST = 16,
    LAP_MUTEX_INHERITS_PRIORITY = 32,

    /* In an rwlock's first word. */
    LAP_RWLOCK_WRITE_PHASE = 1,
    LAP_RWLOCK_HAS_WRITER = 2,
    LAP_RWLOCK_READER_SHIFT = 3,

    LAP_MAX_READ_LOCKS = 8,
};

/*
 * An rwlock does not say who is reading. So under `--record locks` a thread that is about to wait
 * puts this on its stack, with the locks that it holds for reading. Unused places are zero.
 */
struct lap_read_locks {
    uint64_t mark;
    uint64_t locks[LAP_MAX_READ_LOCKS];
};

static inline uint64_t lap_read_locks_mark(uint64_t address)
{
    return address ^ UINT64_C(0x31736b636f6c6472); /* "rdlocks1" */
}

struct lap_wait {
    const char *kind; /* "mutex", "read", "write" or "join". NULL: it waits for none of these. */
    uint64_t lock;
    int32_t owner;      /* 0 if unknown. */
    bool is_deadlocked; /* From owner to owner, the waits lead back to this thread. */

    /* For waits.c. */
    size_t next, walk;
    struct lap_read_locks held;
};

/*
 * One for each of the request's threads, or NULL. A thread whose registers were only peeked at
 * counts as waiting if it has not run since, so the waits that are found all held at one moment.
 */
struct lap_wait *lap_waits_find(const struct lap_dump_request *request,
                                const struct lap_arch_info *arch, struct lap_scratch *scratch);

#endif
