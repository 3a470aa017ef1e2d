/* What blocked threads wait for, and the cycle of a deadlock. */
#include "analysis/deadlock.h"
#include "views/report/page.h"

enum {
    BRIEF_THREADS = 4,
    BRIEF_FRAMES = 3,
};

/* The variable at the lock's address, such as "accounts+0x28"; else NULL. */
static const char *name_lock(const struct lap_report *report, uint64_t lock, struct lap_pool *pool)
{
    const struct lap_module *module = lap_process_module_at(report->process, lock, LAP_AT_DUMP);
    struct lap_binary *binary =
        module ? lap_resolve_module(report->options.symbols, report->process, module) : NULL;
    uint64_t start;
    const char *name = binary ? lap_binary_symbol(binary, lock - module->bias, &start) : NULL;

    if (name && start != lock - module->bias)
        return lap_pool_format(pool, "%s+0x%" PRIx64, name, lock - module->bias - start);
    return name;
}

/* 0 unless --record locks saw the wait begin. */
static uint64_t waited_ns(const struct lap_report_part *part,
                          const struct lap_report_thread *thread)
{
    const struct lap_lock_wait *recorded = lap_part_thread(part, thread);

    return recorded->lock && recorded->lock == lap_wait_of(thread)->lock
               ? lap_report_age(part->report, recorded->since_ns)
               : 0;
}

static void write_wait(const struct lap_report_page *page, const struct lap_report_part *part,
                       const struct lap_report_thread *thread)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    const struct lap_thread_wait *wait = lap_wait_of(thread);
    const struct lap_report_thread *owner = lap_report_thread(page->report, wait->owner);
    const char *name = name_lock(page->report, wait->lock, &pool);
    uint64_t waited = waited_ns(part, thread);

    lap_page_say(page, waited ? "has waited %s " : "waits %s",
                 waited ? lap_duration(waited).text : "");
    if (!wait->lock) {
        lap_page_line(page, "for thread %d to end", wait->owner);
        return;
    }
    if (strcmp(wait->kind, "mutex") == 0)
        lap_page_say(page, "for mutex ");
    else
        lap_page_say(page, "to %s rwlock ", wait->kind);
    if (name)
        lap_page_say(page, "%s (0x%" PRIx64 ")", name, wait->lock);
    else
        lap_page_say(page, "0x%" PRIx64, wait->lock);
    if (wait->owner <= 0)
        lap_page_line(page, ", which readers hold");
    else if (owner == thread)
        lap_page_line(page, ", which it holds itself");
    else
        lap_page_line(page, ", held by thread %d%s", wait->owner,
                      owner && owner->state ? "" : ", which has ended or is of another process");
}

static void write_frames(const struct lap_report_page *page, const struct lap_stack *stack)
{
    const struct lap_frame *first = lap_stack_culprit(stack);
    size_t shown = 0;

    if (!page->form->brief) {
        lap_page_stack(page, stack);
        return;
    }
    LAP_VEC_FOR (frame, &stack->frames) {
        if (frame < first || (frame->runtime && !first->runtime) || shown == BRIEF_FRAMES)
            continue;
        lap_page_say(page, "      %s ", shown++ ? "from" : "in  ");
        lap_page_frame(page, frame);
        lap_out_char(page->out, '\n');
    }
}

static void write_cycle(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_deadlock *found = part->state;
    size_t count = found->cycle.count;
    size_t shown = LAP_MIN(count, lap_page_limit(page, BRIEF_THREADS, SIZE_MAX));

    if (!count)
        return;
    if (count == 1)
        lap_page_heading(page, "Deadlock: a thread waits for itself");
    else
        lap_page_heading(page, "Deadlock: %zu threads wait for each other", count);
    for (size_t i = 0; i < shown; i++) {
        const struct lap_report_thread *thread = found->cycle.items[i];

        lap_page_say(page, "  thread ");
        lap_page_thread_name(page, thread->tid, thread->comm);
        lap_out_char(page->out, ' ');
        write_wait(page, part, thread);
        write_frames(page, &thread->stack);
    }
    if (shown < count)
        lap_page_line(page, "  (%zu more: --full shows them)", count - shown);
    if (found->other_cycles)
        lap_page_line(page, "  Other threads form %zu more such cycle%s", found->other_cycles,
                      lap_plural(found->other_cycles));
}

static void write_thread(const struct lap_report_page *page, const struct lap_report_part *part,
                         const struct lap_report_thread *thread)
{
    const struct lap_deadlock *found = part->state;

    if (!lap_wait_of(thread) || (page->form->brief && found->cycle.count))
        return;
    lap_page_thread_heading(page, thread, "What it is blocked on");
    lap_page_say(page, "  It ");
    write_wait(page, part, thread);
}

static void write_wait_json(const struct lap_report_page *page, const struct lap_report_part *part,
                            const struct lap_report_thread *thread)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    const struct lap_thread_wait *wait = lap_wait_of(thread);

    lap_json_string(page->json, "kind", wait->kind);
    if (lap_json_known(page->json, "lock", wait->lock))
        lap_json_address(page->json, "lock", wait->lock);
    lap_json_string(page->json, "lock_name", name_lock(page->report, wait->lock, &pool));
    lap_json_positive(page->json, "owner", wait->owner);
    lap_json_positive(page->json, "waited_ns", (int64_t)waited_ns(part, thread));
}

static void write_thread_json(const struct lap_report_page *page,
                              const struct lap_report_part *part,
                              const struct lap_report_thread *thread)
{
    if (!lap_json_known(page->json, "wait", lap_wait_of(thread) != NULL))
        return;
    lap_json_open(page->json, "wait", '{');
    write_wait_json(page, part, thread);
    lap_json_close(page->json, '}');
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_deadlock *found = part->state;

    if (!lap_json_known(page->json, "deadlock", found->cycle.count))
        return;
    lap_json_open(page->json, "deadlock", '[');
    LAP_VEC_FOR (thread, &found->cycle) {
        lap_json_open(page->json, NULL, '{');
        lap_json_int(page->json, "tid", (*thread)->tid);
        write_wait_json(page, part, *thread);
        lap_json_stack(page->json, &(*thread)->stack);
        lap_json_close(page->json, '}');
    }
    lap_json_close(page->json, ']');
}

const struct lap_report_section lap_deadlock_section = {
    &lap_deadlock_analysis,      .brief = write_cycle, .text = write_cycle,
    .thread_text = write_thread, .json = write_json,   .thread_json = write_thread_json,
};
