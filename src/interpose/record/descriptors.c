/* The wrappers of the calls that open and close descriptors. */
#include "interpose/record/io.h"

#include <dirent.h>
#include <fcntl.h>
#include <pty.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utmp.h>

/* What _FORTIFY_SOURCE turns a call without a mode into. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int folder, const char *path, int flags);
int __openat64_2(int folder, const char *path, int flags);

/* clang-format off */
#define WRAPPED(X)                                                                                 \
    X(open) X(open64) X(__open_2) X(__open64_2) X(creat) X(creat64)                                \
    X(openat) X(openat64) X(__openat_2) X(__openat64_2)                                            \
    X(fopen) X(fopen64) X(freopen) X(freopen64) X(accept) X(accept4) X(connect)                    \
    X(close) X(close_range) X(closefrom) X(dup2) X(dup3) X(pclose) X(closedir)                     \
    X(daemon) X(login_tty) X(forkpty)
/* clang-format on */
LAP_WRAPPERS(descriptors, WRAPPED);

#define MODE_AFTER(flags)                                                                          \
    ({                                                                                             \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        bool given = ((flags)&O_CREAT) || ((flags)&O_TMPFILE) == O_TMPFILE;                        \
        mode_t mode = given ? va_arg(rest, mode_t) : 0;                                            \
        va_end(rest);                                                                              \
        mode;                                                                                      \
    })

static int opened_stream(FILE *stream, const char *path, const char *mode, uintptr_t caller)
{
    int access = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    int creation = *mode == 'w' ? O_CREAT | O_TRUNC : *mode == 'a' ? O_CREAT | O_APPEND : 0;

    return lap_io_opened(stream ? fileno_unlocked(stream) : -1, path, access | creation, caller);
}

/* Each of these has a second name, for programs that were built with 64-bit offsets. */
#define OPENERS(bits)                                                                              \
    int LAP_WRAPPER(open##bits)(const char *path, int flags, ...)                                  \
    {                                                                                              \
        int fd = LAP_NEXT(open##bits)(path, flags, MODE_AFTER(flags));                             \
                                                                                                   \
        return lap_io_opened(fd, path, flags, LAP_CALLER());                                       \
    }                                                                                              \
                                                                                                   \
    int LAP_WRAPPER(openat##bits)(int folder, const char *path, int flags, ...)                    \
    {                                                                                              \
        int fd = LAP_NEXT(openat##bits)(folder, path, flags, MODE_AFTER(flags));                   \
                                                                                                   \
        return lap_io_opened(fd, path, flags, LAP_CALLER());                                       \
    }                                                                                              \
                                                                                                   \
    int LAP_WRAPPER(__open##bits##_2)(const char *path, int flags)                                 \
    {                                                                                              \
        return lap_io_opened(LAP_NEXT(__open##bits##_2)(path, flags), path, flags, LAP_CALLER());  \
    }                                                                                              \
                                                                                                   \
    int LAP_WRAPPER(__openat##bits##_2)(int folder, const char *path, int flags)                   \
    {                                                                                              \
        int fd = LAP_NEXT(__openat##bits##_2)(folder, path, flags);                                \
                                                                                                   \
        return lap_io_opened(fd, path, flags, LAP_CALLER());                                       \
    }                                                                                              \
                                                                                                   \
    int LAP_WRAPPER(creat##bits)(const char *path, mode_t mode)                                    \
    {                                                                                              \
        int fd = LAP_NEXT(creat##bits)(path, mode);                                                \
                                                                                                   \
        return lap_io_opened(fd, path, O_WRONLY | O_CREAT | O_TRUNC, LAP_CALLER());                \
    }                                                                                              \
                                                                                                   \
    FILE *LAP_WRAPPER(fopen##bits)(const char *path, const char *mode)                             \
    {                                                                                              \
        FILE *stream = LAP_NEXT(fopen##bits)(path, mode);                                          \
                                                                                                   \
        opened_stream(stream, path, mode, LAP_CALLER());                                           \
        return stream;                                                                             \
    }                                                                                              \
                                                                                                   \
    FILE *LAP_WRAPPER(freopen##bits)(const char *path, const char *mode, FILE *old)                \
    {                                                                                              \
        int fd = fd_of(old);                                                                       \
        FILE *stream = LAP_NEXT(freopen##bits)(path, mode, old);                                   \
                                                                                                   \
        forget(fd);                                                                                \
        opened_stream(stream, path, mode, LAP_CALLER());                                           \
        return stream;                                                                             \
    }

/* -1 if it has none. */
static int fd_of(FILE *stream)
{
    int error = errno, fd = stream ? fileno_unlocked(stream) : -1;

    errno = error;
    return fd;
}

static void forget(int fd)
{
    lap_names_forget((unsigned)fd, (unsigned)fd);
}

/* NOLINTBEGIN(clang-analyzer-valist.Uninitialized): it loses track in a statement expression. */
OPENERS()
OPENERS(64)
/* NOLINTEND(clang-analyzer-valist.Uninitialized) */

int LAP_WRAPPER(accept)(int listener, __SOCKADDR_ARG from, socklen_t *size)
{
    struct lap_peer room = lap_peer_room(from.__sockaddr__, size);
    int fd = LAP_NEXT(accept)(listener, from, size);

    return lap_io_accepted(listener, fd, lap_peer_filled(room, size), LAP_CALLER());
}

int LAP_WRAPPER(accept4)(int listener, __SOCKADDR_ARG from, socklen_t *size, int flags)
{
    struct lap_peer room = lap_peer_room(from.__sockaddr__, size);
    int fd = LAP_NEXT(accept4)(listener, from, size, flags);

    return lap_io_accepted(listener, fd, lap_peer_filled(room, size), LAP_CALLER());
}

int LAP_WRAPPER(connect)(int fd, __CONST_SOCKADDR_ARG to, socklen_t size)
{
    return lap_io_connected(fd, LAP_NEXT(connect)(fd, to, size),
                            (struct lap_peer){to.__sockaddr__, size}, LAP_CALLER());
}

int LAP_WRAPPER(close)(int fd)
{
    struct lap_file_name name;
    bool recorded = lap_io_closing(fd, LAP_CALLER(), &name);
    int result = LAP_NEXT(close)(fd);

    if (recorded)
        lap_io_closed(fd, &name, result, LAP_CALLER());
    return result;
}

/* The other ways to close or replace a descriptor make no event, but its name must go. */

int LAP_WRAPPER(close_range)(unsigned first, unsigned last, int flags)
{
    lap_names_forget(first, last);
    return LAP_NEXT(close_range)(first, last, flags);
}

void LAP_WRAPPER(closefrom)(int first)
{
    lap_names_forget((unsigned)LAP_MAX(first, 0), UINT32_MAX);
    LAP_NEXT(closefrom)(first);
}

int LAP_WRAPPER(dup2)(int from, int to)
{
    int result = LAP_NEXT(dup2)(from, to);

    forget(to);
    return result;
}

int LAP_WRAPPER(dup3)(int from, int to, int flags)
{
    int result = LAP_NEXT(dup3)(from, to, flags);

    forget(to);
    return result;
}

/* Its last write names the descriptor again, so that is forgotten afterwards. */
int LAP_WRAPPER(pclose)(FILE *stream)
{
    int fd = fd_of(stream), status = LAP_NEXT(pclose)(stream);

    forget(fd);
    return status;
}

int LAP_WRAPPER(closedir)(DIR *folder)
{
    /* libc takes NULL, which its header denies. */
    DIR *volatile given = folder;

    if (given)
        forget(dirfd(folder));
    return LAP_NEXT(closedir)(folder);
}

static int forget_standard(int result)
{
    lap_names_forget(STDIN_FILENO, STDERR_FILENO);
    return result;
}

int LAP_WRAPPER(daemon)(int keep_folder, int keep_descriptors)
{
    return forget_standard(LAP_NEXT(daemon)(keep_folder, keep_descriptors));
}

int LAP_WRAPPER(login_tty)(int fd)
{
    forget(fd);
    return forget_standard(LAP_NEXT(login_tty)(fd));
}

int LAP_WRAPPER(forkpty)(int *master, char *name, const struct termios *modes,
                         const struct winsize *size)
{
    return forget_standard(LAP_NEXT(forkpty)(master, name, modes, size));
}

/*
 * The next two must leave no frame, since the calls may return twice or on another stack. So each
 * is a function that returns the definition to go on with, and a few instructions that jump there.
 */
static struct lap_wrapped next_vfork = {"vfork"}, next_syscall = {"syscall"};

__attribute__((constructor(101))) static void find_frameless(void)
{
    lap_find_next(&next_vfork);
    lap_find_next(&next_syscall);
}

__attribute__((used)) static void (*before_vfork(void))(void)
{
    if (!next_vfork.next)
        find_frameless();
    lap_io_before_vfork();
    return next_vfork.next;
}

/* libuv, and so node, closes descriptors this way. */
__attribute__((used)) static void (*before_syscall(long number, long first, long second))(void)
{
    if (!next_syscall.next)
        find_frameless();
    if (number == SYS_close)
        forget((int)first);
    else if (number == SYS_close_range)
        lap_names_forget((unsigned)first, (unsigned)second);
    else if (number == SYS_dup3)
        forget((int)second);
    return next_syscall.next;
}

LAP_FRAMELESS_WRAPPER(vfork, before_vfork);
LAP_FRAMELESS_WRAPPER(syscall, before_syscall);
