/* Lists of events. */
#include "views/report/page.h"

enum {
    BRIEF_EVENTS = 6,
    WIDEST_NAME = 32,
    INLINE_BYTES = 8, /* Longer references show their bytes in a hex dump, and not in the line. */
    INLINE_TEXT = 48,
    MAX_FIELDS = 16,
};

/* A burst event has the time of the one before it, so its own is only roughly known. */
void lap_page_age_column(const struct lap_report_page *page, int64_t time_ns, bool roughly)
{
    struct lap_word age = lap_page_age(page, time_ns);

    lap_page_style(page, LAP_STYLE_FAINT);
    lap_page_say(page, "%*s%s ", 11 - (int)strlen(age.text), roughly ? "~" : "", age.text);
    lap_page_style(page, LAP_STYLE_PLAIN);
}

static const char *span_mark(const struct lap_event *event)
{
    enum lap_event_kind kind = event->class->kind;

    return kind == LAP_EVENT_BEGIN ? " begin" : kind == LAP_EVENT_END ? " end" : "";
}

static size_t name_width(const struct lap_event *event)
{
    return strlen(event->class->name) + strlen(span_mark(event));
}

static void write_gap(const struct lap_report_page *page, const struct lap_event *before,
                      const struct lap_event *event)
{
    bool known = before && event->class->kind != LAP_EVENT_BURST;
    struct lap_word gap = lap_duration(known ? lap_elapsed(before->time_ns, event->time_ns) : 0);

    lap_page_style(page, LAP_STYLE_FAINT);
    lap_page_say(page, "%*s%s  ", 9 - (known ? (int)strlen(gap.text) : 0), known ? "+" : "",
                 known ? gap.text : "");
    lap_page_style(page, LAP_STYLE_PLAIN);
}

void lap_page_fields(const struct lap_report_page *page, const struct lap_event *event)
{
    struct lap_reference references[MAX_FIELDS];
    struct lap_field fields[MAX_FIELDS];
    struct lap_event brief = *event;

    if (!page->report->options.full && event->fields.count <= MAX_FIELDS) {
        for (size_t i = 0; i < event->fields.count; i++) {
            fields[i] = event->fields.items[i];
            if (fields[i].class->type != LAP_TYPE_REFERENCE || fields[i].reference->string ||
                fields[i].reference->length <= INLINE_BYTES || event->class->kind == LAP_EVENT_NOTE)
                continue;
            references[i] = *fields[i].reference;

            size_t shown = references[i].textual ? INLINE_TEXT : 0;
            references[i].size = LAP_MIN(references[i].size, shown);
            references[i].head_size = LAP_MIN(references[i].head_size, shown);
            fields[i].reference = &references[i];
        }
        brief.fields.items = fields;
    }
    lap_print_text_fields(page->printer, page->out, &brief);
}

void lap_page_events(const struct lap_report_page *page, const struct lap_recent *events,
                     size_t limit, bool mixed)
{
    size_t count = lap_recent_count(events), first = count - LAP_MIN(count, limit);
    size_t width = 0, comm_width = 0;

    for (size_t i = first; i < count; i++) {
        const struct lap_event *event = lap_recent_at(events, i);

        width = LAP_MAX(width, LAP_MIN(name_width(event), WIDEST_NAME));
        comm_width = LAP_MAX(comm_width, event->comm ? strlen(event->comm) : 0);
    }
    for (size_t i = first; i < count; i++) {
        const struct lap_event *event = lap_recent_at(events, i);

        lap_page_age_column(page, event->time_ns, event->class->kind == LAP_EVENT_BURST);
        if (!mixed)
            write_gap(page, i ? lap_recent_at(events, i - 1) : NULL, event);
        else
            lap_page_say(page, " %d %-*s  ", event->tid, (int)comm_width,
                         event->comm ? event->comm : "");
        lap_page_say(page, "%s%s", event->class->name, span_mark(event));
        if (event->fields.count || event->extra.count)
            lap_page_say(page, "%*s", (int)(width - LAP_MIN(width, name_width(event))) + 1, "");
        lap_page_fields(page, event);
        lap_out_char(page->out, '\n');
    }
}

size_t lap_page_event_limit(const struct lap_report_page *page)
{
    return lap_page_limit(page, page->form->events ? page->form->events : BRIEF_EVENTS, SIZE_MAX);
}

void lap_json_event(const struct lap_report_page *page, const char *key,
                    const struct lap_event *event)
{
    lap_print_json(page->printer, lap_json_key(page->json, key), event);
}

void lap_json_events(const struct lap_report_page *page, const char *key,
                     const struct lap_recent *events)
{
    lap_json_open(page->json, key, '[');
    for (size_t i = 0; i < lap_recent_count(events); i++)
        lap_json_event(page, NULL, lap_recent_at(events, i));
    lap_json_close(page->json, ']');
}
