#include "analysis/modules.h"

static void note_frame(struct lap_report_part *part, const struct lap_frame *frame)
{
    const struct lap_report *report = part->report;
    lap_module_files_list *modules = part->state;
    struct lap_module_files *files =
        &modules->items[frame->module - report->process->modules.items];

    if (files->on_stack)
        return;
    files->on_stack = true;
    files->binary = frame->binary;
    files->debug_path = frame->binary ? lap_binary_debug_path(frame->binary) : NULL;
    files->debug_problem = frame->binary ? lap_binary_debug_problem(frame->binary) : NULL;
    files->replaced =
        !frame->binary && lap_symbols_find(report->options.symbols, frame->module->path, NULL, 0);
}

static bool find_files(struct lap_report_part *part)
{
    lap_module_files_list *modules = part->state;

    if (!part->report->process)
        return true;
    LAP_VEC_FOR (module, &part->report->process->modules)
        if (!LAP_VEC_PUSH(modules, (struct lap_module_files){module}))
            return false;
    LAP_VEC_FOR (thread, &part->report->threads)
        LAP_VEC_FOR (frame, &(*thread)->stack.frames)
            if (frame->module)
                note_frame(part, frame);
    return true;
}

static void free_files(struct lap_report_part *part)
{
    LAP_VEC_FREE((lap_module_files_list *)part->state);
}

const struct lap_analysis lap_modules_analysis = {
    .size = sizeof(lap_module_files_list),
    .finish = find_files,
    .free = free_files,
};
