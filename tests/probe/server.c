/*
 * Knows nothing of lastlap. It obeys lines on its standard input, and answers each with "done",
 * while as many threads as its argument says check the results of a hot function.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct job {
    unsigned long number;
    double share;
};

static atomic_ulong rounds;
static volatile long sink;

long handle(int request, const char *user);
double mix(const struct job *job, double weight);

__attribute__((noinline)) long handle(int request, const char *user)
{
    sink = (long)user;
    return 2L * request;
}

__attribute__((noinline)) double mix(const struct job *job, double weight)
{
    double sum = job->share * weight;

    for (unsigned long i = 0; i < job->number % 4; i++)
        sum += (double)(sink & 0) + 1; /* line: sum */
    return sum;
}

static void *work(void *unused)
{
    for (unsigned long number = 0;; number++) {
        struct job job = {number, (double)(number % 1024)};

        errno = EDOM;
        if (mix(&job, 0.5) != job.share / 2 + (double)(number % 4) || errno != EDOM)
            _exit(3);
        if (number % 1024 == 0 && ++rounds % 8 == 0)
            usleep(100);
    }
    return unused;
}

static void open_and_visit(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    int (*visit)(int) = library ? (int (*)(int))dlsym(library, "visit") : NULL;

    if (!visit)
        exit(4);
    sink = visit(12);
    dlclose(library);
}

static void obey(const char *line, const char *program)
{
    if (strncmp(line, "handle ", 7) == 0) {
        sink = handle((int)strtol(line + 7, NULL, 10), line);
    } else if (strncmp(line, "open ", 5) == 0) {
        open_and_visit(line + 5);
    } else if (strcmp(line, "fork") == 0 || strcmp(line, "exec") == 0) {
        if (fork() != 0) {
            wait(NULL);
            return;
        }
        if (*line == 'e')
            execl(program, program, "child", NULL);
        sink = handle(100, "forked");
        abort();
    } else if (strcmp(line, "work") == 0) {
        for (unsigned long start = rounds; rounds < start + 16;)
            usleep(100);
    } else {
        abort();
    }
}

int main(int count, char **arguments)
{
    struct epoll_event event = {EPOLLIN};
    int waiter = epoll_create1(0);
    char line[4096];
    pthread_t thread;

    if (count > 1 && strcmp(arguments[1], "child") == 0) {
        sink = handle(200, "executed");
        abort();
    }
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    epoll_ctl(waiter, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    for (long threads = count > 1 ? strtol(arguments[1], NULL, 10) : 0; threads > 0; threads--)
        pthread_create(&thread, NULL, work, NULL);
    for (;;) {
        size_t size = 0;

        if (write(STDOUT_FILENO, "done\n", 5) != 5)
            return 5;
        errno = ERANGE;
        if (epoll_wait(waiter, &event, 1, -1) != 1 || errno != ERANGE)
            return 6;
        while (size < sizeof line - 1 && read(STDIN_FILENO, line + size, 1) == 1 &&
               line[size] != '\n')
            size++;
        line[size] = '\0';
        if (!size)
            return 0;
        obey(line, arguments[0]);
    }
}
