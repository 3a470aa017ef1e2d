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
#include <sys/wait.h>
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
    lap_recorder.is_forked = true;
    /*
     * A worker may be killed before its first event, or give up the right to make an arena. Without
     * the wrappers, though, every child that went on to exec would look killed.
     */
    if (lap_recorder.wrappers)
        lap_session();
}

bool lap_process_is_vfork_child(void)
{
    pid_t owner = atomic_load(&lap_recorder.started) ? lap_recorder.wiped->pid : 0;

    return owner && owner != getpid();
}

void lap_process_note_child(int wait_status)
{
    if (atomic_load(&lap_recorder.started))
        lap_recorder.wiped->child_status =
            WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

static void dump_exit(const char *kind, int status, int error, enum lap_fate fate)
{
    struct lap_failure failure = {{kind, .code = status}, .time_ns = lap_clock_ns(CLOCK_MONOTONIC)};

    LAP_THREAD_HERE(&failure.thread, error);
    failure.cause.tid = failure.thread.tid;
    lap_crash_dump(&failure, fate);
}

/* A shell or a wrapper that passes on its child's status has not failed itself. */
static bool has_failed(int status)
{
    const struct lap_session *session = lap_session_if_begun();

    return status &&
           (status != lap_recorder.wiped->child_status || (session && session->writer_count));
}

static void judge(enum lap_ending how, int status)
{
    LAP_CRITICAL_SECTION;
    const struct lap_settings *settings = &lap_recorder.settings;
    const struct lap_failure *fault = lap_fault_being_handled();
    enum lap_fate fate = how == LAP_ENDING_NOW ? LAP_FATE_DIES : LAP_FATE_LINGERS;

    /* A handler that ends the process has given its verdict on the fault. */
    if (fault) {
        lap_crash_dump(fault, fate);
        return;
    }
    if (how == LAP_ENDING_EXEC || atomic_exchange(&lap_recorder.wiped->is_exiting, true))
        return;
    /* It may be leaving because another has been killed, and is then part of that incident. */
    if (settings->together && lap_session_if_begun())
        lap_notify_ending(lap_session_if_begun());
    /* Nothing has called abort(): Rust has unwound the main thread, and main() has returned. */
    if (status == RUST_PANIC_STATUS && lap_handler_is_installed() && lap_words_have_panic())
        dump_exit("panic", 0, critical.saved_errno, fate);
    else if ((settings->dumps_failure && has_failed(status)) ||
             (status && lap_handler_is_installed() && lap_words_were_noted()))
        dump_exit("exit", status, critical.saved_errno, fate);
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
    if (lap_process_is_vfork_child())
        return;
    if (how != LAP_ENDING_FAILED)
        judge(how, status & 0xff);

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

/*
 * When main() returns, libc calls exit() directly, and only an on_exit() function hears the status.
 * Ours runs after the destructors if a constructor has registered it, and else before them. The
 * recording ends with whichever comes last.
 */
static _Atomic int steps_to_end = 1;

static void step_to_end(void)
{
    if (atomic_fetch_sub(&steps_to_end, 1) != 1)
        return;
    lap_process_ending(LAP_ENDING_BEGUN, 0);
    lap_process_ending(LAP_ENDING_NOW, 0);
}

#ifdef __GLIBC__
static void on_exiting(int status, void *unused)
{
    (void)unused;
    lap_process_ending(LAP_ENDING_BEGUN, status);
    step_to_end();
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
    steps_to_end += on_exit(on_exiting, NULL) == 0;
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
    if (atomic_load(&lap_recorder.started))
        step_to_end();
}
