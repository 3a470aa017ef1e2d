/* What the program and its operator said about it: its version, its site and the like. */
#include "views/report/page.h"

enum {
    LINE_WIDTH = 88,
    BRIEF_LINES = 3,
};

static void write_note(const struct lap_report_page *page, const struct lap_report_part *part)
{
    const struct lap_process *process = page->report->process;
    size_t width = LINE_WIDTH, lines = 0, left = process->annotations.count;

    (void)part;
    LAP_VEC_FOR (annotation, &process->annotations) {
        size_t size = strlen(annotation->key) + strlen(annotation->value) + 3;
        bool wraps = width + size > LINE_WIDTH;

        if (wraps && lines == lap_page_limit(page, BRIEF_LINES, SIZE_MAX)) {
            lap_page_say(page, "  (%zu more: --full shows them)", left);
            break;
        }
        if (wraps) {
            lap_out_string(page->out, lines ? "\n" : "");
            lap_page_label(page, lines++ ? "" : "about");
        }
        lap_page_say(page, "%s%s=%s", wraps ? "" : "  ", annotation->key, annotation->value);
        width = wraps ? size : width + size;
        left--;
    }
    lap_out_string(page->out, lines ? "\n" : "");
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    (void)part;
    lap_json_annotations(page->json, "annotations", page->report->process);
}

const struct lap_report_section lap_annotations_section = {.note = write_note, .json = write_json};
