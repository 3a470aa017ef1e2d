/* How a process dumps itself: on request, or at a crash. */
#ifndef LAP_RECORD_CRASH_H
#define LAP_RECORD_CRASH_H

#include "dump/proc.h"
#include "record/recorder.h"

struct lap_signal {
    int number;
    const siginfo_t *info; /* These two may be NULL. */
    const ucontext_t *context;
};

/* context.c. Without a context, a thread's registers are those of the function that asks. */
void lap_thread_from_context(struct lap_dump_thread *thread, const ucontext_t *context);
#define LAP_THREAD_HERE(thread)                                                                    \
    (lap_thread_from_context(thread, NULL),                                                        \
     (thread)->known = lap_native_save_registers((thread)->registers))
struct lap_dump_cause lap_cause_of(const struct lap_signal *signal);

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
    uint64_t time_ns;
};

void lap_self_dump_open(struct lap_self_dump *dump, struct lap_session *session, bool crash);
int lap_self_dump_write(struct lap_self_dump *dump);
int lap_snapshot_for(struct lap_dump_cause cause);
int lap_recorder_snapshot(const char *reason);

/* park.c. Stops the other threads in a signal handler, which gives their registers. */
void lap_park_others(struct lap_session *session, lap_task_list *tasks, int fatal_signal);
void lap_park_release(void);
bool lap_crash_has_joined(int32_t tid);

/* crash.c */
void lap_crash_prepare(void);

/* Returns with the other threads still stopped: die, or call lap_crash_resume(). */
int lap_crash_dump(const struct lap_signal *signal);
void lap_crash_resume(void);
int lap_recorder_crash(int number, const void *info, const void *context);

/* Blocks while another thread dumps a crash. */
void lap_crash_wait(struct lap_session *session);
bool lap_crash_was_just_dumped(const struct lap_session *session);

/* Leaves the signal in the arena, for `lastlap recover` if there is no dump; NULL withdraws it. */
void lap_crash_note(const struct lap_signal *signal);

/* handler.c */
void lap_handler_install(void);
void lap_handler_remove(void);
bool lap_handler_is_installed(void);
bool lap_handler_is_foreign(int number, const struct sigaction *action);
void lap_handler_before_exit(void);

#endif
