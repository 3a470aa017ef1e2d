#include "arena/annotations.h"
#include "arena/clock.h"
#include "base/file.h"
#include "base/pool.h"
#include "cli/dpdk.h"
#include "cli/probes.h"
#include "cli/processes.h"
#include "cli/unwinder.h"
#include "probe/calls.h"
#include "supervise/environment.h"
#include "supervise/recording.h"
#include "supervise/supervisor.h"

enum {
    DEFAULT_INTERVAL_S = 10,
    SMALLEST_HISTORY = 64 << 10,
};

struct settings {
    uint64_t hang_ns;
    struct lap_keeper_options history;
    const char *interval, *folder, *together, *on_dump;
    bool dump_on_failure;
    struct lap_arguments annotations;
    struct lap_arguments slow, events, extra, refs, record, calls, probes, probe_files;
    struct lap_symbol_settings symbols;
    struct lap_arguments kernel_events;
    const char *kernel, *hw, *dpdk;
    struct lap_kernel_capture_options kernel_options;
    struct lap_hw_capture_options hw_options;
};

static int fail(const struct lap_error *err)
{
    lap_cli_fail(err);
    return LAP_RUN_FAILED;
}

static int pass_list(const char *variable, char separator, const struct lap_arguments *list)
{
    struct lap_error err;

    for (size_t i = 0; i < list->count; i++)
        if (lap_environment_append(variable, separator, list->items[i], &err) < 0)
            return fail(&err);
    return 0;
}

static int pass_rules(const char *option, const char *variable, enum lap_rule_set set,
                      const struct lap_arguments *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        if (lap_cli_check_rules(option, set, rules->items[i]))
            return LAP_RUN_FAILED;
    return pass_list(variable, ';', rules);
}

/* The command's children may start elsewhere. */
static bool pass_folder(const char *variable, const char *given)
{
    const char *folder = given ? given : getenv(variable);

    if (!folder || !*folder)
        return true;

    LAP_AUTO_FREE char *here = *folder == '/' ? NULL : getcwd(NULL, 0);
    LAP_AUTO_FREE char *absolute = here ? lap_path_join(here, folder) : strdup(folder);
    return absolute && setenv(variable, absolute, 1) == 0;
}

/* Larger rings give the supervisor time to come round. */
static bool pass_history(struct lap_keeper_options history)
{
    const char *variable = "LASTLAP_SUPERVISOR_DRAINS";

    if (!history.size && !history.after_ns)
        return unsetenv(variable) == 0;
    return setenv(variable, "1", 1) == 0 && setenv("LASTLAP_RING", "4M", 0) == 0;
}

static int pass_annotation(const char *given)
{
    LAP_AUTO_FREE char *escaped = calloc(2, strlen(given) + 1);
    struct lap_annotation annotation;
    struct lap_text list, entry;
    struct lap_error err;
    const char *fault = "expected KEY=VALUE";
    size_t size = 0;

    if (!escaped)
        return LAP_RUN_FAILED;
    for (const char *at = given; *at; at++) {
        if (*at == ';')
            escaped[size++] = '\\';
        escaped[size++] = *at;
    }
    list = lap_text_of(escaped);
    if (!lap_annotation_parse(&list, &entry, &annotation, &fault) || fault) {
        lap_cli_usage("--annotate: '%s': %s", given, fault ? fault : "expected KEY=VALUE");
        return LAP_RUN_FAILED;
    }
    /* The space keeps a backslash at the end of one value from escaping the next separator. */
    if (size && escaped[size - 1] == '\\')
        escaped[size] = ' ';
    return lap_environment_append("LASTLAP_ANNOTATE", ';', escaped, &err) < 0 ? fail(&err) : 0;
}

static int prepare_environment(const struct settings *settings)
{
    struct lap_error err;

    if (pass_rules("--slow", "LASTLAP_SLOW", LAP_RULES_SLOW, &settings->slow) ||
        pass_rules("--refs", "LASTLAP_REFS", LAP_RULES_REFS, &settings->refs) ||
        pass_list("LASTLAP_EVENTS", ',', &settings->events))
        return LAP_RUN_FAILED;
    for (size_t i = 0; i < settings->annotations.count; i++)
        if (pass_annotation(settings->annotations.items[i]))
            return LAP_RUN_FAILED;
    if (!pass_folder("LASTLAP_DIR", settings->folder) || !pass_folder("LASTLAP_ARENA_DIR", NULL) ||
        !pass_history(settings->history) ||
        (settings->dump_on_failure && setenv("LASTLAP_DUMP_ON_FAILURE", "1", 1) < 0) ||
        (settings->interval && setenv("LASTLAP_SLOW_INTERVAL", settings->interval, 1) < 0) ||
        (settings->dpdk && *settings->dpdk && setenv("LASTLAP_DPDK", settings->dpdk, 1) < 0)) {
        lap_cli_say("out of memory");
        return LAP_RUN_FAILED;
    }
    if (lap_preload_recorder(&err) < 0 || (settings->dpdk && lap_preload_dpdk(&err) < 0))
        return fail(&err);
    return 0;
}

static int prepare_recording(const struct lap_arguments *kinds, const char *command)
{
    struct lap_recording recording = {0};
    struct lap_error err;

    for (size_t i = 0; i < kinds->count; i++) {
        if (lap_recording_add(&recording, kinds->items[i], &err) < 0) {
            lap_cli_usage("--record: %s", err.message);
            return LAP_RUN_FAILED;
        }
    }
    return lap_recording_preload(&recording, command, &lap_cli_problems, &err) < 0 ? fail(&err) : 0;
}

/* For an option whose value may be left out, which means the first choice. */
static bool choose(const char *option, const char *value, const char *first, const char *second,
                   bool *is_second)
{
    *is_second = strcmp(value, second) == 0;
    if (*is_second || !*value || strcmp(value, first) == 0)
        return true;
    lap_cli_usage("%s: '%s' is neither %s nor %s", option, value, first, second);
    return false;
}

/* A machine that cannot give a trace is no reason not to run the program. */
static int open_captures(struct settings *settings, struct lap_pool *pool, struct lap_captures *all)
{
    const char **events = &settings->kernel_options.events;
    struct lap_error err;

    for (size_t i = 0; i < settings->kernel_events.count; i++) {
        const char *more = settings->kernel_events.items[i];

        *events = i ? lap_pool_format(pool, "%s,%s", *events, more) : more;
        if (!*events) {
            lap_cli_say("out of memory");
            return LAP_RUN_FAILED;
        }
    }
    if ((settings->kernel && !choose("--kernel", settings->kernel, "tree", "system",
                                     &settings->kernel_options.whole_system)) ||
        (settings->hw &&
         !choose("--hw", settings->hw, "thread", "cpu", &settings->hw_options.per_cpu)))
        return LAP_RUN_FAILED;
    settings->kernel_options.unwinder = &lap_cli_unwinder;

    int status = settings->kernel || settings->kernel_options.events
                     ? lap_kernel_capture_open(&settings->kernel_options, all->problems,
                                               &all->items[0], &err)
                     : 0;
    if (status == LAP_BAD_ARGUMENT) {
        lap_cli_usage("--kernel-events: %s", err.message);
        return LAP_RUN_FAILED;
    }
    if (status < 0)
        lap_cli_say("warning: going on without --kernel: %s", err.message);
    settings->hw_options.per_thread = settings->hw && strcmp(settings->hw, "thread") == 0;
    if (settings->hw &&
        lap_hw_capture_open(&settings->hw_options, all->problems, &all->items[1], &err) < 0)
        lap_cli_say("warning: going on without --hw: %s", err.message);
    return 0;
}

static int add_calls(const struct lap_arguments *globs, struct lap_hook_source **sources)
{
    struct lap_hook_source *calls;
    struct lap_error err;

    unsetenv(LAP_CALLS_VARIABLE);
    if (!globs->count)
        return 0;
    if (pass_list(LAP_CALLS_VARIABLE, ',', globs))
        return LAP_RUN_FAILED;
    if (lap_calls_source_open(getenv(LAP_CALLS_VARIABLE), &calls, &err) < 0) {
        lap_cli_usage("--calls: %s", err.message);
        return LAP_RUN_FAILED;
    }
    lap_hook_sources_add(sources, calls);
    return 0;
}

/* Each option that needs hooks adds its source here. */
static int open_plans(const struct settings *settings, struct lap_script *script,
                      struct lap_supervision *supervision)
{
    struct lap_symbol_paths paths = lap_cli_symbol_paths(&settings->symbols);
    struct lap_hook_source *sources = NULL;
    struct lap_error err;

    if (add_calls(&settings->calls, &sources)) {
        lap_hook_sources_close(sources);
        return LAP_RUN_FAILED;
    }
    if (lap_cli_read_probes("--probe", &settings->probes, &settings->probe_files, script, &err) <
            0 ||
        lap_cli_read_extras(&settings->extra, script, &err) < 0 ||
        lap_cli_add_probes(script, supervision->command[0], &paths, &sources, &err) < 0) {
        lap_hook_sources_close(sources);
        return fail(&err);
    }
    if (sources && settings->hw)
        lap_cli_say("warning: --hw is decoded by the files' code, so its flow is wrong at hooks");
    if (settings->dpdk && lap_cli_add_dpdk(getenv("LASTLAP_DPDK"), &sources, &err) < 0) {
        lap_hook_sources_close(sources);
        return fail(&err);
    }
    if (lap_plan_server_open(sources, &paths, &lap_cli_problems, &supervision->plans, &err) < 0)
        return fail(&err);
    return 0;
}

static int run(const void *given, const struct lap_arguments *operands)
{
    struct settings settings = *(const struct settings *)given;
    struct lap_supervision supervision = {
        .command = operands->items,
        .hang_ns = settings.hang_ns,
        .history = settings.history,
        .interval_ns = DEFAULT_INTERVAL_S * LAP_NS_PER_S,
        .together = settings.together,
        .dumps_failure = settings.dump_on_failure,
        .settings.problems = &lap_cli_problems,
        .captures.problems = &lap_cli_problems,
    };
    LAP_SCOPED(lap_script_free) struct lap_script script = {0};
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    struct lap_error err;
    int wait_status;

    if (settings.interval &&
        !lap_parse_duration(lap_text_of(settings.interval), &supervision.interval_ns)) {
        lap_cli_usage("--interval: '%s' is not a time such as 10s", settings.interval);
        return LAP_RUN_FAILED;
    }
    if (settings.history.size && settings.history.size < SMALLEST_HISTORY) {
        lap_cli_usage("--history: the least is 64K");
        return LAP_RUN_FAILED;
    }
    lap_reserve_standard_descriptors();

    /* Before the environment is changed: the hook is not to be recorded. */
    LAP_AUTO(lap_dump_hook_close) struct lap_dump_hook *hook = NULL;
    if (lap_dump_hook_open(settings.on_dump, &lap_cli_problems, &hook, &err) < 0)
        return fail(&err);
    supervision.hook = hook;
    if (prepare_environment(&settings) || prepare_recording(&settings.record, operands->items[0]) ||
        open_plans(&settings, &script, &supervision) ||
        open_captures(&settings, &pool, &supervision.captures)) {
        lap_plan_server_close(supervision.plans, false);
        return LAP_RUN_FAILED;
    }
    lap_dump_settings_complete(&supervision.settings);

    int failure = lap_supervise(&supervision, &wait_status, &err);
    lap_captures_close(&supervision.captures);
    lap_plan_server_close(supervision.plans, !failure);
    lap_dump_hook_close(LAP_TAKE(hook));
    if (!failure)
        return lap_end_like(wait_status);
    lap_cli_fail(&err);
    return failure;
}

#define AT(member) offsetof(struct settings, member)

static const struct lap_option options[] = {
    {"record", 0, LAP_OPTION_LIST, AT(record), "KINDS",
     "record calls of libc: io[=BYTES],heap,locks or all; tls"},
    {"hang", 0, LAP_OPTION_DURATION, AT(hang_ns), "TIME",
     "dump after TIME in a deadlock, or without a lap_heartbeat()"},
    {"slow", 0, LAP_OPTION_LIST, AT(slow), "SPAN=TIME",
     "dump when that span takes longer than TIME"},
    {"interval", 0, LAP_OPTION_STRING, AT(interval), "TIME",
     "the least time between two such dumps (10s)"},
    {"history", 0, LAP_OPTION_SIZE, AT(history.size), "SIZE",
     "keep that much compressed history on disk, for dumps"},
    {"after", 0, LAP_OPTION_DURATION, AT(history.after_ns), "TIME",
     "add what followed to a dump that the program survives"},
    {"together", 0, LAP_OPTION_OPTIONAL, AT(together), "NAME",
     "a dump of one process is a dump of all, and of other runs with this NAME"},
    {"dump-on-failure", 0, LAP_OPTION_FLAG, AT(dump_on_failure), NULL,
     "dump a process that exits with a status other than 0"},
    {"on-dump", 0, LAP_OPTION_STRING, AT(on_dump), "CMD",
     "run CMD with each finished dump's path as its last argument"},
    {"annotate", 0, LAP_OPTION_LIST, AT(annotations), "KEY=VALUE",
     "put this in every dump, such as version=1.4"},
    {"dir", 'o', LAP_OPTION_STRING, AT(folder), "DIR", "put dumps in DIR, as LASTLAP_DIR does"},
    {"events", 'e', LAP_OPTION_LIST, AT(events), "GLOBS", "the events to record: net.*,-net.idle"},
    {"extra", 0, LAP_OPTION_LIST, AT(extra), "RULES",
     "append to events: net.*:backtrace,$queue->depth"},
    {"refs", 0, LAP_OPTION_LIST, AT(refs), "RULES",
     "make pointer fields references: net.rx:mbuf=128"},
    {"probe", 0, LAP_OPTION_LIST, AT(probes), "PROBE",
     "record at a place: 'parse { $len, str($buf) }'"},
    {"probes", 0, LAP_OPTION_LIST, AT(probe_files), "FILE", "take probes from FILE"},
    {"calls", 0, LAP_OPTION_LIST, AT(calls), "GLOBS",
     "record calls of these functions: '*' or libz!inflate*"},
    {"debug-dir", 0, LAP_OPTION_LIST, AT(symbols.debug_dirs), "DIR",
     "for probes and calls, look for debug files here too"},
    {"kernel", 0, LAP_OPTION_OPTIONAL, AT(kernel), "SCOPE",
     "add kernel events, of the process 'tree' or the 'system'"},
    {"kernel-events", 0, LAP_OPTION_LIST, AT(kernel_events), "EVENTS",
     "add these too, as for `watch -e`, with user stacks"},
    {"no-kernel-stacks", 0, LAP_OPTION_FLAG, AT(kernel_options.no_samples), NULL,
     "leave out stacks and page faults, which cost the program time"},
    {"kernel-buffer", 0, LAP_OPTION_SIZE, AT(kernel_options.buffer_size), "SIZE",
     "bytes of kernel events for each CPU"},
    {"hw", 0, LAP_OPTION_OPTIONAL, AT(hw), "MODE",
     "add hardware trace, buffered by 'thread' or by 'cpu'"},
    {"hw-buffer", 0, LAP_OPTION_SIZE, AT(hw_options.buffer_size), "SIZE",
     "bytes of each such buffer (256K)"},
    {"hw-limit", 0, LAP_OPTION_SIZE, AT(hw_options.limit), "SIZE", "bytes of all of them (256M)"},
    {"dpdk", 0, LAP_OPTION_OPTIONAL, AT(dpdk), "OPTIONS",
     "record DPDK packets: filter=PCAP,sample=N,head=N,retain=N,..."},
    {0},
};

const struct lap_command lap_command_run = {
    .name = "run",
    .operands = "[--] COMMAND [ARGUMENT]...",
    .summary = "run a program, and dump it if it crashes, hangs or runs late",
    .description =
        "Runs a command with recording started in it and in its children, even if they\n"
        "never call lap_start(). A program without tracepoints still gets a crash dump\n"
        "with stacks. Signals are passed on, and a process that is killed is recovered.\n\n"
        "It exits as the command did; or with 125 if it fails itself, 126 if the command\n"
        "cannot be executed, and 127 if it is not found.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .runs_program = true,
    .usage_status = LAP_RUN_FAILED,
    .run = run,
};
