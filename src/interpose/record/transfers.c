/* The wrappers of the calls that move data. */
#include "interpose/record/io.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* What _FORTIFY_SOURCE turns the calls into. `room` is the size that the compiler knew. */
ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);
ssize_t __pread_chk(int fd, void *buffer, size_t size, off_t offset, size_t room);
ssize_t __pread64_chk(int fd, void *buffer, size_t size, off64_t offset, size_t room);
ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                       __SOCKADDR_ARG from, socklen_t *from_size);

/* clang-format off */
#define WRAPPED(X)                                                                                 \
    X(read) X(__read_chk) X(pread) X(pread64) X(__pread_chk) X(__pread64_chk)                      \
    X(readv) X(preadv) X(preadv64) X(preadv2) X(preadv64v2)                                        \
    X(write) X(pwrite) X(pwrite64)                                                                 \
    X(writev) X(pwritev) X(pwritev64) X(pwritev2) X(pwritev64v2)                                   \
    X(sendfile) X(sendfile64) X(splice)                                                            \
    X(recv) X(__recv_chk) X(recvfrom) X(__recvfrom_chk) X(recvmsg) X(recvmmsg)                     \
    X(send) X(sendto) X(sendmsg) X(sendmmsg)
/* clang-format on */
LAP_WRAPPERS(transfers, WRAPPED);

#define LIST(...) __VA_ARGS__

/* `more` and `passed` are the further parameters and arguments, each list with a leading comma. */
#define PLAIN(name, record, type, more, passed)                                                    \
    ssize_t LAP_WRAPPER(name)(int fd, type buffer, size_t size LIST more)                          \
    {                                                                                              \
        return record(fd, buffer, LAP_NEXT(name)(fd, buffer, size LIST passed), LAP_CALLER());     \
    }

PLAIN(read, lap_io_read, void *, (), ())
PLAIN(__read_chk, lap_io_read, void *, (, size_t room), (, room))
PLAIN(pread, lap_io_read, void *, (, off_t at), (, at))
PLAIN(pread64, lap_io_read, void *, (, off64_t at), (, at))
PLAIN(__pread_chk, lap_io_read, void *, (, off_t at, size_t room), (, at, room))
PLAIN(__pread64_chk, lap_io_read, void *, (, off64_t at, size_t room), (, at, room))
PLAIN(write, lap_io_wrote, const void *, (), ())
PLAIN(pwrite, lap_io_wrote, const void *, (, off_t at), (, at))
PLAIN(pwrite64, lap_io_wrote, const void *, (, off64_t at), (, at))

static ssize_t record(struct lap_transfer call)
{
    lap_io_transferred(&call);
    return call.result;
}

#define VECTORED(name, kind, more, passed)                                                         \
    ssize_t LAP_WRAPPER(name)(int fd, const struct iovec *pieces, int count LIST more)             \
    {                                                                                              \
        ssize_t result = LAP_NEXT(name)(fd, pieces, count LIST passed);                            \
                                                                                                   \
        return record((struct lap_transfer){kind, fd, result, LAP_CALLER(), pieces, count});       \
    }

VECTORED(readv, LAP_IO_READ, (), ())
VECTORED(preadv, LAP_IO_READ, (, off_t at), (, at))
VECTORED(preadv64, LAP_IO_READ, (, off64_t at), (, at))
VECTORED(preadv2, LAP_IO_READ, (, off_t at, int flags), (, at, flags))
VECTORED(preadv64v2, LAP_IO_READ, (, off64_t at, int flags), (, at, flags))
VECTORED(writev, LAP_IO_WRITE, (), ())
VECTORED(pwritev, LAP_IO_WRITE, (, off_t at), (, at))
VECTORED(pwritev64, LAP_IO_WRITE, (, off64_t at), (, at))
VECTORED(pwritev2, LAP_IO_WRITE, (, off_t at, int flags), (, at, flags))
VECTORED(pwritev64v2, LAP_IO_WRITE, (, off64_t at, int flags), (, at, flags))

/* These bytes never pass through the process, so the events have only their number. */

ssize_t LAP_WRAPPER(sendfile)(int to, int from, off_t *at, size_t size)
{
    return lap_io_wrote(to, NULL, LAP_NEXT(sendfile)(to, from, at, size), LAP_CALLER());
}

ssize_t LAP_WRAPPER(sendfile64)(int to, int from, off64_t *at, size_t size)
{
    return lap_io_wrote(to, NULL, LAP_NEXT(sendfile64)(to, from, at, size), LAP_CALLER());
}

ssize_t LAP_WRAPPER(splice)(int from, off64_t *from_at, int to, off64_t *to_at, size_t size,
                            unsigned flags)
{
    ssize_t result = LAP_NEXT(splice)(from, from_at, to, to_at, size, flags);

    lap_io_read(from, NULL, result, LAP_CALLER());
    return lap_io_wrote(to, NULL, result, LAP_CALLER());
}

static ssize_t record_message(enum lap_transfer_kind kind, int fd, struct iovec buffer, int flags,
                              struct lap_peer peer, ssize_t result, uintptr_t caller)
{
    return record((struct lap_transfer){kind, fd, result, caller, &buffer, 1, flags, peer});
}

ssize_t LAP_WRAPPER(recv)(int fd, void *buffer, size_t size, int flags)
{
    return record_message(LAP_IO_RECV, fd, (struct iovec){buffer, size}, flags,
                          (struct lap_peer){0}, LAP_NEXT(recv)(fd, buffer, size, flags),
                          LAP_CALLER());
}

ssize_t LAP_WRAPPER(__recv_chk)(int fd, void *buffer, size_t size, size_t room, int flags)
{
    return record_message(LAP_IO_RECV, fd, (struct iovec){buffer, size}, flags,
                          (struct lap_peer){0}, LAP_NEXT(__recv_chk)(fd, buffer, size, room, flags),
                          LAP_CALLER());
}

ssize_t LAP_WRAPPER(recvfrom)(int fd, void *buffer, size_t size, int flags, __SOCKADDR_ARG from,
                              socklen_t *from_size)
{
    struct lap_peer peer = lap_peer_room(from.__sockaddr__, from_size);
    ssize_t result = LAP_NEXT(recvfrom)(fd, buffer, size, flags, from, from_size);

    return record_message(LAP_IO_RECV, fd, (struct iovec){buffer, size}, flags,
                          lap_peer_filled(peer, from_size), result, LAP_CALLER());
}

ssize_t LAP_WRAPPER(__recvfrom_chk)(int fd, void *buffer, size_t size, size_t room, int flags,
                                    __SOCKADDR_ARG from, socklen_t *from_size)
{
    struct lap_peer peer = lap_peer_room(from.__sockaddr__, from_size);
    ssize_t result = LAP_NEXT(__recvfrom_chk)(fd, buffer, size, room, flags, from, from_size);

    return record_message(LAP_IO_RECV, fd, (struct iovec){buffer, size}, flags,
                          lap_peer_filled(peer, from_size), result, LAP_CALLER());
}

ssize_t LAP_WRAPPER(send)(int fd, const void *buffer, size_t size, int flags)
{
    return record_message(LAP_IO_SEND, fd, (struct iovec){(void *)buffer, size}, flags,
                          (struct lap_peer){0}, LAP_NEXT(send)(fd, buffer, size, flags),
                          LAP_CALLER());
}

ssize_t LAP_WRAPPER(sendto)(int fd, const void *buffer, size_t size, int flags,
                            __CONST_SOCKADDR_ARG to, socklen_t to_size)
{
    return record_message(LAP_IO_SEND, fd, (struct iovec){(void *)buffer, size}, flags,
                          lap_peer_room(to.__sockaddr__, &to_size),
                          LAP_NEXT(sendto)(fd, buffer, size, flags, to, to_size), LAP_CALLER());
}

/* The header is read only if the call succeeded. `room` is for the peer's address. */
static ssize_t record_header(struct lap_transfer call, const struct msghdr *header, socklen_t room)
{
    if (call.result >= 0 && header) {
        call.pieces = header->msg_iov;
        call.piece_count = header->msg_iovlen;
        call.peer = lap_peer_filled(lap_peer_room(header->msg_name, &room), &header->msg_namelen);
    }
    return record(call);
}

/* One event for each message, or one for the failure. */
static int record_headers(struct lap_transfer call, const struct mmsghdr *messages, socklen_t room)
{
    int count = (int)call.result;

    if (count < 0)
        record(call);
    for (int i = 0; i < count; i++) {
        call.result = messages[i].msg_len;
        record_header(call, &messages[i].msg_hdr, room);
    }
    return count;
}

ssize_t LAP_WRAPPER(recvmsg)(int fd, struct msghdr *header, int flags)
{
    socklen_t room = header ? header->msg_namelen : 0;
    ssize_t result = LAP_NEXT(recvmsg)(fd, header, flags);

    return record_header(
        (struct lap_transfer){LAP_IO_RECV, fd, result, LAP_CALLER(), .flags = flags}, header, room);
}

int LAP_WRAPPER(recvmmsg)(int fd, struct mmsghdr *messages, unsigned count, int flags,
                          struct timespec *timeout)
{
    socklen_t room = UINT32_MAX;

    for (unsigned i = 0; messages && i < LAP_MIN(count, UIO_MAXIOV); i++)
        room = LAP_MIN(room, messages[i].msg_hdr.msg_namelen);

    int result = LAP_NEXT(recvmmsg)(fd, messages, count, flags, timeout);
    return record_headers(
        (struct lap_transfer){LAP_IO_RECV, fd, result, LAP_CALLER(), .flags = flags}, messages,
        room);
}

ssize_t LAP_WRAPPER(sendmsg)(int fd, const struct msghdr *header, int flags)
{
    ssize_t result = LAP_NEXT(sendmsg)(fd, header, flags);

    return record_header(
        (struct lap_transfer){LAP_IO_SEND, fd, result, LAP_CALLER(), .flags = flags}, header,
        UINT32_MAX);
}

int LAP_WRAPPER(sendmmsg)(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    int result = LAP_NEXT(sendmmsg)(fd, messages, count, flags);

    return record_headers(
        (struct lap_transfer){LAP_IO_SEND, fd, result, LAP_CALLER(), .flags = flags}, messages,
        UINT32_MAX);
}
