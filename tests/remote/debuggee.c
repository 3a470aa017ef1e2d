/*
 * A process to attach to. It reads commands from standard input, a letter each, and answers each
 * with a line once it is done, so a test can tell that it is alive and well.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, used))

volatile long counter;
static volatile sig_atomic_t signals;
static char **arguments;

KEPT static long fibonacci(long n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KEPT static void landmark(long value)
{
    counter += value;
}

static void nothing(void)
{
}

/* Each call takes three bytes of Intel PT. */
static long call_indirectly(long count)
{
    void (*volatile function)(void) = nothing;

    for (long i = 0; i < count; i++)
        function();
    return count;
}

KEPT static void *worker(void *unused)
{
    prctl(PR_SET_NAME, "a<b>&\"\x01");
    landmark(fibonacci(7));
    for (;;)
        pause();
    return unused;
}

static void *brief_worker(void *unused)
{
    landmark(0);
    return unused;
}

static void *churn(void *unused)
{
    for (pthread_t thread; pthread_create(&thread, NULL, brief_worker, NULL) == 0;)
        pthread_join(thread, NULL);
    return unused;
}

static void *spin(void *unused)
{
    for (;;)
        landmark(0);
    return unused;
}

static void *replace_program(void *unused)
{
    execv(arguments[0], arguments);
    return unused;
}

static pthread_t start(void *(*function)(void *))
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, function, NULL))
        abort();
    return thread;
}

static long status_of(pid_t child)
{
    int status = -1;

    waitpid(child, &status, 0);
    return status;
}

static long fork_child(void)
{
    pid_t child = fork();

    if (child == 0) {
        landmark(1);
        _exit(0);
    }
    return status_of(child);
}

static void *serve(void *unused);

static long obey(int command)
{
    switch (command) {
    case 'f':
        landmark(fibonacci(10));
        return counter;
    case 'F':
        landmark(call_indirectly(2000));
        return counter;
    case 't':
        return start(worker) != 0;
    case 'b':
        return pthread_join(start(brief_worker), NULL);
    case 'c':
        return start(churn) != 0;
    case 's':
        return start(spin) != 0;
    case 'k':
        return fork_child();
    case 'v':
        return system("exit 0"); /* By vfork. */
    case 'l':
        return dlopen("libm.so.6", RTLD_NOW) != NULL;
    case 'e':
        return pthread_join(start(replace_program), NULL);
    case 'm':
        start(serve);
        pthread_exit(NULL);
    case 'u':
        return signals;
    case 'x':
        exit(7);
    default:
        return counter;
    }
}

static void *serve(void *unused)
{
    puts("ready");
    for (char command; read(0, &command, 1) == 1;)
        printf("%ld\n", obey(command));
    exit(0);
    return unused;
}

static void count_signal(int number)
{
    (void)number;
    signals++;
}

int main(int count, char **given)
{
    (void)count;
    arguments = given;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGUSR1, count_signal);
    serve(NULL);
}
