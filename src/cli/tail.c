#include "supervise/tail.h"
#include "arena/clock.h"
#include "cli/filters.h"
#include "cli/processes.h"
#include "open/open.h"
#include "views/print/print.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>

enum {
    FIRST_EVENTS = 10,
    BUSY_PAUSE_MS = 10,
    IDLE_PAUSE_MS = 100,
};

struct settings {
    bool json, full, trace_clock;
    struct lap_filter_settings filters;
    struct lap_symbol_settings symbols;
};

struct job {
    const struct settings *settings;
    struct lap_filter filter;
    struct lap_symbols *symbols;
    struct lap_out lines; /* Of one round. */
    bool had_events;
};

static volatile sig_atomic_t stop_signal;

static void stop(int number)
{
    stop_signal = number;
}

static void add_line(struct job *job, struct lap_printer *printer, const struct lap_event *event)
{
    if (job->settings->json) {
        lap_print_json(printer, &job->lines, event);
        lap_out_char(&job->lines, '\n');
    } else {
        lap_print_text(printer, &job->lines, event);
    }
}

static int read_round(struct job *job, const char *path, struct lap_error *err)
{
    LAP_SCOPED(lap_timeline_close) struct lap_timeline timeline = {0};
    LAP_AUTO(lap_printer_close) struct lap_printer *printer = NULL;
    struct lap_print_options options = {job->symbols, job->settings->full,
                                        job->settings->trace_clock};
    const struct lap_event *event;
    int status =
        lap_timeline_open(&path, 1, &(struct lap_open_options){&lap_cli_problems}, &timeline, err);

    if (status == 0)
        status = lap_printer_open(&options, &printer, err);
    lap_filter_forget_classes(&job->filter);
    job->had_events = false;
    while (status >= 0 && (status = timeline.source->next(timeline.source, &event, err)) > 0) {
        /* What was missed may have been of any event, so no filter hides it. */
        bool is_loss = event->class->kind == LAP_EVENT_LOSS;

        if (lap_event_is(event, LAP_DUMP_ROLES))
            continue;
        job->had_events = true;
        if (is_loss || lap_filter_passes(&job->filter, event))
            add_line(job, printer, event);
    }
    return status == 0 && job->lines.error ? lap_fail_memory(err) : status;
}

static void show_last_lines(struct job *job, uint64_t count)
{
    struct lap_out *out = lap_cli_output();
    size_t start = count == UINT64_MAX ? 0 : job->lines.used;

    for (; start && count; count--) {
        const char *end = memrchr(job->lines.data, '\n', start - 1);

        start = end ? (size_t)(end + 1 - job->lines.data) : 0;
    }
    lap_out_bytes(out, job->lines.data + start, job->lines.used - start);
    lap_out_flush(out);
    job->lines.used = 0;
}

/* Returns false if there is no more to do: it was told to stop, or its reader has gone. */
static bool pause_between(const struct job *job, const struct lap_tail *tail)
{
    struct pollfd output = {STDOUT_FILENO};

    if (tail->has_ended || stop_signal || lap_cli_output()->error)
        return false;
    return poll(&output, 1, job->had_events ? BUSY_PAUSE_MS : IDLE_PAUSE_MS) <= 0 && !stop_signal;
}

static int follow(struct job *job, struct lap_live *live, uint64_t first, struct lap_error *err)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    LAP_SCOPED(lap_tail_close) struct lap_tail tail = {0};

    /* So that the temporary folder is removed. A second signal ends it at once. */
    for (size_t i = 0; i < LAP_COUNT(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = stop, .sa_flags = SA_RESETHAND},
                  NULL);

    int status = lap_tail_open(&tail, live, err);
    for (bool more = true; more && status == 0; first = UINT64_MAX) {
        status = lap_tail_next(&tail, err);
        if (status == 0)
            status = read_round(job, tail.round.path, err);
        show_last_lines(job, first);
        more = pause_between(job, &tail);
    }
    if (tail.progress && tail.progress->missed_packets)
        lap_cli_say("missed %" PRIu64 " packets of events, about %" PRIu64
                    " events; a larger LASTLAP_RING or fewer events would help",
                    tail.progress->missed_packets, tail.progress->missed_events);
    return status;
}

static int run(const void *given, const struct lap_arguments *operands)
{
    const struct settings *settings = given;
    struct lap_symbol_paths paths = lap_cli_symbol_paths(&settings->symbols);
    uint64_t first = settings->filters.since ? UINT64_MAX : FIRST_EVENTS;
    struct job job = {settings, .filter.last_ns = (int64_t)lap_clock_ns(CLOCK_REALTIME)};
    struct lap_live *live = NULL;
    struct lap_error err;
    int status = lap_cli_read_filters(&settings->filters, &job.filter, &first, &err);
    int failure = status == LAP_BAD_ARGUMENT ? lap_cli_usage("%s", err.message)
                                             : lap_cli_open_process(operands->items[0], &live);

    if (!failure && status == 0)
        status = lap_symbols_open(&paths, &job.symbols, &err);
    if (!failure && status == 0)
        status = lap_out_open(&job.lines, -1, &err);
    job.lines.colour = lap_cli_output()->colour;
    if (!failure && status == 0)
        status = follow(&job, LAP_TAKE(live), first, &err);
    lap_live_close(live);
    lap_out_close(&job.lines);
    lap_symbols_close(job.symbols);
    lap_filter_free(&job.filter);
    return failure ? failure : lap_cli_finish(status, &err);
}

#define AT(member) offsetof(struct settings, member)

static const struct lap_option options[] = {
    {"json", 0, LAP_OPTION_FLAG, AT(json), NULL, "one JSON object a line"},
    LAP_FILTER_OPTIONS(struct settings),
    {"last", 'n', LAP_OPTION_STRING, AT(filters.last), "N",
     "start with the last N of the earlier events (10)"},
    {"full", 0, LAP_OPTION_FLAG, AT(full), NULL, "do not shorten long values in text"},
    {"trace-clock", 0, LAP_OPTION_FLAG, AT(trace_clock), NULL,
     "show seconds on the trace's clock, not wall time"},
    LAP_SYMBOL_OPTIONS(struct settings, symbols),
    {0},
};

const struct lap_command lap_command_tail = {
    .name = "tail",
    .operands = "PID",
    .summary = "show a running process's events as they happen",
    .description =
        "Shows the events of a process that is recording, as 'lastlap print' does, until it\n"
        "ends or this is interrupted. The process is neither stopped nor slowed. If it\n"
        "overwrites events before they are read, a lastlap.lost event counts them.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
