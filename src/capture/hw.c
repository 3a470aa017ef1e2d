/*
 * Hardware trace beside the child of `lastlap run`.
 *
 * The child may be a script that starts the program, so all its descendants are followed, under
 * one limit. Nothing is ptraced: the kernel tells of each new thread in a record, and the thread
 * runs untraced until that has been read.
 */
#include "capture/hw.h"

#include "capture/perf/snapshot.h"
#include "hw/perf/write.h"
#include "os/threads.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/epoll.h>

#define DEFAULT_BUFFER_SIZE (256 << 10)
#define DEFAULT_LIMIT (256 << 20)
#define TASK_RING_SIZE (32 << 10)

/* Threads that have ended keep their trace until others begin: a killed process has no others. */
#define ENDED_THREADS_KEPT 8

struct task {
    int32_t pid, tid;
    bool ended;
};

struct hw_capture {
    struct lap_capture capture;
    struct lap_problems *problems;
    struct lap_collector *collector;
    struct lap_collector_request request;
    LAP_VEC(struct lap_perf_ring) task_rings; /* One for each CPU, as an inherited event needs. */
    LAP_VEC(struct task) tasks;               /* Those with a buffer, oldest first. */
    size_t ended_count;
    lap_perf_ring_bytes records;
    bool warned, warned_of_starts;
};

static struct hw_capture *hw_of(struct lap_capture *capture)
{
    return LAP_CONTAINER(capture, struct hw_capture, capture);
}

static struct task *find_task(const struct hw_capture *hw, int32_t tid)
{
    LAP_VEC_FOR (task, &hw->tasks)
        if (task->tid == tid)
            return task;
    return NULL;
}

static void forget_task(struct hw_capture *hw, struct task *task)
{
    struct task *last = &hw->tasks.items[--hw->tasks.count];

    lap_collector_thread_ended(hw->collector, task->tid);
    hw->ended_count -= task->ended;
    memmove(task, task + 1, (size_t)(last - task) * sizeof(*task));
}

static bool forget_oldest_ended(struct hw_capture *hw)
{
    LAP_VEC_FOR (task, &hw->tasks) {
        if (task->ended) {
            forget_task(hw, task);
            return true;
        }
    }
    return false;
}

static void mark_ended(struct hw_capture *hw, struct task *task)
{
    if (task && !task->ended) {
        task->ended = true;
        hw->ended_count++;
    }
}

/* The program is never held up for its trace's sake: a thread that gets no buffer runs without. */
static int follow_thread(struct hw_capture *hw, int32_t pid, int32_t tid, struct lap_error *err)
{
    struct task *namesake = find_task(hw, tid);
    struct lap_error cause;
    int status;

    if (namesake && !namesake->ended)
        return 0;
    if (namesake)
        forget_task(hw, namesake);
    while (hw->ended_count > ENDED_THREADS_KEPT)
        forget_oldest_ended(hw);
    do
        status = lap_collector_thread_began(hw->collector, tid, &cause);
    while (status < 0 && forget_oldest_ended(hw));

    if (status < 0 && !hw->warned) {
        hw->warned = true;
        lap_problem(hw->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "some threads have no hardware trace: %s", cause.message);
    }
    if (lap_collector_find(hw->collector, tid, -1) &&
        !LAP_VEC_PUSH(&hw->tasks, (struct task){pid, tid}))
        return lap_fail_memory(err);
    return 0;
}

/* After records were lost. Only the child's own new threads can be found again. */
static int catch_up(struct hw_capture *hw, struct lap_error *err)
{
    lap_id_list threads = {0};
    char name[4];
    int status = lap_threads_list(hw->collector->pid, &threads, err);

    LAP_VEC_FOR (task, &hw->tasks)
        if (!lap_machine_read(name, sizeof(name), "/proc/%d/task/%d/comm", task->pid, task->tid))
            mark_ended(hw, task);
    for (size_t i = 0; status == 0 && i < threads.count; i++)
        status = follow_thread(hw, hw->collector->pid, threads.items[i], err);
    LAP_VEC_FREE(&threads);
    return status;
}

static int note_record(struct hw_capture *hw, struct lap_perf_ring_record *record,
                       struct lap_error *err)
{
    /* Each id is followed by its parent's. */
    int32_t pid = (int32_t)lap_cursor_u64(&record->body);
    int32_t tid = (int32_t)lap_cursor_u64(&record->body);

    if (record->header.type == PERF_RECORD_FORK)
        return follow_thread(hw, pid, tid, err);
    if (record->header.type == PERF_RECORD_EXIT)
        mark_ended(hw, find_task(hw, tid));
    return record->header.type == PERF_RECORD_LOST ? catch_up(hw, err) : 0;
}

static void warn_of_failed_starts(struct hw_capture *hw)
{
    if (hw->collector->failed_starts && !hw->warned_of_starts)
        lap_problem(hw->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "some hardware trace is missing, because " LAP_HW_FAILED_START);
    hw->warned_of_starts = hw->collector->failed_starts;
}

static int service(struct lap_capture *capture, struct lap_error *err)
{
    struct hw_capture *hw = hw_of(capture);
    struct lap_perf_ring_record record;
    int status = lap_collector_drain(hw->collector, err);

    warn_of_failed_starts(hw);
    hw->records.count = 0;
    for (size_t i = 0; status == 0 && i < hw->task_rings.count; i++)
        status = lap_perf_ring_read_records(&hw->task_rings.items[i], &hw->records, err);

    struct lap_cursor records = lap_cursor_over(hw->records.items, hw->records.count);

    while (status == 0 && lap_perf_ring_next(&records, &record))
        status = note_record(hw, &record, err);
    return status;
}

static int watch_tasks_on(struct hw_capture *hw, int32_t cpu, struct lap_error *err)
{
    struct lap_perf_ring_request request = {lap_perf_ring_attributes(), hw->collector->pid, cpu,
                                            .records = TASK_RING_SIZE};
    struct epoll_event wake = {.events = EPOLLIN | EPOLLET};

    if (!LAP_VEC_PUSH(&hw->task_rings, (struct lap_perf_ring){0}))
        return lap_fail_memory(err);
    request.attr.task = request.attr.inherit = request.attr.watermark = 1;
    request.attr.wakeup_watermark = 1;

    struct lap_perf_ring *ring = &hw->task_rings.items[hw->task_rings.count - 1];
    int status = lap_perf_ring_open(&request, ring, err);

    if (status == 0 && epoll_ctl(hw->collector->poll_fd, EPOLL_CTL_ADD, ring->fd, &wake) < 0)
        return lap_fail_errno(err, NULL, "cannot watch a perf event");
    return status;
}

static int start(struct hw_capture *hw, int32_t pid, struct lap_error *err)
{
    lap_id_list threads = {&pid, 1, 1};

    hw->collector->pid = pid;
    return lap_collector_start_process(hw->collector, &hw->request, &threads, err);
}

static int attach(struct lap_capture *capture, pid_t child, struct lap_error *err)
{
    struct hw_capture *hw = hw_of(capture);
    lap_id_list cpus = {0};
    int status = start(hw, child, err);

    if (status < 0 || hw->request.per_cpu)
        return status;
    if (!LAP_VEC_PUSH(&hw->tasks, (struct task){child, child}))
        return lap_fail_memory(err);
    status = lap_machine_cpus(&cpus, err);
    for (size_t i = 0; status == 0 && i < cpus.count; i++)
        status = watch_tasks_on(hw, cpus.items[i], err);
    LAP_VEC_FREE(&cpus);
    return status;
}

static void pause_tracing(struct lap_capture *capture)
{
    lap_collector_pause(hw_of(capture)->collector, false);
}

static void resume_tracing(struct lap_capture *capture)
{
    lap_collector_resume(hw_of(capture)->collector);
}

static int take_snapshot(struct hw_capture *hw, pid_t pid, struct lap_hw_recording *out,
                         struct lap_error *err)
{
    lap_id_list threads = {0};
    bool room = true;

    LAP_VEC_FOR (task, &hw->tasks) {
        struct lap_hw_task named = {.kind = LAP_TASK_NAME, .pid = pid, .tid = task->tid};

        if (task->pid == pid)
            room = room && LAP_VEC_PUSH(&threads, task->tid) && LAP_VEC_PUSH(&out->tasks, named);
    }

    int status =
        room ? lap_collector_snapshot(hw->collector, &threads, out, err) : lap_fail_memory(err);

    warn_of_failed_starts(hw);
    LAP_VEC_FREE(&threads);
    return status;
}

/* The dump lists the modules, with their build-ids, so the file has no mappings of its own. */
static int save(struct lap_capture *capture, pid_t pid, const char *folder, struct lap_error *err)
{
    LAP_SCOPED(lap_hw_recording_free) struct lap_hw_recording recording = {0};
    LAP_AUTO_FREE char *path = lap_path_join(folder, "perf.data");
    int status = path ? take_snapshot(hw_of(capture), pid, &recording, err) : lap_fail_memory(err);

    if (status < 0 || !recording.buffers.count)
        return status;

    LAP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return lap_fail_errno(err, path, "cannot create");
    status = lap_perf_write(&recording, fd, err);
    if (status < 0)
        unlink(path);
    return lap_fail_in(err, path, status);
}

static void close_capture(struct lap_capture *capture)
{
    struct hw_capture *hw = hw_of(capture);

    LAP_VEC_FOR (ring, &hw->task_rings)
        lap_perf_ring_close(ring);
    lap_collector_close(hw->collector);
    LAP_VEC_FREE(&hw->task_rings);
    LAP_VEC_FREE(&hw->tasks);
    LAP_VEC_FREE(&hw->records);
    free(hw);
}

struct lap_collector_request lap_hw_capture_request(const struct lap_hw_capture_options *options,
                                                    const struct lap_pmu *pmu)
{
    uint64_t wanted = options->buffer_size ? options->buffer_size : DEFAULT_BUFFER_SIZE;
    uint64_t size = LAP_COLLECTOR_MIN_BUFFER;

    while (size < wanted && size <= UINT64_MAX / 2)
        size *= 2;
    return (struct lap_collector_request){
        .buffer_size = size,
        .settings = {.timestamps = true, .fine_timestamps = true},
        .limit = options->limit ? options->limit : DEFAULT_LIMIT,
        .per_cpu = options->per_cpu || pmu->shares_sink,
        .own_tasks = !options->per_cpu,
        .from_exec = true,
    };
}

static void warn_of_limits(const struct hw_capture *hw,
                           const struct lap_hw_capture_options *options)
{
    const struct lap_pmu *pmu = &hw->collector->pmu;
    lap_id_list online = {0}, traced = {0};

    if (options->per_thread && pmu->shares_sink)
        lap_problem(hw->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "tracing per CPU, since threads would mix their trace in this machine's sink");
    if (lap_machine_cpus(&online, NULL) == 0 && lap_pmu_cpus(pmu, &traced, NULL) == 0 &&
        traced.count < online.count)
        lap_problem(hw->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "%zu of %zu CPUs have no trace unit, so what runs there will be missing",
                    online.count - traced.count, online.count);
    LAP_VEC_FREE(&online);
    LAP_VEC_FREE(&traced);
}

int lap_hw_capture_open(const struct lap_hw_capture_options *options, struct lap_problems *problems,
                        struct lap_capture **out, struct lap_error *err)
{
    struct hw_capture *hw = calloc(1, sizeof(*hw));

    if (!hw)
        return lap_fail_memory(err);
    hw->problems = problems;

    /* Only trying tells whether this user may trace, and lock that much memory. */
    int status = lap_collector_open(&hw->collector, err);

    if (status == 0) {
        hw->request = lap_hw_capture_request(options, &hw->collector->pmu);
        status = start(hw, getpid(), err);
    }
    if (status < 0) {
        close_capture(&hw->capture);
        return status;
    }
    lap_collector_stop(hw->collector);
    warn_of_limits(hw, options);
    hw->capture = (struct lap_capture){
        .folder = "hw",
        .fd = hw->collector->poll_fd,
        .attach = attach,
        .service = service,
        .pause = pause_tracing,
        .resume = resume_tracing,
        .save = save,
        .close = close_capture,
    };
    *out = &hw->capture;
    return 0;
}
