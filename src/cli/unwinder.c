#include "cli/unwinder.h"

#include "analysis/resolve.h"
#include "open/open.h"

struct unwinder {
    struct lap_symbols *symbols;
    struct lap_timeline timeline;
    const struct lap_process *process;
    struct lap_unwound unwound;
};

static void close_unwinder(void *state)
{
    struct unwinder *self = state;

    LAP_VEC_FREE(&self->unwound.frames);
    lap_timeline_close(&self->timeline);
    lap_symbols_close(self->symbols);
    free(self);
}

static void *open_unwinder(const char *dump)
{
    struct unwinder *self = calloc(1, sizeof *self);
    struct lap_open_options options = {.process_only = true};
    struct lap_error unwanted;

    if (!self)
        return NULL;
    if (lap_symbols_open(&(struct lap_symbol_paths){0}, &self->symbols, &unwanted) == 0 &&
        lap_timeline_open(&dump, 1, &options, &self->timeline, &unwanted) == 0 &&
        self->timeline.traces.count && (self->process = self->timeline.traces.items[0]->process))
        return self;
    close_unwinder(self);
    return NULL;
}

/* It stops where it would have to search the stack, since a backtrace cannot say that it guesses.
 */
static size_t unwind(void *state, const struct lap_registers *registers, const uint8_t *stack,
                     size_t size, uint64_t *frames, size_t limit)
{
    struct unwinder *self = state;
    struct lap_saved_memory_piece top = {registers->values[LAP_NATIVE->sp], stack, size};
    struct lap_thread thread = {.known = registers->known, .stack = {.items = &top, .count = 1}};
    size_t count = 0;

    memcpy(thread.registers, registers->values, sizeof thread.registers);
    if (lap_resolve_stack(self->symbols, self->process, &thread, limit, &self->unwound, NULL) < 0)
        return 0;
    LAP_VEC_FOR (frame, &self->unwound.frames) {
        if (count == limit || frame->trust == LAP_FRAME_SCANNED ||
            (count && !lap_process_module_at(self->process, frame->pc, LAP_AT_DUMP)))
            break;
        frames[count++] = frame->pc + !frame->after_call;
    }
    return count;
}

const struct lap_sample_unwinder lap_cli_unwinder = {open_unwinder, unwind, close_unwinder};
