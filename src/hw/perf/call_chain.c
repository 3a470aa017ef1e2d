/*
 * The kernel's frames are always a list of addresses. The user's are more of that list (-g), the
 * calls that the processor had not returned from (--call-graph lbr), or registers and the top of
 * the stack, which are unwound here (--call-graph dwarf).
 */
#include "hw/perf/call_chain.h"

#include "hw/perf/format.h"

enum {
    MAX_FRAMES = 1024
};

static bool add(struct lap_perf_call_chain *chain, uint64_t address, bool after_call)
{
    return LAP_VEC_PUSH(&chain->frames, ((struct lap_perf_frame){address, after_call}));
}

/* As in perf, the innermost function is given by its start. The others are where they call. */
static bool add_branches(struct lap_perf_call_chain *chain, struct lap_cursor branches)
{
    for (bool is_first = true; lap_cursor_left(&branches); is_first = false) {
        uint64_t from = lap_cursor_u64(&branches), to = lap_cursor_u64(&branches);

        lap_cursor_skip(&branches, sizeof(uint64_t));
        if ((is_first && !add(chain, to, false)) || !add(chain, from, false))
            return false;
    }
    return true;
}

struct sampled_thread {
    struct lap_unwind_target target;
    const struct lap_perf_sample_fields *sample;
    struct lap_hw_sites *sites;
    uint64_t sp;
};

static bool read_stack(struct lap_unwind_target *target, uint64_t address, uint64_t *value)
{
    const struct sampled_thread *thread = LAP_CONTAINER(target, struct sampled_thread, target);
    struct lap_cursor stack = thread->sample->stack;

    return lap_cursor_skip(&stack, address - thread->sp) &&
           lap_cursor_copy(&stack, value, sizeof *value);
}

static const struct lap_hw_place *place_of(const struct sampled_thread *thread, uint64_t address)
{
    return &lap_hw_site_at(thread->sites, thread->sample->pid, address, thread->sample->time)
                ->place;
}

static bool find_module(struct lap_unwind_target *target, uint64_t address,
                        struct lap_binary **binary, uint64_t *bias)
{
    const struct lap_hw_place *place =
        place_of(LAP_CONTAINER(target, struct sampled_thread, target), address);

    *binary = place->binary;
    *bias = address - place->file_address;
    return place->mapping != NULL;
}

static struct lap_registers registers_of(const struct lap_arch_info *arch, uint64_t mask,
                                         struct lap_cursor saved)
{
    struct lap_registers registers = {0};
    uint64_t values[64] = {0};

    for (unsigned bit = 0; bit < LAP_COUNT(values); bit++)
        if (mask >> bit & 1)
            values[bit] = lap_cursor_u64(&saved);
    for (unsigned i = 0; i < arch->register_count; i++) {
        registers.values[i] = values[arch->registers[i].perf];
        registers.known |= (i == arch->flags ? 0 : mask >> arch->registers[i].perf & 1) << i;
    }
    return registers;
}

/* It stops where it would have to search the stack, since a chain cannot say that it guesses. */
static bool add_unwound(struct lap_perf_call_chain *chain, struct sampled_thread *thread,
                        uint64_t register_mask)
{
    const struct lap_arch_info *arch = lap_arch_info(thread->target.arch);
    struct lap_registers registers = registers_of(arch, register_mask, thread->sample->registers);

    thread->sp = registers.values[arch->sp];
    thread->target.signature_bits = lap_arch_signature_bits(arch, thread->sp);
    if (lap_symbols_unwind(&thread->target, &registers, MAX_FRAMES, &chain->unwound, NULL) < 0)
        return false;
    LAP_VEC_FOR (frame, &chain->unwound.frames) {
        if (frame->trust == LAP_FRAME_SCANNED ||
            (frame->after_call && !place_of(thread, frame->pc - 1)->mapping))
            break;
        if (!add(chain, frame->pc, frame->after_call))
            return false;
    }
    return true;
}

bool lap_perf_call_chain_read(struct lap_perf_call_chain *chain, const struct lap_perf_event *event,
                              const struct lap_perf_sample_fields *sample, enum lap_arch arch,
                              struct lap_hw_sites *sites)
{
    struct sampled_thread thread = {{arch, read_stack, find_module}, sample, sites};
    bool has_branches = event->branch_type & PERF_SAMPLE_BRANCH_CALL_STACK && sample->branches.size;

    chain->frames.count = 0;
    for (struct lap_cursor list = sample->callchain; lap_cursor_left(&list);) {
        uint64_t address = lap_cursor_u64(&list);

        if (address == (uint64_t)PERF_CONTEXT_USER && has_branches)
            return add_branches(chain, sample->branches);
        /* The highest values only say whose addresses follow: the kernel's, the user's, ... */
        if (address < (uint64_t)PERF_CONTEXT_MAX && !add(chain, address, false))
            return false;
    }
    return !event->omits_user_callchain || !sample->registers.size ||
           add_unwound(chain, &thread, event->register_mask);
}

void lap_perf_call_chain_free(struct lap_perf_call_chain *chain)
{
    LAP_VEC_FREE(&chain->frames);
    LAP_VEC_FREE(&chain->unwound.frames);
}
