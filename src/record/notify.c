/* Tells `lastlap run`, if there is one, about arenas and dumps. */
#include "os/line.h"
#include "record/recorder.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void lap_notify(const struct lap_session *session, enum lap_notice_kind kind, bool crash,
                const char *path)
{
    const struct lap_settings *settings = &lap_recorder.settings;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = settings->supervisor[0] ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
                                     : -1;

    if (fd < 0)
        return;

    struct lap_notice notice = {LAP_NOTICE_VERSION, kind, (uintptr_t)session->arena, crash};
    size_t size = offsetof(struct lap_notice, path) + LAP_FORMAT(notice.path, "%s", path) + 1;
    /* Binding to no name has the kernel pick one, to which the reply can go. */
    bool waits = kind == LAP_NOTICE_DUMPING && settings->supervisor_waits &&
                 bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) == 0;

    LAP_FORMAT(address.sun_path, "%s", settings->supervisor);
    if (sendto(fd, &notice, size, MSG_NOSIGNAL, (struct sockaddr *)&address, sizeof address) > 0 &&
        waits)
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, LAP_NOTICE_WAIT_MS);
    close(fd);
}
