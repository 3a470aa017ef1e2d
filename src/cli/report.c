#include "views/report/report.h"
#include "arena/folders.h"
#include "base/destination.h"
#include "base/file.h"
#include "cli/cli.h"
#include "format/files.h"
#include "open/open.h"
#include "views/html/html.h"
#include "views/report/fleet.h"

#include <sys/stat.h>

#define MAX_EVENTS 1000000

struct settings {
    bool json, full;
    const char *html;
    uint64_t events;
    struct lap_symbol_settings symbols;
};

static bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Another tracer's folder of traces is one recording, and is read whole. */
static bool is_dump_or_pack(const char *path)
{
    LAP_AUTO_FREE char *process = lap_path_join(path, LAP_PROCESS_FILE);

    return !is_folder(path) || (process && access(process, F_OK) == 0);
}

/* The newest dump in a folder of them, or in the default one; else the path as
 * it was given. */
static int choose_input(const char *given, char **out, struct lap_error *err)
{
    const char *folder = given ? given : getenv("LASTLAP_DIR");
    LAP_AUTO_FREE char *newest = NULL;
    char standard[LAP_MAX_PATH];

    if (!folder || (!given && !*folder)) {
        lap_default_dump_dir(standard);
        folder = standard;
    }

    int status = is_folder(folder) ? lap_fleet_newest(folder, &newest, err) : 0;
    if (status < 0)
        return status;
    if (!given && !newest)
        return lap_fail_in(err, folder,
                           lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                                    "no dump here; give a PATH, or set LASTLAP_DIR"));
    *out = newest && (!given || is_dump_or_pack(newest)) ? LAP_TAKE(newest) : strdup(folder);
    return *out ? 0 : lap_fail_memory(err);
}

/* The page holds every event, and the report's pass has kept only a few. */
static int write_html(const char *file, const struct lap_report *report,
                      const struct lap_symbol_paths *paths, struct lap_error *err)
{
    struct lap_open_options options = {.symbol_paths = paths};
    LAP_SCOPED(lap_timeline_close) struct lap_timeline timeline = {0};
    LAP_SCOPED(lap_destination_close) struct lap_destination page = {0};
    const char *path = report->options.path;
    int status = lap_timeline_open(&path, 1, &options, &timeline, err);

    if (status == 0)
        status = lap_destination_open(&page, file, err);
    if (status == 0)
        status = lap_html_write(&page.out, report, timeline.source, &timeline.traces, err);
    return status < 0 ? status : lap_destination_publish(&page, err);
}

static int report_on(const char *path, const struct settings *settings, struct lap_error *err)
{
    struct lap_symbol_paths paths = lap_cli_symbol_paths(&settings->symbols);
    struct lap_damage_log damage;
    struct lap_open_options open_options = {&damage.problems, &paths,
                                            .without_past = !settings->full, .without_after = true};
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = NULL;
    LAP_SCOPED(lap_timeline_close) struct lap_timeline timeline = {0};
    LAP_AUTO(lap_report_free) struct lap_report *report = NULL;

    lap_damage_log_start(&damage, &lap_cli_problems);

    int status = lap_symbols_open(&paths, &symbols, err);
    if (status == 0)
        status = lap_timeline_open(&path, 1, &open_options, &timeline, err);
    if (status < 0)
        return status;

    struct lap_report_options options = {path, symbols, &damage,
                                         settings->events ? settings->events : LAP_REPORT_EVENTS,
                                         settings->full};
    struct lap_report_form form = {!settings->full, settings->events, path};
    status = lap_report_build(&options, timeline.source, &timeline.traces, &report, err);
    if (status == 0 && settings->html)
        status = write_html(settings->html, report, &paths, err);
    if (status == 0 && settings->json)
        status = lap_report_write_json(lap_cli_output(), report, err);
    else if (status == 0 && !settings->html)
        status = lap_report_write_text(lap_cli_output(), report, &form, err);
    return status;
}

static int run(const void *data, const struct lap_arguments *operands)
{
    const struct settings *settings = data;
    LAP_AUTO_FREE char *path = NULL;
    struct lap_error err;

    if (settings->events > MAX_EVENTS)
        return lap_cli_usage("--events: at most %d; `lastlap print` shows them all", MAX_EVENTS);
    if (settings->html && settings->json && strcmp(settings->html, "-") == 0)
        return lap_cli_usage("--json and --html - cannot share standard output");

    int status = choose_input(operands->count ? operands->items[0] : NULL, &path, &err);
    if (status == 0 && settings->html && lap_destination_harms(settings->html, path))
        return lap_cli_usage("writing %s would spoil the input", settings->html);
    if (status == 0)
        status = report_on(path, settings, &err);
    return lap_cli_finish(status, &err);
}

static const struct lap_option options[] = {
    {"json", 0, LAP_OPTION_FLAG, offsetof(struct settings, json), NULL,
     "write the same facts as one JSON object"},
    {"html", 0, LAP_OPTION_STRING, offsetof(struct settings, html), "FILE",
     "write one offline page, with a timeline of every event"},
    {"events", 'n', LAP_OPTION_UINT, offsetof(struct settings, events), "N",
     "show a thread's last N events (6; with --full or --json, 12)"},
    {"full", 0, LAP_OPTION_FLAG, offsetof(struct settings, full), NULL,
     "show every thread and section, and shorten nothing"},
    LAP_SYMBOL_OPTIONS(struct settings, symbols),
    {0},
};

const struct lap_command lap_command_report = {
    .name = "report",
    .operands = "[PATH]",
    .summary = "explain a dump",
    .description =
        "Says on about one screen what happened, where, and what the failing thread did last.\n"
        "--full adds every thread's stack, last events and referenced memory, and all losses.\n"
        "\n"
        "PATH is a dump or a pack, or a folder of them, of which the newest is "
        "taken. Without a\n"
        "PATH, that folder is the one that programs write their dumps to.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .max_operands = 1,
    .run = run,
};
