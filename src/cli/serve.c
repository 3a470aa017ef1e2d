#include "cli/cli.h"

#include "base/parse.h"
#include "hw/hw.h"
#include "open/open.h"
#include "pack/pack.h"
#include "remote/server.h"

struct settings {
    const char *pid, *port;
    struct lap_symbol_settings symbols;
};

/* Where the debugger is: on a port, or with `listen` false, on standard input and output. */
struct endpoint {
    bool listen;
    uint16_t port;
};

static int serve_on_port(struct lap_target *target, uint16_t port, int signals,
                         struct lap_error *err)
{
    LAP_AUTO_CLOSE int listener = lap_server_listen(&port, err);
    LAP_AUTO_CLOSE int connection = -1;

    if (listener < 0)
        return listener;
    lap_cli_say("listening on 127.0.0.1:%u", port);

    int status = lap_server_accept(listener, signals, &lap_cli_problems, &connection, err);

    close(lap_take_fd(&listener));
    return connection < 0 ? status : lap_server_run(target, connection, connection, signals, err);
}

static int serve(struct lap_target *target, struct endpoint endpoint, struct lap_error *err)
{
    LAP_AUTO_CLOSE int signals = lap_server_catch_signals(err);
    int status = LAP_MIN(signals, 0);

    if (status == 0 && target->control)
        status = lap_server_outlive_caller(signals, err);
    if (status < 0)
        return status;
    return endpoint.listen ? serve_on_port(target, endpoint.port, signals, err)
                           : lap_server_run(target, STDIN_FILENO, STDOUT_FILENO, signals, err);
}

static int serve_process(pid_t pid, struct endpoint endpoint, struct lap_error *err)
{
    LAP_AUTO(lap_target_close) struct lap_target *target = NULL;
    int status = lap_live_target_open(pid, &target, err);

    return status < 0 ? status : serve(target, endpoint, err);
}

static int find_dump(const struct lap_timeline *timeline, const struct lap_trace **out,
                     struct lap_error *err)
{
    size_t count = 0;

    LAP_VEC_FOR (trace, &timeline->traces) {
        if ((*trace)->process) {
            *out = *trace;
            count++;
        }
    }
    if (count == 0)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "not a lastlap dump, so it has no threads or memory to serve");
    if (count > 1)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "holds %zu dumps; name one", count);
    return 0;
}

/* Where the file that messages call `label` can be opened; NULL if there is none. */
static const char *locate(const struct lap_timeline *timeline, const char *label)
{
    if (timeline->unpacked)
        LAP_VEC_FOR (file, &timeline->unpacked->files)
            if (strcmp(file->label, label) == 0)
                return file->path;
    return access(label, F_OK) == 0 ? label : NULL;
}

/* A dump is worth serving without it. */
static void read_hardware_trace(const struct lap_timeline *timeline, const struct lap_trace *dump,
                                struct lap_hw_recording *out)
{
    LAP_AUTO_FREE char *label = lap_path_join(dump->path, LAP_HW_DUMP_FILE);
    const char *path = label ? locate(timeline, label) : NULL;
    struct lap_error err;

    if (!path || lap_hw_recording_open(path, label, &lap_cli_problems, out, &err) >= 0)
        return;
    lap_cli_problems.report(&lap_cli_problems,
                            err.status == LAP_UNSUPPORTED ? LAP_WARNING : LAP_DAMAGE, &err);
    lap_hw_recording_free(out);
}

static int serve_dump(const char *path, const struct lap_symbol_paths *symbol_paths,
                      struct endpoint endpoint, struct lap_error *err)
{
    struct lap_open_options options = {.problems = &lap_cli_problems, .dump_only = true};
    LAP_SCOPED(lap_timeline_close) struct lap_timeline timeline = {0};
    LAP_SCOPED(lap_saved_memory_free) struct lap_saved_memory memory = {0};
    LAP_SCOPED(lap_hw_recording_free) struct lap_hw_recording recording = {0};
    LAP_AUTO(lap_target_close) struct lap_target *target = NULL;
    const struct lap_trace *dump = NULL;
    int status = lap_timeline_open(&path, 1, &options, &timeline, err);

    if (status >= 0)
        status = find_dump(&timeline, &dump, err);
    if (status >= 0)
        status = lap_saved_memory_gather(&memory, timeline.source, dump->process, err);
    if (status < 0)
        return lap_fail_in(err, path, status);

    struct lap_dump_contents contents = {dump->process, &memory, &recording, symbol_paths,
                                         &lap_cli_problems};

    read_hardware_trace(&timeline, dump, &recording);
    status = lap_fail_in(err, path, lap_dump_target_open(&contents, &target, err));
    return status < 0 ? status : serve(target, endpoint, err);
}

/* Also ":PORT" and "localhost:PORT", as other debug servers take it. */
static bool parse_port(const char *text, uint16_t *out)
{
    struct lap_text port = lap_text_of(text);
    struct lap_text host = strchr(text, ':') ? lap_text_split(&port, ":") : lap_text_of("");
    uint64_t number;

    if (host.size && !lap_text_is(host, "localhost") && !lap_text_is(host, "127.0.0.1"))
        return false;
    if (!lap_parse_uint(port, &number) || number > UINT16_MAX)
        return false;
    *out = (uint16_t)number;
    return true;
}

static int run(const void *given, const struct lap_arguments *operands)
{
    const struct settings *settings = given;
    struct lap_symbol_paths symbol_paths = lap_cli_symbol_paths(&settings->symbols);
    struct endpoint endpoint = {settings->port != NULL};
    struct lap_error err;
    uint64_t pid = 0;

    if ((operands->count == 1) == (settings->pid != NULL))
        return lap_cli_usage("give either a dump or --pid");
    if (settings->pid &&
        (!lap_parse_uint(lap_text_of(settings->pid), &pid) || !pid || pid > INT32_MAX))
        return lap_cli_usage("--pid needs a process id, not '%s'", settings->pid);
    if (endpoint.listen && !parse_port(settings->port, &endpoint.port))
        return lap_cli_usage("--listen needs a port from 0 to 65535, not '%s'; the address is "
                             "always 127.0.0.1",
                             settings->port);
    if (!endpoint.listen && isatty(STDIN_FILENO))
        return lap_cli_usage("standard input is a terminal, not a debugger; use --listen PORT, or "
                             "in gdb: target remote | lastlap serve ...");
    return lap_cli_finish(pid ? serve_process((pid_t)pid, endpoint, &err)
                              : serve_dump(operands->items[0], &symbol_paths, endpoint, &err),
                          &err);
}

const struct lap_command lap_command_serve = {
    .name = "serve",
    .operands = "PATH | --pid PID",
    .summary = "show a dump or a live process to gdb or lldb",
    .description = "Speaks the gdb-remote protocol to one debugger, on standard input and output:\n"
                   "\n"
                   "  gdb -ex 'target remote | lastlap serve DUMP'\n"
                   "  gdb -iex 'set sysroot /' -ex 'target remote | lastlap serve --pid 1234'\n"
                   "\n"
                   "or on a loopback port, to the same user only:\n"
                   "\n"
                   "  lastlap serve --listen 1234 DUMP & lldb -o 'gdb-remote 1234'\n"
                   "\n"
                   "lldb also gets Intel PT: after `process trace start`, `thread trace dump\n"
                   "instructions` shows a dump's trace, or what a live process has run since.\n"
                   "A live process runs on when the debugger or the server ends.\n",
    .options =
        (const struct lap_option[]){
            {"pid", 'p', LAP_OPTION_STRING, offsetof(struct settings, pid), "PID",
             "attach to a live process"},
            {"listen", 'l', LAP_OPTION_STRING, offsetof(struct settings, port), "PORT",
             "wait on 127.0.0.1:PORT; 0 picks a free one"},
            LAP_SYMBOL_OPTIONS(struct settings, symbols),
            {0},
        },
    .settings_size = sizeof(struct settings),
    .max_operands = 1,
    .run = run,
};
