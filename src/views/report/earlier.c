/* From when on each thread's history is complete, and which events it has from before that. */
#include "analysis/earlier.h"
#include "views/report/page.h"

enum {
    BRIEF_NAMES = 3,
    NAMES = 20,
    THREADS = 32
};

static void write_brief(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_report *report = page->report;
    const struct lap_report_thread *thread =
        report->threads.count ? report->threads.items[0] : NULL;
    const struct lap_earlier *earlier = thread ? lap_part_thread(part, thread) : NULL;

    if (!earlier || !earlier->names.count)
        return;
    lap_page_label(page, "history");
    lap_page_say(page, "complete from %s; before that only",
                 lap_page_age(page, thread->complete_ns).text);
    for (size_t i = 0; i < LAP_MIN(earlier->names.count, BRIEF_NAMES); i++)
        lap_page_say(page, "%s %s", i ? "," : "", earlier->names.items[i].name);
    if (earlier->names.count > BRIEF_NAMES)
        lap_page_say(page, " and %zu more", earlier->names.count - BRIEF_NAMES);
    lap_out_char(page->out, '\n');
}

static void write_thread(const struct lap_report_page *page, const struct lap_report_thread *thread,
                         const struct lap_earlier *earlier)
{
    size_t shown = LAP_MIN(earlier->names.count, lap_page_limit(page, 0, NAMES));

    lap_page_say(page, "  ");
    lap_page_thread_name(page, thread->tid, thread->comm);
    lap_page_line(page, " is complete from %s on. Before that it has only:",
                  lap_page_age(page, thread->complete_ns).text);
    for (const struct lap_earlier_events *events = earlier->names.items;
         events < earlier->names.items + shown; events++)
        lap_page_line(page, "  %10" PRIu64 "  from %10s  %s", events->count,
                      lap_page_age(page, events->first_ns).text, events->name);
    if (shown < earlier->names.count)
        lap_page_line(page, "  (%zu more: --full shows them)", earlier->names.count - shown);
}

static void write_text(const struct lap_report_page *page, const struct lap_report_part *part)
{
    size_t count = 0, limit = lap_page_limit(page, 0, THREADS);

    LAP_VEC_FOR (thread, &page->report->threads) {
        const struct lap_earlier *earlier = lap_part_thread(part, *thread);

        if (!earlier->names.count)
            continue;
        if (!count)
            lap_page_heading(page, "Earlier: the rare events that outlived the others");
        if (count++ < limit)
            write_thread(page, *thread, earlier);
    }
    if (count > limit)
        lap_page_line(page, "  (%zu more threads: --full shows them)", count - limit);
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part,
                       const struct lap_report_thread *thread)
{
    const struct lap_earlier *earlier = lap_part_thread(part, thread);
    struct lap_json *json = page->json;

    if (lap_json_known(json, "complete_from_ns", thread->complete_ns))
        lap_json_int(json, "complete_from_ns", thread->complete_ns);
    lap_json_open(json, "earlier", '[');
    LAP_VEC_FOR (events, &earlier->names) {
        lap_json_open(json, NULL, '{');
        lap_json_string(json, "name", events->name);
        lap_json_uint(json, "count", events->count);
        lap_json_int(json, "first_ns", events->first_ns);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
}

const struct lap_report_section lap_earlier_section = {
    &lap_earlier_analysis, .note = write_brief, .text = write_text, .thread_json = write_json};
