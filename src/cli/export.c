#include "views/export/export.h"
#include "base/destination.h"
#include "base/parse.h"
#include "build_features.h"
#include "cli/cli.h"
#include "history/history.h"
#include "open/hw_input.h"
#include "open/open.h"
#include "pack/pack.h"
#include "views/hw/export.h"
#include "views/report/fleet.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

struct settings {
    const char *format, *output;
    struct lap_symbol_settings symbols;
};

struct request {
    const struct format *format;
    const char *output;
    const struct lap_arguments *inputs;
    struct lap_symbol_paths paths;
    struct lap_symbols *symbols;
};

struct format {
    const char *name;
    int (*run)(const struct request *request, struct lap_error *err);
    int (*write)(const struct lap_export *job, struct lap_out *out, struct lap_error *err);
    bool makes_folder, one_input;
};

/* An open timeline, and the job of exporting it. It must not move. */
struct reading {
    struct lap_losses losses;
    struct lap_timeline timeline;
    struct lap_export job;
};

static int start_reading(struct reading *reading, const struct request *request,
                         const char *const *paths, size_t count, struct lap_error *err)
{
    struct lap_open_options options = {&reading->losses.problems, &request->paths};

    reading->losses = lap_losses_start(&lap_cli_problems);

    int status = lap_timeline_open(paths, count, &options, &reading->timeline, err);
    reading->job =
        (struct lap_export){reading->timeline.source, reading->timeline.traces.items,
                            reading->timeline.traces.count, request->symbols, &reading->losses};
    return status;
}

static void end_reading(struct reading *reading)
{
    lap_timeline_close(&reading->timeline);
    lap_losses_free(&reading->losses);
}

static int export_file(const struct request *request, struct lap_error *err)
{
    LAP_SCOPED(end_reading) struct reading reading = {0};
    LAP_SCOPED(lap_destination_close) struct lap_destination file = {0};
    int status =
        start_reading(&reading, request, request->inputs->items, request->inputs->count, err);

    if (status == 0)
        status = lap_destination_open(&file, request->output, err);
    if (status == 0)
        status = lap_fail_in(err, request->inputs->count == 1 ? request->inputs->items[0] : NULL,
                             request->format->write(&reading.job, &file.out, err));
    if (status == 0 && reading.losses.out_of_memory)
        status = lap_fail_memory(err);
    return status < 0 ? status : lap_destination_publish(&file, err);
}

static int export_perf(const struct request *request, struct lap_error *err)
{
    LAP_SCOPED(lap_hw_recording_free) struct lap_hw_recording recording = {0};
    LAP_SCOPED(lap_destination_close) struct lap_destination file = {0};
    int status = lap_hw_input_open(request->inputs->items[0], &lap_cli_problems, &recording, err);

    if (status == 0)
        status = lap_destination_open(&file, request->output, err);
    if (status == 0)
        status =
            lap_hw_export_perf(&recording, &request->paths, &lap_cli_problems, file.out.fd, err);
    return status < 0 ? status : lap_destination_publish(&file, err);
}

static bool is_empty_folder(const char *path)
{
    DIR *folder = opendir(path);
    int entries = 0;

    if (!folder)
        return false;
    while (entries <= 2 && readdir(folder))
        entries++;
    closedir(folder);
    return entries <= 2;
}

static int export_lldb(const struct request *request, struct lap_error *err)
{
    LAP_SCOPED(lap_hw_recording_free) struct lap_hw_recording recording = {0};
    int status = lap_hw_input_open(request->inputs->items[0], &lap_cli_problems, &recording, err);

    if (status < 0)
        return status;

    bool made = !is_empty_folder(request->output);
    if (made && mkdir(request->output, 0700) < 0)
        return lap_fail_errno(err, request->output, "cannot create a new folder for the bundle");
    status =
        lap_hw_export_lldb(&recording, &request->paths, &lap_cli_problems, request->output, err);
    if (status < 0 && made)
        rmdir(request->output);
    return status;
}

#if LAP_HAVE_PACK

struct fleet {
    struct lap_fleet_walk walk;
    const struct request *request;
    size_t found, written;
};

/* A failure to read is that dump's alone, but one to write would come again. */
static int export_rows(struct lap_fleet_walk *walk, const char *path, int64_t modified_ns,
                       struct lap_error *err)
{
    struct fleet *fleet = LAP_CONTAINER(walk, struct fleet, walk);
    LAP_SCOPED(end_reading) struct reading reading = {0};
    int status = start_reading(&reading, fleet->request, &path, 1, err);

    (void)modified_ns;
    fleet->found++;
    if (status == 0) {
        status = lap_export_ndjson(&reading.job, path, fleet->request->output, err);
        if (status == LAP_SYSTEM)
            return status;
    }
    if (status == 0)
        fleet->written++;
    else
        lap_problem(&lap_cli_problems, LAP_DAMAGE, err->path[0] ? err->path : path, err->offset,
                    "not exported: %s", err->message);
    return 0;
}

static int export_ndjson(const struct request *request, struct lap_error *err)
{
    struct fleet fleet = {{export_rows, &lap_cli_problems}, request};
    int status = 0;

    for (size_t i = 0; i < request->inputs->count && status >= 0; i++)
        status = lap_fleet_walk(&fleet.walk, request->inputs->items[i], err);
    lap_map_free(&fleet.walk.seen);
    if (status < 0 || fleet.written)
        return status;
    return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "nothing was exported: %s",
                    fleet.found ? "no input could be read" : "no dump or pack was found");
}

static int export_ctf(const struct request *request, struct lap_error *err)
{
    bool made = !is_empty_folder(request->output);

    if (made && mkdir(request->output, 0700) < 0)
        return lap_fail_errno(err, request->output, "cannot create a new folder for the trace");

    int status =
        lap_history_export(request->inputs->items[0], request->output, &lap_cli_problems, err);
    if (status < 0 && made)
        rmdir(request->output);
    return status;
}

#else

#define export_ctf export_ndjson

static int export_ndjson(const struct request *request, struct lap_error *err)
{
    (void)request;
    return lap_fail_no_packs(err);
}

#endif

#define FORMAT_NAMES "pcapng, perfetto, core, minidump, ndjson, ctf, lldb or perf"

static const struct format formats[] = {
    {"pcapng", export_file, lap_export_pcapng},
    {"perfetto", export_file, lap_export_perfetto},
    {"core", export_file, lap_export_core, .one_input = true},
    {"minidump", export_file, lap_export_minidump, .one_input = true},
    {"ndjson", export_ndjson, .makes_folder = true},
    {"ctf", export_ctf, .makes_folder = true, .one_input = true},
    {"lldb", export_lldb, .makes_folder = true, .one_input = true},
    {"perf", export_perf, .one_input = true},
};

/* An exit status if the request is not one that can be met, else 0. */
static int check_usage(const struct settings *settings, struct request *request)
{
    if (!settings->format)
        return lap_cli_usage("export needs --to, with " FORMAT_NAMES);
    for (size_t i = 0; i < LAP_COUNT(formats); i++)
        if (lap_text_is_keyword(lap_text_of(settings->format), formats[i].name))
            request->format = &formats[i];

    const struct format *format = request->format;
    if (!format)
        return lap_cli_usage("--to: '%s' is not " FORMAT_NAMES, settings->format);
    if (!request->output || !*request->output)
        return lap_cli_usage("export needs -o %s", format->makes_folder ? "FOLDER" : "FILE");
    if (format->one_input && request->inputs->count > 1)
        return lap_cli_usage("--to %s takes one PATH", format->name);
    if (strcmp(request->output, "-") == 0 && (format->makes_folder || isatty(STDOUT_FILENO)))
        return lap_cli_usage("--to %s writes %s", format->name,
                             format->makes_folder ? "a folder, not to standard output"
                                                  : "binary data, which is not for a terminal");
    LAP_VEC_FOR (input, request->inputs)
        if (!format->makes_folder && lap_destination_harms(request->output, *input))
            return lap_cli_usage("writing %s would spoil the input", request->output);
    return 0;
}

static int run(const void *data, const struct lap_arguments *operands)
{
    const struct settings *settings = data;
    struct request request = {NULL, settings->output, operands,
                              lap_cli_symbol_paths(&settings->symbols)};
    struct lap_error err;
    int status = check_usage(settings, &request);

    if (status || !request.format)
        return status;
    status = lap_symbols_open(&request.paths, &request.symbols, &err);
    if (status == 0)
        status = request.format->run(&request, &err);
    lap_symbols_close(request.symbols);
    return lap_cli_finish(status, &err);
}

static const struct lap_option options[] = {
    {"to", 't', LAP_OPTION_STRING, offsetof(struct settings, format), "FORMAT", FORMAT_NAMES},
    {"output", 'o', LAP_OPTION_STRING, offsetof(struct settings, output), "OUT",
     "the file or folder to write; - is standard output"},
    LAP_SYMBOL_OPTIONS(struct settings, symbols),
    {0},
};

const struct lap_command lap_command_export = {
    .name = "export",
    .operands = "PATH...",
    .summary = "write a dump in another tool's format",
    .description =
        "Writes dumps, packs or other traces in the format that --to names, to the place that -o\n"
        "names. What the trace lost is recorded in the result.\n"
        "\n"
        "  pcapng    the frames marked LAP_ETHERNET and recorded socket data, for Wireshark\n"
        "  perfetto  threads, spans, arguments and scheduling, for the Perfetto UI\n"
        "  core      a small ELF core of one dump, for gdb\n"
        "  minidump  the same as a minidump, for Sentry, Breakpad and lldb\n"
        "  ndjson    a folder of compressed rows, a file for each dump, for DuckDB and Spark\n"
        "  ctf       a folder of plain CTF, with the dump's long history too\n"
        "  lldb      a folder with the Intel PT trace, for LLDB's `trace load`\n"
        "  perf      the hardware trace as a perf.data",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run,
};
