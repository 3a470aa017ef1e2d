#include "supervise/supervisor.h"

#include "arena/clock.h"
#include "base/macros.h"
#include "os/line.h"
#include "supervise/family.h"
#include "supervise/go_watcher.h"
#include "supervise/inbox.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    LOOKS_PER_LIMIT = 8,
    LONGEST_TICK_MS = 250,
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
    bool command_dumped_crash, may_have_lost_notices;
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

    if (!*dump || !lap_captures_any(family->captures))
        return;
    lap_captures_pause(family->captures);
    if (letter->sender.uid == getuid() && lstat(dump, &status) == 0 && status.st_uid == geteuid())
        lap_family_complete_dump(family, pid, dump);
    else
        lap_problem(family->settings.problems, LAP_WARNING, dump, LAP_NO_OFFSET,
                    "no kernel or hardware trace is added to another user's dump");
    lap_captures_resume(family->captures);
}

static void on_dumped(struct supervisor *supervisor, const struct lap_letter *letter)
{
    struct lap_family *family = &supervisor->family;
    const char *dump = letter->notice.path;
    pid_t pid = letter->sender.pid;

    supervisor->command_dumped_crash |= pid == family->command && letter->notice.crash && *dump;
    add_captures(family, letter, pid, dump);
    release_dumpers(supervisor, pid, 0);
}

static void on_snapshot(struct supervisor *supervisor, const struct lap_letter *letter)
{
    struct lap_outside_snapshot snapshot;

    memcpy(&snapshot, letter->notice.content, sizeof snapshot);
    snapshot.path[sizeof snapshot.path - 1] = '\0';
    if (lap_is_descendant(snapshot.pid))
        add_captures(&supervisor->family, letter, snapshot.pid, snapshot.path);
    lap_inbox_reply(&supervisor->inbox, letter);
}

static void on_handover(struct supervisor *supervisor, const struct lap_letter *letter)
{
    LAP_AUTO_CLOSE int reply = letter->enclosed;
    pid_t pid = letter->sender.pid;

    if (!lap_family_dump_handover(&supervisor->family, pid, &letter->notice))
        return;
    supervisor->command_dumped_crash |= pid == supervisor->family.command;
    release_dumpers(supervisor, pid, 0);
    send(reply, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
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
            if (LAP_VEC_PUSH(&supervisor->dumpers,
                             (struct dumper){letter.sender.pid, lap_clock_ns(CLOCK_MONOTONIC)}))
                lap_captures_pause(supervisor->family.captures);
            lap_captures_meet(supervisor->family.captures, letter.sender.pid);
            lap_inbox_reply(&supervisor->inbox, &letter);
        }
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
    lap_family_sweep(&supervisor->family, false);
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
    bool busy = family->hang_ns || supervisor->dumpers.count || supervisor->may_have_lost_notices;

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
    read_letters(supervisor);
    for (size_t i = 0; i < LAP_MAX_CAPTURES; i++)
        if (waits[i].revents)
            lap_captures_service(captures, i);
    if (waits[LAP_MAX_CAPTURES].revents)
        lap_plan_server_answer(supervisor->plans);
}

static int announce(const struct supervisor *supervisor, struct lap_error *err)
{
    bool waits = lap_captures_any(supervisor->family.captures);
    char pid[16];

    LAP_FORMAT(pid, "%d", getpid());
    if (setenv("LASTLAP_SUPERVISOR", supervisor->inbox.address.sun_path, 1) < 0 ||
        setenv("LASTLAP_SUPERVISOR_PID", pid, 1) < 0 ||
        (waits ? setenv("LASTLAP_SUPERVISOR_WAIT", "1", 1) : unsetenv("LASTLAP_SUPERVISOR_WAIT")) <
            0)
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

static int start(struct supervisor *supervisor, const char *const *command, struct lap_error *err)
{
    supervisor->child.traceable = lap_is_go_command(command[0]);
    if (lap_inbox_open(&supervisor->inbox, err) < 0 || announce(supervisor, err) < 0 ||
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

static void follow(struct supervisor *supervisor, const char *program)
{
    supervisor->ticked_ns = lap_clock_ns(CLOCK_MONOTONIC);
    for (wait_for_work(supervisor); !supervisor->child.ended; wait_for_work(supervisor))
        tick(supervisor);

    lap_family_bury_command(&supervisor->family, program, supervisor->child.wait_status,
                            supervisor->command_dumped_crash);
    lap_family_sweep(&supervisor->family, true);
}

int lap_supervise(struct lap_supervision *supervision, int *wait_status, struct lap_error *err)
{
    uint64_t tick_ns = supervision->hang_ns ? supervision->hang_ns / LOOKS_PER_LIMIT : UINT64_MAX;
    struct supervisor supervisor = {
        .child = {.gate = -1, .signals = -1},
        .family = {.hang_ns = supervision->hang_ns,
                   .interval_ns = supervision->interval_ns,
                   .late_bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                   .settings = supervision->settings,
                   .captures = &supervision->captures},
        .plans = supervision->plans,
        .tick_ns = LAP_MAX(LAP_MIN(tick_ns, LONGEST_TICK_MS * LAP_NS_PER_MS), LAP_NS_PER_MS),
    };
    int failure = start(&supervisor, supervision->command, err);

    if (!failure)
        follow(&supervisor, supervision->command[0]);
    *wait_status = supervisor.child.wait_status;
    LAP_VEC_FREE(&supervisor.dumpers);
    lap_family_free(&supervisor.family);
    lap_inbox_close(&supervisor.inbox);
    lap_child_close(&supervisor.child);
    return failure;
}
