#include "supervise/remote_memory.h"

#include "base/macros.h"
#include "base/scope.h"
#include "os/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

static void read_in_batches(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    pid_t pid = LAP_CONTAINER(self, struct lap_remote_memory, memory)->pid;
    struct iovec from[LAP_READ_BATCH], to[LAP_READ_BATCH];

    for (size_t i = 0; i < count; i++) {
        from[i] = (struct iovec){(void *)reads[i].address, reads[i].size};
        to[i] = (struct iovec){reads[i].into, reads[i].size};
    }
    /* A call stops at the first fault, so the next starts after the read that had it. */
    for (size_t done = 0; done < count;) {
        ssize_t got = process_vm_readv(pid, to + done, count - done, from + done, count - done, 0);
        size_t left = got > 0 ? (size_t)got : 0;

        for (bool whole = true; whole && done < count; done++) {
            reads[done].got = LAP_MIN(left, reads[done].size);
            left -= reads[done].got;
            whole = reads[done].got == reads[done].size;
        }
    }
}

static int compare_with_mapping(const void *key, const void *item)
{
    const struct lap_dump_mapping *mapping = item;
    uint64_t address = *(const uint64_t *)key;

    return address < mapping->start ? -1 : address >= mapping->end;
}

/* /proc/PID/mem would read through PROT_NONE, with which programs guard their keys. */
static size_t readable_prefix(const lap_mapping_list *mappings, const struct lap_read *read)
{
    for (uint64_t address = read->address;;) {
        const struct lap_dump_mapping *mapping = bsearch(&address, mappings->items, mappings->count,
                                                         sizeof *mapping, compare_with_mapping);

        if (!mapping || !mapping->readable || address - read->address >= read->size)
            return LAP_MIN(address - read->address, read->size);
        address = mapping->end;
    }
}

static void read_through_proc(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    const struct lap_remote_memory *remote = LAP_CONTAINER(self, struct lap_remote_memory, memory);
    struct lap_file_memory file = lap_file_memory(remote->fd);

    for (struct lap_read *read = reads; read < reads + count; read++)
        read->got = lap_memory_read(&file.memory, read->address, read->into,
                                    readable_prefix(remote->mappings, read));
}

bool lap_remote_memory_open(struct lap_remote_memory *remote, pid_t pid, int proc,
                            const lap_mapping_list *mappings)
{
    char byte;
    struct iovec to = {&byte, 1}, nowhere = {NULL, 1};

    *remote = (struct lap_remote_memory){{read_in_batches}, pid, -1, mappings};
    if (!lap_system_call_is_fatal(SYS_process_vm_readv) &&
        (process_vm_readv(pid, &to, 1, &nowhere, 1, 0) >= 0 || errno == EFAULT))
        return true;
    remote->memory.read = read_through_proc;
    remote->fd = mappings->count ? openat(proc, "mem", O_RDONLY | O_CLOEXEC) : -1;
    return remote->fd >= 0;
}

void lap_remote_memory_close(struct lap_remote_memory *remote)
{
    lap_close_at_exit(&remote->fd);
}

/* Of the calls that need the right to trace, this one is harmless and free of Yama's rules. */
static bool may_inspect(pid_t pid)
{
    void *head;
    size_t size;

    return syscall(SYS_get_robust_list, pid, &head, &size) == 0;
}

/* Root may inspect a process of its own without CAP_SYS_PTRACE only if that is dumpable. */
static bool takes_privilege_to_inspect(pid_t pid)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct all[2], fewer[2];

    if (!may_inspect(pid) || syscall(SYS_capget, &header, all) < 0)
        return false;
    memcpy(fewer, all, sizeof all);
    fewer[0].effective &= ~(1U << CAP_SYS_PTRACE);
    syscall(SYS_capset, &header, fewer);

    bool refused = !may_inspect(pid);
    syscall(SYS_capset, &header, all);
    return refused;
}

bool lap_process_is_undumpable(pid_t pid, int proc)
{
    struct stat folder, file;

    /*
     * The kernel gives such a process's files to root, which says nothing if it is root's anyway.
     */
    if (fstat(proc, &folder) < 0 || fstatat(proc, "mem", &file, 0) < 0)
        return false;
    if (folder.st_uid != file.st_uid || folder.st_gid != file.st_gid)
        return true;
    return folder.st_uid == 0 && getuid() == 0 && folder.st_gid == getgid() &&
           takes_privilege_to_inspect(pid);
}
