#include "views/report/follow.h"
#include "base/parse.h"
#include "cli/cli.h"
#include "open/open.h"

#include <inttypes.h>
#include <stdio.h>

struct settings {
    bool json, full;
    struct lap_symbol_settings symbols;
};

/* Kernel logs and /proc leave out the 0x; letters or a leading zero give such an address away. */
static bool parse_address(const char *text, uint64_t *out)
{
    char prefixed[32];

    if ((text[0] != '0' || text[1] == 'x' || text[1] == 'X') &&
        lap_parse_uint(lap_text_of(text), out))
        return true;
    return snprintf(prefixed, sizeof prefixed, "0x%s", text) < (int)sizeof prefixed &&
           lap_parse_uint(lap_text_of(prefixed), out);
}

static int run(const void *data, const struct lap_arguments *operands)
{
    const struct settings *settings = data;
    struct lap_symbol_paths paths = lap_cli_symbol_paths(&settings->symbols);
    struct lap_open_options open_options = {&lap_cli_problems, &paths};
    struct lap_print_options print_options = {.full = settings->full};
    LAP_AUTO(lap_symbols_close) struct lap_symbols *symbols = NULL;
    LAP_SCOPED(lap_timeline_close) struct lap_timeline timeline = {0};
    LAP_AUTO(lap_printer_close) struct lap_printer *printer = NULL;
    uint64_t address, count = 0;
    struct lap_error err;

    if (!parse_address(operands->items[0], &address))
        return lap_cli_usage("'%s' is not an address, such as 0x7f3a10c0", operands->items[0]);

    int status = lap_symbols_open(&paths, &symbols, &err);
    print_options.symbols = symbols;
    if (status == 0)
        status = lap_timeline_open(operands->items + 1, operands->count - 1, &open_options,
                                   &timeline, &err);
    if (status == 0)
        status = lap_printer_open(&print_options, &printer, &err);
    if (status == 0)
        status = lap_follow(timeline.source, address, printer, settings->json, lap_cli_output(),
                            &count, &err);
    if (status == 0 && !count)
        lap_cli_say("no event has a pointer or reference that covers 0x%" PRIx64, address);
    return lap_cli_finish(status, &err);
}

static const struct lap_option options[] = {
    {"json", 0, LAP_OPTION_FLAG, offsetof(struct settings, json), NULL,
     "write one JSON object a line, as print does"},
    {"full", 0, LAP_OPTION_FLAG, offsetof(struct settings, full), NULL,
     "shorten no bytes, arrays or stacks"},
    LAP_SYMBOL_OPTIONS(struct settings, symbols),
    {0},
};

const struct lap_command lap_command_follow = {
    .name = "follow",
    .operands = "ADDRESS PATH...",
    .summary = "show one buffer's life",
    .description =
        "Shows every event, on any thread, whose pointer or reference covers ADDRESS. A pointer\n"
        "covers it if it equals it, if a size field beside it reaches it, or if it points to the\n"
        "start of a buffer that an earlier event showed to hold it.",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .run = run,
};
