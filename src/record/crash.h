/* How a process dumps itself: on request, or at a crash. crash/signals.h has the overview. */
#ifndef LAP_RECORD_CRASH_H
#define LAP_RECORD_CRASH_H

#include "dump/failure.h"
#include "dump/proc.h"
#include "record/hooks.h"
#include "record/recorder.h"

/* context.c. Without a context, a thread's registers are those of the function that asks. */
void lap_thread_from_context(struct lap_dump_thread *thread, const ucontext_t *context, int error);
#define LAP_THREAD_HERE(thread, error)                                                             \
    (lap_thread_from_context(thread, NULL, error),                                                 \
     (thread)->known = lap_native_save_registers((thread)->registers))

/* `info` and `context` may be NULL. */
void lap_failure_of_signal(struct lap_failure *out, int number, const siginfo_t *info,
                           const ucontext_t *context, int error);

/* Calls work(argument) on another stack: the thread's own may be tiny, or have overflowed. */
enum {
    LAP_DUMP_STACK = 256 << 10
};
bool lap_call_on_new_stack(void (*work)(void *), void *argument);

/* snapshot.c */
struct lap_self_dump {
    struct lap_session *session;
    bool crash;
    struct lap_scratch scratch;
    lap_task_list tasks; /* Those with no registers are looked up in /proc. */
    const struct lap_dump_cause *causes;
    const struct lap_dump_thread *cause_threads;
    size_t cause_count;
    uint64_t time_ns; /* Of the cause. */
    bool is_late;     /* The program's handler has run since, and perhaps recorded events. */
    struct lap_range reserve;
};

/* False if the supervisor says that there is no need for it. */
bool lap_self_dump_open(struct lap_self_dump *dump, struct lap_session *session,
                        enum lap_dump_occasion occasion);
int lap_self_dump_write(struct lap_self_dump *dump);
int lap_snapshot_for(struct lap_dump_cause cause);
int lap_recorder_snapshot(const char *reason);
int lap_recorder_panic(const char *message);

/* crash/crash.c */
enum lap_fate {
    LAP_FATE_DIES,    /* The other threads stay stopped. */
    LAP_FATE_LINGERS, /* More of the program is to run, so no thread's system call is interrupted.
                       */
};

/* Once for each crash, however often it is called. Signals must be blocked. Returns 0 or -errno. */
int lap_crash_dump(const struct lap_failure *failure, enum lap_fate fate);
int lap_recorder_crash(int number, const void *info, const void *context);

/* Blocks while another thread dumps a crash. */
void lap_crash_wait(struct lap_session *session);
bool lap_crash_was_just_dumped(const struct lap_session *session);
bool lap_crash_has_joined(int32_t tid);

/* crash/park.c. Stops the other threads in a signal handler, which gives their registers. */
void lap_park_begin(struct lap_session *session, int fatal_signal); /* Sets the deadline. */
void lap_park_others(lap_task_list *tasks, enum lap_fate fate);
void lap_park_end(void);

/* crash/reserve.c */
void lap_reserve_prepare(void);
void *lap_reserve_stack_end(void); /* Of LAP_DUMP_STACK bytes, or NULL. */
struct lap_range lap_reserve_open_memory(void);
void lap_reserve_close_memory(void);
void lap_reserve_descriptors(void); /* Frees a few for this thread, if they have run out. */
bool lap_reserve_root_has_changed(void);

/* A folder for one dump is made while the process still may, and is removed if it is not used. */
void lap_reserve_folder(uid_t user);
int lap_reserve_claim_folder(void);                       /* Its descriptor, or -1. */
void lap_reserve_publish(struct lap_dump_result *result); /* Of a dump that was written into it. */
void lap_reserve_end(void);

/* crash/handler.c. `shown`: the program itself has asked for it, and so expects to find it. */
void lap_handler_install(bool shown);
void lap_handler_remove(void);
bool lap_handler_is_installed(void);

/* Whether this action, as sigaction() gives it, runs a handler of the program. */
bool lap_handler_is_foreign(int number, const struct sigaction *action);

/* crash/fault.c. Forgets a fault whose handler this thread turns out to have left. */
void lap_fault_review(void);

/* ending.c */
void lap_process_prepare(void);
void lap_process_note_child(int wait_status);
bool lap_process_is_vfork_child(void); /* Which runs in its parent's memory. */
void lap_process_ending(enum lap_ending how, int status);

/* notify.c. Has the supervisor dump a crash, and waits for it. Returns 0 or -errno. */
int lap_notify_handover(const struct lap_session *session, const struct lap_dump_request *request);
bool lap_notify_dumping(const struct lap_session *session, enum lap_dump_occasion occasion);
void lap_notify_dumped(const struct lap_session *session, bool crash, const char *path);
void lap_notify_ending(const struct lap_session *session);
void lap_notify_reaped(pid_t child, int wait_status);

#endif
