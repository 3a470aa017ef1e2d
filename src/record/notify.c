/* Tells `lastlap run`, if there is one, about arenas, dumps and children. */
#include "arena/clock.h"
#include "base/macros.h"
#include "os/libc.h"
#include "os/line.h"
#include "record/crash.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    RETRY_US = 1000
};

static int open_socket(void)
{
    return lap_recorder.settings.supervisor[0]
               ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
               : -1;
}

/* `enclosed` is a descriptor to send along, or -1. */
static bool send_notice(int fd, const struct lap_notice *notice, size_t content_size, int enclosed)
{
    const char *path = lap_recorder.settings.supervisor;
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    LAP_FORMAT(address.sun_path, "%s", path);
    if (lap_notice_send(fd, &address, notice, content_size, enclosed))
        return true;
    /* Anyone may take an abstract name that is free, so it is not tried once the socket has gone.
     */
    if (errno == EAGAIN || errno == ECONNREFUSED || !lap_reserve_root_has_changed())
        return false;
    memset(address.sun_path, 0, sizeof address.sun_path);
    lap_format(address.sun_path + 1, sizeof address.sun_path - 1, "%s", path);
    return lap_notice_send(fd, &address, notice, content_size, enclosed);
}

/* Sends a notice that must not be lost to a full queue, and if `waits` awaits the answer. */
static enum lap_answer ask(const struct lap_notice *notice, size_t content_size, uint64_t limit_ms,
                           bool waits)
{
    uint64_t deadline_ns = lap_clock_ns(CLOCK_MONOTONIC) + limit_ms * LAP_NS_PER_MS;
    enum lap_answer answer = LAP_ANSWER_NONE;
    int fd = open_socket(), ends[2] = {-1, -1};

    if (fd < 0)
        return answer;
    waits = waits && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    while (!send_notice(fd, notice, content_size, ends[1]) && errno == EAGAIN &&
           lap_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        usleep(RETRY_US);
    close(fd);
    if (!waits)
        return answer;
    /* From here the supervisor has the only other end, so its death ends the wait too. */
    close(ends[1]);
    answer = lap_notice_await(ends[0], deadline_ns);
    close(ends[0]);
    return answer;
}

bool lap_notify_dumping(const struct lap_session *session, enum lap_dump_occasion occasion)
{
    struct lap_notice notice = {LAP_NOTICE_VERSION, LAP_NOTICE_DUMPING, (uintptr_t)session->arena,
                                occasion};

    if (lap_recorder.settings.together && occasion != LAP_OCCASION_RUNNING)
        return ask(&notice, 1, LAP_TOGETHER_WAIT_MS, true) != LAP_ANSWER_NEEDLESS;
    lap_notify(session, LAP_NOTICE_DUMPING, occasion != LAP_OCCASION_RUNNING, "");
    return true;
}

void lap_notify_dumped(const struct lap_session *session, bool crash, const char *path)
{
    struct lap_notice notice = {LAP_NOTICE_VERSION, LAP_NOTICE_DUMPED, (uintptr_t)session->arena,
                                crash};

    ask(&notice, LAP_FORMAT(notice.path, "%s", path) + 1, LAP_NOTICE_WAIT_MS, false);
}

void lap_notify_ending(const struct lap_session *session)
{
    ask(&(struct lap_notice){LAP_NOTICE_VERSION, LAP_NOTICE_ENDING, (uintptr_t)session->arena}, 1,
        LAP_TOGETHER_WAIT_MS, true);
}

void lap_notify(const struct lap_session *session, enum lap_notice_kind kind, bool crash,
                const char *path)
{
    const struct sockaddr unnamed = {.sa_family = AF_UNIX};
    int fd = open_socket();

    if (fd < 0)
        return;

    struct lap_notice notice = {LAP_NOTICE_VERSION, kind, (uintptr_t)session->arena, crash};
    size_t size = LAP_FORMAT(notice.path, "%s", path) + 1;
    /* Binding to no name has the kernel pick one, to which the reply can go. */
    bool waits = kind == LAP_NOTICE_DUMPING && lap_recorder.settings.supervisor_waits &&
                 bind(fd, &unnamed, sizeof unnamed.sa_family) == 0;

    if (send_notice(fd, &notice, size, -1) && waits)
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, LAP_NOTICE_WAIT_MS);
    close(fd);
}

void lap_notify_reaped(pid_t child, int wait_status)
{
    lap_process_note_child(wait_status);
    if (!lap_recorder.settings.supervisor[0])
        return;

    LAP_CRITICAL_SECTION;
    struct lap_notice notice = {LAP_NOTICE_VERSION, LAP_NOTICE_REAPED};
    const struct lap_reaped reaped = {child, wait_status};
    int fd = open_socket();

    if (fd < 0)
        return;
    memcpy(notice.content, &reaped, sizeof reaped);
    send_notice(fd, &notice, sizeof reaped, -1);
    close(fd);
}

static void describe_crash(const struct lap_dump_request *request, struct lap_notice *notice)
{
    const struct lap_dump_cause *cause = &request->causes[0];
    struct lap_handover handover = {
        .threads = (uintptr_t)request->threads,
        .thread_count = (uint32_t)request->thread_count,
        .thread_size = sizeof *request->threads,
        .message_address = cause->message_address,
        .thrown_count = LAP_MIN(cause->thrown_count, LAP_COUNT(handover.thrown_at)),
    };

    for (size_t i = 0; i < handover.thrown_count; i++)
        handover.thrown_at[i] = cause->thrown_at[i];
    LAP_FORMAT(handover.exception_type, "%s", cause->exception_type ? cause->exception_type : "");
    LAP_FORMAT(handover.message, "%s", cause->message ? cause->message : "");
    memcpy(notice->content, &handover, sizeof handover);
}

int lap_notify_handover(const struct lap_session *session, const struct lap_dump_request *request)
{
    struct lap_notice notice = {LAP_NOTICE_VERSION, LAP_NOTICE_HANDOVER, (uintptr_t)session->arena,
                                LAP_OCCASION_CRASH};

    describe_crash(request, &notice);
    return ask(&notice, sizeof(struct lap_handover), LAP_HANDOVER_WAIT_MS, true) ==
                   LAP_ANSWER_DUMPED
               ? 0
               : -ENOTCONN;
}
