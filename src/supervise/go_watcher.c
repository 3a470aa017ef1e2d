#include "supervise/go_watcher.h"

#include "arena/clock.h"
#include "base/file.h"
#include "base/macros.h"
#include "os/line.h"
#include "os/procfs.h"
#include "os/seccomp.h"
#include "os/threads.h"
#include "supervise/live.h"

#include <errno.h>
#include <gelf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

enum {
    KEPT_FAULTS = 16,
    PANIC_STATUS = 2,
    NIL_PAGE = 4096,  /* Go turns a fault in here into a panic, from which a program may recover. */
    PUSHED_WORDS = 8, /* Its handler leaves the faulting pc within this much below the old sp. */
    MAX_FRAMES = 32,
    STOP_WITHIN_MS = 250,
    RETRY_US = 200,
};

/* The start of the runtime's descriptor of a goroutine, which its linker and cgo rely on too. */
struct goroutine {
    uint64_t stack_low, stack_high, guards[2];
    uint64_t panic; /* The innermost that has not been recovered from. */
    uint64_t defer;
    uint64_t machine; /* Whose descriptor begins with the goroutine of its system stack. */
};

struct fault {
    struct lap_failure failure;
    pid_t id;           /* Of the thread, as we see it. */
    uint64_t goroutine; /* 0 if the fault was not in Go code. */
    uint64_t stack_high;
    uint64_t stack_top[PUSHED_WORDS]; /* What it held. */
};

struct watcher {
    pid_t pid;
    const struct lap_inbox *inbox;
    const struct lap_dump_settings *settings;
    struct fault faults[KEPT_FAULTS];
    size_t fault_count;
    bool has_started, has_judged;
};

static bool has_go_note(Elf *elf)
{
    GElf_Shdr header;
    size_t names;

    for (Elf_Scn *section = NULL; elf_getshdrstrndx(elf, &names) == 0 &&
                                  (section = elf_nextscn(elf, section)) &&
                                  gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name);

        if (name && (strcmp(name, ".note.go.buildid") == 0 || strcmp(name, ".go.buildinfo") == 0))
            return gelf_getclass(elf) == ELFCLASS64;
    }
    return false;
}

static bool is_go_file(const char *path, const struct stat *status)
{
    /* A traced program would not be given the privileges of its file. */
    if (status->st_mode & (S_ISUID | S_ISGID) || getxattr(path, "security.capability", NULL, 0) > 0)
        return false;
    elf_version(EV_CURRENT);

    LAP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool is_go = elf && has_go_note(elf);
    elf_end(elf);
    return is_go;
}

bool lap_is_go_command(const char *name)
{
    char path[PATH_MAX];
    struct stat status;

    return !lap_text_is(lap_text_trim(lap_text_of(getenv("LASTLAP_HANDLER"))), "0") &&
           lap_program_find(name, path) && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           is_go_file(path, &status);
}

/* Through a thread that is stopped. What cannot be read is zero. */
static void peek(pid_t id, uint64_t address, void *out, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(long)) {
        errno = 0;

        long word = ptrace(PTRACE_PEEKDATA, id, address + at, 0);
        word = errno ? 0 : word;
        memcpy((char *)out + at, &word, sizeof word);
    }
}

static void note_fault(struct watcher *watcher, pid_t id, const siginfo_t *info)
{
    const struct lap_arch_info *arch = LAP_NATIVE;
    struct fault *fault = &watcher->faults[watcher->fault_count++ % KEPT_FAULTS];
    struct lap_dump_thread *thread = &fault->failure.thread;
    struct goroutine goroutine;

    *fault = (struct fault){.id = id, .failure.time_ns = lap_clock_ns(CLOCK_MONOTONIC)};
    fault->failure.cause = (struct lap_dump_cause){
        .kind = "signal",
        .signal = info->si_signo,
        .code = info->si_code,
        .sender = info->si_code > 0 ? 0 : info->si_pid,
        .address = info->si_code > 0 ? (uintptr_t)info->si_addr : 0,
    };
    thread->known = lap_thread_stopped_registers(&(struct lap_interruption){id}, thread->registers);

    uint64_t sp = thread->registers[arch->sp];
    peek(id, sp, fault->stack_top, sizeof fault->stack_top);
    peek(id, thread->registers[arch->goroutine], &goroutine, sizeof goroutine);
    if (sp >= goroutine.stack_low && sp < goroutine.stack_high) {
        fault->goroutine = thread->registers[arch->goroutine];
        fault->stack_high = goroutine.stack_high;
    }
}

/* Go's handler makes the fault look like a call of the function that panics, and returns. */
static bool is_panicking(pid_t through, struct fault *fault)
{
    const struct lap_arch_info *arch = LAP_NATIVE;
    uint64_t *registers = fault->failure.thread.registers, pushed[PUSHED_WORDS];
    struct goroutine goroutine;

    if (!fault->goroutine || fault->failure.cause.code <= 0)
        return false;
    peek(through, fault->goroutine, &goroutine, sizeof goroutine);

    /* The stack may have been moved to a larger place since. */
    uint64_t moved = goroutine.stack_high - fault->stack_high;
    bool is_there = !registers[arch->pc];
    peek(through, registers[arch->sp] + moved - sizeof pushed, pushed, sizeof pushed);
    for (size_t i = 0; i < PUSHED_WORDS; i++)
        is_there |= pushed[i] == registers[arch->pc];
    if (!is_there || !(goroutine.panic || fault->failure.cause.address >= NIL_PAGE))
        return false;
    registers[arch->sp] += moved;
    registers[arch->fp] += moved;
    return true;
}

/* The handler, which blocks every signal, has ended the process with the thread as it found it. */
static bool is_in_handler(pid_t through, const struct fault *fault)
{
    uint64_t blocked = 0, stack_top[PUSHED_WORDS];

    ptrace(PTRACE_GETSIGMASK, fault->id, sizeof blocked, &blocked);
    peek(through, fault->failure.thread.registers[LAP_NATIVE->sp], stack_top, sizeof stack_top);
    return blocked >> (SIGUSR1 - 1) & 1 &&
           memcmp(stack_top, fault->stack_top, sizeof stack_top) == 0;
}

/* A fault comes before the SIGABRT by which GOTRACEBACK=crash then ends the process. */
static struct fault *find_fatal_fault(struct watcher *watcher, pid_t through, int wait_status)
{
    struct fault *sent = NULL;

    for (size_t age = 0; age < LAP_MIN(watcher->fault_count, KEPT_FAULTS); age++) {
        struct fault *fault = &watcher->faults[(watcher->fault_count - 1 - age) % KEPT_FAULTS];
        const struct lap_dump_cause *cause = &fault->failure.cause;

        if (!is_panicking(through, fault) && !is_in_handler(through, fault) &&
            !(age == 0 && WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == cause->signal))
            continue;
        if (cause->code > 0)
            return fault;
        sent = fault;
    }
    return sent;
}

static bool has_called_exit(pid_t id)
{
    char call[32];

    return lap_procfs_read(id, "syscall", call, sizeof call) &&
           strtol(call, NULL, 10) == SYS_exit_group;
}

/* os.Exit() runs on a goroutine's stack. The runtime gives up on the thread's own. */
static bool exits_from_runtime(pid_t id, const struct lap_dump_thread *thread)
{
    uint64_t current = thread->registers[LAP_NATIVE->goroutine], system = 0;
    struct goroutine goroutine;

    peek(id, current, &goroutine, sizeof goroutine);
    peek(id, goroutine.machine, &system, sizeof system);
    return current && current == system;
}

/* Its frame pointers lead on from that stack to the goroutine's. */
static size_t follow_frames(pid_t id, uint64_t fp, uint64_t frames[MAX_FRAMES])
{
    uint64_t record[2];
    size_t count = 0;

    for (; count < MAX_FRAMES && fp; fp = record[0]) {
        peek(id, fp, record, sizeof record);
        if (record[1])
            frames[count++] = record[1];
    }
    return count;
}

/* Each of the other threads has been killed, and stops on its way out. */
static void await_threads(struct lap_live *live)
{
    uint64_t deadline_ns = lap_clock_ns(CLOCK_MONOTONIC) + STOP_WITHIN_MS * LAP_NS_PER_MS;

    for (size_t i = 0; i < live->tasks.count; i++) {
        struct lap_proc_task *task = &live->tasks.items[i];

        while (!(task->thread.known = lap_thread_stopped_registers(
                     &(struct lap_interruption){task->id}, task->thread.registers)) &&
               lap_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
            usleep(RETRY_US);
    }
}

static const struct lap_proc_task *task_of(const struct lap_live *live, pid_t id)
{
    for (size_t i = 0; i < live->tasks.count; i++)
        if (live->tasks.items[i].id == id)
            return &live->tasks.items[i];
    return NULL;
}

static bool find_failure(struct watcher *watcher, const struct lap_live *live, pid_t through,
                         int wait_status, struct lap_failure *out, uint64_t frames[MAX_FRAMES])
{
    const struct fault *fault = find_fatal_fault(watcher, through, wait_status);

    if (fault) {
        const struct lap_proc_task *task = task_of(live, fault->id);

        *out = fault->failure;
        out->cause.tid = out->thread.tid = task ? task->thread.tid : fault->id;
        if (task)
            memcpy(out->thread.comm, task->thread.comm, sizeof out->thread.comm);
        return true;
    }
    for (size_t i = 0; WIFEXITED(wait_status) && i < live->tasks.count; i++) {
        const struct lap_dump_thread *thread = &live->tasks.items[i].thread;

        if (!has_called_exit(live->tasks.items[i].id) || !exits_from_runtime(through, thread))
            continue;
        *out = (struct lap_failure){
            {.kind = "panic", .tid = thread->tid, .thrown_at = frames},
            *thread,
            lap_clock_ns(CLOCK_MONOTONIC),
        };
        out->cause.thrown_count = follow_frames(through, thread->registers[LAP_NATIVE->fp], frames);
        return true;
    }
    return false;
}

static void judge(struct watcher *watcher, pid_t through, int wait_status)
{
    LAP_AUTO(lap_live_close) struct lap_live *live = NULL;
    struct lap_notice notice = {LAP_NOTICE_VERSION, LAP_NOTICE_DUMPED, .crash = true};
    struct lap_dump_result result;
    struct lap_failure failure;
    struct lap_error err;
    uint64_t frames[MAX_FRAMES], mark = 0;

    if ((WIFEXITED(wait_status) && WEXITSTATUS(wait_status) != PANIC_STATUS) ||
        lap_live_open_any(watcher->pid, &live, NULL) < 0)
        return;
    if (lap_live_is_recording(live))
        lap_arena_read(&live->arena, offsetof(struct lap_arena, crash_dumped), &mark, sizeof mark);
    await_threads(live);
    if (mark == LAP_CRASH_DUMPED ||
        !find_failure(watcher, live, through, wait_status, &failure, frames))
        return;
    if (lap_live_dump_failure(live, &failure, NULL, watcher->settings, &result, &err) < 0) {
        lap_say("process %d crashed; %s: %s", watcher->pid, err.path, err.message);
        return;
    }
    lap_say("process %d crashed; dump written to %s", watcher->pid, result.path);
    LAP_FORMAT(notice.path, "%s", result.path);
    lap_inbox_post(watcher->inbox, &notice);
}

static bool is_fatal(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGTRAP || number == SIGSYS || number == SIGABRT;
}

static void on_stop(struct watcher *watcher, pid_t id, int status)
{
    int event = status >> 16, number = WSTOPSIG(status);
    unsigned long ending = 0;
    siginfo_t info;

    if (event == PTRACE_EVENT_STOP && number != SIGTRAP) {
        ptrace(PTRACE_LISTEN, id, 0, 0);
        return;
    }
    /* It has started a process by clone(), or become another program. */
    if ((event == PTRACE_EVENT_STOP && syscall(SYS_tgkill, watcher->pid, id, 0) < 0 &&
         errno == ESRCH) ||
        (event == PTRACE_EVENT_EXEC && watcher->has_started)) {
        ptrace(PTRACE_DETACH, id, 0, 0);
        return;
    }
    watcher->has_started |= event == PTRACE_EVENT_EXEC;
    if (!event && is_fatal(number) && ptrace(PTRACE_GETSIGINFO, id, 0, &info) == 0)
        note_fault(watcher, id, &info);
    if (event == PTRACE_EVENT_EXIT && watcher->has_started && !watcher->has_judged &&
        ptrace(PTRACE_GETEVENTMSG, id, 0, &ending) == 0 && ending) {
        watcher->has_judged = true;
        judge(watcher, id, (int)ending);
    }
    ptrace(PTRACE_CONT, id, 0, event ? 0L : number);
}

/* It holds nothing of the supervisor's open but standard error, and the terminal cannot stop it. */
static void keep_apart(int ready)
{
    for (int fd = 0; fd < LAP_MAX(ready, 1024); fd++)
        if (fd != STDERR_FILENO && fd != ready)
            close(fd);
    setsid();
}

__attribute__((noreturn)) static void watch(struct watcher *watcher, int ready)
{
    const long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
    int status;

    keep_apart(ready);
    if (ptrace(PTRACE_SEIZE, watcher->pid, 0, options) < 0 || write(ready, "", 1) < 0)
        _exit(1);
    for (pid_t id; (id = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL))) > 0;)
        if (WIFSTOPPED(status))
            on_stop(watcher, id, status);
    _exit(0);
}

pid_t lap_go_watcher_start(pid_t command, const struct lap_inbox *inbox,
                           const struct lap_dump_settings *settings)
{
    int ends[2];
    char byte;

    if (lap_system_call_is_fatal(SYS_ptrace) || pipe2(ends, O_CLOEXEC) < 0)
        return 0;

    pid_t pid = fork();
    if (pid == 0)
        watch(&(struct watcher){command, inbox, settings}, ends[1]);
    close(ends[1]);

    bool is_tracing = read(ends[0], &byte, 1) == 1;
    close(ends[0]);
    return is_tracing ? pid : 0;
}
