/* The calls that a process is made to make: to load the agent, and to replace a plan. */
#include "probe/live/process.h"

#include "base/macros.h"
#include "os/procfs.h"
#include "os/threads.h"
#include "probe/agent/agent.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum {
    STACK_SIZE = 256 << 10,
    ATTEMPTS = 5000, /* A millisecond apart. */
    TRY_AGAIN = 1,
};

/* Memory in the process for a few calls: their stack, and above it what they are given. */
struct visit {
    struct lap_probed_process *process;
    struct lap_tracee tracee;
    struct lap_held_thread *thread;
    uint64_t memory, size, used;
    int status; /* After a failure, nothing more is done. */
    struct lap_error *err;
};

/* glibc before 2.34 has dlopen() in libdl, and musl is all in its loader. */
static uint64_t libc_function(const struct lap_probed_process *process, const char *name)
{
    static const char *const modules[] = {"libc", "libc-*", "libdl*", "ld-musl*"};
    uint64_t address = 0;

    for (size_t i = 0; i < LAP_COUNT(modules) && !address; i++)
        address = lap_probed_symbol(process, modules[i], name);
    return address;
}

static uint64_t call(struct visit *visit, struct lap_remote_call request)
{
    request.stack_end = visit->memory ? visit->memory + STACK_SIZE : 0;
    if (visit->status == 0 && !request.function)
        visit->status = lap_fail(visit->err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                                 "process %d has no shared C library that can load probes; a "
                                 "static program cannot be probed",
                                 visit->process->pid);
    if (visit->status == 0)
        visit->status = lap_tracee_call(&visit->tracee, visit->thread, &request, visit->err);
    return request.result;
}

static void begin(struct visit *visit, size_t size)
{
    visit->used = STACK_SIZE;
    visit->size = STACK_SIZE + size + 4096;

    uint64_t memory =
        call(visit,
             (struct lap_remote_call){
                 visit->process->mmap,
                 {0, visit->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX},
             });
    if (visit->status == 0 && memory == (uintptr_t)MAP_FAILED)
        visit->status = lap_fail(visit->err, LAP_NO_MEMORY, LAP_NO_OFFSET,
                                 "process %d can map no more memory", visit->process->pid);
    visit->memory = visit->status == 0 ? memory : 0;
}

static uint64_t give(struct visit *visit, const void *data, size_t size)
{
    uint64_t address = visit->memory + visit->used;

    visit->used += LAP_ROUND_UP(size, 16);
    if (visit->status == 0 &&
        pwrite(visit->process->memory, data, size, (off_t)address) != (ssize_t)size)
        visit->status =
            lap_fail_errno(visit->err, NULL, "cannot write to process %d", visit->process->pid);
    return address;
}

static uint64_t give_string(struct visit *visit, const char *text)
{
    return text ? give(visit, text, strlen(text) + 1) : 0;
}

static int end(struct visit *visit)
{
    if (visit->memory)
        lap_tracee_call(
            &visit->tracee, visit->thread,
            &(struct lap_remote_call){visit->process->munmap, {visit->memory, visit->size}}, NULL);
    lap_tracee_release(&visit->tracee);
    return visit->status;
}

static void find_mapping_functions(struct lap_probed_process *process)
{
    process->mmap = process->mmap ? process->mmap : libc_function(process, "mmap");
    process->munmap = process->munmap ? process->munmap : libc_function(process, "munmap");
}

/*
 * Whether a thread waits in a system call that neither an allocator nor the loader waits in. The
 * text is its `syscall` file: the call's number, six arguments, the stack pointer and the pc.
 */
static bool is_idle(const char *text, uint64_t *sp)
{
    static const long calls[] = {
        SYS_ppoll,  SYS_pselect6, SYS_epoll_pwait, SYS_nanosleep, SYS_clock_nanosleep,
        SYS_accept, SYS_accept4,  SYS_recvfrom,    SYS_recvmsg,   SYS_rt_sigtimedwait,
        SYS_wait4,  SYS_waitid,   SYS_read,        SYS_msgrcv,    SYS_rt_sigsuspend,
#ifdef SYS_poll
        SYS_poll,   SYS_select,   SYS_epoll_wait,  SYS_pause,
#endif
    };
    uint64_t words[7];
    char *at;

    if (*text < '0' || *text > '9')
        return false;

    long number = strtol(text, &at, 10);
    for (size_t i = 0; i < LAP_COUNT(words); i++)
        words[i] = strtoull(at, &at, 16);
    *sp = words[6];
    for (size_t i = 0; i < LAP_COUNT(calls); i++)
        if (number == calls[i])
            return true;
    /* That is how condition variables, semaphores and joins wait, and libc's locks do not. */
    return number == SYS_restart_syscall ||
           (number == SYS_futex && (words[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET);
}

/* Whether it runs code that cannot be inside malloc() or the loader, whose state dlopen() needs. */
static bool is_in_plain_code(struct lap_probed_process *process, uint64_t pc)
{
    const struct lap_dump_mapping *mapping = lap_probed_mapping(process, pc);

    LAP_VEC_FOR (loaded, &process->modules)
        if (mapping &&
            strncmp(mapping->path, loaded->module.path, strlen(loaded->module.path)) == 0)
            return !lap_patch_module_is_runtime(&loaded->module) &&
                   !lap_probed_symbol(process, loaded->module.name, "malloc");
    return false;
}

static int hold_safe_thread(struct visit *visit)
{
    lap_id_list tids = {0};
    int status = lap_threads_list(visit->process->pid, &tids, visit->err);

    for (size_t i = 0; status >= 0 && !visit->thread && i < tids.count; i++) {
        char text[256];
        uint64_t sp = 0;
        bool was_idle =
            lap_procfs_read(tids.items[i], "syscall", text, sizeof text) && is_idle(text, &sp);

        if ((status = lap_tracee_hold(&visit->tracee, tids.items[i], visit->err)) <= 0)
            continue;

        /* It is in the same call if it has the same stack pointer. */
        struct lap_held_thread *thread = visit->tracee.threads.items;
        if (!thread->signal &&
            ((was_idle && *lap_held_register(thread, LAP_NATIVE->sp) == sp) ||
             is_in_plain_code(visit->process, *lap_held_register(thread, LAP_NATIVE->pc))))
            visit->thread = thread;
        else
            lap_tracee_release(&visit->tracee);
    }
    if (status >= 0 && !tids.count)
        status = lap_fail(visit->err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "process %d has ended",
                          visit->process->pid);
    LAP_VEC_FREE(&tids);
    return status < 0 ? status : 0;
}

static void fail_to_load(struct visit *visit, const char *path)
{
    uint64_t text = call(visit, (struct lap_remote_call){libc_function(visit->process, "dlerror")});
    char reason[256] = "";

    if (visit->status == 0 &&
        pread(visit->process->memory, reason, sizeof reason - 1, (off_t)text) < 0)
        *reason = '\0';
    visit->status = lap_fail(visit->err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                             "process %d cannot load %s: %s", visit->process->pid, path, reason);
}

static void start_recording(struct visit *visit, const struct lap_config *given)
{
    struct lap_config config = {
        .size = sizeof config,
        .dir = (const char *)give_string(visit, given->dir),
        .arena_dir = (const char *)give_string(visit, given->arena_dir),
    };
    int result = (int)call(visit, (struct lap_remote_call){
                                      lap_probed_symbol(visit->process, "liblastlap", "lap_start"),
                                      {give(visit, &config, sizeof config)},
                                  });

    errno = -result;
    if (visit->status == 0 && result < 0)
        visit->status =
            lap_fail_errno(visit->err, NULL, "process %d cannot record", visit->process->pid);
}

int lap_probed_load_agent(struct lap_probed_process *process, const char *path,
                          const struct lap_config *config, struct lap_error *err)
{
    struct visit visit = {process, {process->pid}, .err = err};
    uint64_t open = libc_function(process, "dlopen"), errno_at;
    int saved_errno = 0;

    find_mapping_functions(process);
    if (!open)
        call(&visit, (struct lap_remote_call){0});
    for (int i = 0; i < ATTEMPTS && visit.status == 0 && !visit.thread; i++)
        if ((visit.status = hold_safe_thread(&visit)) == 0 && !visit.thread)
            usleep(1000);
    if (visit.status == 0 && !visit.thread)
        visit.status = lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                                "no thread of process %d came to a place where it is safe to load "
                                "a library; start it with `lastlap run --probe`",
                                process->pid);
    errno_at = call(&visit, (struct lap_remote_call){libc_function(process, "__errno_location")});

    bool has_errno =
        visit.status == 0 && lap_probed_read(process, errno_at, &saved_errno, sizeof(int));
    begin(&visit, 3 * PATH_MAX);
    if (!call(&visit, (struct lap_remote_call){open, {give_string(&visit, path), RTLD_NOW}}) &&
        visit.status == 0)
        fail_to_load(&visit, path);
    if (visit.status == 0)
        visit.status = lap_probed_read_modules(process, err);
    if (visit.status == 0 && config)
        start_recording(&visit, config);
    if (has_errno && pwrite(process->memory, &saved_errno, sizeof(int), (off_t)errno_at) < 0)
        visit.status = lap_fail_errno(err, NULL, "cannot write to process %d", process->pid);
    return end(&visit);
}

static const char *explain(int error)
{
    switch (error) {
    case ENOEXEC:
        return "the process has another release of lastlap in it";
    case ESTALE:
        return "its code is not that of its file; it may have been upgraded, or a debugger may "
               "have a breakpoint in it";
    case ENOENT:
        return "a library that its hooks call is not loaded";
    case ENOTSUP:
        return "that needs calls to be moved, which the shadow stack forbids";
    case ENOSPC:
        return "the process has had too many different sets of probes";
    case ENOMEM:
        return "there is no free memory within a jump's reach of it";
    case EACCES:
    case EPERM:
        return "the process may not make code writable";
    default:
        return strerror(error);
    }
}

/* Returns TRY_AGAIN if the threads must run a little first. */
static int try_replacing(struct visit *visit, const struct lap_loaded_module *module,
                         struct lap_plan_bytes plan)
{
    size_t count = visit->tracee.threads.count, size = count * sizeof(struct lap_agent_thread);
    struct lap_held_thread *held = visit->tracee.threads.items;
    LAP_AUTO_FREE struct lap_agent_thread *threads = malloc(size);

    if (!threads)
        return lap_fail_memory(visit->err);
    lap_probed_read_mappings(visit->process);
    for (size_t i = 0; i < count; i++) {
        uint64_t sp = *lap_held_register(&held[i], LAP_NATIVE->sp);
        const struct lap_dump_mapping *stack = lap_probed_mapping(visit->process, sp);

        threads[i] = (struct lap_agent_thread){*lap_held_register(&held[i], LAP_NATIVE->pc) -
                                                   lap_held_rewind(&held[i]),
                                               sp, stack && stack->readable ? stack->end : 0};
        if (!visit->thread && !held[i].signal)
            visit->thread = &held[i];
    }
    if (!visit->thread)
        return TRY_AGAIN;
    begin(visit, plan.size + size);

    struct lap_agent_change change = {give(visit, plan.data, plan.size), plan.size, module->bias,
                                      give(visit, threads, size), count};
    int result = (int)call(visit, (struct lap_remote_call){visit->process->replace,
                                                           {give(visit, &change, sizeof change)}});
    if (visit->status < 0 || result == -EAGAIN)
        return visit->status < 0 ? visit->status : TRY_AGAIN;
    if (result < 0)
        return lap_fail(visit->err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "%s cannot be patched: %s",
                        module->module.name, explain(-result));
    if (!lap_probed_read(visit->process, change.threads, threads, size))
        return lap_fail_errno(visit->err, NULL, "cannot read process %d", visit->process->pid);
    for (size_t i = 0; i < count; i++)
        *lap_held_register(&held[i], LAP_NATIVE->pc) = threads[i].pc + lap_held_rewind(&held[i]);
    return 0;
}

int lap_probed_replace_plan(struct lap_probed_process *process,
                            const struct lap_loaded_module *module, struct lap_plan_bytes plan,
                            struct lap_error *err)
{
    find_mapping_functions(process);
    if (!process->replace)
        process->replace = lap_probed_symbol(process, LAP_AGENT_NAME, "lap_agent_replace_");
    for (int i = 0; i < ATTEMPTS; i++) {
        struct visit visit = {process, {process->pid}, .err = err};
        int status = lap_tracee_hold_all(&visit.tracee, err);

        if (status == 0)
            status = try_replacing(&visit, module, plan);
        end(&visit);
        if (status != TRY_AGAIN)
            return status;
        usleep(1000);
    }
    return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                    "process %d stays busy with loading a library", process->pid);
}
