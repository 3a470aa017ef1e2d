/*
 * Dumps a crash. The first thread to arrive freezes the rings, parks the others and writes; threads
 * that crash meanwhile add their cause and wait. All signals are blocked by the caller.
 */
#include "record/crash.h"
#include "arena/check.h"
#include "arena/clock.h"
#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_CRASHERS = 16,
    GRACE_US = 2000,  /* For a thread that was about to crash too. */
    SAME_CRASH_S = 5, /* Handlers that pass one crash on, or abort(), come within this. */
    NEEDED_DESCRIPTORS = 5,
    SPARE_ADDRESS_SPACE = 32 << 20,
    SAVED_STACKS = 8, /* A program that takes faults all day must not pay for each. */
};

static struct {
    char *stack;
    void *spare; /* Given back at the crash, in case it was the address space that ran out. */
    size_t spare_size;
    _Atomic int32_t dumper; /* The tid that froze the rings. */
    _Atomic uint32_t count;
    _Atomic bool ready[MAX_CRASHERS];
    struct lap_dump_cause causes[MAX_CRASHERS];
    struct lap_dump_thread threads[MAX_CRASHERS];
    const struct lap_signal *signal;
    int status;
} crash;

void lap_crash_prepare(void)
{
    struct rlimit limit;

    crash.stack = lap_map_private(LAP_DUMP_STACK);
    if (getrlimit(RLIMIT_AS, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
        return;
    crash.spare_size = LAP_MIN(limit.rlim_cur / 8, SPARE_ADDRESS_SPACE);
    crash.spare = mmap(NULL, crash.spare_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    crash.spare_size = crash.spare == MAP_FAILED ? 0 : crash.spare_size;
}

void lap_crash_wait(struct lap_session *session)
{
    int saved = errno;

    while (atomic_load(&session->frozen) && atomic_load(&crash.dumper) != lap_gettid())
        syscall(SYS_futex, &session->frozen, FUTEX_WAIT_PRIVATE, 1, NULL);
    errno = saved;
}

bool lap_crash_was_just_dumped(const struct lap_session *session)
{
    uint64_t dumped_ns = atomic_load(&session->crash_dumped_ns);

    return dumped_ns && lap_clock_ns(CLOCK_MONOTONIC) - dumped_ns < SAME_CRASH_S * LAP_NS_PER_S;
}

bool lap_crash_has_joined(int32_t tid)
{
    for (size_t i = 0; i < MAX_CRASHERS; i++)
        if (crash.ready[i] && crash.threads[i].tid == tid)
            return true;
    return false;
}

/* Sends every event to the library, which sees the freeze. A writer's next packet undoes this. */
static void divert_writers(struct lap_session *session)
{
    for (uint32_t i = 0; i < LAP_MIN(atomic_load(&session->writer_count), LAP_MAX_RINGS); i++) {
        struct lap_writer *writer = session->writers[i];

        if (writer) {
            writer->events_while_frozen = 0;
            __atomic_store_n(&writer->fast.limit, 0, __ATOMIC_RELAXED);
        }
    }
}

/* A leak of descriptors is a common way to crash. */
static void free_descriptors(void)
{
    int fds[NEEDED_DESCRIPTORS], count = 0;
    struct rlimit limit;

    while (count < NEEDED_DESCRIPTORS && (fds[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        count++;

    bool exhausted = count < NEEDED_DESCRIPTORS && errno == EMFILE;
    while (count)
        close(fds[--count]);
    if (!exhausted || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    if (limit.rlim_max - limit.rlim_cur >= NEEDED_DESCRIPTORS) {
        limit.rlim_cur += NEEDED_DESCRIPTORS;
        setrlimit(RLIMIT_NOFILE, &limit);
        return;
    }
    for (int i = 1; i <= NEEDED_DESCRIPTORS && (int)limit.rlim_cur - i > STDERR_FILENO; i++)
        close((int)limit.rlim_cur - i);
}

static void write_crash(void *argument)
{
    struct lap_session *session = argument;
    struct lap_self_dump dump;

    if (crash.spare_size)
        munmap(crash.spare, crash.spare_size);
    crash.spare_size = 0;
    free_descriptors();
    lap_self_dump_open(&dump, session, true);
    lap_crash_note(crash.signal);
    lap_proc_tasks(LAP_PROC_SELF, &dump.scratch, &dump.tasks);
    if (dump.tasks.count > 1)
        usleep(GRACE_US);
    lap_park_others(session, &dump.tasks, crash.causes[0].signal);

    dump.causes = crash.causes;
    dump.cause_threads = crash.threads;
    while (dump.cause_count < MAX_CRASHERS && crash.ready[dump.cause_count])
        dump.cause_count++;
    crash.status = lap_self_dump_write(&dump);
}

/* Always inlined: without a context, the registers are those of a frame that outlives the dump. */
__attribute__((always_inline)) static inline void join(uint32_t slot,
                                                       const struct lap_signal *signal)
{
    if (slot >= MAX_CRASHERS)
        return;
    crash.causes[slot] = lap_cause_of(signal);
    lap_thread_from_context(&crash.threads[slot], signal->context);
    if (!signal->context)
        crash.threads[slot].known = lap_native_save_registers(crash.threads[slot].registers);
    crash.ready[slot] = true;
}

int lap_crash_dump(const struct lap_signal *signal)
{
    struct lap_session *session = lap_session();
    uint32_t thawed = 0;

    /* A child of vfork() must not stop its parent's threads. */
    if (!session || session->identity.pid != getpid() || !crash.stack)
        return -ENODEV;
    if (!atomic_load(&session->frozen) && lap_crash_was_just_dumped(session))
        return crash.status;
    if (!atomic_compare_exchange_strong(&session->frozen, &thawed, 1)) {
        if (atomic_load(&crash.dumper) != lap_gettid())
            join(1 + atomic_fetch_add(&crash.count, 1), signal);
        lap_crash_wait(session);
        return crash.status;
    }
    atomic_store(&crash.dumper, lap_gettid());
    divert_writers(session);
    join(0, signal);
    crash.signal = signal;
    lap_call_on_stack(write_crash, session, crash.stack + LAP_DUMP_STACK);
    atomic_store(&session->crash_dumped_ns, lap_clock_ns(CLOCK_MONOTONIC));
    if (crash.status == 0)
        session->arena->crash_dumped = LAP_CRASH_DUMPED;
    return crash.status;
}

void lap_crash_resume(void)
{
    struct lap_session *session = lap_session_if_begun();

    if (!session || !atomic_load(&session->frozen) || atomic_load(&crash.dumper) != lap_gettid())
        return;
    lap_park_release();
    for (size_t i = 0; i < MAX_CRASHERS; i++)
        crash.ready[i] = false;
    crash.count = 0;
    crash.dumper = 0;
    atomic_store(&session->frozen, 0);
    syscall(SYS_futex, &session->frozen, FUTEX_WAKE_PRIVATE, INT_MAX);
}

int lap_recorder_crash(int number, const void *info, const void *context)
{
    LAP_CRITICAL_SECTION;
    int status = lap_crash_dump(&(struct lap_signal){number, info, context});

    lap_crash_resume();
    return status;
}

static void save_stack(void *argument)
{
    struct lap_fault *fault = argument;
    uint64_t start = fault->registers[LAP_NATIVE->sp] - LAP_RED_ZONE;
    uint64_t top = lap_recorder.identity.environment.start;
    struct lap_own_memory own;

    if (lap_own_memory_open(&own) == 0)
        fault->saved =
            (struct lap_range){start, lap_memory_read(&own.memory, start, fault->stack,
                                                      LAP_MIN(top - start, sizeof fault->stack))};
    lap_own_memory_close(&own);
}

void lap_crash_note(const struct lap_signal *signal)
{
    static _Atomic uint32_t notes;
    struct lap_session *session = lap_session_if_begun();
    struct lap_dump_thread thread;

    if (!session)
        return;

    struct lap_fault *fault = &session->arena->fault;
    fault->tid = 0;
    if (!signal)
        return;

    struct lap_dump_cause cause = lap_cause_of(signal);
    lap_thread_from_context(&thread, signal->context);
    fault->signal = cause.signal;
    fault->code = cause.code;
    fault->sender = cause.sender;
    fault->address = cause.address;
    fault->clock_ns = lap_clock_ns(CLOCK_MONOTONIC);
    fault->known = thread.known;
    memcpy(fault->registers, thread.registers, sizeof fault->registers);
    fault->saved.size = 0;
    if (thread.known && atomic_load(&notes) < SAVED_STACKS && prctl(PR_GET_DUMPABLE) == 1) {
        LAP_CRITICAL_SECTION;

        atomic_fetch_add(&notes, 1);
        lap_call_on_new_stack(save_stack, fault);
    }
    fault->check = lap_fault_check(fault);
    fault->tid = cause.tid;
}
