/* The head of the report: what happened, and where. And its foot: what it is a report of. */
#include "views/report/cause.h"
#include "views/report/report.h"

#include <signal.h>

enum {
    CALLERS = 2,
    BRIEF_CALLERS = 6, /* The brief form has no other stack. */
};

static const char *path_of(const struct lap_report *report)
{
    return report->other_dumps ? report->trace->path : report->options.path;
}

const char *lap_report_headline(const struct lap_report *report, struct lap_pool *pool)
{
    const struct lap_process *process = report->process;
    const char *sentence = "was dumped; the cause is not in what could be read";

    if (!process)
        return "This trace is not a dump, so it has no cause and no stacks";
    if (report->cause)
        sentence = lap_cause_sentence(pool, process, report->cause, report->diagnosis);
    return sentence
               ? lap_pool_format(pool, "%s %s",
                                 *process->program ? process->program : "The program", sentence)
               : NULL;
}

static void write_callers(const struct lap_report_page *page, const struct lap_stack *stack)
{
    const struct lap_frame *where = page->report->where;
    const struct lap_frame *end = stack->frames.items + stack->frames.count;
    bool brief = page->form->brief;
    size_t count = 0, limit = brief ? BRIEF_CALLERS : CALLERS;

    for (const struct lap_frame *frame = where + 1; frame < end; frame++) {
        if (!brief && (frame->runtime || count == limit))
            return;
        if ((frame->runtime && !frame->signal && !where->runtime) || count++ >= limit)
            continue;
        lap_page_label(page, count > 1 ? "" : "from");
        lap_page_frame(page, frame);
        if (brief && frame->cycle)
            lap_page_say(page, " (recursing %zu more times)", frame->repeats);
        lap_page_line(page, "%s", brief && frame->trust == LAP_FRAME_SCANNED ? " (probably)" : "");
    }
    if (count > limit) {
        lap_page_label(page, "");
        lap_page_line(page, "(%zu more: --full shows them)", count - limit);
    }
}

static void write_where(const struct lap_report_page *page, const struct lap_stack *stack)
{
    const struct lap_report *report = page->report;
    const struct lap_frame *where = report->where;

    lap_page_label(page, "where");
    lap_page_style(page, LAP_STYLE_STRONG);
    lap_page_frame(page, where);
    lap_page_style(page, LAP_STYLE_PLAIN);
    if (where > stack->frames.items && where[-1].location.function && !stack->in_recorder)
        lap_page_say(page, ", inside %s", where[-1].location.function);
    lap_page_line(page, "%s",
                  stack == &report->thrown            ? " (when it was thrown)"
                  : where->trust == LAP_FRAME_SCANNED ? " (probably)"
                                                      : "");
    if (report->source_line) {
        lap_page_label(page, "");
        lap_page_line(page, "    %s", report->source_line);
    }
    write_callers(page, stack);
}

static bool has_withheld_stacks(const struct lap_process *process)
{
    LAP_VEC_FOR (loss, &process->losses)
        if (strcmp(loss->what, "stacks") == 0 && strstr(loss->reason, "dumpable"))
            return true;
    return false;
}

static bool dumps_core(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGABRT || number == SIGTRAP || number == SIGSYS || number == SIGQUIT;
}

static void write_why_no_stack(const struct lap_report_page *page,
                               const struct lap_report_thread *culprit)
{
    const struct lap_cause *cause = page->report->cause;
    const char *why, *remedy;

    if (has_withheld_stacks(page->report->process)) {
        why = "the process is not dumpable, as after setuid(), so its memory is left out";
        remedy = "start it with LASTLAP_MEMORY_ALWAYS=1 to have it all the same";
    } else if (lap_cause_is(cause, LAP_CAUSE_KILLED) && dumps_core(cause->signal)) {
        why = "the signal did not reach the recorder, as in a static or setuid program";
        remedy = "'lastlap recover --dying' in kernel.core_pattern catches those";
    } else if (lap_cause_is(cause, LAP_CAUSE_KILLED)) {
        why = "the process was given no time to save one";
        remedy = cause->signal
                     ? "if it was killed for hanging, 'lastlap run --hang' dumps it first"
                     : "'lastlap run' tells the signal, and sees a fault before any handler";
    } else if (lap_cause_is(cause, LAP_CAUSE_SIGNAL) && culprit && culprit->state &&
               !culprit->state->stack.count && culprit->stack.frames.count < 2) {
        why = "its memory could not be read, or has been scrubbed";
        remedy = "'lastlap doctor' says what this machine allows";
    } else {
        return;
    }
    lap_page_label(page, "stack");
    lap_page_line(page, "none: %s;", why);
    lap_page_label(page, "");
    lap_page_line(page, "%s", remedy);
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

static void write_when(const struct lap_report_page *page)
{
    const struct lap_report *report = page->report;
    const struct lap_process *process = report->process;

    lap_page_label(page, "when");
    lap_print_wall_time(page->out, lap_process_wall_ns(process, report->end_ns));
    lap_page_say(page, "%s", report->end_ns == process->dump_ns ? "" : " (its last event)");
    if (process->start_ns)
        lap_page_say(page, ", %s into the recording",
                     lap_duration(lap_report_age(report, process->start_ns)).text);
    lap_out_char(page->out, '\n');
}

void lap_page_summary(const struct lap_report_page *page)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    const struct lap_report_thread *culprit = lap_report_culprit(page->report);
    const struct lap_report *report = page->report;
    const struct lap_process *process = report->process;

    lap_page_style(page, lap_cause_is(report->cause, LAP_CAUSE_SNAPSHOT) || !process
                             ? LAP_STYLE_STRONG
                             : LAP_STYLE_ALARM);
    lap_out_text_string(page->out, lap_report_headline(report, &pool));
    lap_page_style(page, LAP_STYLE_PLAIN);
    lap_out_string(page->out, report->cause ? "\n\n" : "\n");
    if (!report->cause || !process)
        return;
    if (report->where)
        write_where(page, report->where_stack);
    write_why_no_stack(page, culprit);
    if (culprit && !lap_cause_is(report->cause, LAP_CAUSE_SLOW))
        lap_page_open_spans(page, culprit);
    if (report->fault_place) {
        lap_page_label(page, "clue");
        lap_page_line(page, "the fault address is %s", report->fault_place);
    }
    LAP_PAGE_SECTIONS(page, clue);
    if (culprit && lap_cause_is(report->cause, LAP_CAUSE_SIGNAL))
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
        lap_out_char(page->out, ' ');
        lap_out_text_string(
            page->out, lap_cause_sentence(&pool, process, (*thread)->cause, (*thread)->diagnosis));
        lap_out_char(page->out, '\n');
    }
    write_when(page);
    LAP_PAGE_SECTIONS(page, note);
}

static void write_cause(const struct lap_report_page *page, const char *key,
                        const struct lap_cause *cause)
{
    struct lap_json *json = page->json;
    const struct lap_report_thread *thread = lap_report_thread(page->report, cause->tid);
    bool is_first = cause == page->report->cause;
    const struct lap_diagnosis *diagnosis = is_first ? page->report->diagnosis
                                            : thread && thread->cause == cause ? thread->diagnosis
                                                                               : NULL;

    lap_json_open(json, key, '{');
    lap_json_string(json, "kind", cause->name);
    lap_json_string(json, "reason", cause->reason);
    lap_json_string(json, "message", is_first ? page->report->message : cause->message);
    lap_json_positive(json, "tid", cause->tid);
    lap_json_positive(json, "signal", cause->signal);
    lap_json_string(json, "signal_name",
                    cause->signal ? lap_signal_name(cause->signal).text : NULL);
    if (lap_json_known(json, "exit_status", lap_cause_is(cause, LAP_CAUSE_EXIT)))
        lap_json_int(json, "exit_status", cause->code);
    if (lap_json_known(json, "code", lap_cause_is(cause, LAP_CAUSE_SIGNAL)))
        lap_json_int(json, "code", cause->code);
    lap_json_string(json, "code_name", lap_cause_code_name(cause));
    if (lap_json_known(json, "address", lap_cause_has_address(cause)))
        lap_json_address(json, "address", cause->address);
    lap_json_positive(json, "sender", cause->sender);
    lap_json_positive(json, "duration_ns", (int64_t)cause->duration_ns);
    lap_json_positive(json, "limit_ns", (int64_t)cause->limit_ns);
    lap_json_string(json, "diagnosis", diagnosis ? diagnosis->name : NULL);
    if (is_first)
        LAP_PAGE_SECTIONS(page, cause_json);
    lap_json_close(json, '}');
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    static const struct lap_process no_process;
    const struct lap_report *report = page->report;
    const struct lap_process *process = report->process ? report->process : &no_process;
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    struct lap_json *json = page->json;

    (void)part;
    lap_json_string(json, "summary", lap_report_headline(report, &pool));
    lap_json_string(json, "path", path_of(report));
    lap_json_string(json, "program", process->program);
    lap_json_string(json, "executable", process->executable);
    lap_json_positive(json, "pid", process->pid);
    lap_json_string(json, "hostname", process->hostname);
    lap_json_string(json, "arch", process->arch ? lap_arch_info(process->arch)->name : NULL);
    if (lap_json_known(json, "time", report->cause != NULL))
        lap_json_wall_time(json, "time", lap_process_wall_ns(process, report->end_ns));
    lap_json_int(json, "time_ns", report->end_ns);
    lap_json_positive(json, "start_ns", process->start_ns);
    if (lap_json_known(json, "signature", report->cause != NULL))
        lap_json_hash(json, "signature", report->signature.hash);
    if (lap_json_known(json, "cause", report->cause != NULL))
        write_cause(page, "cause", report->cause);
    lap_json_open(json, "other_causes", '[');
    for (size_t i = 1; i < process->causes.count; i++)
        write_cause(page, NULL, &process->causes.items[i]);
    lap_json_close(json, ']');
    if (lap_json_known(json, "where", report->where != NULL))
        lap_json_frame(json, "where", report->where);
    lap_json_string(json, "source_line", report->source_line);
    lap_json_string(json, "fault_place", report->fault_place);
}

static void write_commands(const struct lap_report_page *page, const struct lap_report_part *part)
{
    (void)part;
    lap_page_heading(page, "More");
    lap_page_command(page, "report --full", "every stack, event and byte");
    LAP_PAGE_SECTIONS(page, more);
    lap_page_command(page, "report --html page.html", "a timeline, in a browser");
    if (page->report->other_dumps)
        lap_page_command(page, "triage", "the other dumps here");
}

static void write_origin(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_report *report = page->report;

    (void)part;
    lap_page_heading(page, "This report");
    lap_page_label(page, "of");
    lap_page_line(page, "%s", path_of(report));
    if (report->other_dumps) {
        lap_page_label(page, "");
        lap_page_line(page, "the newest of %zu dumps; `lastlap triage` groups them all",
                      report->other_dumps + 1);
    }
    if (!report->cause)
        return;
    lap_page_label(page, "program");
    lap_page_line(page, "%s (%s)", report->process->executable,
                  lap_arch_info(report->process->arch)->name);
    lap_page_label(page, "group");
    lap_page_line(page, "%016" PRIx64 " in `lastlap triage`", report->signature.hash);
}

const struct lap_report_section lap_process_section = {.json = write_json};
const struct lap_report_section lap_foot_section = {.brief = write_commands, .text = write_origin};
