#include "views/report/report.h"

/* Each is the lap_NAME_section of a file in this folder. They are analysed and written in order. */
#define SECTIONS(X)                                                                                \
    X(process)                                                                                     \
    X(annotations)                                                                                 \
    X(late)                                                                                        \
    X(call_times)                                                                                  \
    X(delay)                                                                                       \
    X(spans)                                                                                       \
    X(deadlock)                                                                                    \
    X(heap)                                                                                        \
    X(lead)                                                                                        \
    X(blamed)                                                                                      \
    X(variables)                                                                                   \
    X(io)                                                                                          \
    X(incident)                                                                                    \
    X(calls)                                                                                       \
    X(pointers)                                                                                    \
    X(thread_lines)                                                                                \
    X(bystanders)                                                                                  \
    X(notes)                                                                                       \
    X(history)                                                                                     \
    X(earlier)                                                                                     \
    X(long_history)                                                                                \
    X(losses)                                                                                      \
    X(modules)                                                                                     \
    X(foot)

#define DECLARE(name) extern const struct lap_report_section lap_##name##_section;
#define LIST(name) &lap_##name##_section,

SECTIONS(DECLARE)
static const struct lap_report_section *const sections[] = {SECTIONS(LIST)};

int lap_report_build(const struct lap_report_options *options, struct lap_source *source,
                     const lap_trace_list *traces, struct lap_report **out, struct lap_error *err)
{
    const struct lap_analysis *analyses[LAP_COUNT(sections)];
    size_t count = 0;

    for (size_t i = 0; i < LAP_COUNT(sections); i++)
        if (sections[i]->analysis)
            analyses[count++] = sections[i]->analysis;
    return lap_report_analyse(options, analyses, count, source, traces, out, err);
}

void lap_page_sections(const struct lap_report_page *page, size_t member,
                       const struct lap_report_thread *thread)
{
    for (size_t i = 0; i < LAP_COUNT(sections); i++) {
        const struct lap_report_part *part = lap_report_part(page->report, sections[i]->analysis);
        const void *place = (const char *)sections[i] + member;
        lap_thread_writer *const *of_thread = place;
        lap_section_writer *const *of_report = place;

        if (thread && *of_thread)
            (*of_thread)(page, part, thread);
        else if (!thread && *of_report)
            (*of_report)(page, part);
    }
}

int lap_report_write_text(struct lap_out *out, const struct lap_report *report,
                          const struct lap_report_form *form, struct lap_error *err)
{
    struct lap_print_options options = {report->options.symbols, report->options.full};
    LAP_AUTO(lap_printer_close) struct lap_printer *printer = NULL;
    LAP_AUTO_FREE char *folder = getcwd(NULL, 0);
    int status = lap_printer_open(&options, &printer, err);

    if (status < 0)
        return status;

    struct lap_report_page page = {out, NULL, report, form, printer, folder};
    lap_page_summary(&page);
    if (form->brief)
        LAP_PAGE_SECTIONS(&page, brief);
    else
        LAP_PAGE_SECTIONS(&page, text);
    return 0;
}

int lap_report_write_json(struct lap_out *out, const struct lap_report *report,
                          struct lap_error *err)
{
    struct lap_print_options options = {.symbols = report->options.symbols};
    LAP_AUTO(lap_printer_close) struct lap_printer *printer = NULL;
    int status = lap_printer_open(&options, &printer, err);

    if (status < 0)
        return status;

    struct lap_json json = {out};
    struct lap_report_page page = {out, &json, report, .printer = printer};
    lap_json_open(&json, NULL, '{');
    LAP_PAGE_SECTIONS(&page, json);
    lap_out_string(out, "}\n");
    return 0;
}
