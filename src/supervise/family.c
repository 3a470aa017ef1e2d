#include "supervise/family.h"

#include "arena/clock.h"
#include "arena/folders.h"
#include "os/line.h"
#include "os/procfs.h"
#include "supervise/handover.h"
#include "supervise/inbox.h"
#include "supervise/recording.h"
#include "supervise/recover.h"

#include <libgen.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

enum {
    MAX_HUNG_THREADS = 16,
    /*
     * Whoever reads a process's /proc files keeps its mappings, and so its lock, a little longer.
     */
    RELEASE_TRIES = 100,
    RELEASE_PAUSE_US = 10000,
};

static void free_member(struct lap_member *member)
{
    lap_late_watch_close(member->late);
    lap_arena_file_close(member->file);
    lap_live_close(member->live);
    lap_heartbeats_free(&member->heartbeats);
}

static void forget(struct lap_family *family, size_t index)
{
    lap_keeper_remove(family->keeper, family->members.items[index].pid);
    free_member(&family->members.items[index]);
    family->members.items[index] = family->members.items[--family->members.count];
}

static struct lap_member *member_of(const struct lap_family *family, pid_t pid)
{
    LAP_VEC_FOR (member, &family->members)
        if (member->pid == pid)
            return member;
    return NULL;
}

static bool is_known(const struct lap_family *family, const struct lap_arena_file *file)
{
    LAP_VEC_FOR (member, &family->members)
        if (member->file && member->file->status.st_ino == file->status.st_ino &&
            member->file->status.st_dev == file->status.st_dev)
            return true;
    return false;
}

static void discard_arena(const struct lap_member *member)
{
    if (member->file && lap_arena_file_claim(member->file))
        lap_arena_file_remove(member->file, NULL);
}

static void admit(struct lap_family *family, struct lap_member member)
{
    struct lap_member *earlier = member_of(family, member.pid);

    /* The process has called exec. */
    if (earlier) {
        discard_arena(earlier);
        forget(family, (size_t)(earlier - family->members.items));
    }
    struct lap_procfs_stat stat;
    member.parent = lap_procfs_stat_of(member.pid, &stat) ? stat.parent : 0;
    member.wait_status = LAP_STATUS_UNKNOWN;
    if (family->hang_ns || (family->incident.enabled && !member.file))
        lap_live_open(member.pid, &member.live, NULL);
    if (!(member.file || member.live) || !LAP_VEC_PUSH(&family->members, member)) {
        free_member(&member);
        member.file = NULL;
    }
    lap_keeper_add(family->keeper, member.pid, member.file);
}

void lap_family_add(struct lap_family *family, pid_t pid, uid_t uid, const char *path)
{
    LAP_AUTO(lap_arena_file_close) struct lap_arena_file *file = NULL;
    char rooted[LAP_MAX_PATH + 32];

    LAP_FORMAT(rooted, "/proc/%d/root%s", pid, path);
    if (*path && lap_arena_file_open(path, &file, NULL) < 0)
        lap_arena_file_open(rooted, &file, NULL);
    /* A notice may name any file, but only a whole arena of its sender's is dumped or removed. */
    if (!file ||
        (file->whole && (uid == getuid() || uid == file->status.st_uid) && !is_known(family, file)))
        admit(family, (struct lap_member){pid, LAP_TAKE(file)});
}

static int admit_if_descendant(struct lap_arena_file **file, void *context)
{
    pid_t pid =
        is_known(context, *file) || lap_arena_file_is_orphan(*file) ? 0 : lap_live_pid_of(*file);

    if (pid && lap_is_descendant(pid))
        admit(context, (struct lap_member){pid, LAP_TAKE(*file)});
    return 0;
}

void lap_family_search(struct lap_family *family)
{
    lap_arenas_visit(NULL, NULL, admit_if_descendant, family);
}

void lap_family_complete_dump(struct lap_family *family, pid_t pid, const char *dump)
{
    const struct lap_member *member = member_of(family, pid);
    uint64_t quota = family->settings.quota;
    char parent[LAP_MAX_PATH + 128];

    if (!lap_captures_any(family->captures) && !family->keeper)
        return;
    lap_captures_save(family->captures, pid, dump, !family->settings.no_sync);
    if (!quota && member && member->file && member->file->status.st_uid == geteuid())
        quota = member->file->identity.quota;
    LAP_FORMAT(parent, "%s", dump);

    LAP_AUTO_CLOSE int folder = lap_folder_open(dirname(parent));
    if (folder >= 0 && strchr(dump, '/'))
        lap_dump_enforce_quota(folder, quota ? quota : LAP_DEFAULT_QUOTA, strrchr(dump, '/') + 1);
}

/* Ends what lap_captures_pause() began. */
static void finish_dump(struct lap_family *family, pid_t pid, const char *what, bool survives,
                        int status, const struct lap_dump_result *result,
                        const struct lap_error *err)
{
    if (status == 0) {
        lap_keeper_add_to_dump(family->keeper, pid, result->path, survives);
        lap_family_complete_dump(family, pid, result->path);
        lap_say("process %d %s; dump written to %s", pid, what, result->path);
        lap_family_publish(family, pid, result->path, true, survives);
    } else {
        lap_problem(family->settings.problems, LAP_WARNING, err->path, LAP_NO_OFFSET,
                    "process %d %s; %s", pid, what, err->message);
    }
    lap_captures_resume(family->captures);
}

bool lap_family_dump_handover(struct lap_family *family, pid_t pid, const struct lap_notice *notice)
{
    struct lap_dump_result result;
    struct lap_error err;

    lap_captures_pause(family->captures);

    int status = lap_handover_dump(pid, notice, &family->settings, &result, &err);
    finish_dump(family, pid, "crashed", false, status, &result, &err);
    return status == 0;
}

/* These are how programs are usually ended, which is news only if there is a history to show. */
static bool is_routine(int signal_number)
{
    return signal_number == SIGINT || signal_number == SIGTERM || signal_number == SIGHUP ||
           signal_number == SIGPIPE;
}

static bool is_set(const struct lap_arena_file *file, size_t offset)
{
    uint32_t word = 0;

    return pread(file->fd, &word, sizeof word, (off_t)offset) > 0 && word;
}

static bool is_failure(int wait_status)
{
    return wait_status != LAP_STATUS_UNKNOWN && WIFEXITED(wait_status) && WEXITSTATUS(wait_status);
}

static bool is_worth_recovering(const struct lap_family *family, const struct lap_arena_file *file,
                                int wait_status, bool is_command)
{
    bool has_events = is_set(file, offsetof(struct lap_arena, ring_count));

    /* One that is spent belongs to a program that has since been replaced by exec. */
    if (lap_arena_file_is_spent(file))
        return false;
    if (lap_arena_file_has_crashed(file, wait_status) ||
        (family->dumps_failure && is_failure(wait_status)))
        return true;
    /* A runtime such as Go's gets its arena at a fault that it handles, and exits unseen by libc.
     */
    if (wait_status == LAP_STATUS_UNKNOWN)
        return has_events || !is_set(file, offsetof(struct lap_arena, fault.tid));
    /* Under --record every child has events, even the `yes` of `yes | head`. */
    has_events &= is_command || !lap_recording_is_preloaded();
    return WIFSIGNALED(wait_status) && (has_events || !is_routine(WTERMSIG(wait_status)));
}

/* Returns whether there was anything to recover. The member's process has ended. */
static bool recover(struct lap_family *family, const struct lap_member *member)
{
    struct lap_dump_result result;
    struct lap_error err;

    if (!member->file || !is_worth_recovering(family, member->file, member->wait_status,
                                              member->pid == family->command)) {
        discard_arena(member);
        return false;
    }
    if (!lap_arena_file_claim(member->file))
        return true;
    lap_captures_pause(family->captures);

    const char *what = lap_arena_file_has_crashed(member->file, member->wait_status) ? "crashed"
                       : is_failure(member->wait_status)                             ? "failed"
                                                                                     : "was killed";
    lap_family_begin_incident(family, member->pid, what, true);

    int status =
        lap_recover_arena(member->file, member->wait_status, &family->settings, &result, &err);
    finish_dump(family, member->pid, what, false, status, &result, &err);
    if (status == 0 && !result.incomplete)
        lap_arena_file_remove(member->file, NULL);
    return true;
}

static bool has_ended(const struct lap_member *member)
{
    return member->file ? lap_arena_file_is_orphan(member->file)
                        : faccessat(member->live->proc, "stat", F_OK, 0) < 0;
}

void lap_family_reaped(struct lap_family *family, pid_t parent, pid_t child, int wait_status)
{
    for (size_t i = family->members.count; i-- > 0;) {
        struct lap_member *member = &family->members.items[i];
        /* A short-lived child may have gone before we could ask who its parent was. */
        bool is_child = member->parent == parent || (!member->parent && member->pid == child);

        if (!is_child || !member->file || member->file->identity.pid != child ||
            member->pid == family->command || wait_status == LAP_STATUS_UNKNOWN)
            continue;
        member->wait_status = wait_status;
        if (has_ended(member)) {
            recover(family, member);
            forget(family, i);
        }
    }
}

/* That of a child that its parent has yet to reap. */
static int status_of_zombie(const struct lap_member *member)
{
    struct lap_procfs_stat stat;

    /* It reads as 0 to those who may not trace the process. */
    return lap_procfs_stat_of(member->pid, &stat) && stat.state == 'Z' &&
                   stat.parent == member->parent && stat.wait_status
               ? stat.wait_status
               : LAP_STATUS_UNKNOWN;
}

/* The kernel sets a process's status before it closes the descriptors that others wait on. */
static void await_death(struct lap_member *member)
{
    struct lap_procfs_stat stat;

    if (member->wait_status == LAP_STATUS_UNKNOWN && lap_procfs_stat_of(member->pid, &stat) &&
        stat.state != 'T' && stat.state != 't' && WIFSIGNALED(stat.wait_status) &&
        !WIFSTOPPED(stat.wait_status) && stat.wait_status != SIGTRAP)
        member->wait_status = stat.wait_status;
    for (int i = 0;
         member->wait_status != LAP_STATUS_UNKNOWN && i < RELEASE_TRIES && !has_ended(member); i++)
        usleep(RELEASE_PAUSE_US);
}

void lap_family_notice_deaths(struct lap_family *family)
{
    /* One that a broken pipe has killed was not the first to fail. */
    for (int routine = 0; family->incident.enabled && routine <= 1; routine++) {
        for (size_t i = family->members.count; i-- > 0;) {
            struct lap_member *member = &family->members.items[i];

            if (!member->file || (member->pid == family->command && family->has_dumped_command))
                continue;
            await_death(member);

            int status = member->wait_status;
            bool is_known = status != LAP_STATUS_UNKNOWN;
            if (!has_ended(member) ||
                (is_known && WIFSIGNALED(status) && is_routine(WTERMSIG(status))) != routine ||
                (!is_known && !is_set(member->file, offsetof(struct lap_arena, ring_count))))
                continue;
            if (recover(family, member) && member->pid == family->command)
                family->has_dumped_command = true;
            forget(family, i);
        }
    }
}

void lap_family_sweep(struct lap_family *family, bool last)
{
    for (size_t i = family->members.count; i-- > 0;) {
        struct lap_member *member = &family->members.items[i];

        if (member->pid == family->command || !has_ended(member))
            continue;
        if (member->wait_status == LAP_STATUS_UNKNOWN)
            member->wait_status = status_of_zombie(member);
        if (member->wait_status == LAP_STATUS_UNKNOWN && !last && !member->seen_ended) {
            member->seen_ended = true;
            continue;
        }
        recover(family, member);
        forget(family, i);
    }
}

/* The threads of a process that hangs are held, and those of one that ran late are not. */
static void dump_running(struct lap_family *family, pid_t pid, const struct lap_dump_cause *causes,
                         size_t count, bool hangs, const struct lap_dump_settings *settings)
{
    LAP_AUTO(lap_live_close) struct lap_live *live = NULL;
    struct lap_dump_result result;
    struct lap_error err;

    lap_keeper_expect_dump(family->keeper, pid);
    lap_captures_pause(family->captures);

    /* A late span is about to be overwritten, and the history of a process that hangs is not. */
    if (hangs)
        lap_family_begin_incident(family, pid, "hung", true);

    int status = lap_live_open(pid, &live, &err);
    if (status == 0)
        status = lap_live_dump(live, causes, count, hangs, settings, &result, &err);
    if (status == 0 && !hangs)
        lap_family_begin_incident(family, pid, "ran slow", false);
    finish_dump(family, pid, hangs ? "hangs" : "ran slow", true, status, &result, &err);
}

void lap_family_watch_late(struct lap_family *family, pid_t pid)
{
    struct lap_member *member = member_of(family, pid);

    if (member && member->file && !member->late && family->late_bell >= 0)
        member->late = lap_late_watch_open(member->file, family->late_bell);
}

struct flag_place {
    const struct lap_late_watch *watch;
    size_t index;
};

static void mark_copied(void *context)
{
    const struct flag_place *place = context;

    lap_late_watch_set(place->watch, place->index, LAP_LATE_COPIED);
}

void lap_family_dump_late(struct lap_family *family)
{
    struct lap_dump_settings settings = family->settings;
    struct lap_late_flag flag;
    struct flag_place place;
    eventfd_t rings;

    if (eventfd_read(family->late_bell, &rings) < 0)
        return;
    settings.on_copied = mark_copied;
    settings.context = &place;
    LAP_VEC_FOR (member, &family->members)
        for (place = (struct flag_place){member->late}; place.watch && place.index < LAP_LATE_FLAGS;
             place.index++) {
            if (!lap_late_watch_read(place.watch, place.index, &flag))
                continue;

            struct lap_dump_cause cause = {"slow", flag.name, flag.tid,
                                           .duration_ns = flag.duration_ns,
                                           .limit_ns = flag.limit_ns};
            dump_running(family, member->pid, &cause, 1, false, &settings);
            lap_late_watch_set(place.watch, place.index, LAP_LATE_LOWERED);
        }
}

/* A deadlock stops heartbeats too. Whichever is noticed first stands for both. */
static size_t take_hung(struct lap_member *member, uint64_t limit_ns,
                        struct lap_dump_cause causes[MAX_HUNG_THREADS])
{
    struct lap_heartbeats *heartbeats = &member->heartbeats;
    size_t count =
        lap_heartbeats_take_hung(heartbeats, member->live, limit_ns, causes, MAX_HUNG_THREADS);

    if (count) {
        lap_deadlocks_take(&member->deadlock, 0, causes, 0);
        return count;
    }
    count = lap_deadlocks_take(&member->deadlock, limit_ns, causes, MAX_HUNG_THREADS);
    if (count)
        lap_heartbeats_take_hung(heartbeats, member->live, limit_ns / 2, causes, 0);
    return count;
}

void lap_family_check_hangs(struct lap_family *family, uint64_t elapsed_ns)
{
    struct lap_dump_cause causes[MAX_HUNG_THREADS];

    LAP_VEC_FOR (member, &family->members) {
        if (!member->live || has_ended(member))
            continue;
        lap_heartbeats_look(&member->heartbeats, member->live, elapsed_ns);
        lap_deadlocks_look(&member->deadlock, member->live, elapsed_ns, family->hang_ns);
        /* A hang that comes too soon is dumped when the interval is over, if it lasts. */
        if (member->hang_dumped_ns &&
            lap_clock_ns(CLOCK_MONOTONIC) - member->hang_dumped_ns < family->interval_ns)
            continue;

        size_t count = take_hung(member, family->hang_ns, causes);
        if (count) {
            dump_running(family, member->pid, causes, count, true, &family->settings);
            member->hang_dumped_ns = lap_clock_ns(CLOCK_MONOTONIC);
        }
    }
}

/* For a program that the recorder could not reach: the cause, and what the captures have. */
static void dump_bare(struct lap_family *family, const char *program, int wait_status)
{
    const char *slash = strrchr(program, '/');
    bool exited = WIFEXITED(wait_status);
    struct lap_identity identity = {.pid = family->command,
                                    .start.clock_ns = lap_clock_ns(CLOCK_MONOTONIC)};
    struct lap_dump_request request = {
        .identity = &identity,
        .causes = &(struct lap_dump_cause){exited ? "exit" : "killed", "it left no arena", -1,
                                           exited ? 0 : WTERMSIG(wait_status),
                                           exited ? WEXITSTATUS(wait_status) : 0},
        .cause_count = 1,
    };
    struct lap_dump_result result;
    struct lap_error err;

    lap_identity_set_machine(&identity);
    LAP_FORMAT(identity.program, "%s", slash ? slash + 1 : program);
    lap_captures_pause(family->captures);
    lap_family_begin_incident(family, family->command, exited ? "failed" : "was killed", true);

    int status = lap_write_dump(&request, geteuid(), &family->settings, &result, &err);
    finish_dump(family, family->command,
                exited ? "failed and left no arena (is it static, or setuid?)"
                       : "was killed and left no arena (is it static, or setuid?)",
                false, status, &result, &err);
}

void lap_family_bury_command(struct lap_family *family, const char *program, int wait_status)
{
    struct lap_member *member = member_of(family, family->command);

    for (int i = 0; member && member->file && i < RELEASE_TRIES && !has_ended(member); i++)
        usleep(RELEASE_PAUSE_US);
    if (family->has_dumped_command) {
        if (member)
            discard_arena(member);
        return;
    }
    if (member) {
        member->wait_status = wait_status;
        if (recover(family, member))
            return;
    }
    if (WIFSIGNALED(wait_status)
            ? !is_routine(WTERMSIG(wait_status))
            : family->dumps_failure && is_failure(wait_status) && !family->has_dumped)
        dump_bare(family, program, wait_status);
}

void lap_family_free(struct lap_family *family)
{
    LAP_VEC_FOR (member, &family->members)
        free_member(member);
    LAP_VEC_FREE(&family->members);
    LAP_VEC_FOR (dump, &family->unfinished) {
        lap_dump_hook_run(family->hook, *dump);
        free(*dump);
    }
    LAP_VEC_FREE(&family->unfinished);
    lap_incident_free(&family->incident);
    lap_close_at_exit(&family->late_bell);
}
