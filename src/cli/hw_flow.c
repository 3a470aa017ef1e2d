#include "base/parse.h"
#include "cli/cli.h"
#include "open/hw_input.h"
#include "views/hw/flow.h"

struct settings {
    bool json, instructions, branches, calls;
    const char *last;
    struct lap_arguments tids, cpus;
    uint64_t jobs;
    const char *symfs;
    struct lap_symbol_settings symbols;
};

typedef LAP_VEC(int32_t) id_list;

static void id_list_free(id_list *ids)
{
    LAP_VEC_FREE(ids);
}

/* Each argument may be a list such as 0,2-3. Returns the one that is not, or NULL. */
static const char *parse_ids(const struct lap_arguments *arguments, id_list *ids)
{
    LAP_VEC_FOR (argument, arguments) {
        struct lap_text rest = lap_text_of(*argument);

        do {
            struct lap_text range = lap_text_split(&rest, ",");
            struct lap_text low = lap_text_split(&range, "-");
            uint64_t id, last;

            if (!lap_parse_uint(low, &id) || !lap_parse_uint(range.size ? range : low, &last) ||
                last > INT32_MAX || id > last || last - id > UINT16_MAX)
                return *argument;
            for (; id <= last; id++)
                if (!LAP_VEC_PUSH(ids, (int32_t)id))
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
    LAP_SCOPED(id_list_free) id_list tids = {0};
    LAP_SCOPED(id_list_free) id_list cpus = {0};
    const char *bad_tid = parse_ids(&settings->tids, &tids);
    const char *bad_cpu = parse_ids(&settings->cpus, &cpus);
    struct lap_flow_options options = {
        .form = settings->calls      ? LAP_FLOW_CALLS
                : settings->branches ? LAP_FLOW_BRANCHES
                                     : LAP_FLOW_INSTRUCTIONS,
        .json = settings->json,
        .tids = tids.items,
        .tid_count = tids.count,
        .cpus = cpus.items,
        .cpu_count = cpus.count,
        .jobs = (unsigned)LAP_MIN(settings->jobs, LAP_FLOW_MAX_JOBS),
        .paths = &paths,
        .problems = &lap_cli_problems,
    };

    if (settings->instructions + settings->branches + settings->calls > 1)
        return lap_cli_usage("give only one of --instructions, --branches and --calls");
    if (bad_tid)
        return lap_cli_usage("--tid: '%s' is not a thread id", bad_tid);
    if (bad_cpu)
        return lap_cli_usage("--cpu: '%s' is not a list of CPUs such as 0,2-3", bad_cpu);
    if (settings->last &&
        (!lap_parse_uint(lap_text_of(settings->last), &options.last) || !options.last))
        return lap_cli_usage("--last: '%s' is not a number above 0", settings->last);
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
    {"cpu", 'C', LAP_OPTION_LIST, AT(cpus), "CPUS", "only what ran on these, such as 0,2-3"},
    {"json", 0, LAP_OPTION_FLAG, AT(json), NULL, "one JSON object a line"},
    {"jobs", 'j', LAP_OPTION_UINT, AT(jobs), "N",
     "decode on N threads (default: one for each CPU)"},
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
