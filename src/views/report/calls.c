/* A thread's last calls. */
#include "analysis/calls.h"
#include "views/report/page.h"

#include <stdio.h>

#define BRIEF_CALLS 8

static void write_text(const struct lap_report_page *page, const struct lap_report_part *part,
                       const struct lap_report_thread *thread)
{
    static const char *const fates[] = {
        [LAP_SPAN_BEGAN] = " (no return seen)",
        [LAP_SPAN_ENDED] = "",
        [LAP_SPAN_LEFT] = " (left without a return)",
    };
    const struct lap_last_calls *calls = lap_part_thread(part, thread);
    size_t count = lap_last_calls_count(calls);
    size_t first = count - LAP_MIN(count, lap_page_limit(page, BRIEF_CALLS, count));
    int64_t outermost = INT64_MAX;
    char heading[128];

    if (!count)
        return;
    snprintf(heading, sizeof heading, "%s%s%s",
             calls->end_in_gap ? "Its calls before a gap that hides the last ones"
                               : "Its last calls",
             calls->trace->calls_from ? ", from " : "",
             calls->trace->calls_from ? calls->trace->calls_from : "");
    lap_page_thread_heading(page, thread, heading);
    for (size_t i = first; i < count; i++)
        outermost = LAP_MIN(outermost, lap_last_calls_at(calls, i)->depth);
    for (size_t i = first; i < count; i++) {
        const struct lap_call *call = lap_last_calls_at(calls, i);

        if (call->has_time)
            lap_page_age_column(page, call->time_ns, false);
        else
            lap_page_say(page, "%11s ", "?");
        lap_page_line(page, " %*s%s%s", 2 * (int)LAP_MIN(call->depth - outermost, LAP_LAST_CALLS),
                      "", call->function, fates[call->fate]);
    }
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part,
                       const struct lap_report_thread *thread)
{
    const struct lap_last_calls *calls = lap_part_thread(part, thread);
    struct lap_json *json = page->json;

    lap_json_open(json, "calls", '[');
    for (size_t i = 0; i < lap_last_calls_count(calls); i++) {
        const struct lap_call *call = lap_last_calls_at(calls, i);

        lap_json_open(json, NULL, '{');
        lap_json_string(json, "function", call->function);
        if (call->has_time)
            lap_json_int(json, "time_ns", call->time_ns);
        else
            lap_json_string(json, "time_ns", NULL);
        lap_json_int(json, "depth", call->depth);
        lap_json_bool(json, "open", call->fate == LAP_SPAN_BEGAN);
        if (call->fate == LAP_SPAN_LEFT)
            lap_json_bool(json, "left", true);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
    lap_json_bool(json, "calls_are_last", !calls->end_in_gap);
}

const struct lap_report_section lap_calls_section = {
    &lap_calls_analysis,
    .thread_text = write_text,
    .thread_json = write_json,
};
