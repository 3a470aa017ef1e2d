/* Attaches to a process, runs and stops all its threads together, and lets it go. */
#include "remote/live.h"

#include "os/threads.h"
#include "remote/packet.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

/* The end of a thread is caught too, or a main thread that had ended could never be stopped. */
#define OPTIONS                                                                                    \
    (PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE |    \
     PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)

/* How many events are handled before the debugger is listened to again. */
#define EVENTS_PER_CHECK 256

static long request(int what, int32_t tid, long number)
{
    return ptrace(what, tid, NULL, (void *)number);
}

static struct lap_live_thread *find_thread(const struct lap_live_target *live, int32_t tid)
{
    return lap_map_get(&live->threads, (uint64_t)tid);
}

static struct lap_live_thread *add_thread(struct lap_live_target *live, int32_t tid)
{
    LAP_AUTO_FREE struct lap_live_thread *thread = calloc(1, sizeof(*thread));
    lap_id_list *list = &live->target.threads;

    if (!thread || !LAP_VEC_RESERVE(list, list->count + 1) ||
        !lap_map_put(&live->threads, (uint64_t)tid, thread))
        return NULL;
    thread->tid = list->items[list->count++] = tid;
    return LAP_TAKE(thread);
}

static bool remove_id(lap_id_list *list, int32_t id)
{
    for (size_t i = list->count; i-- > 0;) {
        if (list->items[i] == id) {
            memmove(&list->items[i], &list->items[i + 1], (--list->count - i) * sizeof(id));
            return true;
        }
    }
    return false;
}

static void remove_thread(struct lap_live_target *live, int32_t tid)
{
    struct lap_live_thread *thread = lap_map_remove(&live->threads, (uint64_t)tid);

    if (!thread)
        return;
    live->running_count -= thread->running;
    free(thread);
    remove_id(&live->target.threads, tid);
    if (live->target.collector)
        lap_collector_thread_ended(live->target.collector, tid);
}

static void remove_all_threads(struct lap_live_target *live)
{
    const lap_id_list *list = &live->target.threads;

    while (list->count)
        remove_thread(live, list->items[list->count - 1]);
}

static void set_running(struct lap_live_target *live, struct lap_live_thread *thread, bool running)
{
    live->running_count += (size_t)running - thread->running;
    thread->running = running;
}

/* Returns the signal to end the thread's stop with. In some stops it can only be sent. */
static int take_signal(const struct lap_live_target *live, struct lap_live_thread *thread)
{
    int signal = thread->to_deliver;

    thread->to_deliver = 0;
    if (!signal || thread->takes_signal)
        return signal;
    thread->sent = signal;
    tgkill(live->target.pid, thread->tid, signal);
    return 0;
}

/* If this fails the thread has been killed, and its end will be reported. */
static void run(struct lap_live_target *live, struct lap_live_thread *thread)
{
    request(thread->stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, thread->tid,
            take_signal(live, thread));
    set_running(live, thread, true);
}

static void set_pending(struct lap_live_thread *thread, enum lap_stop_kind kind, int signal)
{
    thread->pending = (struct lap_stop){kind, thread->tid, signal};
}

static bool is_passed(const struct lap_live_target *live, int signal)
{
    return live->target.passed_signals >> (signal - 1) & 1;
}

/* True if the thread has just met one of the debugger's breakpoints; it is then put back on it. */
static bool rewind_breakpoint(struct lap_live_target *live, int32_t tid, const siginfo_t *info)
{
    struct lap_target *target = &live->target;
    uint64_t pc = 0;

    if (!target->read_register(target, tid, target->registers.pc, (uint8_t *)&pc))
        return false;
    /* A function that gdb calls returns to a breakpoint on the stack, which cannot be executed. */
    if (info->si_signo == SIGSEGV && info->si_code == SEGV_ACCERR && (uintptr_t)info->si_addr == pc)
        return lap_breakpoints_find(&live->breakpoints, pc) != NULL;
    if (info->si_signo != SIGTRAP || info->si_code != LAP_NATIVE->trap_code)
        return false;
    pc -= LAP_NATIVE->trap_advance;
    return lap_breakpoints_find(&live->breakpoints, pc) &&
           target->control->write_register(target, tid, target->registers.pc, (uint8_t *)&pc);
}

static void note_signal(struct lap_live_target *live, struct lap_live_thread *thread, int signal)
{
    siginfo_t info = {0};

    ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &info);
    /* A step over a system call ends with other codes than TRAP_TRACE, but none has a sender. */
    bool stepped = signal == SIGTRAP && thread->stepping && info.si_code != SI_KERNEL &&
                   (info.si_code > 0 || !info.si_pid);

    thread->takes_signal = true;
    if (rewind_breakpoint(live, thread->tid, &info)) {
        set_pending(thread, LAP_STOP_BREAKPOINT, 0);
    } else if (stepped) {
        set_pending(thread, LAP_STOP_STEP, 0);
    } else if (signal == thread->sent || (is_passed(live, signal) && !thread->stepping)) {
        thread->to_deliver = signal;
        thread->sent = signal == thread->sent ? 0 : thread->sent;
    } else {
        thread->held = signal;
        set_pending(thread, LAP_STOP_SIGNAL, signal);
    }
}

/* An interrupt is reported before the signals that the thread already has. */
static bool has_trap_queued(int32_t tid)
{
    siginfo_t queue[16];
    struct __ptrace_peeksiginfo_args range = {.nr = LAP_COUNT(queue)};

    for (long count; (count = ptrace(PTRACE_PEEKSIGINFO, tid, &range, queue)) > 0;) {
        for (long i = 0; i < count; i++)
            if (queue[i].si_signo == SIGTRAP && (queue[i].si_code > 0 || !queue[i].si_pid))
                return true;
        range.off += (uint64_t)count;
    }
    return false;
}

static void note_interrupt(struct lap_live_target *live, struct lap_live_thread *thread, int signal)
{
    if (has_trap_queued(thread->tid)) {
        run(live, thread);
    } else if (signal != SIGTRAP && !live->stopping) {
        /* Job control has stopped the process, and only SIGCONT should undo that. */
        request(PTRACE_LISTEN, thread->tid, 0);
        set_running(live, thread, true);
    }
}

static void release_child(struct lap_live_target *live, int32_t child, bool borrows_memory)
{
    LAP_AUTO_CLOSE int memory = lap_live_open_memory(child);

    live->borrowers += borrows_memory;
    lap_breakpoints_lift(&live->breakpoints, memory);
    request(PTRACE_DETACH, child, 0);
}

static void adopt_thread(struct lap_live_target *live, int32_t tid)
{
    struct lap_collector *collector = live->target.collector;
    struct lap_live_thread *thread = add_thread(live, tid);
    struct lap_error cause;

    if (!thread) {
        request(PTRACE_DETACH, tid, 0);
    } else if (collector && lap_collector_thread_began(collector, tid, &cause) < 0) {
        set_pending(thread, LAP_STOP_UNTRACED, 0);
        snprintf(thread->pending.description, sizeof(thread->pending.description), "%s",
                 cause.message);
        live->news = true;
    } else if (live->all_run && !live->stopping) {
        run(live, thread);
    }
}

static void note_birth(struct lap_live_target *live, int32_t parent, int event)
{
    unsigned long message = 0;
    int status = PTRACE_EVENT_STOP << 16;

    if (ptrace(PTRACE_GETEVENTMSG, parent, NULL, &message) < 0)
        return;

    int32_t child = (int32_t)message;

    if (!remove_id(&live->newborn, child) && waitpid(child, &status, __WALL) < 0)
        return;
    if (status >> 16 != PTRACE_EVENT_STOP)
        request(PTRACE_CONT, child, 0); /* It was killed before it began. */
    else if (tgkill(live->target.pid, child, 0) == 0 || errno == EPERM)
        adopt_thread(live, child);
    else
        release_child(live, child, event == PTRACE_EVENT_VFORK);
}

/* Whichever thread called exec is now the only one, and has the main thread's id. */
static void note_exec(struct lap_live_target *live)
{
    struct lap_collector *collector = live->target.collector;
    int32_t pid = live->target.pid;

    remove_all_threads(live);
    live->breakpoints.count = live->borrowers = 0;
    lap_live_load_image(live, pid, NULL);
    if (collector)
        lap_collector_thread_began(collector, pid, NULL);

    struct lap_live_thread *thread = add_thread(live, pid);

    if (thread)
        set_pending(thread, LAP_STOP_EXEC, 0);
    else
        request(PTRACE_DETACH, pid, 0);
    live->news = true;
}

static void note_stop(struct lap_live_target *live, struct lap_live_thread *thread, int status)
{
    int event = status >> 16;

    set_running(live, thread, false);
    thread->takes_signal = false;
    if (event == 0)
        note_signal(live, thread, WSTOPSIG(status));
    else if (event == PTRACE_EVENT_STOP)
        note_interrupt(live, thread, WSTOPSIG(status));
    else if (event != PTRACE_EVENT_VFORK_DONE)
        note_birth(live, thread->tid, event);
    else if (live->borrowers && --live->borrowers == 0)
        lap_breakpoints_plant(&live->breakpoints, live->memory);

    if (thread->pending.kind != LAP_STOP_NONE) {
        live->news = true;
    } else if (!live->stopping && !live->news && !thread->running) {
        run(live, thread);
    } else if (!thread->running && event && event != PTRACE_EVENT_STOP) {
        /* Inside a system call its registers are not yet the program's: stop it on its way out. */
        request(PTRACE_INTERRUPT, thread->tid, 0);
        run(live, thread);
    }
}

/* Handles one event. False if there is none. */
static bool take_event(struct lap_live_target *live, int wait_options)
{
    int status;
    pid_t tid = waitpid(-1, &status, __WALL | wait_options);
    struct lap_live_thread *thread = tid > 0 ? find_thread(live, tid) : NULL;

    if (tid <= 0) {
        live->ended |= tid < 0 && errno == ECHILD;
    } else if (!WIFSTOPPED(status)) {
        live->last_status = status;
        live->ended |= tid == live->target.pid;
        remove_thread(live, tid);
    } else if (status >> 16 == PTRACE_EVENT_EXIT) {
        remove_thread(live, tid);
        request(PTRACE_CONT, tid, 0);
    } else if (status >> 16 == PTRACE_EVENT_EXEC) {
        note_exec(live);
    } else if (thread) {
        note_stop(live, thread, status);
    } else if (!LAP_VEC_PUSH(&live->newborn, tid)) {
        request(PTRACE_DETACH, tid, 0);
    }
    return tid > 0;
}

static void wait_until_stopped(struct lap_live_target *live)
{
    while (!live->ended && (live->running_count || !live->target.threads.count))
        take_event(live, 0);
}

/*
 * The single-step flag outlasts the step, and would kill a process whose tracer had died. Only a
 * plain resume clears it; the interrupt stops the thread again before its next instruction.
 */
static void clear_step_flags(struct lap_live_target *live)
{
    LAP_MAP_FOR (slot, &live->threads) {
        struct lap_live_thread *thread = slot->value;
        bool stepped = thread->stepping;

        thread->stepping = false;
        if (stepped && !thread->held && !thread->to_deliver) {
            request(PTRACE_INTERRUPT, thread->tid, 0);
            run(live, thread);
        }
    }
    wait_until_stopped(live);
}

static void stop_threads(struct lap_live_target *live)
{
    live->stopping = true;
    LAP_MAP_FOR (slot, &live->threads)
        if (((struct lap_live_thread *)slot->value)->running)
            request(PTRACE_INTERRUPT, (int32_t)slot->key, 0);
    wait_until_stopped(live);
    clear_step_flags(live);
    lap_breakpoints_lift(&live->breakpoints, live->memory);
    if (live->target.collector)
        lap_collector_pause(live->target.collector, true);
    live->target.running = live->stopping = live->news = false;
}

/*
 * Makes one thread's news the target's. Others that are at a breakpoint will meet it again, and a
 * debugger starts a step afresh after any stop, so those are forgotten; the rest wait their turn.
 */
static void report(struct lap_live_target *live, enum lap_stop_kind otherwise)
{
    struct lap_target *target = &live->target;
    int status = live->last_status;
    struct lap_live_thread *chosen = NULL;

    if (live->ended) {
        remove_all_threads(live);
        target->stop = WIFEXITED(status)
                           ? (struct lap_stop){LAP_STOP_EXITED, target->pid, WEXITSTATUS(status)}
                           : (struct lap_stop){LAP_STOP_KILLED, target->pid, WTERMSIG(status)};
        return;
    }

    /* Starting after the thread that was reported last keeps a busy one from hiding the others. */
    size_t count = target->threads.count, first = 0;

    while (first < count && target->threads.items[first++] != target->stop.tid)
        continue;
    target->stop = (struct lap_stop){otherwise, target->threads.items[0]};
    for (size_t i = 0; i < count; i++) {
        struct lap_live_thread *thread =
            find_thread(live, target->threads.items[(first + i) % count]);
        enum lap_stop_kind kind = thread->pending.kind;

        if (kind != LAP_STOP_NONE && !chosen) {
            chosen = thread;
            target->stop = thread->pending;
        }
        if (thread == chosen || kind == LAP_STOP_BREAKPOINT || kind == LAP_STOP_STEP)
            thread->pending.kind = LAP_STOP_NONE;
    }
}

/* Returns how many threads were new, or a lap_status. */
static int seize_threads(struct lap_live_target *live, struct lap_error *err)
{
    lap_id_list threads = {0};
    int status = lap_threads_list(live->target.pid, &threads, err);

    for (size_t i = 0; status >= 0 && i < threads.count; i++) {
        int32_t tid = threads.items[i];

        /* It fails for a thread that is ending, and for one that a seized thread has started. */
        if (find_thread(live, tid) || request(PTRACE_SEIZE, tid, OPTIONS) < 0)
            continue;

        struct lap_live_thread *thread = add_thread(live, tid);

        if (thread)
            set_running(live, thread, true);
        status = thread ? status + 1 : lap_fail_memory(err);
    }
    LAP_VEC_FREE(&threads);
    return status;
}

int lap_live_attach(struct lap_target *target, struct lap_error *err)
{
    struct lap_live_target *live = lap_live_of(target);
    int status;

    if (faccessat(live->folder, "status", F_OK, 0) < 0)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "process %d has ended", target->pid);
    do
        status = seize_threads(live, err);
    while (status > 0);
    if (!target->threads.count)
        return lap_fail_errno(err, NULL, "cannot attach to process %d", target->pid);
    stop_threads(live);
    report(live, LAP_STOP_ATTACHED);
    /* It may have called exec while the server waited for a debugger. */
    return status < 0 || live->ended ? status : lap_live_load_image(live, target->stop.tid, err);
}

static const struct lap_action *action_for(int32_t tid, const struct lap_action *actions,
                                           size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (actions[i].tid == tid || actions[i].tid == LAP_ALL_THREADS)
            return &actions[i];
    return NULL;
}

void lap_live_resume(struct lap_target *target, const struct lap_action *actions, size_t count)
{
    struct lap_live_target *live = lap_live_of(target);

    live->all_run = true;
    LAP_MAP_FOR (slot, &live->threads) {
        struct lap_live_thread *thread = slot->value;
        const struct lap_action *action = action_for(thread->tid, actions, count);

        if (!action) {
            live->all_run = false;
        } else if (thread->pending.kind != LAP_STOP_NONE) {
            target->stop = thread->pending;
            live->news = true;
        } else {
            thread->held = 0;
            thread->to_deliver = action->signal ? action->signal : thread->to_deliver;
        }
    }
    if (live->news) {
        find_thread(live, target->stop.tid)->pending.kind = LAP_STOP_NONE;
        live->news = false;
        return;
    }

    if (!live->borrowers)
        lap_breakpoints_plant(&live->breakpoints, live->memory);
    if (target->collector)
        lap_collector_resume(target->collector);
    target->running = true;
    LAP_VEC_FOR (tid, &target->threads) {
        const struct lap_action *action = action_for(*tid, actions, count);

        if (action) {
            find_thread(live, *tid)->stepping = action->step;
            run(live, find_thread(live, *tid));
        }
    }
}

void lap_live_check(struct lap_target *target)
{
    struct lap_live_target *live = lap_live_of(target);
    int budget = EVENTS_PER_CHECK;

    while (!live->news && !live->ended && --budget && take_event(live, WNOHANG))
        continue;
    /* The last may mean that the only threads which were let run have ended. */
    if (live->news || live->ended || (!live->running_count && target->threads.count))
        lap_live_interrupt(target);
    else if (!budget)
        raise(SIGCHLD);
}

void lap_live_interrupt(struct lap_target *target)
{
    stop_threads(lap_live_of(target));
    report(lap_live_of(target), LAP_STOP_INTERRUPTED);
}

void lap_live_kill(struct lap_target *target)
{
    struct lap_live_target *live = lap_live_of(target);

    if (live->ended || kill(target->pid, SIGKILL) < 0)
        return;
    while (!live->ended)
        take_event(live, 0);
    report(live, LAP_STOP_KILLED);
}

void lap_live_detach(struct lap_target *target)
{
    struct lap_live_target *live = lap_live_of(target);

    if (target->running || live->running_count)
        stop_threads(live);
    if (target->collector)
        lap_collector_stop(target->collector);
    LAP_MAP_FOR (slot, &live->threads) {
        struct lap_live_thread *thread = slot->value;

        /* The process would have had the signal without a debugger; a trap was meant for one. */
        if (thread->held && thread->held != SIGTRAP)
            thread->to_deliver = thread->held;
        request(PTRACE_DETACH, thread->tid, take_signal(live, thread));
    }
    remove_all_threads(live);
}
