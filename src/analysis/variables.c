#include "analysis/variables.h"

enum {
    ELEMENTS = 16,
    FULL_ELEMENTS = 1024,
    MOST_VARIABLES = 256,
};

struct reading {
    struct lap_variable_target target;
    struct lap_report *report;
    struct lap_unwound unwound;
    struct lap_stopped_frame frames[LAP_FRAMES_WITH_REGISTERS];
    size_t count;
};

static size_t read_bytes(struct lap_value_memory *memory, uint64_t address, void *out, size_t size)
{
    const struct lap_report *report = LAP_CONTAINER(memory, struct reading, target.memory)->report;

    return lap_resolve_memory(report->options.symbols, report->process, address, out, size);
}

static bool read_word(struct lap_unwind_target *target, uint64_t address, uint64_t *value)
{
    return read_bytes(&LAP_CONTAINER(target, struct lap_variable_target, unwind)->memory, address,
                      value, sizeof *value) == sizeof *value;
}

/* As far as the unwinding is certain. */
static void list_frames(struct reading *self)
{
    for (size_t i = 0; i < LAP_MIN(self->unwound.frames.count, LAP_FRAMES_WITH_REGISTERS); i++) {
        const struct lap_unwound_frame *frame = &self->unwound.frames.items[i];
        uint64_t address = frame->pc - frame->after_call;
        struct lap_place place =
            lap_resolve(self->report->options.symbols, self->report->process, address, LAP_AT_DUMP);
        uint64_t bias = place.module ? place.module->bias : 0;

        if (frame->trust != LAP_FRAME_EXACT)
            return;
        self->frames[self->count++] = (struct lap_stopped_frame){
            &self->unwound.registers[i], place.binary, bias, address - bias};
        if (i)
            self->frames[i - 1].caller = &self->frames[i];
    }
}

/* __PRETTY_FUNCTION__ and __for_range are the compiler's, and lap_span_0_ is a macro's of ours. */
static bool is_hidden(const struct lap_variable *variable)
{
    const char *name = variable->name;

    if (!name || variable->is_parameter)
        return !name;
    return strncmp(name, "__", 2) == 0 ||
           (strncmp(name, "lap_", 4) == 0 && name[strlen(name) - 1] == '_');
}

static bool read_variables(struct reading *self, const struct lap_stopped_frame *frame,
                           const struct lap_scope *scope, struct lap_frame_variables *out)
{
    struct lap_report *report = self->report;
    lap_variable_list list = {0};
    bool fine = lap_scope_variables(scope, &list);
    struct lap_variable_value *values = LAP_POOL_NEW(&report->pool, struct lap_variable_value,
                                                     LAP_MIN(list.count, MOST_VARIABLES) + 1);

    out->items = values;
    for (int parameters = 1; values && parameters >= 0; parameters--)
        LAP_VEC_FOR (variable, &list)
            if (fine && variable->is_parameter == parameters && !is_hidden(variable) &&
                out->count < MOST_VARIABLES)
                fine = lap_variable_read(&self->target, frame, variable,
                                         report->options.full ? FULL_ELEMENTS : ELEMENTS,
                                         &report->pool, &values[out->count++]);
    LAP_VEC_FREE(&list);
    return fine && values;
}

/* Goes through the named frames, of which several may be inlined into one on the stack. */
static bool read_frames(struct reading *self, const struct lap_stack *stack,
                        struct lap_thread_variables *out)
{
    struct lap_scope scope = {0};
    size_t index = 0;
    bool entered = false;

    LAP_VEC_FOR (named, &stack->frames) {
        if (index == self->count || out->count == LAP_VARIABLE_FRAMES)
            break;
        if (named->tail_call)
            continue;

        const struct lap_stopped_frame *frame = &self->frames[index];
        if (!entered && (!frame->binary || named->signal ||
                         !lap_scope_at(frame->binary, frame->address, &scope)))
            scope.count = 0;

        size_t function = lap_scope_function(&scope);
        if (scope.count && !named->runtime && named->location.inlined == (function > 0)) {
            out->frames[out->count].frame = named;
            if (!read_variables(self, frame, &scope, &out->frames[out->count]))
                return false;
            out->count += out->frames[out->count].count != 0;
        }
        scope.count = function;
        entered = named->location.inlined;
        index += !entered;
        /* After folded recursion, the two lists of frames are out of step. */
        if (named->cycle)
            break;
    }
    return true;
}

static bool finish(struct lap_report_part *part)
{
    struct lap_report *report = part->report;
    bool fine = true;

    LAP_VEC_FOR (slot, &report->threads) {
        const struct lap_report_thread *thread = *slot;

        /* A scrubbed dump has a backtrace, and nothing to read variables from. */
        if (!fine || !thread->cause || !thread->state || thread->state->frame_count)
            continue;

        struct reading reading = {{{report->process->arch, read_word}, {read_bytes}}, report};
        fine = lap_resolve_stack(report->options.symbols, report->process, thread->state,
                                 LAP_FRAMES_WITH_REGISTERS, &reading.unwound, NULL) == 0;
        list_frames(&reading);
        fine = fine && read_frames(&reading, &thread->stack, lap_part_thread(part, thread));
        LAP_VEC_FREE(&reading.unwound.frames);
    }
    return fine;
}

const struct lap_analysis lap_variables_analysis = {
    .thread_size = sizeof(struct lap_thread_variables),
    .finish = finish,
};
