#include "supervise/live.h"

#include "arena/clock.h"
#include "arena/folders.h"
#include "base/macros.h"
#include "os/line.h"
#include "os/procfs.h"
#include "supervise/hold.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>

/* By CLOCK_MONOTONIC, rounded up to the kernel's tick: a file that is older is the one that ran. */
static uint64_t start_of(pid_t pid)
{
    uint64_t now_ns = lap_clock_ns(CLOCK_MONOTONIC), since_boot_ns = lap_clock_ns(CLOCK_BOOTTIME);
    struct lap_procfs_stat stat;

    lap_procfs_stat_of(pid, &stat);

    uint64_t start_ns = (stat.start_ticks + 1) * (LAP_NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
    return now_ns - LAP_MIN(since_boot_ns - LAP_MIN(start_ns, since_boot_ns), now_ns);
}

static int32_t inner_pid(int proc)
{
    char status[4096];

    lap_read_text(proc, "status", status, sizeof status);
    return (int32_t)lap_procfs_number(status, "NStgid");
}

/* Where a process's namespace is hidden from us, its two pids still tell whether it is ours. */
static bool shares_namespace(const struct lap_identity *identity, pid_t pid, int proc)
{
    uint64_t namespace = lap_procfs_pid_namespace(proc);

    if (!identity->pid_namespace)
        return true;
    if (namespace)
        return namespace == identity->pid_namespace;
    return lap_is_neighbour(identity) == (pid == identity->pid);
}

/* Anyone can write any pid into an arena, so it must also be the process's user's, or ours. */
static bool belongs_to(const struct lap_arena_file *file, pid_t pid, int proc)
{
    struct stat process;

    return file->whole && fstat(proc, &process) == 0 &&
           (file->status.st_uid == process.st_uid || file->status.st_uid == geteuid()) &&
           shares_namespace(&file->identity, pid, proc) && inner_pid(proc) == file->identity.pid &&
           !lap_arena_file_is_orphan(file);
}

static bool is_pid_of(const struct lap_arena_file *file, pid_t pid)
{
    LAP_AUTO_CLOSE int proc = lap_procfs_open(pid, "", O_RDONLY);

    return belongs_to(file, pid, proc);
}

pid_t lap_live_pid_of(const struct lap_arena_file *file)
{
    LAP_AUTO_CLOSE int processes = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct lap_listing listing = {.fd = processes};

    if (is_pid_of(file, file->identity.pid))
        return file->identity.pid;
    for (pid_t pid; (pid = lap_listing_next_id(&listing));)
        if (is_pid_of(file, pid))
            return pid;
    return 0;
}

static int take_if_its_own(struct lap_arena_file **file, void *context)
{
    struct lap_live *live = context;

    if (!belongs_to(*file, live->pid, live->proc))
        return 0;
    live->file = LAP_TAKE(*file);
    live->identity = live->file->identity;
    return 1;
}

/* A process maps its own arena twice, and a forked child that has none yet its parent's once. */
static bool is_mapped_twice(const lap_mapping_list *mappings, const struct lap_dump_mapping *first)
{
    for (const struct lap_dump_mapping *other = first + 1;
         other < mappings->items + mappings->count; other++)
        if (!other->offset && strcmp(other->path, first->path) == 0)
            return true;
    return false;
}

static bool find_file(struct lap_live *live, const struct lap_dump_mapping *mapping)
{
    LAP_AUTO(lap_arena_file_close) struct lap_arena_file *file = NULL;
    char path[LAP_MAX_PATH], rooted[LAP_MAX_PATH + 32];

    if (mapping->offset || !lap_arena_path_of_mapping(mapping->path, path))
        return false;
    LAP_FORMAT(rooted, "/proc/%d/root%s", live->task, path);
    if (lap_arena_file_open(rooted, &file, NULL) < 0 && lap_arena_file_open(path, &file, NULL) < 0)
        return false;
    if (file->whole)
        return take_if_its_own(&file, live);
    if (file->status.st_uid == live->uid && is_mapped_twice(&live->mappings, mapping))
        live->file = LAP_TAKE(file);
    return live->file != NULL;
}

/* For an arena that is anonymous, or whose file has been removed. */
static bool find_in_memory(struct lap_live *live, const struct lap_dump_mapping *mapping)
{
    struct lap_identity found;

    if (mapping->end - mapping->start < LAP_ARENA_SIZE || !strstr(mapping->path, " (deleted)") ||
        lap_dump_read_identity(&live->memory.memory, mapping->start, &found) < 0 ||
        found.address != mapping->start)
        return false;
    live->identity = found;
    return true;
}

static bool find_arena(struct lap_live *live)
{
    for (size_t i = 0; i < live->mappings.count; i++)
        if (find_file(live, &live->mappings.items[i]))
            return true;
    for (size_t i = 0; live->readable && i < live->mappings.count; i++)
        if (find_in_memory(live, &live->mappings.items[i]))
            return true;
    return !live->mappings.count && lap_arenas_visit(NULL, NULL, take_if_its_own, live);
}

static int open_process(pid_t pid, bool must_record, struct lap_live **out, struct lap_error *err)
{
    LAP_AUTO(lap_live_close) struct lap_live *live = calloc(1, sizeof *live);
    struct stat status;

    if (!live)
        return lap_fail_memory(err);
    live->pid = pid;
    live->memory.fd = -1;
    live->proc = lap_procfs_open(pid, "", O_RDONLY);
    lap_proc_tasks(live->proc, &live->scratch, &live->tasks);
    if (!live->tasks.count || fstat(live->proc, &status) < 0)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "there is no process %d; if it was killed, try 'lastlap recover'", pid);
    live->uid = status.st_uid;
    live->task = live->tasks.items[0].id;
    if (live->task != pid) {
        close(live->proc);
        live->proc = lap_procfs_open(live->task, "", O_RDONLY);
    }
    live->identity.pid = inner_pid(live->proc);
    lap_identity_set_machine(&live->identity);
    live->identity.start.clock_ns = start_of(pid);
    lap_proc_identify(live->proc, &live->identity);
    lap_read_text(live->proc, "comm", live->identity.program, sizeof live->identity.program);
    lap_proc_mappings(live->proc, &live->scratch, &live->mappings);
    live->readable = lap_remote_memory_open(&live->memory, live->task, live->proc, &live->mappings);

    if (find_arena(live)) {
        live->file_memory = lap_file_memory(live->file ? live->file->fd : -1);
        live->arena = (struct lap_arena_source){live->file ? &live->file_memory.memory : NULL,
                                                live->readable ? &live->memory.memory : NULL,
                                                live->identity.address, live->identity.version};
        *out = LAP_TAKE(live);
        return 0;
    }
    if (live->readable && !must_record) {
        *out = LAP_TAKE(live);
        return 0;
    }
    if (!live->readable && live->uid != geteuid())
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "process %d belongs to another user",
                        pid);
    if (!must_record)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "process %d is not recording, and its memory may not be read; see "
                        "'lastlap doctor'",
                        pid);
    return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                    "process %d is not recording: it needs lap_start(), or 'lastlap run'", pid);
}

int lap_live_open(pid_t pid, struct lap_live **out, struct lap_error *err)
{
    return open_process(pid, true, out, err);
}

int lap_live_open_any(pid_t pid, struct lap_live **out, struct lap_error *err)
{
    return open_process(pid, false, out, err);
}

void lap_live_close(struct lap_live *live)
{
    if (!live)
        return;
    lap_arena_file_close(live->file);
    lap_remote_memory_close(&live->memory);
    lap_scratch_free(&live->scratch);
    lap_close_at_exit(&live->proc);
    free(live);
}

struct dump_job {
    struct lap_live *live;
    struct lap_dump_request request;
    const struct lap_dump_settings *settings;
    struct lap_dump_result *result;
    struct lap_error *err;
    int status;
};

static void write_with_tasks(void *context)
{
    struct dump_job *job = context;
    struct lap_live *live = job->live;
    LAP_AUTO_FREE struct lap_dump_thread *threads = calloc(live->tasks.count + 1, sizeof *threads);

    for (size_t i = 0; threads && i < live->tasks.count; i++) {
        if (!live->tasks.items[i].thread.known)
            lap_proc_peek_registers(live->proc, &live->tasks.items[i]);
        threads[job->request.thread_count++] = live->tasks.items[i].thread;
    }
    job->request.threads = threads;
    job->status = lap_write_dump(&job->request, live->file ? live->file->status.st_uid : live->uid,
                                 job->settings, job->result, job->err);
}

struct lap_dump_request lap_live_request(struct lap_live *live)
{
    return (struct lap_dump_request){
        .arena_file = live->arena.file,
        .arena_address = live->identity.address,
        .identity = &live->identity,
        .proc = live->proc,
        .memory = live->readable ? &live->memory.memory : NULL,
        .memory_denied = !live->readable,
        .undumpable = lap_process_is_undumpable(live->task, live->proc),
        .mappings = live->mappings.items,
        .mapping_count = live->mappings.count,
    };
}

int lap_live_dump(struct lap_live *live, const struct lap_dump_cause *causes, size_t cause_count,
                  bool hold, const struct lap_dump_settings *settings,
                  struct lap_dump_result *result, struct lap_error *err)
{
    struct dump_job job = {live, lap_live_request(live), settings, result, err};

    job.request.running = true;
    job.request.causes = causes;
    job.request.cause_count = cause_count;
    if (!live->readable)
        lap_problem(settings->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "may not read the memory of process %d, so the dump has no stacks, and of "
                    "references only their kept heads; see 'lastlap doctor'",
                    live->pid);
    if (hold)
        lap_hold_tasks(&live->tasks, write_with_tasks, &job);
    else
        write_with_tasks(&job);
    return job.status;
}

int lap_live_dump_failure(struct lap_live *live, const struct lap_failure *failure,
                          struct lap_memory *saved, const struct lap_dump_settings *settings,
                          struct lap_dump_result *result, struct lap_error *err)
{
    struct dump_job job = {live, lap_live_request(live), settings, result, err};

    job.request.saved_memory = saved;
    job.request.causes = &failure->cause;
    job.request.cause_count = 1;
    job.request.time_ns = failure->time_ns;
    job.request.time_is_exact = true;
    for (size_t i = 0; i < live->tasks.count; i++)
        if (live->tasks.items[i].thread.tid == failure->thread.tid)
            live->tasks.items[i].thread = failure->thread;
    write_with_tasks(&job);
    return job.status;
}
