#include "supervise/supervisor.h"

#include "arena/clock.h"
#include "base/macros.h"
#include "os/line.h"
#include "supervise/family.h"
#include "supervise/go_watcher.h"
#include "supervise/inbox.h"
#include "supervise/journals.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    LOOKS_PER_LIMIT = 8,
    LONGEST_TICK_MS = 250,
    TOGETHER_TICK_MS = 20, /* How far the others may run on after one has been killed. */
    DUMP_TIME_S = 15, /* After this, a process that began a dump is taken to have died in it. */
    SMALLEST_BACKLOG = 10, /* net.unix.max_dgram_qlen: once this many wait, the next may be lost. */
    LETTERS_PER_ROUND = 256, /* So that a flood cannot hold up signals. */
};

/* A process that is writing a dump, for which the captures are paused. */
struct dumper {
    pid_t pid;
    uint64_t since_ns;
};

struct supervisor {
    struct lap_child child;
    struct lap_inbox inbox;
    struct lap_family family;
    struct lap_plan_server *plans;
    LAP_VEC(struct dumper) dumpers;
    pid_t go_watcher; /* It dumps on behalf of the command. */
    bool may_have_lost_notices;
    uint64_t tick_ns, ticked_ns;
};

/* Ends the pause of one dump by `pid`, or of all that began before `before_ns`. */
static void release_dumpers(struct supervisor *supervisor, pid_t pid, uint64_t before_ns)
{
    for (size_t i = supervisor->dumpers.count; i-- > 0;) {
        struct dumper *dumper = &supervisor->dumpers.items[i];

        if (dumper->pid != pid && dumper->since_ns >= before_ns)
            continue;
        *dumper = supervisor->dumpers.items[--supervisor->dumpers.count];
        lap_captures_resume(supervisor->family.captures);
        if (pid)
            return;
    }
}

static void add_captures(struct lap_family *family, const struct lap_letter *letter, pid_t pid,
                         const char *dump)
{
    struct stat status;

    if (!*dump || (!lap_captures_any(family->captures) && !family->keeper))
        return;
    lap_captures_pause(family->captures);
    if (letter->sender.uid == getuid() && lstat(dump, &status) == 0 && status.st_uid == geteuid()) {
        lap_keeper_add_to_dump(family->keeper, pid, dump, !letter->notice.crash);
        lap_family_complete_dump(family, pid, dump);
    } else {
        lap_problem(family->settings.problems, LAP_WARNING, dump, LAP_NO_OFFSET,
                    "no long history, kernel or hardware trace is added to another user's dump");
    }
    lap_captures_resume(family->captures);
}

/* Any user's process may name any path, so it must be a folder of that user's. */
static void publish(struct lap_family *family, const struct lap_letter *letter, pid_t pid,
                    const char *dump)
{
    bool is_own_user = letter->sender.uid == getuid();
    struct stat status;

    if (lstat(dump, &status) == 0 && S_ISDIR(status.st_mode) &&
        (is_own_user || status.st_uid == letter->sender.uid))
        lap_family_publish(family, pid, dump, is_own_user && status.st_uid == geteuid(),
                           letter->notice.crash == LAP_OCCASION_RUNNING);
}

static void on_dumped(struct supervisor *supervisor, const struct lap_letter *letter)
{
    struct lap_family *family = &supervisor->family;
    const char *dump = letter->notice.path;
    bool by_watcher = supervisor->go_watcher && letter->sender.pid == supervisor->go_watcher;
    pid_t pid = by_watcher ? family->command : letter->sender.pid;

    family->has_dumped_command |= pid == family->command && letter->notice.crash && *dump;
    if (by_watcher)
        lap_family_begin_incident(family, pid, "crashed", true);
    add_captures(family, letter, pid, dump);
    release_dumpers(supervisor, pid, 0);
    publish(family, letter, pid, dump);
}

static void answer(const struct lap_letter *letter, enum lap_answer word)
{
    send(letter->enclosed, &(char){(char)word}, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void on_dumping(struct supervisor *supervisor, const struct lap_letter *letter)
{
    struct lap_family *family = &supervisor->family;
    uint32_t occasion = letter->notice.crash;
    pid_t pid = letter->sender.pid;

    lap_family_notice_deaths(family);
    if (occasion == LAP_OCCASION_FAILURE &&
        lap_incident_has_peer(&family->incident, pid, family->interval_ns)) {
        family->has_dumped = true;
        answer(letter, LAP_ANSWER_NEEDLESS);
        return;
    }
    if (LAP_VEC_PUSH(&supervisor->dumpers, (struct dumper){pid, lap_clock_ns(CLOCK_MONOTONIC)}))
        lap_captures_pause(family->captures);
    lap_captures_meet(family->captures, pid);
    lap_inbox_reply(&supervisor->inbox, letter);
    lap_family_begin_incident(family, pid,
                              occasion == LAP_OCCASION_CRASH     ? "crashed"
                              : occasion == LAP_OCCASION_FAILURE ? "failed"
                                                                 : "was dumped",
                              occasion != LAP_OCCASION_RUNNING);
}

/* The process waits until each supervisor of the group has looked for a death, and dealt with it.
 */
static void on_ending(struct supervisor *supervisor, const struct lap_letter *letter)
{
    struct lap_notice forwarded = {LAP_NOTICE_VERSION, LAP_NOTICE_ENDING};

    lap_family_notice_deaths(&supervisor->family);
    /* Only a process names an arena, so a notice is forwarded once. */
    if (letter->notice.arena_address)
        lap_group_tell(&supervisor->family.incident.group, &forwarded, letter->enclosed);
}

static void on_snapshot(struct supervisor *supervisor, const struct lap_letter *letter)
{
    struct lap_outside_snapshot snapshot;

    memcpy(&snapshot, letter->notice.content, sizeof snapshot);
    snapshot.path[sizeof snapshot.path - 1] = '\0';
    if (lap_is_descendant(snapshot.pid)) {
        lap_family_begin_incident(&supervisor->family, snapshot.pid, "was dumped", false);
        add_captures(&supervisor->family, letter, snapshot.pid, snapshot.path);
        publish(&supervisor->family, letter, snapshot.pid, snapshot.path);
    }
    lap_inbox_reply(&supervisor->inbox, letter);
}

static void on_handover(struct supervisor *supervisor, const struct lap_letter *letter)
{
    pid_t pid = letter->sender.pid;

    if (!lap_family_dump_handover(&supervisor->family, pid, &letter->notice))
        return;
    supervisor->family.has_dumped_command |= pid == supervisor->family.command;
    release_dumpers(supervisor, pid, 0);
    answer(letter, LAP_ANSWER_DUMPED);
}

static void on_reaped(struct supervisor *supervisor, const struct lap_letter *letter)
{
    struct lap_reaped reaped;

    memcpy(&reaped, letter->notice.content, sizeof reaped);
    lap_family_reaped(&supervisor->family, letter->sender.pid, reaped.pid, reaped.wait_status);
}

static void read_letters(struct supervisor *supervisor)
{
    struct lap_letter letter;
    int count = 0;

    for (; count < LETTERS_PER_ROUND && lap_inbox_take(&supervisor->inbox, &letter); count++) {
        if (letter.notice.kind == LAP_NOTICE_ARENA) {
            lap_captures_meet(supervisor->family.captures, letter.sender.pid);
            lap_family_add(&supervisor->family, letter.sender.pid, letter.sender.uid,
                           letter.notice.path);
        } else if (letter.notice.kind == LAP_NOTICE_DUMPED) {
            on_dumped(supervisor, &letter);
        } else if (letter.notice.kind == LAP_NOTICE_HANDOVER) {
            on_handover(supervisor, &letter);
        } else if (letter.notice.kind == LAP_NOTICE_REAPED) {
            on_reaped(supervisor, &letter);
        } else if (letter.notice.kind == LAP_NOTICE_TIMING) {
            lap_family_watch_late(&supervisor->family, letter.sender.pid);
        } else if (letter.notice.kind == LAP_NOTICE_SNAPSHOT) {
            on_snapshot(supervisor, &letter);
        } else if (letter.notice.kind == LAP_NOTICE_DUMPING) {
            lap_keeper_expect_dump(supervisor->family.keeper, letter.sender.pid);
            on_dumping(supervisor, &letter);
        } else if (letter.notice.kind == LAP_NOTICE_ENDING) {
            on_ending(supervisor, &letter);
        } else if (letter.notice.kind == LAP_NOTICE_INCIDENT && letter.sender.uid == getuid()) {
            lap_family_join_incident(&supervisor->family, &letter.notice);
        }
        lap_close_at_exit(&letter.enclosed);
    }
    supervisor->may_have_lost_notices |= count >= SMALLEST_BACKLOG;
}

static void tick(struct supervisor *supervisor)
{
    uint64_t now_ns = lap_clock_ns(CLOCK_MONOTONIC), elapsed_ns = now_ns - supervisor->ticked_ns;

    if (elapsed_ns < supervisor->tick_ns)
        return;
    supervisor->ticked_ns = now_ns;
    if (supervisor->may_have_lost_notices)
        lap_family_search(&supervisor->family);
    supervisor->may_have_lost_notices = false;
    lap_family_notice_deaths(&supervisor->family);
    lap_keeper_tick(supervisor->family.keeper);
    lap_family_sweep(&supervisor->family, false);
    lap_family_close_incident(&supervisor->family, false);
    /* If we were held up, the program may have been too. */
    if (supervisor->family.hang_ns)
        lap_family_check_hangs(&supervisor->family, LAP_MIN(elapsed_ns, 2 * supervisor->tick_ns));
    release_dumpers(supervisor, 0, now_ns - LAP_MIN(now_ns, DUMP_TIME_S * LAP_NS_PER_S));
}

/* With only the command to look after, the supervisor sleeps until something happens. */
static int time_to_tick_ms(const struct supervisor *supervisor)
{
    const struct lap_family *family = &supervisor->family;
    uint64_t elapsed_ns = lap_clock_ns(CLOCK_MONOTONIC) - supervisor->ticked_ns;
    bool busy = family->hang_ns || supervisor->dumpers.count || supervisor->may_have_lost_notices ||
                lap_keeper_is_waiting(family->keeper);

    busy |= family->incident.closes_ns || family->unfinished.count;
    LAP_VEC_FOR (member, &family->members)
        busy |= member->pid != family->command;
    if (!busy)
        return -1;
    return (int)((supervisor->tick_ns - LAP_MIN(elapsed_ns, supervisor->tick_ns)) / LAP_NS_PER_MS) +
           1;
}

static void wait_for_work(struct supervisor *supervisor)
{
    struct lap_captures *captures = supervisor->family.captures;
    struct pollfd waits[LAP_MAX_CAPTURES + 5] = {
        [LAP_MAX_CAPTURES] = {lap_plan_server_fd(supervisor->plans), POLLIN},
        {supervisor->inbox.fd, POLLIN},
        {supervisor->inbox.abstract_fd, POLLIN},
        {supervisor->child.signals, POLLIN},
        {supervisor->family.late_bell, POLLIN},
    };

    for (size_t i = 0; i < LAP_MAX_CAPTURES; i++)
        waits[i] = (struct pollfd){captures->items[i] ? captures->items[i]->fd : -1, POLLIN};
    poll(waits, LAP_COUNT(waits), time_to_tick_ms(supervisor));
    lap_family_dump_late(&supervisor->family);
    /* Signals before letters, so that all that the command sent before it ended is read. */
    lap_child_take_signals(&supervisor->child);
    LAP_VEC_FOR (member, &supervisor->family.members)
        if (supervisor->child.ended && member->pid == supervisor->family.command)
            member->wait_status = supervisor->child.wait_status;
    read_letters(supervisor);
    for (size_t i = 0; i < LAP_MAX_CAPTURES; i++)
        if (waits[i].revents)
            lap_captures_service(captures, i);
    if (waits[LAP_MAX_CAPTURES].revents)
        lap_plan_server_answer(supervisor->plans);
}

static int set_flag(const char *name, bool on)
{
    return on ? setenv(name, "1", 1) : unsetenv(name);
}

static int announce(const struct supervisor *supervisor, struct lap_error *err)
{
    const struct lap_family *family = &supervisor->family;
    bool waits = lap_captures_any(family->captures) || family->incident.enabled || family->hook;
    char pid[16];

    LAP_FORMAT(pid, "%d", getpid());
    if (set_flag("LASTLAP_SUPERVISOR_TOGETHER", family->incident.enabled) < 0 ||
        setenv("LASTLAP_SUPERVISOR", supervisor->inbox.address.sun_path, 1) < 0 ||
        setenv("LASTLAP_SUPERVISOR_PID", pid, 1) < 0 ||
        set_flag("LASTLAP_SUPERVISOR_WAIT", waits) < 0)
        return lap_fail_memory(err);
    return 0;
}

/* Each member takes a few. The command keeps the limit that it was given. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int start(struct supervisor *supervisor, const struct lap_supervision *supervision,
                 struct lap_error *err)
{
    const char *const *command = supervision->command;

    supervisor->child.traceable = lap_is_go_command(command[0]);
    if (lap_inbox_open(&supervisor->inbox, err) < 0 || announce(supervisor, err) < 0 ||
        lap_group_join(&supervisor->family.incident.group, supervision->together,
                       &supervisor->inbox, err) < 0 ||
        lap_child_fork(&supervisor->child, command, err) < 0)
        return LAP_RUN_FAILED;
    supervisor->family.command = supervisor->child.pid;
    if (supervisor->child.traceable)
        supervisor->go_watcher = lap_go_watcher_start(supervisor->child.pid, &supervisor->inbox,
                                                      &supervisor->family.settings);
    allow_more_descriptors();
    lap_captures_attach(supervisor->family.captures, supervisor->child.pid);

    int error = lap_child_release(&supervisor->child);
    if (!error)
        return 0;
    errno = error;
    lap_error_set_errno(err, command[0], "cannot run it");
    return error == ENOENT ? LAP_RUN_NOT_FOUND : LAP_RUN_CANNOT_EXECUTE;
}

static void tell_recovered(void *problems, const struct lap_dump_result *result,
                           struct lap_error *err)
{
    if (result)
        lap_say("an earlier run left its history behind; dump written to %s", result->path);
    else
        lap_problem(problems, LAP_WARNING, err->path, LAP_NO_OFFSET, "%s", err->message);
}

static void keep_history(struct supervisor *supervisor, struct lap_keeper_options options)
{
    const struct lap_dump_settings *settings = &supervisor->family.settings;
    struct lap_error err;

    if (lap_keeper_start(options, settings, &supervisor->family.keeper, &err) < 0)
        lap_problem(settings->problems, LAP_WARNING, NULL, LAP_NO_OFFSET, "%s", err.message);
}

static void follow(struct supervisor *supervisor, const char *program)
{
    supervisor->ticked_ns = lap_clock_ns(CLOCK_MONOTONIC);
    for (wait_for_work(supervisor); !supervisor->child.ended; wait_for_work(supervisor))
        tick(supervisor);

    lap_family_bury_command(&supervisor->family, program, supervisor->child.wait_status);
    lap_family_sweep(&supervisor->family, true);
    lap_family_close_incident(&supervisor->family, true);
}

int lap_supervise(struct lap_supervision *supervision, int *wait_status, struct lap_error *err)
{
    uint64_t tick_ns = supervision->hang_ns ? supervision->hang_ns / LOOKS_PER_LIMIT : UINT64_MAX;
    struct supervisor supervisor = {
        .child = {.gate = -1, .signals = -1, .hook = supervision->hook},
        .family = {.incident = {supervision->together != NULL, {.folder = -1}},
                   .hook = supervision->hook,
                   .dumps_failure = supervision->dumps_failure,
                   .hang_ns = supervision->hang_ns,
                   .interval_ns = supervision->interval_ns,
                   .late_bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                   .settings = supervision->settings,
                   .captures = &supervision->captures},
        .plans = supervision->plans,
        .tick_ns =
            LAP_MAX(LAP_MIN(tick_ns, (supervision->together ? TOGETHER_TICK_MS : LONGEST_TICK_MS) *
                                         LAP_NS_PER_MS),
                    LAP_NS_PER_MS),
    };

    /* What resets have left would otherwise fill the disk. */
    if (supervision->history.size)
        lap_journals_recover(&supervision->settings, 0, false, tell_recovered,
                             supervision->settings.problems);
    if (supervision->history.after_ns)
        supervisor.tick_ns =
            LAP_MAX(LAP_MIN(supervisor.tick_ns, supervision->history.after_ns / LOOKS_PER_LIMIT),
                    LAP_NS_PER_MS);

    int failure = start(&supervisor, supervision, err);

    if (!failure) {
        keep_history(&supervisor, supervision->history);
        follow(&supervisor, supervision->command[0]);
    }
    lap_keeper_stop(LAP_TAKE(supervisor.family.keeper));
    *wait_status = supervisor.child.wait_status;
    LAP_VEC_FREE(&supervisor.dumpers);
    lap_family_free(&supervisor.family);
    lap_inbox_close(&supervisor.inbox);
    lap_child_close(&supervisor.child);
    return failure;
}
