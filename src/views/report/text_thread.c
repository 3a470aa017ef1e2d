/* A thread's stack, registers and events, as text. */
#include "views/report/text.h"

#include "base/macros.h"

#include <inttypes.h>

enum {
    BRIEF_INNER_FRAMES = 64,
    BRIEF_OUTER_FRAMES = 16,
    WIDEST_NAME = 32,
    INLINE_BYTES = 8, /* Longer references show their bytes in a hex dump, and not in the line. */
    MAX_FIELDS = 16,
};

void lap_page_thread_name(const struct lap_report_page *page, int32_t tid, const char *comm)
{
    if (tid == LAP_UNKNOWN)
        lap_page_say(page, "(unknown)");
    else if (comm && *comm)
        lap_page_say(page, "%d \"%s\"", tid, comm);
    else
        lap_page_say(page, "%d", tid);
}

static const char *short_path(const struct lap_report_page *page, const char *path)
{
    size_t length = page->folder ? strlen(page->folder) : 0;

    return length && strncmp(path, page->folder, length) == 0 && path[length] == '/'
               ? path + length + 1
               : path;
}

void lap_page_frame(const struct lap_report_page *page, const struct lap_frame *frame)
{
    const struct lap_location *at = &frame->location;

    if (frame->signal) {
        lap_page_say(page, "<signal handler called>");
        return;
    }
    if (!frame->module) {
        lap_page_say(page, "0x%" PRIx64 ", which is in no module", frame->address);
        return;
    }
    lap_page_say(page, "%s", at->function ? at->function : "??");
    if (at->file)
        lap_page_say(page, " at %s", short_path(page, at->file));
    if (at->file && at->line)
        lap_page_say(page, ":%u", at->line);
    if (!at->file || !at->function)
        lap_page_say(page, " in %s+0x%" PRIx64, lap_module_name(frame->module),
                     frame->address - frame->module->bias);
}

static void write_stack_line(const struct lap_report_page *page, const struct lap_frame *frame)
{
    lap_page_style(page, frame->runtime ? LAP_STYLE_FAINT : LAP_STYLE_PLAIN);
    lap_page_say(page, "  #%-3zu ", frame->number);
    lap_page_frame(page, frame);
    lap_page_style(page, LAP_STYLE_PLAIN);
    lap_page_line(page, "%s",
                  frame->location.inlined ? " (inlined)"
                  : frame->tail_call      ? " (tail call)"
                                          : "");
    if (frame->cycle == 1)
        lap_page_line(page, "       ... this frame repeats %zu more times", frame->repeats);
    else if (frame->cycle)
        lap_page_line(page, "       ... these %zu frames repeat %zu more times", frame->cycle,
                      frame->repeats);
}

void lap_page_stack(const struct lap_report_page *page, const struct lap_stack *stack)
{
    static const char *const doubts[] = {
        [LAP_FRAME_POINTER] = "by frame pointers from here on: a caller may be missing",
        [LAP_FRAME_SCANNED] =
            "by searching the stack from here on: a frame may be missing or stale",
    };
    static const char *const endings[] = {
        [LAP_STACK_NO_REGISTERS] = "no stack: its registers were not captured",
        [LAP_STACK_CUT] = "cut: the rest of the stack was not captured",
        [LAP_STACK_NO_INFORMATION] = "cut: there is no unwind information for the last frame",
        [LAP_STACK_CORRUPT] =
            "cut: the last frame leads to no caller: a corrupt stack, or generated code",
        [LAP_STACK_TOO_DEEP] = "cut: the stack is too deep",
    };
    size_t count = stack->frames.count;
    bool brief = !page->report->options.full && count > BRIEF_INNER_FRAMES + BRIEF_OUTER_FRAMES;
    enum lap_frame_trust trust = LAP_FRAME_EXACT;

    for (size_t i = 0; i < count; i++) {
        if (brief && i == BRIEF_INNER_FRAMES) {
            size_t next = count - BRIEF_OUTER_FRAMES;

            lap_page_line(page, "       ... %zu frames (--full shows them)",
                          stack->frames.items[next].number - stack->frames.items[i].number);
            i = next;
        }
        if (stack->frames.items[i].trust != trust) {
            trust = stack->frames.items[i].trust;
            lap_page_line(page, "       (%s)", doubts[trust]);
        }
        write_stack_line(page, &stack->frames.items[i]);
    }
    if (stack->end != LAP_STACK_COMPLETE)
        lap_page_line(page, "       (%s)", endings[stack->end]);
}

void lap_page_registers(const struct lap_report_page *page, const struct lap_thread *thread)
{
    const struct lap_arch_info *arch = lap_arch_info(page->report->process->arch);
    unsigned shown = 0;
    uint64_t value;

    for (unsigned i = 0; i < arch->register_count; i++) {
        if (!lap_thread_register(thread, i, &value))
            continue;
        lap_page_say(page, "  %6s 0x%016" PRIx64, arch->registers[i].name, value);
        if (++shown % 3 == 0)
            lap_out_char(page->out, '\n');
    }
    if (shown % 3)
        lap_out_char(page->out, '\n');
}

/* A burst event has the time of the one before it, so its own is only roughly known. */
static void write_age(const struct lap_report_page *page, int64_t time_ns, bool roughly)
{
    struct lap_word age = lap_page_age(page, time_ns);

    lap_page_style(page, LAP_STYLE_FAINT);
    lap_page_say(page, "%*s%s ", 11 - (int)strlen(age.text), roughly ? "~" : "", age.text);
    lap_page_style(page, LAP_STYLE_PLAIN);
}

void lap_page_calls(const struct lap_report_page *page, const struct lap_report_thread *thread)
{
    int64_t outermost = INT64_MAX;

    LAP_VEC_FOR (call, &thread->calls)
        outermost = LAP_MIN(outermost, call->depth);
    LAP_VEC_FOR (call, &thread->calls) {
        write_age(page, call->time_ns, false);
        lap_page_line(page, " %*s%s%s", 2 * (int)LAP_MIN(call->depth - outermost, LAP_REPORT_CALLS),
                      "", call->function, call->returned ? "" : " (no return seen)");
    }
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
            references[i].size = references[i].head_size = 0;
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

        write_age(page, event->time_ns, event->class->kind == LAP_EVENT_BURST);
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
