/* The process as the dump writer's source, and lap_snapshot(). */
#include "arena/clock.h"
#include "arena/folders.h"
#include "os/line.h"
#include "record/crash.h"
#include "record/crash/signals.h"

#include <errno.h>
#include <sys/prctl.h>

enum {
    WRITING_TIME_S = 10
};

bool lap_self_dump_open(struct lap_self_dump *dump, struct lap_session *session,
                        enum lap_dump_occasion occasion)
{
    *dump = (struct lap_self_dump){
        .session = session,
        .crash = occasion != LAP_OCCASION_RUNNING,
        .time_ns = lap_clock_ns(CLOCK_MONOTONIC),
    };
    atomic_fetch_add(&session->arena->dumping, 1);
    if (lap_notify_dumping(session, occasion))
        return true;
    atomic_fetch_sub(&session->arena->dumping, 1);
    return false;
}

static bool is_cause(const struct lap_self_dump *dump, int32_t tid)
{
    for (size_t i = 0; i < dump->cause_count; i++)
        if (dump->cause_threads[i].tid == tid)
            return true;
    return false;
}

static void list_threads(struct lap_self_dump *dump, struct lap_dump_request *request)
{
    struct lap_dump_thread *threads = LAP_SCRATCH_NEW(&dump->scratch, struct lap_dump_thread,
                                                      dump->cause_count + dump->tasks.count);

    request->threads = threads ? threads : dump->cause_threads;
    request->thread_count = dump->cause_count;
    if (!threads)
        return;
    memcpy(threads, dump->cause_threads, dump->cause_count * sizeof *threads);
    for (size_t i = 0; i < dump->tasks.count; i++) {
        struct lap_proc_task task = dump->tasks.items[i];

        if (is_cause(dump, task.thread.tid))
            continue;
        if (!task.thread.known)
            lap_proc_peek_registers(LAP_PROC_SELF, &task);
        threads[request->thread_count++] = task.thread;
    }
}

static void tell(const struct lap_self_dump *dump, int status, const struct lap_dump_result *result)
{
    const char *hint =
        dump->crash && dump->session->identity.path[0] ? "; try 'lastlap recover'" : "";

    if (status < 0)
        lap_say("cannot write a dump in %s: %s%s", result->path[0] ? result->path : "its folder",
                lap_folder_error(-status), hint);
    else if (result->incomplete)
        lap_say("incomplete dump (%s) written to %s", lap_strerror(result->incomplete),
                result->path);
    else if (dump->crash || strcmp(dump->causes[0].kind, "snapshot") != 0)
        lap_say("dump written to %s", result->path);
    lap_notify_dumped(dump->session, dump->crash, status < 0 ? "" : result->path);
}

static int write_here(const struct lap_dump_request *given, struct lap_dump_result *result)
{
    struct lap_dump_request request = *given;
    struct lap_own_memory own;
    int status = lap_own_memory_open(&own);

    request.memory = &own.memory;
    if (status == 0)
        status = lap_dump_write(&request, result);
    lap_own_memory_close(&own);
    return status;
}

/* Leaves *result as it was if it fails. */
static bool write_in_reserve(const struct lap_dump_request *given, struct lap_dump_result *result)
{
    struct lap_dump_request request = *given;
    struct lap_dump_result written;

    request.folder_fd = lap_reserve_claim_folder();
    if (request.folder_fd < 0 || write_here(&request, &written) < 0)
        return false;
    lap_reserve_publish(&written);
    *result = written;
    return true;
}

int lap_self_dump_write(struct lap_self_dump *dump)
{
    struct lap_session *session = dump->session;
    struct lap_dump_result result = {0};
    lap_mapping_list mappings = {0};
    struct lap_dump_request request = {
        .arena_address = (uintptr_t)session->arena,
        .identity = &session->identity,
        .undumpable = prctl(PR_GET_DUMPABLE) != 1,
        .running = !dump->crash,
        .causes = dump->causes,
        .cause_count = dump->cause_count,
        .time_ns = dump->time_ns,
        .deadline_ns = lap_clock_ns(CLOCK_MONOTONIC) + WRITING_TIME_S * LAP_NS_PER_S,
        .time_is_exact = dump->crash && dump->is_late,
        .reserve = dump->reserve,
    };

    lap_session_publish(session);
    list_threads(dump, &request);
    lap_proc_mappings(LAP_PROC_SELF, &dump->scratch, &mappings);
    request.mappings = mappings.items;
    /* With a list that is cut short, the writer would take the stacks to be unmapped. */
    request.mapping_count = dump->scratch.exhausted ? 0 : mappings.count;

    /* In a chroot the folder's path leads somewhere else, and is the last resort. */
    bool is_confined = dump->crash && lap_reserve_root_has_changed();
    int status = is_confined ? -EXDEV : write_here(&request, &result);
    if (status < 0 && dump->crash && lap_notify_handover(session, &request) == 0) {
        status = 0;
    } else {
        if (status < 0 && dump->crash && write_in_reserve(&request, &result))
            status = 0;
        if (status < 0 && is_confined)
            status = write_here(&request, &result);
        tell(dump, status, &result);
    }
    lap_scratch_free(&dump->scratch);
    atomic_fetch_sub(&session->arena->dumping, 1);
    return status < 0 ? status : -result.incomplete;
}

struct snapshot {
    struct lap_session *session;
    struct lap_dump_cause cause;
    struct lap_dump_thread thread;
    int status;
};

/* It sends no signal, which would make the other threads' poll() and the like return EINTR. */
static void take_snapshot(void *argument)
{
    struct snapshot *snapshot = argument;
    struct lap_self_dump dump;

    lap_self_dump_open(&dump, snapshot->session, LAP_OCCASION_RUNNING);
    lap_proc_tasks(LAP_PROC_SELF, &dump.scratch, &dump.tasks);
    dump.causes = &snapshot->cause;
    dump.cause_threads = &snapshot->thread;
    dump.cause_count = 1;
    snapshot->status = lap_self_dump_write(&dump);
}

int lap_snapshot_for(struct lap_dump_cause cause)
{
    struct snapshot snapshot = {.session = lap_session(), .cause = cause, .status = -ENOMEM};
    LAP_CRITICAL_SECTION;

    if (!snapshot.session)
        return -ENODEV;
    LAP_THREAD_HERE(&snapshot.thread, critical.saved_errno);
    snapshot.cause.tid = snapshot.thread.tid;
    lap_call_on_new_stack(take_snapshot, &snapshot);
    return snapshot.status;
}

int lap_recorder_snapshot(const char *reason)
{
    return lap_snapshot_for((struct lap_dump_cause){.kind = "snapshot", .reason = reason});
}

int lap_recorder_panic(const char *message)
{
    int status = lap_snapshot_for((struct lap_dump_cause){.kind = "panic", .message = message});

    /* So that it is not dumped again if it ends the process. */
    if (status == 0)
        lap_words_forget_panic();
    return status;
}
