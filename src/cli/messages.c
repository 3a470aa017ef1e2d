/* Standard output, standard error and the exit status. */
#include "cli/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const char *command_name = "";
static int usage_status = LAP_EXIT_USAGE;
static struct lap_out output;
static bool damaged;

void lap_cli_begin(const struct lap_command *command)
{
    command_name = command->name;
    if (command->usage_status)
        usage_status = command->usage_status;
}

struct lap_out *lap_cli_output(void)
{
    if (output.data)
        return &output;
    if (lap_out_open(&output, STDOUT_FILENO, NULL) < 0) {
        fputs("lastlap: out of memory\n", stderr);
        exit(LAP_EXIT_FAILED);
    }

    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    output.colour = isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
                    !(terminal && strcmp(terminal, "dumb") == 0);
    return &output;
}

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list args)
{
    LAP_SCOPED(lap_out_close) struct lap_out out = {0};
    char line[4096];

    vsnprintf(line, sizeof line, format, args);
    if (lap_out_open(&out, STDERR_FILENO, NULL) < 0)
        return;
    /* On a shared terminal the message then stands where the problem was met. */
    if (output.data)
        lap_out_flush(&output);
    lap_out_string(&out, "lastlap: ");
    lap_out_text_string(&out, line);
    lap_out_char(&out, '\n');
    lap_out_flush(&out);
}

void lap_cli_say(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(format, args);
    va_end(args);
}

int lap_cli_usage(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(format, args);
    va_end(args);
    fprintf(stderr, "Try 'lastlap %s%s--help'.\n", command_name, *command_name ? " " : "");
    return usage_status;
}

static void say_error(const char *prefix, const struct lap_error *err)
{
    char place[40] = "";

    if (err->offset != LAP_NO_OFFSET)
        snprintf(place, sizeof place, "offset %" PRIu64 ": ", err->offset);
    lap_cli_say("%s%s%s%s%s", prefix, err->path, err->path[0] ? ": " : "", place, err->message);
}

int lap_cli_fail(const struct lap_error *err)
{
    say_error("", err);
    return LAP_EXIT_FAILED;
}

static void report_problem(struct lap_problems *self, enum lap_severity severity,
                           const struct lap_error *problem)
{
    (void)self;
    damaged |= severity == LAP_DAMAGE;
    say_error(severity == LAP_DAMAGE ? "damage: " : "warning: ", problem);
}

struct lap_problems lap_cli_problems = {report_problem};

int lap_cli_finish(int status, const struct lap_error *err)
{
    int output_error = output.data ? lap_out_flush(&output) : 0;

    lap_out_close(&output);
    if (output_error == EPIPE)
        return LAP_EXIT_DONE;
    if (output_error) {
        lap_cli_say("cannot write to standard output: %s", strerror(output_error));
        return LAP_EXIT_FAILED;
    }
    if (status < 0)
        return lap_cli_fail(err);
    return damaged ? LAP_EXIT_DAMAGED : LAP_EXIT_DONE;
}
