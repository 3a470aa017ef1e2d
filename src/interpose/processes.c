/*
 * How a process ends, and starts others. _exit() and exec leave an arena behind just as SIGKILL
 * does, and only a parent is told which it was.
 */
#include "interpose/next.h"

#include <alloca.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXITS(X) X(_exit) X(_Exit) X(quick_exit)
#define EXECS(X) X(execve) X(execvpe) X(fexecve) X(execv) X(execvp) X(execl) X(execle) X(execlp)
#define SPAWNS(X) X(posix_spawn) X(posix_spawnp) X(system) X(popen) X(daemon)
#define WAITS(X) X(wait) X(waitpid) X(wait3) X(wait4) X(waitid)
#define WRAPPED(X) X(exit) EXITS(X) EXECS(X) SPAWNS(X) WAITS(X)
LAP_WRAPPERS(processes, WRAPPED);

void LAP_WRAPPER(exit)(int status)
{
    LAP_TELL(ending, LAP_ENDING_BEGUN, status);
    LAP_NEXT(exit)(status);
    __builtin_unreachable();
}

void LAP_WRAPPER(quick_exit)(int status)
{
    LAP_TELL(ending, LAP_ENDING_BEGUN, status);
    LAP_TELL(ending, LAP_ENDING_EXEC, status);
    LAP_NEXT(quick_exit)(status);
    __builtin_unreachable();
}

void LAP_WRAPPER(_exit)(int status)
{
    LAP_TELL(ending, LAP_ENDING_NOW, status);
    LAP_NEXT(_exit)(status);
    __builtin_unreachable();
}

void LAP_WRAPPER(_Exit)(int status)
{
    LAP_WRAPPER(_exit)(status);
}

/* The new program inherits the signal mask and the ignored signals as this one has set them. */
#define SPAWN_BY(call)                                                                             \
    ({                                                                                             \
        uint64_t begun_ = lap_recorder_hooks ? lap_recorder_hooks->spawn_begin() : 0;              \
        __typeof__(call) result_ = (call);                                                         \
        LAP_TELL(spawn_end, begun_);                                                               \
        result_;                                                                                   \
    })

#define LEAVE_BY(call)                                                                             \
    ({                                                                                             \
        LAP_TELL(ending, LAP_ENDING_EXEC, 0);                                                      \
        int failure_ = SPAWN_BY(call);                                                             \
        LAP_TELL(ending, LAP_ENDING_FAILED, 0);                                                    \
        failure_;                                                                                  \
    })

int LAP_WRAPPER(execve)(const char *path, char *const arguments[], char *const environment[])
{
    return LEAVE_BY(LAP_NEXT(execve)(path, arguments, environment));
}

int LAP_WRAPPER(execvpe)(const char *name, char *const arguments[], char *const environment[])
{
    return LEAVE_BY(LAP_NEXT(execvpe)(name, arguments, environment));
}

int LAP_WRAPPER(fexecve)(int fd, char *const arguments[], char *const environment[])
{
    return LEAVE_BY(LAP_NEXT(fexecve)(fd, arguments, environment));
}

int LAP_WRAPPER(execv)(const char *path, char *const arguments[])
{
    return LEAVE_BY(LAP_NEXT(execv)(path, arguments));
}

int LAP_WRAPPER(execvp)(const char *name, char *const arguments[])
{
    return LEAVE_BY(LAP_NEXT(execvp)(name, arguments));
}

static int exec_list(__typeof__(execve) *exec, const char *name, const char *first, va_list rest,
                     bool has_environment)
{
    size_t count = 1;
    va_list counting;

    va_copy(counting, rest);
    for (const char *word = first; word; word = va_arg(counting, const char *))
        count++;
    va_end(counting);

    /* Not the heap: this may be a child of vfork(), or a signal handler. */
    char **arguments = alloca(count * sizeof *arguments);
    for (size_t i = 0; i < count; i++)
        arguments[i] = i ? va_arg(rest, char *) : (char *)first;
    return exec(name, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define DEFINE_EXEC_LIST(function, exec, has_environment)                                          \
    int LAP_WRAPPER(function)(const char *name, const char *first, ...)                            \
    {                                                                                              \
        va_list rest;                                                                              \
                                                                                                   \
        va_start(rest, first);                                                                     \
        int failure = exec_list(LAP_WRAPPER(exec), name, first, rest, has_environment);            \
        va_end(rest);                                                                              \
        return failure;                                                                            \
    }

DEFINE_EXEC_LIST(execl, execve, false)
DEFINE_EXEC_LIST(execle, execve, true)
DEFINE_EXEC_LIST(execlp, execvpe, false)

#define DEFINE_SPAWN(function)                                                                     \
    int LAP_WRAPPER(function)(                                                                     \
        pid_t * pid, const char *name, const posix_spawn_file_actions_t *actions,                  \
        const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[])   \
    {                                                                                              \
        return SPAWN_BY(                                                                           \
            LAP_NEXT(function)(pid, name, actions, attributes, arguments, environment));           \
    }

DEFINE_SPAWN(posix_spawn)
DEFINE_SPAWN(posix_spawnp)

int LAP_WRAPPER(system)(const char *command)
{
    return SPAWN_BY(LAP_NEXT(system)(command));
}

FILE *LAP_WRAPPER(popen)(const char *command, const char *mode)
{
    return SPAWN_BY(LAP_NEXT(popen)(command, mode));
}

/* The parent ends inside libc, and only the child returns. */
int LAP_WRAPPER(daemon)(int keep_folder, int keep_descriptors)
{
    return LEAVE_BY(LAP_NEXT(daemon)(keep_folder, keep_descriptors));
}

pid_t LAP_WRAPPER(wait4)(pid_t which, int *status, int options, struct rusage *usage)
{
    int own = 0, *result = status ? status : &own;
    pid_t child = LAP_NEXT(wait4)(which, result, options, usage);

    if (child > 0 && (WIFEXITED(*result) || WIFSIGNALED(*result)))
        LAP_TELL(reaped, child, *result);
    return child;
}

pid_t LAP_WRAPPER(wait3)(int *status, int options, struct rusage *usage)
{
    return LAP_WRAPPER(wait4)(-1, status, options, usage);
}

pid_t LAP_WRAPPER(waitpid)(pid_t which, int *status, int options)
{
    return LAP_WRAPPER(wait4)(which, status, options, NULL);
}

pid_t LAP_WRAPPER(wait)(int *status)
{
    return LAP_WRAPPER(wait4)(-1, status, 0, NULL);
}

int LAP_WRAPPER(waitid)(idtype_t kind, id_t which, siginfo_t *info, int options)
{
    int status = LAP_NEXT(waitid)(kind, which, info, options);

    if (status < 0 || !info || !info->si_pid)
        return status;
    if (info->si_code == CLD_EXITED)
        LAP_TELL(reaped, info->si_pid, info->si_status << 8);
    else if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED)
        LAP_TELL(reaped, info->si_pid, info->si_status);
    return status;
}
