#include "timeline/process.h"

#include "base/macros.h"

/* A field that is missing or of another type reads as zero or empty, as in an older dump. */
static uint64_t integer_of(const struct lap_field *field)
{
    enum lap_type type = field ? field->class->type : LAP_TYPE_NULL;
    bool integer = type == LAP_TYPE_UINT || type == LAP_TYPE_INT || type == LAP_TYPE_ADDRESS ||
                   type == LAP_TYPE_BOOL;

    return integer ? field->uint : 0;
}

static uint64_t integer(const struct lap_event *event, const char *name)
{
    return integer_of(lap_fields_find(event->fields, name));
}

static const char *string(const struct lap_event *event, const char *name, struct lap_pool *pool)
{
    const struct lap_field *field = lap_fields_find(event->fields, name);

    if (!field || field->class->type != LAP_TYPE_STRING)
        return "";
    return lap_pool_copy(pool, field->text, field->count);
}

static const uint8_t *bytes(const struct lap_event *event, const char *name, struct lap_pool *pool,
                            size_t *size)
{
    const struct lap_field *field = lap_fields_find(event->fields, name);

    *size = field && field->class->type == LAP_TYPE_BYTES ? field->count : 0;
    return lap_pool_copy(pool, *size ? field->bytes : NULL, *size);
}

/* Each of these takes in one event, and returns false when out of memory. */

static bool take_process(struct lap_process *process, const struct lap_event *event)
{
    const char *arch = string(event, "arch", &process->pool);

    process->pid = event->pid;
    process->program = string(event, "program", &process->pool);
    process->executable = string(event, "executable", &process->pool);
    process->hostname = string(event, "hostname", &process->pool);
    process->boot_id = string(event, "boot_id", &process->pool);
    process->arch = arch ? lap_arch_named(arch) : LAP_ARCH_UNKNOWN;
    process->start_ns = (int64_t)integer(event, "start_ns");
    process->dump_ns = event->time_ns;
    process->wall_offset_ns = event->class->trace ? event->class->trace->wall_offset_ns : 0;
    return arch && process->program && process->executable && process->hostname && process->boot_id;
}

static bool take_cause(struct lap_process *process, const struct lap_event *event)
{
    static const char *const kinds[] = {
        [LAP_CAUSE_SIGNAL] = "signal", [LAP_CAUSE_SNAPSHOT] = "snapshot", [LAP_CAUSE_HANG] = "hang",
        [LAP_CAUSE_SLOW] = "slow",     [LAP_CAUSE_KILLED] = "killed",
    };
    struct lap_cause cause = {
        .name = string(event, "kind", &process->pool),
        .reason = string(event, "reason", &process->pool),
        .tid = event->tid,
        .signal = (int32_t)integer(event, "signal"),
        .code = (int32_t)integer(event, "code"),
        .sender = (int32_t)integer(event, "sender"),
        .address = integer(event, "address"),
        .duration_ns = integer(event, "duration_ns"),
        .limit_ns = integer(event, "limit_ns"),
    };

    for (size_t i = LAP_CAUSE_SIGNAL; cause.name && i < LAP_COUNT(kinds); i++)
        if (strcmp(cause.name, kinds[i]) == 0)
            cause.kind = (enum lap_cause_kind)i;
    return cause.name && cause.reason && LAP_VEC_PUSH(&process->causes, cause);
}

static bool take_module(struct lap_process *process, const struct lap_event *event)
{
    struct lap_module module = {
        .path = string(event, "path", &process->pool),
        .start = integer(event, "start"),
        .end = integer(event, "end"),
        .bias = integer(event, "bias"),
        .since_ns = (int64_t)integer(event, "since_ns"),
        .mapped = integer(event, "mapped") != 0,
    };

    module.build_id = bytes(event, "build_id", &process->pool, &module.build_id_size);
    return module.path && module.build_id && LAP_VEC_PUSH(&process->modules, module);
}

/* A thread's events follow each other, so any of them may be the one that introduces it. */
static struct lap_thread *thread_of(struct lap_process *process, const struct lap_event *event)
{
    size_t count = process->threads.count;

    if (count && process->threads.items[count - 1].tid == event->tid)
        return &process->threads.items[count - 1];

    struct lap_thread thread = {
        .tid = event->tid,
        .comm = lap_pool_string(&process->pool, event->comm ? event->comm : ""),
    };
    if (!thread.comm || !LAP_VEC_PUSH(&process->threads, thread))
        return NULL;
    return &process->threads.items[count];
}

static bool take_thread(struct lap_process *process, const struct lap_event *event)
{
    return thread_of(process, event) != NULL;
}

static bool take_registers(struct lap_process *process, const struct lap_event *event)
{
    const struct lap_arch_info *arch = lap_arch_info(process->arch);
    struct lap_thread *thread = thread_of(process, event);
    uint64_t present = 0;

    if (!thread)
        return false;
    for (unsigned i = 0; i < arch->register_count && i + 1 < event->fields.count; i++) {
        thread->registers[i] = integer_of(&event->fields.items[i + 1]);
        present |= UINT64_C(1) << i;
    }
    thread->known = integer(event, "known") & present;
    return true;
}

static bool take_stack(struct lap_process *process, const struct lap_event *event)
{
    struct lap_thread *thread = thread_of(process, event);
    struct lap_saved_memory_piece piece = {.address = integer(event, "address")};

    piece.bytes = bytes(event, "memory", &process->pool, &piece.size);
    piece.size = LAP_MIN(piece.size, UINT64_MAX - piece.address);
    return thread && piece.bytes && (!piece.size || LAP_VEC_PUSH(&thread->stack, piece));
}

static bool take_frames(struct lap_process *process, const struct lap_event *event)
{
    const struct lap_field *field = lap_fields_find(event->fields, "frames");
    struct lap_thread *thread = thread_of(process, event);

    if (!thread || !field || field->class->type != LAP_TYPE_BACKTRACE)
        return thread != NULL;
    thread->frames = lap_pool_copy(&process->pool, field->frames, field->count * sizeof(uint64_t));
    thread->frame_count = field->count;
    thread->frames_cut = field->cut;
    return thread->frames != NULL;
}

int64_t lap_loss_end_ns(const struct lap_event *event)
{
    return LAP_MAX(event->time_ns, (int64_t)integer(event, "until_ns"));
}

bool lap_loss_of_event(const struct lap_event *event, struct lap_pool *pool, struct lap_loss *out)
{
    *out = (struct lap_loss){
        .tid = event->tid,
        .what = string(event, "what", pool),
        .reason = string(event, "reason", pool),
        .count = integer(event, "count"),
    };
    return out->what && out->reason;
}

static bool take_loss(struct lap_process *process, const struct lap_event *event)
{
    struct lap_loss loss;

    return lap_loss_of_event(event, &process->pool, &loss) && LAP_VEC_PUSH(&process->losses, loss);
}

static bool take_annotation(struct lap_process *process, const struct lap_event *event)
{
    struct lap_key_value annotation = {string(event, "key", &process->pool),
                                       string(event, "value", &process->pool)};

    return annotation.key && annotation.value && LAP_VEC_PUSH(&process->annotations, annotation);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct lap_key_value *)a)->key, ((const struct lap_key_value *)b)->key);
}

static bool take(struct lap_process *process, const struct lap_event *event)
{
    static const struct {
        const char *name;
        bool (*take)(struct lap_process *process, const struct lap_event *event);
    } takers[] = {
        {"lastlap.module", take_module},
        {"lastlap.thread", take_thread},
        {"lastlap.registers", take_registers},
        {"lastlap.stack", take_stack},
        {"lastlap.process", take_process},
        {"lastlap.cause", take_cause},
        {"lastlap.lost", take_loss},
        {"lastlap.frames", take_frames},
        {"lastlap.annotation", take_annotation},
    };

    for (size_t i = 0; i < LAP_COUNT(takers); i++)
        if (strcmp(event->class->name, takers[i].name) == 0)
            return takers[i].take(process, event);
    return true;
}

int lap_process_read(struct lap_source *source, struct lap_process **out, struct lap_error *err)
{
    LAP_AUTO(lap_process_free) struct lap_process *process = malloc(sizeof *process);
    const struct lap_event *event;
    int status;

    if (!process)
        return lap_fail_memory(err);
    *process = (struct lap_process){
        .pid = LAP_UNKNOWN, .program = "", .executable = "", .hostname = "", .boot_id = ""};
    while ((status = source->next(source, &event, err)) > 0)
        if (!take(process, event))
            return lap_fail_memory(err);
    if (status < 0)
        return status;
    LAP_VEC_SORT(&process->annotations, compare_keys);
    *out = LAP_TAKE(process);
    return 0;
}

void lap_process_free(struct lap_process *process)
{
    if (!process)
        return;
    LAP_VEC_FOR (thread, &process->threads)
        LAP_VEC_FREE(&thread->stack);
    LAP_VEC_FREE(&process->causes);
    LAP_VEC_FREE(&process->threads);
    LAP_VEC_FREE(&process->modules);
    LAP_VEC_FREE(&process->losses);
    LAP_VEC_FREE(&process->annotations);
    lap_pool_free(&process->pool);
    free(process);
}

const struct lap_module *lap_process_module_at(const struct lap_process *process, uint64_t address,
                                               int64_t time_ns)
{
    const struct lap_module *found = NULL;

    LAP_VEC_FOR (module, &process->modules) {
        if (address < module->start || address >= module->end || module->since_ns > time_ns)
            continue;
        if (time_ns == LAP_AT_DUMP && !module->mapped)
            continue;
        if (!found || module->since_ns >= found->since_ns)
            found = module;
    }
    return found;
}

const struct lap_thread *lap_process_thread(const struct lap_process *process, int32_t tid)
{
    LAP_VEC_FOR (thread, &process->threads)
        if (thread->tid == tid)
            return thread;
    return NULL;
}

const uint8_t *lap_thread_memory(const struct lap_thread *thread, uint64_t address, size_t *size)
{
    LAP_VEC_FOR (piece, &thread->stack) {
        uint64_t offset = address - piece->address;

        if (offset < piece->size) {
            *size = piece->size - offset;
            return piece->bytes + offset;
        }
    }
    *size = 0;
    return NULL;
}

uint64_t lap_process_signature_bits(const struct lap_process *process)
{
    const struct lap_arch_info *arch = lap_arch_info(process->arch);
    uint64_t used = UINT32_MAX;

    LAP_VEC_FOR (module, &process->modules)
        used |= module->start;
    LAP_VEC_FOR (thread, &process->threads)
        used |= lap_arch_untag(arch, thread->registers[arch->sp]);
    return arch->signs_returns ? ~(UINT64_MAX >> __builtin_clzll(used)) : 0;
}
