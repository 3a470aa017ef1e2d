/* What the record lacks: losses that were counted, and damage. */
#include "analysis/losses.h"
#include "analysis/pointers.h"
#include "views/report/page.h"

#define BRIEF_LOSSES 3

static bool is_incomplete(const struct lap_report_part *part)
{
    const struct lap_damage_log *damage = part->report->options.damage;

    return ((const struct lap_loss_sums *)part->state)->sums.count || (damage && damage->count);
}

static const uint64_t *reference_counts(const struct lap_report *report)
{
    return ((const struct lap_pointers *)lap_report_part(report, &lap_pointers_analysis)->state)
        ->references;
}

static void write_note(const struct lap_report_page *page, const struct lap_report_part *part)
{
    if (is_incomplete(part)) {
        lap_page_label(page, "note");
        lap_page_line(page, "the record is incomplete; see Losses, below");
    }
}

static void write_damage(const struct lap_report_page *page, const struct lap_damage_log *log)
{
    size_t shown = LAP_MIN(log->count, page->form->brief ? BRIEF_LOSSES : LAP_COUNT(log->first));

    for (size_t i = 0; i < shown; i++) {
        lap_page_say(page, "  damage in %s", log->first[i].path);
        if (log->first[i].offset != LAP_NO_OFFSET)
            lap_page_say(page, " at offset %" PRIu64, log->first[i].offset);
        lap_page_line(page, ": %s", log->first[i].message);
    }
    if (log->count > shown)
        lap_page_line(page, "  damage in %" PRIu64 " more places", log->count - shown);
}

static void write_losses(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_loss_sums *losses = part->state;
    size_t shown = LAP_MIN(losses->sums.count, lap_page_limit(page, BRIEF_LOSSES, SIZE_MAX));

    if (!is_incomplete(part))
        return;
    lap_page_heading(page, "Losses");
    for (size_t i = 0; i < shown; i++) {
        const struct lap_loss *loss = &losses->sums.items[i];

        if (loss->count)
            lap_page_say(page, "  %" PRIu64 " %s", loss->count, loss->what);
        else
            lap_page_say(page, "  an unknown number of %s", loss->what);
        if (loss->tid != LAP_UNKNOWN)
            lap_page_say(page, " of thread %d", loss->tid);
        lap_page_line(page, "%s%s", *loss->reason ? ": " : "", loss->reason);
    }
    if (shown < losses->sums.count)
        lap_page_line(page, "  (%zu more: --full shows them)", losses->sums.count - shown);
    if (page->report->options.damage)
        write_damage(page, page->report->options.damage);
}

static void write_text(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const uint64_t *references = reference_counts(page->report);
    const char *separator = "  References: ";

    write_losses(page, part);
    if (!is_incomplete(part)) {
        lap_page_heading(page, "Losses");
        lap_page_line(page, "  No events were lost");
    }
    for (size_t state = 0; state <= LAP_STATE_GONE; state++) {
        if (!references[state])
            continue;
        lap_page_say(page, "%s%" PRIu64 " %s", separator, references[state],
                     lap_reference_state_name((enum lap_reference_state)state));
        separator = ", ";
    }
    if (*separator == ',')
        lap_out_char(page->out, '\n');
}

static void write_damage_json(struct lap_json *json, const struct lap_damage_log *log)
{
    lap_json_uint(json, "damage_count", log ? log->count : 0);
    lap_json_open(json, "damage", '[');
    for (size_t i = 0; log && i < LAP_MIN(log->count, LAP_COUNT(log->first)); i++) {
        lap_json_open(json, NULL, '{');
        lap_json_string(json, "path", log->first[i].path);
        if (lap_json_known(json, "offset", log->first[i].offset != LAP_NO_OFFSET))
            lap_json_uint(json, "offset", log->first[i].offset);
        lap_json_string(json, "message", log->first[i].message);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_loss_sums *losses = part->state;
    struct lap_json *json = page->json;

    lap_json_open(json, "losses", '[');
    LAP_VEC_FOR (loss, &losses->sums) {
        lap_json_open(json, NULL, '{');
        lap_json_positive(json, "tid", loss->tid);
        lap_json_string(json, "what", loss->what);
        if (lap_json_known(json, "count", loss->count))
            lap_json_uint(json, "count", loss->count);
        lap_json_string(json, "reason", loss->reason);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
    lap_json_open(json, "references", '{');
    for (size_t state = 0; state <= LAP_STATE_GONE; state++)
        lap_json_uint(json, lap_reference_state_name((enum lap_reference_state)state),
                      reference_counts(page->report)[state]);
    lap_json_close(json, '}');
    write_damage_json(json, page->report->options.damage);
}

const struct lap_report_section lap_losses_section = {
    &lap_losses_analysis, .note = write_note, .brief = write_losses,
    .text = write_text,   .json = write_json,
};
