#include "supervise/child.h"

#include "base/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

void lap_reserve_standard_descriptors(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    lap_close_at_exit(&fd);
}

__attribute__((noreturn)) static void become(const char *const *command, int gate)
{
    char go;

    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        execvp(command[0], (char *const *)command);
        int error = errno;
        send(gate, &error, sizeof error, MSG_NOSIGNAL);
    }
    _exit(LAP_RUN_FAILED);
}

int lap_child_fork(struct lap_child *child, const char *const *command, struct lap_error *err)
{
    sigset_t taken, inherited_mask;
    int ends[2];

    *child = (struct lap_child){
        .gate = -1, .signals = -1, .traceable = child->traceable, .hook = child->hook};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return lap_fail_errno(err, NULL, "cannot make a socket");

    LAP_AUTO_CLOSE int far_end = ends[1];
    child->gate = ends[0];

    /* The terminal sends these to the whole group, and both processes should stop. */
    sigfillset(&taken);
    sigdelset(&taken, SIGTTIN);
    sigdelset(&taken, SIGTTOU);
    sigprocmask(SIG_BLOCK, &taken, &inherited_mask);
    child->signals = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    if (child->signals < 0)
        return lap_fail_errno(err, NULL, "cannot watch for signals");

    /* Were SIGCHLD ignored, the kernel would throw the exit status away. */
    sighandler_t inherited_action = signal(SIGCHLD, SIG_DFL);
    child->pid = fork();
    if (child->pid < 0)
        return lap_fail_errno(err, NULL, "cannot fork");
    if (child->pid == 0) {
        close(child->gate);
        if (child->traceable) {
            prctl(PR_SET_PTRACER, getppid());
            send(far_end, "", 1, MSG_NOSIGNAL);
        }
        signal(SIGCHLD, inherited_action);
        sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
        become(command, far_end);
    }
    if (child->traceable && recv(child->gate, &(char){0}, 1, 0) < 0)
        return lap_fail_errno(err, NULL, "cannot start the command");
    return 0;
}

/* The other end of a pipe must see it close when the command closes it. */
static void let_go_of_input_and_output(void)
{
    LAP_AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
}

int lap_child_release(struct lap_child *child)
{
    LAP_AUTO_CLOSE int gate = lap_take_fd(&child->gate);
    int error = 0;

    send(gate, "", 1, MSG_NOSIGNAL);
    if (recv(gate, &error, sizeof error, MSG_WAITALL) == sizeof error)
        return error;
    let_go_of_input_and_output();
    return 0;
}

static bool was_sent_to_supervisor_alone(const struct lap_child *child,
                                         const struct signalfd_siginfo *info)
{
    /* The terminal signals the whole group, except that a hangup goes to the session's leader. */
    if (info->ssi_code > 0)
        return info->ssi_signo == SIGHUP && getsid(0) == getpid();
    /* Not the child's own kill(0, ...), nor the SIGPIPE or SIGXFSZ of a write made here. */
    return (pid_t)info->ssi_pid != child->pid && (pid_t)info->ssi_pid != getpid();
}

static void forward(const struct lap_child *child, const struct signalfd_siginfo *info)
{
    if (info->ssi_code == SI_QUEUE)
        sigqueue(child->pid, (int)info->ssi_signo,
                 (union sigval){.sival_ptr = (void *)info->ssi_ptr});
    else
        kill(child->pid, (int)info->ssi_signo);
}

static void reap(struct lap_child *child)
{
    int status;

    /* Any child, since as the first process of a container the supervisor inherits orphans. */
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid != child->pid && (WIFEXITED(status) || WIFSIGNALED(status)))
            lap_dump_hook_reaped(child->hook, pid, status);
        if (pid != child->pid)
            continue;
        child->stopped = WIFSTOPPED(status);
        child->ended = WIFEXITED(status) || WIFSIGNALED(status);
        child->wait_status = status;
    }
}

void lap_child_take_signals(struct lap_child *child)
{
    struct signalfd_siginfo info;

    while (read(child->signals, &info, sizeof info) == sizeof info) {
        if (!child->ended && was_sent_to_supervisor_alone(child, &info))
            forward(child, &info);
        if (info.ssi_signo == SIGTSTP || info.ssi_signo == SIGCONT)
            child->stop_asked = info.ssi_signo == SIGTSTP;
    }
    reap(child);
    if (child->stopped && child->stop_asked) {
        child->stop_asked = false;
        raise(SIGSTOP);
    }
}

void lap_child_close(struct lap_child *child)
{
    lap_close_at_exit(&child->gate);
    lap_close_at_exit(&child->signals);
}

int lap_end_like(int wait_status)
{
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);

    int number = WTERMSIG(wait_status);
    sigset_t only;

    /* A core of the supervisor would replace the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    return 128 + number; /* The first process of a container cannot kill itself. */
}
