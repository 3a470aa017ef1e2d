/* Where the time went in a late span or a hang, or before a snapshot. */
#include "analysis/delay.h"
#include "views/report/holdups.h"

/* Text names this many tasks under each heading; JSON has them all. */
#define SHOWN_SHARES 5

static bool changed_hands(const struct lap_sched_share *share)
{
    return share->task.tid != share->last.tid && share->task.tid != LAP_UNKNOWN;
}

static bool any_changed_hands(const lap_sched_shares *shares)
{
    LAP_VEC_FOR (share, shares)
        if (changed_hands(share))
            return true;
    return false;
}

static void write_shares(struct lap_out *out, const lap_sched_shares *shares, const char *verb)
{
    for (size_t i = 0; i < LAP_MIN(shares->count, SHOWN_SHARES); i++) {
        const struct lap_sched_share *share = &shares->items[i];

        lap_out_format(out, "      %9s  %s ", lap_duration((uint64_t)share->ns).text, verb);
        if (changed_hands(share)) {
            lap_out_task(out, &share->task);
            lap_out_string(out, ", and later by ");
        }
        lap_out_task(out, &share->last);
        if (share->times > 1)
            lap_out_format(out, ", %" PRIu64 " times", share->times);
        lap_out_char(out, '\n');
    }
    if (shares->count > SHOWN_SHARES)
        lap_out_format(out, "      and %zu more\n", shares->count - SHOWN_SHARES);
}

static void write_part(struct lap_out *out, const struct lap_sched_split *split, const char *what,
                       int64_t ns)
{
    int64_t total = split->running_ns + split->waiting_ns + split->sleeping_ns + split->unknown_ns;

    lap_out_format(out, "  %9s %3.0f%%  %s\n", lap_duration((uint64_t)ns).text,
                   total ? 100.0 * (double)ns / (double)total : 0, what);
}

static void write_text(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_delay *delay = part->state;
    const struct lap_sched_split *split = &delay->split;
    struct lap_out *out = page->out;
    bool shares = !page->form->brief; /* The causes below name the same tasks. */

    if (!delay->has_split)
        return;
    if (delay->span)
        lap_page_heading(page, "Where the time went in %s, for thread %d", delay->span, delay->tid);
    else if (lap_cause_is(page->report->cause, LAP_CAUSE_SNAPSHOT))
        lap_page_heading(page, "Where the time went before the snapshot, for thread %d",
                         delay->tid);
    else if (delay->is_pause)
        lap_page_heading(page, "Where the time went in that pause, for thread %d", delay->tid);
    else
        lap_page_heading(page, "Where the time went");
    write_part(out, split, "running", split->running_ns);
    write_part(out, split, "waiting for a CPU", split->waiting_ns);
    if (shares)
        write_shares(out, &split->holders, "the CPU was held by");
    write_part(out, split,
               split->switches_only ? "sleeping, and then waiting for a CPU" : "sleeping",
               split->sleeping_ns);
    if (shares)
        write_shares(out, &split->wakers, "until woken by");
    if (split->blocked_ns)
        lap_out_format(out, "      %9s  of it uninterruptibly\n",
                       lap_duration((uint64_t)split->blocked_ns).text);
    if (split->unknown_ns)
        write_part(out, split, "not covered by kernel events", split->unknown_ns);
    if (any_changed_hands(&split->holders) &&
        (shares || split->waiting_ns > split->running_ns + split->sleeping_ns))
        lap_out_string(out, "  With --kernel=system, each task's share would be exact.\n");
    if (split->switches_only)
        lap_out_string(out, "  With ftrace, this would name who had the CPU and who woke it.\n");
    lap_page_holdups(page, delay);
}

static void write_shares_json(struct lap_json *json, const char *key,
                              const lap_sched_shares *shares)
{
    lap_json_open(json, key, '[');
    LAP_VEC_FOR (share, shares) {
        lap_json_open(json, NULL, '{');
        lap_json_task(json, &share->last);
        lap_json_bool(json, "interrupt", share->last.interrupt);
        lap_json_int(json, "ns", share->ns);
        lap_json_uint(json, "times", share->times);
        if (changed_hands(share)) {
            lap_json_open(json, "shared_with", '{');
            lap_json_task(json, &share->task);
            lap_json_close(json, '}');
        }
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_delay *delay = part->state;
    const struct lap_sched_split *split = &delay->split;
    struct lap_json *json = page->json;

    if (!lap_json_known(json, "scheduling", delay->has_split))
        return;
    lap_json_open(json, "scheduling", '{');
    lap_json_int(json, "tid", delay->tid);
    lap_json_int(json, "start_ns", delay->start_ns);
    lap_json_string(json, "source", split->switches_only ? "perf" : "ftrace");
    lap_json_int(json, "running_ns", split->running_ns);
    lap_json_int(json, "waiting_ns", split->waiting_ns);
    lap_json_int(json, "sleeping_ns", split->sleeping_ns);
    lap_json_int(json, "blocked_ns", split->blocked_ns);
    lap_json_int(json, "unknown_ns", split->unknown_ns);
    write_shares_json(json, "held_by", &split->holders);
    write_shares_json(json, "woken_by", &split->wakers);
    lap_json_holdups(json, delay);
    lap_json_close(json, '}');
}

const struct lap_report_section lap_delay_section = {
    &lap_delay_analysis,
    .brief = write_text,
    .text = write_text,
    .json = write_json,
};
