#include "capture/perf/system.h"

#include "os/seccomp.h"

#include "arch/arch.h"

#include <errno.h>
#include <fcntl.h>
#include <lastlap.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each thread takes a descriptor, and the usual soft limit is only 1,024. */
static bool allow_more_files(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur == files.rlim_max)
        return false;
    files.rlim_cur = files.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &files) == 0;
}

int lap_system_perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
    long fd;

    if (lap_system_call_is_fatal(SYS_perf_event_open))
        return -1;
    do
        fd = syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
    while (fd < 0 && errno == EMFILE && allow_more_files());
    return (int)fd;
}

void lap_system_perf_close(int fd)
{
    close(fd);
}

int lap_system_perf_control(int fd, unsigned long request, unsigned long argument)
{
    return ioctl(fd, request, argument);
}

void *lap_system_perf_map(int fd, size_t offset, size_t size, bool writable)
{
    int protection = PROT_READ | (writable ? PROT_WRITE : 0);
    void *start = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);

    return start == MAP_FAILED ? NULL : start;
}

void lap_system_perf_unmap(void *start, size_t size)
{
    munmap(start, size);
}

uint64_t lap_system_counter(void)
{
    return LAP_NATIVE == &lap_arch_x86_64 ? lap_counter_() : 0;
}

int lap_system_open(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC);
}
