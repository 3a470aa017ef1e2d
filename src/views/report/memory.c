/* Referenced memory: what is known of it, its C value and its bytes. */
#include "views/print/value.h"
#include "views/report/page.h"

enum {
    ROW = 16,
    INDENT = 4,
    BRIEF_VALUE_LINES = 10,
};

struct hex_dump {
    const uint8_t *bytes;
    size_t size;
    const uint8_t *other; /* Bytes that differ from these are highlighted. */
    size_t other_size;
    size_t mark; /* The offset of a byte to point at, or SIZE_MAX. */
};

static void write_row(const struct lap_report_page *page, const struct hex_dump *dump, size_t start)
{
    size_t end = LAP_MIN(start + ROW, dump->size);

    lap_page_say(page, "%*s%04zx ", INDENT, "", start);
    for (size_t i = start; i < start + ROW; i++) {
        bool differs = i < end && i < dump->other_size && dump->other[i] != dump->bytes[i];

        lap_out_string(page->out, i % ROW == ROW / 2 ? "  " : " ");
        if (differs)
            lap_page_style(page, LAP_STYLE_ALARM);
        if (i < end)
            lap_out_hex(page->out, dump->bytes + i, 1);
        else
            lap_out_string(page->out, "  ");
        if (differs)
            lap_page_style(page, LAP_STYLE_PLAIN);
    }
    lap_out_string(page->out, "  |");
    for (size_t i = start; i < end; i++)
        lap_out_char(page->out,
                     dump->bytes[i] >= ' ' && dump->bytes[i] <= '~' ? dump->bytes[i] : '.');
    lap_out_string(page->out, "|\n");
    if (dump->mark >= start && dump->mark < end)
        lap_page_line(page, "%*s^^",
                      INDENT + 6 + 3 * (int)(dump->mark - start) + (dump->mark % ROW >= ROW / 2),
                      "");
}

/* As hexdump does, a star stands for rows that equal the one before. */
static void write_rows(const struct lap_report_page *page, const struct hex_dump *dump,
                       size_t start, size_t end)
{
    bool starred = false;

    for (size_t at = start; at < end; at += ROW) {
        bool same = at > start && at + ROW < end && dump->mark / ROW != at / ROW &&
                    memcmp(dump->bytes + at, dump->bytes + at - ROW, ROW) == 0;

        if (!same)
            write_row(page, dump, at);
        else if (!starred)
            lap_page_line(page, "%*s*", INDENT, "");
        starred = same;
    }
}

static void write_hex(const struct lap_report_page *page, const struct hex_dump *dump, size_t limit)
{
    size_t shown = LAP_MIN(dump->size, limit), left = dump->size - shown;

    write_rows(page, dump, 0, shown);
    if (dump->mark >= shown && dump->mark < dump->size) {
        size_t row = dump->mark / ROW * ROW;
        size_t start = LAP_MAX(row, shown + ROW) - ROW, end = LAP_MIN(row + 2 * ROW, dump->size);

        if (start > shown)
            lap_page_line(page, "%*s...", INDENT, "");
        write_rows(page, dump, start, end);
        left -= end - start;
    }
    if (left)
        lap_page_line(page, "%*s(%zu more byte%s: --full shows them)", INDENT, "", left,
                      lap_plural(left));
}

static void write_title(const struct lap_report_page *page, const struct lap_referenced *memory)
{
    static const char *const meanings[] = {
        [LAP_STATE_INTACT] = "these are the bytes that the event saw",
        [LAP_STATE_HEAD_INTACT] = "its first bytes are still the ones that the event saw",
        [LAP_STATE_CHANGED] = "it was written to after the event",
        [LAP_STATE_UNVERIFIED] = "as at the dump; it may have changed since the event",
        [LAP_STATE_RECYCLED] = "the buffer was used again after the event",
        [LAP_STATE_UNREADABLE] = "not all of it could be read",
        [LAP_STATE_OMITTED] = "it was left out of the dump",
        [LAP_STATE_GONE] = "the process was dead when the dump was made",
    };
    const struct lap_reference *reference = memory->reference;

    lap_page_line(page, "  %s of %s at %s: %" PRIu64 " byte%s at 0x%" PRIx64, memory->field,
                  memory->event->class->name, lap_page_age(page, memory->event->time_ns).text,
                  reference->length, lap_plural(reference->length), reference->address);
    lap_page_say(page, "%*s%s", INDENT, "", lap_reference_state_name(reference->state));
    if (reference->reason)
        lap_page_say(page, " (%s)", reference->reason);
    lap_page_line(page, ": %s",
                  reference->state < LAP_COUNT(meanings) ? meanings[reference->state] : "unknown");
}

static void write_start_of_value(const struct lap_report_page *page,
                                 const struct lap_referenced *memory)
{
    LAP_SCOPED(lap_out_close) struct lap_out text = {0};
    size_t size = 0;

    if (lap_out_open(&text, -1, NULL) < 0)
        return;
    lap_typed_write(&text, memory->reference, &memory->typed, INDENT);
    for (int lines = 0; size < text.used && lines < BRIEF_VALUE_LINES; size++)
        lines += text.data[size] == '\n';
    lap_out_bytes(page->out, text.data, size);
    if (size < text.used)
        lap_page_line(page, "%*s(--full shows the rest)", INDENT, "");
}

void lap_page_memory(const struct lap_report_page *page, const struct lap_referenced *memory,
                     size_t limit, uint64_t mark)
{
    const struct lap_reference *reference = memory->reference;
    size_t offset = mark ? mark - reference->address : SIZE_MAX;
    struct hex_dump head = {reference->head, reference->head_size, .mark = offset};
    struct hex_dump now = {reference->bytes, reference->size, head.bytes, head.size, offset};
    bool head_differs =
        head.size && (head.size > now.size || memcmp(head.bytes, now.bytes, head.size) != 0);

    write_title(page, memory);
    if (page->report->options.full)
        limit = SIZE_MAX;
    if (head_differs) {
        lap_page_line(page, "%*sIts first bytes at the event:", INDENT, "");
        write_hex(page, &head, limit);
        if (now.size)
            lap_page_line(page, "%*sAt the dump:", INDENT, "");
    }
    if (page->form->brief && memory->typed.value && !mark) {
        write_start_of_value(page, memory);
        return;
    }
    lap_typed_write(page->out, reference, &memory->typed, INDENT);
    write_hex(page, &now, limit);
}

void lap_json_memory(struct lap_json *json, const char *key, const struct lap_referenced *memory)
{
    const struct lap_reference *reference = memory->reference;

    lap_json_open(json, key, '{');
    lap_json_string(json, "event", memory->event->class->name);
    lap_json_int(json, "time_ns", memory->event->time_ns);
    lap_json_string(json, "field", memory->field);
    lap_json_address(json, "address", reference->address);
    lap_json_uint(json, "length", reference->length);
    lap_json_string(json, "state", lap_reference_state_name(reference->state));
    lap_json_string(json, "reason", reference->reason);
    lap_json_hex(json, "bytes", reference->bytes, reference->size);
    lap_json_hex(json, "head", reference->head, reference->head_size);
    lap_json_string(json, "type", reference->type);
    if (memory->typed.value) {
        struct lap_value named = *memory->typed.value;

        named.name = "value";
        bool cut = lap_json_value(json, &named);
        lap_json_bool(json, "value_cut", cut);
    } else if (reference->type) {
        lap_json_known(json, "value", false);
        lap_json_string(json, "value_missing", memory->typed.missing);
    }
    lap_json_close(json, '}');
}
