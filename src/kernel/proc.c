#include "kernel/proc.h"

#include "base/parse.h"
#include "base/scope.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

/* The inode of the outermost pid namespace has always had this number. */
#define OUTERMOST_PID_NAMESPACE 0xeffffffcU

#define SECOND INT64_C(1000000000)

/* Fields of a `stat` file, counted from the one after the name. */
enum {
    STAT_PARENT = 1,
    STAT_START_TIME = 19,
};

LAP_DEFINE_AUTO(DIR, closedir)

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t lap_proc_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static bool read_start(int folder, const char *path, char *text, size_t size)
{
    LAP_AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);

    text[LAP_MAX(length, 0)] = '\0';
    return length > 0;
}

/* Fills in all but the tgid. A name can hold anything, brackets and newlines too. */
static bool read_stat(const struct lap_proc *proc, int folder, const char *path,
                      struct lap_task_fact *fact)
{
    uint64_t parent = 0, ticks = 0;
    char text[1024];

    fact->until_ns = lap_proc_now();
    read_start(folder, path, text, sizeof text);

    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open)
        return false;
    memset(fact->comm, 0, sizeof fact->comm);
    memcpy(fact->comm, open + 1, LAP_MIN((size_t)(close - open - 1), sizeof fact->comm - 1));

    struct lap_text rest = lap_text_trim(lap_text_of(close + 1));
    for (int i = 0; i <= STAT_START_TIME; i++) {
        struct lap_text field = lap_text_split(&rest, " ");

        if ((i == STAT_PARENT && !lap_parse_uint(field, &parent)) ||
            (i == STAT_START_TIME && !lap_parse_uint(field, &ticks)))
            return false;
    }

    /* A task that is being taken apart shows no parent; so do the few that have none. */
    fact->parent = parent || fact->tid <= 2 ? (int32_t)parent : LAP_UNKNOWN;
    int64_t started_by = (int64_t)(ticks + 1) * proc->tick_ns - proc->suspended_ns;
    fact->from_ns = LAP_MIN(started_by, fact->until_ns);
    return true;
}

bool lap_proc_task(const struct lap_proc *proc, int32_t tid, struct lap_task_fact *out)
{
    struct lap_task_fact fact = {.tid = tid};
    char path[48], status[512];

    /* The open folder stays this task's, even if its tid is reused between the two reads. */
    snprintf(path, sizeof path, "/proc/%d", tid);
    LAP_AUTO_CLOSE int folder = proc->usable ? open(path, O_PATH | O_CLOEXEC) : -1;
    snprintf(path, sizeof path, "task/%d/stat", tid);
    if (folder < 0 || !read_stat(proc, folder, path, &fact) ||
        !read_start(folder, "status", status, sizeof status))
        return false;

    const char *line = strstr(status, "\nTgid:");
    fact.tgid = line ? (int32_t)strtol(line + strlen("\nTgid:"), NULL, 10) : 0;
    if (fact.tgid > 0)
        *out = fact;
    return fact.tgid > 0;
}

static void ask(struct lap_task_oracle *self, int64_t time_ns, struct lap_task_fact *fact)
{
    if (!lap_proc_task(LAP_CONTAINER(self, struct lap_proc, oracle), fact->tid, fact))
        fact->until_ns = lap_proc_now();
    fact->until_ns = LAP_MAX(fact->until_ns, time_ns);
}

/* The next entry that is a number; 0 at the end. */
static int32_t next_id(DIR *folder)
{
    uint64_t id;

    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (lap_parse_uint(lap_text_of(entry->d_name), &id))
            return (int32_t)id;
    return 0;
}

static bool add_threads(const struct lap_proc *proc, int32_t pid, lap_fact_list *out)
{
    char path[48];

    snprintf(path, sizeof path, "/proc/%d/task", pid);
    LAP_AUTO(closedir) DIR *threads = opendir(path);
    for (int32_t tid; (tid = next_id(threads));) {
        struct lap_task_fact fact = {.tid = tid, .tgid = pid};

        snprintf(path, sizeof path, "%d/stat", tid);
        if (read_stat(proc, dirfd(threads), path, &fact) && !LAP_VEC_PUSH(out, fact))
            return false;
    }
    return true;
}

/* Maps each process to its parent. */
static bool read_parents(const struct lap_proc *proc, struct lap_map *parents)
{
    LAP_AUTO(closedir) DIR *processes = opendir("/proc");
    char path[48];

    for (int32_t pid; (pid = next_id(processes));) {
        struct lap_task_fact fact = {.tid = pid};

        snprintf(path, sizeof path, "%d/task/%d/stat", pid, pid);
        if (read_stat(proc, dirfd(processes), path, &fact) && fact.parent > 0 &&
            !lap_map_put(parents, (uint64_t)pid, (void *)(intptr_t)fact.parent))
            return false;
    }
    return true;
}

/* The walk is bounded, because parents that were read at different times can form a loop. */
static bool descends(const struct lap_map *parents, int32_t pid, int32_t root)
{
    for (size_t steps = 0; pid && pid != root && steps < parents->count; steps++)
        pid = (int32_t)(intptr_t)lap_map_get(parents, (uint64_t)pid);
    return pid == root;
}

int lap_proc_scan(const struct lap_proc *proc, int32_t root, lap_fact_list *out,
                  struct lap_error *err)
{
    LAP_AUTO(closedir) DIR *processes = proc->usable ? opendir("/proc") : NULL;
    LAP_SCOPED(lap_map_free) struct lap_map parents = {0};

    out->count = 0;
    if (processes && root && !read_parents(proc, &parents))
        return lap_fail_memory(err);
    for (int32_t pid; (pid = next_id(processes));)
        if ((!root || descends(&parents, pid, root)) && !add_threads(proc, pid, out))
            return lap_fail_memory(err);
    return 0;
}

static int64_t read_clock_offset(void)
{
    char text[256], *end;

    if (!read_start(AT_FDCWD, "/proc/self/timens_offsets", text, sizeof text) ||
        strncmp(text, "monotonic", strlen("monotonic")) != 0)
        return 0;

    int64_t seconds = strtoll(text + strlen("monotonic"), &end, 10);
    return seconds * SECOND + strtoll(end, NULL, 10);
}

void lap_proc_init(struct lap_proc *proc)
{
    char self[24] = "";
    struct stat namespace;
    uint64_t pid;

    *proc = (struct lap_proc){
        .oracle = {ask, .looks_later = true},
        .usable = readlink("/proc/self", self, sizeof self - 1) > 0 &&
                  lap_parse_uint(lap_text_of(self), &pid) && pid == (uint64_t)getpid(),
        .clock_offset_ns = read_clock_offset(),
        .tick_ns = SECOND / sysconf(_SC_CLK_TCK),
    };
    proc->nested = stat("/proc/self/ns/pid", &namespace) == 0
                       ? namespace.st_ino != OUTERMOST_PID_NAMESPACE
                       : !proc->usable;

    /* Read in this order, a delay between the two can only make a start seem later. */
    int64_t boot_ns = read_clock(CLOCK_BOOTTIME);
    proc->suspended_ns = boot_ns - lap_proc_now();
}
