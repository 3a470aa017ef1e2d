#include "analysis/resolve.h"

#include "base/macros.h"

struct lap_binary *lap_resolve_module(struct lap_symbols *symbols,
                                      const struct lap_process *process,
                                      const struct lap_module *module)
{
    struct lap_binary *binary =
        lap_symbols_find(symbols, module->path, module->build_id, module->build_id_size);

    if (!binary || module->build_id_size)
        return binary;

    /* Without a build-id, only a file that nothing has touched since it was loaded will do. */
    int64_t wall_ns = lap_process_wall_ns(process, LAP_MAX(process->start_ns, module->since_ns));
    return !lap_binary_has_build_id(binary) && lap_binary_changed_ns(binary) <= wall_ns ? binary
                                                                                        : NULL;
}

struct lap_place lap_resolve(struct lap_symbols *symbols, const struct lap_process *process,
                             uint64_t address, int64_t time_ns)
{
    struct lap_place place = {0};

    if (process)
        place.module = lap_process_module_at(process, address, time_ns);
    if (place.module)
        place.binary = lap_resolve_module(symbols, process, place.module);
    if (place.binary)
        place.count =
            lap_binary_locate(place.binary, address - place.module->bias, &place.locations);
    return place;
}

/* From the dump, or else from a part of a binary that the program could not have written to. */
static const uint8_t *bytes_at(struct lap_symbols *symbols, const struct lap_process *process,
                               uint64_t address, size_t *size)
{
    const uint8_t *bytes = lap_process_memory(process, address, size);
    const struct lap_module *module =
        bytes ? NULL : lap_process_module_at(process, address, LAP_AT_DUMP);
    struct lap_binary *binary = module ? lap_resolve_module(symbols, process, module) : NULL;

    return binary ? lap_binary_constants(binary, address - module->bias, size) : bytes;
}

size_t lap_resolve_memory(struct lap_symbols *symbols, const struct lap_process *process,
                          uint64_t address, void *out, size_t size)
{
    size_t done = 0, piece;

    address = lap_arch_untag(lap_arch_info(process->arch), address);
    for (const uint8_t *bytes;
         done < size && (bytes = bytes_at(symbols, process, address + done, &piece)) && piece;
         done += piece) {
        piece = LAP_MIN(piece, size - done);
        memcpy((uint8_t *)out + done, bytes, piece);
    }
    return done;
}

struct stopped_thread {
    struct lap_unwind_target target;
    struct lap_symbols *symbols;
    const struct lap_process *process;
    const struct lap_thread *thread;
    const struct lap_module *last_module; /* Most frames lie in the same module as the last. */
    struct lap_binary *last_binary;
};

static bool read_stack(struct lap_unwind_target *target, uint64_t address, uint64_t *value)
{
    const struct stopped_thread *self = LAP_CONTAINER(target, struct stopped_thread, target);
    size_t size;
    const uint8_t *bytes = lap_thread_memory(self->thread, address, &size);

    if (size < sizeof *value)
        return false;
    memcpy(value, bytes, sizeof *value);
    return true;
}

static bool find_module(struct lap_unwind_target *target, uint64_t address,
                        struct lap_binary **binary, uint64_t *bias)
{
    struct stopped_thread *self = LAP_CONTAINER(target, struct stopped_thread, target);
    const struct lap_module *module = lap_process_module_at(self->process, address, LAP_AT_DUMP);

    if (!module)
        return false;
    if (module != self->last_module)
        self->last_binary = lap_resolve_module(self->symbols, self->process, module);
    self->last_module = module;
    *binary = self->last_binary;
    *bias = module->bias;
    return true;
}

static int take_backtrace(const struct lap_thread *thread, size_t max_frames,
                          struct lap_unwound *out, struct lap_error *err)
{
    size_t count = LAP_MIN(thread->frame_count, max_frames);

    if (!LAP_VEC_RESERVE(&out->frames, count))
        return lap_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        out->frames.items[i] =
            (struct lap_unwound_frame){.pc = thread->frames[i] - (i == 0), .after_call = i > 0};
    out->frames.count = count;
    out->end = count < thread->frame_count ? LAP_STACK_TOO_DEEP
               : thread->frames_cut        ? LAP_STACK_CUT
                                           : LAP_STACK_COMPLETE;
    return 0;
}

int lap_resolve_stack(struct lap_symbols *symbols, const struct lap_process *process,
                      const struct lap_thread *thread, size_t max_frames, struct lap_unwound *out,
                      struct lap_error *err)
{
    struct stopped_thread stopped = {
        {process->arch, read_stack, find_module, lap_process_signature_bits(process)},
        symbols,
        process,
        thread};
    struct lap_registers registers = {.known = thread->known};

    if (thread->frame_count)
        return take_backtrace(thread, max_frames, out, err);
    memcpy(registers.values, thread->registers, sizeof registers.values);
    return lap_symbols_unwind(&stopped.target, &registers, max_frames, out, err);
}
