#include "views/report/triage.h"
#include "cli/cli.h"
#include "open/open.h"
#include "views/report/fleet.h"

struct settings {
    bool json;
    struct lap_symbol_settings symbols;
};

struct job {
    struct lap_fleet_walk walk;
    struct lap_triage triage;
};

/* One bad dump is damage to the whole, and does not stop it. */
static void skip(struct lap_triage *triage, const char *path, struct lap_error *fault)
{
    lap_error_set_path(fault, path);
    lap_cli_problems.report(&lap_cli_problems, LAP_DAMAGE, fault);
    triage->skipped++;
}

static int visit(struct lap_fleet_walk *walk, const char *path, int64_t modified_ns,
                 struct lap_error *err)
{
    struct lap_triage *triage = &LAP_CONTAINER(walk, struct job, walk)->triage;
    struct lap_open_options options = {.problems = &lap_cli_problems, .process_only = true};
    LAP_SCOPED(lap_timeline_close) struct lap_timeline timeline = {0};
    size_t dumps = 0;

    (void)modified_ns;
    if (lap_timeline_open(&path, 1, &options, &timeline, err) < 0) {
        skip(triage, path, err);
        return 0;
    }

    const struct lap_trace *first = NULL;
    LAP_VEC_FOR (trace, &timeline.traces) {
        const char *name = timeline.traces.count > 1 ? (*trace)->path : path;

        /* An incident counts once, as the failure of its first process. */
        if (first && lap_trace_is_peer_of(*trace, first))
            continue;
        first = *trace;
        dumps += (*trace)->process != NULL;
        if ((*trace)->process && lap_triage_add(triage, name, (*trace)->process, err) < 0)
            skip(triage, name, err);
    }
    if (!dumps) {
        lap_error_set(err, LAP_BAD_DATA, LAP_NO_OFFSET, "a trace, but not a lastlap dump");
        skip(triage, path, err);
    }
    return 0;
}

static int run(const void *data, const struct lap_arguments *operands)
{
    const struct settings *settings = data;
    struct lap_symbol_paths paths = lap_cli_symbol_paths(&settings->symbols);
    struct job job = {{visit, &lap_cli_problems}};
    struct lap_error err;
    int status = lap_symbols_open(&paths, &job.triage.symbols, &err);

    for (size_t i = 0; i < operands->count && status == 0; i++)
        status = lap_fleet_walk(&job.walk, operands->items[i], &err);
    if (status == 0 && !job.triage.dumps)
        status = lap_fail_in(
            &err, operands->count == 1 ? operands->items[0] : NULL,
            lap_fail(&err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "found no dump that could be read"));
    lap_triage_sort(&job.triage);
    if (status == 0)
        lap_triage_write(&job.triage, settings->json, lap_cli_output());
    lap_triage_free(&job.triage);
    lap_symbols_close(job.triage.symbols);
    lap_map_free(&job.walk.seen);
    return lap_cli_finish(status, &err);
}

static const struct lap_option options[] = {
    {"json", 0, LAP_OPTION_FLAG, offsetof(struct settings, json), NULL,
     "write one JSON object for each group"},
    LAP_SYMBOL_OPTIONS(struct settings, symbols),
    {0},
};

const struct lap_command lap_command_triage = {
    .name = "triage",
    .operands = "PATH...",
    .summary = "group many dumps by their cause",
    .description =
        "Groups dumps and packs, and those in folders at any depth, by their cause and the\n"
        "functions on the failing thread's stack. The groups hold across address randomisation\n"
        "and rebuilds, as long as each build's symbols can be found. A dump that cannot be read\n"
        "is named and passed over.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run,
};
