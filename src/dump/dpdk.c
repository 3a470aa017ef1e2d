/* DPDK's own trace: copies each thread's buffer, and transcodes it into a history like a ring's. */
#include "arena/clock.h"
#include "arena/switches.h"
#include "base/cursor.h"
#include "base/macros.h"
#include "dump/dpdk_buffer.h"
#include "dump/state.h"
#include "format/files.h"

enum {
    MAX_THREADS = 16384,
    MAX_BUFFER = 1 << 30,
    COPY_TRIES = 8,
    /* Of what one step writes: an instant and a header, or a field with its length. */
    MAX_STEP = 8 + LAP_DPDK_MAX_FIELD,
    /* The worst case is an instant and a header for each 8 bytes. */
    GROWTH = 4,
    DENSE_NS = 25000,          /* Between events that take up much of their thread's time. */
    PREEMPTED_NS = 1000000000, /* The longest that a thread is taken to wait for a CPU. */
};

struct thread {
    uint64_t buffer;
    int32_t tid;
};

struct reader {
    struct lap_dump *dump;
    const struct lap_dpdk_annex *annex;
    struct lap_dpdk_registry registry;
    LAP_LIST(struct thread) threads;
    const bool *wanted; /* By DPDK's id. */
    struct lap_dpdk_copy copy;
    unsigned char *bytes; /* Of the copy, with room for any buffer. */
};

struct transcoder {
    const struct reader *reader;
    unsigned char *start, *at, *end;
    unsigned char *record; /* The one being written, whose size is not known yet. */
    uint64_t base;         /* The counter of the latest instant. */
    size_t ramp;
};

static bool read_whole(const struct reader *reader, uint64_t address, void *into, size_t size)
{
    return lap_memory_read(reader->dump->request->memory, address, into, size) == size;
}

static void list_threads(struct reader *reader)
{
    const struct lap_dpdk_threads *layout = &reader->annex->threads;

    for (size_t i = 0; i < LAP_COUNT(layout->lists) && layout->lists[i]; i++) {
        uint64_t node = layout->lists[i];

        for (size_t steps = 0;
             steps < MAX_THREADS && read_whole(reader, node, &node, sizeof node) &&
             node != layout->lists[i];
             steps++) {
            struct thread found, *listed;

            if (read_whole(reader, node + layout->to_pointer, &found.buffer, sizeof found.buffer) &&
                read_whole(reader, node + layout->to_tid, &found.tid, sizeof found.tid) &&
                found.tid > 0 && (listed = LAP_LIST_ADD(&reader->dump->scratch, &reader->threads)))
                *listed = found;
        }
    }
}

/* -1 if its thread has ended. */
static int32_t owner_of(const struct reader *reader, uint64_t buffer)
{
    for (size_t i = 0; i < reader->threads.count; i++)
        if (reader->threads.items[i].buffer == buffer)
            return reader->threads.items[i].tid;
    return -1;
}

/* About when the process last ran. */
static uint64_t latest_ns(const struct lap_dump *dump)
{
    uint64_t latest = LAP_MAX(dump->request->time_ns, dump->arena->identity.start.clock_ns);

    if (dump->request->running && dump->same_boot)
        return lap_clock_ns(CLOCK_MONOTONIC);
    if (dump->arena->fault.check == lap_fault_check(&dump->arena->fault))
        latest = LAP_MAX(latest, dump->arena->fault.clock_ns);
    for (size_t i = 0; i < dump->histories.count; i++) {
        const struct lap_history *history = &dump->histories.items[i];

        if (history->chunks.count)
            latest =
                LAP_MAX(latest, history->chunks.items[history->chunks.count - 1].start.clock_ns);
    }
    return latest;
}

/* Events have 48 bits of the counter, which is about a day's worth: this says which day. */
static uint64_t first_count(const struct reader *reader)
{
    const struct lap_dpdk_annex *annex = reader->annex;
    const struct lap_identity *identity = &reader->dump->arena->identity;
    struct lap_instant known = annex->ns_per_tick ? annex->instant : identity->start;
    uint64_t ns_per_tick = annex->ns_per_tick ? annex->ns_per_tick : identity->ns_per_tick;
    uint64_t elapsed_ns = LAP_MAX(latest_ns(reader->dump), known.clock_ns) - known.clock_ns;
    uint64_t ticks = (uint64_t)(((unsigned __int128)elapsed_ns << 32) / LAP_MAX(ns_per_tick, 1));
    /* With room for an error in the rate, and for events after the last that is known of. */
    uint64_t last = known.counter + ticks + ticks / 4096 + LAP_DPDK_TIME_MASK / 64;

    if (last - reader->registry.start_counter <= LAP_DPDK_TIME_MASK)
        return reader->registry.start_counter;
    lap_dump_lose(reader->dump, -1, "times", 1,
                  "DPDK keeps 48 bits of time, about a day: its older events are shown too late");
    return last - LAP_DPDK_TIME_MASK;
}

/*
 * A counter of the arena's kind, with its time. Readings must not fall from one call to the next.
 */
static struct lap_instant instant_at(struct transcoder *transcoder, uint64_t counter)
{
    const struct lap_dump *dump = transcoder->reader->dump;
    const struct lap_dpdk_annex *annex = transcoder->reader->annex;
    const struct lap_identity *identity = &dump->arena->identity;
    struct lap_ramp ramp = {identity->start, identity->ns_per_tick, UINT64_MAX, 0};

    if (annex->ns_per_tick) {
        struct lap_ramp theirs = {annex->instant, annex->ns_per_tick, UINT64_MAX, 0};
        uint64_t time_ns = lap_timebase_time(dump, &theirs, counter);
        __int128 since = (__int128)time_ns - identity->start.clock_ns;

        if (identity->ns_per_tick != LAP_COUNTER_IS_CLOCK)
            since = since * ((int64_t)1 << 32) / LAP_MAX(identity->ns_per_tick, 1);
        return (struct lap_instant){identity->start.counter + (uint64_t)since, time_ns};
    }
    while (transcoder->ramp + 1 < dump->ramps.count &&
           dump->ramps.items[transcoder->ramp + 1].start.counter <= counter)
        transcoder->ramp++;
    if (dump->ramps.count)
        ramp = dump->ramps.items[transcoder->ramp];
    return (struct lap_instant){counter, lap_timebase_time(dump, &ramp, counter)};
}

static void put(struct transcoder *transcoder, uint64_t bits, size_t width)
{
    transcoder->at = lap_put_(transcoder->at, bits, width);
}

static void end_record(struct transcoder *transcoder)
{
    if (transcoder->record)
        lap_put_(transcoder->record, (uint64_t)(transcoder->at - transcoder->record), 2);
    transcoder->record = NULL;
}

static void begin_record(struct transcoder *transcoder, uint32_t id)
{
    end_record(transcoder);
    transcoder->record = transcoder->at;
    put(transcoder, id << 16, 4);
}

static void begin_event(struct transcoder *transcoder, uint32_t id, struct lap_instant time)
{
    if ((time.counter - transcoder->base) >> 32) {
        begin_record(transcoder, LAP_ID_INSTANT);
        put(transcoder, time.counter, 8);
        put(transcoder, time.clock_ns, 8);
        transcoder->base = time.counter;
    }
    begin_record(transcoder, id);
    put(transcoder, time.counter - transcoder->base, 4);
}

static uint64_t widen_float(uint32_t bits)
{
    float real;

    memcpy(&real, &bits, sizeof real);
    return lap_real_(real).bits;
}

/* `previous` is the byte before the field, which for a blob is its size. */
static void put_field(struct transcoder *transcoder, int type, struct lap_cursor field,
                      uint8_t previous)
{
    size_t size = 0;

    if (type == LAP_FIELD_STR_) {
        size = field.data ? strnlen((const char *)field.data, field.size) : 0;
        put(transcoder, size, 2);
    } else if (type == LAP_FIELD_BYTES_) {
        size = LAP_MIN(previous, field.size);
        put(transcoder, size << 16 | size, 8);
    } else if (type == LAP_FIELD_REF_) {
        put(transcoder, lap_cursor_u64(&field), 8);

        uint64_t length = lap_cursor_u64(&field);
        put(transcoder, LAP_MIN(length, LAP_MAX_LENGTH_) << 16, 8);
    } else if (type == LAP_FIELD_F64_ && field.size == sizeof(float)) {
        put(transcoder, widen_float(lap_cursor_u32(&field)), 8);
    } else {
        put(transcoder, lap_cursor_uint(&field, LAP_MIN(field.size, sizeof(uint64_t))),
            lap_width_(type));
    }
    if (size)
        transcoder->at = mempcpy(transcoder->at, field.data, size);
}

static void put_event(struct transcoder *transcoder, const unsigned char *bytes,
                      const struct lap_dpdk_event *event)
{
    const struct lap_dpdk_class *class = event->class;
    struct lap_cursor cursor = lap_cursor_over(bytes, class->size);
    size_t end = LAP_MIN(class->first_step + class->step_count, LAP_DPDK_MAX_STEPS);

    lap_cursor_skip(&cursor, LAP_DPDK_HEADER);
    for (size_t i = class->first_step; i < end && transcoder->end - transcoder->at >= MAX_STEP;
         i++) {
        struct lap_dpdk_step step = transcoder->reader->annex->steps[i];
        uint8_t previous = bytes[cursor.position - 1];

        if (i == class->first_step)
            begin_event(transcoder, step.value, instant_at(transcoder, event->counter));
        else if (step.type == 0)
            begin_record(transcoder, step.value);
        else if (step.value && step.value <= LAP_MIN(lap_cursor_left(&cursor), LAP_DPDK_MAX_FIELD))
            put_field(transcoder, step.type, lap_cursor_slice(&cursor, step.value), previous);
    }
    end_record(transcoder);
}

/* DPDK has its own switches, and lastlap's apply on top of them. */
static bool *find_wanted(struct lap_dump *dump, const struct lap_dpdk_annex *annex)
{
    bool *wanted = LAP_SCRATCH_NEW(&dump->scratch, bool, LAP_DPDK_MAX_CLASSES);
    struct lap_schema schema;

    for (size_t id = 0; wanted && id < LAP_DPDK_MAX_CLASSES; id++) {
        const struct lap_dpdk_class *class = &annex->classes[id];

        wanted[id] =
            class->size && class->first_step < LAP_DPDK_MAX_STEPS &&
            (!lap_schema_get(&dump->tables, annex->steps[class->first_step].value, &schema) ||
             lap_globs_select(lap_switches_get(dump->arena), schema.name.start));
    }
    return wanted;
}

static void add_run(const struct reader *reader, struct lap_history *history,
                    struct lap_dpdk_run run, const struct lap_chunk *model)
{
    size_t room = (run.end - run.start) * GROWTH + MAX_STEP;
    struct lap_scratch *scratch = &reader->dump->scratch;
    struct transcoder transcoder = {reader};
    struct lap_dpdk_event event;

    if (run.start == run.end || !lap_dpdk_event_at(&reader->copy, run.start, &event))
        return;
    transcoder.start = transcoder.at = lap_scratch_alloc(scratch, room);

    struct lap_chunk *chunk = transcoder.start ? LAP_LIST_ADD(scratch, &history->chunks) : NULL;
    if (!chunk)
        return;
    *chunk = *model;
    chunk->start = instant_at(&transcoder, event.counter);
    transcoder.base = chunk->start.counter;
    transcoder.end = transcoder.start + room;
    for (size_t at = run.start; at < run.end && lap_dpdk_event_at(&reader->copy, at, &event);
         at = event.next)
        if (reader->wanted[event.class - reader->annex->classes])
            put_event(&transcoder, reader->copy.bytes + at, &event);
    chunk->records = transcoder.start;
    chunk->size = (size_t)(transcoder.at - transcoder.start);
}

/* A buffer's header, and the first event's, which changes whenever the buffer wraps. */
struct glimpse {
    struct lap_dpdk_buffer header;
    uint64_t first_word;
};

static bool take_glimpse(const struct reader *reader, uint64_t address, struct glimpse *out)
{
    return read_whole(reader, address, out, sizeof *out) &&
           memcmp(out->header.uuid, reader->annex->uuid, sizeof out->header.uuid) == 0 &&
           out->header.size == reader->registry.buffer_size;
}

/* Returns why it could not, or NULL. */
static const char *copy_buffer(struct reader *reader, uint64_t address, struct glimpse *before)
{
    struct lap_dpdk_copy *copy = &reader->copy;
    struct glimpse after;

    for (int try = 0; try < COPY_TRIES; try++) {
        if (!take_glimpse(reader, address, before) ||
            !read_whole(reader, address + sizeof before->header, reader->bytes, copy->size) ||
            !take_glimpse(reader, address, &after))
            return "a trace buffer of DPDK is damaged or cannot be read";
        /* Older releases let an event run a few bytes past the end. */
        copy->newest_end = LAP_MIN(before->header.offset, copy->size);
        copy->older_start = after.header.offset;
        if (after.first_word == before->first_word && after.header.offset >= before->header.offset)
            return NULL;
    }
    return "a trace buffer of DPDK wrapped each time that it was being copied";
}

static bool is_in_system_call(const struct reader *reader, const struct lap_dump_thread *thread)
{
    const struct lap_arch_info *arch = lap_arch_info(reader->dump->arena->identity.arch);
    size_t size = arch->syscall.size;
    char code[2 * sizeof(uint32_t)];

    /* One that is to be restarted is back on the instruction. */
    return thread->known >> arch->pc & 1 && 2 * size <= sizeof code &&
           read_whole(reader, thread->registers[arch->pc] - size, code, 2 * size) &&
           (memcmp(code, arch->syscall.bytes, size) == 0 ||
            memcmp(code + size, arch->syscall.bytes, size) == 0);
}

static bool may_be_in_tracepoint(const struct reader *reader, int32_t tid)
{
    const struct lap_dump_request *request = reader->dump->request;

    for (size_t i = 0; i < request->thread_count; i++)
        if (request->threads[i].tid == tid && is_in_system_call(reader, &request->threads[i]))
            return false;
    /* The thread that faulted, or that is making this dump, is elsewhere. */
    return tid > 0 &&
           !(tid == request->causes[0].tid && (request->causes[0].signal || !request->proc));
}

/*
 * DPDK moves its offset, and then writes an event's header before its fields. A thread that was
 * caught in between has a new event with the fields of the lap before, and nothing shows it. So the
 * last event is cut off a run where that is likely at all. Returns whether it was.
 */
static bool cut_unfinished(const struct reader *reader, int32_t tid, struct lap_dpdk_run *run)
{
    struct transcoder clock = {reader};
    struct lap_dpdk_event event = {.next = run->start};
    uint64_t counters[2] = {0, 0};
    size_t last = run->start;

    if (run->end < reader->copy.newest_end || !may_be_in_tracepoint(reader, tid))
        return false;
    while (event.next < run->end && lap_dpdk_event_at(&reader->copy, last = event.next, &event)) {
        counters[0] = counters[1];
        counters[1] = event.counter;
    }

    uint64_t before_ns = instant_at(&clock, counters[0]).clock_ns;
    uint64_t last_ns = instant_at(&clock, counters[1]).clock_ns;
    if ((counters[0] && last_ns > before_ns + DENSE_NS) ||
        last_ns + PREEMPTED_NS < latest_ns(reader->dump))
        return false;
    run->end = last;
    return true;
}

static void add_buffer(struct reader *reader, uint64_t address)
{
    struct lap_dump *dump = reader->dump;
    struct lap_chunk model = {.tid = owner_of(reader, address)};
    struct glimpse glimpse;
    const char *failure = copy_buffer(reader, address, &glimpse);

    if (failure) {
        lap_dump_lose(dump, model.tid, "buffers", 1, failure);
        return;
    }
    memset(reader->copy.marks, 0, reader->copy.size / LAP_DPDK_HEADER + 1);
    memcpy(model.comm, glimpse.header.thread_name, LAP_COMM_SIZE - 1);

    struct lap_dpdk_runs runs = lap_dpdk_find_runs(&reader->copy);
    bool full = reader->copy.newest_end + lap_dpdk_largest(reader->annex) >= reader->copy.size;

    lap_dump_lose(dump, model.tid, "events",
                  cut_unfinished(reader, model.tid, runs.newer_cut ? &runs.resumed : &runs.newer),
                  "DPDK may have been in the middle of writing this thread's last");
    lap_dump_lose(dump, model.tid, "stretches", runs.older_lost,
                  "the events from before DPDK's buffer wrapped cannot be decoded with certainty");
    lap_dump_lose(dump, model.tid, "stretches", runs.newer_cut,
                  "part of DPDK's buffer is damaged, or has a tracepoint that was registered late");
    lap_dump_lose(dump, model.tid, "stretches", full && reader->registry.discards,
                  "DPDK's buffer is full, and --trace-mode=discard drops the newest events");

    struct lap_history *history =
        reader->copy.newest_end ? lap_history_add(dump, LAP_DPDK_PREFIX) : NULL;
    if (history) {
        add_run(reader, history, runs.older, &model);
        add_run(reader, history, runs.newer, &model);
        add_run(reader, history, runs.resumed, &model);
    }
}

/* Returns why it could not, or NULL. */
static const char *open_registry(struct reader *reader)
{
    const struct lap_dpdk_annex *annex = reader->annex;
    struct lap_dpdk_registry *registry = &reader->registry;

    if (annex->check != lap_dpdk_annex_check(annex))
        return "the description of DPDK's trace buffers is damaged";
    if (!reader->dump->request->memory)
        return "DPDK's own trace is in the memory of the process, which is gone or closed to us";
    if (!read_whole(reader, annex->registry, registry, sizeof *registry) ||
        memcmp(registry->uuid, annex->uuid, sizeof annex->uuid) != 0 ||
        registry->buffer_count > MAX_THREADS)
        return "DPDK's list of trace buffers is damaged or cannot be read";
    return registry->buffer_size > MAX_BUFFER ? "DPDK's trace buffers are larger than 1 GiB" : NULL;
}

void lap_history_add_dpdk(struct lap_dump *dump)
{
    struct reader reader = {
        dump, lap_table_at(&dump->tables, LAP_TABLE_ANNEX, LAP_ANNEX_OFFSET, LAP_ANNEX_SIZE)};
    const char *failure = reader.annex && reader.annex->check ? open_registry(&reader) : NULL;
    size_t size = reader.registry.buffer_size;

    lap_dump_lose(dump, -1, "traces", failure != NULL, failure);
    if (failure || reader.registry.buffer_count == 0)
        return;
    reader.wanted = find_wanted(dump, reader.annex);
    reader.bytes = lap_scratch_alloc(&dump->scratch, size + 1);
    reader.copy = (struct lap_dpdk_copy){
        .annex = reader.annex,
        .bytes = reader.bytes,
        .size = size,
        .first_count = first_count(&reader),
        .marks = lap_scratch_alloc(&dump->scratch, size / LAP_DPDK_HEADER + 1),
    };
    if (!reader.wanted || !reader.bytes || !reader.copy.marks)
        return;
    list_threads(&reader);
    for (size_t i = 0; i < reader.registry.buffer_count; i++) {
        struct lap_dpdk_slot slot = {0};

        read_whole(&reader, reader.registry.buffers + i * sizeof slot, &slot, sizeof slot);
        add_buffer(&reader, slot.buffer);
    }
    lap_history_name_threads(dump);
}
