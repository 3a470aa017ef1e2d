/* The events of `--record io`, for the wrappers in this folder. All keep errno. */
#ifndef LAP_INTERPOSE_RECORD_IO_H
#define LAP_INTERPOSE_RECORD_IO_H

#include "interpose/record/names.h"

#include <sys/uio.h>

enum lap_transfer_kind {
    LAP_IO_READ,
    LAP_IO_WRITE,
    LAP_IO_RECV,
    LAP_IO_SEND,
    LAP_IO_TLS_READ,
    LAP_IO_TLS_WRITE,
};

/* A call that has returned. If its result is negative, errno says why. */
struct lap_transfer {
    enum lap_transfer_kind kind;
    int fd;
    ssize_t result;
    uintptr_t caller;

    /* Read only as far as the result shows that the kernel has. NULL: it was never in memory. */
    const struct iovec *pieces;
    size_t piece_count;
    int flags; /* MSG_* */
    struct lap_peer peer;
};

void lap_io_transferred(const struct lap_transfer *call);

/* The same for the two commonest, with less to pass. They return `result`. */
ssize_t lap_io_read(int fd, const void *buffer, ssize_t result, uintptr_t caller);
ssize_t lap_io_wrote(int fd, const void *buffer, ssize_t result, uintptr_t caller);

/* These return `fd` or `result`. */
int lap_io_opened(int fd, const char *path, int flags, uintptr_t caller);
int lap_io_accepted(int listener, int fd, struct lap_peer peer, uintptr_t caller);
int lap_io_connected(int fd, int result, struct lap_peer peer, uintptr_t caller);

/* Before a descriptor is closed: returns whether to record that, and then has set *name. */
bool lap_io_closing(int fd, uintptr_t caller, struct lap_file_name *name);
void lap_io_closed(int fd, const struct lap_file_name *name, int result, uintptr_t caller);

void lap_io_logged(int priority, const char *text, size_t size, uintptr_t caller);

/* The thread is about to call vfork(). Until that returns in the parent, nothing is recorded. */
void lap_io_before_vfork(void);

/* stdio.c */
void lap_stdio_hook(void);

#endif
