#include "cli/cli.h"
#include "open/hw_input.h"
#include "views/hw/packets.h"

static int run(const void *settings, const struct lap_arguments *operands)
{
    LAP_SCOPED(lap_hw_recording_free) struct lap_hw_recording recording = {0};
    struct lap_packet_options options = *(const struct lap_packet_options *)settings;
    struct lap_error err;

    options.problems = &lap_cli_problems;

    int status = lap_hw_input_open(operands->items[0], options.problems, &recording, &err);
    if (status == 0)
        status = lap_hw_show_packets(&recording, &options, lap_cli_output(), &err);
    return lap_cli_finish(status, &err);
}

static const struct lap_option options[] = {
    {"json", 0, LAP_OPTION_FLAG, offsetof(struct lap_packet_options, json), NULL,
     "one object for each fragment, with its size and counts"},
    {"no-split", 0, LAP_OPTION_FLAG, offsetof(struct lap_packet_options, no_split), NULL,
     "decode each buffer whole, ignoring its AUX records"},
    {0},
};

const struct lap_command lap_command_hw_packets = {
    .name = "hw packets",
    .operands = "PATH",
    .summary = "show hardware trace as packets",
    .description =
        "Shows the Intel PT or CoreSight packets of a perf.data, an LLDB trace bundle, a\n"
        "dump or a pack. PATH may be - for a perf.data on standard input.\n\n"
        "Each buffer is split into one fragment for each AUX record, and the decoder is\n"
        "reset between them.",
    .options = options,
    .settings_size = sizeof(struct lap_packet_options),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
