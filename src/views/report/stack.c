/* Frames, stacks and registers. */
#include "views/report/page.h"

enum {
    INNER_FRAMES = 64,
    OUTER_FRAMES = 16,
};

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
    bool shorten = !page->report->options.full && count > INNER_FRAMES + OUTER_FRAMES;
    enum lap_frame_trust trust = LAP_FRAME_EXACT;

    for (size_t i = 0; i < count; i++) {
        if (shorten && i == INNER_FRAMES) {
            size_t next = count - OUTER_FRAMES;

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

void lap_json_frame(struct lap_json *json, const char *key, const struct lap_frame *frame)
{
    static const char *const trusts[] = {
        [LAP_FRAME_EXACT] = "exact",
        [LAP_FRAME_POINTER] = "frame_pointer",
        [LAP_FRAME_SCANNED] = "scanned",
    };

    lap_json_open(json, key, '{');
    lap_json_uint(json, "number", frame->number);
    lap_json_address(json, "address", frame->address);
    lap_json_string(json, "function", frame->location.function);
    lap_json_string(json, "file", frame->location.file);
    lap_json_positive(json, "line", frame->location.line);
    lap_json_bool(json, "inlined", frame->location.inlined);
    lap_json_bool(json, "tail_call", frame->tail_call);
    lap_json_string(json, "module", frame->module ? frame->module->path : NULL);
    if (lap_json_known(json, "offset", frame->module != NULL))
        lap_json_address(json, "offset", frame->address - frame->module->bias);
    lap_json_string(json, "trust", trusts[frame->trust]);
    lap_json_bool(json, "signal", frame->signal);
    if (frame->cycle) {
        lap_json_uint(json, "cycle", frame->cycle);
        lap_json_uint(json, "repeats", frame->repeats);
    }
    lap_json_close(json, '}');
}

void lap_json_stack(struct lap_json *json, const struct lap_stack *stack)
{
    static const char *const endings[] = {
        [LAP_STACK_COMPLETE] = "complete", [LAP_STACK_NO_REGISTERS] = "no_registers",
        [LAP_STACK_CUT] = "cut",           [LAP_STACK_NO_INFORMATION] = "no_information",
        [LAP_STACK_CORRUPT] = "corrupt",   [LAP_STACK_TOO_DEEP] = "too_deep",
    };

    lap_json_open(json, "stack", '[');
    LAP_VEC_FOR (frame, &stack->frames)
        lap_json_frame(json, NULL, frame);
    lap_json_close(json, ']');
    lap_json_string(json, "stack_end", endings[stack->end]);
}

void lap_json_registers(const struct lap_report_page *page, const struct lap_thread *thread)
{
    uint64_t value;

    lap_json_open(page->json, "registers", '{');
    for (unsigned i = 0; thread && i < LAP_MAX_REGISTERS; i++)
        if (lap_thread_register(thread, i, &value))
            lap_json_address(page->json,
                             lap_arch_info(page->report->process->arch)->registers[i].name, value);
    lap_json_close(page->json, '}');
}
