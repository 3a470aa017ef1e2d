#include "views/report/holdups.h"

enum {
    BRIEF_HOLDUPS = 3,
    BRIEF_SHARE = 20, /* The brief form leaves out what took less than one such part. */
};

static const struct {
    const char *key, *words;
} kinds[] = {
    [LAP_HOLDUP_RUNNING] = {"running", "ran its own code and system calls"},
    [LAP_HOLDUP_CPU_TAKEN] = {"cpu_taken", "waited for a CPU"},
    [LAP_HOLDUP_THROTTLED] = {"throttled", "was throttled"},
    [LAP_HOLDUP_INTERRUPT] = {"interrupt", "was interrupted by"},
    [LAP_HOLDUP_MINOR_FAULTS] = {"minor_faults", "minor"},
    [LAP_HOLDUP_MAJOR_FAULTS] = {"major_faults", "major"},
    [LAP_HOLDUP_SLEEP] = {"sleep", "slept"},
    [LAP_HOLDUP_LOCK] = {"lock", "waited for a lock or a condition"},
    [LAP_HOLDUP_IO] = {"io", "waited for I/O"},
    [LAP_HOLDUP_BLOCKED] = {"blocked", "waited uninterruptibly"},
};

void lap_out_task(struct lap_out *out, const struct lap_sched_task *task)
{
    if (task->interrupt) {
        lap_out_string(out, "an interrupt (a timer, a device or another CPU)");
    } else if (task->tid == 0) {
        lap_out_string(out, "no one (it was leaving idle, or the thread was throttled)");
    } else {
        lap_out_text_string(out, task->comm[0] ? task->comm : NULL);
        lap_out_format(out, " (tid %d", task->tid);
        if (task->pid != LAP_UNKNOWN)
            lap_out_format(out, ", pid %d", task->pid);
        lap_out_char(out, ')');
    }
}

void lap_json_task(struct lap_json *json, const struct lap_sched_task *task)
{
    lap_json_id(json, "tid", task->tid);
    lap_json_id(json, "pid", task->pid);
    lap_json_string(json, "comm", task->comm);
}

static bool is_fault(const struct lap_holdup *holdup)
{
    return holdup->kind == LAP_HOLDUP_MINOR_FAULTS || holdup->kind == LAP_HOLDUP_MAJOR_FAULTS;
}

static bool misses_faults(const struct lap_delay *delay)
{
    return delay->events.faults_from_ns > delay->start_ns;
}

static void write_what(const struct lap_report_page *page, const struct lap_delay *delay,
                       const struct lap_holdup *holdup)
{
    const struct lap_sample *sample = holdup->sample;
    const char *words = kinds[holdup->kind].words;

    if (is_fault(holdup)) {
        lap_page_say(page, "took %" PRIu64 " %s page fault%s", holdup->times, words,
                     lap_plural(holdup->times));
        return;
    }
    lap_page_say(page, "%s", words);
    if (holdup->name)
        lap_page_say(page, " %s", holdup->name);
    if (holdup->kind == LAP_HOLDUP_THROTTLED)
        lap_page_say(page, delay->throttled_ns ? ": its cgroup had used up its CPU quota"
                                               : " by a CPU quota or the real-time limit");
    if (holdup->kind == LAP_HOLDUP_CPU_TAKEN && holdup->task.tid == 0)
        lap_page_say(page, " to leave idle");
    if (holdup->kind == LAP_HOLDUP_CPU_TAKEN && holdup->task.tid > 0) {
        lap_page_say(page, " that was held by ");
        lap_out_task(page->out, &holdup->task);
    }
    if (sample && sample->in_fault)
        lap_page_say(page, " in a page fault");
    else if (sample && sample->syscall && holdup->kind != LAP_HOLDUP_LOCK)
        lap_page_say(page, " in %s", sample->syscall);
    if (sample && sample->wchan && (holdup->kind == LAP_HOLDUP_BLOCKED || !sample->syscall))
        lap_page_say(page, " (%s)", sample->wchan);
    if (holdup->times > 1 && holdup->kind != LAP_HOLDUP_RUNNING)
        lap_page_say(page, ", %" PRIu64 " times", holdup->times);
}

static void write_link(const struct lap_report_page *page, const struct lap_delay *delay,
                       const struct lap_holdup *holdup, int indent)
{
    const struct lap_frame *site = lap_stack_culprit(&holdup->stack);

    lap_page_say(page, "  %*s  ", 9 + indent, lap_duration((uint64_t)holdup->ns).text);
    write_what(page, delay, holdup);
    if (site) {
        lap_page_say(page, ", in ");
        lap_page_frame(page, site);
    } else if (holdup->kind >= LAP_HOLDUP_SLEEP && !holdup->sample && delay->events.has_samples) {
        lap_page_say(page, " (no stack was kept of it)");
    }
    lap_out_char(page->out, '\n');
    for (size_t i = 0; !page->form->brief && i < holdup->stack.frames.count; i++) {
        const struct lap_frame *frame = &holdup->stack.frames.items[i];

        if (frame > site && !frame->runtime) {
            lap_page_say(page, "%*s  from ", 13 + indent, "");
            lap_page_frame(page, frame);
            lap_out_char(page->out, '\n');
        }
    }
    if (holdup->kind >= LAP_HOLDUP_SLEEP && holdup->task.tid > 0) {
        lap_page_say(page, "%*s%s ", 13 + indent, "",
                     holdup->kind == LAP_HOLDUP_LOCK ? "until released by" : "until woken by");
        lap_out_task(page->out, &holdup->task);
        lap_page_line(page, "%s", holdup->behind ? ", which meanwhile" : "");
    }
    if (holdup->behind)
        write_link(page, delay, holdup->behind, indent + 4);
}

void lap_page_holdups(const struct lap_report_page *page, const struct lap_delay *delay)
{
    int64_t least = page->form->brief ? (delay->end_ns - delay->start_ns) / BRIEF_SHARE : 0;
    size_t limit = lap_page_limit(page, BRIEF_HOLDUPS, LAP_MAX_HOLDUPS);

    if (!delay->holdups.count)
        return;
    lap_page_heading(page, "What held it up");
    for (size_t i = 0; i < LAP_MIN(delay->holdups.count, limit); i++) {
        const struct lap_holdup *first = &delay->holdups.items[i];

        if (!i || first->ns >= least)
            write_link(page, delay, first, 0);
    }
    if (delay->throttled_ns)
        lap_page_line(page, "  Its cgroup was throttled for %s in the seconds around this.",
                      lap_duration(delay->throttled_ns).text);
    if (misses_faults(delay))
        lap_page_line(page, "  Some page faults were overwritten: --kernel-buffer keeps more.");
}

static void write_json(struct lap_json *json, const char *key, const struct lap_holdup *holdup)
{
    const struct lap_sample *sample = holdup->sample;
    const struct lap_frame *site = lap_stack_culprit(&holdup->stack);

    lap_json_open(json, key, '{');
    lap_json_string(json, "kind", kinds[holdup->kind].key);
    lap_json_int(json, "ns", holdup->ns);
    lap_json_uint(json, "times", holdup->times);
    lap_json_string(json, "interrupt_name", holdup->name);
    lap_json_string(json, "syscall", sample ? sample->syscall : NULL);
    lap_json_string(json, "wchan", sample ? sample->wchan : NULL);
    lap_json_bool(json, "in_fault", is_fault(holdup) || (sample && sample->in_fault));
    if (lap_json_known(json, "task", holdup->task.tid != LAP_UNKNOWN)) {
        lap_json_open(json, "task", '{');
        lap_json_task(json, &holdup->task);
        lap_json_close(json, '}');
    }
    if (lap_json_known(json, "where", site))
        lap_json_frame(json, "where", site);
    lap_json_open(json, "stack", '[');
    LAP_VEC_FOR (frame, &holdup->stack.frames)
        lap_json_frame(json, NULL, frame);
    lap_json_close(json, ']');
    if (lap_json_known(json, "behind", holdup->behind))
        write_json(json, "behind", holdup->behind);
    lap_json_close(json, '}');
}

void lap_json_holdups(struct lap_json *json, const struct lap_delay *delay)
{
    lap_json_string(json, "span", delay->span);
    lap_json_open(json, "causes", '[');
    LAP_VEC_FOR (holdup, &delay->holdups)
        write_json(json, NULL, holdup);
    lap_json_close(json, ']');
    lap_json_uint(json, "cgroup_throttled_ns", delay->throttled_ns);
    lap_json_bool(json, "faults_overwritten", misses_faults(delay));
}
