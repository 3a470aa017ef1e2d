/* lastlap watch: prints kernel events as they happen. */
#include <lastlap/kernel.h>

#include "base/parse.h"
#include "base/pool.h"
#include "cli/cli.h"
#include "supervise/child.h"
#include "views/print/print.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>

/* How long after its parent has heard of its end a task may take to make its last switch. */
#define LAST_SWITCH_NS 2000000

struct settings {
    bool json, full;
    const char *output, *pid;
    struct lap_arguments events, extras;
    uint64_t buffer_size, delay_ns;
};

struct watch {
    const struct settings *settings;
    struct lap_reader *reader;
    struct lap_printer *printer;
    struct lap_child child; /* Its pid is 0 without a command. */
    pid_t followed;         /* By --pid; else 0. */
    int signals;
    uint64_t gaps;
};

static int read_extras(const struct lap_arguments *lists, uint32_t *extras)
{
    for (size_t i = 0; i < lists->count; i++) {
        for (struct lap_text rest = lap_text_of(lists->items[i]); rest.size;) {
            struct lap_text word = lap_text_split(&rest, ",");

            if (lap_text_is(word, "stack") || lap_text_is(word, "backtrace"))
                *extras |= LAP_KERNEL_STACK;
            else if (lap_text_is(word, "numa_node") || lap_text_is(word, "numa"))
                *extras |= LAP_KERNEL_NUMA_NODE;
            else
                return lap_cli_usage("--extra takes stack, numa_node or both, and not '%.*s'",
                                     (int)word.size, word.start);
        }
    }
    return LAP_EXIT_DONE;
}

static int print_ready(struct watch *watch, struct lap_error *err)
{
    struct lap_out *out = lap_cli_output();
    const struct lap_event *event;
    int status = 0;

    while (!out->error && (status = lap_reader_next(watch->reader, &event, err)) > 0) {
        watch->gaps += event->class->kind == LAP_EVENT_LOSS;
        if (watch->settings->json) {
            lap_print_json(watch->printer, out, event);
            lap_out_char(out, '\n');
        } else {
            lap_print_text(watch->printer, out, event);
        }
    }
    lap_out_flush(out);
    return LAP_MIN(status, 0);
}

static bool is_gone(pid_t pid)
{
    return pid && kill(pid, 0) < 0 && errno == ESRCH;
}

/* Until the command ends; without one, until a signal comes or the followed process is gone. */
static int print_until_end(struct watch *watch, struct lap_error *err)
{
    struct pollfd ready[] = {{lap_kernel_fd(watch->reader), POLLIN}, {watch->signals, POLLIN}};
    bool ended = false;
    int status = 0;

    while (!ended && status == 0 && !lap_cli_output()->error) {
        if (poll(ready, LAP_COUNT(ready), -1) < 0 && errno != EINTR)
            return lap_fail_errno(err, NULL, "cannot wait for events");
        if (watch->child.pid && ready[1].revents)
            lap_child_take_signals(&watch->child);
        ended =
            watch->child.pid ? watch->child.ended : ready[1].revents || is_gone(watch->followed);
        status = print_ready(watch, err);
    }
    if (status < 0)
        return status;
    nanosleep(&(struct timespec){.tv_nsec = LAST_SWITCH_NS}, NULL);
    status = lap_kernel_stop(watch->reader, err);
    return status < 0 ? status : print_ready(watch, err);
}

static int catch_signals(struct watch *watch, struct lap_error *err)
{
    struct sigaction hangup;
    sigset_t endings;

    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&endings, SIGHUP);
    if (sigprocmask(SIG_BLOCK, &endings, NULL) < 0 ||
        (watch->signals = signalfd(-1, &endings, SFD_CLOEXEC)) < 0)
        return lap_fail_errno(err, NULL, "cannot wait for signals");
    return 0;
}

/* The command keeps the standard output that it was meant to have, whatever -o says. */
static int release(struct watch *watch, const char *program, struct lap_error *err)
{
    const char *path = watch->settings->output;
    LAP_AUTO_CLOSE int output = path && strcmp(path, "-") != 0
                                    ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)
                                    : dup(STDOUT_FILENO);

    if (output < 0)
        return lap_fail_errno(err, path, "cannot write");
    if (program && (errno = lap_child_release(&watch->child)))
        return lap_fail_errno(err, program, "cannot run");
    return dup2(output, STDOUT_FILENO) < 0 ? lap_fail_errno(err, path, "cannot write") : 0;
}

static int start(struct watch *watch, struct lap_kernel_options *options,
                 const struct lap_arguments *command, struct lap_error *err)
{
    struct lap_print_options print = {.full = watch->settings->full};
    int status = command->count ? lap_child_fork(&watch->child, command->items, err)
                                : catch_signals(watch, err);

    if (status < 0)
        return status;
    signal(SIGPIPE, SIG_IGN);
    if (command->count) {
        options->pid = watch->child.pid;
        watch->signals = watch->child.signals;
    }
    if ((status = lap_kernel_open(options, &watch->reader, err)) < 0 ||
        (status = lap_printer_open(&print, &watch->printer, err)) < 0)
        return status;
    if (lap_kernel_notice(watch->reader))
        lap_cli_say("warning: %s", lap_kernel_notice(watch->reader));
    return release(watch, command->count ? command->items[0] : NULL, err);
}

static void finish(struct watch *watch, const struct lap_arguments *command)
{
    int ending = watch->child.wait_status;

    lap_printer_close(watch->printer);
    lap_reader_close(watch->reader);
    if (watch->gaps)
        lap_cli_say("warning: the kernel dropped events in %" PRIu64 " places, which are marked "
                    "lastlap.lost; try a larger --buffer, or fewer events",
                    watch->gaps);
    if (watch->child.ended && WIFSIGNALED(ending))
        lap_cli_say("%s: %s", command->items[0], strsignal(WTERMSIG(ending)));
    else if (watch->child.ended && WEXITSTATUS(ending))
        lap_cli_say("%s exited with status %d", command->items[0], WEXITSTATUS(ending));
    if (watch->child.pid)
        lap_child_close(&watch->child);
}

static int run(const void *given, const struct lap_arguments *command)
{
    const struct settings *settings = given;
    struct lap_kernel_options options = {
        sizeof options,
        "",
        settings->buffer_size,
        settings->delay_ns,
    };
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    struct watch watch = {settings};
    struct lap_error err;
    uint64_t pid = 0;

    if (read_extras(&settings->extras, &options.extras) != LAP_EXIT_DONE)
        return LAP_EXIT_USAGE;
    if (settings->pid &&
        (!lap_parse_uint(lap_text_of(settings->pid), &pid) || !pid || pid > INT32_MAX))
        return lap_cli_usage("--pid: '%s' is not a process id", settings->pid);
    options.pid = watch.followed = (pid_t)pid;
    if (settings->pid && command->count)
        return lap_cli_usage("give either --pid or a command");
    for (size_t i = 0; options.events && i < settings->events.count; i++)
        options.events = lap_pool_format(&pool, "%s,%s", options.events, settings->events.items[i]);

    int status = options.events ? start(&watch, &options, command, &err) : lap_fail_memory(&err);
    if (status == 0)
        status = print_until_end(&watch, &err);
    finish(&watch, command);
    return status == LAP_BAD_ARGUMENT ? lap_cli_usage("%s", err.message)
                                      : lap_cli_finish(status, &err);
}

#define AT(member) offsetof(struct settings, member)

const struct lap_command lap_command_watch = {
    .name = "watch",
    .operands = "[[--] COMMAND [ARGUMENT]...]",
    .summary = "print kernel events as they happen",
    .description =
        "Prints the kernel's events in time order, each with the process that its threads\n"
        "belonged to at that moment. With COMMAND, runs it and shows its process tree alone\n"
        "until it ends. Without, shows the whole machine until interrupted. Needs root, or a\n"
        "tracefs that this user may write to.\n\n"
        "Without -e, the scheduler and task events are shown. EVENT is SYSTEM:NAME, a name or a\n"
        "system alone, a glob, or 'default'; a leading '-' leaves events out.",
    .options =
        (const struct lap_option[]){
            {"json", 0, LAP_OPTION_FLAG, AT(json), NULL, "write one JSON object a line"},
            {"full", 0, LAP_OPTION_FLAG, AT(full), NULL, "in text, leave out nothing"},
            {"output", 'o', LAP_OPTION_STRING, AT(output), "FILE", "write the events to FILE"},
            {"event", 'e', LAP_OPTION_LIST, AT(events), "EVENT",
             "show these events; may be repeated"},
            {"extra", 0, LAP_OPTION_LIST, AT(extras), "LIST",
             "append to each event: stack, numa_node"},
            {"pid", 'p', LAP_OPTION_STRING, AT(pid), "PID",
             "show only this process and its descendants"},
            {"buffer", 0, LAP_OPTION_SIZE, AT(buffer_size), "SIZE",
             "the kernel's buffer for each CPU (4M)"},
            {"delay", 0, LAP_OPTION_DURATION, AT(delay_ns), "TIME",
             "the longest that an event is held back (50ms)"},
            {0},
        },
    .settings_size = sizeof(struct settings),
    .max_operands = SIZE_MAX,
    .runs_program = true,
    .run = run,
};
