/* What the failing threads had in hand: their last words, errno, arguments and local variables. */
#include "analysis/variables.h"
#include "views/print/value.h"
#include "views/report/page.h"

enum {
    INDENT = 7,
    BRIEF_WIDTH = 70,
    BRIEF_TEXT = 32,
    MESSAGE_LINES = 4,
};

static const char *const gap_words[] = {
    [LAP_VARIABLE_OPTIMISED_OUT] = "optimised out",
    [LAP_VARIABLE_NOT_CAPTURED] = "not captured",
};

static void write_message(const struct lap_report_page *page)
{
    const char *rest = page->report->message;
    size_t shown = 0;

    while (*(rest += strspn(rest, "\r\n"))) {
        size_t length = strcspn(rest, "\r\n");

        lap_page_label(page, shown ? "" : "said");
        if (shown++ == lap_page_limit(page, MESSAGE_LINES, SIZE_MAX)) {
            lap_page_line(page, "(--full shows the rest)");
            return;
        }
        lap_out_text(page->out, rest, length);
        lap_out_char(page->out, '\n');
        rest += length;
    }
}

static bool is_short(const struct lap_value *value)
{
    return value && value->kind != LAP_VALUE_UNKNOWN && value->kind < LAP_VALUE_BYTES;
}

/* A pointer to text is shown as the text. */
static void write_briefly(struct lap_out *out, const struct lap_variable_value *variable)
{
    const struct lap_value *target = variable->target;
    struct lap_value value = target && target->kind == LAP_VALUE_TEXT ? *target : *variable->value;

    if (value.kind == LAP_VALUE_TEXT && value.size > BRIEF_TEXT) {
        value.size = BRIEF_TEXT;
        value.cut = true;
    }
    lap_out_text_string(out, variable->name);
    lap_out_string(out, " = ");
    lap_value_write(out, &value, 0);
}

/* One line, with the simple variables of the frame that the report points at. */
static void write_line(const struct lap_report_page *page, const struct lap_frame_variables *frame)
{
    LAP_SCOPED(lap_out_close) struct lap_out line = {0};

    if (lap_out_open(&line, -1, NULL) < 0)
        return;
    for (size_t i = 0; i < frame->count; i++) {
        size_t before = line.used;

        if (!is_short(frame->items[i].value))
            continue;
        lap_out_string(&line, before ? ", " : "");
        write_briefly(&line, &frame->items[i]);
        if (before && line.used > BRIEF_WIDTH) {
            line.used = before;
            lap_out_string(&line, ", ...");
            break;
        }
    }
    if (!line.used || line.error)
        return;
    lap_page_label(page, "with");
    lap_out_bytes(page->out, line.data, line.used);
    lap_out_char(page->out, '\n');
}

static void write_clue(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_report_thread *culprit = lap_report_culprit(page->report);
    const struct lap_thread_variables *variables = culprit ? lap_part_thread(part, culprit) : NULL;

    if (variables && variables->count && variables->frames[0].frame == page->report->where &&
        lap_cause_is(page->report->cause, LAP_CAUSE_SIGNAL))
        write_line(page, &variables->frames[0]);
    write_message(page);
}

static void write_variable(const struct lap_report_page *page,
                           const struct lap_variable_value *variable)
{
    lap_page_say(page, "%*s%s = ", INDENT, "", variable->name);
    if (variable->value)
        lap_value_write(page->out, variable->value, INDENT);
    else
        lap_page_say(page, "<%s>", gap_words[variable->gap]);
    if (variable->target) {
        lap_out_string(page->out, " -> ");
        lap_value_write(page->out, variable->target, INDENT);
    }
    lap_out_char(page->out, '\n');
}

static void write_text(const struct lap_report_page *page, const struct lap_report_part *part)
{
    LAP_VEC_FOR (thread, &page->report->threads) {
        const struct lap_thread_variables *variables = lap_part_thread(part, *thread);
        int error = (*thread)->state ? (*thread)->state->error : 0;

        if (variables->count || error > 0)
            lap_page_heading(page, "Variables of thread %d", (*thread)->tid);
        if (error > 0)
            lap_page_line(page, "  errno = %d (%s)", error, strerror(error));
        for (size_t i = 0; i < variables->count; i++) {
            const struct lap_frame_variables *frame = &variables->frames[i];

            lap_page_say(page, "  #%-3zu ", frame->frame->number);
            lap_page_frame(page, frame->frame);
            lap_out_char(page->out, '\n');
            for (size_t n = 0; n < frame->count; n++)
                write_variable(page, &frame->items[n]);
        }
    }
}

static void write_value_json(struct lap_json *json, const char *key, const struct lap_value *value)
{
    struct lap_value named = value ? *value : (struct lap_value){0};

    named.name = key;
    lap_json_value(json, &named);
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part,
                       const struct lap_report_thread *thread)
{
    const struct lap_thread_variables *variables = lap_part_thread(part, thread);
    struct lap_json *json = page->json;

    if (lap_json_known(json, "errno", thread->state && thread->state->error >= 0))
        lap_json_int(json, "errno", thread->state->error);
    lap_json_open(json, "variables", '[');
    for (size_t i = 0; i < variables->count; i++) {
        const struct lap_frame_variables *frame = &variables->frames[i];

        for (size_t n = 0; n < frame->count; n++) {
            lap_json_open(json, NULL, '{');
            lap_json_uint(json, "frame", frame->frame->number);
            lap_json_string(json, "name", frame->items[n].name);
            lap_json_bool(json, "argument", frame->items[n].is_parameter);
            write_value_json(json, "value", frame->items[n].value);
            write_value_json(json, "target", frame->items[n].target);
            lap_json_string(json, "missing", gap_words[frame->items[n].gap]);
            lap_json_close(json, '}');
        }
    }
    lap_json_close(json, ']');
}

const struct lap_report_section lap_variables_section = {
    &lap_variables_analysis,
    .clue = write_clue,
    .text = write_text,
    .thread_json = write_json,
};
