#include "hw/perf/records.h"

#include "base/macros.h"
#include "base/parse.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <time.h>

#define ETM3_TRACE UINT64_MAX

#define TRAILER_BITS                                                                               \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

/* A kernel record, with its trailer taken off. */
struct record {
    struct perf_event_header header;
    struct lap_cursor body;
    uint64_t offset;
    int32_t pid, tid, cpu;
    uint64_t time;
};

#define ADD(list, ...) (LAP_VEC_PUSH(list, __VA_ARGS__) ? 0 : LAP_NO_MEMORY)

static int32_t take_id(struct lap_cursor *cursor)
{
    int32_t id = (int32_t)lap_cursor_u32(cursor);

    return LAP_MAX(id, LAP_UNKNOWN);
}

/* Structures have grown over the years: what an old one lacks is zero. */
static void take_struct(struct lap_cursor *cursor, void *out, size_t size)
{
    memset(out, 0, size);
    lap_cursor_copy(cursor, out, LAP_MIN(size, lap_cursor_left(cursor)));
}

int lap_perf_add_event(struct lap_perf_records *records, struct lap_cursor attribute,
                       struct lap_cursor ids)
{
    struct perf_event_attr known;

    take_struct(&attribute, &known, sizeof known);
    records->has_switches |= known.context_switch;

    struct lap_perf_event event = {
        .type = known.type,
        .config = known.config,
        .trailer = known.sample_id_all ? known.sample_type & TRAILER_BITS : 0,
        .monotonic = known.use_clockid && known.clockid == CLOCK_MONOTONIC,
        .omits_user_callchain = known.exclude_callchain_user && !known.exclude_user,
        .sample_type = known.sample_type,
        .read_format = known.read_format,
        .branch_type = known.branch_sample_type,
        .register_mask = known.sample_regs_user,
        .period = known.freq ? 0 : known.sample_period,
    };
    if (!LAP_VEC_PUSH(&records->recording->events, event))
        return LAP_NO_MEMORY;
    while (lap_cursor_left(&ids) >= 8)
        if (!lap_map_put(&records->event_of_id, lap_cursor_u64(&ids),
                         (void *)records->recording->events.count))
            return LAP_NO_MEMORY;
    return 0;
}

/* Events may differ in their trailers only if each ends in an id. The tool's own records have 0. */
static uint64_t trailer_bits(const struct lap_perf_records *records, struct lap_cursor body)
{
    uintptr_t number = 0;

    if (!records->recording->events.count)
        return 0;
    if (records->recording->events.items[0].trailer & PERF_SAMPLE_IDENTIFIER &&
        lap_cursor_seek(&body, (uint64_t)body.size - 8))
        number = (uintptr_t)lap_map_get(&records->event_of_id, lap_cursor_u64(&body));
    return records->recording->events.items[number ? number - 1 : 0].trailer;
}

static void take_trailer(const struct lap_perf_records *records, struct record *record)
{
    uint64_t bits = trailer_bits(records, record->body);
    struct lap_cursor trailer = record->body;

    record->pid = record->tid = record->cpu = LAP_UNKNOWN;
    if (!lap_cursor_seek(&trailer,
                         (uint64_t)trailer.size - 8 * (uint64_t)__builtin_popcountll(bits))) {
        record->body = trailer;
        return;
    }
    record->body.size = trailer.position;
    if (bits & PERF_SAMPLE_TID) {
        record->pid = take_id(&trailer);
        record->tid = take_id(&trailer);
    }
    if (bits & PERF_SAMPLE_TIME)
        record->time = lap_cursor_u64(&trailer);
    lap_cursor_skip(&trailer,
                    8 * __builtin_popcountll(bits & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)));
    if (bits & PERF_SAMPLE_CPU)
        record->cpu = take_id(&trailer);
}

static const char *take_name(struct lap_perf_records *records, struct lap_cursor *cursor)
{
    size_t size = lap_cursor_left(cursor);
    const char *text = (const char *)lap_cursor_take(cursor, size);

    return lap_pool_copy(&records->recording->pool, text ? text : "",
                         text ? strnlen(text, size) : 0);
}

static void set_build_id(struct lap_hw_mapping *mapping, const uint8_t *bytes, size_t size)
{
    mapping->build_id_size = LAP_MIN(size, LAP_PERF_BUILD_ID_SIZE);
    memcpy(mapping->build_id, bytes, mapping->build_id_size);
}

static int add_mapping(struct lap_perf_records *records, struct record *record)
{
    struct lap_cursor *body = &record->body;
    struct lap_hw_mapping mapping = {.time = record->time, .pid = take_id(body)};
    bool code = !(record->header.misc & PERF_RECORD_MISC_MMAP_DATA);

    lap_cursor_skip(body, 4);
    mapping.start = lap_cursor_u64(body);
    mapping.size = lap_cursor_u64(body);
    mapping.offset = lap_cursor_u64(body);
    if (record->header.type == PERF_RECORD_MMAP2) {
        const uint8_t *identity = lap_cursor_take(body, 4 + LAP_PERF_BUILD_ID_SIZE);
        uint32_t protection = lap_cursor_u32(body);

        lap_cursor_skip(body, 4);
        code &= !protection || protection & PROT_EXEC;
        if (identity && record->header.misc & LAP_MISC_MMAP_BUILD_ID)
            set_build_id(&mapping, identity + 4, identity[0]);
    }
    if (body->overrun || !code)
        return 0;
    if (!(mapping.path = take_name(records, body)))
        return LAP_NO_MEMORY;
    /* The kernel's offset is the address of a symbol, and its name ends in that symbol's. */
    mapping.whole_file =
        strncmp(mapping.path, LAP_PERF_KERNEL_NAME, strlen(LAP_PERF_KERNEL_NAME)) == 0;
    return ADD(&records->recording->mappings, mapping);
}

static int add_task(struct lap_perf_records *records, struct record *record)
{
    struct lap_cursor *body = &record->body;
    struct lap_hw_task task = {.time = record->time, .pid = take_id(body)};

    if (record->header.type == PERF_RECORD_COMM) {
        task.kind =
            record->header.misc & PERF_RECORD_MISC_COMM_EXEC ? LAP_TASK_EXEC : LAP_TASK_NAME;
        task.tid = take_id(body);
        if (!(task.name = take_name(records, body)))
            return LAP_NO_MEMORY;
    } else {
        task.kind = record->header.type == PERF_RECORD_FORK ? LAP_TASK_FORK : LAP_TASK_EXIT;
        task.parent_pid = take_id(body);
        task.tid = take_id(body);
        task.parent_tid = take_id(body);
    }
    return body->overrun ? 0 : ADD(&records->recording->tasks, task);
}

static int add_switch(struct lap_perf_records *records, struct record *record)
{
    struct lap_hw_switch change = {record->time, LAP_SWITCH_IN, record->cpu, record->pid,
                                   record->tid};

    if (record->header.type == PERF_RECORD_LOST) {
        lap_cursor_skip(&record->body, 8);

        uint64_t count = lap_cursor_u64(&record->body);
        if (lap_perf_add_lost_samples(records, record->time, count) < 0)
            return LAP_NO_MEMORY;
        records->lost += count;
        change.kind = LAP_SWITCH_LOST;
        return records->has_switches ? ADD(&records->recording->switches, change) : 0;
    }
    if (record->header.misc & PERF_RECORD_MISC_SWITCH_OUT)
        change.kind = LAP_SWITCH_OUT;
    if (record->header.type == PERF_RECORD_SWITCH_CPU_WIDE && lap_cursor_skip(&record->body, 4))
        change.next_tid = take_id(&record->body);
    return record->body.overrun ? 0 : ADD(&records->recording->switches, change);
}

static int add_start(struct lap_perf_records *records, struct record *record)
{
    struct lap_hw_switch start = {record->time, LAP_SWITCH_IN, record->cpu, take_id(&record->body)};

    start.tid = take_id(&record->body);
    return record->body.overrun ? 0 : ADD(&records->starts, start);
}

static int add_aux(struct lap_perf_records *records, struct record *record)
{
    struct lap_hw_aux aux = {
        .offset = lap_cursor_u64(&record->body),
        .time = record->time,
        .cpu = record->cpu,
        .pid = record->pid,
        .tid = record->tid,
        .file_offset = record->offset,
    };

    aux.size = lap_cursor_u64(&record->body);
    aux.flags = lap_cursor_u64(&record->body);
    return record->body.overrun ? 0 : ADD(&records->recording->aux, aux);
}

static int add_hw_id(struct lap_perf_records *records, struct record *record)
{
    struct lap_perf_hw_id id = {record->cpu, lap_cursor_u64(&record->body)};

    return record->body.overrun ? 0 : ADD(&records->hw_ids, id);
}

static void set_clock(struct lap_hw_clock *clock, uint64_t shift, uint64_t mult, uint64_t zero)
{
    if (shift < 64 && mult && mult <= UINT32_MAX) {
        clock->shift = (uint16_t)shift;
        clock->mult = (uint32_t)mult;
        clock->zero = zero;
    }
}

static void read_time_conversion(struct lap_hw_clock *clock, struct lap_cursor *body)
{
    uint64_t terms[3];

    if (lap_cursor_copy(body, terms, sizeof terms))
        set_clock(clock, terms[0], terms[1], terms[2]);
}

static void read_pt_info(struct lap_hw_recording *recording, struct lap_cursor *body)
{
    struct lap_perf_pt_info info;

    take_struct(body, &info, sizeof info);
    recording->kind = LAP_HW_INTEL_PT;
    recording->pmu_type = (uint32_t)info.pmu_type;
    recording->snapshot = info.snapshot;
    recording->pt.tsc_ctc_numerator = (uint32_t)info.tsc_ctc_numerator;
    recording->pt.tsc_ctc_denominator = (uint32_t)info.tsc_ctc_denominator;
    recording->pt.max_non_turbo_ratio = (uint8_t)info.max_non_turbo_ratio;
    if (info.has_time_zero)
        set_clock(&recording->clock, info.time_shift, info.time_mult, info.time_zero);
}

static int add_etm_unit(struct lap_perf_records *records, struct lap_cursor *body, uint64_t version)
{
    uint64_t magic = lap_cursor_u64(body), cpu = lap_cursor_u64(body), values[9];
    uint64_t count = version ? lap_cursor_u64(body) : magic == LAP_ETM3_MAGIC ? 4 : 7;
    struct lap_cursor parameters = lap_cursor_slice(body, 8 * LAP_MIN(count, UINT16_MAX));
    bool ete = magic == LAP_ETE_MAGIC;

    if (magic == LAP_ETM3_MAGIC)
        records->other_trace = ETM3_TRACE;
    if (body->overrun || (!ete && magic != LAP_ETM4_MAGIC))
        return 0;
    take_struct(&parameters, values, sizeof values);

    struct lap_etm_unit unit = {
        .cpu = (int32_t)(cpu & INT32_MAX),
        .ete = ete,
        .counts_time = values[7 + ete] == 1,
        .configr = (uint32_t)values[0],
        .traceidr = values[1] & 0x7f,
        .idr0 = (uint32_t)values[2],
        .idr1 = (uint32_t)values[3],
        .idr2 = (uint32_t)values[4],
        .idr8 = (uint32_t)values[5],
        .authstatus = (uint32_t)values[6],
        .devarch = ete ? (uint32_t)values[7] : 0,
    };
    records->recording->kind = LAP_HW_CORESIGHT;
    return ADD(&records->recording->etm_units, unit);
}

static int add_trace_info(struct lap_perf_records *records, struct lap_cursor *body)
{
    struct lap_hw_recording *recording = records->recording;
    uint32_t type = lap_cursor_u32(body);
    int status = 0;

    if (!lap_cursor_skip(body, 4) || recording->kind != LAP_HW_NONE)
        return 0;
    if (type == LAP_AUXTRACE_INTEL_PT) {
        read_pt_info(recording, body);
    } else if (type == LAP_AUXTRACE_CORESIGHT) {
        uint64_t version = lap_cursor_u64(body);
        uint32_t cpus = lap_cursor_u32(body);

        recording->pmu_type = lap_cursor_u32(body);
        recording->snapshot = lap_cursor_u64(body);
        for (uint32_t i = 0; i < cpus && !body->overrun && status == 0; i++)
            status = add_etm_unit(records, body, version);
    } else {
        records->other_trace = type;
    }
    return status;
}

static uint64_t path_key(const char *path)
{
    bool kernel = strncmp(path, LAP_PERF_KERNEL_NAME, strlen(LAP_PERF_KERNEL_NAME)) == 0;

    return lap_hash(path, kernel ? strlen(LAP_PERF_KERNEL_NAME) : strlen(path), 0);
}

static int add_build_id(struct lap_perf_records *records, uint16_t misc, struct lap_cursor *body)
{
    static const uint8_t zeros[4];
    const uint8_t *bytes = lap_cursor_skip(body, 4) ? lap_cursor_take(body, 24) : NULL;
    size_t size = LAP_PERF_BUILD_ID_SIZE;

    if (!bytes)
        return 0;
    /* Old files give no size, and pad a shorter id with zeros. */
    if (misc & LAP_MISC_BUILD_ID_SIZE)
        size = bytes[LAP_PERF_BUILD_ID_SIZE];
    else
        while (size && memcmp(bytes + size - 4, zeros, 4) == 0)
            size -= 4;

    struct lap_hw_mapping *file = LAP_POOL_NEW(&records->recording->pool, struct lap_hw_mapping, 1);
    if (!file || !(file->path = take_name(records, body)))
        return LAP_NO_MEMORY;
    set_build_id(file, bytes, size);
    return lap_map_put(&records->build_ids, path_key(file->path), file) ? 0 : LAP_NO_MEMORY;
}

static int add_build_ids(struct lap_perf_records *records, struct lap_cursor *content)
{
    while (lap_cursor_left(content)) {
        struct perf_event_header header;

        lap_cursor_copy(content, &header, sizeof header);

        struct lap_cursor body = lap_cursor_slice(content, (uint64_t)header.size - sizeof header);
        if (add_build_id(records, header.misc, &body) < 0)
            return LAP_NO_MEMORY;
    }
    return 0;
}

/* "GenuineIntel,6,142,10" */
static void read_cpu_id(struct lap_pt_cpu *cpu, struct lap_cursor *content)
{
    const char *text = lap_cursor_skip(content, 4) ? lap_cursor_string(content) : NULL;
    struct lap_text rest = lap_text_of(text);
    uint64_t numbers[3];

    if (!lap_text_is(lap_text_split(&rest, ","), "GenuineIntel"))
        return;
    for (size_t i = 0; i < LAP_COUNT(numbers); i++)
        if (!lap_parse_uint(lap_text_split(&rest, ","), &numbers[i]))
            return;
    cpu->intel = true;
    cpu->family = (uint16_t)numbers[0];
    cpu->model = (uint8_t)numbers[1];
    cpu->stepping = (uint8_t)numbers[2];
}

static void read_wall_time(struct lap_hw_clock *clock, struct lap_cursor *content)
{
    uint64_t version_and_clock_then_times[3], *times = version_and_clock_then_times + 1;

    clock->has_wall_time = lap_cursor_copy(content, version_and_clock_then_times, 24);
    clock->wall_offset_ns = (int64_t)(times[0] - times[1]);
}

static void count_malformed(struct lap_perf_records *records, uint64_t offset)
{
    if (!records->malformed++)
        records->first_malformed = offset;
}

static enum lap_arch read_arch(struct lap_cursor *content)
{
    struct lap_cursor text = lap_cursor_slice(content, lap_cursor_u32(content));
    char name[16] = "";

    lap_cursor_copy(&text, name, LAP_MIN(text.size, sizeof name - 1));
    return lap_arch_named(name);
}

int lap_perf_add_feature(struct lap_perf_records *records, uint64_t feature,
                         struct lap_cursor content, uint64_t offset)
{
    int status = 0;

    if (feature == LAP_FEATURE_TRACING_DATA)
        status = lap_perf_add_formats(records, content);
    else if (feature == LAP_FEATURE_EVENT_DESC)
        status = lap_perf_add_event_names(records, &content);
    else if (feature == LAP_FEATURE_BUILD_ID)
        status = add_build_ids(records, &content);
    else if (feature == LAP_FEATURE_ARCH)
        records->recording->arch = read_arch(&content);
    else if (feature == LAP_FEATURE_CPUID)
        read_cpu_id(&records->recording->pt, &content);
    else if (feature == LAP_FEATURE_CLOCK_DATA)
        read_wall_time(&records->recording->clock, &content);
    if (content.overrun)
        count_malformed(records, offset);
    return status;
}

static int add_tool_record(struct lap_perf_records *records, struct record *record)
{
    struct lap_cursor *body = &record->body, attribute = *body;

    switch (record->header.type) {
    case LAP_RECORD_ATTR:
        lap_cursor_skip(&attribute, offsetof(struct perf_event_attr, size));
        attribute = lap_cursor_slice(body, lap_cursor_u32(&attribute));
        return body->overrun ? 0 : lap_perf_add_event(records, attribute, *body);
    case LAP_RECORD_BUILD_ID:
        return add_build_id(records, record->header.misc, body);
    case LAP_RECORD_AUXTRACE_INFO:
        return add_trace_info(records, body);
    case LAP_RECORD_TIME_CONV:
        read_time_conversion(&records->recording->clock, body);
        return 0;
    case LAP_RECORD_FEATURE: {
        uint64_t feature = lap_cursor_u64(body);

        return lap_perf_add_feature(records, feature, *body, record->offset);
    }
    default:
        return 0;
    }
}

int lap_perf_add_record(struct lap_perf_records *records, struct perf_event_header header,
                        struct lap_cursor body, uint64_t offset)
{
    static int (*const readers[])(struct lap_perf_records *, struct record *) = {
        [PERF_RECORD_MMAP] = add_mapping,  [PERF_RECORD_LOST] = add_switch,
        [PERF_RECORD_COMM] = add_task,     [PERF_RECORD_EXIT] = add_task,
        [PERF_RECORD_FORK] = add_task,     [PERF_RECORD_MMAP2] = add_mapping,
        [PERF_RECORD_AUX] = add_aux,       [PERF_RECORD_ITRACE_START] = add_start,
        [PERF_RECORD_SWITCH] = add_switch, [PERF_RECORD_SWITCH_CPU_WIDE] = add_switch,
        [LAP_RECORD_HW_ID] = add_hw_id,
    };
    struct record record = {header, body, offset};
    int status = 0;

    if (header.type >= LAP_RECORD_ATTR) {
        status = add_tool_record(records, &record);
    } else if (header.type == PERF_RECORD_SAMPLE) {
        status = lap_perf_add_sample(records, &record.body);
    } else if (header.type < LAP_COUNT(readers) && readers[header.type]) {
        take_trailer(records, &record);
        if (!record.body.overrun)
            status = readers[header.type](records, &record);
    }
    if (record.body.overrun)
        count_malformed(records, offset);
    return status;
}

/* Bits 7:0 are the trace ID, 39:8 the sink from minor version 1 on, 59:56 and 63:60 the version. */
static void apply_hw_id(struct lap_perf_records *records, const struct lap_perf_hw_id *id)
{
    if (id->value >> 60) {
        lap_problem(records->problems, LAP_WARNING, records->recording->path, LAP_NO_OFFSET,
                    "cpu %d has a trace ID record of unknown version %u, which is ignored", id->cpu,
                    (unsigned)(id->value >> 60));
        return;
    }
    LAP_VEC_FOR (unit, &records->recording->etm_units) {
        if (unit->cpu != id->cpu)
            continue;
        unit->traceidr = id->value & 0x7f;
        unit->has_sink = id->value >> 56;
        unit->sink = unit->has_sink ? (uint32_t)(id->value >> 8) : 0;
        unit->announced = true;
    }
}

static int refuse_other_trace(const struct lap_perf_records *records, struct lap_error *err)
{
    static const char *const names[] = {[2] = "Intel BTS", [4] = "Arm SPE"};
    uint64_t type = records->other_trace;
    const char *name = type < LAP_COUNT(names) ? names[type] : NULL;

    if (!type)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                        "it holds no hardware trace and no samples");
    if (type == ETM3_TRACE)
        name = "ETMv3 or PTM";
    return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                    "it holds %s trace; only Intel PT, ETMv4 and ETE are decoded",
                    name ? name : "another kind of");
}

int lap_perf_records_finish(struct lap_perf_records *records, struct lap_error *err)
{
    struct lap_hw_recording *recording = records->recording;

    if (records->malformed)
        lap_problem(records->problems, LAP_DAMAGE, recording->path, records->first_malformed,
                    "a record is too short for its kind, and is left out (%" PRIu64 " in all)",
                    records->malformed);
    if (records->lost)
        lap_problem(records->problems, LAP_WARNING, recording->path, LAP_NO_OFFSET,
                    "the kernel dropped %" PRIu64 " records while recording", records->lost);
    if (recording->kind == LAP_HW_NONE && (records->other_trace || !recording->samples.count))
        return refuse_other_trace(records, err);

    LAP_VEC_FOR (event, &records->recording->events) {
        if (event->type == recording->pmu_type) {
            recording->config = event->config;
            recording->clock.monotonic = event->monotonic;
        }
    }
    LAP_VEC_FOR (id, &records->hw_ids)
        apply_hw_id(records, id);
    LAP_VEC_FOR (mapping, &recording->mappings) {
        const struct lap_hw_mapping *file =
            lap_map_get(&records->build_ids, path_key(mapping->path));

        if (file && !mapping->build_id_size)
            set_build_id(mapping, file->build_id, file->build_id_size);
    }
    /* A thread that is running when tracing starts has no switch that brings it in. */
    if (records->has_switches || recording->switches.count)
        LAP_VEC_FOR (start, &records->starts)
            if (start->time && !LAP_VEC_PUSH(&recording->switches, *start))
                return lap_fail_memory(err);
    return 0;
}

void lap_perf_records_free(struct lap_perf_records *records)
{
    LAP_VEC_FREE(&records->hw_ids);
    LAP_VEC_FREE(&records->starts);
    lap_map_free(&records->event_of_id);
    lap_map_free(&records->build_ids);
}
