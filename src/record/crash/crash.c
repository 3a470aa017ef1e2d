/*
 * Dumps a crash. The first thread to arrive freezes the rings, parks the others and writes; threads
 * that crash meanwhile add their cause and wait. All signals are blocked by the caller.
 */
#include "arena/clock.h"
#include "base/macros.h"
#include "record/crash/signals.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_CRASHERS = 16,
    GRACE_US = 2000,  /* For a thread that was about to crash too. */
    SAME_CRASH_S = 5, /* Handlers that pass one crash on, or abort(), come within this. */
    OWN_SCRATCH = 4,  /* The part of the reserve that is for our lists; the rest is the writer's. */
};

static struct {
    _Atomic int32_t dumper; /* The tid that froze the rings. */
    _Atomic uint32_t count;
    _Atomic bool ready[MAX_CRASHERS];
    struct lap_dump_cause causes[MAX_CRASHERS];
    struct lap_dump_thread threads[MAX_CRASHERS];
    struct lap_words words;
    const struct lap_failure *failure;
    enum lap_fate fate;
    int status;
} crash;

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

static uint32_t writer_count(const struct lap_session *session)
{
    uint32_t count = atomic_load(&session->writer_count);

    return LAP_MIN(count, LAP_MAX_RINGS);
}

/* Sends every event to the library, which sees the freeze. A writer's next packet undoes this. */
static void divert_writers(struct lap_session *session)
{
    for (uint32_t i = 0; i < writer_count(session); i++) {
        struct lap_writer *writer = session->writers[i];

        if (writer) {
            writer->events_while_frozen = 0;
            __atomic_store_n(&writer->fast.limit, 0, __ATOMIC_RELAXED);
        }
    }
}

/* Inside a chroot there may be no /proc, and the threads that have traced are all that we know. */
static void list_writers(struct lap_self_dump *dump)
{
    const struct lap_session *session = dump->session;

    for (uint32_t i = 0; i < writer_count(session); i++) {
        const struct lap_writer *writer = session->writers[i];
        int32_t tid = writer ? writer->tid : 0;
        bool is_new = tid && syscall(SYS_tgkill, getpid(), tid, 0) == 0;

        for (size_t k = 0; dump->tasks.items && k < dump->tasks.count; k++)
            is_new &= dump->tasks.items[k].id != tid;

        struct lap_proc_task *task = is_new ? LAP_LIST_ADD(&dump->scratch, &dump->tasks) : NULL;
        if (task)
            *task = (struct lap_proc_task){.id = tid, .thread.tid = tid};
    }
}

static void add_last_words(struct lap_dump_cause *cause)
{
    struct lap_words *words = &crash.words;

    if ((cause->signal && cause->signal != SIGABRT) || cause->tid != lap_gettid() ||
        (cause->signal && cause->sender != getpid()))
        return;
    lap_words_gather(words);
    cause->message = words->message;
    cause->message_address = words->address;
    cause->exception_type = words->exception_type;
    cause->thrown_at = words->thrown_at;
    cause->thrown_count = words->thrown_count;
}

static void write_crash(void *argument)
{
    struct lap_session *session = argument;
    bool is_exit = strcmp(crash.failure->cause.kind, "exit") == 0;
    struct lap_self_dump dump;

    /* First of all, in case the process is killed before the dump is done. */
    lap_fault_note_fatal(crash.failure);
    lap_park_begin(session, crash.causes[0].signal ? crash.causes[0].signal : SIGABRT);
    lap_footprint_lift_limits();
    lap_reserve_descriptors();
    crash.status = 0;
    if (!lap_self_dump_open(&dump, session, is_exit ? LAP_OCCASION_FAILURE : LAP_OCCASION_CRASH))
        return;
    dump.is_late = crash.failure->is_past;
    dump.time_ns = crash.failure->time_ns;
    dump.reserve = dump.scratch.reserve = lap_reserve_open_memory();
    dump.scratch.reserve.size /= OWN_SCRATCH;
    dump.reserve.start += dump.scratch.reserve.size;
    dump.reserve.size -= dump.scratch.reserve.size;
    add_last_words(&crash.causes[0]);

    lap_proc_tasks(LAP_PROC_SELF, &dump.scratch, &dump.tasks);
    if (!dump.tasks.count)
        list_writers(&dump);
    if (dump.tasks.count > 1)
        usleep(GRACE_US);
    lap_park_others(&dump.tasks, crash.fate);
    /* Another thread may have taken the last of them meanwhile. */
    lap_reserve_descriptors();

    dump.causes = crash.causes;
    dump.cause_threads = crash.threads;
    while (dump.cause_count < MAX_CRASHERS && crash.ready[dump.cause_count])
        dump.cause_count++;
    crash.status = lap_self_dump_write(&dump);
}

static void join(uint32_t slot, const struct lap_failure *failure)
{
    if (slot >= MAX_CRASHERS)
        return;
    crash.causes[slot] = failure->cause;
    crash.threads[slot] = failure->thread;
    crash.ready[slot] = true;
}

static void resume(struct lap_session *session)
{
    lap_park_end();
    lap_reserve_close_memory();
    for (size_t i = 0; i < MAX_CRASHERS; i++)
        crash.ready[i] = false;
    crash.count = 0;
    crash.dumper = 0;
    atomic_store(&session->frozen, 0);
    syscall(SYS_futex, &session->frozen, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void begin_session(void *unused)
{
    (void)unused;
    lap_session();
}

int lap_crash_dump(const struct lap_failure *failure, enum lap_fate fate)
{
    uint32_t thawed = 0;

    if (lap_process_is_vfork_child())
        return -ENODEV;
    if (!lap_session_if_begun() && !lap_call_on_new_stack(begin_session, NULL))
        lap_session();

    struct lap_session *session = lap_session_if_begun();
    if (!session || session->identity.pid != getpid() || !lap_reserve_stack_end())
        return -ENODEV;
    if (!atomic_load(&session->frozen) && lap_crash_was_just_dumped(session))
        return crash.status;
    if (!atomic_compare_exchange_strong(&session->frozen, &thawed, 1)) {
        /* One fault comes here twice if its handler sends the signal to another thread. */
        while (!crash.ready[0] && atomic_load(&session->frozen))
            sched_yield();
        if (atomic_load(&crash.dumper) != lap_gettid() && !lap_crash_has_joined(failure->cause.tid))
            join(1 + atomic_fetch_add(&crash.count, 1), failure);
        lap_crash_wait(session);
        return crash.status;
    }

    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    atomic_store(&crash.dumper, lap_gettid());
    divert_writers(session);
    join(0, failure);
    crash.failure = failure;
    crash.fate = fate;
    lap_call_on_stack(write_crash, session, lap_reserve_stack_end());
    atomic_store(&session->crash_dumped_ns, lap_clock_ns(CLOCK_MONOTONIC));
    if (crash.status == 0)
        session->arena->crash_dumped = LAP_CRASH_DUMPED;
    if (fate == LAP_FATE_LINGERS) {
        resume(session);
        pthread_setcancelstate(cancel_state, NULL);
    }
    return crash.status;
}

int lap_recorder_crash(int number, const void *info, const void *context)
{
    LAP_CRITICAL_SECTION;
    struct lap_failure failure;

    lap_failure_of_signal(&failure, number, info, context, critical.saved_errno);
    if (!context)
        failure.thread.known = lap_native_save_registers(failure.thread.registers);
    return lap_crash_dump(&failure, LAP_FATE_LINGERS);
}
