/* Each thread's last events, stack and memory; the notes; and how far back the rings reach. */
#include "views/report/page.h"

/* Without --full. */
enum {
    NEWEST_BYTES = 2048, /* A whole Ethernet frame. */
    OLDER_BYTES = 256,
    BYSTANDER_BYTES = 128,
    BYSTANDER_MEMORIES = 4,
    STACKLESS_THREADS = 32,
    NOTES = 20,
};

/* The time between the first and the last event in a thread's ring. */
static uint64_t covered_ns(const struct lap_report_thread *thread)
{
    return thread->ring_events ? lap_elapsed(thread->first_ns, thread->last_ns) : 0;
}

static void write_memories(const struct lap_report_page *page,
                           const struct lap_report_thread *thread, bool blamed)
{
    size_t shown = 0, left = 0;

    LAP_VEC_FOR (memory, &thread->memories) {
        if (!blamed && !memory->reference->size && !memory->reference->head_size)
            continue;
        if (!blamed && shown == lap_page_limit(page, 0, BYSTANDER_MEMORIES)) {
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

static void write_blamed(const struct lap_report_page *page, const struct lap_report_thread *thread)
{
    lap_page_heading(page, "Last events of thread %d, oldest first", thread->tid);
    lap_page_events(page, &thread->events, SIZE_MAX, false);
    if (!thread->events.total)
        lap_page_line(page, "  It recorded none");
    LAP_PAGE_THREAD_SECTIONS(page, thread_text, thread);
    lap_page_heading(page, lap_cause_is(thread->cause, LAP_CAUSE_SLOW) ? "Its stack at the dump"
                                                                       : "Its stack");
    lap_page_stack(page, &thread->stack);
    if (thread->memories.count) {
        lap_page_heading(page, "Memory that those events referenced, newest first");
        write_memories(page, thread, true);
    }
    if (thread->state && thread->state->known && lap_cause_is(thread->cause, LAP_CAUSE_SIGNAL)) {
        lap_page_heading(page, "Its registers");
        lap_page_registers(page, thread->state);
    }
}

/* `stacks` holds the threads whose stacks were shown, by a hash of their frames. */
static void write_bystander(const struct lap_report_page *page,
                            const struct lap_report_thread *thread, struct lap_map *stacks)
{
    uint64_t key = lap_stack_key(&thread->stack);
    const struct lap_report_thread *twin = lap_map_get(stacks, key);
    bool ended = !thread->state && page->report->process && page->report->process->threads.count &&
                 !lap_cause_is(page->report->cause, LAP_CAUSE_KILLED);
    lap_out_char(page->out, '\n');
    lap_page_style(page, LAP_STYLE_STRONG);
    lap_page_say(page, "Thread ");
    lap_page_thread_name(page, thread->tid, thread->comm);
    lap_page_style(page, LAP_STYLE_PLAIN);
    lap_page_line(page, "%s", ended ? ", which had ended" : "");
    if (twin)
        lap_page_line(page, "  (the same stack as thread %d)", twin->tid);
    else if (thread->state && !lap_cause_is(page->report->cause, LAP_CAUSE_KILLED))
        lap_page_stack(page, &thread->stack);
    if (!twin && thread->stack.frames.count && !page->report->options.full)
        lap_map_put(stacks, key, (void *)thread);
    lap_page_open_spans(page, thread);
    lap_page_events(page, &thread->events, SIZE_MAX, false);
    LAP_PAGE_THREAD_SECTIONS(page, thread_text, thread);
    write_memories(page, thread, false);
}

static void write_blamed_threads(const struct lap_report_page *page,
                                 const struct lap_report_part *part)
{
    (void)part;
    LAP_VEC_FOR (thread, &page->report->threads)
        if ((*thread)->cause)
            write_blamed(page, *thread);
}

/* Threads without a stack come last, and there may be any number of them. */
static size_t count_shown(const struct lap_report_page *page)
{
    size_t shown = 0, stackless = 0;

    LAP_VEC_FOR (thread, &page->report->threads) {
        stackless += !(*thread)->cause && !(*thread)->state;
        shown += stackless <= lap_page_limit(page, 0, STACKLESS_THREADS);
    }
    return shown;
}

static void write_bystanders(const struct lap_report_page *page, const struct lap_report_part *part)
{
    LAP_SCOPED(lap_map_free) struct lap_map stacks = {0};
    const struct lap_report *report = page->report;
    size_t shown = count_shown(page);

    (void)part;
    for (size_t i = 0; i < shown; i++)
        if (!report->threads.items[i]->cause)
            write_bystander(page, report->threads.items[i], &stacks);
    if (shown < report->threads.count)
        lap_page_heading(page, "%zu more threads, whose last events are older: --full shows them",
                         report->threads.count - shown);
}

static void write_notes(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_recent *notes = &page->report->notes;
    size_t limit = lap_page_limit(page, 0, NOTES);

    (void)part;
    if (!notes->total)
        return;
    lap_page_heading(page, "Notes");
    if (notes->total > limit)
        lap_page_line(page, "  (%" PRIu64 " older: --full shows them)", notes->total - limit);
    lap_page_events(page, notes, limit, true);
}

static void write_history(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_report *report = page->report;
    size_t count = count_shown(page);

    (void)part;
    lap_page_heading(page, "History: how much time each thread's ring covers");
    lap_page_line(page, "  %10s %10s %10s %10s  %s", "events", "covers", "from", "to", "thread");
    for (size_t i = 0; i < count; i++) {
        const struct lap_report_thread *thread = report->threads.items[i];

        lap_page_say(page, "  %10" PRIu64, thread->ring_events);
        if (thread->ring_events)
            lap_page_say(page, " %10s %10s %10s  ", lap_duration(covered_ns(thread)).text,
                         lap_page_age(page, thread->first_ns).text,
                         lap_page_age(page, thread->last_ns).text);
        else
            lap_page_say(page, "%35s", "");
        lap_page_thread_name(page, thread->tid, thread->comm);
        lap_out_char(page->out, '\n');
    }
}

static void write_history_json(struct lap_json *json, const struct lap_report_thread *thread)
{
    lap_json_open(json, "history", '{');
    lap_json_uint(json, "events", thread->ring_events);
    lap_json_uint(json, "covers_ns", covered_ns(thread));
    if (lap_json_known(json, "first_ns", thread->ring_events))
        lap_json_int(json, "first_ns", thread->first_ns);
    if (lap_json_known(json, "last_ns", thread->ring_events))
        lap_json_int(json, "last_ns", thread->last_ns);
    lap_json_close(json, '}');
}

static void write_thread_json(const struct lap_report_page *page,
                              const struct lap_report_thread *thread)
{
    struct lap_json *json = page->json;

    lap_json_open(json, NULL, '{');
    lap_json_id(json, "tid", thread->tid);
    lap_json_string(json, "comm", thread->comm);
    lap_json_bool(json, "alive", thread->state != NULL);
    lap_json_bool(json, "blamed", thread->cause != NULL);
    lap_json_stack(json, &thread->stack);
    lap_json_registers(page, thread->state);
    write_history_json(json, thread);
    lap_json_events(page, "events", &thread->events);
    lap_json_open(json, "memory", '[');
    LAP_VEC_FOR (memory, &thread->memories)
        lap_json_memory(json, NULL, memory);
    lap_json_close(json, ']');
    LAP_PAGE_THREAD_SECTIONS(page, thread_json, thread);
    lap_json_close(json, '}');
}

static void write_threads_json(const struct lap_report_page *page,
                               const struct lap_report_part *part)
{
    (void)part;
    lap_json_open(page->json, "threads", '[');
    LAP_VEC_FOR (thread, &page->report->threads)
        write_thread_json(page, *thread);
    lap_json_close(page->json, ']');
}

static void write_notes_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    (void)part;
    lap_json_events(page, "notes", &page->report->notes);
}

const struct lap_report_section lap_blamed_section = {.text = write_blamed_threads,
                                                      .json = write_threads_json};
const struct lap_report_section lap_bystanders_section = {.text = write_bystanders};
const struct lap_report_section lap_notes_section = {.text = write_notes, .json = write_notes_json};
const struct lap_report_section lap_history_section = {.text = write_history};
