/*
 * The instructions that certainly or possibly ran just before a frame stopped make a path. A value
 * at a point on it is the saved register, if nothing later wrote that; else it is worked out from
 * the instruction that made it. A read counts if the path to it has no other way in, or if the
 * memory that it read is in the dump and still holds the value that the thread went on with.
 */
#include "analysis/origin.h"

#include <signal.h>

enum {
    LONGEST_PATH = 24,
    REACH = 2048, /* Code on each side, in which branches into the path are looked for. */
    LARGEST_OFFSET = 4096,
    LOWEST_POINTER = 65536,
    FRAMES = 4,
    WORD = sizeof(uint64_t),
};

struct path {
    const struct lap_process *process;
    struct lap_registers registers; /* As they were before the last instruction. */
    struct lap_data_flow steps[LONGEST_PATH];
    size_t count;
    size_t certain; /* The steps from this one on can only have run in a row. */
    bool must_match;
    struct lap_origins *out;
};

struct value {
    uint64_t bits;
    bool known;
    bool is_from_memory; /* And so perhaps changed since. */
};

static void add_step(struct path *path, const struct lap_data_flow *step)
{
    const struct lap_data_flow *last = path->count ? &path->steps[path->count - 1] : NULL;

    /* After a call the block may have been freed, rightly, since it was read. */
    if (last && (last->pc + last->size != step->pc || last->kind >= LAP_FLOW_CALL))
        path->count = 0;
    if (path->count == LONGEST_PATH)
        memmove(path->steps, path->steps + 1, --path->count * sizeof *step);
    path->steps[path->count++] = *step;
}

/*
 * Moves *start back within its segment, and returns the code from there on. Decoding that starts
 * in the middle of an instruction finds the true boundaries after a few.
 */
static const uint8_t *code_before(const struct lap_place *place, uint64_t *start, size_t *size)
{
    uint64_t address = *start - place->module->bias;
    struct lap_segment segment;

    for (size_t i = 0; lap_binary_segment(place->binary, i, &segment); i++) {
        if (segment.code && address - segment.address < segment.size) {
            *start -= LAP_MIN(address - segment.address, REACH);
            return lap_binary_bytes(place->binary, *start - place->module->bias, size);
        }
    }
    return NULL;
}

/* Ends the path with the instruction at `pc`, or with the one that ends there. */
static bool read_path(struct path *path, struct lap_symbols *symbols, uint64_t pc, bool after_call)
{
    struct lap_place place = lap_resolve(symbols, path->process, pc - after_call, LAP_AT_DUMP);
    uint64_t start = pc, targets[REACH];
    size_t size = 0, target_count = 0;
    const uint8_t *code = place.binary ? code_before(&place, &start, &size) : NULL;
    bool found = false;

    path->count = 0;
    for (size_t at = 0; code && at < LAP_MIN(size, pc - start + REACH);) {
        struct lap_data_flow step;

        if (!lap_data_flow_decode(path->process->arch, code + at, size - at, start + at, &step)) {
            at++;
            continue;
        }
        at += step.size;
        if (step.target && target_count < LAP_COUNT(targets))
            targets[target_count++] = step.target;
        if (!found)
            add_step(path, &step);
        found |= (after_call ? step.pc + step.size : step.pc) == pc;
    }
    path->certain = 0;
    for (size_t i = 0; i < path->count; i++)
        for (size_t k = 0; k < target_count; k++)
            if (targets[k] == path->steps[i].pc)
                path->certain = i;
    return found && (!after_call || path->steps[path->count - 1].kind == LAP_FLOW_CALL);
}

static struct value read_word(const struct path *path, struct value address)
{
    struct value word = {.is_from_memory = true};
    size_t size = 0;
    const uint8_t *bytes =
        address.known ? lap_process_memory(path->process, address.bits, &size) : NULL;

    word.known = size >= sizeof word.bits;
    if (word.known)
        memcpy(&word.bits, bytes, sizeof word.bits);
    return word;
}

/* The last step in [from, to) that writes the register, plus 1; or 0. */
static size_t writer_of(const struct path *path, int number, size_t from, size_t to)
{
    while (to > from && !(path->steps[to - 1].written >> number & 1))
        to--;
    return to > from ? to : 0;
}

/* Whether the saved register is what it was before that step. */
static bool is_saved(const struct path *path, int number, size_t at)
{
    return !writer_of(path, number, at, path->count - 1) && (path->registers.known >> number & 1);
}

static struct value address_at(const struct path *path, size_t at);

/* How far from its address a step loads that register; -1 if it is written in another way. */
static int offset_of_load(const struct lap_data_flow *step, int number)
{
    if (step->kind != LAP_FLOW_LOAD)
        return -1;
    return number == step->value ? 0 : number == step->second ? WORD : -1;
}

static struct value source_of(const struct path *path, size_t load, int number)
{
    struct value address = address_at(path, load);

    address.bits += (unsigned)offset_of_load(&path->steps[load], number);
    return address;
}

static struct value value_before(const struct path *path, int number, size_t at)
{
    if (number == LAP_NO_REGISTER)
        return (struct value){0, true};
    if (is_saved(path, number, at))
        return (struct value){path->registers.values[number], true};

    size_t writer = writer_of(path, number, 0, at);
    /* Code often keeps a copy of a pointer in a register that calls preserve. */
    for (size_t i = writer; i < at; i++) {
        const struct lap_data_flow *copy = &path->steps[i];

        if (copy->kind == LAP_FLOW_ADDRESS && copy->base == number && copy->index < 0 &&
            is_saved(path, copy->value, i + 1))
            return (struct value){path->registers.values[copy->value] - copy->displacement, true};
    }

    const struct lap_data_flow *step = writer ? &path->steps[writer - 1] : NULL;
    if (step && step->kind == LAP_FLOW_ADDRESS)
        return address_at(path, writer - 1);
    if (step && offset_of_load(step, number) >= 0)
        return read_word(path, source_of(path, writer - 1, number));
    return (struct value){0};
}

static struct value address_at(const struct path *path, size_t at)
{
    const struct lap_data_flow *step = &path->steps[at];
    struct value base = value_before(path, step->base, at);
    struct value index = step->index == step->base ? base : value_before(path, step->index, at);

    return (struct value){base.bits + index.bits * step->scale + step->displacement,
                          step->has_address && base.known && index.known,
                          base.is_from_memory || index.is_from_memory};
}

static void add_read(const struct path *path, size_t at, struct value address, bool is_the_fault)
{
    const struct lap_data_flow *step = &path->steps[at];
    struct lap_origins *out = path->out;

    if (out->count < LAP_MAX_ORIGINS)
        out->reads[out->count++] = (struct lap_origin_read){
            address.bits, value_before(path, step->base, at).bits, step->pc, is_the_fault};
}

/*
 * Unoptimised code keeps each variable in memory: finds the step that put this one there, plus 1,
 * and replaces *number with the register that it stored.
 */
static size_t store_before(const struct path *path, size_t load, int *number)
{
    const struct lap_data_flow *wanted = &path->steps[load];
    uint64_t slot = wanted->displacement + (unsigned)offset_of_load(wanted, *number);

    for (size_t at = load; at > 0 && wanted->base >= 0 && wanted->index < 0; at--) {
        const struct lap_data_flow *step = &path->steps[at - 1];
        bool is_second = step->second != LAP_NO_REGISTER && step->displacement + WORD == slot;

        if (step->written >> wanted->base & 1)
            break;
        if (!step->writes_memory || step->base != wanted->base || step->index >= 0 ||
            (step->displacement != slot && !is_second))
            continue;
        if (step->kind != LAP_FLOW_STORE)
            break;
        *number = is_second ? step->second : step->value;
        return at;
    }
    return 0;
}

/* Lists the reads that led to a register's value before a step. */
static void follow(const struct path *path, int number, size_t at, struct value value)
{
    size_t writer = number == LAP_NO_REGISTER ? 0 : writer_of(path, number, 0, at);

    if (!writer--)
        return;

    const struct lap_data_flow *step = &path->steps[writer];
    if (step->kind == LAP_FLOW_ADDRESS && step->index == LAP_NO_REGISTER) {
        value.bits -= step->displacement;
        follow(path, step->base, writer, value);
    }
    if (offset_of_load(step, number) < 0)
        return;

    size_t store = store_before(path, writer, &number);
    if (store) {
        follow(path, number, store - 1, value);
        return;
    }

    struct value address = source_of(path, writer, number), saved = read_word(path, address);
    bool compared = saved.known && value.known && !value.is_from_memory;
    bool is_certain = writer >= path->certain && !path->must_match;
    if (address.known &&
        (compared ? saved.bits == value.bits || (is_certain && !address.is_from_memory)
                  : is_certain))
        add_read(path, writer, address, false);
    if (is_certain)
        follow(path, step->base, writer, value_before(path, step->base, writer));
}

/* The path's last instruction has failed, or has jumped to where nothing is. */
static void follow_fault(const struct path *path, const struct lap_cause *cause, bool has_jumped)
{
    size_t last = path->count - 1;
    const struct lap_data_flow *step = &path->steps[last];
    int number = step->has_address ? step->base : step->kind >= LAP_FLOW_CALL ? step->value : -1;
    struct value address = address_at(path, last), pointer = value_before(path, number, last);

    /* It may have failed on something else, such as the stack that a call pushes to. */
    if (step->kind == LAP_FLOW_ADDRESS ||
        (lap_cause_has_address(cause) && !has_jumped &&
         (!address.known || cause->address - address.bits >= LARGEST_OFFSET)))
        return;
    if (number != LAP_NO_REGISTER && pointer.known && !has_jumped) {
        path->out->pointer = pointer.bits;
        path->out->has_pointer = true;
    }
    if (address.known)
        add_read(path, last, address, true);
    follow(path, number, last, pointer);
}

/* A caller may have read the bad pointer, and passed it on to strlen() or the like. */
static void follow_arguments(struct path *path)
{
    const struct lap_arch_info *arch = lap_arch_info(path->process->arch);

    path->must_match = true;
    for (size_t i = 0; i < arch->argument_count; i++)
        follow(path, arch->arguments[i], path->count - 1, (struct value){path->out->pointer, true});
}

/* A call through a bad pointer has changed nothing but the stack pointer. */
static void undo_call(struct path *path, const struct lap_unwound *unwound)
{
    unsigned sp = lap_arch_info(path->process->arch)->sp;

    path->registers = unwound->registers[0];
    path->registers.values[sp] = unwound->frames.items[1].sp;
}

void lap_origins_find(const struct lap_report *report, struct lap_origins *out)
{
    const struct lap_report_thread *culprit = lap_report_culprit(report);
    const struct lap_cause *cause = report->cause;
    struct lap_symbols *symbols = report->options.symbols;
    struct path path = {report->process, .out = out};
    struct lap_unwound unwound = {0};

    *out = (struct lap_origins){0};
    if (!culprit || !culprit->state || cause->kind != LAP_CAUSE_SIGNAL || cause->code <= 0 ||
        (cause->signal != SIGSEGV && cause->signal != SIGBUS))
        return;
    if (lap_resolve_stack(symbols, report->process, culprit->state, FRAMES, &unwound, NULL) < 0)
        unwound.frames.count = 0;

    const struct lap_unwound_frame *frames = unwound.frames.items;
    size_t count = LAP_MIN(unwound.frames.count, LAP_MIN(FRAMES, LAP_FRAMES_WITH_REGISTERS));
    if (count > 1 && lap_cause_has_address(cause) && frames[0].pc == cause->address) {
        *out = (struct lap_origins){cause->address, true};
        undo_call(&path, &unwound);
        if (read_path(&path, symbols, frames[1].pc, true))
            follow_fault(&path, cause, true);
    } else if (count) {
        path.registers = unwound.registers[0];
        if (read_path(&path, symbols, frames[0].pc, false))
            follow_fault(&path, cause, false);
    }
    for (size_t i = 1; i < count && frames[i].trust == LAP_FRAME_EXACT && frames[i].after_call &&
                       out->has_pointer && out->pointer >= LOWEST_POINTER;
         i++) {
        path.registers = unwound.registers[i];
        path.registers.known &= lap_arch_info(report->process->arch)->callee_saved |
                                UINT64_C(1) << lap_arch_info(report->process->arch)->sp;
        if (read_path(&path, symbols, frames[i].pc, true))
            follow_arguments(&path);
    }
    LAP_VEC_FREE(&unwound.frames);
}
