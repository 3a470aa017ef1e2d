/*
 * Without the privilege for ftrace, perf still tells a user when their own threads come and go.
 * The records wait in a ring for each CPU that overwrites itself, and a dump gets them as two
 * events of a trace.dat, so that there is one kind of kernel trace to read.
 */
#include "base/file.h"
#include "base/scope.h"
#include "capture/dat_write.h"
#include "capture/kernel.h"
#include "capture/perf/machine.h"
#include "capture/perf/ring.h"

#include <time.h>

/* Half of what perf_event_mlock_kb allows by default, so that hardware trace fits beside it. */
#define DEFAULT_RING (256 << 10)
#define PAGE_BYTES 4096

/* A ring with less room than this may have lost its oldest record. */
#define LARGEST_RECORD 128

enum event_id {
    SWITCH_OUT = 1,
    SWITCH_IN = 2,
};

struct switch_record {
    uint16_t id;
    uint8_t flags, preempt_count;
    int32_t tid;
    uint32_t preempted;
};

#define FIELD(declaration, offset, size, is_signed)                                                \
    "\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #is_signed ";\n"
#define COMMON_FIELDS                                                                              \
    "format:\n" FIELD("unsigned short common_type", 0, 2, 0)                                       \
        FIELD("unsigned char common_flags", 2, 1, 0)                                               \
            FIELD("unsigned char common_preempt_count", 3, 1, 0)                                   \
                FIELD("int common_pid", 4, 4, 1) "\n"

static const char header_page[] = FIELD(" u64 timestamp", 0, 8, 0) FIELD(" local_t commit", 8, 8, 1)
    FIELD(" int overwrite", 8, 1, 1) FIELD(" char data", 16, 4080, 0);
static const char out_format[] = "name: switch_out\nID: 1\n" COMMON_FIELDS FIELD(
    "bool preempted", 8, 1, 0) "\nprint fmt: \"preempted=%d\", REC->preempted\n";
static const char in_format[] = "name: switch_in\nID: 2\n" COMMON_FIELDS "\nprint fmt: \"\"\n";

struct switch_capture {
    struct lap_capture capture;
    size_t ring_size;
    struct lap_proc proc;
    lap_id_list cpus;
    struct lap_perf_ring *rings;
    lap_perf_ring_bytes *held; /* What the rings had at the pause. */
    bool held_whole;
};

/* The file being made. */
struct conversion {
    struct lap_dat_pages *cpus;
    size_t cpu_count;
    lap_fact_list facts;
    struct lap_map fact_index; /* By tgid and tid. */
};

static struct switch_capture *from(struct lap_capture *self)
{
    return LAP_CONTAINER(self, struct switch_capture, capture);
}

static int open_ring(pid_t pid, int cpu, size_t size, struct lap_perf_ring *out,
                     struct lap_error *err)
{
    struct lap_perf_ring_request request = {lap_perf_ring_attributes(), pid, cpu, .records = size};

    request.attr.context_switch = request.attr.inherit = request.attr.write_backward = 1;
    request.attr.comm = request.attr.use_clockid = 1;
    request.attr.clockid = CLOCK_MONOTONIC;
    return lap_perf_ring_open(&request, out, err);
}

static int attach(struct lap_capture *self, pid_t child, struct lap_error *err)
{
    struct switch_capture *perf = from(self);
    int status = 0;

    for (size_t i = 0; i < perf->cpus.count && status == 0; i++)
        status = open_ring(child, perf->cpus.items[i], perf->ring_size, &perf->rings[i], err);
    return status;
}

static int service(struct lap_capture *self, struct lap_error *err)
{
    (void)self;
    (void)err;
    return 0;
}

static void pause_recording(struct lap_capture *self)
{
    struct switch_capture *perf = from(self);

    perf->held_whole = true;
    for (size_t i = 0; i < perf->cpus.count; i++)
        perf->held_whole &= lap_perf_ring_read_records(&perf->rings[i], &perf->held[i], NULL) == 0;
}

static void resume_recording(struct lap_capture *self)
{
    struct switch_capture *perf = from(self);

    for (size_t i = 0; i < perf->cpus.count; i++)
        LAP_VEC_FREE(&perf->held[i]);
}

/* Every record names its thread's process, so a fact reaches from a thread's first to its last. */
static struct lap_task_fact *extend_fact(struct conversion *conversion, int32_t tgid, int32_t tid,
                                         int64_t time)
{
    uint64_t key = (uint64_t)(uint32_t)tgid << 32 | (uint32_t)tid;
    uintptr_t place = (uintptr_t)lap_map_get(&conversion->fact_index, key);

    if (!place) {
        struct lap_task_fact fact = {time, time, tid, tgid, LAP_UNKNOWN};

        place = conversion->facts.count + 1;
        if (!LAP_VEC_PUSH(&conversion->facts, fact) ||
            !lap_map_put(&conversion->fact_index, key, (void *)place))
            return NULL;
    }

    struct lap_task_fact *fact = &conversion->facts.items[place - 1];
    fact->from_ns = LAP_MIN(fact->from_ns, time);
    fact->until_ns = LAP_MAX(fact->until_ns, time);
    return fact;
}

static bool note_name(struct conversion *conversion, struct lap_perf_ring_record *record,
                      int64_t time)
{
    int32_t tgid = (int32_t)lap_cursor_u32(&record->body);
    int32_t tid = (int32_t)lap_cursor_u32(&record->body);
    const char *name = lap_cursor_string(&record->body);
    struct lap_task_fact *fact = extend_fact(conversion, tgid, tid, time);

    if (fact && name)
        memcpy(memset(fact->comm, 0, sizeof fact->comm), name, strnlen(name, sizeof fact->comm));
    return fact != NULL;
}

static bool add_switch(struct lap_dat_pages *pages, struct lap_page_builder *page,
                       const struct lap_perf_ring_record *record)
{
    struct switch_record event = {
        .id = record->header.misc & PERF_RECORD_MISC_SWITCH_OUT ? SWITCH_OUT : SWITCH_IN,
        .tid = record->tid,
        .preempted = !!(record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT),
    };

    while (!page->bytes || !lap_page_append(page, (int64_t)record->time, &event, sizeof event)) {
        if (!LAP_VEC_RESERVE(&pages->bytes, pages->bytes.count + PAGE_BYTES))
            return false;
        *page = (struct lap_page_builder){
            memset(pages->bytes.items + pages->bytes.count, 0, PAGE_BYTES), PAGE_BYTES};
        pages->bytes.count += PAGE_BYTES;
    }
    return true;
}

static bool convert_ring(const struct switch_capture *perf, size_t index,
                         struct conversion *conversion)
{
    const lap_perf_ring_bytes *held = &perf->held[index];
    struct lap_cursor records = lap_cursor_over(held->items, held->count);
    struct lap_dat_pages *pages = &conversion->cpus[index];
    struct lap_page_builder page = {0};
    bool missed = held->count + LARGEST_RECORD > perf->rings[index].records_size;

    pages->cpu = perf->cpus.items[index];
    for (struct lap_perf_ring_record record; lap_perf_ring_next(&records, &record);) {
        int64_t time = (int64_t)record.time + perf->proc.clock_offset_ns;

        missed |= record.header.type == PERF_RECORD_LOST;
        if (record.header.type == PERF_RECORD_COMM && !note_name(conversion, &record, time))
            return false;
        /* A thread that has been released has no ids any more. */
        if (record.header.type != PERF_RECORD_SWITCH || record.tid <= 0)
            continue;
        page.bytes = missed ? NULL : page.bytes;
        if (!extend_fact(conversion, record.pid, record.tid, time) ||
            !add_switch(pages, &page, &record))
            return false;
        if (missed)
            lap_page_mark_missed(page.bytes);
        missed = false;
    }
    return true;
}

static void add_what_proc_knows(const struct lap_proc *proc, lap_fact_list *facts)
{
    LAP_VEC_FOR (fact, facts) {
        struct lap_task_fact now;

        if (lap_proc_task(proc, fact->tid, &now) && now.tgid == fact->tgid) {
            memcpy(fact->comm, now.comm, sizeof fact->comm);
            fact->parent = now.parent;
        }
    }
}

static void end_conversion(struct conversion *conversion)
{
    for (size_t i = 0; conversion->cpus && i < conversion->cpu_count; i++)
        LAP_VEC_FREE(&conversion->cpus[i].bytes);
    free(conversion->cpus);
    LAP_VEC_FREE(&conversion->facts);
    lap_map_free(&conversion->fact_index);
}

static int save(struct lap_capture *self, pid_t pid, const char *folder, struct lap_error *err)
{
    struct switch_capture *perf = from(self);
    LAP_AUTO_FREE char *path = lap_path_join(folder, LAP_KERNEL_FILE);
    LAP_SCOPED(end_conversion)
    struct conversion conversion = {calloc(perf->cpus.count + 1, sizeof *conversion.cpus),
                                    perf->cpus.count};
    bool converted = path && conversion.cpus && perf->held_whole;

    (void)pid;
    for (size_t i = 0; i < perf->cpus.count && converted; i++)
        converted = convert_ring(perf, i, &conversion);
    if (!converted)
        return lap_fail_memory(err);
    add_what_proc_knows(&perf->proc, &conversion.facts);

    struct lap_instance_event events[] = {{"perf", lap_text_of(out_format)},
                                          {"perf", lap_text_of(in_format)}};
    struct lap_dat_contents contents = {
        .header_page = lap_text_of(header_page),
        .header_event = lap_text_of(""),
        .page_size = PAGE_BYTES,
        .events = events,
        .event_count = LAP_COUNT(events),
        .cpus = conversion.cpus,
        .cpu_count = conversion.cpu_count,
        .facts = &conversion.facts,
        .clock_offset_ns = perf->proc.clock_offset_ns,
    };
    return lap_dat_write(path, &contents, err);
}

static void close_capture(struct lap_capture *self)
{
    struct switch_capture *perf = from(self);

    for (size_t i = 0; perf->rings && perf->held && i < perf->cpus.count; i++) {
        lap_perf_ring_close(&perf->rings[i]);
        LAP_VEC_FREE(&perf->held[i]);
    }
    free(perf->rings);
    free(perf->held);
    LAP_VEC_FREE(&perf->cpus);
    free(perf);
}

/* Tries a ring on this process, so that a refusal is known before the program starts. */
static int start(struct switch_capture *perf, struct lap_error *err)
{
    struct lap_perf_ring trial = {0};
    int status = lap_machine_cpus(&perf->cpus, err);

    if (status < 0)
        return status;
    perf->rings = calloc(perf->cpus.count + 1, sizeof *perf->rings);
    perf->held = calloc(perf->cpus.count + 1, sizeof *perf->held);
    if (!perf->rings || !perf->held)
        return lap_fail_memory(err);
    if (perf->cpus.count)
        status = open_ring(getpid(), perf->cpus.items[0], perf->ring_size, &trial, err);
    lap_perf_ring_close(&trial);
    return status;
}

int lap_switch_capture_open(const struct lap_kernel_capture_options *options,
                            struct lap_capture **out, struct lap_error *err)
{
    struct switch_capture *perf = calloc(1, sizeof *perf);
    uint64_t size = options->buffer_size ? options->buffer_size : DEFAULT_RING;

    if (!perf)
        return lap_fail_memory(err);
    perf->capture = (struct lap_capture){
        .folder = LAP_KERNEL_FOLDER,
        .fd = -1,
        .attach = attach,
        .service = service,
        .pause = pause_recording,
        .resume = resume_recording,
        .save = save,
        .close = close_capture,
    };
    perf->ring_size = (size_t)1 << (63 - __builtin_clzll(size));
    lap_proc_init(&perf->proc);

    int status = start(perf, err);
    if (status < 0)
        close_capture(&perf->capture);
    else
        *out = &perf->capture;
    return status;
}
