#include "cli/processes.h"
#include "supervise/inbox.h"
#include "supervise/journals.h"

struct settings {
    struct lap_dump_settings dump;
    const char *reason;
    bool stop;
};

static int run(const void *given, const struct lap_arguments *operands)
{
    struct settings settings = *(const struct settings *)given;
    struct lap_dump_cause cause = {"snapshot",
                                   settings.reason ? settings.reason : "lastlap snapshot", -1};
    LAP_AUTO(lap_live_close) struct lap_live *live = NULL;
    struct lap_dump_result result;
    struct lap_error err;
    pid_t pid = 0;
    int status = lap_cli_complete_dump_settings(&settings.dump);

    if (status == 0)
        status = lap_cli_read_pid(operands->items[0], &pid);
    if (status != 0)
        return status;
    if (lap_live_open_any(pid, &live, &err) < 0)
        return lap_cli_fail(&err);
    /* Of a process that records nothing, stacks are all that there is to get. */
    status = lap_live_dump(live, &cause, 1, settings.stop || !lap_live_is_recording(live),
                           &settings.dump, &result, &err);
    if (status == 0) {
        lap_journals_add_to_dump(&live->identity, result.path, false, &settings.dump);
        lap_inbox_ask_for_captures(pid, result.path);
        lap_out_format(lap_cli_output(), "%s\n", result.path);
    }
    return lap_cli_finish(status, &err);
}

static const struct lap_option options[] = {
    LAP_DUMP_OPTIONS(struct settings),
    {"reason", 0, LAP_OPTION_STRING, offsetof(struct settings, reason), "TEXT",
     "keep this in the dump"},
    {"stop", 0, LAP_OPTION_FLAG, offsetof(struct settings, stop), NULL,
     "hold the threads meanwhile, to get the stacks of running ones too"},
    {0},
};

const struct lap_command lap_command_snapshot = {
    .name = "snapshot",
    .operands = "PID",
    .summary = "dump a running process",
    .description =
        "Dumps any process, and prints the dump's path. One that is recording is neither\n"
        "stopped nor signalled. If its memory may be read, the dump has its references,\n"
        "and the stacks of the threads that are blocked. One that is not recording is\n"
        "held for a moment, as with --stop, and gives its stacks.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
