#include "cli/processes.h"

static int run(const void *settings, const struct lap_arguments *operands)
{
    (void)settings;
    return lap_cli_switch(operands, false);
}

const struct lap_command lap_command_disable = {
    .name = "disable",
    .operands = "PID GLOB...",
    .summary = "turn events off in a running process",
    .description =
        "The opposite of 'lastlap enable'. What the events have recorded stays in the rings.",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .run = run,
};
