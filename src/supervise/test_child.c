#include "supervise/test_child.h"

#include "base/scope.h"
#include "supervise/environment.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <lastlap.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define FROM(library, function) ((__typeof__(function) *)dlsym(library, #function))

/* Through the library that `lastlap run` would preload. Returns what went wrong, or "". */
static const char *record(const char *preload)
{
    static const char sample[] = "This sentence is read through a reference.";
    void *library = dlopen(preload, RTLD_NOW);
    struct lap_record *event = NULL;

    if (!library)
        return dlerror();

    int status = FROM(library, lap_start)(NULL);
    if (status == 0)
        status = FROM(library, lap_record_open)(
            "event " LAP_TEST_CHILD_EVENT ": ref " LAP_TEST_CHILD_FIELD, &event);
    if (status < 0)
        return strerror(-status);
    FROM(library, lap_record_add_ref)(event, sample, sizeof sample, LAP_CHECK);
    FROM(library, lap_record_commit)(event);
    return "";
}

__attribute__((noreturn)) static void live_and_crash(const char *preload, const char *folder,
                                                     int line)
{
    volatile char *forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char byte;

    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSEGV, SIG_DFL);
    setenv("LASTLAP_DIR", folder, 1);
    unsetenv("LASTLAP_EVENTS");
    unsetenv("LASTLAP_SUPERVISOR");

    const char *trouble = record(preload);
    if (send(line, trouble, strlen(trouble) + 1, MSG_NOSIGNAL) > 0 && !*trouble &&
        read(line, &byte, 1) == 0)
        *forbidden = 1;
    _exit(1);
}

int lap_test_child_start(struct lap_test_child *child, const char *folder, struct lap_error *err)
{
    LAP_AUTO_FREE char *preload = NULL;
    char trouble[400] = "it died";
    int ends[2], status = lap_find_preload(&preload, err);

    if (status < 0)
        return status;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return lap_fail_errno(err, NULL, "cannot make a socket");
    signal(SIGCHLD, SIG_DFL);
    *child = (struct lap_test_child){fork(), ends[0]};
    if (child->pid == 0) {
        close(ends[0]);
        live_and_crash(preload, folder, ends[1]);
    }
    close(ends[1]);
    if (child->pid < 0) {
        close(ends[0]);
        return lap_fail_errno(err, NULL, "cannot fork");
    }
    if (read(child->line, trouble, sizeof trouble - 1) == 1)
        return 0;
    lap_test_child_end(child, SIGKILL);
    return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "a test child could not record: %s",
                    trouble);
}

int lap_test_child_end(struct lap_test_child *child, int signal_number)
{
    int status = 0;

    if (signal_number)
        kill(child->pid, signal_number);
    close(child->line);
    waitpid(child->pid, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}
