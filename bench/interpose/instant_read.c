/* A read() that returns at once, for measuring a wrapper that is preloaded in front of it. */
#include <sys/syscall.h>
#include <unistd.h>

enum {
    INSTANT_FD = 99
};

__attribute__((visibility("default"))) ssize_t instant_read(int fd, void *buffer,
                                                            size_t size) __asm__("read");

ssize_t instant_read(int fd, void *buffer, size_t size)
{
    return fd == INSTANT_FD ? (ssize_t)size : syscall(SYS_read, fd, buffer, size);
}
