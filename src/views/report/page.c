#include "views/report/page.h"

#include <stdarg.h>
#include <stdio.h>

/* Of the words that stand before a command. */
#define COMMAND_WIDTH 32

__attribute__((format(printf, 2, 0))) static void say(const struct lap_report_page *page,
                                                      const char *format, va_list args)
{
    LAP_AUTO_FREE char *text = NULL;

    if (vasprintf(&text, format, args) < 0)
        text = NULL;
    lap_out_text_string(page->out, text);
}

void lap_page_say(const struct lap_report_page *page, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(page, format, args);
    va_end(args);
}

void lap_page_line(const struct lap_report_page *page, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(page, format, args);
    va_end(args);
    lap_out_char(page->out, '\n');
}

void lap_page_heading(const struct lap_report_page *page, const char *format, ...)
{
    va_list args;

    lap_out_char(page->out, '\n');
    lap_page_style(page, LAP_STYLE_STRONG);
    va_start(args, format);
    say(page, format, args);
    va_end(args);
    lap_page_style(page, LAP_STYLE_PLAIN);
    lap_out_char(page->out, '\n');
}

void lap_page_label(const struct lap_report_page *page, const char *label)
{
    lap_page_style(page, LAP_STYLE_FAINT);
    lap_page_say(page, "  %-8s", label);
    lap_page_style(page, LAP_STYLE_PLAIN);
}

struct lap_word lap_page_age(const struct lap_report_page *page, int64_t time_ns)
{
    uint64_t age = lap_report_age(page->report, time_ns);
    struct lap_word word;

    snprintf(word.text, sizeof word.text, "%s%.30s", age ? "-" : "", lap_duration(age).text);
    return word;
}

void lap_page_thread_name(const struct lap_report_page *page, int32_t tid, const char *comm)
{
    if (tid == LAP_UNKNOWN)
        lap_page_say(page, "(unknown)");
    else if (comm && *comm)
        lap_page_say(page, "%d \"%s\"", tid, comm);
    else
        lap_page_say(page, "%d", tid);
}

void lap_page_thread_heading(const struct lap_report_page *page,
                             const struct lap_report_thread *thread, const char *text)
{
    if (thread->cause || page->form->brief)
        lap_page_heading(page, "%s", text);
    else
        lap_page_line(page, "  %s:", text);
}

static void say_for_shell(const struct lap_report_page *page, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";
    const char *quote = word[strspn(word, plain)] ? "'" : "";

    lap_out_string(page->out, quote);
    for (size_t run; *word; word += run + (word[run] != '\0')) {
        run = strcspn(word, "'");
        lap_out_text(page->out, word, run);
        lap_out_string(page->out, word[run] ? "'\\''" : "");
    }
    lap_out_string(page->out, quote);
}

void lap_page_command(const struct lap_report_page *page, const char *words, const char *shows)
{
    const char *path = page->form->path;

    lap_page_style(page, LAP_STYLE_FAINT);
    lap_page_say(page, "  %-*s", COMMAND_WIDTH, shows);
    lap_page_style(page, LAP_STYLE_PLAIN);
    lap_page_say(page, "lastlap %s%s", words, path ? " " : "");
    if (path)
        say_for_shell(page, path);
    lap_out_char(page->out, '\n');
}
