/* The spans that were open at the dump. */
#include "views/report/page.h"

enum {
    SHOWN_SPANS = 3,
    MOST_SPANS = 256, /* Of one list, also with --full and in JSON. */
};

static bool is_request(const struct lap_span *span)
{
    return span->class->pairing == LAP_PAIR_ID;
}

/* Counts the span, and writes it unless enough have been. */
static void write_span(const struct lap_report_page *page, const struct lap_report_thread *thread,
                       const struct lap_span *span, size_t *count)
{
    if (++*count > LAP_MIN(lap_page_limit(page, SHOWN_SPANS, SHOWN_SPANS), MOST_SPANS))
        return;
    lap_page_label(page, *count > 1 ? "" : "during");
    lap_page_say(page, "%s", span->class->name);
    lap_page_fields(page, lap_report_begin(span));
    lap_page_say(page, ", begun %s before",
                 lap_duration(lap_report_age(page->report, span->start_ns)).text);
    if (span->tid != thread->tid)
        lap_page_say(page, " on thread %d", span->tid);
    if (span->last_tid != thread->tid && span->last_tid != span->tid)
        lap_page_say(page, ", last on thread %d", span->last_tid);
    lap_page_line(page, "%s",
                  lap_span_may_have_ended(span) ? " (unless its end has been overwritten)" : "");
}

static void write_spans_of(const struct lap_report_page *page,
                           const struct lap_report_thread *thread,
                           const struct lap_report_thread *owner, bool doubtful, size_t *count)
{
    for (size_t i = owner->spans.count; i-- > 0;) {
        const struct lap_span *span = owner->spans.items[i];

        if (lap_span_may_have_ended(span) == doubtful && (owner == thread || is_request(span)))
            write_span(page, thread, span, count);
    }
}

void lap_page_open_spans(const struct lap_report_page *page, const struct lap_report_thread *thread)
{
    const struct lap_cause *cause = page->report->cause;
    bool of_all = cause && cause->tid == thread->tid;
    size_t count = 0, shown = LAP_MIN(lap_page_limit(page, SHOWN_SPANS, SHOWN_SPANS), MOST_SPANS);

    for (int doubtful = 0; doubtful <= 1 && !count; doubtful++) {
        write_spans_of(page, thread, thread, doubtful, &count);
        for (size_t i = 0; of_all && i < page->report->threads.count; i++)
            if (page->report->threads.items[i] != thread)
                write_spans_of(page, thread, page->report->threads.items[i], doubtful, &count);
    }
    if (count > shown) {
        lap_page_label(page, "");
        lap_page_line(page, "and %zu more that were open", count - shown);
    }
}

static void write_thread_json(const struct lap_report_page *page,
                              const struct lap_report_part *part,
                              const struct lap_report_thread *thread)
{
    (void)part;
    lap_json_open(page->json, "open_spans", '[');
    for (size_t i = thread->spans.count - LAP_MIN(thread->spans.count, MOST_SPANS);
         i < thread->spans.count; i++)
        if (!lap_span_may_have_ended(thread->spans.items[i]))
            lap_json_event(page, NULL, lap_report_begin(thread->spans.items[i]));
    lap_json_close(page->json, ']');
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_spans *spans = &page->report->spans;
    struct lap_json *json = page->json;

    (void)part;
    lap_json_open(json, "open_requests", '[');
    for (const struct lap_span *span = NULL; (span = lap_spans_next(spans, span));) {
        if (!is_request(span))
            continue;
        lap_json_open(json, NULL, '{');
        lap_json_event(page, "begin", lap_report_begin(span));
        lap_json_int(json, "last_tid", span->last_tid);
        lap_json_bool(json, "may_have_ended", lap_span_may_have_ended(span));
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
}

const struct lap_report_section lap_spans_section = {
    .json = write_json,
    .thread_json = write_thread_json,
};
