#include "dump/waits.h"

#include "base/macros.h"
#include "dump/proc.h"

#include <linux/futex.h>

enum {
    MOST_TIDS = 1 << 22,
    MUTEX_KINDS = 1 << 10,
    CONTENDED = 2,            /* A plain mutex's word, while anyone waits. */
    WRAPPER_REACH = 1024,     /* How far above the stack pointer a struct lap_read_locks may be. */
    LARGEST_STACK = 1U << 30, /* A thread's descriptor lies at the top of its stack. */
};

#define NOBODY SIZE_MAX

struct mutex {
    uint32_t word, count, owner, users, kind;
};

struct rwlock {
    uint32_t state, writers, phase_futex, writers_futex, padding[2], writer;
};

struct futex_call {
    uint64_t address;
    uint32_t command, value;
    bool is_private;
};

struct search {
    const struct lap_dump_request *request;
    const struct lap_arch_info *arch;
    struct lap_wait *waits;
};

static bool read_all(const struct search *search, uint64_t address, void *into, size_t size)
{
    return lap_memory_read(search->request->memory, address, into, size) == size;
}

/* It stands after the instruction; or at it, if it was interrupted and is to try again. */
static bool is_in_syscall(const struct search *search, uint64_t pc)
{
    const struct lap_arch_code *call = &search->arch->syscall;
    char code[2 * LAP_MAX_TRAP_SIZE];

    return call->size && read_all(search, pc - call->size, code, 2 * call->size) &&
           (memcmp(code, call->bytes, call->size) == 0 ||
            memcmp(code + call->size, call->bytes, call->size) == 0);
}

/* The call's number may be overwritten by now, so it is known by its arguments. */
static bool find_futex_call(const struct search *search, const struct lap_dump_thread *thread,
                            struct futex_call *out)
{
    const struct lap_arch_info *arch = search->arch;
    uint64_t arguments[4];

    for (size_t i = 0; i < LAP_COUNT(arguments); i++) {
        if (!(thread->known >> arch->syscall_arguments[i] & 1))
            return false;
        arguments[i] = thread->registers[arch->syscall_arguments[i]];
    }
    *out = (struct futex_call){arguments[0], (uint32_t)arguments[1] & FUTEX_CMD_MASK,
                               (uint32_t)arguments[2], arguments[1] & FUTEX_PRIVATE_FLAG};
    return (out->command == FUTEX_WAIT || out->command == FUTEX_WAIT_BITSET ||
            out->command == FUTEX_LOCK_PI || out->command == FUTEX_LOCK_PI2) &&
           !arguments[3] && out->address && out->address % sizeof(uint32_t) == 0 &&
           is_in_syscall(search, thread->registers[arch->pc]);
}

static bool is_mutex(const struct search *search, const struct futex_call *call,
                     struct lap_wait *wait)
{
    bool inherits = call->command == FUTEX_LOCK_PI || call->command == FUTEX_LOCK_PI2;
    struct mutex mutex;

    if (!read_all(search, call->address, &mutex, sizeof mutex) || mutex.kind >= MUTEX_KINDS ||
        !mutex.users || inherits != !!(mutex.kind & LAP_MUTEX_INHERITS_PRIORITY))
        return false;

    bool word_has_owner = inherits || (mutex.kind & LAP_MUTEX_IS_ROBUST);
    uint32_t owner = word_has_owner ? mutex.word & FUTEX_TID_MASK : mutex.owner;
    bool is_contended = word_has_owner ? mutex.word & FUTEX_WAITERS
                                       : call->command == FUTEX_WAIT && call->value == mutex.word &&
                                             (mutex.word & 3) == CONTENDED;
    if (!is_contended || !owner || owner > MOST_TIDS)
        return false;
    *wait = (struct lap_wait){"mutex", call->address, (int32_t)owner};
    return true;
}

/* `offset` is that of the word which the call would be waiting on. */
static bool is_rwlock(const struct search *search, const struct futex_call *call, size_t offset,
                      struct lap_wait *wait)
{
    const uint32_t locked = 1, used = 2; /* The bits of both futexes. */
    struct rwlock lock;

    if (call->command != FUTEX_WAIT_BITSET || (call->value & ~locked) != used ||
        (call->address - offset) % sizeof(uint64_t) ||
        !read_all(search, call->address - offset, &lock, sizeof lock) ||
        !(lock.state & LAP_RWLOCK_HAS_WRITER) || lock.padding[0] || lock.padding[1] ||
        (lock.phase_futex | lock.writers_futex) > (locked | used) ||
        !(lock.writers_futex & locked) || lock.writer > MOST_TIDS)
        return false;

    bool reads = offset == offsetof(struct rwlock, phase_futex) && (call->value & locked);
    *wait = (struct lap_wait){reads ? "read" : "write", call->address - offset,
                              lock.state & LAP_RWLOCK_WRITE_PHASE ? (int32_t)lock.writer : 0};
    return true;
}

static size_t index_of(const struct search *search, int32_t tid)
{
    for (size_t i = 0; tid && i < search->request->thread_count; i++)
        if (search->request->threads[i].tid == tid)
            return i;
    return NOBODY;
}

/* pthread_join() waits for the kernel to clear the tid in the other thread's descriptor. */
static bool is_join(const struct search *search, const struct futex_call *call,
                    struct lap_wait *wait)
{
    size_t index = call->is_private ? NOBODY : index_of(search, (int32_t)call->value);
    const struct lap_dump_thread *other = index == NOBODY ? NULL : &search->request->threads[index];
    uint32_t word;

    if (!other || !read_all(search, call->address, &word, sizeof word) || word != call->value ||
        (other->known && call->address - other->registers[search->arch->sp] > LARGEST_STACK))
        return false;
    *wait = (struct lap_wait){"join", 0, other->tid};
    return true;
}

static void find_read_locks(const struct search *search, uint64_t sp, struct lap_read_locks *out)
{
    uint64_t words[WRAPPER_REACH / sizeof(uint64_t)], start = LAP_ROUND_UP(sp, sizeof *words);
    size_t size = lap_memory_read(search->request->memory, start, words, sizeof words);

    for (size_t at = 0; at + sizeof *out <= size && !out->mark; at += sizeof *words)
        if (words[at / sizeof *words] == lap_read_locks_mark(start + at))
            memcpy(out, &words[at / sizeof *words], sizeof *out);
}

static void find_wait(const struct search *search, const struct lap_dump_thread *thread,
                      struct lap_wait *wait)
{
    struct futex_call call;

    if (find_futex_call(search, thread, &call) &&
        (is_mutex(search, &call, wait) ||
         is_rwlock(search, &call, offsetof(struct rwlock, writers_futex), wait) ||
         is_rwlock(search, &call, offsetof(struct rwlock, phase_futex), wait) ||
         is_join(search, &call, wait)))
        find_read_locks(search, thread->registers[search->arch->sp], &wait->held);
}

static bool leads_to(const struct search *search, size_t from, size_t to)
{
    for (size_t steps = search->request->thread_count; steps && from != NOBODY; steps--) {
        if (from == to)
            return true;
        from = search->waits[from].next;
    }
    return false;
}

/* Of several readers, one that waits for this thread in its turn. */
static void find_reader(const struct search *search, size_t waiter)
{
    struct lap_wait *wait = &search->waits[waiter];

    for (size_t i = 0; i < search->request->thread_count; i++) {
        for (size_t k = 0; search->waits[i].held.mark && k < LAP_MAX_READ_LOCKS; k++) {
            if (search->waits[i].held.locks[k] != wait->lock ||
                (wait->owner && !leads_to(search, i, waiter)))
                continue;
            wait->owner = search->request->threads[i].tid;
            wait->next = i;
        }
    }
}

/* Each thread waits for at most one, so a walk that meets its own track has found a cycle. */
static void mark_cycles(struct lap_wait *waits, size_t count)
{
    for (size_t start = 0; start < count; start++) {
        size_t at = start;

        for (; at != NOBODY && !waits[at].walk; at = waits[at].next)
            waits[at].walk = start + 1;
        if (at == NOBODY || waits[at].walk != start + 1)
            continue;
        for (; !waits[at].is_deadlocked; at = waits[at].next)
            waits[at].is_deadlocked = true;
    }
}

struct lap_wait *lap_waits_find(const struct lap_dump_request *request,
                                const struct lap_arch_info *arch, struct lap_scratch *scratch)
{
    size_t count = request->memory ? request->thread_count : 0;
    struct lap_wait *waits = count ? LAP_SCRATCH_NEW(scratch, struct lap_wait, count) : NULL;
    const struct search search = {request, arch, waits};

    if (!waits)
        return NULL;
    for (size_t i = 0; i < count; i++)
        find_wait(&search, &request->threads[i], &waits[i]);
    /* Only now that every lock has been read. */
    for (size_t i = 0; i < count; i++) {
        if (waits[i].kind && request->threads[i].peeked_task &&
            lap_proc_has_run(request->proc > 0 ? request->proc : LAP_PROC_SELF,
                             &request->threads[i]))
            waits[i] = (struct lap_wait){0};
        waits[i].next = index_of(&search, waits[i].owner);
    }
    for (size_t i = 0; i < count; i++)
        if (waits[i].kind && !waits[i].owner)
            find_reader(&search, i);
    mark_cycles(waits, count);
    return waits;
}
