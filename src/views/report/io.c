/* The last input and the last lines of the logs; or without any events, how to get some. */
#include "analysis/io.h"
#include "views/report/page.h"

enum {
    BRIEF_TEXT = 256,
    LONG_TEXT = 1024,
    TEXT_ROW = 80,
    BYTES_PER_CHARACTER = 8, /* Binary data gets less room than text. */
    BRIEF_LINES = 4,
};

static bool is_text(const struct lap_last_input *input)
{
    struct lap_reference data = {
        .bytes = input->bytes.items, .size = input->bytes.count, .textual = true};

    return lap_reference_text(&data, &(size_t){0});
}

/* Rows end after a line of the text if they can, and never inside a character. */
static size_t row_of(const uint8_t *text, size_t size)
{
    const uint8_t *end = size > TEXT_ROW ? memrchr(text, '\n', TEXT_ROW) : NULL;
    size_t row = end ? (size_t)(end + 1 - text) : LAP_MIN(size, TEXT_ROW);

    while (row < size && (text[row] & 0xc0) == 0x80)
        row++;
    return row;
}

static void write_data(const struct lap_report_page *page, const struct lap_last_input *input)
{
    bool as_text = is_text(input);
    size_t limit =
        lap_page_limit(page, BRIEF_TEXT, LONG_TEXT) / (as_text ? 1 : BYTES_PER_CHARACTER);
    size_t shown = LAP_MIN(input->bytes.count, limit);

    for (size_t at = 0, row; at < shown; at += row) {
        const uint8_t *bytes = input->bytes.items + at;

        row = as_text ? row_of(bytes, shown - at) : LAP_MIN(shown - at, TEXT_ROW / 2);
        lap_page_label(page, "");
        lap_page_style(page, LAP_STYLE_STRONG);
        if (as_text)
            lap_out_quoted(page->out, (const char *)bytes, row);
        else
            lap_out_hex(page->out, bytes, row);
        lap_page_style(page, LAP_STYLE_PLAIN);
        lap_page_line(page, "%s", at + row == shown && shown < input->length ? "..." : "");
    }
}

static void write_input(const struct lap_report_page *page, const char *label,
                        const struct lap_last_input *input)
{
    const struct lap_report_thread *culprit = lap_report_culprit(page->report);

    lap_page_label(page, label);
    lap_page_say(page, "%" PRIu64 " %sbyte%s from fd %d", input->length,
                 input->is_decrypted ? "decrypted " : "", lap_plural(input->length), input->fd);
    if (*input->file)
        lap_page_say(page, " (%s)", input->file);
    lap_page_say(page, " at %s", lap_page_age(page, input->time_ns).text);
    if (!culprit || culprit->tid != input->tid)
        lap_page_say(page, ", read by thread %d", input->tid);
    lap_out_char(page->out, '\n');
    write_data(page, input);
}

static void write_clue(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_io_summary *io = part->state;

    if (io->input)
        write_input(page, "input", io->input);
    if (io->request)
        write_input(page, "socket", io->request);
}

/* NULL if the report has events. */
static const char *hint(const struct lap_report *report)
{
    if (!report->process || report->notes.total)
        return NULL;
    LAP_VEC_FOR (thread, &report->threads)
        if ((*thread)->ring_events)
            return NULL;
    return "no events were recorded; `lastlap run --record all` records any program's input, "
           "heap and locks";
}

static void write_hint(const struct lap_report_page *page, const struct lap_report_part *part)
{
    (void)part;
    if (hint(page->report)) {
        lap_page_label(page, "hint");
        lap_page_line(page, "%s", hint(page->report));
    }
}

static void write_lines(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_io_summary *io = part->state;
    size_t count = lap_last_line_count(io);
    size_t first = count - LAP_MIN(count, lap_page_limit(page, BRIEF_LINES, count)), logged = 0;

    if (!count)
        return;
    for (size_t i = first; i < count; i++)
        logged += lap_last_line_at(io, i)->is_syslog;

    bool mixed = logged && logged < count - first;
    lap_page_heading(page, "Last lines of %s",
                     mixed    ? "standard error and syslog"
                     : logged ? "syslog"
                              : "standard error");
    for (size_t i = first; i < count; i++) {
        const struct lap_last_line *line = lap_last_line_at(io, i);

        lap_page_age_column(page, line->time_ns, false);
        lap_page_line(page, " %s%s", mixed && line->is_syslog ? "(syslog) " : "", line->text);
    }
}

static void write_input_json(struct lap_json *json, const char *key,
                             const struct lap_last_input *input)
{
    if (!lap_json_known(json, key, input && input->reads))
        return;
    lap_json_open(json, key, '{');
    lap_json_int(json, "tid", input->tid);
    lap_json_int(json, "time_ns", input->time_ns);
    lap_json_int(json, "fd", input->fd);
    lap_json_string(json, "file", input->file);
    lap_json_uint(json, "length", input->length);
    lap_json_uint(json, "reads", input->reads);
    lap_json_bool(json, "decrypted", input->is_decrypted);
    lap_json_hex(json, "bytes", input->bytes.items, input->bytes.count);
    if (lap_json_known(json, "text", is_text(input)))
        lap_out_json(lap_json_key(json, "text"), (const char *)input->bytes.items,
                     input->bytes.count);
    lap_json_close(json, '}');
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_io_summary *io = part->state;
    struct lap_json *json = page->json;

    lap_json_string(json, "hint", hint(page->report));
    write_input_json(json, "last_input", io->input);
    write_input_json(json, "last_socket_input", &io->last_request);
    lap_json_open(json, "last_lines", '[');
    for (size_t i = 0; i < lap_last_line_count(io); i++) {
        const struct lap_last_line *line = lap_last_line_at(io, i);

        lap_json_open(json, NULL, '{');
        lap_json_string(json, "source", line->is_syslog ? "syslog" : "stderr");
        lap_json_int(json, "tid", line->tid);
        lap_json_int(json, "time_ns", line->time_ns);
        lap_json_string(json, "text", line->text);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
}

const struct lap_report_section lap_io_section = {
    &lap_io_analysis,     .clue = write_clue,  .note = write_hint,
    .brief = write_lines, .text = write_lines, .json = write_json,
};
