#include "dump/memory.h"

#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    WINDOW = 256 << 10, /* The most that the memfd holds: it stays in the cache. */
    SMALLEST_PAGE = 4096,
    CACHE_LINE = 64,
};

uint64_t lap_file_size_limit(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

static void read_file(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    int fd = LAP_CONTAINER(self, struct lap_file_memory, memory)->fd;

    for (struct lap_read *read = reads; read < reads + count; read++) {
        ssize_t got = pread(fd, read->into, read->size, (off_t)read->address);

        read->got = got > 0 ? (size_t)got : 0;
    }
}

struct lap_file_memory lap_file_memory(int fd)
{
    return (struct lap_file_memory){{read_file}, fd};
}

/* Foreign addresses go to syscall(), since a sanitizer's wrappers would object to them. */
static void read_through_pipe(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    const int *fds = LAP_CONTAINER(self, struct lap_own_memory, memory)->fds;

    /* A pipe forgets a write that faults half-way, so each stays within a page. */
    for (struct lap_read *next = reads; next < reads + count; next++) {
        for (next->got = 0; next->got < next->size;) {
            uint64_t address = next->address + next->got;
            size_t piece = LAP_MIN(next->size - next->got, SMALLEST_PAGE - address % SMALLEST_PAGE);

            if (syscall(SYS_write, fds[1], address, piece) != (ssize_t)piece ||
                read(fds[0], (char *)next->into + next->got, piece) != (ssize_t)piece)
                break;
            next->got += piece;
        }
    }
}

/* Copies what is left of some reads, as far as the window goes. Returns how many are finished. */
static size_t copy_window(int fd, struct lap_read *reads, size_t count, bool *faulted)
{
    struct iovec from[LAP_READ_BATCH], to[LAP_READ_BATCH];
    size_t used = 0, total = 0;

    for (; used < count && total < WINDOW; used++) {
        const struct lap_read *read = &reads[used];
        size_t size = LAP_MIN(read->size - read->got, WINDOW - total);

        from[used] = (struct iovec){(void *)(read->address + read->got), size};
        to[used] = (struct iovec){(char *)read->into + read->got, size};
        total += size;
        /* The kernel would wait for each piece in turn. A prefetch never faults. */
        for (size_t offset = 0; offset < size; offset += CACHE_LINE)
            __builtin_prefetch((const void *)(read->address + read->got + offset), 0, 2);
    }

    ssize_t written = syscall(SYS_pwritev, fd, from, used, 0L, 0L);
    size_t left = written > 0 ? (size_t)written : 0;
    *faulted = left < total;
    /* One address outside user space fails the whole call, without saying which it is. */
    if (written < 0 && used > 1)
        return 0;
    if (left && preadv(fd, to, (int)used, 0) < written)
        left = 0;
    for (size_t i = 0; i < used; i++) {
        reads[i].got += LAP_MIN(left, to[i].iov_len);
        if (left < to[i].iov_len)
            return i + 1;
        left -= to[i].iov_len;
    }
    return used - (reads[used - 1].got < reads[used - 1].size);
}

static void read_through_file(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    int fd = LAP_CONTAINER(self, struct lap_own_memory, memory)->fds[0];
    size_t stride = count;

    for (size_t i = 0; i < count; i++)
        reads[i].got = 0;
    for (size_t done = 0; done < count;) {
        bool faulted;

        done += copy_window(fd, reads + done, LAP_MIN(stride, count - done), &faulted);
        stride = faulted ? 1 : LAP_MIN(stride * 4, count);
    }
}

int lap_own_memory_open(struct lap_own_memory *own)
{
    int fd = lap_file_size_limit() >= WINDOW ? memfd_create("lastlap-copy", MFD_CLOEXEC) : -1;

    *own = (struct lap_own_memory){{fd >= 0 ? read_through_file : read_through_pipe}, {fd, -1}};
    return fd >= 0 || pipe2(own->fds, O_CLOEXEC | O_NONBLOCK) == 0 ? 0 : -errno;
}

void lap_own_memory_close(struct lap_own_memory *own)
{
    for (size_t i = 0; i < LAP_COUNT(own->fds); i++)
        if (own->fds[i] >= 0)
            close(own->fds[i]);
}
