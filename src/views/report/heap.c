/* The block of the heap that a crash has to do with: allocated here, freed there, used here. */
#include "analysis/heap.h"
#include "views/report/page.h"

#include <stdio.h>

enum {
    BRIEF_FRAMES = 3,
    LONG_FRAMES = 16,
};

/* The frames of a call from the program's own place on: the whole stack, or just the caller. */
static const uint64_t *frames_of(const struct lap_heap_call *call, size_t *count)
{
    for (size_t i = 0; call->stack && i < call->stack->depth; i++) {
        if (call->stack->frames[i] == call->caller) {
            *count = call->stack->depth - i;
            return call->stack->frames + i;
        }
    }
    *count = 1;
    return &call->caller;
}

struct site {
    const struct lap_report_page *page;
    size_t number, limit;
    void (*write)(const struct site *site, const struct lap_frame *frame);
};

static void walk_address(struct site *site, uint64_t address, bool after_call, int64_t time_ns)
{
    const struct lap_report *report = site->page->report;
    struct lap_place place =
        lap_resolve(report->options.symbols, report->process, address - after_call, time_ns);

    for (size_t i = 0; i < LAP_MAX(place.count, 1) && site->number < site->limit; i++) {
        struct lap_frame frame = {site->number, address, place.module, place.binary};

        if (place.count)
            frame.location = place.locations[i];
        site->write(site, &frame);
        site->number++;
    }
}

static void walk_call(struct site site, const struct lap_heap_call *call)
{
    size_t count;
    const uint64_t *frames = frames_of(call, &count);

    for (size_t i = 0; i < count && site.number < site.limit; i++)
        walk_address(&site, frames[i], true, call->time_ns);
}

static void write_frame(const struct site *site, const struct lap_frame *frame)
{
    if (site->number)
        lap_page_say(site->page, "%13sfrom ", "");
    lap_page_frame(site->page, frame);
    lap_out_char(site->page->out, '\n');
}

static void write_call(const struct lap_report_page *page, const char *label,
                       const struct lap_heap_call *call)
{
    const struct lap_report_thread *thread = lap_report_thread(page->report, call->tid);

    lap_page_say(page, "  %-11s", label);
    if (!call->class) {
        lap_page_line(page, "before the oldest event in the record");
        return;
    }
    lap_page_say(page, "%s before, by thread ",
                 lap_duration(lap_report_age(page->report, call->time_ns)).text);
    lap_page_thread_name(page, call->tid, thread ? thread->comm : "");
    lap_page_say(page, ", in ");
    walk_call((struct site){page, 0, lap_page_limit(page, BRIEF_FRAMES, LONG_FRAMES), write_frame},
              call);
}

/* The instruction that read the block, if that is not the one that failed. */
static void walk_use(struct site site, const struct lap_heap_finding *found)
{
    if (found->pc)
        walk_address(&site, found->pc, false, LAP_AT_DUMP);
    else if (site.page->report->where)
        site.write(&site, site.page->report->where);
}

static const char *evidence_of(const struct lap_heap_finding *found, struct lap_pool *pool)
{
    uint64_t offset = found->address - found->block.address;

    switch (found->evidence) {
    case LAP_HEAP_FAULT_IN_BLOCK:
        return lap_pool_format(pool, "the fault address is at offset %" PRIu64 " in the block",
                               offset);
    case LAP_HEAP_READ_FROM_BLOCK:
        return lap_pool_format(
            pool, "the failing code got its pointer by reading offset %" PRIu64 " of the block%s",
            offset,
            found->diagnosis ? ""
                             : "; but some events since the free are missing, so it may have been "
                               "allocated again");
    case LAP_HEAP_ALLOCATORS_LINK:
        return lap_pool_format(pool,
                               "the bad pointer, 0x%" PRIx64
                               ", is the link that free() wrote at the start of this block",
                               found->pointer);
    case LAP_HEAP_FAILED_IN_FREE:
        return "the crash is inside the second call, and no allocation of the block lies between";
    default:
        return found->diagnosis
                   ? "no allocation of the block lies between, and the crash is in the allocator"
                   : "no allocation of the block lies between; nothing ties the crash to it";
    }
}

static void write_text(const struct lap_report_page *page, const struct lap_report_part *part)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    const struct lap_heap_finding *found = part->state;
    const struct lap_report_thread *culprit = lap_report_culprit(page->report);
    struct lap_word size = {"the"};

    if (!found->evidence)
        return;
    if (found->block.allocated.class)
        snprintf(size.text, sizeof size.text, "the %" PRIu64 "-byte", found->block.size);
    lap_page_heading(page, "%s: %s block at 0x%" PRIx64,
                     found->freed_again.class ? "Double free"
                     : found->diagnosis       ? "Use after free"
                                              : "Perhaps a use after free",
                     size.text, found->block.address);
    write_call(page, "allocated", &found->block.allocated);
    write_call(page, "freed", &found->block.freed);
    if (found->freed_again.class) {
        write_call(page, "and again", &found->freed_again);
    } else if (culprit && (found->pc || page->report->where)) {
        lap_page_say(page, "  %-11sby thread ", "used");
        lap_page_thread_name(page, culprit->tid, culprit->comm);
        lap_page_say(page, ", in ");
        walk_use((struct site){page, 0, 1, write_frame}, found);
    }

    const char *evidence = evidence_of(found, &pool);
    lap_page_line(page, "  %-11s%s", "evidence", evidence ? evidence : "");
}

static void write_more(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_heap_finding *found = part->state;
    struct lap_word words;

    snprintf(words.text, sizeof words.text, "follow 0x%" PRIx64, found->block.address);
    if (found->evidence)
        lap_page_command(page, words.text, "every event about that block");
}

static void write_frame_json(const struct site *site, const struct lap_frame *frame)
{
    lap_json_frame(site->page->json, NULL, frame);
}

static void write_call_json(const struct lap_report_page *page, const char *key,
                            const struct lap_heap_call *call)
{
    if (!lap_json_known(page->json, key, call->class != NULL))
        return;
    lap_json_open(page->json, key, '{');
    lap_json_string(page->json, "event", call->class->name);
    lap_json_int(page->json, "tid", call->tid);
    lap_json_int(page->json, "time_ns", call->time_ns);
    lap_json_open(page->json, "stack", '[');
    walk_call((struct site){page, 0, SIZE_MAX, write_frame_json}, call);
    lap_json_close(page->json, ']');
    lap_json_close(page->json, '}');
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    const struct lap_heap_finding *found = part->state;
    struct lap_json *json = page->json;

    if (!lap_json_known(json, "heap", found->evidence))
        return;
    lap_json_open(json, "heap", '{');
    lap_json_string(json, "diagnosis", found->diagnosis ? found->diagnosis->name : NULL);
    lap_json_string(json, "evidence", evidence_of(found, &pool));
    lap_json_address(json, "address", found->block.address);
    if (lap_json_known(json, "size", found->block.allocated.class != NULL))
        lap_json_uint(json, "size", found->block.size);
    write_call_json(page, "allocated", &found->block.allocated);
    write_call_json(page, "freed", &found->block.freed);
    write_call_json(page, "freed_again", &found->freed_again);
    if (lap_json_known(json, "used", !found->freed_again.class)) {
        lap_json_open(json, "used", '{');
        lap_json_int(json, "tid", page->report->cause->tid);
        lap_json_uint(json, "offset", found->address - found->block.address);
        lap_json_open(json, "stack", '[');
        walk_use((struct site){page, 0, SIZE_MAX, write_frame_json}, found);
        lap_json_close(json, ']');
        lap_json_close(json, '}');
    }
    lap_json_close(json, '}');
}

const struct lap_report_section lap_heap_section = {
    &lap_heap_analysis, .brief = write_text, .text = write_text,
    .more = write_more, .json = write_json,
};
