/*
 * A dump as a minidump, with the streams that Breakpad and Crashpad write on Linux. Its parts refer
 * to each other by their offsets in the file. The header comes first, then all the memory, and then
 * the tables, which are built in a buffer.
 */
#include "base/macros.h"
#include "views/export/export.h"

#include <iconv.h>

enum stream_type {
    THREAD_LIST = 3,
    MODULE_LIST = 4,
    MEMORY_LIST = 5,
    EXCEPTION = 6,
    SYSTEM_INFO = 7,
    MISC_INFO = 15,
    THREAD_NAMES = 24,
    CRASHPAD_INFO = 0x43500001,
};

enum {
    MAX_STREAMS = 8,
    MAX_REGIONS = 4096, /* Breakpad's processor refuses a longer memory list. */
    PLATFORM_LINUX = 0x8201,
    ELF_BUILD_ID = 0x4270454c,
};

#define DUMP_REQUESTED UINT32_MAX /* In place of a signal. */
#define PACKED __attribute__((packed))

struct location {
    uint32_t size, offset;
};

struct header {
    char magic[4];
    uint32_t version, stream_count, directory, checksum, time;
    uint64_t flags;
};

struct stream {
    uint32_t type;
    struct location location;
};

struct region {
    uint64_t address;
    struct location location;
};

struct thread_entry {
    uint32_t tid, suspend_count, priority_class, priority;
    uint64_t environment_block;
    struct region stack;
    struct location context;
};

struct PACKED name_entry {
    uint32_t tid;
    uint64_t name;
};

struct PACKED module_entry {
    uint64_t start;
    uint32_t size, checksum, time, path, version[13];
    struct location build_id, misc;
    uint32_t reserved[4];
};

struct exception {
    uint32_t tid, padding, signal, code;
    uint64_t nested, address, parameters[16];
    struct location context;
};

struct system_info {
    uint16_t processor, level, revision;
    uint8_t processor_count, product;
    uint32_t version[3], platform, description, suite, cpu[6];
};

struct misc_info {
    uint32_t size, valid, pid, start_time, user_time, kernel_time;
};

struct crashpad_info {
    uint32_t version;
    uint8_t report_id[16], client_id[16];
    struct location annotations, modules;
};

struct minidump {
    const struct lap_process *process;
    struct lap_saved_memory memory;
    uint32_t *offsets; /* By piece of memory: where it is in the file, or 0 if it is left out. */
    uint64_t tables_offset;
    struct lap_out tables;
    struct stream streams[MAX_STREAMS];
    uint32_t stream_count;
    struct lap_pool pool;
};

static void end_minidump(struct minidump *dump)
{
    lap_saved_memory_free(&dump->memory);
    lap_out_close(&dump->tables);
    lap_pool_free(&dump->pool);
}

/* Adds bytes to what was put last. */
static struct location extend(struct minidump *dump, struct location start, const void *bytes,
                              size_t size)
{
    lap_out_bytes(&dump->tables, bytes, size);
    return (struct location){start.size + (uint32_t)size, start.offset};
}

static struct location put(struct minidump *dump, const void *bytes, size_t size)
{
    lap_out_bytes(&dump->tables, (char[8]){0}, -(dump->tables_offset + dump->tables.used) & 7);
    return extend(dump, (struct location){0, (uint32_t)(dump->tables_offset + dump->tables.used)},
                  bytes, size);
}

/* A count of bytes or entries, and then those. */
static struct location put_counted(struct minidump *dump, size_t count, const void *items,
                                   size_t size)
{
    return extend(dump, put(dump, &(uint32_t){(uint32_t)count}, 4), items, size);
}

static uint32_t put_text(struct minidump *dump, const void *text, size_t size)
{
    return extend(dump, put_counted(dump, size, text, size), (char[2]){0}, 2).offset;
}

/* A byte that is not UTF-8 is left out. */
static uint32_t put_utf16(struct minidump *dump, const char *text)
{
    char wide[8192], *from = (char *)text, *to = wide;
    size_t left = strlen(text), room = sizeof wide;
    iconv_t converter = iconv_open("UTF-16LE//IGNORE", "UTF-8");

    if (converter != (iconv_t)-1) {
        iconv(converter, &from, &left, &to, &room);
        iconv_close(converter);
    }
    return put_text(dump, wide, sizeof wide - room);
}

static void add_stream(struct minidump *dump, enum stream_type type, struct location location)
{
    dump->streams[dump->stream_count++] = (struct stream){type, location};
}

/* The index of the piece of memory that holds an address, or SIZE_MAX. */
static size_t piece_at(const struct minidump *dump, uint64_t address)
{
    const struct lap_saved_memory_piece *piece = lap_saved_memory_next(&dump->memory, address);

    return piece && piece->address <= address ? (size_t)(piece - dump->memory.pieces.items)
                                              : SIZE_MAX;
}

/* Every stack, then what registers point to, then the rest. Returns how many are left out. */
static size_t choose_memory(struct minidump *dump)
{
    const struct lap_arch_info *arch = lap_arch_info(dump->process->arch);
    size_t count = dump->memory.pieces.count, chosen = 0;

    for (unsigned n = 0; n < arch->register_count; n++) {
        LAP_VEC_FOR (thread, &dump->process->threads) {
            size_t i = piece_at(dump, thread->registers[(arch->sp + n) % arch->register_count]);

            if (i < count && !dump->offsets[i] && (n == 0 || chosen < MAX_REGIONS))
                chosen += dump->offsets[i] = 1;
        }
    }
    for (size_t i = 0; i < count && chosen < MAX_REGIONS; i++)
        if (!dump->offsets[i])
            chosen += dump->offsets[i] = 1;

    dump->tables_offset = sizeof(struct header);
    for (size_t i = 0; i < count; i++) {
        if (!dump->offsets[i])
            continue;
        dump->offsets[i] = (uint32_t)dump->tables_offset;
        dump->tables_offset += dump->memory.pieces.items[i].size;
    }
    return count - chosen;
}

static struct region region_of(const struct minidump *dump, size_t index)
{
    if (index >= dump->memory.pieces.count)
        return (struct region){0};

    const struct lap_saved_memory_piece *piece = &dump->memory.pieces.items[index];
    return (struct region){piece->address, {(uint32_t)piece->size, dump->offsets[index]}};
}

static void put_memory_list(struct minidump *dump, size_t count)
{
    struct location list = put_counted(dump, count, "", 0);

    for (size_t i = 0; i < dump->memory.pieces.count; i++) {
        struct region region = region_of(dump, i);

        if (region.location.offset)
            list = extend(dump, list, &region, sizeof region);
    }
    add_stream(dump, MEMORY_LIST, list);
}

/* A minidump cannot say that one register is unknown; such a one is zero. */
static struct location put_context(struct minidump *dump, const struct lap_thread *thread)
{
    const struct lap_arch_info *arch = lap_arch_info(dump->process->arch);
    uint8_t context[LAP_MAX_MINIDUMP_CONTEXT] = {0};

    memcpy(context + arch->minidump.flags_offset, &arch->minidump.flags, 4);
    for (unsigned i = 0; i < arch->register_count; i++)
        if (thread->known >> i & 1)
            memcpy(context + arch->minidump.offsets[i], &thread->registers[i],
                   i == arch->flags ? 4 : 8);
    return put(dump, context, arch->minidump.context_size);
}

static void put_exception(struct minidump *dump, const struct thread_entry *thread)
{
    const struct lap_cause *cause = dump->process->causes.items;
    struct exception exception = {thread->tid, .signal = DUMP_REQUESTED,
                                  .context = thread->context};

    if (dump->process->causes.count && cause->signal) {
        exception.signal = (uint32_t)cause->signal;
        exception.code = (uint32_t)cause->code;
        exception.address = cause->address;
    }
    add_stream(dump, EXCEPTION, put(dump, &exception, sizeof exception));
}

static bool put_threads(struct minidump *dump)
{
    const struct lap_process *process = dump->process;
    const struct lap_thread nobody = {.tid = process->pid, .comm = ""};
    size_t count = LAP_MAX(process->threads.count, 1), blamed = 0;
    struct thread_entry *threads = LAP_POOL_NEW(&dump->pool, struct thread_entry, count);
    struct name_entry *names = LAP_POOL_NEW(&dump->pool, struct name_entry, count);

    if (!threads || !names)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct lap_thread *thread =
            process->threads.count ? &process->threads.items[i] : &nobody;
        uint64_t sp = thread->registers[lap_arch_info(process->arch)->sp];

        threads[i] = (struct thread_entry){(uint32_t)thread->tid,
                                           .stack = region_of(dump, piece_at(dump, sp)),
                                           .context = put_context(dump, thread)};
        names[i] = (struct name_entry){(uint32_t)thread->tid, put_utf16(dump, thread->comm)};
        if (process->causes.count && process->causes.items[0].tid == thread->tid)
            blamed = i;
    }
    add_stream(dump, THREAD_LIST, put_counted(dump, count, threads, count * sizeof *threads));
    add_stream(dump, THREAD_NAMES, put_counted(dump, count, names, count * sizeof *names));
    put_exception(dump, &threads[blamed]);
    return true;
}

static struct module_entry describe_module(struct minidump *dump, const struct lap_module *module)
{
    struct module_entry entry = {module->start, (uint32_t)(module->end - module->start),
                                 .path = put_utf16(dump, module->path)};

    if (module->build_id_size)
        entry.build_id = extend(dump, put(dump, &(uint32_t){ELF_BUILD_ID}, 4), module->build_id,
                                module->build_id_size);
    return entry;
}

/* Readers take the first module for the program. */
static bool put_modules(struct minidump *dump)
{
    const struct lap_process *process = dump->process;
    struct module_entry *entries =
        LAP_POOL_NEW(&dump->pool, struct module_entry, process->modules.count + 1);
    size_t count = 0;

    if (!entries)
        return false;
    for (int program = 1; program >= 0; program--)
        LAP_VEC_FOR (module, &process->modules)
            if (module->mapped && (strcmp(module->path, process->executable) == 0) == program)
                entries[count++] = describe_module(dump, module);
    add_stream(dump, MODULE_LIST, put_counted(dump, count, entries, count * sizeof *entries));
    return true;
}

static void put_system(struct minidump *dump)
{
    const struct lap_process *process = dump->process;
    struct system_info system = {lap_arch_info(process->arch)->minidump.processor,
                                 .platform = PLATFORM_LINUX,
                                 .description = put_utf16(dump, "Linux")};
    struct misc_info misc = {sizeof misc, .valid = 1, .pid = (uint32_t)process->pid};

    add_stream(dump, SYSTEM_INFO, put(dump, &system, sizeof system));
    add_stream(dump, MISC_INFO, put(dump, &misc, sizeof misc));
}

static void add_annotation(struct minidump *dump, uint32_t *pairs, size_t *count, const char *key,
                           const char *value)
{
    if (!value || !*value)
        return;
    pairs[2 * *count] = put_text(dump, key, strlen(key));
    pairs[2 * (*count)++ + 1] = put_text(dump, value, strlen(value));
}

/* What a minidump has no place for goes into Crashpad's annotations, which servers show. */
static bool put_annotations(struct minidump *dump, const struct lap_losses *losses)
{
    const struct lap_process *process = dump->process;
    size_t count = 0, loss_count = lap_losses_count(losses);
    uint32_t *pairs =
        LAP_POOL_NEW(&dump->pool, uint32_t, 2 * (process->annotations.count + loss_count + 4));

    if (!pairs)
        return false;
    LAP_VEC_FOR (annotation, &process->annotations)
        add_annotation(dump, pairs, &count, annotation->key, annotation->value);
    add_annotation(dump, pairs, &count, "lastlap.hostname", process->hostname);
    if (process->causes.count) {
        add_annotation(dump, pairs, &count, "lastlap.cause", process->causes.items[0].name);
        add_annotation(dump, pairs, &count, "lastlap.reason", process->causes.items[0].reason);
    }
    for (size_t i = 0; i < loss_count; i++) {
        const char *key = lap_pool_format(&dump->pool, "lastlap.loss.%zu", i + 1);

        if (!key)
            return false;
        add_annotation(dump, pairs, &count, key, lap_losses_at(losses, i));
    }

    struct crashpad_info info = {1, .annotations = put_counted(dump, count, pairs, 8 * count)};
    add_stream(dump, CRASHPAD_INFO, put(dump, &info, sizeof info));
    return true;
}

int lap_export_minidump(const struct lap_export *job, struct lap_out *out, struct lap_error *err)
{
    LAP_SCOPED(end_minidump) struct minidump dump = {0};
    int status = lap_export_gather_process(job, &dump.process, &dump.memory, err);

    if (status < 0)
        return status;

    size_t pieces = dump.memory.pieces.count;
    dump.offsets = LAP_POOL_NEW(&dump.pool, uint32_t, pieces + 1);
    if (!dump.offsets || lap_out_open(&dump.tables, -1, err) < 0)
        return lap_fail_memory(err);

    size_t left_out = choose_memory(&dump);
    if (left_out)
        lap_problem(&job->losses->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "%zu pieces of memory are left out, since Breakpad reads %d at most; "
                    "a core holds them all",
                    left_out, MAX_REGIONS);
    put_system(&dump);
    put_memory_list(&dump, pieces - left_out);
    if (!put_threads(&dump) || !put_modules(&dump) || !put_annotations(&dump, job->losses))
        return lap_fail_memory(err);

    struct header header = {
        {'M', 'D', 'M', 'P'},
        0xa793,
        dump.stream_count,
        put(&dump, dump.streams, dump.stream_count * sizeof *dump.streams).offset,
        .time = (uint32_t)(lap_process_wall_ns(dump.process, dump.process->dump_ns) / 1000000000),
    };
    if (dump.tables.error)
        return lap_fail_memory(err);
    if (dump.tables_offset + dump.tables.used > UINT32_MAX)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "a minidump holds 4 GiB at most");
    lap_out_bytes(out, &header, sizeof header);
    for (size_t i = 0; i < pieces; i++)
        if (dump.offsets[i])
            lap_out_bytes(out, dump.memory.pieces.items[i].bytes, dump.memory.pieces.items[i].size);
    lap_out_bytes(out, dump.tables.data, dump.tables.used);
    return 0;
}
