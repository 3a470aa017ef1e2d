/* Writes the man pages and bash completion into a folder, from the commands' own descriptions. */
#include "cli/cli.h"

#include <err.h>
#include <stdio.h>

static const struct lap_option no_options[1];

static const struct lap_option *options_of(const struct lap_command *command)
{
    return command->options ? command->options : no_options;
}

static void create(const char *name)
{
    if (fflush(stdout) != 0 || !freopen(name, "w", stdout))
        err(1, "%s", name);
}

/* "hw flow" has the page lastlap-hw-flow. The name lasts until the next call. */
static const char *page_of(const struct lap_command *command, const char *suffix)
{
    static char page[64];

    snprintf(page, sizeof page, "lastlap-%s%s", command->name, suffix);
    for (char *space; (space = strchr(page, ' '));)
        *space = '-';
    return page;
}

/* An empty line starts a paragraph, and an indented one keeps its layout. */
static void put_roff(const char *text)
{
    bool indented = false;

    for (const char *c = text; *c; c++) {
        if (c == text || c[-1] == '\n') {
            if (indented != (*c == ' '))
                puts(indented ? ".fi" : ".nf");
            indented = *c == ' ';
            fputs(*c == '\n' ? ".PP" : *c == '.' ? "\\&" : "", stdout);
        }
        if (*c == '-')
            fputs("\\-", stdout);
        else if (*c == '\\')
            fputs("\\e", stdout);
        else if (*c == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(*c);
    }
}

static void put_line(const char *request, const char *text)
{
    fputs(request, stdout);
    put_roff(text);
    putchar('\n');
}

static void begin_page(const char *page, const char *summary)
{
    printf(".TH %s 1 \"\" \"lastlap " LAP_RELEASE "\"\n.nh\n.ad l\n.SH NAME\n%s", page, page);
    put_line(" \\- ", summary);
}

static void put_option(const struct lap_option *option)
{
    bool optional = option->kind == LAP_OPTION_OPTIONAL;

    fputs(".TP\n\\fB", stdout);
    if (option->letter)
        printf("\\-%c, ", option->letter);
    fputs("\\-\\-", stdout);
    put_roff(option->name);
    if (option->value)
        printf(optional ? "\\fR[=\\fI%s\\fR]" : " \\fI%s", option->value);
    put_line("\\fR\n", option->help);
}

static void write_command_page(const struct lap_command *command)
{
    create(page_of(command, ".1"));
    begin_page(page_of(command, ""), command->summary);
    printf(".SH SYNOPSIS\n.B lastlap %s\n", command->name);
    put_line("[OPTION]... ", command->operands);
    put_line(".SH DESCRIPTION\n", command->description);
    puts(".SH OPTIONS");
    for (const struct lap_option *option = options_of(command); option->name; option++)
        put_option(option);
    put_option(&(struct lap_option){.name = "help", .letter = 'h', .help = "show the help"});
    puts(".SH SEE ALSO\n.BR lastlap (1)");
}

static void list_pages(void)
{
    for (const struct lap_command *const *command = lap_commands; *command; command++) {
        printf(".TP\n.BR %s (1)\n", page_of(*command, ""));
        put_line("", (*command)->summary);
    }
}

/* As the arms of a case statement: each command's flags, then the options that take a value. */
static void list_options(void)
{
    for (const struct lap_command *const *command = lap_commands; *command; command++) {
        printf("    '%s') runs=%d flags='--help", (*command)->name, (*command)->runs_program);
        for (int valued = 0; valued < 2; valued++) {
            for (const struct lap_option *option = options_of(*command); option->name; option++)
                if (valued == (option->value && option->kind != LAP_OPTION_OPTIONAL))
                    printf(option->letter ? " --%s -%c" : " --%s", option->name, option->letter);
            fputs(valued ? "' ;;\n" : "' valued='", stdout);
        }
    }
}

static void list_names(void)
{
    for (const struct lap_command *const *command = lap_commands; *command; command++)
        printf("        '%s'\n", (*command)->name);
}

/* Copies a template. A line that is one of the markers gives way to its list. */
static void expand(FILE *template, const char *name)
{
    char line[256];

    create(name);
    while (fgets(line, sizeof line, template)) {
        if (strcmp(line, "@TITLE@\n") == 0)
            begin_page("lastlap", "a flight recorder for native Linux programs");
        else if (strcmp(line, "@PAGES@\n") == 0)
            list_pages();
        else if (strcmp(line, "@NAMES@\n") == 0)
            list_names();
        else if (strcmp(line, "@OPTIONS@\n") == 0)
            list_options();
        else
            fputs(line, stdout);
    }
    fclose(template);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: describe PAGE-TEMPLATE COMPLETION-TEMPLATE FOLDER");

    FILE *page = fopen(argv[1], "r"), *completion = fopen(argv[2], "r");
    if (!page || !completion || chdir(argv[3]) < 0)
        err(1, "cannot open the templates or the folder");
    expand(page, "lastlap.1");
    expand(completion, "lastlap");
    for (const struct lap_command *const *command = lap_commands; *command; command++)
        write_command_page(*command);
    return fclose(stdout) != 0;
}
