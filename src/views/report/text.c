/*
 * The report as text. Its first screen says what happened, where, and what the failing thread did
 * last; the evidence follows, the most telling first.
 */
#include "views/report/text.h"

#include "base/macros.h"
#include "base/map.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* Without --full. */
enum {
    NEWEST_BYTES = 2048, /* A whole Ethernet frame. */
    OLDER_BYTES = 256,
    BYSTANDER_BYTES = 128,
    BYSTANDER_MEMORIES = 4,
    STACKLESS_THREADS = 32,
    NOTES = 20,
};

__attribute__((format(printf, 2, 0))) static void say(const struct lap_report_page *page,
                                                      const char *format, va_list args)
{
    LAP_AUTO_FREE char *text = NULL;

    if (vasprintf(&text, format, args) < 0)
        text = NULL;
    lap_out_text_string(page->out, text);
}

void lap_page_say(const struct lap_report_page *page, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(page, format, args);
    va_end(args);
}

void lap_page_line(const struct lap_report_page *page, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(page, format, args);
    va_end(args);
    lap_out_char(page->out, '\n');
}

void lap_page_heading(const struct lap_report_page *page, const char *format, ...)
{
    va_list args;

    lap_out_char(page->out, '\n');
    lap_page_style(page, LAP_STYLE_STRONG);
    va_start(args, format);
    say(page, format, args);
    va_end(args);
    lap_page_style(page, LAP_STYLE_PLAIN);
    lap_out_char(page->out, '\n');
}

void lap_page_label(const struct lap_report_page *page, const char *label)
{
    lap_page_style(page, LAP_STYLE_FAINT);
    lap_page_say(page, "  %-8s", label);
    lap_page_style(page, LAP_STYLE_PLAIN);
}

struct lap_word lap_page_age(const struct lap_report_page *page, int64_t time_ns)
{
    uint64_t age = lap_report_age(page->report, time_ns);
    struct lap_word word;

    snprintf(word.text, sizeof word.text, "%s%.30s", age ? "-" : "", lap_duration(age).text);
    return word;
}

/* A span's two events have one name. */
static const char *which_end(const struct lap_event_class *class)
{
    return class->kind == LAP_EVENT_BEGIN ? "the beginning of "
           : class->kind == LAP_EVENT_END ? "the end of "
                                          : "";
}

static void write_delay(const struct lap_report_page *page)
{
    const struct lap_report *report = page->report;
    const struct lap_report_delay *delay = &report->delay;

    if (delay->found) {
        const struct lap_event_class *after = delay->span.pause_after;
        const struct lap_event_class *before = delay->span.pause_before;

        lap_page_heading(page, "The late span");
        lap_page_say(page, "  %s", delay->span.begin.event.class->name);
        lap_page_fields(page, &delay->span.begin.event);
        lap_page_line(page, " began at %s and %s %s", lap_page_age(page, delay->begin_ns).text,
                      delay->open ? "was still open after" : "took",
                      lap_duration(lap_elapsed(delay->begin_ns, delay->end_ns)).text);
        if (delay->span.pause_ns)
            lap_page_line(page, "  Its longest pause was %s, between %s%s and %s%s",
                          lap_duration(delay->span.pause_ns).text, which_end(after), after->name,
                          which_end(before), before->name);
        /* If the thread has done nothing since, they are its last events, which come next. */
        if (lap_report_culprit(report)->last_ns > delay->end_ns)
            lap_page_events(page, &delay->events, SIZE_MAX, false);
    } else if (lap_cause_is(report->cause, "slow")) {
        lap_page_heading(page, "The late span");
        lap_page_line(page,
                      "  Its beginning is no longer in the ring; LASTLAP_RING makes it larger");
    }
    if (delay->has_split) {
        lap_page_heading(page, "Where the time went");
        lap_sched_write_text(page->out, &delay->split, "  ");
    }
}

static void write_memories(const struct lap_report_page *page,
                           const struct lap_report_thread *thread, bool blamed)
{
    size_t shown = 0, left = 0;

    LAP_VEC_FOR (memory, &thread->memories) {
        if (!blamed && !memory->reference->size && !memory->reference->head_size)
            continue;
        if (!blamed && shown == lap_page_limit(page, BYSTANDER_MEMORIES)) {
            left++;
            continue;
        }
        if (shown || !blamed)
            lap_out_char(page->out, '\n');
        lap_page_memory(page, memory,
                        !blamed ? BYSTANDER_BYTES
                        : shown ? OLDER_BYTES
                                : NEWEST_BYTES,
                        0);
        shown++;
    }
    if (left)
        lap_page_line(page, "  (%zu older reference%s: --full shows them)", left, lap_plural(left));
}

/* Several registers often point into one buffer, which is then shown once. */
static bool is_same_buffer(const struct lap_report_pointer *a, const struct lap_report_pointer *b)
{
    return (a->cover.length ? a->cover.start : a->cover.address) ==
           (b->cover.length ? b->cover.start : b->cover.address);
}

static void write_pointers(const struct lap_report_page *page)
{
    const struct lap_report *report = page->report;

    LAP_VEC_FOR (pointer, &report->pointers) {
        const struct lap_report_pointer *first = report->pointers.items;

        while (!is_same_buffer(first, pointer))
            first++;
        if (first != pointer)
            continue;
        lap_page_heading(page, "Events about the memory at 0x%" PRIx64, pointer->cover.address);
        LAP_VEC_FOR (other, &report->pointers) {
            if (!is_same_buffer(other, pointer))
                continue;
            lap_out_string(page->out, "  ");
            lap_page_pointer(page, other);
        }
        lap_page_events(page, &pointer->events, SIZE_MAX, true);
        if (pointer->events.total > lap_recent_count(&pointer->events))
            lap_page_line(page, "  (`lastlap follow 0x%" PRIx64 " PATH` shows all %" PRIu64 ")",
                          pointer->cover.address, pointer->events.total);
        if (!pointer->memory.reference)
            continue;
        lap_out_char(page->out, '\n');
        lap_page_memory(page, &pointer->memory, BYSTANDER_BYTES, pointer->cover.address);
    }
}

static void write_blamed(const struct lap_report_page *page, const struct lap_report_thread *thread)
{
    lap_page_heading(page, "Last events of thread %d, oldest first", thread->tid);
    lap_page_events(page, &thread->events, SIZE_MAX, false);
    if (!thread->events.total)
        lap_page_line(page, "  It recorded none");
    if (thread->calls.count) {
        lap_page_heading(page, "Its last calls, from hardware trace");
        lap_page_calls(page, thread);
    }
    lap_page_heading(page,
                     lap_cause_is(thread->cause, "slow") ? "Its stack at the dump" : "Its stack");
    lap_page_stack(page, &thread->stack);
    if (thread->memories.count) {
        lap_page_heading(page, "Memory that those events referenced, newest first");
        write_memories(page, thread, true);
    }
    if (thread->state && thread->state->known && lap_cause_is(thread->cause, "signal")) {
        lap_page_heading(page, "Its registers");
        lap_page_registers(page, thread->state);
    }
}

/* `stacks` holds the threads whose stacks were shown, by a hash of their frames. */
static void write_bystander(const struct lap_report_page *page,
                            const struct lap_report_thread *thread, struct lap_map *stacks)
{
    uint64_t key = thread->stack.end;

    LAP_VEC_FOR (frame, &thread->stack.frames)
        key = lap_hash(&frame->address, sizeof frame->address, key + frame->repeats);

    const struct lap_report_thread *twin = lap_map_get(stacks, key);
    bool ended = !thread->state && page->report->process && page->report->process->threads.count &&
                 !lap_cause_is(page->report->cause, "killed");
    lap_out_char(page->out, '\n');
    lap_page_style(page, LAP_STYLE_STRONG);
    lap_page_say(page, "Thread ");
    lap_page_thread_name(page, thread->tid, thread->comm);
    lap_page_style(page, LAP_STYLE_PLAIN);
    lap_page_line(page, "%s", ended ? ", which had ended" : "");
    if (twin)
        lap_page_line(page, "  (the same stack as thread %d)", twin->tid);
    else if (thread->state && !lap_cause_is(page->report->cause, "killed"))
        lap_page_stack(page, &thread->stack);
    if (!twin && thread->stack.frames.count && !page->report->options.full)
        lap_map_put(stacks, key, (void *)thread);
    lap_page_open_spans(page, thread);
    lap_page_events(page, &thread->events, SIZE_MAX, false);
    if (thread->calls.count) {
        lap_page_line(page, "  Its last calls, from hardware trace:");
        lap_page_calls(page, thread);
    }
    write_memories(page, thread, false);
}

/* Returns how many threads it showed. */
static size_t write_threads(const struct lap_report_page *page)
{
    LAP_SCOPED(lap_map_free) struct lap_map stacks = {0};
    const struct lap_report *report = page->report;
    size_t shown = 0, stackless = 0;

    for (; shown < report->threads.count; shown++) {
        const struct lap_report_thread *thread = report->threads.items[shown];

        if (!thread->cause && !thread->state &&
            stackless++ == lap_page_limit(page, STACKLESS_THREADS))
            break;
        if (thread->cause)
            write_blamed(page, thread);
        else
            write_bystander(page, thread, &stacks);
        if (thread->cause &&
            (shown + 1 == report->threads.count || !report->threads.items[shown + 1]->cause))
            write_pointers(page);
    }
    if (shown < report->threads.count)
        lap_page_heading(page, "%zu more threads, whose last events are older: --full shows them",
                         report->threads.count - shown);
    return shown;
}

static void write_notes(const struct lap_report_page *page)
{
    const struct lap_recent *notes = &page->report->notes;

    if (!notes->total)
        return;
    lap_page_heading(page, "Notes");
    if (notes->total > lap_page_limit(page, NOTES))
        lap_page_line(page, "  (%" PRIu64 " older: --full shows them)", notes->total - NOTES);
    lap_page_events(page, notes, lap_page_limit(page, NOTES), true);
}

static void write_history(const struct lap_report_page *page, size_t count)
{
    const struct lap_report *report = page->report;

    lap_page_heading(page, "History: how much time each thread's ring covers");
    lap_page_line(page, "  %10s %10s %10s %10s  %s", "events", "covers", "from", "to", "thread");
    for (size_t i = 0; i < count; i++) {
        const struct lap_report_thread *thread = report->threads.items[i];

        lap_page_say(page, "  %10" PRIu64, thread->ring_events);
        if (thread->ring_events)
            lap_page_say(page, " %10s %10s %10s  ", lap_duration(lap_report_covers(thread)).text,
                         lap_page_age(page, thread->first_ns).text,
                         lap_page_age(page, thread->last_ns).text);
        else
            lap_page_say(page, "%35s", "");
        lap_page_thread_name(page, thread->tid, thread->comm);
        lap_out_char(page->out, '\n');
    }
}

static void write_damage(const struct lap_report_page *page, const struct lap_damage_log *log)
{
    for (size_t i = 0; i < LAP_MIN(log->count, LAP_COUNT(log->first)); i++) {
        lap_page_say(page, "  damage in %s", log->first[i].path);
        if (log->first[i].offset != LAP_NO_OFFSET)
            lap_page_say(page, " at offset %" PRIu64, log->first[i].offset);
        lap_page_line(page, ": %s", log->first[i].message);
    }
    if (log->count > LAP_COUNT(log->first))
        lap_page_line(page, "  damage in %" PRIu64 " more places",
                      log->count - LAP_COUNT(log->first));
}

static void write_losses(const struct lap_report_page *page)
{
    const struct lap_report *report = page->report;
    const struct lap_damage_log *damage = report->options.damage;
    const char *separator = "  References: ";

    lap_page_heading(page, "Losses");
    LAP_VEC_FOR (loss, &report->losses) {
        if (loss->count)
            lap_page_say(page, "  %" PRIu64 " %s", loss->count, loss->what);
        else
            lap_page_say(page, "  an unknown number of %s", loss->what);
        if (loss->tid != LAP_UNKNOWN)
            lap_page_say(page, " of thread %d", loss->tid);
        lap_page_line(page, "%s%s", *loss->reason ? ": " : "", loss->reason);
    }
    if (damage)
        write_damage(page, damage);
    if (!report->losses.count && !(damage && damage->count))
        lap_page_line(page, "  No events were lost");
    for (size_t state = 0; state < LAP_COUNT(report->references); state++) {
        if (!report->references[state])
            continue;
        lap_page_say(page, "%s%" PRIu64 " %s", separator, report->references[state],
                     lap_reference_state_name((enum lap_reference_state)state));
        separator = ", ";
    }
    if (*separator == ',')
        lap_out_char(page->out, '\n');
}

static void write_symbols(const struct lap_report_page *page)
{
    bool any = false;

    LAP_VEC_FOR (entry, &page->report->modules) {
        const struct lap_module *module = entry->module;

        if (!entry->on_stack || (entry->debug_path && module->build_id_size))
            continue;
        if (!any)
            lap_page_heading(page, "Symbols: --debug-dir or --sysroot can supply what is missing");
        any = true;
        lap_page_line(page, "  %s: %s", module->path, lap_report_module_state(entry));
        lap_out_string(page->out, module->build_id_size ? "    build-id " : "    no build-id");
        lap_out_hex(page->out, module->build_id, module->build_id_size);
        lap_out_char(page->out, '\n');
    }
}

static void write_origin(const struct lap_report_page *page)
{
    const struct lap_report *report = page->report;

    lap_page_heading(page, "This report");
    lap_page_label(page, "of");
    lap_page_line(page, "%s", report->other_dumps ? report->trace->path : report->options.path);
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

int lap_report_write_text(struct lap_out *out, const struct lap_report *report,
                          struct lap_error *err)
{
    struct lap_print_options options = {report->options.symbols, report->options.full};
    LAP_AUTO(lap_printer_close) struct lap_printer *printer = NULL;
    LAP_AUTO_FREE char *folder = getcwd(NULL, 0);
    int status = lap_printer_open(&options, &printer, err);

    if (status < 0)
        return status;

    struct lap_report_page page = {out, report, printer, folder};
    lap_page_summary(&page, lap_report_culprit(report));
    write_delay(&page);

    size_t shown = write_threads(&page);
    write_notes(&page);
    write_history(&page, shown);
    write_losses(&page);
    write_symbols(&page);
    write_origin(&page);
    return 0;
}
