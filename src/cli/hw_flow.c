#include "base/parse.h"
#include "cli/cli.h"
#include "open/hw_input.h"
#include "views/hw/flow.h"

struct settings {
    bool json, instructions, branches, calls;
    const char *last;
    struct lap_arguments tids;
    uint64_t jobs;
    const char *buildid_dir, *symfs;
    struct lap_symbol_settings symbols;
};

typedef LAP_VEC(int32_t) tid_list;

static void tid_list_free(tid_list *tids)
{
    LAP_VEC_FREE(tids);
}

/* Each argument may be a list with commas. Returns the one that is not, or NULL. */
static const char *parse_tids(const struct lap_arguments *arguments, tid_list *tids)
{
    LAP_VEC_FOR (argument, arguments) {
        struct lap_text rest = lap_text_of(*argument);
        uint64_t tid;

        do {
            if (!lap_parse_uint(lap_text_split(&rest, ","), &tid) || tid > INT32_MAX ||
                !LAP_VEC_PUSH(tids, (int32_t)tid))
                return *argument;
        } while (rest.size);
    }
    return NULL;
}

static int show(const char *path, const struct lap_flow_options *options)
{
    LAP_SCOPED(lap_hw_recording_free) struct lap_hw_recording recording = {0};
    struct lap_error err;
    int status = lap_hw_input_open(path, options->problems, &recording, &err);

    if (status == 0)
        status = lap_hw_show_flow(&recording, options, lap_cli_output(), &err);
    return lap_cli_finish(status, &err);
}

static int run(const void *given, const struct lap_arguments *operands)
{
    const struct settings *settings = given;
    struct lap_symbol_paths paths = lap_cli_symbol_paths(&settings->symbols);
    LAP_SCOPED(tid_list_free) tid_list tids = {0};
    const char *bad_tid = parse_tids(&settings->tids, &tids);
    struct lap_flow_options options = {
        .form = settings->calls      ? LAP_FLOW_CALLS
                : settings->branches ? LAP_FLOW_BRANCHES
                                     : LAP_FLOW_INSTRUCTIONS,
        .json = settings->json,
        .tids = tids.items,
        .tid_count = tids.count,
        .jobs = (unsigned)LAP_MIN(settings->jobs, LAP_FLOW_MAX_JOBS),
        .paths = &paths,
        .problems = &lap_cli_problems,
    };

    if (settings->instructions + settings->branches + settings->calls > 1)
        return lap_cli_usage("give only one of --instructions, --branches and --calls");
    if (bad_tid)
        return lap_cli_usage("--tid: '%s' is not a thread id", bad_tid);
    if (settings->last &&
        (!lap_parse_uint(lap_text_of(settings->last), &options.last) || !options.last))
        return lap_cli_usage("--last: '%s' is not a number above 0", settings->last);
    paths.buildid_dir = settings->buildid_dir;
    if (settings->symfs)
        paths.sysroot = settings->symfs;
    return show(operands->items[0], &options);
}

#define AT(member) offsetof(struct settings, member)

static const struct lap_option options[] = {
    {"instructions", 0, LAP_OPTION_FLAG, AT(instructions), NULL, "every instruction (the default)"},
    {"branches", 0, LAP_OPTION_FLAG, AT(branches), NULL, "the branches that were taken"},
    {"calls", 0, LAP_OPTION_FLAG, AT(calls), NULL, "an indented call tree"},
    {"last", 'n', LAP_OPTION_STRING, AT(last), "N", "only the last N of each thread"},
    {"tid", 't', LAP_OPTION_LIST, AT(tids), "TID", "only this thread; may be repeated"},
    {"json", 0, LAP_OPTION_FLAG, AT(json), NULL, "one JSON object a line"},
    {"jobs", 'j', LAP_OPTION_UINT, AT(jobs), "N",
     "decode on N threads (default: one for each CPU)"},
    {"buildid-dir", 0, LAP_OPTION_STRING, AT(buildid_dir), "DIR",
     "a perf build-id cache (default: ~/.debug)"},
    {"symfs", 0, LAP_OPTION_STRING, AT(symfs), "DIR", "perf's name for --sysroot"},
    LAP_SYMBOL_OPTIONS(struct settings, symbols),
    {0},
};

const struct lap_command lap_command_hw_flow = {
    .name = "hw flow",
    .operands = "PATH",
    .summary = "show what each thread ran, from hardware trace",
    .description =
        "Decodes the Intel PT or CoreSight trace of a perf.data, an LLDB trace bundle, a\n"
        "dump or a pack, and shows it thread by thread. PATH may be - for a perf.data on\n"
        "standard input.\n\n"
        "Decoding needs the traced executables, which are checked by build-id. Overflows,\n"
        "lost trace and missing code show as gaps, and decoding goes on after them.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
