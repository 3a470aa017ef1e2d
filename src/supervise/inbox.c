#include "supervise/inbox.h"

#include "base/scope.h"
#include "os/line.h"
#include "os/procfs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_GENERATIONS = 1024
};

static bool make_folder(struct lap_inbox *inbox)
{
    /* A socket's path must be short, which a folder that the user chose may not be. */
    const char *const places[] = {"/dev/shm", "/tmp", getenv("TMPDIR"), "/run"};

    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        LAP_FORMAT(inbox->folder, "%s/lastlap.run.XXXXXX", places[i] ? places[i] : "/var/tmp");
        if (inbox->folder[0] == '/' && mkdtemp(inbox->folder))
            return true;
    }
    inbox->folder[0] = '\0';
    return false;
}

int lap_inbox_open(struct lap_inbox *inbox, struct lap_error *err)
{
    const int on = 1;

    *inbox = (struct lap_inbox){.fd = -1, .address.sun_family = AF_UNIX};
    if (!make_folder(inbox))
        return lap_fail_errno(err, NULL,
                              "cannot make a folder for a socket in /dev/shm, /tmp or /run");
    LAP_FORMAT(inbox->address.sun_path, "%s/socket", inbox->folder);
    inbox->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (inbox->fd < 0 || setsockopt(inbox->fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) < 0 ||
        bind(inbox->fd, (struct sockaddr *)&inbox->address, sizeof inbox->address) < 0)
        return lap_fail_errno(err, inbox->address.sun_path, "cannot make the socket");
    /* Root's children often become other users. */
    if (geteuid() == 0 && chmod(inbox->address.sun_path, 0666) == 0)
        chmod(inbox->folder, 0711);
    return 0;
}

void lap_inbox_close(struct lap_inbox *inbox)
{
    lap_close_at_exit(&inbox->fd);
    if (!inbox->folder[0])
        return;
    unlink(inbox->address.sun_path);
    rmdir(inbox->folder);
}

static pid_t parent_of(pid_t pid)
{
    struct lap_procfs_stat stat;

    return lap_procfs_stat_of(pid, &stat) ? stat.parent : 0;
}

bool lap_is_descendant(pid_t pid)
{
    for (int i = 0; i < MAX_GENERATIONS && (pid = parent_of(pid)) > 0; i++)
        if (pid == getpid())
            return true;
    return false;
}

bool lap_inbox_take(const struct lap_inbox *inbox, struct lap_letter *out)
{
    for (;;) {
        /* With room for the credentials alone, the kernel closes any descriptor that is sent. */
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof out->sender)];
        struct iovec body = {&out->notice,
                             offsetof(struct lap_notice, path) + sizeof out->notice.path - 1};
        struct msghdr message = {&out->reply_to, sizeof out->reply_to, &body, 1,
                                 control,        sizeof control};

        memset(out, 0, sizeof *out);
        if (recvmsg(inbox->fd, &message, 0) < 0)
            return false;

        const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        if (!header || header->cmsg_type != SCM_CREDENTIALS ||
            out->notice.version != LAP_NOTICE_VERSION)
            continue;
        memcpy(&out->sender, CMSG_DATA(header), sizeof out->sender);
        out->reply_size = message.msg_namelen;
        if (out->sender.uid == getuid() || lap_is_descendant(out->sender.pid))
            return true;
    }
}

void lap_inbox_reply(const struct lap_inbox *inbox, const struct lap_letter *letter)
{
    if (letter->reply_size > sizeof letter->reply_to.sun_family)
        sendto(inbox->fd, "", 1, MSG_NOSIGNAL, (const struct sockaddr *)&letter->reply_to,
               letter->reply_size);
}
