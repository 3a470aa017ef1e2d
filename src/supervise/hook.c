#include "supervise/hook.h"

#include "arena/clock.h"
#include "base/macros.h"
#include "base/pool.h"
#include "base/scope.h"
#include "base/vec.h"
#include "base/words.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <wordexp.h>

enum {
    MAX_RUNNING = 16, /* Further dumps wait for their turn. */
    LAST_WAIT_MS = 2000,
    POLL_US = 2000,
    SHOWN_OUTPUT = 4096,
};

struct call {
    char *dump;
    pid_t pid;  /* 0 while it waits for its turn. */
    int output; /* A file in memory: a pipe of ours would stay open for as long as it hangs. */
};

struct lap_dump_hook {
    wordexp_t words;
    char **environment;
    struct lap_pool pool;
    struct lap_problems *problems;
    LAP_VEC(struct call) calls;
};

static bool copy_environment(struct lap_dump_hook *hook)
{
    size_t count = 0;

    while (environ[count])
        count++;
    hook->environment = LAP_POOL_NEW(&hook->pool, char *, count + 1);
    for (size_t i = 0; hook->environment && i < count; i++)
        if (!(hook->environment[i] = (char *)lap_pool_string(&hook->pool, environ[i])))
            return false;
    return hook->environment != NULL;
}

int lap_dump_hook_open(const char *command, struct lap_problems *problems,
                       struct lap_dump_hook **out, struct lap_error *err)
{
    struct lap_dump_hook *hook = command ? calloc(1, sizeof *hook) : NULL;

    *out = NULL;
    if (!hook)
        return command ? lap_fail_memory(err) : 0;
    hook->problems = problems;
    if (wordexp(command, &hook->words, WRDE_NOCMD) != 0) {
        free(hook);
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "--on-dump: '%s' is not a plain command; for pipes and the like, write "
                        "sh -c '... \"$0\"'",
                        command);
    }

    int status = !hook->words.we_wordc    ? lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                                                     "--on-dump: there is no command")
                 : copy_environment(hook) ? 0
                                          : lap_fail_memory(err);
    if (status < 0)
        lap_dump_hook_close(hook);
    else
        *out = hook;
    return status;
}

/* Returns 0 or an errno. */
static int spawn(const struct lap_dump_hook *hook, struct call *call)
{
    size_t count = hook->words.we_wordc;
    LAP_AUTO_FREE char **arguments = calloc(count + 2, sizeof *arguments);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;

    call->output = memfd_create("on-dump", MFD_CLOEXEC);
    if (!arguments || call->output < 0)
        return errno;
    memcpy(arguments, hook->words.we_wordv, count * sizeof *arguments);
    arguments[count] = call->dump;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, call->output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, call->output, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

    int error =
        posix_spawnp(&call->pid, arguments[0], &actions, &attributes, arguments, hook->environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static void forget(struct lap_dump_hook *hook, size_t index)
{
    struct call *call = &hook->calls.items[index];

    free(call->dump);
    lap_close_at_exit(&call->output);
    memmove(call, call + 1, (--hook->calls.count - index) * sizeof *call);
}

/* Those that run are the first in the list. */
static void start_waiting(struct lap_dump_hook *hook, size_t limit)
{
    for (size_t i = 0; i < LAP_MIN(hook->calls.count, limit);) {
        struct call *call = &hook->calls.items[i];
        int error = call->pid ? 0 : spawn(hook, call);

        if (!error) {
            i++;
            continue;
        }
        lap_problem(hook->problems, LAP_WARNING, call->dump, LAP_NO_OFFSET,
                    "--on-dump: cannot run %s: %s", hook->words.we_wordv[0], strerror(error));
        forget(hook, i);
    }
}

void lap_dump_hook_run(struct lap_dump_hook *hook, const char *dump)
{
    if (!hook)
        return;

    /* Absolute, so that it cannot be taken for an option. */
    char *path = realpath(dump, NULL);
    if (path && LAP_VEC_PUSH(&hook->calls, (struct call){path, 0, -1})) {
        start_waiting(hook, MAX_RUNNING);
        return;
    }
    lap_problem(hook->problems, LAP_WARNING, dump, LAP_NO_OFFSET, "--on-dump was not run: %s",
                strerror(errno));
    free(path);
}

static void show_output(const struct call *call)
{
    char text[SHOWN_OUTPUT];
    off_t size = lseek(call->output, 0, SEEK_END);
    ssize_t got = pread(call->output, text, sizeof text, LAP_MAX(size - (off_t)sizeof text, 0));

    if (got > 0 && write(STDERR_FILENO, text, (size_t)got) < 0)
        return;
}

void lap_dump_hook_reaped(struct lap_dump_hook *hook, pid_t pid, int wait_status)
{
    for (size_t i = 0; hook && i < hook->calls.count; i++) {
        const struct call *call = &hook->calls.items[i];

        if (call->pid != pid)
            continue;
        show_output(call);
        if (WIFSIGNALED(wait_status))
            lap_problem(hook->problems, LAP_WARNING, call->dump, LAP_NO_OFFSET,
                        "--on-dump was killed by %s", lap_signal_name(WTERMSIG(wait_status)).text);
        else if (WEXITSTATUS(wait_status))
            lap_problem(hook->problems, LAP_WARNING, call->dump, LAP_NO_OFFSET,
                        "--on-dump failed with status %d", WEXITSTATUS(wait_status));
        forget(hook, i);
        start_waiting(hook, MAX_RUNNING);
        return;
    }
}

static bool reap_one(struct lap_dump_hook *hook)
{
    LAP_VEC_FOR (call, &hook->calls) {
        int status = 0;

        /* It fails if SIGCHLD is ignored, and then the command has ended too. */
        if (call->pid && waitpid(call->pid, &status, WNOHANG) != 0) {
            lap_dump_hook_reaped(hook, call->pid, status);
            return true;
        }
    }
    return false;
}

void lap_dump_hook_close(struct lap_dump_hook *hook)
{
    uint64_t deadline_ns = lap_clock_ns(CLOCK_MONOTONIC) + LAST_WAIT_MS * LAP_NS_PER_MS;

    if (!hook)
        return;
    while (hook->calls.count && lap_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        if (!reap_one(hook))
            usleep(POLL_US);
    start_waiting(hook, SIZE_MAX);
    while (hook->calls.count) {
        lap_problem(hook->problems, LAP_WARNING, hook->calls.items->dump, LAP_NO_OFFSET,
                    "--on-dump is left running as process %d", hook->calls.items->pid);
        forget(hook, 0);
    }
    LAP_VEC_FREE(&hook->calls);
    wordfree(&hook->words);
    lap_pool_free(&hook->pool);
    free(hook);
}
