#include "arena/notice.h"

#include "arena/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

bool lap_notice_send(int fd, const struct sockaddr_un *address, const struct lap_notice *notice,
                     size_t content_size, int enclosed)
{
    struct iovec body = {(void *)notice, offsetof(struct lap_notice, content) + content_size};
    struct msghdr message = {.msg_name = (void *)address,
                             .msg_namelen = sizeof *address,
                             .msg_iov = &body,
                             .msg_iovlen = 1};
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
    return sendmsg(fd, &message, MSG_NOSIGNAL) > 0;
}

enum lap_answer lap_notice_await(int fd, uint64_t deadline_ns)
{
    char answer = LAP_ANSWER_NONE;

    for (uint64_t now_ns; (now_ns = lap_clock_ns(CLOCK_MONOTONIC)) < deadline_ns;) {
        int ready = poll(&(struct pollfd){fd, POLLIN}, 1,
                         (int)((deadline_ns - now_ns) / LAP_NS_PER_MS) + 1);

        if (ready < 0 ? errno != EINTR : !ready || read(fd, &answer, 1) <= 0)
            break;
    }
    return (enum lap_answer)answer;
}
