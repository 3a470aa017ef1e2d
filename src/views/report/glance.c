/* The threads in the brief form: one thread's last events and memory, and a line for each other. */
#include "analysis/pointers.h"
#include "views/report/page.h"

enum {
    NEWEST_BYTES = 128,
    OLDER_BYTES = 32,
    THREADS = 6,
    FUNCTIONS = 4,
};

static const struct lap_report_thread *find_lead(const struct lap_report *report)
{
    const struct lap_report_thread *lead = lap_report_culprit(report);

    /* A thread that only asked for a snapshot may have done nothing else. */
    if (lead && (lead->ring_events || lead->cause->kind != LAP_CAUSE_SNAPSHOT))
        return lead;
    LAP_VEC_FOR (thread, &report->threads)
        if (!lead || (*thread)->last_ns > lead->last_ns)
            lead = *thread;
    return lead;
}

/* The newest reference, and the start of the newest that another kind of event made. */
static void write_last_memory(const struct lap_report_page *page,
                              const struct lap_report_thread *thread)
{
    const struct lap_referenced *newest = NULL;

    /* The packet in hand has a section of its own, and the burst's last one is innocent. */
    if (lap_report_has_packet_clue(page->report))
        return;
    LAP_VEC_FOR (memory, &thread->memories) {
        /* Recorded input has a section of its own, and so has the buffer at the fault address. */
        if ((!memory->reference->size && !memory->reference->head_size) ||
            memory->event->class->recorded || lap_report_is_at_fault(page->report, memory) ||
            (newest && newest->event->class == memory->event->class &&
             newest->field == memory->field))
            continue;
        if (!newest)
            lap_page_heading(page, "The last memory that it referenced");
        lap_page_memory(page, memory, newest ? OLDER_BYTES : NEWEST_BYTES, 0);
        if (newest)
            return;
        newest = memory;
    }
}

static void write_lead(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_report_thread *thread = find_lead(page->report);

    (void)part;
    /* A late span's section has its events, and what came after them is beside the point. */
    if (!thread || lap_cause_is(page->report->cause, LAP_CAUSE_SLOW))
        return;
    if (thread->events.total) {
        lap_page_heading(page, "Last events of thread %d, oldest first", thread->tid);
        lap_page_events(page, &thread->events, lap_page_event_limit(page), false);
    }
    LAP_PAGE_THREAD_SECTIONS(page, thread_text, thread);
    write_last_memory(page, thread);
}

/* The call into the runtime that it is in, and then the program's innermost functions. */
static void write_functions(const struct lap_report_page *page, const struct lap_stack *stack)
{
    const struct lap_frame *first = lap_stack_culprit(stack);
    const struct lap_frame *end = stack->frames.items + stack->frames.count;
    size_t shown = 0;

    first -= first > stack->frames.items && first[-1].location.function && !stack->in_recorder;
    for (const struct lap_frame *frame = first; frame < end && shown < FUNCTIONS; frame++) {
        if (frame > first && frame->runtime && !lap_stack_culprit(stack)->runtime)
            continue;
        lap_page_say(page, "%s", shown++ ? " < " : "  in ");
        if (frame->location.function)
            lap_page_say(page, "%s", frame->location.function);
        else if (frame->module)
            lap_page_say(page, "%s+0x%" PRIx64, lap_module_name(frame->module),
                         frame->address - frame->module->bias);
        else
            lap_page_say(page, "0x%" PRIx64, frame->address);
    }
}

static void write_thread_line(const struct lap_report_page *page,
                              const struct lap_report_thread *thread, size_t twins)
{
    size_t count = lap_recent_count(&thread->events);
    const struct lap_event *last = count ? lap_recent_at(&thread->events, count - 1) : NULL;

    lap_page_say(page, "  ");
    lap_page_thread_name(page, thread->tid, thread->comm);
    if (twins)
        lap_page_say(page, " and %zu more", twins);
    if (thread->stack.frames.count)
        write_functions(page, &thread->stack);
    if (last && !twins)
        lap_page_say(page, "  last event %s at %s", last->class->name,
                     lap_page_age(page, last->time_ns).text);
    lap_out_char(page->out, '\n');
}

/* A line for each different stack, and for each thread that has none. */
static void write_thread_lines(const struct lap_report_page *page,
                               const struct lap_report_part *part)
{
    LAP_SCOPED(lap_map_free) struct lap_map counts = {0};
    const struct lap_report_thread *culprit = lap_report_culprit(page->report);
    size_t lines = 0, left = page->report->threads.count - (culprit != NULL);

    (void)part;
    if (!left)
        return;
    lap_page_heading(page, culprit ? "Other threads" : "Threads");
    LAP_VEC_FOR (thread, &page->report->threads) {
        uint64_t key = lap_stack_key(&(*thread)->stack);

        if (*thread != culprit)
            lap_map_put(&counts, key, (void *)((uintptr_t)lap_map_get(&counts, key) + 1));
    }
    LAP_VEC_FOR (thread, &page->report->threads) {
        if (*thread == culprit || lines == THREADS)
            continue;

        size_t count = (*thread)->stack.frames.count
                           ? (uintptr_t)lap_map_remove(&counts, lap_stack_key(&(*thread)->stack))
                           : 1;
        if (count)
            write_thread_line(page, *thread, count - 1);
        lines += count > 0;
        left -= count;
    }
    if (left)
        lap_page_line(page, "  (%zu more: --full shows them)", left);
}

const struct lap_report_section lap_lead_section = {.brief = write_lead};
const struct lap_report_section lap_thread_lines_section = {.brief = write_thread_lines};
