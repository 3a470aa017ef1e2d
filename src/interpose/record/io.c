#include "interpose/record/io.h"

#include "base/parse.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    DEFAULT_HEAD = 256,
    MOST_PIECES = 32,
    PIECE_SIZE = sizeof(uint64_t) + sizeof(uint32_t),
    PIECES_HEADER = 2 * sizeof(uint64_t) + sizeof(uint16_t),
};

#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#define FILE_FIELD(name) LAP_TEXT(LAP_RECORDED_FILE, (name)->text, (name)->size)
#define OUTCOME(result) LAP_I64("result", result), LAP_I32("errno", (result) < 0 ? errno : 0)

static uint32_t data_flags = LAP_FRESH | LAP_TEXTUAL_ | LAP_KEEP_HEAD_OF(DEFAULT_HEAD);

/* Set from a call of vfork() until the thread is seen to be this process again. */
static LAP_PER_THREAD pid_t vfork_parent;

static void forget_vfork(void)
{
    vfork_parent = 0;
}

void lap_recording_prepare(void)
{
    uint64_t head;

    if (lap_parse_size(lap_text_of(getenv(LAP_IO_HEAD_VARIABLE)), &head))
        data_flags = LAP_FRESH | LAP_TEXTUAL_ |
                     (head ? LAP_KEEP_HEAD_OF(LAP_MIN(head, LAP_LARGEST_IO_HEAD)) : 0);
    pthread_atfork(NULL, NULL, forget_vfork);
    lap_stdio_hook();
}

void lap_io_before_vfork(void)
{
    if (!vfork_parent)
        vfork_parent = getpid();
}

/* A child of vfork() has its parent's rings and names, and descriptors of its own. */
__attribute__((cold, noinline)) static bool is_back_from_vfork(void)
{
    if (getpid() != vfork_parent)
        return false;
    vfork_parent = 0;
    return true;
}

ALWAYS_INLINE bool may_record(uintptr_t caller)
{
    return (LAP_LIKELY(!vfork_parent) || is_back_from_vfork()) && lap_may_record(caller);
}

ALWAYS_INLINE void trace(enum lap_transfer_kind kind, int fd, const struct lap_file_name *name,
                         ssize_t result, int flags, struct lap_value_ data, uintptr_t caller)
{
#define TRACE(event, ...)                                                                          \
    LAP_TRACE(event, LAP_I32("fd", fd), FILE_FIELD(name), OUTCOME(result), ##__VA_ARGS__,          \
              (LAP_FIELD_REF_, "data", "", data), LAP_CALLER_FIELD(caller))

    if (kind == LAP_IO_READ)
        TRACE("io.read");
    else if (kind == LAP_IO_WRITE)
        TRACE("io.write");
    else if (kind == LAP_IO_RECV)
        TRACE("io.recv", LAP_I32("flags", flags));
    else if (kind == LAP_IO_SEND)
        TRACE("io.send", LAP_I32("flags", flags));
    else if (kind == LAP_IO_TLS_READ)
        TRACE("io.tls_read");
    else
        TRACE("io.tls_write");
}

ALWAYS_INLINE struct lap_value_ refer_to(const void *buffer, ssize_t length, bool is_readable)
{
    return lap_memory_(buffer, (uint64_t)LAP_MAX(length, 0),
                       is_readable ? data_flags : LAP_TEXTUAL_);
}

ssize_t lap_io_read(int fd, const void *buffer, ssize_t result, uintptr_t caller)
{
    if (may_record(caller))
        trace(LAP_IO_READ, fd, lap_name_of(fd), result, 0, refer_to(buffer, result, true), caller);
    return result;
}

ssize_t lap_io_wrote(int fd, const void *buffer, ssize_t result, uintptr_t caller)
{
    if (may_record(caller)) {
        const struct lap_file_name *name = lap_name_of(fd);

        trace(LAP_IO_WRITE, fd, name, result, 0, refer_to(buffer, result, !name->is_sink), caller);
    }
    return result;
}

__attribute__((noinline)) static void trace_call(const struct lap_transfer *call,
                                                 const struct lap_file_name *name,
                                                 struct lap_value_ data)
{
    trace(call->kind, call->fd, name, call->result, call->flags, data, call->caller);
}

/* A reference with LAP_PIECES_, to `length` bytes from `pieces` on. The first is not empty. */
__attribute__((noinline)) static void trace_pieces(const struct lap_transfer *call,
                                                   const struct lap_file_name *name,
                                                   const struct iovec *pieces, size_t length)
{
    size_t head_left = lap_head_size_(1, length, data_flags), left = length, count = 0;
    unsigned char *field = alloca(PIECES_HEADER + MOST_PIECES * PIECE_SIZE + head_left);
    unsigned char *at = field + PIECES_HEADER;

    for (const struct iovec *piece = pieces; left && count < MOST_PIECES; piece++) {
        size_t size = LAP_MIN(piece->iov_len, left);

        if (size)
            at = lap_put_(lap_put_(at, (uintptr_t)piece->iov_base, 8), size, 4);
        count += size != 0;
        left -= size;
    }
    for (const struct iovec *piece = pieces; head_left; piece++) {
        size_t size = LAP_MIN(piece->iov_len, head_left);

        if (size)
            at = mempcpy(at, piece->iov_base, size);
        head_left -= size;
    }
    lap_put_(field, (uintptr_t)pieces->iov_base, 8);
    lap_put_(lap_put_(field + 8, (uint64_t)length << 16 | data_flags | LAP_PIECES_, 8), count, 2);
    trace_call(call, name,
               (struct lap_value_){(uintptr_t)field, (size_t)(at - field), LAP_PIECES_});
}

static void trace_data(const struct lap_transfer *call, const struct lap_file_name *name)
{
    /* With MSG_TRUNC, TCP discards the bytes; others count those that did not fit as well. */
    bool discarded = call->kind == LAP_IO_RECV && (call->flags & MSG_TRUNC) && name->is_tcp;
    const struct iovec *first = NULL;
    size_t length = 0;

    if (call->result <= 0 || !call->pieces || discarded) {
        trace_call(call, name, refer_to(NULL, call->result, false));
        return;
    }
    for (size_t i = 0; i < call->piece_count && length < (size_t)call->result; i++) {
        first = length ? first : &call->pieces[i];
        length += LAP_MIN(call->pieces[i].iov_len, (size_t)call->result - length);
    }
    if (length && length > first->iov_len && !name->is_sink)
        trace_pieces(call, name, first, length);
    else
        trace_call(call, name,
                   refer_to(length ? first->iov_base : NULL,
                            length ? (ssize_t)LAP_MIN(length, first->iov_len) : 0, !name->is_sink));
}

__attribute__((noinline)) static void trace_datagram(const struct lap_transfer *call,
                                                     const struct lap_file_name *socket)
{
    struct lap_file_name name;

    lap_name_with_peer(socket, call->peer, &name);
    trace_data(call, &name);
}

void lap_io_transferred(const struct lap_transfer *call)
{
    if (!may_record(call->caller))
        return;

    const struct lap_file_name *name = lap_name_of(call->fd);
    if (call->result >= 0 && call->peer.size && !name->is_tcp)
        trace_datagram(call, name);
    else
        trace_data(call, name);
}

/* The kernel checks some other arguments before it reads a path or an address. */
static bool argument_was_read(int result)
{
    return result >= 0 || (errno != EFAULT && errno != EINVAL && errno != EBADF);
}

int lap_io_opened(int fd, const char *path, int flags, uintptr_t caller)
{
    struct lap_file_name missing;
    const struct lap_file_name *name = &missing;

    if (!may_record(caller))
        return fd;
    if (fd >= 0)
        name = path ? lap_name_opened(fd, path) : lap_name_learn(fd, (struct lap_peer){0});
    else
        lap_name_of_path(path && argument_was_read(fd) ? path : "", &missing);
    LAP_TRACE("io.open", LAP_I32("fd", fd), FILE_FIELD(name), OUTCOME(fd), LAP_I32("flags", flags),
              LAP_CALLER_FIELD(caller));
    return fd;
}

int lap_io_accepted(int listener, int fd, struct lap_peer peer, uintptr_t caller)
{
    if (may_record(caller)) {
        const struct lap_file_name *name =
            fd < 0 ? lap_name_of(listener) : lap_name_learn(fd, peer);

        LAP_TRACE("io.accept", LAP_I32("fd", fd), FILE_FIELD(name), OUTCOME(fd),
                  LAP_I32("listener", listener), LAP_CALLER_FIELD(caller));
    }
    return fd;
}

int lap_io_connected(int fd, int result, struct lap_peer peer, uintptr_t caller)
{
    bool may_succeed = result == 0 || errno == EINPROGRESS || errno == EINTR;
    struct lap_file_name name;

    if (!may_record(caller))
        return result;
    if (!argument_was_read(result) || !peer.address || peer.size < sizeof(sa_family_t) ||
        peer.address->sa_family == AF_UNSPEC)
        peer.size = 0;
    /* An attempt that failed is shown with its peer, which does not become the socket's. */
    lap_name_with_peer(lap_name_learn(fd, may_succeed ? peer : (struct lap_peer){0}), peer, &name);
    LAP_TRACE("io.connect", LAP_I32("fd", fd), FILE_FIELD(&name), OUTCOME(result),
              LAP_CALLER_FIELD(caller));
    return result;
}

/* Once it is closed, another thread may be given the same number. So all this comes first. */
bool lap_io_closing(int fd, uintptr_t caller, struct lap_file_name *name)
{
    bool recorded = may_record(caller);

    if (recorded)
        *name = *lap_name_of(fd);
    lap_names_forget((unsigned)fd, (unsigned)fd);
    return recorded;
}

void lap_io_closed(int fd, const struct lap_file_name *name, int result, uintptr_t caller)
{
    LAP_TRACE("io.close", LAP_I32("fd", fd), FILE_FIELD(name), OUTCOME(result),
              LAP_CALLER_FIELD(caller));
}

void lap_io_logged(int priority, const char *text, size_t size, uintptr_t caller)
{
    if (may_record(caller))
        LAP_TRACE("io.syslog", LAP_I32("priority", priority),
                  LAP_REF_WITH("data", text, size, data_flags), LAP_CALLER_FIELD(caller));
}
