/* The head of the first screen: what happened, and where. */
#include "views/report/text.h"

#include "base/macros.h"

#include <inttypes.h>

enum {
    CALLERS = 2,
    OPEN_SPANS = 3,
};

static void write_where(const struct lap_report_page *page, const struct lap_stack *stack)
{
    const struct lap_report *report = page->report;
    const struct lap_frame *where = report->where, *end = stack->frames.items + stack->frames.count;
    size_t callers = 0;

    lap_page_label(page, "where");
    lap_page_style(page, LAP_STYLE_STRONG);
    lap_page_frame(page, where);
    lap_page_style(page, LAP_STYLE_PLAIN);
    if (where > stack->frames.items && where[-1].location.function && !stack->in_recorder)
        lap_page_say(page, ", inside %s", where[-1].location.function);
    lap_page_line(page, "%s", where->trust == LAP_FRAME_SCANNED ? " (probably)" : "");
    if (report->source_line) {
        lap_page_label(page, "");
        lap_page_line(page, "    %s", report->source_line);
    }
    for (const struct lap_frame *frame = where + 1; frame < end && callers < CALLERS; frame++) {
        if (frame->runtime)
            break;
        lap_page_label(page, callers++ ? "" : "from");
        lap_page_frame(page, frame);
        lap_out_char(page->out, '\n');
    }
}

static void write_stray_return(const struct lap_report_page *page, const struct lap_stack *stack)
{
    for (size_t i = 1; i < stack->frames.count; i++) {
        const struct lap_frame *frame = &stack->frames.items[i];

        if (frame->module || frame->signal || frame[-1].signal || !frame[-1].module ||
            frame->trust != LAP_FRAME_EXACT)
            continue;
        lap_page_label(page, "clue");
        lap_page_line(page,
                      "frame #%zu returns to 0x%" PRIx64
                      ", in no module: the stack may have been overwritten",
                      frame[-1].number, frame->address);
        return;
    }
}

void lap_page_open_spans(const struct lap_report_page *page, const struct lap_report_thread *thread)
{
    for (size_t i = 0; i < LAP_MIN(thread->open_count, lap_page_limit(page, OPEN_SPANS)); i++) {
        const struct lap_event *begin =
            &thread->spans.items[thread->open_count - 1 - i].begin.event;

        lap_page_label(page, i ? "" : "during");
        lap_page_say(page, "%s", begin->class->name);
        lap_page_fields(page, begin);
        lap_page_line(page, ", begun %s before",
                      lap_duration(lap_report_age(page->report, begin->time_ns)).text);
    }
}

void lap_page_pointer(const struct lap_report_page *page, const struct lap_report_pointer *pointer)
{
    const struct lap_cover *cover = &pointer->cover;
    const struct lap_event *newest =
        lap_recent_at(&pointer->events, lap_recent_count(&pointer->events) - 1);
    uint64_t offset = cover->address - cover->start;

    lap_page_say(page, "%s", pointer->name ? pointer->name : "the fault address");
    if (pointer->thread != lap_report_culprit(page->report))
        lap_page_say(page, " of thread %d", pointer->thread->tid);
    if (!cover->length)
        lap_page_say(page, " is a traced pointer");
    else if (!offset)
        lap_page_say(page, " points to the start of a %" PRIu64 "-byte buffer", cover->length);
    else if (offset < cover->length)
        lap_page_say(page, " points %" PRIu64 " byte%s into a %" PRIu64 "-byte buffer", offset,
                     lap_plural(offset), cover->length);
    else if (offset == cover->length)
        lap_page_say(page, " points just past the end of a %" PRIu64 "-byte buffer", cover->length);
    else
        lap_page_say(page, " points %" PRIu64 " byte%s past the end of a %" PRIu64 "-byte buffer",
                     offset - cover->length, lap_plural(offset - cover->length), cover->length);
    lap_page_line(page, ", last seen in %s", newest->class->name);
}

static void write_when(const struct lap_report_page *page)
{
    const struct lap_report *report = page->report;
    const struct lap_process *process = report->process;

    lap_page_label(page, "when");
    lap_print_wall_time(page->out, lap_process_wall_ns(process, report->end_ns));
    lap_page_line(page, "%s, %s into the recording",
                  report->end_ns == process->dump_ns ? "" : " (its last event)",
                  lap_duration(lap_report_age(report, process->start_ns)).text);
}

static void write_warning(const struct lap_report_page *page)
{
    const struct lap_report *report = page->report;
    bool unnamed = false;

    LAP_VEC_FOR (entry, &report->modules)
        unnamed |= entry->on_stack && !entry->debug_path && report->where &&
                   report->where->module == entry->module && !report->where->runtime;
    if (unnamed) {
        lap_page_label(page, "note");
        lap_page_line(page, "%s has no debug information here; see Symbols, below",
                      lap_module_name(report->where->module));
    }
    if (report->losses.count || (report->options.damage && report->options.damage->count)) {
        lap_page_label(page, "note");
        lap_page_line(page, "the record is incomplete; see Losses, below");
    }
}

void lap_page_summary(const struct lap_report_page *page, const struct lap_report_thread *culprit)
{
    const struct lap_report *report = page->report;
    const struct lap_process *process = report->process;

    lap_page_style(page, lap_cause_is(report->cause, "snapshot") || !process ? LAP_STYLE_STRONG
                                                                             : LAP_STYLE_ALARM);
    lap_page_say(page, "%s", report->summary);
    lap_page_style(page, LAP_STYLE_PLAIN);
    lap_out_string(page->out, report->cause ? "\n\n" : "\n");
    if (!report->cause || !process)
        return;
    if (report->where)
        write_where(page, &culprit->stack);
    if (culprit && !lap_cause_is(report->cause, "slow"))
        lap_page_open_spans(page, culprit);
    if (report->fault_place) {
        lap_page_label(page, "clue");
        lap_page_line(page, "the fault address is %s", report->fault_place);
    }
    if (report->pointers.count) {
        lap_page_label(page, "clue");
        lap_page_pointer(page, report->pointers.items);
    }
    if (culprit && lap_cause_is(report->cause, "signal"))
        write_stray_return(page, &culprit->stack);
    lap_page_label(page, culprit ? "thread" : "process");
    if (culprit) {
        lap_page_thread_name(page, culprit->tid, culprit->comm);
        lap_page_say(page, " of process ");
    }
    lap_page_line(page, "%d on %s", process->pid, process->hostname);
    LAP_VEC_FOR (thread, &report->threads) {
        if (!(*thread)->cause || *thread == culprit)
            continue;
        lap_page_label(page, "also");
        lap_page_say(page, "thread ");
        lap_page_thread_name(page, (*thread)->tid, (*thread)->comm);
        lap_page_line(page, " %s", (*thread)->sentence);
    }
    write_when(page);
    write_warning(page);
}
