#include "views/report/stack.h"

#include "base/macros.h"
#include "base/parse.h"

enum {
    LONGEST_CYCLE = 32,
    FEWEST_ROUNDS = 4, /* Shorter recursion reads better in full. */
};

const char *lap_module_name(const struct lap_module *module)
{
    return basename(module->path);
}

static bool is_among(const char *name, const char *globs)
{
    return name && lap_globs_select(lap_text_of(globs), name);
}

#define C_LIBRARIES "libc.so*,libc-2*,libc.musl*,ld-*.so*"

static bool is_static(const struct lap_process *process)
{
    LAP_VEC_FOR (module, &process->modules)
        if (is_among(lap_module_name(module), C_LIBRARIES))
            return false;
    return true;
}

static bool is_runtime(const struct lap_frame *frame, bool in_static_program)
{
    const struct lap_location *at = &frame->location;

    if (frame->signal || is_among(at->function, "_start,std::*,__gnu_cxx::*,lap_*snapshot*") ||
        is_among(at->file, at->inlined ? "*/usr/include/*,/rustc/*" : "/rustc/*"))
        return true;
    if (frame->module && is_among(lap_module_name(frame->module), C_LIBRARIES
                                  ",libpthread*,libgcc_s*,libstdc++*,libc++*,libasan*,libubsan*,"
                                  "liblastlap*,*vdso*"))
        return true;
    /* Only names tell a static libc from the program. */
    return in_static_program &&
           is_among(at->function, "__*,_IO_*,_Unwind_*,_int_*,abort,raise,gsignal,pthread_kill,"
                                  "start_thread,thread_start,clone*,malloc*,free,realloc,calloc");
}

/* How often the shortest cycle of frames that starts at `first` occurs in a row; 1 if too seldom.
 */
static size_t find_cycle(const struct lap_unwound *unwound, size_t first, size_t *period)
{
    const struct lap_unwound_frame *frames = unwound->frames.items + first;
    size_t count = unwound->frames.count - first;

    for (*period = 1; *period <= LONGEST_CYCLE; ++*period) {
        size_t end = *period;

        while (end < count && frames[end].pc == frames[end - *period].pc)
            end++;
        if (end / *period >= FEWEST_ROUNDS)
            return end / *period;
    }
    *period = 1;
    return 1;
}

static bool add_frames(struct lap_stack *stack, const struct lap_unwound_frame *unwound,
                       struct lap_place place, size_t number)
{
    /* A trampoline is not called, so the address before it belongs to something else. */
    size_t count = unwound->signal ? 0 : place.count;

    for (size_t i = 0; i < LAP_MAX(count, 1); i++) {
        struct lap_frame frame = {
            .number = number + i,
            .address = unwound->pc,
            .module = place.module,
            .binary = place.binary,
            .location = count ? place.locations[i] : (struct lap_location){0},
            .trust = unwound->trust,
            .signal = unwound->signal,
        };

        if (!LAP_VEC_PUSH(&stack->frames, frame))
            return false;
    }
    return true;
}

static bool name_frames(struct lap_symbols *symbols, const struct lap_process *process,
                        const struct lap_unwound *unwound, struct lap_stack *stack)
{
    size_t folded = 0, period;

    for (size_t at = 0; at < unwound->frames.count;) {
        size_t rounds = find_cycle(unwound, at, &period), before = stack->frames.count;

        for (size_t i = at; i < at + period; i++) {
            const struct lap_unwound_frame *frame = &unwound->frames.items[i];
            struct lap_place place =
                lap_resolve(symbols, process, frame->pc - frame->after_call, LAP_AT_DUMP);

            if (!add_frames(stack, frame, place, stack->frames.count + folded))
                return false;
        }
        if (rounds > 1) {
            struct lap_frame *last = &stack->frames.items[stack->frames.count - 1];

            last->cycle = stack->frames.count - before;
            last->repeats = rounds - 1;
            folded += last->cycle * last->repeats;
        }
        at += period * rounds;
    }

    bool in_static_program = stack->frames.count && is_static(process);
    LAP_VEC_FOR (frame, &stack->frames)
        frame->runtime = is_runtime(frame, in_static_program);
    return true;
}

int lap_stack_build(struct lap_symbols *symbols, const struct lap_process *process,
                    const struct lap_thread *thread, size_t max_frames, struct lap_stack *out,
                    struct lap_error *err)
{
    struct lap_unwound unwound = {.end = LAP_STACK_NO_REGISTERS};
    int status =
        thread ? lap_resolve_stack(symbols, process, thread, max_frames, &unwound, err) : 0;

    out->frames.count = 0;
    out->end = unwound.end;
    if (status == 0 && !name_frames(symbols, process, &unwound, out))
        status = lap_fail_memory(err);
    LAP_VEC_FREE(&unwound.frames);
    return status;
}

void lap_stack_free(struct lap_stack *stack)
{
    LAP_VEC_FREE(&stack->frames);
}

const struct lap_frame *lap_stack_culprit(const struct lap_stack *stack)
{
    LAP_VEC_FOR (frame, &stack->frames)
        if (frame->module && !frame->runtime)
            return frame;
    return stack->frames.count ? stack->frames.items : NULL;
}
