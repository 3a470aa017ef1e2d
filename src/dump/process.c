/* The `process` stream: who it was, why it was dumped, and where each thread stood. */
#include "arena/annotations.h"
#include "arena/moved.h"
#include "dump/stream.h"
#include "dump/waits.h"
#include "os/line.h"

enum {
    OTHER_STACK = 32 << 10,
    SMALLEST_STACK = 2 << 10,
    ALL_STACKS = 8 << 20,
    LONGEST_MESSAGE = 4096,
};

/* A thread's name, from the living or else from its history. */
static const char *comm_of(const struct lap_dump *dump, int32_t tid)
{
    static const char no_comm[LAP_COMM_SIZE];

    for (size_t i = 0; tid > 0 && i < dump->request->thread_count; i++)
        if (dump->request->threads[i].tid == tid)
            return dump->request->threads[i].comm;
    for (size_t i = 0; tid > 0 && i < dump->histories.count; i++) {
        const struct lap_history *history = &dump->histories.items[i];

        if (history->chunks.count && history->chunks.items[history->chunks.count - 1].tid == tid)
            return history->chunks.items[history->chunks.count - 1].comm;
    }
    return no_comm;
}

void lap_process_put(const struct lap_dump *dump, struct lap_stream *stream, enum lap_own id,
                     const void *values)
{
    int32_t tid = *(const int32_t *)values;
    bool same_thread = stream->in_packet && stream->packet.tid == tid;

    lap_stream_own(stream, id, values, dump->time_ns,
                   same_thread ? stream->packet.comm : comm_of(dump, tid));
}

static void write_cause(struct lap_dump *dump, struct lap_stream *stream,
                        const struct lap_dump_cause *cause)
{
    size_t length = cause->message ? strnlen(cause->message, LONGEST_MESSAGE + 1) : 0;
    char message[LONGEST_MESSAGE + sizeof LAP_CUT_MARK] = "";

    if (length && !dump->withhold_memory && !lap_is_secret(dump, cause->message_address, length))
        LAP_FORMAT(message, "%.*s%s", (int)LAP_MIN(length, LONGEST_MESSAGE), cause->message,
                   length > LONGEST_MESSAGE ? LAP_CUT_MARK : "");
    LAP_DUMP_OWN(dump, stream, CAUSE, cause, .tid = cause->tid, .kind = cause->kind,
                 .reason = cause->reason, .signal = cause->signal, .code = cause->code,
                 .sender = cause->sender, .address = cause->address,
                 .duration_ns = cause->duration_ns, .limit_ns = cause->limit_ns, .message = message,
                 .exception_type = cause->exception_type,
                 .thrown_at = {cause->thrown_at, cause->thrown_count});
}

static void write_annotations(struct lap_dump *dump, struct lap_stream *stream)
{
    struct lap_annotation *slots = lap_scratch_alloc(&dump->scratch, LAP_ANNOTATIONS_SIZE);
    struct lap_text given = lap_text_of(dump->request->annotations), entry;
    const char *fault;
    size_t count = 0;

    if (!slots)
        return;
    if (dump->source.file || dump->source.address)
        lap_arena_read_table(&dump->source, LAP_TABLE_ANNOTATIONS, LAP_ANNOTATIONS_OFFSET, slots,
                             LAP_ANNOTATIONS_SIZE);
    else
        while (count < LAP_ANNOTATION_SLOTS &&
               lap_annotation_parse(&given, &entry, &slots[count], &fault))
            if (!fault) {
                slots[count].order = count + 1;
                count++;
            }
    for (size_t i = 0; i < LAP_ANNOTATION_SLOTS; i++)
        if (lap_annotation_is_current(slots, i) && slots[i].value[0])
            LAP_DUMP_OWN(dump, stream, ANNOTATION, annotation, -1, slots[i].key, slots[i].value);
}

void lap_process_write_head(struct lap_dump *dump, struct lap_stream *stream)
{
    const struct lap_identity *identity = &dump->arena->identity;

    LAP_DUMP_OWN(dump, stream, PROCESS, process, .tid = -1, .program = identity->program,
                 .executable = identity->executable, .hostname = identity->hostname,
                 .boot_id = identity->boot_id, .arch = lap_arch_info(identity->arch)->name,
                 .start_ns = identity->start.clock_ns);
    for (size_t i = 0; i < dump->request->cause_count; i++)
        write_cause(dump, stream, &dump->request->causes[i]);
    write_annotations(dump, stream);
    lap_modules_list(dump);
    for (size_t i = 0; i < dump->loaded.count; i++) {
        const struct lap_module_entry *entry = &dump->loaded.items[i].entry;

        LAP_DUMP_OWN(dump, stream, MODULE, module, .tid = -1, .path = entry->path,
                     .start = entry->start, .end = entry->end, .bias = entry->bias,
                     .since_ns = entry->since_ns, .mapped = dump->loaded.items[i].mapped,
                     .build_id = {entry->build_id, entry->build_id_size});
    }
    lap_stream_end_packet(stream);
}

static void write_registers(const struct lap_dump *dump, struct lap_stream *stream,
                            const struct lap_dump_thread *thread)
{
    const struct lap_arch_info *arch = lap_arch_info(dump->arena->identity.arch);
    uint64_t known = thread->known & lap_arch_all_registers(arch);

    /* The other registers hold the program's data. */
    if (dump->withhold_memory)
        known &= UINT64_C(1) << arch->sp | UINT64_C(1) << arch->pc;
    if (!known)
        return;
    LAP_DUMP_OWN(dump, stream, REGISTERS, registers, thread->tid, known);
    for (unsigned i = 0; i < arch->register_count; i++)
        lap_stream_uint(stream, known >> i & 1 ? thread->registers[i] : 0, 8);
}

static void write_thread(struct lap_dump *dump, struct lap_stream *stream,
                         const struct lap_dump_thread *thread, const struct lap_wait *wait,
                         bool is_cause)
{
    uint64_t share = ALL_STACKS / (dump->request->thread_count + 1);

    lap_dump_lose(dump, thread->tid, "events", thread->in_record,
                  "its thread was stopped in the middle of recording it");
    lap_stream_own(stream, LAP_OWN_THREAD, &(struct lap_own_thread){thread->tid}, dump->time_ns,
                   thread->comm);
    write_registers(dump, stream, thread);
    if (dump->withhold_memory)
        return;
    if (wait && wait->kind)
        LAP_DUMP_OWN(dump, stream, WAIT, wait, thread->tid, wait->kind, wait->lock, wait->owner);
    if (!is_cause) {
        lap_regions_write_stack(dump, stream, thread,
                                LAP_MIN(LAP_MAX(share, SMALLEST_STACK), OTHER_STACK));
        return;
    }
    if (thread->thread_pointer || thread->has_errno)
        LAP_DUMP_OWN(dump, stream, TLS, tls, thread->tid, thread->thread_pointer,
                     thread->has_errno ? thread->error : -1);
    /* A full disk loses a whole packet, and each of these parts is worth more than the next. */
    lap_stream_end_packet(stream);
    lap_regions_write_stack(dump, stream, thread, LAP_LARGEST_STACK);
    lap_stream_end_packet(stream);
    lap_regions_write_near(dump, stream, thread);
}

/* A thread that stands in a hook's generated code is shown at the original instruction. */
static struct lap_dump_thread as_unpatched(struct lap_dump *dump, struct lap_dump_thread thread)
{
    const struct lap_arch_info *arch = lap_arch_info(dump->arena->identity.arch);
    uint64_t *pc = &thread.registers[arch->pc];

    if ((thread.known >> arch->pc & 1) && dump->request->memory && dump->region &&
        lap_memory_read(dump->request->memory, *pc - *pc % LAP_MOVED_PAGE, dump->region,
                        LAP_MOVED_PAGE) == LAP_MOVED_PAGE)
        lap_moved_to_origin(dump->region, pc, &thread.registers[arch->sp]);
    return thread;
}

static bool is_cause(const struct lap_dump_request *request, int32_t tid)
{
    for (size_t i = 0; i < request->cause_count; i++)
        if (request->causes[i].tid == tid)
            return true;
    return false;
}

void lap_process_write_threads(struct lap_dump *dump, struct lap_stream *stream)
{
    const struct lap_dump_request *request = dump->request;
    const struct lap_wait *waits =
        lap_waits_find(request, lap_arch_info(dump->arena->identity.arch), &dump->scratch);

    for (int causes = 1; causes >= 0; causes--) {
        for (size_t i = 0; i < request->thread_count; i++) {
            if (is_cause(request, request->threads[i].tid) != causes)
                continue;

            struct lap_dump_thread thread = as_unpatched(dump, request->threads[i]);
            write_thread(dump, stream, &thread, waits ? &waits[i] : NULL, causes);
        }
    }
}

void lap_process_write_losses(struct lap_dump *dump, struct lap_stream *stream)
{
    for (size_t i = 0; i < dump->losses.count; i++)
        lap_process_put(dump, stream, LAP_OWN_LOST, &dump->losses.items[i]);
}
