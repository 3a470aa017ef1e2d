#include "timeline/process.h"

#include "base/macros.h"
#include "format/stream.h"

/* A few bytes of a dump can claim any amount of zeros, so these are limited. */
enum {
    LONGEST_ZEROS = 256 << 10,
    ALL_ZEROS = 64 << 20,
};

/* A field that is missing or of another type reads as zero or empty, as in an older dump. */
static uint64_t integer_of(const struct lap_field *field)
{
    enum lap_type type = field ? field->class->type : LAP_TYPE_NULL;
    bool integer = type == LAP_TYPE_UINT || type == LAP_TYPE_INT || type == LAP_TYPE_ADDRESS ||
                   type == LAP_TYPE_BOOL;

    return integer ? field->uint : 0;
}

static const struct lap_field *field_of_type(const struct lap_field *field, enum lap_type type)
{
    static const struct lap_field empty = {.text = ""};

    return field && field->class->type == type ? field : &empty;
}

/* Returns false when out of memory. */
static bool read_field(const struct lap_field *found, enum lap_stored type, struct lap_pool *pool,
                       void *value)
{
    const struct lap_field *field = field_of_type(found, lap_stored_types[type].read_as);
    const void *copy = value;

    if (type == LAP_STORED_STRING) {
        copy = *(const char **)value = lap_pool_format(pool, "%.*s%s", (int)field->count,
                                                       field->text, field->cut ? LAP_CUT_MARK : "");
    } else if (type == LAP_STORED_BYTES) {
        copy = lap_pool_copy(pool, field->bytes, field->count);
        *(struct lap_own_bytes *)value = (struct lap_own_bytes){copy, field->count};
    } else if (type == LAP_STORED_BACKTRACE) {
        copy = lap_pool_copy(pool, field->frames, field->count * sizeof(uint64_t));
        *(struct lap_own_backtrace *)value =
            (struct lap_own_backtrace){copy, field->count, field->cut};
    } else if (type == LAP_STORED_BOOL) {
        *(bool *)value = integer_of(found) != 0;
    } else {
        memcpy(value, &(uint64_t){integer_of(found)}, lap_stored_types[type].size);
    }
    return copy != NULL;
}

bool lap_own_read(const struct lap_event *event, enum lap_own id, struct lap_pool *pool,
                  void *values)
{
    *(int32_t *)values = event->tid;
    for (const struct lap_own_field *field = lap_own_class(id).fields; field->name; field++)
        if (!read_field(lap_fields_find(event->fields, field->name), field->type, pool,
                        (char *)values + field->offset))
            return false;
    return true;
}

/* Each of these takes in one event, and returns false when out of memory. */

static bool take_process(struct lap_process *process, const struct lap_event *event)
{
    struct lap_own_process own = {0};

    if (!lap_own_read(event, LAP_OWN_PROCESS, &process->pool, &own))
        return false;
    process->pid = event->pid;
    process->program = own.program;
    process->executable = own.executable;
    process->hostname = own.hostname;
    process->boot_id = own.boot_id;
    process->arch = lap_arch_named(own.arch);
    process->start_ns = (int64_t)own.start_ns;
    process->dump_ns = event->time_ns;
    process->wall_offset_ns = event->class->trace ? event->class->trace->wall_offset_ns : 0;
    return true;
}

static bool take_cause(struct lap_process *process, const struct lap_event *event)
{
    static const char *const kinds[] = {
        [LAP_CAUSE_SIGNAL] = "signal", [LAP_CAUSE_SNAPSHOT] = "snapshot",
        [LAP_CAUSE_HANG] = "hang",     [LAP_CAUSE_SLOW] = "slow",
        [LAP_CAUSE_KILLED] = "killed", [LAP_CAUSE_RESET] = "reset",
        [LAP_CAUSE_PANIC] = "panic",   [LAP_CAUSE_EXIT] = "exit",
        [LAP_CAUSE_PEER] = "peer",
    };
    struct lap_own_cause own = {0};

    if (!lap_own_read(event, LAP_OWN_CAUSE, &process->pool, &own))
        return false;

    struct lap_cause cause = {
        .name = own.kind,
        .reason = own.reason,
        .tid = own.tid,
        .signal = own.signal,
        .code = own.code,
        .sender = own.sender,
        .address = own.address,
        .duration_ns = own.duration_ns,
        .limit_ns = own.limit_ns,
        .message = own.message,
        .exception_type = own.exception_type,
        .thrown_at = own.thrown_at.frames,
        .thrown_count = own.thrown_at.depth,
    };
    for (size_t i = LAP_CAUSE_SIGNAL; cause.name && i < LAP_COUNT(kinds); i++)
        if (strcmp(cause.name, kinds[i]) == 0)
            cause.kind = (enum lap_cause_kind)i;
    return LAP_VEC_PUSH(&process->causes, cause);
}

static bool take_module(struct lap_process *process, const struct lap_event *event)
{
    struct lap_own_module own = {0};

    return lap_own_read(event, LAP_OWN_MODULE, &process->pool, &own) &&
           LAP_VEC_PUSH(
               &process->modules,
               ((struct lap_module){own.path, own.start, own.end, own.bias, own.build_id.data,
                                    own.build_id.size, (int64_t)own.since_ns, own.mapped}));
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
        .error = -1,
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
    struct lap_own_registers own = {0};
    uint64_t present = 0;

    if (!thread || !lap_own_read(event, LAP_OWN_REGISTERS, &process->pool, &own))
        return false;
    for (unsigned i = 0; i < arch->register_count && i + 1 < event->fields.count; i++) {
        thread->registers[i] = integer_of(&event->fields.items[i + 1]);
        present |= UINT64_C(1) << i;
    }
    thread->known = own.known & present;
    return true;
}

static struct lap_saved_memory_piece piece_at(uint64_t address, const uint8_t *bytes, uint64_t size)
{
    return (struct lap_saved_memory_piece){address, bytes, LAP_MIN(size, UINT64_MAX - address)};
}

static bool take_stack(struct lap_process *process, const struct lap_event *event)
{
    struct lap_thread *thread = thread_of(process, event);
    struct lap_own_stack own = {0};

    if (!thread || !lap_own_read(event, LAP_OWN_STACK, &process->pool, &own))
        return false;

    struct lap_saved_memory_piece piece = piece_at(own.address, own.memory.data, own.memory.size);
    return !piece.size || LAP_VEC_PUSH(&thread->stack, piece);
}

static bool take_region(struct lap_process *process, const struct lap_event *event)
{
    static uint8_t zeros[LONGEST_ZEROS]; /* Not const, so that it takes no room in the library. */
    struct lap_own_region own = {0};

    if (!lap_own_read(event, LAP_OWN_REGION, &process->pool, &own))
        return false;

    struct lap_saved_memory_piece data = piece_at(own.address, own.memory.data, own.memory.size);
    struct lap_saved_memory_piece blank =
        piece_at(data.address + data.size, zeros,
                 LAP_MIN(own.zeros, LAP_MIN(sizeof zeros, ALL_ZEROS - process->zeros)));
    process->zeros += blank.size;
    return (!data.size || LAP_VEC_PUSH(&process->regions, data)) &&
           (!blank.size || LAP_VEC_PUSH(&process->regions, blank));
}

static bool take_wait(struct lap_process *process, const struct lap_event *event)
{
    struct lap_thread *thread = thread_of(process, event);
    struct lap_own_wait own = {0};

    if (!thread || !lap_own_read(event, LAP_OWN_WAIT, &process->pool, &own))
        return false;
    thread->wait = (struct lap_thread_wait){own.kind, own.lock, own.owner};
    return true;
}

static bool take_tls(struct lap_process *process, const struct lap_event *event)
{
    struct lap_thread *thread = thread_of(process, event);
    struct lap_own_tls own = {0};

    if (!thread || !lap_own_read(event, LAP_OWN_TLS, &process->pool, &own))
        return false;
    thread->thread_pointer = own.pointer;
    thread->error = own.error;
    return true;
}

static bool take_frames(struct lap_process *process, const struct lap_event *event)
{
    struct lap_thread *thread = thread_of(process, event);
    struct lap_own_frames own = {0};

    if (!thread || !lap_own_read(event, LAP_OWN_FRAMES, &process->pool, &own))
        return false;
    thread->frames = own.frames.frames;
    thread->frame_count = own.frames.depth;
    thread->frames_cut = own.frames.cut;
    return true;
}

int64_t lap_loss_end_ns(const struct lap_event *event)
{
    return LAP_MAX(event->time_ns, (int64_t)integer_of(lap_fields_find(event->fields, "until_ns")));
}

bool lap_loss_of_event(const struct lap_event *event, struct lap_pool *pool, struct lap_loss *out)
{
    struct lap_own_lost own = {0};
    bool read = lap_own_read(event, LAP_OWN_LOST, pool, &own);

    *out = (struct lap_loss){own.tid, own.what, own.reason, own.count};
    return read;
}

static bool take_loss(struct lap_process *process, const struct lap_event *event)
{
    struct lap_loss loss;

    return lap_loss_of_event(event, &process->pool, &loss) && LAP_VEC_PUSH(&process->losses, loss);
}

static bool take_complete(struct lap_process *process, const struct lap_event *event)
{
    struct lap_own_complete own = {0};

    return lap_own_read(event, LAP_OWN_COMPLETE, &process->pool, &own) &&
           LAP_VEC_PUSH(&process->completes,
                        ((struct lap_complete){event->tid, (int64_t)own.from_ns}));
}

static bool take_annotation(struct lap_process *process, const struct lap_event *event)
{
    struct lap_own_annotation own = {0};

    return lap_own_read(event, LAP_OWN_ANNOTATION, &process->pool, &own) &&
           LAP_VEC_PUSH(&process->annotations, ((struct lap_key_value){own.key, own.value}));
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct lap_key_value *)a)->key, ((const struct lap_key_value *)b)->key);
}

static bool take(struct lap_process *process, const struct lap_event *event)
{
    static bool (*const takers[LAP_OWN_COUNT + 1])(struct lap_process *,
                                                   const struct lap_event *) = {
        [LAP_OWN_PROCESS] = take_process,
        [LAP_OWN_CAUSE] = take_cause,
        [LAP_OWN_MODULE] = take_module,
        [LAP_OWN_THREAD] = take_thread,
        [LAP_OWN_REGISTERS] = take_registers,
        [LAP_OWN_STACK] = take_stack,
        [LAP_OWN_LOST] = take_loss,
        [LAP_OWN_COMPLETE] = take_complete,
        [LAP_OWN_TLS] = take_tls,
        [LAP_OWN_WAIT] = take_wait,
        [LAP_OWN_REGION] = take_region,
        [LAP_OWN_FRAMES] = take_frames,
        [LAP_OWN_ANNOTATION] = take_annotation,
    };
    enum lap_own id = lap_own_named(event->class->name);

    return !takers[id] || takers[id](process, event);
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
    /* A damaged dump may name another processor after its registers. */
    LAP_VEC_FOR (thread, &process->threads)
        thread->known &= lap_arch_all_registers(lap_arch_info(process->arch));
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
    LAP_VEC_FREE(&process->completes);
    LAP_VEC_FREE(&process->regions);
    LAP_VEC_FREE(&process->annotations);
    lap_pool_free(&process->pool);
    free(process);
}

/* Of two that are there together, one lies in a gap of the other, as the vDSO may. */
static bool replaces(const struct lap_module *module, const struct lap_module *earlier)
{
    if (module->mapped && earlier->mapped)
        return module->start >= earlier->start;
    return module->since_ns >= earlier->since_ns;
}

const struct lap_module *lap_process_module_at(const struct lap_process *process, uint64_t address,
                                               int64_t time_ns)
{
    const struct lap_module *found = NULL, *first = NULL;

    LAP_VEC_FOR (module, &process->modules) {
        if (address < module->start || address >= module->end)
            continue;
        if (time_ns == LAP_AT_DUMP && !module->mapped)
            continue;
        if (!first || module->since_ns < first->since_ns)
            first = module;
        if (module->since_ns <= time_ns && (!found || replaces(module, found)))
            found = module;
    }
    /* A library may have called recorded functions long before the recorder first met it. */
    return found ? found : first;
}

const struct lap_thread *lap_process_thread(const struct lap_process *process, int32_t tid)
{
    LAP_VEC_FOR (thread, &process->threads)
        if (thread->tid == tid)
            return thread;
    return NULL;
}

static const uint8_t *find_memory(const struct lap_saved_memory_piece *pieces, size_t count,
                                  uint64_t address, size_t *size)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = address - pieces[i].address;

        if (offset < pieces[i].size) {
            *size = pieces[i].size - offset;
            return pieces[i].bytes + offset;
        }
    }
    *size = 0;
    return NULL;
}

const uint8_t *lap_thread_memory(const struct lap_thread *thread, uint64_t address, size_t *size)
{
    return find_memory(thread->stack.items, thread->stack.count, address, size);
}

const uint8_t *lap_process_memory(const struct lap_process *process, uint64_t address, size_t *size)
{
    LAP_VEC_FOR (thread, &process->threads) {
        const uint8_t *bytes = lap_thread_memory(thread, address, size);

        if (bytes)
            return bytes;
    }
    return find_memory(process->regions.items, process->regions.count, address, size);
}

uint64_t lap_process_signature_bits(const struct lap_process *process)
{
    const struct lap_arch_info *arch = lap_arch_info(process->arch);
    uint64_t used = 0;

    LAP_VEC_FOR (module, &process->modules)
        used |= module->start;
    LAP_VEC_FOR (thread, &process->threads)
        used |= lap_arch_untag(arch, thread->registers[arch->sp]);
    return lap_arch_signature_bits(arch, used);
}
