#include "analysis/stack.h"

#include "base/macros.h"
#include "base/map.h"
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

    if (frame->signal ||
        is_among(at->function, "_start,runtime.*,std::*,__gnu_cxx::*,__rust_*,lastlap::*") ||
        (at->inlined && is_among(at->file, "*/usr/include/*")) ||
        is_among(at->file, "/rustc/*,*/rustc-*/library/*")) /* From rustup, or a distribution. */
        return true;
    if (frame->module && is_among(lap_module_name(frame->module), C_LIBRARIES
                                  ",libpthread*,libgcc_s*,libstdc++*,libc++*,libasan*,libubsan*,"
                                  "liblastlap*,linux-vdso*,[vdso]"))
        return true;
    /* Only names tell a static libc from the program. */
    return in_static_program &&
           is_among(at->function, "__*,_IO_*,_Unwind_*,_int_*,abort,raise,gsignal,pthread_kill,"
                                  "start_thread,thread_start,clone*,malloc*,free,realloc,calloc");
}

/*
 * How often the shortest cycle of frames that starts at `first` occurs in a row; 1 if too seldom.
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

/* A stack while its frames are being named. */
struct naming {
    struct lap_symbols *symbols;
    const struct lap_process *process;
    struct lap_stack *stack;
    size_t number;
};

static bool add_frame(struct naming *self, struct lap_frame frame)
{
    static const char wrapper[] = "lap_wrapper_"; /* The program called it by the rest. */

    if (frame.location.function && strncmp(frame.location.function, wrapper, strlen(wrapper)) == 0)
        frame.location.function += strlen(wrapper);
    frame.number = self->number++;
    return LAP_VEC_PUSH(&self->stack->frames, frame);
}

/* Adds a frame for each function that is inlined at an address, and one for their host. */
static bool add_inlined(struct naming *self, struct lap_frame frame,
                        const struct lap_location *locations, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        frame.location = locations[i];
        if (!add_frame(self, frame))
            return false;
    }
    return count || add_frame(self, frame);
}

static bool add_tail_calls(struct naming *self, struct lap_frame caller,
                           const struct lap_unwound_frame *callee)
{
    uint64_t inner = callee->pc - callee->after_call, bias = caller.module->bias;
    bool same_module = lap_process_module_at(self->process, inner, LAP_AT_DUMP) == caller.module;
    const struct lap_tail_call *calls;
    size_t count = lap_binary_tail_calls(caller.binary, caller.address - bias,
                                         same_module ? inner - bias : 0, &calls);

    for (size_t i = 0; i < count; i++) {
        struct lap_frame frame = caller;
        const struct lap_location *locations;
        size_t depth = lap_binary_locate(caller.binary, calls[i].address - 1, &locations);

        frame.address = calls[i].address + bias;
        frame.tail_call = true;
        if (!calls[i].has_line && depth) {
            frame.location.function = locations[depth - 1].function;
            depth = 0;
        }
        if (!add_inlined(self, frame, locations, depth))
            return false;
    }
    return true;
}

/* `callee` is the next frame inwards, or NULL. */
static bool add_unwound(struct naming *self, const struct lap_unwound_frame *unwound,
                        const struct lap_unwound_frame *callee)
{
    struct lap_place place =
        lap_resolve(self->symbols, self->process, unwound->pc - unwound->after_call, LAP_AT_DUMP);
    struct lap_frame frame = {
        .address = unwound->pc,
        .module = place.module,
        .binary = place.binary,
        .trust = unwound->trust,
        .signal = unwound->signal,
    };

    /* A trampoline is not called, so the address before it belongs to something else. */
    if (unwound->signal)
        return add_frame(self, frame);
    if (callee && unwound->after_call && place.binary && unwound->trust == LAP_FRAME_EXACT &&
        !add_tail_calls(self, frame, callee))
        return false;
    return add_inlined(self, frame, place.locations, place.count);
}

static bool name_frames(struct naming *self, const struct lap_unwound *unwound)
{
    const struct lap_unwound_frame *frames = unwound->frames.items;
    struct lap_stack *stack = self->stack;
    size_t period;

    for (size_t at = 0; at < unwound->frames.count;) {
        size_t rounds = find_cycle(unwound, at, &period), before = stack->frames.count;

        for (size_t i = at; i < at + period; i++)
            if (!add_unwound(self, &frames[i], i ? &frames[i - 1] : NULL))
                return false;
        if (rounds > 1) {
            struct lap_frame *last = &stack->frames.items[stack->frames.count - 1];

            last->cycle = stack->frames.count - before;
            last->repeats = rounds - 1;
            self->number += last->cycle * last->repeats;
        }
        at += period * rounds;
    }
    return true;
}

/* The recorder may be linked into the program, so its frames are known by their way in. */
static void mark_runtime(const struct lap_process *process, struct lap_stack *stack)
{
    bool in_static_program = stack->frames.count && is_static(process);

    stack->in_recorder = false;
    for (size_t i = stack->frames.count; i-- > 0;) {
        struct lap_frame *frame = &stack->frames.items[i];

        stack->in_recorder = (stack->in_recorder && !frame->signal) ||
                             is_among(frame->location.function, "lap_*snapshot*,lap_emit_") ||
                             is_among(frame->location.file, "*/lastlap/inline/*");
        frame->runtime = stack->in_recorder || is_runtime(frame, in_static_program);
    }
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
    if (status == 0 && !name_frames(&(struct naming){symbols, process, out}, &unwound))
        status = lap_fail_memory(err);
    mark_runtime(process, out);
    LAP_VEC_FREE(&unwound.frames);
    return status;
}

int lap_stack_of_throw(struct lap_symbols *symbols, const struct lap_process *process,
                       const struct lap_cause *cause, const struct lap_stack *own,
                       struct lap_stack *out, struct lap_error *err)
{
    struct lap_unwound thrown = {0};
    bool named = true;

    out->frames.count = 0;
    for (size_t i = 0; named && cause && i < cause->thrown_count; i++)
        named = LAP_VEC_PUSH(&thrown.frames,
                             (struct lap_unwound_frame){cause->thrown_at[i], .after_call = true});
    named = named && name_frames(&(struct naming){symbols, process, out}, &thrown);
    LAP_VEC_FREE(&thrown.frames);
    if (!named)
        return lap_fail_memory(err);
    mark_runtime(process, out);

    const struct lap_frame *thrower = lap_stack_culprit(out);
    LAP_VEC_FOR (frame, &own->frames)
        if (thrower && frame->address == thrower->address && frame->trust == LAP_FRAME_EXACT)
            out->frames.count = 0;
    return 0;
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

uint64_t lap_stack_key(const struct lap_stack *stack)
{
    uint64_t key = stack->end;

    LAP_VEC_FOR (frame, &stack->frames)
        key = lap_hash(&frame->address, sizeof frame->address, key + frame->repeats);
    return key;
}
