/* Parses a command's arguments from its description, and prints its help. */
#include "base/file.h"
#include "base/parse.h"
#include "cli/cli.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#define FOR_OPTIONS(option, command)                                                               \
    for (const struct lap_option *(option) = (command)->options; (option) && (option)->name;       \
         (option)++)

/* Not an exit status: the arguments are good, and the command should run. */
enum {
    PARSED = -1
};

static void warn_if_missing(const char *option, const char *folder)
{
    if (folder && access(folder, F_OK) < 0)
        lap_cli_say("warning: --%s %s: %s", option, folder, strerror(errno));
}

struct lap_symbol_paths lap_cli_symbol_paths(const struct lap_symbol_settings *settings)
{
    warn_if_missing("sysroot", settings->sysroot);
    warn_if_missing("buildid-dir", settings->buildid_dir);
    for (size_t i = 0; i < settings->debug_dirs.count; i++)
        warn_if_missing("debug-dir", settings->debug_dirs.items[i]);
    return (struct lap_symbol_paths){
        .sysroot = settings->sysroot,
        .buildid_dir = settings->buildid_dir,
        .debug_dirs = settings->debug_dirs.items,
        .debug_dir_count = settings->debug_dirs.count,
    };
}

void lap_cli_help(struct lap_out *out, const struct lap_command *command)
{
    lap_out_format(out, "Usage: lastlap %s%s %s\n\n%s\n\nOptions:\n", command->name,
                   command->options ? " [OPTION]..." : "", command->operands, command->description);
    FOR_OPTIONS (option, command) {
        bool optional = option->kind == LAP_OPTION_OPTIONAL;
        const char *before_value = optional ? "[=" : " ";
        char letter[] = {'-', option->letter, ',', '\0'};
        char usage[80];

        snprintf(usage, sizeof usage, "%3s --%s%s%s%s", option->letter ? letter : "", option->name,
                 option->value ? before_value : "", option->value ? option->value : "",
                 optional ? "]" : "");
        lap_out_format(out, "  %-26s %s\n", usage, option->help);
    }
    lap_out_format(out, "  %-26s %s\n", "-h, --help", "show this help");
}

static int append(struct lap_arguments *list, const char *item)
{
    if (!LAP_VEC_RESERVE(list, list->count + 2)) {
        lap_cli_say("out of memory");
        return LAP_EXIT_FAILED;
    }
    list->items[list->count++] = item;
    list->items[list->count] = NULL;
    return PARSED;
}

static int store(const struct lap_option *option, const char *value, void *slot)
{
    const char *expected = NULL;

    switch (option->kind) {
    case LAP_OPTION_FLAG:
        if (value)
            return lap_cli_usage("--%s takes no value", option->name);
        *(bool *)slot = true;
        break;
    case LAP_OPTION_STRING:
    case LAP_OPTION_OPTIONAL:
        *(const char **)slot = value ? value : "";
        break;
    case LAP_OPTION_LIST:
        return append(slot, value);
    case LAP_OPTION_UINT:
        expected = lap_parse_uint(lap_text_of(value), slot) ? NULL : "a whole number";
        break;
    case LAP_OPTION_SIZE:
        expected = lap_parse_size(lap_text_of(value), slot) ? NULL : "a size such as 4M";
        break;
    case LAP_OPTION_DURATION:
        expected = lap_parse_duration(lap_text_of(value), slot) ? NULL : "a time such as 2s or 1ms";
        break;
    }
    return expected ? lap_cli_usage("--%s: '%s' is not %s", option->name, value, expected) : PARSED;
}

/* Finds the option that `word` names, and the value that is joined to it, if any. */
static const struct lap_option *find(const struct lap_command *command, const char *word,
                                     const char **value)
{
    bool is_long = word[1] == '-';
    struct lap_text name = {word + 2, strcspn(word + 2, "=")};

    if (is_long)
        *value = name.start[name.size] ? name.start + name.size + 1 : NULL;
    else
        *value = word[2] ? word + 2 : NULL;
    FOR_OPTIONS (option, command)
        if (is_long ? lap_text_is(name, option->name) : option->letter == word[1])
            return option;
    return NULL;
}

/* A value that may be left out needs its '='. Else it is taken for the command, and is not found.
 */
static void explain_missing_equals(const struct lap_option *option, const char *next)
{
    char path[PATH_MAX];

    if (next && *next != '-' && !strchr(next, '/') && !lap_program_find(next, path))
        lap_cli_say("if '%s' is the %s of --%s, write --%s=%s", next, option->value, option->name,
                    option->name, next);
}

static int parse_option(const struct lap_command *command, char ***next, char *settings)
{
    const char *word = *(*next)++, *value;

    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
        lap_cli_help(lap_cli_output(), command);
        return lap_cli_finish(0, NULL);
    }

    const struct lap_option *option = find(command, word, &value);
    if (!option)
        return lap_cli_usage("unknown option '%s'", word);
    if (!value && option->kind != LAP_OPTION_FLAG && option->kind != LAP_OPTION_OPTIONAL) {
        if (!**next)
            return lap_cli_usage("%s needs a value: %s", word, option->value);
        value = *(*next)++;
    }
    if (!value && option->kind == LAP_OPTION_OPTIONAL)
        explain_missing_equals(option, **next);
    return store(option, value, settings + option->offset);
}

static int parse(const struct lap_command *command, char **next, char *settings,
                 struct lap_arguments *operands)
{
    bool options_ended = false;
    int status = PARSED;

    while (*next && status == PARSED) {
        if (options_ended || (*next)[0] != '-' || !(*next)[1]) {
            status = append(operands, *next++);
            options_ended |= command->runs_program;
        } else if (strcmp(*next, "--") == 0) {
            options_ended = true;
            next++;
        } else {
            status = parse_option(command, &next, settings);
        }
    }
    if (status != PARSED)
        return status;
    if (operands->count < command->min_operands)
        return lap_cli_usage("%s needs %s", command->name, command->operands);
    if (operands->count > command->max_operands)
        return lap_cli_usage("unexpected argument '%s'", operands->items[command->max_operands]);
    return PARSED;
}

int lap_cli_run(const struct lap_command *command, char **argv)
{
    LAP_AUTO_FREE char *settings = calloc(1, command->settings_size + 1);
    struct lap_arguments operands = {0};

    if (!settings) {
        lap_cli_say("out of memory");
        return LAP_EXIT_FAILED;
    }
    lap_cli_begin(command);
    if (!command->runs_program)
        signal(SIGPIPE, SIG_IGN);

    int status = parse(command, argv, settings, &operands);
    if (status == PARSED)
        status = command->run(settings, &operands);
    FOR_OPTIONS (option, command)
        if (option->kind == LAP_OPTION_LIST)
            free(((struct lap_arguments *)(void *)(settings + option->offset))->items);
    free(operands.items);
    return status;
}
