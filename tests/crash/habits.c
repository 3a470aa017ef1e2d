/*
 * Scenarios for test_habits.py: things that programs do with signals, threads and children. Each
 * prints what it sees, which must be the same with lastlap as without. None may print an address, a
 * pid or anything else that the scheduler decides.
 */
#include "../record/scenario.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <fenv.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <ucontext.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static char *volatile guarded;
static sigjmp_buf recovery;

static void begin(void)
{
    start();
    LAP_TRACE("habit");
}

static void show(const char *what, long value)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler): these signals interrupt nothing of libc's. */
    dprintf(STDOUT_FILENO, "%s %lx\n", what, value);
}

static long bits_of(const sigset_t *set)
{
    long bits = 0;

    for (int number = 1; number < 32; number++)
        bits |= (long)(sigismember(set, number) == 1) << number;
    return bits;
}

static void show_mask(const char *where)
{
    sigset_t mask;

    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    show(where, bits_of(&mask));
}

static void change_mask(int how, int number)
{
    sigset_t set;

    if (number)
        sigemptyset(&set), sigaddset(&set, number);
    else
        sigfillset(&set);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
}

static void touch_guarded(void)
{
    guarded = guarded ? guarded : map_pages(1);
    mprotect(guarded, 4096, PROT_NONE);
    *(volatile char *)guarded = 1;
}

static void mend(int number, siginfo_t *info, void *context)
{
    (void)context;
    show("signal", number);
    show("code", info->si_code);
    show("at the page", info->si_addr == guarded);
    mprotect(guarded, 4096, PROT_READ | PROT_WRITE);
}

static void look_and_mend(int number, siginfo_t *info, void *context)
{
    show_mask("in the handler");
    mend(number, info, context);
}

static void plain_handler(int number)
{
    show("handled", number);
}

static void show_action(int number)
{
    struct sigaction action;

    CHECK(sigaction(number, NULL, &action) == 0);
    show("handler", action.sa_handler == SIG_DFL         ? 0
                    : action.sa_handler == SIG_IGN       ? 1
                    : action.sa_handler == plain_handler ? 2
                    : action.sa_sigaction == mend        ? 3
                                                         : 4);
    show("flags", action.sa_flags);
    show("mask", bits_of(&action.sa_mask));
}

SCENARIO(reads_its_actions)
{
    static const int numbers[] = {SIGSEGV, SIGABRT, SIGSYS, SIGUSR1};
    struct sigaction full = {.sa_sigaction = mend, .sa_flags = SA_SIGINFO | SA_ONSTACK};

    sigfillset(&full.sa_mask);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        int number = numbers[i];

        show_action(number);
        show("was default", signal(number, plain_handler) == SIG_DFL);
        show_action(number);
        CHECK(sigaction(number, &full, NULL) == 0);
        show_action(number);
        siginterrupt(number, number == SIGUSR1 ? 0 : 1);
        show_action(number);
        show("was ours", (void *)sysv_signal(number, plain_handler) == (void *)mend);
        raise(number);
        show_action(number);
        sigignore(number);
        raise(number);
        show_action(number);
    }
    show("refused", sigaction(SIGKILL, &full, NULL) ? errno : 0);
    show("refused", sigaction(99, NULL, &full) ? errno : 0);
}

static void *show_and_unblock(void *unused)
{
    LAP_TRACE("thread");
    show_mask("inherited");
    change_mask(SIG_UNBLOCK, SIGSEGV);
    show_mask("unblocked");
    touch_guarded();
    return unused;
}

SCENARIO(blocks_everything)
{
    sigset_t before;

    handle(SIGSEGV, mend, 0, NULL);
    begin();
    pthread_sigmask(SIG_BLOCK, NULL, &before);
    change_mask(SIG_BLOCK, 0);
    show_mask("all");
    pthread_join(spawn(show_and_unblock, 0), NULL);
    show_mask("still");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    show_mask("restored");
    touch_guarded();
    show("bad call", pthread_sigmask(77, &before, NULL));
}

/* The kernel does not call a handler for a fault that is blocked. */
SCENARIO(faults_while_blocking)
{
    handle(SIGSEGV, mend, 0, NULL);
    begin();
    change_mask(SIG_BLOCK, is(argument, "all") ? 0 : SIGSEGV);
    show_mask("blocked");
    touch_guarded();
}

SCENARIO(is_sent_what_it_blocks)
{
    sigset_t set;
    siginfo_t info;

    handle(SIGBUS, look_and_mend, 0, NULL);
    begin();
    change_mask(SIG_BLOCK, 0);
    kill(getpid(), SIGSEGV);
    raise(SIGBUS);
    sigpending(&set);
    show("pending", bits_of(&set));
    sigdelset(&set, SIGBUS);
    show("waited for", sigwaitinfo(&set, &info));
    show("from itself", info.si_pid == getpid() && info.si_code == SI_USER);
    guarded = map_pages(1);
    change_mask(SIG_UNBLOCK, SIGBUS);
    show_mask("afterwards");
}

SCENARIO(looks_at_the_handlers_mask)
{
    static const int flags[] = {0, SA_NODEFER, SA_RESETHAND};
    struct sigaction action = {.sa_sigaction = look_and_mend};

    for (int i = 0; i < 6; i++) {
        action.sa_flags = SA_SIGINFO | flags[i % 3];
        if (i == 3)
            sigfillset(&action.sa_mask);
        sigaction(SIGSEGV, &action, NULL);
        sigaction(SIGUSR1, &action, NULL);
        touch_guarded();
        raise(SIGUSR1);
        show_mask("after");
    }
}

static void jump_out(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    siglongjmp(recovery, 1);
}

static void *probe_often(void *blocks_others)
{
    static volatile int round;

    if (blocks_others) {
        sigset_t others;

        sigfillset(&others);
        sigdelset(&others, SIGSEGV);
        pthread_sigmask(SIG_SETMASK, &others, NULL);
    }
    for (round = 0; round < 3; round++) {
        if (!sigsetjmp(recovery, 1))
            touch_guarded();
        show_mask("jumped");
    }
    return NULL;
}

SCENARIO(jumps_out_of_its_handler)
{
    handle(SIGSEGV, jump_out, 0, NULL);
    begin();
    probe_often(NULL);
    pthread_join(spawn(probe_often, 1), NULL);

    /* A jump that does not restore the mask leaves the signal blocked, so the next fault kills. */
    if (!sigsetjmp(recovery, 0))
        touch_guarded();
    show_mask("not restored");
    touch_guarded();
}

static char *own_stack;
static size_t own_stack_size;

static void interrupt_handler(int number, siginfo_t *info, void *context)
{
    volatile char used[2048] = {0};

    (void)number, (void)info, (void)context, (void)used;
}

__attribute__((noinline)) static void use_a_megabyte(void)
{
    volatile char large[1 << 20];

    for (size_t i = sizeof large; i > 0; i -= 1024)
        large[i - 1] = 0;
}

static void say_where(int number, siginfo_t *info, void *context)
{
    char here;
    bool on_own = (size_t)(&here - own_stack) < own_stack_size;

    say(on_own ? "on its signal stack\n" : "on the thread's stack\n");
    if (!on_own)
        use_a_megabyte();
    /* Another signal's frame must not land on this one's. */
    raise(SIGUSR1);
    say(number == SIGSEGV && info->si_addr == guarded && context ? "whole\n" : "overwritten\n");
    mprotect(guarded, 4096, PROT_READ | PROT_WRITE);
}

SCENARIO(chooses_a_stack)
{
    own_stack_size = is(argument, "none") ? 0 : (size_t)sysconf(_SC_MINSIGSTKSZ) * 2 + (24 << 10);
    own_stack = map_pages(own_stack_size / 4096 + 1);
    if (own_stack_size)
        CHECK(sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = own_stack_size}, NULL) == 0);
    handle(SIGSEGV, say_where, is(argument, "unused") ? 0 : SA_ONSTACK, NULL);
    handle(SIGUSR1, interrupt_handler, SA_ONSTACK, NULL);
    begin();
    touch_guarded();
    touch_guarded();
}

static void show_stack(const char *when)
{
    stack_t stack;

    CHECK(sigaltstack(NULL, &stack) == 0);
    show(when, stack.ss_flags);
    show("its own", stack.ss_sp == own_stack && stack.ss_size == own_stack_size);
}

static void show_stack_and_jump(int number, siginfo_t *info, void *context)
{
    stack_t stack;

    sigaltstack(NULL, &stack);
    say(stack.ss_flags == SS_ONSTACK && stack.ss_sp == own_stack ? "on it\n" : "not on it\n");
    jump_out(number, info, context);
}

static void *read_stack(void *unused)
{
    own_stack = NULL;
    own_stack_size = 0;
    show_stack("at first");
    own_stack_size = (size_t)sysconf(_SC_MINSIGSTKSZ) + (8 << 10);
    own_stack = map_pages(own_stack_size / 4096 + 1);
    CHECK(sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = own_stack_size}, NULL) == 0);
    if (!sigsetjmp(recovery, 1))
        touch_guarded();
    show_stack("set");
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    show_stack("disabled");
    return unused;
}

SCENARIO(reads_its_signal_stack)
{
    handle(SIGSEGV, show_stack_and_jump, SA_ONSTACK, NULL);
    begin();
    read_stack(NULL);
    pthread_join(spawn(read_stack, 0), NULL);
}

static void abort_in_handler(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    say("aborting\n");
    abort();
}

/* As Rust's runtime does, on a stack with room for one signal frame. */
SCENARIO(aborts_on_a_small_stack)
{
    size_t size = (size_t)sysconf(_SC_MINSIGSTKSZ) + 3072;
    char *pages = map_pages(size / 4096 + 2);

    mprotect(pages, 4096, PROT_NONE);
    CHECK(sigaltstack(&(stack_t){.ss_sp = pages + 4096, .ss_size = size}, NULL) == 0);
    handle(SIGSEGV, abort_in_handler, SA_ONSTACK, NULL);
    begin();
    crash();
}

__attribute__((noinline)) static int descend(int depth)
{
    volatile char frame[512] = {(char)depth};

    return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

/* Without a signal stack the kernel cannot call the handler. */
SCENARIO(overflows_under_a_handler)
{
    handle(SIGSEGV, abort_in_handler, 0, NULL);
    begin();
    descend(0);
}

static void change_context(int number, siginfo_t *info, void *context)
{
    show("errno", errno);
    show("rounds as by default", fegetround() == FE_TONEAREST);
    mend(number, info, context);
    sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGUSR2);
    errno = EXDEV;
}

SCENARIO(changes_the_context)
{
    handle(SIGSEGV, change_context, 0, NULL);
    begin();
    guarded = map_pages(1);
    mprotect(guarded, 4096, PROT_NONE);
    fesetround(FE_UPWARD);
    *(volatile int *)&errno = EDOM;
    *(volatile char *)guarded = 1;
    show("errno", *(volatile int *)&errno);
    show("rounds upward", fegetround() == FE_UPWARD);
    show_mask("as the handler left it");
}

static void count_frames(int number, siginfo_t *info, void *context)
{
    void *frames[64];
    int count = backtrace(frames, 64);

#ifdef __x86_64__
    show("frames", count);
#else
    show("reaches main", count > 4);
#endif
    mend(number, info, context);
}

static void *fault_on_thread(void *unused)
{
    touch_guarded();
    return unused;
}

SCENARIO(takes_backtraces)
{
    struct sigaction action = {.sa_sigaction = count_frames, .sa_flags = SA_SIGINFO};

    sigfillset(&action.sa_mask);
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    begin();
    touch_guarded();
    raise(SIGUSR1);
    pthread_join(spawn(fault_on_thread, 0), NULL);
}

static void *crash_later(void *line)
{
    char byte;

    LAP_TRACE("worker");
    CHECK(read((int)(intptr_t)line, &byte, 1) == 1);
    crash();
    return NULL;
}

/* Nobody sends this program a signal. */
SCENARIO(waits_for_signals)
{
    struct signalfd_siginfo info;
    sigset_t all;
    int line[2], number;

    begin();
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    CHECK(pipe(line) == 0);
    spawn(crash_later, (uintptr_t)line[0]);
    CHECK(write(line[1], "", 1) == 1);
    if (is(argument, "sigwait"))
        sigwait(&all, &number);
    else if (is(argument, "pause"))
        pause();
    else
        CHECK(read(signalfd(-1, &all, 0), &info, sizeof info) != 0);
    say("woken\n");
    _exit(0);
}

SCENARIO(shows_what_it_inherited)
{
    show_mask("child's mask");
    show_action(SIGSYS);
    show_action(SIGBUS);
}

SCENARIO(starts_programs)
{
    char self[4096] = "", scenario[] = "shows_what_it_inherited";
    char *words[] = {self, scenario, NULL}, *no_environment[] = {NULL};
    int status;
    pid_t child;

    CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    signal(SIGSYS, SIG_IGN);
    handle(SIGBUS, mend, 0, NULL);
    begin();
    change_mask(SIG_BLOCK, 0);
    for (int way = 0; way < 3; way++) {
        if (way == 0)
            CHECK(posix_spawn(&child, self, NULL, NULL, words, no_environment) == 0);
        else if ((child = way == 1 ? fork() : vfork()) == 0) /* NOLINT */
            _exit(execve(self, words, no_environment));
        CHECK(waitpid(child, &status, 0) == child);
        show("status", status);
    }
    show("failed", execl("/nonexistent", "x", NULL) ? errno : 0);
    show_mask("parent's mask");
    raise(SIGSYS);
}

/* As Python's subprocess does. The child shares its parent's memory, but not its handlers. */
SCENARIO(resets_handlers_after_vfork)
{
    handle(SIGSEGV, mend, 0, NULL);
    begin();

    pid_t child = vfork(); /* NOLINT */
    if (child == 0) {
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = SIG_DFL}, NULL); /* NOLINT */
        _exit(0);
    }
    waitpid(child, NULL, 0);
    touch_guarded();
}

static void return_at_once(int number)
{
    show("handled", number);
}

SCENARIO(survives_sigabrt_but_not_abort)
{
    signal(SIGABRT, is(argument, "ignored") ? SIG_IGN : return_at_once);
    begin();
    raise(SIGABRT);
    say("went on\n");
    abort();
}

SCENARIO(counts_descriptors_and_limits)
{
    struct rlimit limit;

    errno = EDOM;
    begin();
    show("errno", errno);
    for (int i = 0; i < 3; i++)
        show("descriptor", open("/dev/null", O_RDONLY));
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        show("limit", getrlimit(resource, &limit) == 0 ? (long)limit.rlim_cur : -2);
    show("children", wait(NULL) < 0 ? errno : 0);
    show("real-time signals", SIGRTMAX - SIGRTMIN);
}

static void *cancelled(void *unused)
{
    LAP_TRACE("cancellable");
    for (;;)
        pause();
    return unused;
}

SCENARIO(cancels_a_thread)
{
    void *result = NULL;

    begin();

    pthread_t thread = spawn(cancelled, 0);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    show("cancelled", result == PTHREAD_CANCELED);
}
