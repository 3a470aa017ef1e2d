/* The socket on which the command and its descendants tell the supervisor of arenas and dumps. */
#ifndef LAP_SUPERVISE_INBOX_H
#define LAP_SUPERVISE_INBOX_H

#include "arena/notice.h"
#include "base/error.h"

#include <sys/socket.h>
#include <sys/un.h>

struct lap_inbox {
    int fd, abstract_fd; /* The second is for processes in a chroot. It may be -1. */
    char folder[64];
    struct sockaddr_un address;
};

struct lap_letter {
    struct lap_notice notice;
    struct ucred sender; /* From the kernel. */
    struct sockaddr_un reply_to;
    socklen_t reply_size;
    int enclosed; /* A socket on which the sender waits, which the taker closes; or -1. */
};

int lap_inbox_open(struct lap_inbox *inbox, struct lap_error *err);
void lap_inbox_close(struct lap_inbox *inbox);

/* False when none is waiting. Letters from other users' processes, unless ours, are dropped. */
bool lap_inbox_take(const struct lap_inbox *inbox, struct lap_letter *out);

/* For a process that the supervisor has forked. */
void lap_inbox_post(const struct lap_inbox *inbox, const struct lap_notice *notice);
void lap_inbox_reply(const struct lap_inbox *inbox, const struct lap_letter *letter);

/* Has the process's supervisor, if it is this user's, add its captures and history to a dump. */
void lap_inbox_ask_for_captures(pid_t pid, const char *dump);

/* Whether a process descends from this one, through parents that are still alive. */
bool lap_is_descendant(pid_t pid);

#endif
