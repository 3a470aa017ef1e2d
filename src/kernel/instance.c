#include "kernel/instance.h"

#include "base/macros.h"
#include "base/scope.h"
#include "kernel/format.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define NAME_PREFIX "lastlap-"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

#define DEFAULT_BUFFER (4 << 20)
#define DEFAULT_TOTAL (256 << 20)
#define SMALLEST_DEFAULT (1 << 20)

LAP_DEFINE_AUTO(DIR, closedir)
LAP_DEFINE_AUTO(FILE, endmntent)

static bool is_refusal(int error)
{
    return error == EACCES || error == EPERM || error == EROFS;
}

static int fail(struct lap_error *err, const char *action, const char *what)
{
    int error = errno;

    if (!is_refusal(error))
        return lap_fail_errno(err, NULL, "cannot %s %s in tracefs", action, what);
    lap_error_set(err, LAP_SYSTEM, LAP_NO_OFFSET,
                  "no permission to trace the kernel (cannot %s %s: %s): run as root, with "
                  "CAP_SYS_ADMIN if in a container, or have tracefs mounted so that this user may "
                  "write to its instances",
                  action, what, strerror(error));
    if (err)
        err->system_error = error;
    return LAP_SYSTEM;
}

/* A bind mount may show only a part of tracefs, such as someone's instance. */
static int open_if_tracefs(const char *path)
{
    LAP_AUTO_CLOSE int fd = open(path, FOLDER_FLAGS);
    struct statfs system;

    if (fd < 0 || fstatfs(fd, &system) < 0 || system.f_type != TRACEFS_MAGIC ||
        faccessat(fd, "instances", W_OK, AT_EACCESS) < 0)
        return -1;
    return lap_take_fd(&fd);
}

static int find_mounted(const char *type, const char *inside)
{
    LAP_AUTO(endmntent) FILE *mounts = setmntent("/proc/self/mounts", "re");
    char strings[2 * PATH_MAX], path[PATH_MAX];
    struct mntent entry;
    int fd = -1;

    while (fd < 0 && mounts && getmntent_r(mounts, &entry, strings, sizeof strings))
        if (strcmp(entry.mnt_type, type) == 0 &&
            snprintf(path, sizeof path, "%s%s", entry.mnt_dir, inside) < (int)sizeof path)
            fd = open_if_tracefs(path);
    return fd;
}

/* The mount is attached nowhere, so nobody else sees it, and it goes with its last descriptor. */
static int mount_privately(void)
{
    LAP_AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
}

static int open_tracefs(struct lap_error *err)
{
    int fd = open_if_tracefs("/sys/kernel/tracing");

    if (fd >= 0 || (fd = find_mounted("tracefs", "")) >= 0 || (fd = mount_privately()) >= 0)
        return fd;

    int error = errno;
    if ((fd = find_mounted("debugfs", "/tracing")) >= 0)
        return fd;
    if (error == ENODEV)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "this kernel has no tracefs: it was built without CONFIG_FTRACE");
    if (error == ENOSYS)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "no tracefs that this user may write to is mounted: as root, run "
                        "mount -t tracefs nodev /sys/kernel/tracing");
    errno = error;
    return fail(err, "mount", "tracefs");
}

static DIR *list_folder(int parent, const char *path)
{
    int fd = openat(parent, path, FOLDER_FLAGS);
    DIR *list = fd < 0 ? NULL : fdopendir(fd);

    if (!list && fd >= 0)
        close(fd);
    return list;
}

static bool is_our_name(const char *name)
{
    int end = 0;

    return sscanf(name, NAME_PREFIX "%*[0-9]-%*8[0-9a-f]%n", &end) == 0 && end && !name[end];
}

static void remove_orphans(DIR *instances)
{
    for (struct dirent *entry; (entry = readdir(instances));)
        if (is_our_name(entry->d_name))
            unlinkat(dirfd(instances), entry->d_name, AT_REMOVEDIR);
}

/* The lock keeps others from taking the new instance for an orphan before a file is open. */
static int create(struct lap_instance *instance, struct lap_error *err)
{
    LAP_AUTO(closedir) DIR *instances = list_folder(instance->tracefs, "instances");
    uint32_t random = 0;

    if (!instances)
        return fail(err, "open", "instances");
    if (flock(dirfd(instances), LOCK_EX | LOCK_NB) == 0)
        remove_orphans(instances);
    TEMP_FAILURE_RETRY(flock(dirfd(instances), LOCK_SH));

    if (getrandom(&random, sizeof random, GRND_NONBLOCK) < 0)
        random = (uint32_t)(uintptr_t)instance;
    snprintf(instance->name, sizeof instance->name, NAME_PREFIX "%d-%08x", getpid(), random);
    if (mkdirat(dirfd(instances), instance->name, 0750) < 0)
        return fail(err, "make", "an instance");
    instance->folder = openat(dirfd(instances), instance->name, FOLDER_FLAGS);

    /* When this file is closed, even by SIGKILL, recording stops and the buffers are freed. */
    if (instance->folder >= 0)
        instance->guard = openat(instance->folder, "free_buffer", O_WRONLY | O_CLOEXEC);
    return instance->guard < 0 ? fail(err, "open", "the new instance") : 0;
}

int lap_instance_write(const struct lap_instance *instance, const char *file, const char *text,
                       struct lap_error *err)
{
    LAP_AUTO_CLOSE int fd = openat(instance->folder, file, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || TEMP_FAILURE_RETRY(write(fd, text, strlen(text))) < 0)
        return fail(err, "set", file);
    return 0;
}

int lap_read_pseudo_file(int folder, const char *path, struct lap_pool *pool, struct lap_text *out)
{
    LAP_AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    LAP_VEC(char) text = {0};
    int error = fd < 0 ? errno : 0;

    for (ssize_t size = 1; !error && size; text.count += (size_t)LAP_MAX(size, 0)) {
        if (!LAP_VEC_RESERVE(&text, text.count + 8192))
            error = ENOMEM;
        else if ((size = read(fd, text.items + text.count, text.capacity - text.count)) < 0)
            error = errno == EINTR ? 0 : errno;
    }
    if (!error) {
        *out = (struct lap_text){lap_pool_copy(pool, text.items, text.count), text.count};
        error = out->start ? 0 : ENOMEM;
    }
    LAP_VEC_FREE(&text);
    return error;
}

int lap_instance_read(struct lap_instance *instance, int folder, const char *file,
                      struct lap_text *out, struct lap_error *err)
{
    errno = lap_read_pseudo_file(folder, file, &instance->pool, out);
    return errno ? fail(err, "read", file) : 0;
}

static int read_layout(struct lap_instance *instance, struct lap_error *err)
{
    struct lap_text kib = {0};
    uint64_t size;
    int top = instance->tracefs, status;

    if ((status = lap_instance_read(instance, instance->folder, "events/header_page",
                                    &instance->header_page, err)) ||
        (status =
             lap_instance_read(instance, top, "events/header_event", &instance->header_event, err)))
        return status;
    if (!lap_format_page_layout(instance->header_page, &instance->layout))
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "this kernel's ring buffer has an unknown layout");

    /* Before Linux 6.8 there is no such file, and no choice. */
    lap_instance_read(instance, instance->folder, "buffer_subbuf_size_kb", &kib, NULL);
    instance->page_size = lap_parse_uint(kib, &size) ? size << 10 : (size_t)getpagesize();
    return 0;
}

static int compare_cpus(const void *left, const void *right)
{
    const struct lap_instance_cpu *a = left, *b = right;

    return a->number - b->number;
}

static int open_cpus(struct lap_instance *instance, struct lap_error *err)
{
    LAP_AUTO(closedir) DIR *cpus = list_folder(instance->folder, "per_cpu");
    char path[NAME_MAX + 32];
    uint64_t number;

    if (!cpus)
        return fail(err, "open", "per_cpu");
    for (struct dirent *entry; (entry = readdir(cpus));) {
        if (strncmp(entry->d_name, "cpu", 3) != 0 ||
            !lap_parse_uint(lap_text_of(entry->d_name + 3), &number))
            continue;
        snprintf(path, sizeof path, "per_cpu/%s/trace_pipe_raw", entry->d_name);

        LAP_AUTO_CLOSE int fd = openat(instance->folder, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            return fail(err, "open", path);
        if (!LAP_VEC_PUSH(&instance->cpus, (struct lap_instance_cpu){(int32_t)number, fd}))
            return lap_fail_memory(err);
        lap_take_fd(&fd);
    }
    LAP_VEC_SORT(&instance->cpus, compare_cpus);
    return 0;
}

static int set_buffer_size(struct lap_instance *instance, uint64_t size, struct lap_error *err)
{
    uint64_t cpus = (uint64_t)LAP_MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    char kib[24];

    /* The kernel would try, and drive everything else out of memory before it gave up. */
    if (size > memory / 2 / cpus)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET,
                        "kernel buffers of %llu MiB on each of %llu CPUs would take more than "
                        "half of the memory",
                        (unsigned long long)size >> 20, (unsigned long long)cpus);
    if (!size)
        size = LAP_MAX(LAP_MIN(DEFAULT_BUFFER, DEFAULT_TOTAL / cpus), SMALLEST_DEFAULT);
    instance->buffer_size = LAP_MAX(size, 2 * instance->page_size);
    snprintf(kib, sizeof kib, "%llu", (unsigned long long)instance->buffer_size >> 10);
    return lap_instance_write(instance, "buffer_size_kb", kib, err);
}

/* An instance starts with the global options, whatever someone has made of those. */
static int set_options(const struct lap_instance *instance, struct lap_error *err)
{
    static const char *const required[][2] = {
        {"tracing_on", "0"},
        {"trace_clock", "mono"},
        {"trace_options", "overwrite"},
        {"trace_options", "disable_on_free"},
    };
    static const char *const optional[][2] = {
        {"trace_options", "nostacktrace"}, {"trace_options", "nouserstacktrace"},
        {"trace_options", "markers"},      {"trace_options", "noblock"},
        {"buffer_percent", "50"},
    };
    int status = 0;

    for (size_t i = 0; i < LAP_COUNT(required) && status == 0; i++)
        status = lap_instance_write(instance, required[i][0], required[i][1], err);
    for (size_t i = 0; i < LAP_COUNT(optional); i++)
        lap_instance_write(instance, optional[i][0], optional[i][1], NULL);
    return status;
}

int lap_instance_open(struct lap_instance *instance, uint64_t buffer_size, struct lap_error *err)
{
    int status = open_tracefs(err);

    if (status < 0)
        return status;
    *instance = (struct lap_instance){NAME_PREFIX, .tracefs = status, .folder = -1, .guard = -1};
    if ((status = create(instance, err)) < 0 || (status = set_options(instance, err)) < 0 ||
        (status = read_layout(instance, err)) < 0 ||
        (status = set_buffer_size(instance, buffer_size, err)) < 0)
        return status;
    return open_cpus(instance, err);
}

void lap_instance_close(struct lap_instance *instance)
{
    char path[sizeof instance->name + 16];

    if (!instance->name[0])
        return;
    LAP_VEC_FOR (cpu, &instance->cpus)
        close(cpu->fd);
    lap_close_at_exit(&instance->guard);
    lap_close_at_exit(&instance->folder);
    snprintf(path, sizeof path, "instances/%s", instance->name);
    unlinkat(instance->tracefs, path, AT_REMOVEDIR);
    close(instance->tracefs);
    LAP_VEC_FREE(&instance->cpus);
    LAP_VEC_FREE(&instance->events);
    lap_pool_free(&instance->pool);
    instance->name[0] = '\0';
}

int lap_instance_enable(struct lap_instance *instance, struct lap_text system, struct lap_text name,
                        bool hidden, struct lap_error *err)
{
    struct lap_instance_event event = {lap_pool_copy(&instance->pool, system.start, system.size),
                                       .hidden = hidden};
    char path[PATH_MAX];

    if (!event.system)
        return lap_fail_memory(err);
    snprintf(path, sizeof path, "events/%s/%.*s/format", event.system, (int)name.size, name.start);

    /* Some kernels list the tracer's own events at the top only. */
    bool is_builtin = lap_text_is(system, "ftrace");
    int status = lap_instance_read(instance, is_builtin ? instance->tracefs : instance->folder,
                                   path, &event.format, err);
    if (status < 0)
        return status;
    if (!LAP_VEC_PUSH(&instance->events, event))
        return lap_fail_memory(err);
    memcpy(strrchr(path, '/'), "/enable", sizeof "/enable");
    return is_builtin ? 0 : lap_instance_write(instance, path, "1", err);
}

int lap_instance_follow(const struct lap_instance *instance, int32_t tid, struct lap_error *err)
{
    char text[16];
    int status = lap_instance_write(instance, "trace_options", "event-fork", err);

    snprintf(text, sizeof text, "%d", tid);
    return status < 0 ? status : lap_instance_write(instance, "set_event_pid", text, err);
}

ssize_t lap_instance_take_page(const struct lap_instance *instance,
                               const struct lap_instance_cpu *cpu, uint8_t *page,
                               struct lap_error *err)
{
    ssize_t size = TEMP_FAILURE_RETRY(read(cpu->fd, page, instance->page_size));

    /* A CPU that has never been online has no buffer. */
    if (size >= 0 || errno == EAGAIN || errno == ENODEV)
        return LAP_MAX(size, 0);
    return fail(err, "read", "trace_pipe_raw");
}
