/* The process's modules, and which of them lack symbols here. */
#include "analysis/modules.h"
#include "views/report/page.h"

/* NULL if the files were not looked for. */
static const char *state_of(const struct lap_module_files *entry)
{
    if (!entry->on_stack)
        return NULL;
    if (entry->binary && !entry->module->build_id_size)
        return "trusted, as it has not changed since it was loaded";
    if (entry->binary)
        return entry->debug_path ? "found" : "found without debug information";
    if (!entry->replaced)
        return "not found";
    return entry->module->build_id_size ? "the file is now another build, and was not used"
                                        : "the file may have changed since, and was not used";
}

/* Whether the program's code at the cause is in this module, and has no debug information. */
static bool hides_cause(const struct lap_report *report, const struct lap_module_files *entry)
{
    return report->where && report->where->module == entry->module && !report->where->runtime &&
           (!entry->debug_path || entry->debug_problem);
}

static void write_note(const struct lap_report_page *page, const struct lap_report_part *part)
{
    LAP_VEC_FOR (entry, (const lap_module_files_list *)part->state) {
        if (!hides_cause(page->report, entry))
            continue;
        lap_page_label(page, "note");
        lap_page_line(page, "%s %s debug information here; see Symbols, below",
                      lap_module_name(entry->module), entry->debug_path ? "lacks some" : "has no");
    }
}

static void write_text(const struct lap_report_page *page, const struct lap_report_part *part)
{
    bool any = false;

    LAP_VEC_FOR (entry, (const lap_module_files_list *)part->state) {
        const struct lap_module *module = entry->module;

        if (!entry->on_stack ||
            (entry->debug_path && !entry->debug_problem && module->build_id_size) ||
            (page->form->brief && !hides_cause(page->report, entry)))
            continue;
        if (!any)
            lap_page_heading(page, "Symbols: --debug-dir or --sysroot can supply what is missing");
        any = true;
        lap_page_line(page, "  %s: %s", module->path, state_of(entry));
        if (entry->debug_problem)
            lap_page_line(page, "    %s", entry->debug_problem);
        lap_out_string(page->out, module->build_id_size ? "    build-id " : "    no build-id");
        lap_out_hex(page->out, module->build_id, module->build_id_size);
        lap_out_char(page->out, '\n');
    }
}

static void write_module(struct lap_json *json, const struct lap_module_files *entry)
{
    const struct lap_module *module = entry->module;

    lap_json_open(json, NULL, '{');
    lap_json_string(json, "path", module->path);
    lap_json_address(json, "start", module->start);
    lap_json_address(json, "end", module->end);
    lap_json_bool(json, "mapped", module->mapped);
    if (lap_json_known(json, "build_id", module->build_id_size))
        lap_json_hex(json, "build_id", module->build_id, module->build_id_size);
    lap_json_string(json, "symbols", state_of(entry));
    lap_json_string(json, "binary", entry->binary ? lap_binary_path(entry->binary) : NULL);
    lap_json_string(json, "debug_file", entry->debug_path);
    lap_json_string(json, "debug_problem", entry->debug_problem);
    lap_json_close(json, '}');
}

static void write_json(const struct lap_report_page *page, const struct lap_report_part *part)
{
    lap_json_open(page->json, "modules", '[');
    LAP_VEC_FOR (entry, (const lap_module_files_list *)part->state)
        write_module(page->json, entry);
    lap_json_close(page->json, ']');
}

const struct lap_report_section lap_modules_section = {
    &lap_modules_analysis, .note = write_note, .brief = write_text,
    .text = write_text,    .json = write_json,
};
