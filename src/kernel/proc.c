#include "kernel/proc.h"

#include "base/parse.h"
#include "base/scope.h"
#include "os/procfs.h"

#include <stdio.h>
#include <time.h>

/* The inode of the outermost pid namespace has always had this number. */
#define OUTERMOST_PID_NAMESPACE 0xeffffffcU

#define SECOND INT64_C(1000000000)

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

/* Fills in all but the tgid. */
static bool read_stat(const struct lap_proc *proc, int folder, const char *path,
                      struct lap_task_fact *fact)
{
    struct lap_procfs_stat stat;

    fact->until_ns = lap_proc_now();
    if (!lap_procfs_stat(folder, path, &stat))
        return false;
    memcpy(fact->comm, stat.comm, sizeof fact->comm);

    /* A task that is being taken apart shows no parent; so do the few that have none. */
    fact->parent = stat.parent || fact->tid <= 2 ? stat.parent : LAP_UNKNOWN;
    int64_t started_by = (int64_t)(stat.start_ticks + 1) * proc->tick_ns - proc->suspended_ns;
    fact->from_ns = LAP_MIN(started_by, fact->until_ns);
    return true;
}

bool lap_proc_task(const struct lap_proc *proc, int32_t tid, struct lap_task_fact *out)
{
    struct lap_task_fact fact = {.tid = tid};
    char path[48], status[512];

    /* The open folder stays this task's, even if its tid is reused between the two reads. */
    LAP_AUTO_CLOSE int folder = proc->usable ? lap_procfs_open(tid, "", O_PATH) : -1;
    snprintf(path, sizeof path, "task/%d/stat", tid);
    if (folder < 0 || !read_stat(proc, folder, path, &fact) ||
        !lap_read_text(folder, "status", status, sizeof status))
        return false;

    fact.tgid = (int32_t)lap_procfs_number(status, "Tgid");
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

static bool add_threads(const struct lap_proc *proc, int32_t pid, lap_fact_list *out)
{
    LAP_AUTO_CLOSE int folder = lap_procfs_open(pid, "task", O_RDONLY);
    struct lap_listing threads = {.fd = folder};
    char path[48];

    for (int32_t tid; (tid = lap_listing_next_id(&threads));) {
        struct lap_task_fact fact = {.tid = tid, .tgid = pid};

        snprintf(path, sizeof path, "%d/stat", tid);
        if (read_stat(proc, folder, path, &fact) && !LAP_VEC_PUSH(out, fact))
            return false;
    }
    return true;
}

/* Maps each process to its parent. */
static bool read_parents(const struct lap_proc *proc, struct lap_map *parents)
{
    LAP_AUTO_CLOSE int folder = open("/proc", O_RDONLY | O_CLOEXEC);
    struct lap_listing processes = {.fd = folder};
    char path[48];

    for (int32_t pid; (pid = lap_listing_next_id(&processes));) {
        struct lap_task_fact fact = {.tid = pid};

        snprintf(path, sizeof path, "%d/task/%d/stat", pid, pid);
        if (read_stat(proc, folder, path, &fact) && fact.parent > 0 &&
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
    LAP_AUTO_CLOSE int folder = proc->usable ? open("/proc", O_RDONLY | O_CLOEXEC) : -1;
    struct lap_listing processes = {.fd = folder};
    LAP_SCOPED(lap_map_free) struct lap_map parents = {0};

    out->count = 0;
    if (folder >= 0 && root && !read_parents(proc, &parents))
        return lap_fail_memory(err);
    for (int32_t pid; (pid = lap_listing_next_id(&processes));)
        if ((!root || descends(&parents, pid, root)) && !add_threads(proc, pid, out))
            return lap_fail_memory(err);
    return 0;
}

static int64_t read_clock_offset(void)
{
    char text[256], *end;

    if (!lap_read_text(AT_FDCWD, "/proc/self/timens_offsets", text, sizeof text) ||
        strncmp(text, "monotonic", strlen("monotonic")) != 0)
        return 0;

    int64_t seconds = strtoll(text + strlen("monotonic"), &end, 10);
    return seconds * SECOND + strtoll(end, NULL, 10);
}

void lap_proc_init(struct lap_proc *proc)
{
    char self[24] = "";
    uint64_t pid, namespace = lap_procfs_pid_namespace(AT_FDCWD);

    *proc = (struct lap_proc){
        .oracle = {ask, .looks_later = true},
        .usable = readlink("/proc/self", self, sizeof self - 1) > 0 &&
                  lap_parse_uint(lap_text_of(self), &pid) && pid == (uint64_t)getpid(),
        .clock_offset_ns = read_clock_offset(),
        .tick_ns = SECOND / sysconf(_SC_CLK_TCK),
    };
    proc->nested = namespace ? namespace != OUTERMOST_PID_NAMESPACE : !proc->usable;

    /* Read in this order, a delay between the two can only make a start seem later. */
    int64_t boot_ns = read_clock(CLOCK_BOOTTIME);
    proc->suspended_ns = boot_ns - lap_proc_now();
}
