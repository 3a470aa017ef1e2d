#include "base/file.h"
#include "base/words.h"
#include "cli/probes.h"
#include "cli/processes.h"
#include "probe/list.h"
#include "probe/live/change.h"
#include "supervise/environment.h"

struct settings {
    bool list, remove;
    struct lap_arguments files;
    const char *folder;
    struct lap_symbol_settings symbols;
};

static int list_places(const struct settings *settings, const struct lap_arguments *operands)
{
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = NULL;
    struct lap_symbol_paths paths = lap_cli_symbol_paths(&settings->symbols);
    struct lap_error err;

    if (settings->remove || settings->files.count || operands->count > 2)
        return lap_cli_usage("--list takes a file, and perhaps one place or glob");

    int status = lap_symbols_open(&paths, &symbols, &err);
    if (status == 0)
        status =
            lap_probe_list(symbols, operands->items[0], operands->items[1], lap_cli_output(), &err);
    return lap_cli_finish(status, &err);
}

static int show_probes(struct lap_probed_process *process, struct lap_error *err)
{
    struct lap_out *out = lap_cli_output();
    lap_present_probes present = {0};
    int status = lap_probes_present(process, &present, err);

    if (status == 0 && !present.count)
        lap_out_format(out, "process %d has no probes\n", process->pid);
    LAP_VEC_FOR (loaded, &process->modules) {
        LAP_VEC_FOR (probe, &present) {
            if (probe->bias != loaded->bias || status < 0)
                continue;
            lap_out_string(out, probe->is_extra ? "--extra " : "");
            for (struct lap_text rest = lap_text_of(probe->source); rest.size;) {
                struct lap_text line = lap_text_split(&rest, "\n");

                lap_out_text(out, line.start, line.size);
                lap_out_string(out, rest.size ? "\n    " : "  # ");
            }
            if (!probe->is_extra)
                lap_out_format(out, "%zu place%s ", probe->places, lap_plural(probe->places));
            lap_out_string(out, "in ");
            lap_out_text_string(out, loaded->module.name);
            lap_out_char(out, '\n');
        }
    }
    LAP_VEC_FREE(&present);
    return status;
}

/* The process's working folder may be another. */
static char *absolute(const char *folder)
{
    LAP_AUTO_FREE char *here = folder && *folder && *folder != '/' ? getcwd(NULL, 0) : NULL;

    return here ? lap_path_join(here, folder) : folder && *folder ? strdup(folder) : NULL;
}

static int add(struct lap_probed_process *process, const struct settings *settings,
               struct lap_probe_change change, struct lap_error *err)
{
    LAP_AUTO_FREE char *folder =
        absolute(settings->folder ? settings->folder : getenv("LASTLAP_DIR"));
    LAP_AUTO_FREE char *arenas = absolute(getenv("LASTLAP_ARENA_DIR"));
    LAP_AUTO_FREE char *agent = NULL;
    struct lap_config config = {sizeof config, .dir = folder, .arena_dir = arenas};
    LAP_AUTO(lap_live_close) struct lap_live *live = NULL;
    int status = lap_find_agent(&agent, err);

    /* A child of `lastlap run` has the recorder, and no arena until its first event. */
    bool records = lap_probed_symbol(process, "liblastlap-preload", "_exit") ||
                   (lap_live_open(process->pid, &live, NULL) == 0 && live->identity.address);
    if (records && settings->folder)
        lap_cli_say("warning: process %d records already, so --dir has no effect", process->pid);
    change.agent = agent;
    change.config = records ? NULL : &config;
    return status < 0 ? status : lap_probes_add(process, &change, err);
}

static int run(const void *given, const struct lap_arguments *operands)
{
    const struct settings *settings = given;
    LAP_SCOPED(lap_script_free) struct lap_script script = {0};
    LAP_AUTO(lap_probed_close) struct lap_probed_process *process = NULL;
    struct lap_probe_change change = {&script, .problems = &lap_cli_problems};
    struct lap_symbol_paths paths = lap_cli_symbol_paths(&settings->symbols);
    struct lap_arguments probes = {operands->items + 1, operands->count - 1};
    struct lap_error err;
    uint64_t pid;

    if (settings->list)
        return list_places(settings, operands);
    if (!lap_parse_uint(lap_text_trim(lap_text_of(operands->items[0])), &pid) ||
        pid - 1 >= INT32_MAX)
        return lap_cli_usage("'%s' is not a process id; for a file, add --list",
                             operands->items[0]);
    if (lap_cli_read_probes("PROBE", &probes, &settings->files, &script, &err) < 0)
        return lap_cli_fail(&err);

    int status = lap_probed_open((pid_t)pid, &paths, &process, &err);
    if (status == 0 && settings->remove)
        status = lap_probes_remove(process, &change, &err);
    else if (status == 0 && script.probes.count)
        status = add(process, settings, change, &err);
    return lap_cli_finish(status < 0 ? status : show_probes(process, &err), &err);
}

#define AT(member) offsetof(struct settings, member)

static const struct lap_option options[] = {
    {"probes", 0, LAP_OPTION_LIST, AT(files), "FILE", "take probes from FILE too"},
    {"remove", 0, LAP_OPTION_FLAG, AT(remove), NULL, "remove the probes at these places, or all"},
    {"list", 0, LAP_OPTION_FLAG, AT(list), NULL, "list a file's places and their variables"},
    {"dir", 'o', LAP_OPTION_STRING, AT(folder), "DIR",
     "where a process that did not record before puts its dumps"},
    LAP_SYMBOL_OPTIONS(struct settings, symbols),
    {0},
};

const struct lap_command lap_command_probe = {
    .name = "probe",
    .operands = "PID [PROBE]... | --list FILE [GLOB]",
    .summary = "add probes to a running process, or list the places for them",
    .description =
        "Adds probes such as 'alloc_page { $order, backtrace } if $order > 2' to a\n"
        "process, and prints those that it then has. A process that was not started under\n"
        "lastlap begins to record. This needs the right to ptrace it, and stops it briefly.\n\n"
        "With --list it shows the functions and USDT markers of a program or library, and\n"
        "the variables at each. GLOB may be any place, such as 'parse.c:88'.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run,
};
