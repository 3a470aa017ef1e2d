/*
 * The beginning of a forked child, and each orderly end of a process. An arena that is left behind
 * unmarked says that its process was killed.
 */
#include "arena/clock.h"
#include "record/copies.h"
#include "record/crash/signals.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RUST_PANIC_STATUS = 101
};

static void begin_child(void)
{
    /* For kernels before 4.14, and emulators, which ignore MADV_WIPEONFORK. */
    memset(lap_recorder.wiped, 0, sizeof *lap_recorder.wiped);
    lap_writer_wipe_own();
    lap_actions_forked();
    lap_fault_forked();
    /*
     * A worker may be killed before its first event, or give up the right to make an arena. Without
     * the wrappers, though, every child that went on to exec would look killed.
     */
    if (lap_recorder.wrappers)
        lap_session();
}

/* Nothing has called abort(): Rust has unwound the main thread, and main() has returned. */
static void dump_panic(void)
{
    struct lap_failure failure = {{.kind = "panic"}, .time_ns = lap_clock_ns(CLOCK_MONOTONIC)};

    LAP_THREAD_HERE(&failure.thread, errno);
    failure.cause.tid = failure.thread.tid;
    lap_crash_dump(&failure, LAP_FATE_LINGERS);
}

/* A handler that ends the process has given its verdict on the fault. */
static void judge(enum lap_ending how, int status)
{
    LAP_CRITICAL_SECTION;
    const struct lap_failure *fault = lap_fault_being_handled();

    if (fault)
        lap_crash_dump(fault, how == LAP_ENDING_NOW ? LAP_FATE_DIES : LAP_FATE_LINGERS);
    else if (status == RUST_PANIC_STATUS && lap_handler_is_installed() && lap_words_have_panic())
        dump_panic();
}

void lap_process_ending(enum lap_ending how, int status)
{
    int error = errno;

    if (!atomic_load(&lap_recorder.started)) {
        /* The recorder may be a copy of the first release, which is linked into the program. */
        if (lap_first_copy && lap_first_copy != &lap_this_copy && how != LAP_ENDING_BEGUN)
            lap_first_copy->leaving(how != LAP_ENDING_FAILED);
        return;
    }
    if (how != LAP_ENDING_FAILED)
        judge(how, status);

    /* A child of vfork() shares this memory, but the arena is not its own. */
    struct lap_session *session = lap_session_if_begun();
    if (session && session->identity.pid == getpid()) {
        lap_crash_wait(session);
        if (how == LAP_ENDING_EXEC)
            lap_late_finish(session);
        /* Unless the dump of its crash has failed, in which case the arena is all that is left. */
        bool is_needed = session->crash_dumped_ns && !session->arena->crash_dumped;

        if (how == LAP_ENDING_NOW && !is_needed)
            lap_session_end(session);
        else if (how != LAP_ENDING_BEGUN && !is_needed)
            session->arena->crash_dumped = how == LAP_ENDING_EXEC ? LAP_CRASH_DUMPED : 0;
    }
    if (how == LAP_ENDING_NOW)
        lap_reserve_end();
    errno = error;
}

void lap_recorder_leaving(bool leaving)
{
    lap_process_ending(leaving ? LAP_ENDING_EXEC : LAP_ENDING_FAILED, 0);
}

#ifdef __GLIBC__
/* When main() returns, libc calls exit() directly. */
static void on_exiting(int status, void *unused)
{
    (void)unused;
    lap_process_ending(LAP_ENDING_BEGUN, status);
}
#endif

static void on_sanitizer_death(void)
{
    lap_process_ending(LAP_ENDING_BEGUN, 0);
}

/* A sanitizer exits by a bare system call. It has one callback, which the program may yet take. */
static void ask_sanitizer(void)
{
    void (*set_callback)(void (*)(void)) =
        (void (*)(void (*)(void)))dlsym(RTLD_DEFAULT, "__sanitizer_set_death_callback");

    if (set_callback)
        set_callback(on_sanitizer_death);
    else
        dlerror();
}

void lap_process_prepare(void)
{
    if (lap_recorder.wrappers == LAP_WRAPPERS_PRELOADED)
        ask_sanitizer();
    lap_actions_forked();
    pthread_atfork(NULL, NULL, begin_child);
#ifdef __GLIBC__
    on_exit(on_exiting, NULL);
#endif
    lap_signal_stacks_prepare();
    lap_words_prepare();
    if (lap_rebind(lap_recorder.wrappers == LAP_WRAPPERS_PRELOADED) && !lap_recorder.wrappers)
        lap_recorder.wrappers = LAP_WRAPPERS_REBOUND;
    lap_reserve_prepare();
}

/* Last of all, so that other destructors are still recorded. */
__attribute__((destructor(101))) static void end_of_process(void)
{
    if (!atomic_load(&lap_recorder.started))
        return;
    lap_process_ending(LAP_ENDING_BEGUN, 0);
    lap_process_ending(LAP_ENDING_NOW, 0);
}
