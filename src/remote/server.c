#include "remote/server.h"

#include "remote/session.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

int lap_server_catch_signals(struct lap_error *err)
{
    static const int caught[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < LAP_COUNT(caught); i++)
        sigaddset(&set, caught[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    /* If it was inherited as ignored, none is sent. */
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);

    int fd = signalfd(-1, &set, SFD_CLOEXEC);

    return fd >= 0 ? fd : lap_fail_errno(err, NULL, "cannot catch signals");
}

static int take_signal(int signals)
{
    struct signalfd_siginfo info;

    return read(signals, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo : SIGTERM;
}

static _Noreturn void end_with(pid_t child, int signals)
{
    int status = 0;

    while (waitpid(child, &status, WNOHANG) == 0)
        if (take_signal(signals) != SIGCHLD)
            kill(child, SIGTERM);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

int lap_server_outlive_caller(int signals, struct lap_error *err)
{
    pid_t caller = getpid(), child = fork();

    if (child < 0)
        return lap_fail_errno(err, NULL, "cannot fork");
    if (child > 0)
        end_with(child, signals);
    /* A session of its own spares it a signal to the caller's whole process group. */
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != caller)
        raise(SIGTERM);
    return 0;
}

enum wake {
    WAKE_READY,
    WAKE_CHILD,
    WAKE_END,
};

static enum wake wait_once(int fd, short events, int signals)
{
    struct pollfd watched[] = {{signals, POLLIN, 0}, {fd, events, 0}};

    while (poll(watched, LAP_COUNT(watched), -1) < 0)
        if (errno != EINTR)
            return WAKE_END;
    if (watched[0].revents && take_signal(signals) != SIGCHLD)
        return WAKE_END;
    /* A process that is busy with signals must not keep the debugger from being heard. */
    return watched[1].revents ? WAKE_READY : WAKE_CHILD;
}

bool lap_server_wait(int fd, short events, int signals)
{
    enum wake wake;

    do
        wake = wait_once(fd, events, signals);
    while (wake == WAKE_CHILD);
    return wake == WAKE_READY;
}

/* In pieces that cannot block, so that a debugger which has stopped reading holds nothing up. */
static bool send_all(struct lap_out *wire, int output, int signals)
{
    for (size_t sent = 0; sent < wire->used;) {
        if (!lap_server_wait(output, POLLOUT, signals))
            return false;

        ssize_t count = write(output, wire->data + sent, LAP_MIN(wire->used - sent, PIPE_BUF));

        if (count < 0 && errno != EAGAIN)
            return false;
        sent += (size_t)LAP_MAX(count, 0);
    }
    wire->used = 0;
    return true;
}

/* False when the debugger has gone. */
static bool receive(struct lap_gdb_session *session, int input, int output, int signals)
{
    uint8_t bytes[16384];
    ssize_t count = read(input, bytes, sizeof(bytes));

    for (ssize_t used = 0; used < count && !session->over && !session->wire.error;) {
        used += (ssize_t)lap_gdb_session_feed(session, bytes + used, (size_t)(count - used));
        if (!send_all(&session->wire, output, signals))
            return false;
    }
    return count > 0 || (count < 0 && errno == EAGAIN);
}

int lap_server_run(struct lap_target *target, int input, int output, int signals,
                   struct lap_error *err)
{
    LAP_AUTO(lap_gdb_session_close) struct lap_gdb_session *session = NULL;
    int status = lap_gdb_session_open(target, &session, err);

    if (status == 0 && target->attach)
        status = target->attach(target, err);
    if (status < 0)
        return status;

    while (!session->over && !session->wire.error) {
        enum wake wake = wait_once(input, POLLIN, signals);

        if (wake == WAKE_END || (wake == WAKE_READY && !receive(session, input, output, signals)))
            return 0;
        /* Whatever woke the server: any of the waits above may have taken a SIGCHLD. */
        lap_gdb_session_check(session);
        if (!send_all(&session->wire, output, signals))
            return 0;
    }
    if (session->wire.error)
        return lap_fail_memory(err);
    if (!session->greeted)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                        "the client does not speak the gdb-remote protocol");
    /* A debugger that still has an acknowledgement to send would take a closed pipe for a fault. */
    if (!session->no_acknowledgements)
        lap_server_wait(input, POLLIN, signals);
    return 0;
}
