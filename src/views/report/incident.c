/* The other processes of an incident: who they are, and what they did just before. */
#include "analysis/incident.h"
#include "views/report/cause.h"
#include "views/report/page.h"

enum {
    BRIEF_PROCESSES = 4,
    BRIEF_EVENTS = 6,
};

static const struct lap_cause *cause_of(const struct lap_process *process)
{
    return process->causes.count ? process->causes.items : NULL;
}

/* Forked workers share their program's name, and tell themselves apart by their first thread's. */
static const char *name_of(const struct lap_process *process)
{
    const struct lap_thread *first = lap_process_thread(process, process->pid);

    return first && *first->comm ? first->comm : process->program;
}

static bool has_failed(const struct lap_process *process)
{
    return cause_of(process) && cause_of(process)->kind != LAP_CAUSE_PEER;
}

static void write_note(const struct lap_report_page *page, const struct lap_report_part *part)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    const lap_trace_list *peers = &page->report->peers;
    size_t limit = lap_page_limit(page, BRIEF_PROCESSES, SIZE_MAX), shown = 0;

    (void)part;
    if (!peers->count)
        return;
    lap_page_label(page, "first");
    lap_page_say(page, "of %zu processes; the others:", peers->count + 1);
    LAP_VEC_FOR (peer, peers)
        if (shown++ < limit)
            lap_page_say(page, "%s %d %s", shown > 1 ? "," : "", (*peer)->process->pid,
                         name_of((*peer)->process));
    lap_page_line(page, "%s", shown > limit ? ", ..." : "");

    shown = 0;
    LAP_VEC_FOR (peer, peers) {
        const struct lap_process *process = (*peer)->process;
        const char *sentence = has_failed(process) && shown++ < limit
                                   ? lap_cause_sentence(&pool, process, cause_of(process), NULL)
                                   : NULL;

        if (!sentence)
            continue;
        lap_page_label(page, "then");
        lap_page_line(page, "%d %s %s", process->pid, name_of(process), sentence);
    }
}

static void write_events(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_incident_summary *summary = part->state;
    bool brief = page->form->brief;

    if (!lap_recent_count(&summary->events))
        return;
    lap_page_heading(page, "Last events of all %zu processes", summary->processes.count);
    lap_page_events(page, brief ? &summary->few_events : &summary->events,
                    brief ? BRIEF_EVENTS : SIZE_MAX, true);
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_incident_summary *summary = part->state;
    struct lap_json *json = page->json;

    if (!lap_json_known(json, "incident", summary->processes.count != 0))
        return;
    lap_json_open(json, "incident", '{');
    lap_json_open(json, "processes", '[');
    LAP_VEC_FOR (each, &summary->processes) {
        const struct lap_process *process = each->trace->process;
        const struct lap_cause *cause = cause_of(process);

        lap_json_open(json, NULL, '{');
        lap_json_int(json, "pid", process->pid);
        lap_json_string(json, "program", process->program);
        lap_json_string(json, "comm", name_of(process));
        lap_json_string(json, "path", each->trace->path);
        lap_json_string(json, "kind", cause ? cause->name : NULL);
        lap_json_positive(json, "signal", cause ? cause->signal : 0);
        lap_json_int(json, "time_ns", process->dump_ns);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
    lap_json_events(page, "events", &summary->events);
    lap_json_close(json, '}');
}

const struct lap_report_section lap_incident_section = {
    &lap_incident_analysis, .note = write_note, .brief = write_events,
    .text = write_events,   .json = write_json,
};
