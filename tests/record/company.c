/* Scenarios for test_company.py: other handlers, forks and libraries. */
#include "scenario.h"

#include <dirent.h>
#include <dlfcn.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static struct sigaction older;
static const char *manner;
static char *guarded;
static sigjmp_buf recovery;

/* Like a collector's write barrier: it mends its own faults, and passes on the others. */
static void collector(int number, siginfo_t *info, void *context)
{
    if (info->si_addr == guarded && is(manner, "jumps"))
        siglongjmp(recovery, 1);
    if (info->si_addr == guarded)
        mprotect(guarded, 4096, PROT_READ | PROT_WRITE);
    else if (older.sa_flags & SA_SIGINFO)
        older.sa_sigaction(number, info, context);
    else
        signal(number, SIG_DFL);
}

SCENARIO(recovering)
{
    static volatile int round;

    manner = argument;
    guarded = map_pages(1);
    if (is(argument, "after"))
        start();
    handle(SIGSEGV, collector, is(argument, "jumps") ? SA_NODEFER : 0, &older);
    start();
    for (round = 0; round < 100; round++) {
        mprotect(guarded, 4096, PROT_NONE);
        if (!sigsetjmp(recovery, 0))
            *(volatile char *)guarded = 1;
        LAP_TRACE("recovered", LAP_I32("round", round));
    }
    CHECK(access(getenv("LASTLAP_DIR"), F_OK) < 0);
    say("went on\n");
    crash();
}

static void reporter(int number, siginfo_t *info, void *context)
{
    say("reported\n");
    if (is(manner, "exit"))
        exit(9);
    if (is(manner, "_exit"))
        _exit(9);
    if (is(manner, "bare_exit"))
        syscall(SYS_exit_group, 9);
    if (is(manner, "abort"))
        abort();
    if (is(manner, "later_calls")) {
        older.sa_sigaction(number, info, context);
        say("and went on\n");
        return;
    }
    if (is(manner, "own") || is(manner, "own_and_ours"))
        CHECK(lap_crash(number, info, context) == 0);
    sigaction(number, &older, NULL);
    if (!is(manner, "return"))
        raise(number);
}

SCENARIO(reporter)
{
    struct lap_config config = {.size = sizeof config};

    manner = argument;
    config.flags = is(argument, "own") || is(argument, "opt_out") ? LAP_NO_HANDLER : 0;
    if (strncmp(argument, "later", 5) == 0 || is(argument, "own_and_ours"))
        start();
    handle(SIGSEGV, reporter, is(argument, "one_shot") ? SA_RESETHAND | SA_NODEFER : 0, &older);
    CHECK(lap_start(&config) == 0);
    LAP_TRACE("last");
    crash();
}

SCENARIO(ignored)
{
    signal(SIGTRAP, SIG_IGN);
    start();
    kill(getpid(), SIGTRAP);
}

SCENARIO(alone)
{
    int entries = 0;

    start();
    LAP_TRACE("event");
    snapshot();

    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    while (readdir(tasks))
        entries++;
    closedir(tasks);
    CHECK(entries == 3);
}

static void mark(const char *who)
{
    for (int i = 0; i < 3; i++)
        LAP_TRACE("mark", LAP_STR("who", who), LAP_I32("pid", getpid()));
}

static void *mark_once(void *who)
{
    mark(who);
    return NULL;
}

static void *keep_busy(void *unused)
{
    for (;;) {
        LAP_TRACE("busy");
        pthread_join(spawn(mark_once, (uintptr_t) "helper"), NULL);
    }
    return unused;
}

static void await(pid_t child, int expected)
{
    int status;

    CHECK(waitpid(child, &status, 0) == child && (status & ~WCOREFLAG) == expected);
}

SCENARIO(forks)
{
    start();
    mark("parent");
    if (is(argument, "busy"))
        spawn(keep_busy, 0);
    for (int i = 0; i < 5; i++) {
        pid_t child = is(argument, "raw") ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();

        if (child == 0) {
            pthread_t threads[3];
            size_t count = is(argument, "threads") ? 3 : 0;

            for (size_t k = 0; k < count; k++)
                threads[k] = spawn(mark_once, (uintptr_t) "child");
            for (size_t k = 0; k < count; k++)
                pthread_join(threads[k], NULL);
            mark("child");
            crash();
        }
        await(child, SIGSEGV);
    }
    mark("parent");
    snapshot();
}

SCENARIO(execs)
{
    start();
    mark("parent");

    pid_t child = fork();
    if (child == 0)
        _exit(execlp("true", "true", NULL));
    await(child, 0);
    child = fork();
    if (child == 0) {
        mark("child");
        exit(0);
    }
    await(child, 0);
    raise(SIGKILL);
}

SCENARIO(daemon)
{
    start();
    mark("parent");
    if (fork())
        exit(0);
    setsid();
    mark("daemon");
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    pthread_join(spawn(mark_once, (uintptr_t) "thread"), NULL);
    if (is(argument, "kill"))
        raise(SIGKILL);
    crash();
}

/* Opens, calls and closes each library in a list such as "a.so:b.so". */
SCENARIO(plugins)
{
    char *paths = strdup(argument);

    start();
    for (char *path; (path = strsep(&paths, ":"));) {
        void *library = dlopen(path, RTLD_NOW);
        void (*entry)(void) = library ? (void (*)(void))dlsym(library, "plugin_entry") : NULL;

        CHECK(entry);
        LAP_TRACE("host");
        entry();
        entry();
        printf("%p\n", (void *)entry);
        dlclose(library);
    }
    crash();
}
