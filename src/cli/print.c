#include "cli/filters.h"
#include "open/open.h"
#include "views/print/listing.h"

#include <sys/stat.h>

struct settings {
    bool json, count, full, trace_clock;
    struct lap_filter_settings filters;
    struct lap_symbol_settings symbols;
};

struct job {
    const struct lap_arguments *paths;
    struct lap_symbol_paths symbol_paths;
    struct lap_filter filter;
    uint64_t last;
    struct lap_progress progress;
    struct lap_problems problems;
};

static void report(struct lap_problems *self, enum lap_severity severity,
                   const struct lap_error *problem)
{
    lap_progress_clear(&LAP_CONTAINER(self, struct job, problems)->progress);
    lap_cli_problems.report(&lap_cli_problems, severity, problem);
}

/* A moment that counts from the first event needs that event, and so all of them. */
static void skip_history(const struct lap_filter *filter, struct lap_timeline *timeline)
{
    struct lap_moment since = filter->since;

    if (filter->until.kind == LAP_MOMENT_AFTER_FIRST ||
        filter->until.kind == LAP_MOMENT_TIME_OF_DAY)
        return;
    if (since.kind == LAP_MOMENT_BEFORE_LAST && filter->last_ns > since.ns)
        lap_timeline_skip_before(timeline, filter->last_ns - since.ns, false);
    else if (since.kind == LAP_MOMENT_WALL || since.kind == LAP_MOMENT_TRACE_CLOCK)
        lap_timeline_skip_before(timeline, since.ns, since.kind == LAP_MOMENT_TRACE_CLOCK);
}

static int read_once(struct job *job, struct lap_event_listing *listing, bool only_the_end,
                     struct lap_error *err)
{
    LAP_SCOPED(lap_timeline_close) struct lap_timeline timeline = {0};
    struct lap_open_options options = {listing->problems, &job->symbol_paths,
                                       .without_past = only_the_end};
    int status = lap_timeline_open(job->paths->items, job->paths->count, &options, &timeline, err);

    skip_history(&job->filter, &timeline);
    listing->filter = lap_filter_is_empty(&job->filter) ? NULL : &job->filter;
    listing->progress = &job->progress;
    return status < 0 ? status : lap_list_events(timeline.source, listing, err);
}

/* What counts from the end costs a silent pass beforehand, and so no memory. */
static int look_ahead(struct job *job, struct lap_event_listing *listing, struct lap_error *err)
{
    struct lap_event_listing silent = {.limit = UINT64_MAX};
    int status = 0;

    if (job->filter.since.kind == LAP_MOMENT_BEFORE_LAST ||
        job->filter.until.kind == LAP_MOMENT_BEFORE_LAST) {
        status = read_once(job, &silent, true, err);
        job->filter.last_ns = silent.last_ns;
    }
    if (status == 0 && job->last != UINT64_MAX) {
        status = read_once(job, &silent, false, err);
        listing->skip = silent.count - LAP_MIN(silent.count, job->last);
    }
    return status;
}

/* Lines on the terminal show progress by themselves, and a pager may be using it. */
static struct lap_progress start_progress(const struct settings *settings)
{
    struct stat output;
    bool to_file =
        fstat(STDOUT_FILENO, &output) == 0 && !S_ISFIFO(output.st_mode) && !isatty(STDOUT_FILENO);

    return lap_progress_start(settings->count || to_file ? STDERR_FILENO : -1);
}

static int print(const struct settings *settings, struct job *job, struct lap_error *err)
{
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = NULL;
    int status = lap_symbols_open(&job->symbol_paths, &symbols, err);
    struct lap_event_listing listing = {
        .form = settings->json ? LAP_LISTING_JSON : LAP_LISTING_TEXT,
        .options = {symbols, settings->full, settings->trace_clock},
        .out = lap_cli_output(),
        .problems = &job->problems,
        .limit = job->last,
    };

    if (settings->count)
        listing.form = LAP_LISTING_NONE;
    if (status == 0)
        status = look_ahead(job, &listing, err);
    if (status == 0)
        status = read_once(job, &listing, false, err);
    if (status == 0 && settings->count) {
        lap_out_uint(listing.out, listing.count);
        lap_out_char(listing.out, '\n');
    }
    LAP_VEC_FOR (condition, &job->filter.conditions)
        if (status == 0 && !condition->field_seen) {
            lap_cli_say("warning: none of the selected events has a field '%s'", condition->path);
            break;
        }
    return status;
}

static int run(const void *opaque, const struct lap_arguments *operands)
{
    const struct settings *settings = opaque;
    struct job job = {
        .paths = operands,
        .symbol_paths = lap_cli_symbol_paths(&settings->symbols),
        .last = UINT64_MAX,
        .progress = start_progress(settings),
        .problems.report = report,
    };
    struct lap_error err;
    int status = lap_cli_read_filters(&settings->filters, &job.filter, &job.last, &err);
    bool misused = status == LAP_BAD_ARGUMENT;

    if (status == 0)
        status = print(settings, &job, &err);
    lap_filter_free(&job.filter);
    return misused ? lap_cli_usage("%s", err.message) : lap_cli_finish(status, &err);
}

#define AT(member) offsetof(struct settings, member)

static const struct lap_option options[] = {
    {"json", 0, LAP_OPTION_FLAG, AT(json), NULL, "one JSON object a line"},
    {"count", 'c', LAP_OPTION_FLAG, AT(count), NULL, "decode every event, and print how many pass"},
    LAP_FILTER_OPTIONS(struct settings),
    {"last", 'n', LAP_OPTION_STRING, AT(filters.last), "N",
     "only the last N of the events that pass"},
    {"full", 0, LAP_OPTION_FLAG, AT(full), NULL, "do not shorten long values in text"},
    {"trace-clock", 0, LAP_OPTION_FLAG, AT(trace_clock), NULL,
     "show seconds on the trace's clock, not wall time"},
    LAP_SYMBOL_OPTIONS(struct settings, symbols),
    {0},
};

const struct lap_command lap_command_print = {
    .name = "print",
    .operands = "PATH...",
    .summary = "show the events of any traces, merged by time",
    .description =
        "A PATH is a dump, a pack, a CTF trace, a folder of such, a trace.dat or a perf.data.\n"
        "Damaged parts are reported and skipped, and the exit status is then 3.\n"
        "\n"
        "A TIME is wall time in UTC (2026-12-25T05:33:46.5Z, 05:33:46.5), the trace's own\n"
        "clock (81.25 in seconds, 81250000000 in nanoseconds), or a distance from the first\n"
        "event (+10ms) or the last (-2s).\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run,
};
