/* What the files of the text report share. */
#ifndef LAP_VIEWS_REPORT_TEXT_H
#define LAP_VIEWS_REPORT_TEXT_H

#include "base/words.h"
#include "views/print/print.h"
#include "views/report/report.h"

struct lap_report_page {
    struct lap_out *out;
    const struct lap_report *report;
    struct lap_printer *printer;
    const char *folder; /* The current one, which is left off the paths of sources; may be NULL. */
};

#define LAP_STYLE_ALARM "1;31"
#define LAP_STYLE_STRONG "1"
#define LAP_STYLE_FAINT "2"
#define LAP_STYLE_PLAIN "0"

static inline void lap_page_style(const struct lap_report_page *page, const char *style)
{
    if (page->out->colour)
        lap_out_format(page->out, "\033[%sm", style);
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

/* A limit that --full lifts. */
static inline size_t lap_page_limit(const struct lap_report_page *page, size_t limit)
{
    return page->report->options.full ? SIZE_MAX : limit;
}

/* text_summary.c */
void lap_page_summary(const struct lap_report_page *page, const struct lap_report_thread *culprit);
void lap_page_open_spans(const struct lap_report_page *page,
                         const struct lap_report_thread *thread);
void lap_page_pointer(const struct lap_report_page *page, const struct lap_report_pointer *pointer);

/* text_thread.c */
void lap_page_thread_name(const struct lap_report_page *page, int32_t tid, const char *comm);
void lap_page_frame(const struct lap_report_page *page, const struct lap_frame *frame);
void lap_page_stack(const struct lap_report_page *page, const struct lap_stack *stack);
void lap_page_registers(const struct lap_report_page *page, const struct lap_thread *thread);
void lap_page_calls(const struct lap_report_page *page, const struct lap_report_thread *thread);

void lap_page_fields(const struct lap_report_page *page, const struct lap_event *event);

/*
 * The last `limit`, each with its age, and its thread if `mixed` or else the time since the last.
 */
void lap_page_events(const struct lap_report_page *page, const struct lap_recent *events,
                     size_t limit, bool mixed);

/* text_memory.c: at most `limit` bytes, which include the one at `mark` if that is not 0. */
void lap_page_memory(const struct lap_report_page *page, const struct lap_report_memory *memory,
                     size_t limit, uint64_t mark);

#endif
