/* Picks the command. */
#include "cli/cli.h"

static void print_overview(struct lap_out *out)
{
    lap_out_string(out, "Usage: lastlap COMMAND [OPTION]... [ARGUMENT]...\n\n"
                        "A flight recorder for native Linux programs.\n\nCommands:\n");
    for (const struct lap_command *const *command = lap_commands; *command; command++)
        lap_out_format(out, "  %-11s %s\n", (*command)->name, (*command)->summary);
    lap_out_string(out, "\n'lastlap COMMAND --help' tells more, and 'lastlap --version' the "
                        "release.\nExit status: 0 done, 1 failed, 2 wrong usage, 3 done with "
                        "damaged input.\n");
}

static bool starts_with_word(const char *name, const char *word)
{
    size_t length = strlen(word);

    return strncmp(name, word, length) == 0 && name[length] == ' ';
}

static bool asks_for_help(const char *word)
{
    return word && (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"));
}

/* Finds the command that the next one or two words name, and moves past them. */
static const struct lap_command *take_command(char ***words)
{
    const char *first = (*words)[0], *second = (*words)[1];

    for (const struct lap_command *const *command = lap_commands; *command; command++) {
        const char *name = (*command)->name;
        bool both = second && starts_with_word(name, first) &&
                    strcmp(name + strlen(first) + 1, second) == 0;

        if (both || strcmp(name, first) == 0) {
            *words += 1 + both;
            return *command;
        }
    }
    return NULL;
}

static bool is_group(const char *word)
{
    for (const struct lap_command *const *command = lap_commands; *command; command++)
        if (starts_with_word((*command)->name, word))
            return true;
    return false;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return lap_cli_usage("no command given");
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        lap_out_string(lap_cli_output(), "lastlap " LAP_RELEASE "\n");
        return lap_cli_finish(0, NULL);
    }

    bool help = asks_for_help(argv[1]);
    char **words = argv + 1 + help;
    const struct lap_command *command = *words ? take_command(&words) : NULL;

    if (command && !help)
        return lap_cli_run(command, words);
    if (command)
        lap_cli_help(lap_cli_output(), command);
    else if (!*words || (is_group(words[0]) && (help || asks_for_help(words[1]))))
        print_overview(lap_cli_output());
    else if (is_group(words[0]))
        return lap_cli_usage("'%s' needs a known subcommand", words[0]);
    else
        return lap_cli_usage("unknown command '%s'", words[0]);
    return lap_cli_finish(0, NULL);
}
