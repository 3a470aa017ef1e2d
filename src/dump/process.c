/* The `process` stream: who it was, why it was dumped, and where each thread stood. */
#include "arena/check.h"
#include "dump/stream.h"

enum {
    CAUSE_STACK = 256 << 10,
    OTHER_STACK = 32 << 10,
    SMALLEST_STACK = 2 << 10,
    ALL_STACKS = 8 << 20,
    OVERFLOW_REACH = 1 << 20, /* How far below its stack an overflowing thread may point. */
    PAGE = 4096,
};

struct writer {
    struct lap_dump *dump;
    struct lap_stream *stream;
    struct lap_memory *memory; /* NULL: no stacks. */
    unsigned char *stack;
    const struct lap_arch_info *arch;
};

static const char no_comm[LAP_COMM_SIZE];

/* A thread's name, from the living or else from its history. */
static const char *comm_of(const struct lap_dump *dump, int32_t tid)
{
    for (size_t i = 0; i < dump->request->thread_count; i++)
        if (dump->request->threads[i].tid == tid)
            return dump->request->threads[i].comm;
    for (size_t i = 0; tid > 0 && i < dump->histories.count; i++) {
        const struct lap_history *history = &dump->histories.items[i];

        if (history->chunks.count && history->chunks.items[history->chunks.count - 1].tid == tid)
            return history->chunks.items[history->chunks.count - 1].comm;
    }
    return no_comm;
}

static void write_identity(const struct writer *writer)
{
    const struct lap_identity *identity = &writer->dump->arena->identity;
    struct lap_stream *stream = writer->stream;

    lap_stream_event(stream, LAP_OWN_PROCESS, writer->dump->time_ns, -1, no_comm);
    lap_stream_string(stream, identity->program);
    lap_stream_string(stream, identity->executable);
    lap_stream_string(stream, identity->hostname);
    lap_stream_string(stream, identity->boot_id);
    lap_stream_string(stream, writer->arch->name);
    lap_stream_uint(stream, identity->start.clock_ns, 8);
}

static void write_cause(const struct writer *writer, const struct lap_dump_cause *cause)
{
    struct lap_stream *stream = writer->stream;

    lap_stream_event(stream, LAP_OWN_CAUSE, writer->dump->time_ns, cause->tid,
                     comm_of(writer->dump, cause->tid));
    lap_stream_string(stream, cause->kind);
    lap_stream_string(stream, cause->reason);
    lap_stream_uint(stream, (uint32_t)cause->signal, 4);
    lap_stream_uint(stream, (uint32_t)cause->code, 4);
    lap_stream_uint(stream, (uint32_t)cause->sender, 4);
    lap_stream_uint(stream, cause->address, 8);
    lap_stream_uint(stream, cause->duration_ns, 8);
    lap_stream_uint(stream, cause->limit_ns, 8);
}

static void write_modules(const struct writer *writer)
{
    struct lap_stream *stream = writer->stream;
    lap_module_list modules = {0};

    lap_modules_list(writer->dump, &modules);
    for (size_t i = 0; i < modules.count; i++) {
        const struct lap_module_entry *entry = &modules.items[i].entry;

        lap_stream_event(stream, LAP_OWN_MODULE, writer->dump->time_ns, -1, no_comm);
        lap_stream_string(stream, entry->path);
        lap_stream_uint(stream, entry->start, 8);
        lap_stream_uint(stream, entry->end, 8);
        lap_stream_uint(stream, entry->bias, 8);
        lap_stream_uint(stream, entry->since_ns, 8);
        lap_stream_uint(stream, modules.items[i].mapped, 1);
        lap_stream_bytes(stream, entry->build_id_size, entry->build_id, entry->build_id_size);
    }
}

/* From just below the stack pointer, to the limit, the mapping's end or the environment. */
static struct lap_range find_stack(const struct lap_dump *dump, uint64_t sp, uint64_t limit)
{
    const struct lap_dump_request *request = dump->request;
    const struct lap_dump_mapping *mapping = lap_mapping_after(dump, sp);
    uint64_t start = sp - LAP_RED_ZONE, top = dump->arena->identity.environment.start;

    if (sp < LAP_RED_ZONE || sp > UINT64_MAX - OVERFLOW_REACH - limit)
        return (struct lap_range){0};
    if (request->mapping_count) {
        if (mapping && !mapping->readable)
            mapping = lap_mapping_after(dump, mapping->end);
        if (!mapping || mapping->start > sp + OVERFLOW_REACH || lap_mapping_is_device(mapping))
            return (struct lap_range){0};
        start = LAP_MAX(start, mapping->start);
        limit = LAP_MIN(limit, mapping->end - start);
    }
    return (struct lap_range){start, top > start ? LAP_MIN(limit, top - start) : limit};
}

static void write_stack(const struct writer *writer, const struct lap_dump_thread *thread,
                        uint64_t limit)
{
    const struct lap_dump *dump = writer->dump;
    struct lap_range stack = find_stack(dump, thread->registers[writer->arch->sp], limit);
    uint64_t end = stack.start + stack.size;

    for (uint64_t address = stack.start; address < end;) {
        const struct lap_range *secret = lap_secret_after(dump, address);

        if (secret && secret->start <= address) {
            address = secret->start + secret->size;
            continue;
        }

        size_t size = (secret ? LAP_MIN(secret->start, end) : end) - address;
        size = lap_memory_read(writer->memory, address, writer->stack, size);
        if (size) {
            lap_stream_event(writer->stream, LAP_OWN_STACK, dump->time_ns, thread->tid,
                             thread->comm);
            lap_stream_uint(writer->stream, address, 8);
            lap_stream_bytes(writer->stream, size, writer->stack, size);
        }
        address += size ? size : PAGE - address % PAGE;
    }
}

static void write_thread(const struct writer *writer, const struct lap_dump_thread *thread,
                         uint64_t stack_limit)
{
    const struct lap_dump *dump = writer->dump;
    uint64_t sp_bit = UINT64_C(1) << writer->arch->sp;
    uint64_t pc_bit = UINT64_C(1) << writer->arch->pc;
    /* The other registers hold the program's data. */
    uint64_t known = thread->known & (dump->withhold_memory ? sp_bit | pc_bit : UINT64_MAX);

    lap_stream_event(writer->stream, LAP_OWN_THREAD, dump->time_ns, thread->tid, thread->comm);
    if (!(known & lap_arch_all_registers(writer->arch)))
        return;
    lap_stream_event(writer->stream, LAP_OWN_REGISTERS, dump->time_ns, thread->tid, thread->comm);
    lap_stream_uint(writer->stream, known, 8);
    for (unsigned i = 0; i < writer->arch->register_count; i++)
        lap_stream_uint(writer->stream, known >> i & 1 ? thread->registers[i] : 0, 8);
    if ((known & sp_bit) && writer->memory && writer->stack && !dump->withhold_memory)
        write_stack(writer, thread, stack_limit);
}

static bool is_cause(const struct lap_dump_request *request, int32_t tid)
{
    for (size_t i = 0; i < request->cause_count; i++)
        if (request->causes[i].tid == tid)
            return true;
    return false;
}

static void write_threads(const struct writer *writer)
{
    const struct lap_dump_request *request = writer->dump->request;
    uint64_t share = ALL_STACKS / (request->thread_count + 1);

    share = LAP_MIN(LAP_MAX(share, SMALLEST_STACK), OTHER_STACK);
    for (int causes = 1; causes >= 0; causes--)
        for (size_t i = 0; i < request->thread_count; i++)
            if (is_cause(request, request->threads[i].tid) == causes)
                write_thread(writer, &request->threads[i], causes ? CAUSE_STACK : share);
}

/* The signal that a dead process noted, unless it lived on after it or died of another. */
static const struct lap_fault *find_last_fault(const struct lap_dump *dump)
{
    const struct lap_fault *fault = &dump->arena->fault;
    const struct lap_dump_cause *cause = &dump->request->causes[0];
    const uint64_t handler_time_ns = 1000000000;

    if (dump->request->thread_count || strcmp(cause->kind, "killed") != 0 || !fault->tid ||
        fault->check != lap_fault_check(fault) ||
        (cause->signal && cause->signal != fault->signal) ||
        dump->last_event_ns > fault->clock_ns + handler_time_ns)
        return NULL;
    return fault;
}

struct saved_stack {
    struct lap_memory memory;
    const struct lap_fault *fault;
};

static void read_saved_stack(struct lap_memory *self, struct lap_read *reads, size_t count)
{
    const struct lap_fault *fault = LAP_CONTAINER(self, struct saved_stack, memory)->fault;
    uint64_t size = LAP_MIN(fault->saved.size, sizeof fault->stack);

    for (struct lap_read *read = reads; read < reads + count; read++) {
        uint64_t offset = read->address - fault->saved.start;

        read->got = offset < size ? LAP_MIN(read->size, size - offset) : 0;
        if (read->got)
            memcpy(read->into, fault->stack + offset, read->got);
    }
}

static void write_faulting_thread(struct writer writer, const struct lap_fault *fault)
{
    struct lap_dump_thread thread = {.tid = fault->tid, .known = fault->known};
    struct saved_stack saved = {{read_saved_stack}, fault};

    memcpy(thread.comm, comm_of(writer.dump, thread.tid), sizeof thread.comm);
    memcpy(thread.registers, fault->registers, sizeof thread.registers);
    writer.memory = &saved.memory;
    write_thread(&writer, &thread, sizeof fault->stack);
}

void lap_process_write(struct lap_dump *dump, struct lap_stream *stream)
{
    const struct lap_dump_request *request = dump->request;
    const struct lap_fault *fault = find_last_fault(dump);
    struct writer writer = {dump, stream, request->memory,
                            lap_scratch_alloc(&dump->scratch, CAUSE_STACK),
                            lap_arch_info(dump->arena->identity.arch)};

    write_identity(&writer);
    for (size_t i = 0; i < request->cause_count; i++)
        write_cause(&writer, &request->causes[i]);
    if (fault)
        write_cause(&writer, &(struct lap_dump_cause){"signal", "no dump was made at the time",
                                                      fault->tid, fault->signal, fault->code,
                                                      fault->sender, fault->address});
    write_modules(&writer);
    write_threads(&writer);
    if (fault)
        write_faulting_thread(writer, fault);
    for (size_t i = 0; i < dump->losses.count; i++)
        lap_stream_loss(stream, dump->time_ns, comm_of(dump, dump->losses.items[i].tid),
                        &dump->losses.items[i]);
}
