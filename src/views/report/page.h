/*
 * What the sections of a report are written with.
 *
 * A report has three forms. The brief one is about a screen: the cause, the evidence and the
 * commands that show more. The long one has every section, and JSON has the same facts.
 */
#ifndef LAP_VIEWS_REPORT_PAGE_H
#define LAP_VIEWS_REPORT_PAGE_H

#include "analysis/report.h"
#include "base/words.h"
#include "views/json.h"

struct lap_report_page {
    struct lap_out *out;
    struct lap_json *json; /* NULL for text. */
    const struct lap_report *report;
    const struct lap_report_form *form; /* NULL for JSON. */
    struct lap_printer *printer;
    const char *folder; /* The current one, which is left off the paths of sources; may be NULL. */
};

/* `part` is that of the section's analysis, or NULL. */
typedef void lap_section_writer(const struct lap_report_page *page,
                                const struct lap_report_part *part);
typedef void lap_thread_writer(const struct lap_report_page *page,
                               const struct lap_report_part *part,
                               const struct lap_report_thread *thread);

/* A piece of the report; report.c lists them in order. Every member may be left out. */
struct lap_report_section {
    const struct lap_analysis *analysis;

    /* Labelled lines under the headline, in both forms of text. */
    lap_section_writer *clue; /* After "where". */
    lap_section_writer *note; /* At the end. */

    /* Paragraphs, each under a heading. The same function may serve both. */
    lap_section_writer *brief, *text;
    lap_thread_writer
        *thread_text;         /* After a thread's last events; if brief, of one thread only. */
    lap_section_writer *more; /* Commands for the brief form's end: see lap_page_command(). */

    /* Members of the whole object, of its `cause`, and of each of its `threads`. */
    lap_section_writer *json, *cause_json;
    lap_thread_writer *thread_json;
};

struct lap_report_form {
    bool brief;
    size_t events;    /* How many of a thread's events the brief form shows; 0: a few. */
    const char *path; /* As commands are to name the input; NULL if they need not. */
    bool links;       /* For the HTML page: see lap_page_link(). */
};

/* report.c: calls that member of every section. */
#define LAP_PAGE_SECTIONS(page, member)                                                            \
    lap_page_sections(page, offsetof(struct lap_report_section, member), NULL)
#define LAP_PAGE_THREAD_SECTIONS(page, member, thread)                                             \
    lap_page_sections(page, offsetof(struct lap_report_section, member), thread)
void lap_page_sections(const struct lap_report_page *page, size_t member,
                       const struct lap_report_thread *thread);

/* page.c */

#define LAP_STYLE_ALARM "1;31"
#define LAP_STYLE_STRONG "1"
#define LAP_STYLE_FAINT "2"
#define LAP_STYLE_PLAIN "0"

static inline void lap_page_style(const struct lap_report_page *page, const char *style)
{
    if (page->out->colour)
        lap_out_format(page->out, "\033[%sm", style);
}

/* Makes what follows a link to the memory at an address, until it is called with 0. */
static inline void lap_page_link(const struct lap_report_page *page, uint64_t address)
{
    if (page->form->links)
        lap_out_format(page->out, "\033]8;;%#.0" PRIx64 "\033\\", address);
}

/* Like lap_out_format(), but safe on a terminal whatever the arguments hold. No newlines. */
void lap_page_say(const struct lap_report_page *page, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void lap_page_line(const struct lap_report_page *page, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* An empty line, then a strong one. */
void lap_page_heading(const struct lap_report_page *page, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* How long before the dump: "-1.25 ms". */
struct lap_word lap_page_age(const struct lap_report_page *page, int64_t time_ns);

void lap_page_label(const struct lap_report_page *page, const char *label);

/* A heading, or for a thread that is one among many, a line within its paragraph. */
void lap_page_thread_heading(const struct lap_report_page *page,
                             const struct lap_report_thread *thread, const char *text);

void lap_page_thread_name(const struct lap_report_page *page, int32_t tid, const char *comm);

/* A line with `lastlap WORDS PATH`, and what that shows. */
void lap_page_command(const struct lap_report_page *page, const char *words, const char *shows);

/* One of two limits, for the brief and the long form. --full lifts them. */
static inline size_t lap_page_limit(const struct lap_report_page *page, size_t brief, size_t limit)
{
    return page->report->options.full ? SIZE_MAX : page->form->brief ? brief : limit;
}

/* stack.c */
void lap_page_frame(const struct lap_report_page *page, const struct lap_frame *frame);
void lap_page_stack(const struct lap_report_page *page, const struct lap_stack *stack);
void lap_page_registers(const struct lap_report_page *page, const struct lap_thread *thread);
void lap_json_frame(struct lap_json *json, const char *key, const struct lap_frame *frame);
void lap_json_stack(struct lap_json *json, const struct lap_stack *stack);
void lap_json_registers(const struct lap_report_page *page, const struct lap_thread *thread);

/* events.c */
void lap_page_age_column(const struct lap_report_page *page, int64_t time_ns, bool roughly);
void lap_page_fields(const struct lap_report_page *page, const struct lap_event *event);

/* The last `limit`, each with its age, and its thread if `mixed`, else the time since the last. */
void lap_page_events(const struct lap_report_page *page, const struct lap_recent *events,
                     size_t limit, bool mixed);

/* How many events of one series the form shows. */
size_t lap_page_event_limit(const struct lap_report_page *page);

void lap_json_event(const struct lap_report_page *page, const char *key,
                    const struct lap_event *event);
void lap_json_events(const struct lap_report_page *page, const char *key,
                     const struct lap_recent *events);

/* memory.c: at most `limit` bytes, which include the one at `mark` if that is not 0. */
void lap_page_memory(const struct lap_report_page *page, const struct lap_referenced *memory,
                     size_t limit, uint64_t mark);
void lap_json_memory(struct lap_json *json, const char *key, const struct lap_referenced *memory);

/* spans.c: "during" lines. For the failing thread, also of the requests that others have. */
void lap_page_open_spans(const struct lap_report_page *page,
                         const struct lap_report_thread *thread);

/* summary.c: the headline and the labelled lines under it. */
void lap_page_summary(const struct lap_report_page *page);

#endif
