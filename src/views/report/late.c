/* The span that ran late. */
#include "analysis/late.h"
#include "views/report/page.h"

/* A span's two events have one name. */
static const char *which_end(const struct lap_event_class *class)
{
    return class->kind == LAP_EVENT_BEGIN ? "the beginning of "
           : class->kind == LAP_EVENT_END ? "the end of "
                                          : "";
}

static void write_threads(const struct lap_report_page *page, const struct lap_late_span *late)
{
    const struct lap_event *begin = &late->begin.event;

    lap_page_say(page, "  It began on thread ");
    lap_page_thread_name(page, begin->tid, begin->comm);
    lap_page_say(page, " and %s on thread ", late->open ? "was last" : "ended");
    lap_page_thread_name(page, late->end_tid, lap_report_thread(page->report, late->end_tid)->comm);
    lap_out_char(page->out, '\n');
}

static void write_text(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_late_span *late = part->state;
    const struct lap_event *begin = &late->begin.event;
    const struct lap_pause *pause = &late->pause;
    size_t limit = lap_page_event_limit(page);

    if (!lap_cause_is(page->report->cause, LAP_CAUSE_SLOW))
        return;
    lap_page_heading(page, "The late span");
    if (!late->found) {
        lap_page_line(page,
                      "  Its beginning is no longer in the ring; LASTLAP_RING makes it larger");
        return;
    }
    lap_page_say(page, "  %s", begin->class->name);
    lap_page_fields(page, begin);
    lap_page_line(page, " began at %s and %s %s", lap_page_age(page, late->start_ns).text,
                  late->open ? "was still open after" : "took",
                  lap_duration(lap_elapsed(late->start_ns, late->end_ns)).text);
    if (late->start_ns < begin->time_ns)
        lap_page_line(page, "  It started to run %s after its release",
                      lap_duration(lap_elapsed(late->start_ns, begin->time_ns)).text);
    if (late->changed_threads)
        write_threads(page, late);
    if (pause->ns)
        lap_page_line(page, "  Its longest pause was %s, between %s%s and %s%s",
                      lap_duration(pause->ns).text, which_end(pause->after), pause->after->name,
                      which_end(pause->before), pause->before->name);
    if (late->steps.total > 1) {
        lap_page_line(page, "  The events that carry its id:");
        lap_page_events(page, &late->steps, limit, true);
        if (page->form->brief)
            return;
    }
    if (late->is_request)
        lap_page_line(page,
                      "  The last events of its threads in that time, whatever they were for:");
    /* If the thread has done nothing since, they are its last events, which the long form has. */
    if (late->is_request || page->form->brief ||
        lap_report_culprit(page->report)->last_ns > late->end_ns)
        lap_page_events(page, &late->events, limit, late->changed_threads);
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_late_span *late = part->state;
    const struct lap_pause *pause = &late->pause;
    struct lap_json *json = page->json;

    if (!lap_json_known(json, "late_span", late->found))
        return;
    lap_json_open(json, "late_span", '{');
    lap_json_event(page, "begin", &late->begin.event);
    lap_json_uint(json, "duration_ns", lap_elapsed(late->start_ns, late->end_ns));
    lap_json_bool(json, "open", late->open);
    lap_json_uint(json, "pause_ns", pause->ns);
    lap_json_string(json, "pause_after", pause->ns ? pause->after->name : NULL);
    lap_json_string(json, "pause_before", pause->ns ? pause->before->name : NULL);
    lap_json_events(page, "events", &late->events);
    lap_json_uint(json, "start_delay_ns", lap_elapsed(late->start_ns, late->begin.event.time_ns));
    lap_json_int(json, "end_tid", late->end_tid);
    lap_json_events(page, "steps", &late->steps);
    lap_json_close(json, '}');
}

const struct lap_report_section lap_late_section = {
    &lap_late_analysis,
    .brief = write_text,
    .text = write_text,
    .json = write_json,
};
