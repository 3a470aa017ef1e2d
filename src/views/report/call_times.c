/* The calls that took a late span's time, and the functions that were too hot to record. */
#include "analysis/call_times.h"
#include "views/report/page.h"

enum {
    BRIEF_PATHS = 4,
    LONG_PATHS = 20,
    BRIEF_CALLERS = 3,
    LONG_CALLERS = 12,
    BRIEF_FUNCTIONS = 3,
};

static void write_note(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_call_times *times = part->state;
    size_t count = times->switched_off.count;
    size_t shown = LAP_MIN(count, BRIEF_FUNCTIONS);

    if (!count)
        return;
    lap_page_label(page, "note");
    lap_page_say(page, "too hot to record, and switched off: ");
    for (size_t i = 0; i < shown; i++)
        lap_page_say(page, "%s%s", i ? ", " : "", times->switched_off.items[i].function);
    if (shown < count)
        lap_page_say(page, " and %zu more", count - shown);
    lap_out_char(page->out, '\n');
}

static void write_path(const struct lap_report_page *page, const struct lap_call_path *path,
                       uint64_t whole_ns)
{
    size_t callers = lap_page_limit(page, BRIEF_CALLERS, LONG_CALLERS);

    lap_page_say(page, "  %9s %3.0f%%  %s", lap_duration(path->own_ns).text,
                 100.0 * (double)path->own_ns / (double)whole_ns, path->function);
    if (path->calls > 1)
        lap_page_say(page, " (%" PRIu64 " calls)", path->calls);
    for (path = path->caller; path && callers--; path = path->caller)
        lap_page_say(page, " < %s", path->function);
    lap_page_line(page, "%s", path ? " < …" : "");
}

static void write_times(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_call_times *times = part->state;
    size_t shown = LAP_MIN(times->costliest.count, lap_page_limit(page, BRIEF_PATHS, LONG_PATHS));

    if (!shown)
        return;
    lap_page_heading(page, "The calls that took its time, each without its recorded callees");
    if (times->known_ns + times->known_ns / 16 < page->report->cause->duration_ns)
        lap_page_line(page, "  Only its last %s are still in the ring",
                      lap_duration(times->known_ns).text);
    for (size_t i = 0; i < shown; i++)
        write_path(page, times->costliest.items[i], times->known_ns);
}

static void write_text(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_call_times *times = part->state;

    write_times(page, part);
    if (times->switched_off.count)
        lap_page_heading(
            page, "Functions that were switched off; --calls keeps one that it names exactly");
    LAP_VEC_FOR (off, &times->switched_off) {
        lap_page_age_column(page, off->time_ns, false);
        lap_page_line(page, " %s, at %" PRIu64 " calls a second", off->function,
                      off->calls_per_second);
    }
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_call_times *times = part->state;
    struct lap_json *json = page->json;

    lap_json_open(json, "late_calls", '[');
    for (size_t i = 0; i < LAP_MIN(times->costliest.count, LONG_PATHS); i++) {
        const struct lap_call_path *path = times->costliest.items[i];

        lap_json_open(json, NULL, '{');
        lap_json_string(json, "function", path->function);
        lap_json_uint(json, "own_ns", path->own_ns);
        lap_json_uint(json, "calls", path->calls);
        lap_json_open(json, "callers", '[');
        for (size_t left = LONG_CALLERS; (path = path->caller) && left--;)
            lap_json_string(json, NULL, path->function);
        lap_json_close(json, ']');
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
    lap_json_open(json, "calls_switched_off", '[');
    LAP_VEC_FOR (off, &times->switched_off) {
        lap_json_open(json, NULL, '{');
        lap_json_string(json, "function", off->function);
        lap_json_int(json, "time_ns", off->time_ns);
        lap_json_uint(json, "calls_per_second", off->calls_per_second);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
}

const struct lap_report_section lap_call_times_section = {
    &lap_call_times_analysis, .note = write_note, .brief = write_times,
    .text = write_text,       .json = write_json,
};
