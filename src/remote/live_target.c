/* The registers, memory and names of a live process. */
#include "os/procfs.h"
#include "os/threads.h"
#include "remote/live.h"

#include <elf.h>
#include <errno.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* Larger than any register set, and than the kernel's auxiliary vector. */
#define SET_SIZE 1024

static bool transfer_set(int request, int32_t tid, const struct lap_register *which,
                         struct iovec *set)
{
    return ptrace(request, tid, (void *)(uintptr_t)which->set, set) == 0 &&
           which->offset + which->width <= set->iov_len;
}

/* FXSAVE keeps a bit for each x87 register that is in use; debuggers want two, set if it is not. */
static void convert_tags(const uint8_t *from, uint8_t *to, bool for_debugger)
{
    unsigned given = from[0] | (unsigned)from[1] << 8, result = 0;

    for (unsigned i = 0; i < 8; i++) {
        if (for_debugger && !(given >> i & 1))
            result |= 3U << 2 * i;
        else if (!for_debugger && (given >> 2 * i & 3) != 3)
            result |= 1U << i;
    }
    to[0] = (uint8_t)result;
    to[1] = (uint8_t)(result >> 8);
}

static void copy_register(const struct lap_register *which, const uint8_t *from, uint8_t *to,
                          bool for_debugger)
{
    if (strcmp(which->name, "ftag") == 0)
        convert_tags(from, to, for_debugger);
    else
        memcpy(to, from, which->width);
}

static bool read_register(struct lap_target *target, int32_t tid, const struct lap_register *which,
                          uint8_t *out)
{
    uint8_t bytes[SET_SIZE];
    struct iovec set = {bytes, sizeof(bytes)};

    (void)target;
    if (!transfer_set(PTRACE_GETREGSET, tid, which, &set))
        return false;
    copy_register(which, bytes + which->offset, out, true);
    return true;
}

static bool write_register(struct lap_target *target, int32_t tid, const struct lap_register *which,
                           const uint8_t *value)
{
    const struct lap_register *call = lap_registers_find(&target->registers, "orig_rax");
    uint8_t bytes[SET_SIZE];
    struct iovec set = {bytes, sizeof(bytes)};

    if (which->set == NT_ARM_PAC_MASK)
        return memcmp(value, &target->registers.signature_bits, which->size) == 0;
    if (!transfer_set(PTRACE_GETREGSET, tid, which, &set))
        return false;
    /* The kernel would restart an interrupted system call by moving back from the new place. */
    if (call && which == target->registers.pc && memcmp(bytes + which->offset, value, 8) != 0)
        memset(bytes + call->offset, 0xff, call->width);
    copy_register(which, value, bytes + which->offset, false);
    return transfer_set(PTRACE_SETREGSET, tid, which, &set);
}

static size_t read_memory(struct lap_target *target, uint64_t address, uint8_t *out, size_t size)
{
    ssize_t count = pread(lap_live_of(target)->memory, out, size, (off_t)address);

    return (size_t)LAP_MAX(count, 0);
}

static bool write_memory(struct lap_target *target, uint64_t address, const void *data, size_t size)
{
    return pwrite(lap_live_of(target)->memory, data, size, (off_t)address) == (ssize_t)size;
}

static bool set_breakpoint(struct lap_target *target, uint64_t address, bool present)
{
    struct lap_live_target *live = lap_live_of(target);

    if (!present)
        lap_breakpoints_remove(&live->breakpoints, address);
    return !present || lap_breakpoints_add(&live->breakpoints, live->memory, address);
}

static const char *thread_name(struct lap_target *target, int32_t tid)
{
    struct lap_live_target *live = lap_live_of(target);

    lap_procfs_read(tid, "comm", live->name, sizeof(live->name));
    return live->name;
}

/* Under the process's root, where even an absolute link stays; else as the server finds it. */
static int open_file(struct lap_target *target, const char *path)
{
    struct open_how how = {.flags = LAP_OPEN_HARMLESSLY, .resolve = RESOLVE_IN_ROOT};
    LAP_AUTO_CLOSE int root = lap_procfs_open(target->stop.tid, "root", O_PATH);
    bool about_processes = strncmp(path, "/proc/", strlen("/proc/")) == 0;
    long fd = about_processes ? -1 : syscall(SYS_openat2, root, path, &how, sizeof(how));

    return fd >= 0 ? (int)fd : open(path, LAP_OPEN_HARMLESSLY);
}

int lap_live_open_memory(int32_t tid)
{
    return lap_procfs_open(tid, "mem", O_RDWR);
}

/* The program's name, unless that is now another file's or none's: then the link itself. */
static void find_executable(struct lap_live_target *live, int32_t tid)
{
    char link[64];
    struct stat running, named;

    snprintf(link, sizeof(link), "/proc/%d/exe", tid);
    ssize_t size = readlink(link, live->executable, sizeof(live->executable) - 1);

    live->executable[LAP_MAX(size, 0)] = '\0';
    if (stat(link, &running) < 0 || stat(live->executable, &named) < 0 ||
        running.st_dev != named.st_dev || running.st_ino != named.st_ino)
        snprintf(live->executable, sizeof(live->executable), "%s", link);
}

int lap_live_load_image(struct lap_live_target *live, int32_t tid, struct lap_error *err)
{
    struct lap_target *target = &live->target;
    char header[EI_NIDENT];
    int memory = lap_live_open_memory(tid);

    if (memory < 0)
        return lap_fail_errno(err, NULL,
                              "cannot debug process %d (another user's needs CAP_SYS_PTRACE; see "
                              "also kernel.yama.ptrace_scope)",
                              target->pid);
    lap_close_at_exit(&live->memory);
    live->memory = memory;
    find_executable(live, tid);
    if (lap_procfs_read(tid, "exe", header, sizeof(header)) && header[EI_CLASS] == ELFCLASS32)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "process %d is a 32-bit program",
                        target->pid);

    LAP_AUTO_CLOSE int fd = lap_procfs_open(tid, "auxv", O_RDONLY);

    if (!LAP_VEC_RESERVE(&target->auxiliary_vector, SET_SIZE / sizeof(uint64_t)))
        return lap_fail_memory(err);

    ssize_t size = read(fd, target->auxiliary_vector.items, SET_SIZE);

    target->auxiliary_vector.count = (size_t)LAP_MAX(size, 0) / sizeof(uint64_t);
    return 0;
}

static void close_live(struct lap_target *target)
{
    struct lap_live_target *live = lap_live_of(target);

    lap_live_detach(target);
    lap_collector_close(target->collector);
    lap_close_at_exit(&live->folder);
    lap_close_at_exit(&live->memory);
    lap_map_free(&live->threads);
    LAP_VEC_FREE(&live->newborn);
    LAP_VEC_FREE(&live->breakpoints);
    LAP_VEC_FREE(&target->threads);
    LAP_VEC_FREE(&target->auxiliary_vector);
    free(live);
}

/* The main thread may have ended before the others, and its files then say nothing. */
static int load_through_any_thread(struct lap_live_target *live, struct lap_error *err)
{
    lap_id_list threads = {0};
    int32_t alive = 0;
    uint64_t tracer = 0;
    char text[8192];
    int status = lap_threads_list(live->target.pid, &threads, err);

    for (size_t i = 0; !alive && i < threads.count; i++)
        if (lap_procfs_read(threads.items[i], "status", text, sizeof(text)) &&
            lap_procfs_field(text, "VmSize").size)
            alive = threads.items[i];
    LAP_VEC_FREE(&threads);
    if (status < 0)
        return status;
    if (!alive)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "process %d has ended, or is a kernel thread", live->target.pid);
    if (lap_parse_uint(lap_procfs_field(text, "TracerPid"), &tracer) && tracer)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "process %d is already being debugged, by process %d", live->target.pid,
                        (int)tracer);
    return lap_live_load_image(live, alive, err);
}

static void open_collector(struct lap_target *target)
{
    if (lap_collector_open(&target->collector, &target->no_trace) < 0)
        return;
    target->collector->pid = target->pid;
    if (target->collector->pmu.is_intel_pt)
        return;
    lap_collector_close(LAP_TAKE(target->collector));
    lap_error_set(
        &target->no_trace, LAP_UNSUPPORTED, LAP_NO_OFFSET,
        "this machine has CoreSight, and lldb reads only Intel PT; use `lastlap run --hw`");
}

int lap_live_target_open(pid_t pid, struct lap_target **out, struct lap_error *err)
{
    static const struct lap_target_control control = {
        write_register, write_memory,       set_breakpoint, lap_live_resume,
        lap_live_check, lap_live_interrupt, lap_live_kill,  lap_live_detach,
    };
    char text[8192];
    uint64_t group;

    /* A thread's id stands for its process. */
    if (!lap_procfs_read(pid, "status", text, sizeof(text)) ||
        !lap_parse_uint(lap_procfs_field(text, "Tgid"), &group))
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "there is no process %d", pid);

    struct lap_live_target *live = calloc(1, sizeof(*live));

    if (!live)
        return lap_fail_memory(err);
    live->folder = lap_procfs_open((pid_t)group, "", O_PATH);
    live->memory = -1;
    live->target = (struct lap_target){
        .pid = (int32_t)group,
        .executable = live->executable,
        .thread_name = thread_name,
        .read_register = read_register,
        .read_memory = read_memory,
        .open_file = open_file,
        .attach = lap_live_attach,
        .close = close_live,
        .control = &control,
    };
    /* Our own stack lies at the top of an address space that is as large as its. */
    lap_registers_list(LAP_NATIVE,
                       lap_arch_signature_bits(LAP_NATIVE, (uintptr_t)__builtin_frame_address(0)),
                       &live->target.registers);
    open_collector(&live->target);

    int status = load_through_any_thread(live, err);

    if (status < 0)
        close_live(&live->target);
    else
        *out = &live->target;
    return status;
}
