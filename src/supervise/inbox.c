#include "supervise/inbox.h"

#include "base/scope.h"
#include "os/line.h"
#include "os/procfs.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_GENERATIONS = 1024,
    MAX_ENVIRONMENT = 1 << 20,
    CAPTURES_WAIT_MS = 20000,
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

static int listen_at(const struct sockaddr_un *address)
{
    LAP_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const int on = 1;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) < 0 ||
        bind(fd, (const struct sockaddr *)address, sizeof *address) < 0)
        return -1;
    return lap_take_fd(&fd);
}

int lap_inbox_open(struct lap_inbox *inbox, struct lap_error *err)
{
    *inbox = (struct lap_inbox){.fd = -1, .abstract_fd = -1, .address.sun_family = AF_UNIX};
    if (!make_folder(inbox))
        return lap_fail_errno(err, NULL,
                              "cannot make a folder for a socket in /dev/shm, /tmp or /run");
    LAP_FORMAT(inbox->address.sun_path, "%s/socket", inbox->folder);
    inbox->fd = listen_at(&inbox->address);
    if (inbox->fd < 0)
        return lap_fail_errno(err, inbox->address.sun_path, "cannot make the socket");

    struct sockaddr_un abstract = {.sun_family = AF_UNIX};
    lap_format(abstract.sun_path + 1, sizeof abstract.sun_path - 1, "%s", inbox->address.sun_path);
    inbox->abstract_fd = listen_at(&abstract);
    /* Root's children often become other users. */
    if (geteuid() == 0 && chmod(inbox->address.sun_path, 0666) == 0)
        chmod(inbox->folder, 0711);
    return 0;
}

void lap_inbox_close(struct lap_inbox *inbox)
{
    lap_close_at_exit(&inbox->fd);
    lap_close_at_exit(&inbox->abstract_fd);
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

/* Returns whether the sender is known. Of several descriptors, the last is kept. */
static bool read_control(struct msghdr *message, struct lap_letter *out)
{
    bool signed_by_kernel = false;

    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
         header = CMSG_NXTHDR(message, header)) {
        if (header->cmsg_type == SCM_CREDENTIALS) {
            memcpy(&out->sender, CMSG_DATA(header), sizeof out->sender);
            signed_by_kernel = true;
        }
        for (size_t at = 0; header->cmsg_type == SCM_RIGHTS && CMSG_LEN(at) < header->cmsg_len;
             at += sizeof out->enclosed) {
            lap_close_at_exit(&out->enclosed);
            memcpy(&out->enclosed, CMSG_DATA(header) + at, sizeof out->enclosed);
        }
    }
    return signed_by_kernel;
}

static bool take_from(int fd, struct lap_letter *out)
{
    for (;;) {
        _Alignas(
            struct cmsghdr) char control[CMSG_SPACE(sizeof out->sender) + CMSG_SPACE(sizeof fd)];
        struct iovec body = {&out->notice,
                             offsetof(struct lap_notice, path) + sizeof out->notice.path - 1};
        struct msghdr message = {&out->reply_to, sizeof out->reply_to, &body, 1,
                                 control,        sizeof control};

        *out = (struct lap_letter){.enclosed = -1};
        if (recvmsg(fd, &message, MSG_CMSG_CLOEXEC) < 0)
            return false;
        out->reply_size = message.msg_namelen;

        bool welcome = read_control(&message, out) && out->notice.version == LAP_NOTICE_VERSION &&
                       (out->sender.uid == getuid() || lap_is_descendant(out->sender.pid));
        if (welcome)
            return true;
        lap_close_at_exit(&out->enclosed);
    }
}

bool lap_inbox_take(const struct lap_inbox *inbox, struct lap_letter *out)
{
    return take_from(inbox->fd, out) || take_from(inbox->abstract_fd, out);
}

void lap_inbox_post(const struct lap_inbox *inbox, const struct lap_notice *notice)
{
    LAP_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    sendto(fd, notice, sizeof *notice, MSG_NOSIGNAL | MSG_DONTWAIT,
           (const struct sockaddr *)&inbox->address, sizeof inbox->address);
}

void lap_inbox_reply(const struct lap_inbox *inbox, const struct lap_letter *letter)
{
    if (letter->reply_size > sizeof letter->reply_to.sun_family)
        sendto(inbox->fd, "", 1, MSG_NOSIGNAL, (const struct sockaddr *)&letter->reply_to,
               letter->reply_size);
}

/* The process chooses what its environment says, so the path must look like one of ours. */
static bool find_capturing_supervisor(pid_t pid, struct sockaddr_un *address)
{
    static const char key[] = "LASTLAP_SUPERVISOR=";
    LAP_AUTO_FREE char *text = calloc(1, MAX_ENVIRONMENT);
    bool captures = false;
    struct stat status;

    if (!text || !lap_procfs_read(pid, "environ", text, MAX_ENVIRONMENT - 1))
        return false;
    for (const char *entry = text; *entry; entry += strlen(entry) + 1) {
        captures |= strcmp(entry, "LASTLAP_SUPERVISOR_WAIT=1") == 0 ||
                    strcmp(entry, "LASTLAP_SUPERVISOR_DRAINS=1") == 0;
        if (strncmp(entry, key, strlen(key)) == 0)
            LAP_FORMAT(address->sun_path, "%s", entry + strlen(key));
    }
    return captures && lap_glob_match(lap_text_of("/*/lastlap.run.*/socket"), address->sun_path) &&
           lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
           status.st_uid == geteuid();
}

void lap_inbox_ask_for_captures(pid_t pid, const char *dump)
{
    LAP_AUTO_FREE char *absolute = realpath(dump, NULL);
    LAP_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const struct sockaddr unnamed = {.sa_family = AF_UNIX};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct lap_notice notice = {LAP_NOTICE_VERSION, LAP_NOTICE_SNAPSHOT};
    struct lap_outside_snapshot snapshot = {pid};

    if (!absolute || fd < 0 || !find_capturing_supervisor(pid, &address))
        return;
    LAP_FORMAT(snapshot.path, "%s", absolute);
    memcpy(notice.content, &snapshot, sizeof snapshot);
    if (bind(fd, &unnamed, sizeof unnamed.sa_family) == 0 &&
        sendto(fd, &notice, offsetof(struct lap_notice, content) + sizeof snapshot, MSG_NOSIGNAL,
               (const struct sockaddr *)&address, sizeof address) > 0)
        poll(&(struct pollfd){fd, POLLIN}, 1, CAPTURES_WAIT_MS);
}
