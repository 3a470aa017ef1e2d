/*
 * The memory that a dump holds apart from references: stacks, the failing threads' thread-local
 * storage and what their pointers lead to, and the executable's globals. No secret is among it.
 */
#include "dump/stream.h"

enum {
    PAGE = 4096,
    OVERFLOW_REACH = 1 << 20, /* How far below its stack an overflowing thread may point. */

    LARGEST_TLS = 64 << 10,
    THREAD_HEADER = 64, /* Of libc's block at the thread pointer. */

    POINTER_WORDS = 512, /* Of the innermost frames. */
    MOST_POINTERS = 64,
    BEFORE_POINTER = 32, /* Where an allocator keeps its header. */
    AFTER_POINTER = 256,

    OBJECT_WORDS = 128, /* Of a typed reference, in which containers are looked for. */
    MOST_OBJECTS = 256,
    LARGEST_CONTENTS = 1024,
    ALL_CONTENTS = 256 << 10,
    LONGEST_COUNT = 1 << 22, /* A larger number beside a pointer is not taken for its length. */

    GLOBALS_SHARE = 16, /* Of the references' budget. */
    SCAN_FACTOR = 8,    /* Pages of zeros take no room, but reading them takes time. */
};

struct saver {
    struct lap_dump *dump;
    struct lap_stream *stream;
    struct lap_memory *memory;
    const struct lap_dump_thread *thread; /* NULL: the process. */
    const char *what;                     /* NULL: a stack. */
    uint64_t budget;                      /* For bytes that are not in a page of zeros. */
};

static void put_region(const struct saver *saver, uint64_t address, const unsigned char *bytes,
                       size_t size, uint64_t zeros)
{
    int32_t tid = saver->thread ? saver->thread->tid : -1;

    if (!saver->what)
        LAP_DUMP_OWN(saver->dump, saver->stream, STACK, stack, tid, address, {bytes, size});
    else if (size || zeros)
        LAP_DUMP_OWN(saver->dump, saver->stream, REGION, region, tid, saver->what, address,
                     {bytes, size}, zeros);
}

/* How many of the bytes, a page's worth at a time, are zeros; or else are not. */
static size_t run_of(bool zeros, const unsigned char *bytes, size_t size)
{
    size_t run = 0;

    for (size_t step; (step = LAP_MIN(PAGE, size - run)); run += step)
        if ((!bytes[run] && memcmp(bytes + run, bytes + run + 1, step - 1) == 0) != zeros)
            break;
    return run;
}

static void put_compactly(struct saver *saver, uint64_t address, const unsigned char *bytes,
                          size_t size)
{
    for (size_t done = 0; done < size && saver->budget;) {
        size_t data = run_of(false, bytes + done, LAP_MIN(size - done, saver->budget));
        size_t zeros = run_of(true, bytes + done + data, size - done - data);

        put_region(saver, address + done, bytes + done, data, zeros);
        saver->budget -= data;
        done += data + zeros;
        if (!data && !zeros)
            saver->budget = 0;
    }
}

/* Secrets and unreadable pages split a range into several events. */
static void save(struct saver *saver, uint64_t start, uint64_t end)
{
    const struct lap_dump *dump = saver->dump;

    for (uint64_t address = start; address < end && saver->budget;) {
        const struct lap_range *secret = lap_secret_after(dump, address);

        if (secret && secret->start <= address) {
            address = secret->start + secret->size;
            continue;
        }

        size_t size =
            LAP_MIN((secret ? LAP_MIN(secret->start, end) : end) - address, LAP_LARGEST_STACK);
        size = lap_memory_read(saver->memory, address, dump->region, size);
        if (size && saver->what)
            put_compactly(saver, address, dump->region, size);
        else if (size)
            put_region(saver, address, dump->region, size, 0);
        address += size ? size : LAP_MIN(PAGE - address % PAGE, end - address);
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

static struct lap_range stack_of(const struct lap_dump *dump, const struct lap_dump_thread *thread,
                                 uint64_t limit)
{
    unsigned sp = lap_arch_info(dump->arena->identity.arch)->sp;

    return thread->known >> sp & 1 ? find_stack(dump, thread->registers[sp], limit)
                                   : (struct lap_range){0};
}

void lap_regions_write_stack(struct lap_dump *dump, struct lap_stream *stream,
                             const struct lap_dump_thread *thread, uint64_t limit)
{
    const struct lap_dump_request *request = dump->request;
    struct saver saver = {dump,   stream, request->memory ? request->memory : request->saved_memory,
                          thread, NULL,   UINT64_MAX};
    struct lap_range stack = stack_of(dump, thread, limit);

    if (saver.memory && dump->region)
        save(&saver, stack.start, stack.start + stack.size);
}

static bool overlaps(uint64_t address, uint64_t size, uint64_t start, uint64_t end)
{
    return address && start < address + size && address < end;
}

/* The arena holds copies of the program's memory, secret or not. */
static bool is_recorders(const struct lap_dump *dump, uint64_t start, uint64_t end)
{
    const struct lap_arena *arena = dump->arena;
    bool found =
        overlaps(arena->identity.address, lap_arena_head_size(arena->identity.version), start, end);

    for (unsigned part = 0; part < LAP_TABLE_PARTS && !found; part++)
        found =
            overlaps(arena->places[LAP_TABLE_NOTES][part].address, lap_part_size(part), start, end);
    for (size_t i = 0; i < dump->ring_count && !found; i++)
        found = overlaps(dump->rings[i].place.address,
                         lap_ring_size(&dump->rings[i]) +
                             (uint64_t)dump->rings[i].rare_count * LAP_PACKET_SIZE,
                         start, end);
    return found;
}

/* The memory around an address, within its mapping. Empty unless that holds the program's data. */
static struct lap_range data_around(const struct lap_dump *dump, uint64_t address, uint64_t before,
                                    uint64_t after)
{
    const struct lap_dump_mapping *mapping = lap_mapping_after(dump, address);

    if (!mapping || address < mapping->start || !mapping->readable || mapping->executable ||
        lap_mapping_is_device(mapping) || strstr(mapping->path, LAP_ARENA_SUFFIX))
        return (struct lap_range){0};

    uint64_t start = address - LAP_MIN(before, address - mapping->start);
    uint64_t end = address + LAP_MIN(after, mapping->end - address);
    return (struct lap_range){start, is_recorders(dump, start, end) ? 0 : end - start};
}

/* At most what the loader set aside beside the thread pointer. */
static uint64_t static_tls_size(const struct lap_dump *dump)
{
    uint64_t total = 0;
    Elf64_Phdr segments[LAP_MAX_SEGMENTS];

    for (size_t i = 0; i < dump->loaded.count; i++) {
        const struct lap_dump_module *module = &dump->loaded.items[i];
        size_t count = module->mapped ? lap_module_segments(dump->request->memory,
                                                            module->entry.start, segments)
                                      : 0;

        for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++)
            if (segment->p_type == PT_TLS)
                total += LAP_MIN(segment->p_memsz, LARGEST_TLS) + LAP_MIN(segment->p_align, PAGE);
    }
    return LAP_MIN(total, LARGEST_TLS);
}

static void save_tls(struct saver *saver)
{
    bool below = lap_arch_info(saver->dump->arena->identity.arch)->tls_is_below;
    uint64_t size = static_tls_size(saver->dump);
    struct lap_range tls = data_around(saver->dump, saver->thread->thread_pointer, below ? size : 0,
                                       THREAD_HEADER + (below ? 0 : size));

    saver->what = "tls";
    save(saver, tls.start, tls.start + tls.size);
}

struct targets {
    size_t count;
    struct lap_range items[MOST_POINTERS]; /* By rising address. */
};

static void add_target(const struct lap_dump *dump, struct targets *targets, struct lap_range stack,
                       uint64_t pointer)
{
    pointer &= ~dump->tag_bits;
    if (targets->count == MOST_POINTERS || pointer - stack.start < stack.size)
        return;

    struct lap_range range = data_around(dump, pointer, BEFORE_POINTER, AFTER_POINTER);
    size_t place = 0;
    while (place < targets->count && targets->items[place].start < range.start)
        place++;
    if (!range.size || (place < targets->count && targets->items[place].start == range.start))
        return;
    memmove(&targets->items[place + 1], &targets->items[place],
            (targets->count++ - place) * sizeof range);
    targets->items[place] = range;
}

static void save_targets(struct saver *saver)
{
    const struct lap_dump *dump = saver->dump;
    const struct lap_dump_thread *thread = saver->thread;
    struct lap_range stack = stack_of(dump, thread, LAP_LARGEST_STACK);
    uint64_t words[POINTER_WORDS], first = LAP_ROUND_UP(stack.start, sizeof *words);
    size_t size = lap_memory_read(saver->memory, first, words, LAP_MIN(stack.size, sizeof words));
    struct targets targets = {0};

    for (unsigned i = 0; i < LAP_REGISTER_SLOTS; i++)
        if (thread->known >> i & 1)
            add_target(dump, &targets, stack, thread->registers[i]);
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (!lap_is_secret(dump, first + i * sizeof *words, sizeof *words))
            add_target(dump, &targets, stack, words[i]);

    saver->what = "pointed";
    for (size_t i = 0; i < targets.count;) {
        uint64_t start = targets.items[i].start, end = start;

        for (; i < targets.count && targets.items[i].start <= end; i++)
            end = LAP_MAX(end, targets.items[i].start + targets.items[i].size);
        save(saver, start, end);
    }
}

static bool may_save(const struct lap_dump *dump)
{
    return dump->request->memory && dump->region && !dump->withhold_memory;
}

void lap_regions_write_near(struct lap_dump *dump, struct lap_stream *stream,
                            const struct lap_dump_thread *thread)
{
    struct saver saver = {dump, stream, dump->request->memory, thread, .budget = UINT64_MAX};

    if (!may_save(dump))
        return;
    if (thread->thread_pointer)
        save_tls(&saver);
    save_targets(&saver);
}

/*
 * How much a word may point to, if it is that of a string, vector or span: those have an end after
 * it, or a count on one side. Without the type, an element is taken to have 8 bytes.
 */
static uint64_t contents_size(const uint64_t *words, size_t count, size_t index)
{
    uint64_t next = index + 1 < count ? words[index + 1] : 0,
             previous = index ? words[index - 1] : 0;

    if (next > words[index] && next - words[index] <= UINT32_MAX)
        return next - words[index];
    return 8 * LAP_MAX(next <= LONGEST_COUNT ? next : 0, previous <= LONGEST_COUNT ? previous : 0);
}

/* Goes `depth` levels down: a vector may hold strings. */
static void save_contents(struct saver *saver, struct lap_range object, unsigned depth)
{
    uint64_t words[OBJECT_WORDS];
    size_t size = LAP_MIN(object.size, sizeof words);
    size_t count = lap_is_secret(saver->dump, object.start, size)
                       ? 0
                       : lap_memory_read(saver->memory, object.start, words, size) / sizeof *words;

    for (size_t i = 0; i < count && saver->budget; i++) {
        uint64_t address = words[i] & ~saver->dump->tag_bits;
        uint64_t reach = LAP_MIN(contents_size(words, count, i), LARGEST_CONTENTS);
        struct lap_range contents = data_around(saver->dump, address, 0, reach);

        if (!contents.size || address - object.start < object.size)
            continue;
        save(saver, contents.start, contents.start + contents.size);
        if (depth > 1 && contents.start % sizeof *words == 0)
            save_contents(saver, contents, depth - 1);
    }
}

void lap_regions_write_contents(struct lap_dump *dump, struct lap_stream *stream)
{
    struct saver saver = {dump, stream, dump->request->memory, NULL, "contents", ALL_CONTENTS};
    uint64_t done[MOST_OBJECTS];
    size_t count = 0;

    for (size_t i = 0; i < dump->refs.count && count < MOST_OBJECTS && may_save(dump); i++) {
        const struct lap_ref *ref = &dump->refs.items[i];
        size_t seen = 0;

        if (!ref->is_typed || !ref->size)
            continue;
        while (seen < count && done[seen] != ref->address)
            seen++;
        if (seen < count || !lap_dump_time_left(dump))
            continue;
        done[count++] = ref->address;
        save_contents(&saver, (struct lap_range){ref->address, ref->size}, 2);
    }
}

void lap_regions_write_globals(struct lap_dump *dump, struct lap_stream *stream)
{
    struct saver saver = {dump, stream,    dump->request->memory,
                          NULL, "globals", dump->ref_budget / GLOBALS_SHARE};
    uint64_t scan_left = saver.budget * SCAN_FACTOR;
    const struct lap_module_entry *program = NULL;
    Elf64_Phdr segments[LAP_MAX_SEGMENTS];

    for (size_t i = 0; i < dump->loaded.count && !program; i++)
        if (dump->loaded.items[i].mapped &&
            strcmp(dump->loaded.items[i].entry.path, dump->arena->identity.executable) == 0)
            program = &dump->loaded.items[i].entry;
    if (!program || !may_save(dump) || !lap_dump_time_left(dump))
        return;

    size_t count = lap_module_segments(saver.memory, program->start, segments);
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        uint64_t start = program->bias + segment->p_vaddr,
                 size = LAP_MIN(segment->p_memsz, scan_left);

        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        save(&saver, start, start + lap_before_devices(dump, start, size));
        scan_left -= size;
    }
}
