#include "cli/processes.h"

int lap_cli_switch(const struct lap_arguments *operands, bool on)
{
    LAP_AUTO(lap_live_close) struct lap_live *live = NULL;
    struct lap_error err;
    int status = lap_cli_open_process(operands->items[0], &live);

    if (status != 0)
        return status;
    for (const char **glob = operands->items + 1; *glob; glob++) {
        int matched = lap_live_switch(live, *glob, on, &err);

        if (matched < 0)
            return lap_cli_finish(matched, &err);
        if (matched == 0)
            lap_cli_say("'%s' matches no event yet; it will apply to those that come", *glob);
        else
            lap_out_format(lap_cli_output(), "%s: %d event%s %s\n", *glob, matched,
                           matched == 1 ? "" : "s", on ? "on" : "off");
    }
    return lap_cli_finish(0, NULL);
}

static int run(const void *settings, const struct lap_arguments *operands)
{
    (void)settings;
    return lap_cli_switch(operands, true);
}

const struct lap_command lap_command_enable = {
    .name = "enable",
    .operands = "PID GLOB...",
    .summary = "turn events on in a running process",
    .description =
        "Turns on the events whose names match, such as 'net.*', at once. It also holds for\n"
        "call sites that the process has yet to reach. 'lastlap ps PID' lists the events.",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .run = run,
};
