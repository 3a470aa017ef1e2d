/*
 * What `lastlap run` preloads. It starts the recorder, gives every thread a stack on which its own
 * overflow can be handled, and marks the ends of a process that are not kills. It needs libc alone.
 */
#include "arena/notice.h"
#include "record/api.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <threads.h>
#include <unistd.h>

enum {
    GUARD = LAP_ARENA_ALIGNMENT,
    SIGNAL_STACK = 256 << 10, /* The program's own handlers may run on it too. */
};

/* Kept at the top of a new thread's signal stack until the thread has read it. */
struct launch {
    void (*function)(void);
    void *argument;
};

#define WRAPPED(X) X(pthread_create) X(thrd_create) X(execve) X(execvpe) X(fexecve) X(_exit)

static struct {
#define DECLARE(name) __typeof__(name) *(name);
    WRAPPED(DECLARE)
} next;

static pthread_key_t stack_key;
static bool have_stack_key;

static void free_stack(void *memory)
{
    stack_t present;

    if (sigaltstack(NULL, &present) == 0 && present.ss_sp == (char *)memory + GUARD &&
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) < 0)
        return; /* The thread is ending inside a handler, on this very stack. */
    munmap(memory, GUARD + SIGNAL_STACK);
}

static void look_up(void)
{
#define LOOK_UP(name) next.name = dlsym(RTLD_NEXT, #name);
    WRAPPED(LOOK_UP)
    have_stack_key = pthread_key_create(&stack_key, free_stack) == 0;
}

/* Other libraries' constructors may come before ours. */
static void prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, look_up);
}

__attribute__((constructor)) static void start(void)
{
    const char *supervisor = getenv("LASTLAP_SUPERVISOR_PID");
    int error = errno;
    /* The many short commands of a script get an arena only if they record or crash. */
    bool is_command = supervisor && strtol(supervisor, NULL, 10) == getppid();

    prepare();
    lap_start(&(struct lap_config){sizeof(struct lap_config), LAP_START_DEFERRED});
    if (is_command)
        lap_arena_();
    errno = error;
}

static struct launch *launch_in(char *memory)
{
    return (struct launch *)(void *)(memory + GUARD + SIGNAL_STACK) - 1;
}

/* NULL if the thread has to do without. */
static char *make_stack(struct launch launch)
{
    prepare();

    char *memory = have_stack_key ? mmap(NULL, GUARD + SIGNAL_STACK, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0)
                                  : MAP_FAILED;
    if (memory == MAP_FAILED)
        return NULL;
    mprotect(memory, GUARD, PROT_NONE);
    *launch_in(memory) = launch;
    return memory;
}

/* Not inlined, so that its callers have no local to keep and leave no frame in backtraces. */
__attribute__((noinline)) static struct launch adopt_stack(char *memory)
{
    struct launch launch = *launch_in(memory);
    stack_t present;

    if (sigaltstack(NULL, &present) == 0 && (present.ss_flags & SS_DISABLE) &&
        pthread_setspecific(stack_key, memory) == 0)
        sigaltstack(&(stack_t){.ss_sp = memory + GUARD, .ss_size = SIGNAL_STACK}, NULL);
    else
        free_stack(memory);
    return launch;
}

static void *begin_pthread(void *memory)
{
    struct launch launch = adopt_stack(memory);

    return ((void *(*)(void *))launch.function)(launch.argument);
}

static int begin_thrd(void *memory)
{
    struct launch launch = adopt_stack(memory);

    return ((thrd_start_t)launch.function)(launch.argument);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */

LAP_API int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*function)(void *), void *argument)
{
    char *memory = make_stack((struct launch){(void (*)(void))function, argument});
    int error = next.pthread_create(thread, attributes, memory ? begin_pthread : function,
                                    memory ? memory : argument);

    if (error && memory)
        free_stack(memory);
    return error;
}

LAP_API int thrd_create(thrd_t *thread, thrd_start_t function, void *argument)
{
    char *memory = make_stack((struct launch){(void (*)(void))function, argument});
    int status =
        next.thrd_create(thread, memory ? begin_thrd : function, memory ? memory : argument);

    if (status != thrd_success && memory)
        free_stack(memory);
    return status;
}

/* _exit() and exec leave an orphan just as SIGKILL does, and only a parent is told which it was. */
#define LEAVE_BY(call)                                                                             \
    ({                                                                                             \
        prepare();                                                                                 \
        lap_leaving_(true);                                                                        \
        int failure_ = next.call;                                                                  \
        lap_leaving_(false);                                                                       \
        failure_;                                                                                  \
    })

LAP_API void _exit(int status)
{
    prepare();
    lap_leaving_(true);
    next._exit(status);
    __builtin_unreachable();
}

LAP_API void _Exit(int status)
{
    _exit(status);
}

LAP_API int execve(const char *path, char *const arguments[], char *const environment[])
{
    return LEAVE_BY(execve(path, arguments, environment));
}

LAP_API int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    return LEAVE_BY(execvpe(name, arguments, environment));
}

LAP_API int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return LEAVE_BY(fexecve(fd, arguments, environment));
}

LAP_API int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

LAP_API int execvp(const char *name, char *const arguments[])
{
    return execvpe(name, arguments, environ);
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
    LAP_API int function(const char *name, const char *first, ...)                                 \
    {                                                                                              \
        va_list rest;                                                                              \
                                                                                                   \
        va_start(rest, first);                                                                     \
        int failure = exec_list(exec, name, first, rest, has_environment);                         \
        va_end(rest);                                                                              \
        return failure;                                                                            \
    }

DEFINE_EXEC_LIST(execl, execve, false)
DEFINE_EXEC_LIST(execle, execve, true)
DEFINE_EXEC_LIST(execlp, execvpe, false)

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
