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
    struct iovec body = {(void *)notice, offsetof(struct lap_notice, path) + content_size};
    struct msghdr message = {
        .msg_name = &address, .msg_namelen = sizeof address, .msg_iov = &body, .msg_iovlen = 1};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof enclosed)] = {0};

    if (enclosed >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;

        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_len = CMSG_LEN(sizeof enclosed);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), &enclosed, sizeof enclosed);
    }
    LAP_FORMAT(address.sun_path, "%s", path);
    if (sendmsg(fd, &message, MSG_NOSIGNAL) > 0)
        return true;
    /* Anyone may take an abstract name that is free, so it is not tried once the socket has gone.
     */
    if (errno == EAGAIN || errno == ECONNREFUSED || !lap_reserve_root_has_changed())
        return false;
    memset(address.sun_path, 0, sizeof address.sun_path);
    lap_format(address.sun_path + 1, sizeof address.sun_path - 1, "%s", path);
    return sendmsg(fd, &message, MSG_NOSIGNAL) > 0;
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

static bool await_handover(int fd, const struct lap_notice *notice, const int ends[2])
{
    uint64_t deadline_ns = lap_clock_ns(CLOCK_MONOTONIC) + LAP_HANDOVER_WAIT_MS * LAP_NS_PER_MS;
    bool sent;
    char done;

    while (!(sent = send_notice(fd, notice, sizeof(struct lap_handover), ends[1])) &&
           errno == EAGAIN && lap_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        usleep(RETRY_US);
    /* From here the supervisor has the only other end, so its death ends the wait too. */
    close(ends[1]);
    return sent &&
           TEMP_FAILURE_RETRY(poll(&(struct pollfd){ends[0], POLLIN}, 1, LAP_HANDOVER_WAIT_MS)) >
               0 &&
           read(ends[0], &done, 1) == 1;
}

int lap_notify_handover(const struct lap_session *session, const struct lap_dump_request *request)
{
    struct lap_notice notice = {LAP_NOTICE_VERSION, LAP_NOTICE_HANDOVER, (uintptr_t)session->arena,
                                true};
    int fd = request->causes[0].signal ? open_socket() : -1, ends[2];
    bool done = false;

    if (fd < 0)
        return -ENOTCONN;
    describe_crash(request, &notice);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        done = await_handover(fd, &notice, ends);
        close(ends[0]);
    }
    close(fd);
    return done ? 0 : -ENOTCONN;
}
