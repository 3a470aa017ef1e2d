/* How far the dump's long history goes. The report itself reads it only with --full. */
#include "views/report/page.h"

static void write_note(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_report *report = page->report;
    const struct lap_process *process = report->process;

    (void)part;
    if (lap_cause_is(report->cause, LAP_CAUSE_RESET)) {
        lap_page_label(page, "note");
        lap_page_line(page, "the record was on the disk up to that time; nothing later is known");
    }
    if (!process->history_from_ns && !process->history_until_ns)
        return;
    lap_page_label(page, "more");
    lap_page_say(page, "a long history has ");
    if (process->history_from_ns)
        lap_page_say(page, "the %s before%s",
                     lap_duration(lap_report_age(report, process->history_from_ns)).text,
                     process->history_until_ns ? " and " : "");
    if (process->history_until_ns)
        lap_page_say(page, "the %s after",
                     lap_duration(lap_elapsed(report->end_ns, process->history_until_ns)).text);
    lap_page_line(page, ": `lastlap print` shows it");
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_process *process = page->report->process;

    (void)part;
    lap_json_positive(page->json, "history_from_ns", process ? process->history_from_ns : 0);
    lap_json_positive(page->json, "history_until_ns", process ? process->history_until_ns : 0);
}

const struct lap_report_section lap_long_history_section = {.note = write_note, .json = write_json};
