/* The buffers that the fault address and the registers point into. */
#include "analysis/pointers.h"
#include "analysis/packet.h"
#include "views/report/page.h"

#include <stdio.h>

enum {
    BRIEF_EVENTS = 4,
    BRIEF_BYTES = 32,
    BRIEF_HEADERS = 64, /* Of a packet: Ethernet, IP, and TCP or UDP. */
    BYTES = 128,
};

static void write_pointer(const struct lap_report_page *page, const struct lap_pointer *pointer)
{
    const struct lap_cover *cover = &pointer->cover;
    const struct lap_event *newest =
        lap_recent_at(&pointer->events, lap_recent_count(&pointer->events) - 1);
    uint64_t offset = cover->address - cover->start;

    lap_page_say(page, "%s", pointer->name ? pointer->name : "the fault address");
    if (pointer->thread != lap_report_culprit(page->report))
        lap_page_say(page, " of thread %d", pointer->thread->tid);
    if (pointer->pointee == LAP_POINTS_TO_MBUF)
        lap_page_say(page, " is the mbuf of this packet");
    else if (pointer->pointee == LAP_POINTS_INTO_MBUF && offset < cover->length)
        lap_page_say(page, " points %" PRIu64 " byte%s into the mbuf of this packet", offset,
                     lap_plural(offset));
    else if (pointer->pointee == LAP_POINTS_INTO_FRAME && offset < cover->length)
        lap_page_say(page, " points to byte %" PRIu64 " of this packet", offset);
    else if (!cover->length)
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
    lap_page_say(page, ", last seen in ");
    lap_page_link(page, cover->address);
    lap_page_say(page, "%s", newest->class->name);
    lap_page_link(page, 0);
    lap_out_char(page->out, '\n');
    if (pointer->pointee) {
        const struct lap_reference *frame = pointer->memory.reference;
        char headers[LAP_PACKET_SUMMARY_SIZE];

        lap_packet_summarise(frame, headers);
        lap_page_label(page, "packet");
        lap_page_line(page, "%s, %" PRIu64 " bytes", headers, frame->length);
    }
}

/* Several registers often point into one buffer, which is then shown once. */
static bool is_same_buffer(const struct lap_pointer *a, const struct lap_pointer *b)
{
    return (a->cover.length ? a->cover.start : a->cover.address) ==
           (b->cover.length ? b->cover.start : b->cover.address);
}

static void write_clue(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_pointers *pointers = part->state;

    if (pointers->list.count) {
        lap_page_label(page, "clue");
        write_pointer(page, pointers->list.items);
    }
}

static void write_life(const struct lap_report_page *page, const struct lap_pointers *pointers,
                       const struct lap_pointer *pointer)
{
    lap_page_heading(page, "Events about the memory at 0x%" PRIx64, pointer->cover.address);
    LAP_VEC_FOR (other, &pointers->list) {
        if (page->form->brief || !is_same_buffer(other, pointer))
            continue;
        lap_out_string(page->out, "  ");
        write_pointer(page, other);
    }
    lap_page_events(page, &pointer->events, lap_page_limit(page, BRIEF_EVENTS, SIZE_MAX), true);
    if (!page->form->brief && pointer->events.total > lap_recent_count(&pointer->events))
        lap_page_line(page, "  (`lastlap follow 0x%" PRIx64 " PATH` shows all %" PRIu64 ")",
                      pointer->cover.address, pointer->events.total);
    if (!pointer->memory.reference || (page->form->brief && !pointer->memory.reference->size))
        return;
    lap_out_char(page->out, '\n');
    lap_page_memory(page, &pointer->memory,
                    lap_page_limit(page, pointer->pointee ? BRIEF_HEADERS : BRIEF_BYTES, BYTES),
                    pointer->pointee == LAP_POINTS_TO_MBUF ? 0 : pointer->cover.address);
}

/* A register may point into a buffer by chance, but the fault address is the heart of the matter,
 * and so is the packet in hand.
 */
static void write_brief(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_pointers *pointers = part->state;

    if (pointers->list.count && (!pointers->list.items->name || pointers->list.items->pointee))
        write_life(page, pointers, pointers->list.items);
}

static void write_text(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_pointers *pointers = part->state;

    LAP_VEC_FOR (pointer, &pointers->list) {
        const struct lap_pointer *first = pointers->list.items;

        while (!is_same_buffer(first, pointer))
            first++;
        if (first == pointer)
            write_life(page, pointers, pointer);
    }
}

static void write_more(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_pointers *pointers = part->state;
    struct lap_word words;

    if (!pointers->list.count)
        return;
    snprintf(words.text, sizeof words.text, "follow 0x%" PRIx64,
             pointers->list.items->cover.address);
    lap_page_command(page, words.text, "that buffer's whole life");
}

static void write_pointer_json(const struct lap_report_page *page,
                               const struct lap_pointer *pointer)
{
    const struct lap_cover *cover = &pointer->cover;
    struct lap_json *json = page->json;

    lap_json_open(json, NULL, '{');
    lap_json_string(json, "source", pointer->name ? pointer->name : "fault_address");
    lap_json_int(json, "tid", pointer->thread->tid);
    lap_json_address(json, "address", cover->address);
    if (lap_json_known(json, "buffer", cover->length)) {
        lap_json_open(json, "buffer", '{');
        lap_json_address(json, "address", cover->start);
        lap_json_uint(json, "length", cover->length);
        lap_json_uint(json, "offset", cover->address - cover->start);
        lap_json_close(json, '}');
    }
    if (lap_json_known(json, "packet", pointer->pointee)) {
        char headers[LAP_PACKET_SUMMARY_SIZE];

        lap_packet_summarise(pointer->memory.reference, headers);
        lap_json_open(json, "packet", '{');
        lap_json_bool(json, "is_mbuf", pointer->pointee == LAP_POINTS_TO_MBUF);
        lap_json_string(json, "headers", headers);
        lap_json_close(json, '}');
    }
    lap_json_uint(json, "event_count", pointer->events.total);
    lap_json_events(page, "events", &pointer->events);
    if (lap_json_known(json, "memory", pointer->memory.reference != NULL))
        lap_json_memory(json, "memory", &pointer->memory);
    lap_json_close(json, '}');
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_pointers *pointers = part->state;

    lap_json_open(page->json, "pointers", '[');
    LAP_VEC_FOR (pointer, &pointers->list)
        write_pointer_json(page, pointer);
    lap_json_close(page->json, ']');
}

const struct lap_report_section lap_pointers_section = {
    &lap_pointers_analysis, .clue = write_clue, .brief = write_brief,
    .text = write_text,     .more = write_more, .json = write_json,
};
