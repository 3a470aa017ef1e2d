/*
 * The header says where everything lies, and a pipe cannot seek back to fill it in. So the file is
 * produced twice: once only to measure it, and once for real.
 */
#include "hw/perf/write.h"

#include "base/map.h"
#include "base/out.h"
#include "hw/perf/format.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#define EVENT_ID 1
#define DEFAULT_PMU_TYPE 8 /* Any type above the kernel's fixed ones will do. */

/* With a reference of 0 perf ignores timestamps. This one leaves their 56 bits as they are. */
#define NEUTRAL_REFERENCE (UINT64_C(1) << 55)

#define MAX_NAME 4096
#define MAX_FEATURES 5

struct trailer {
    int32_t pid, tid;
    uint64_t time;
    int32_t cpu;
    uint32_t reserved;
    uint64_t id;
};

struct writer {
    const struct lap_hw_recording *recording;
    struct lap_out *out; /* NULL while measuring. */
    uint64_t position;
    struct lap_perf_header header;
    struct lap_perf_section features[MAX_FEATURES];
    size_t feature_count;
    uint64_t first_buffer;
    struct lap_map queues; /* From a buffer's owner to its queue's number, plus one. */
};

static void put(struct writer *writer, const void *data, size_t size)
{
    if (writer->out)
        lap_out_bytes(writer->out, data, size);
    writer->position += size;
}

#define PUT(writer, type, ...) put(writer, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

static size_t name_length(const char *name)
{
    return LAP_MIN(strlen(name), MAX_NAME);
}

static size_t name_size(const char *name)
{
    return LAP_ROUND_UP(name_length(name) + 1, 8);
}

static void put_padded(struct writer *writer, const void *data, size_t size, size_t padded_size)
{
    static const char zeros[8];

    put(writer, data, size);
    put(writer, zeros, padded_size - size);
}

static void put_name(struct writer *writer, const char *name)
{
    put_padded(writer, name, name_length(name), name_size(name));
}

static void put_header(struct writer *writer, uint32_t type, uint16_t misc, size_t body_size)
{
    struct perf_event_header header = {type, misc, (uint16_t)(sizeof header + body_size)};

    put(writer, &header, sizeof header);
}

static void put_trailer(struct writer *writer, int32_t pid, int32_t tid, uint64_t time, int32_t cpu)
{
    PUT(writer, struct trailer, {pid, tid, time, cpu, 0, EVENT_ID});
}

static uint32_t pmu_type(const struct lap_hw_recording *recording)
{
    return recording->pmu_type ? recording->pmu_type : DEFAULT_PMU_TYPE;
}

static bool is_per_cpu(const struct lap_hw_recording *recording)
{
    return recording->buffers.count && recording->buffers.items[0].cpu != LAP_UNKNOWN;
}

static void put_attribute(struct writer *writer)
{
    const struct lap_hw_recording *recording = writer->recording;
    uint64_t ids = writer->position;
    struct perf_event_attr attribute = {
        .type = pmu_type(recording),
        .size = PERF_ATTR_SIZE_VER5,
        .config = recording->config,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_IDENTIFIER,
        .exclude_kernel = 1,
        .sample_id_all = 1,
        .context_switch = recording->switches.count != 0,
        .use_clockid = recording->clock.monotonic,
        .clockid = recording->clock.monotonic ? CLOCK_MONOTONIC : 0,
    };

    for (size_t i = 0; i < recording->mappings.count; i++)
        if (recording->mappings.items[i].pid == LAP_UNKNOWN)
            attribute.exclude_kernel = 0;
    PUT(writer, uint64_t, EVENT_ID);
    writer->header.attr_size = attribute.size + sizeof(struct lap_perf_section);
    writer->header.attrs = (struct lap_perf_section){writer->position, writer->header.attr_size};
    put(writer, &attribute, attribute.size);
    PUT(writer, uint64_t, ids, sizeof(uint64_t));
}

static void put_pt_info(struct writer *writer)
{
    const struct lap_hw_recording *recording = writer->recording;
    struct lap_perf_pt_info info = {
        .pmu_type = pmu_type(recording),
        .time_shift = recording->clock.shift,
        .time_mult = recording->clock.mult,
        .time_zero = recording->clock.zero,
        .has_time_zero = recording->clock.mult != 0,
        .tsc_bit = LAP_PT_TSC,
        .no_return_compression_bit = LAP_PT_NO_RETURN_COMPRESSION,
        .switch_records = recording->switches.count ? 2 : 0, /* 2 is PERF_RECORD_SWITCH. */
        .snapshot = recording->snapshot,
        .per_cpu = is_per_cpu(recording),
        .mtc_bit = LAP_PT_MTC,
        .mtc_period_bits = LAP_PT_MTC_PERIOD,
        .tsc_ctc_numerator = recording->pt.tsc_ctc_numerator,
        .tsc_ctc_denominator = recording->pt.tsc_ctc_denominator,
        .cyc_bit = LAP_PT_CYC,
        .max_non_turbo_ratio = recording->pt.max_non_turbo_ratio,
    };

    put_header(writer, LAP_RECORD_AUXTRACE_INFO, 0, 8 + sizeof info);
    PUT(writer, uint64_t, LAP_AUXTRACE_INTEL_PT);
    put(writer, &info, sizeof info);
}

static void put_etm_info(struct writer *writer)
{
    const struct lap_hw_recording *recording = writer->recording;
    size_t words = 4;

    LAP_VEC_FOR (unit, &recording->etm_units)
        words += 11 + unit->ete;
    put_header(writer, LAP_RECORD_AUXTRACE_INFO, 0, 8 * words);
    PUT(writer, uint64_t, LAP_AUXTRACE_CORESIGHT, 1,
        (uint64_t)pmu_type(recording) << 32 | recording->etm_units.count, recording->snapshot);
    LAP_VEC_FOR (unit, &recording->etm_units) {
        PUT(writer, uint64_t, unit->ete ? LAP_ETE_MAGIC : LAP_ETM4_MAGIC, unit->cpu, 8 + unit->ete,
            unit->configr, unit->traceidr, unit->idr0, unit->idr1, unit->idr2, unit->idr8,
            unit->authstatus);
        if (unit->ete)
            PUT(writer, uint64_t, unit->devarch);
        PUT(writer, uint64_t, unit->counts_time);
    }
    LAP_VEC_FOR (unit, &recording->etm_units) {
        if (!unit->announced)
            continue;
        put_header(writer, LAP_RECORD_HW_ID, 0, 8 + sizeof(struct trailer));
        PUT(writer, uint64_t,
            (uint64_t)unit->has_sink << 56 | (uint64_t)unit->sink << 8 | unit->traceidr);
        put_trailer(writer, LAP_UNKNOWN, LAP_UNKNOWN, 0, unit->cpu);
    }
}

static void put_task(struct writer *writer, const struct lap_hw_task *task)
{
    const char *name = task->name ? task->name : "";

    if (task->kind == LAP_TASK_FORK || task->kind == LAP_TASK_EXIT) {
        put_header(writer, task->kind == LAP_TASK_FORK ? PERF_RECORD_FORK : PERF_RECORD_EXIT, 0,
                   24 + sizeof(struct trailer));
        PUT(writer, int32_t, task->pid, task->parent_pid, task->tid, task->parent_tid);
        PUT(writer, uint64_t, task->time);
    } else {
        put_header(writer, PERF_RECORD_COMM,
                   task->kind == LAP_TASK_EXEC ? PERF_RECORD_MISC_COMM_EXEC : 0,
                   8 + name_size(name) + sizeof(struct trailer));
        PUT(writer, int32_t, task->pid, task->tid);
        put_name(writer, name);
    }
    put_trailer(writer, task->pid, task->tid, task->time, 0);
}

static void put_mapping(struct writer *writer, const struct lap_hw_mapping *mapping)
{
    uint16_t misc = mapping->pid == LAP_UNKNOWN ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    uint8_t identity[4 + LAP_PERF_BUILD_ID_SIZE] = {0};

    if (mapping->build_id_size && mapping->build_id_size <= LAP_PERF_BUILD_ID_SIZE) {
        misc |= LAP_MISC_MMAP_BUILD_ID;
        identity[0] = (uint8_t)mapping->build_id_size;
        memcpy(identity + 4, mapping->build_id, mapping->build_id_size);
    }
    put_header(writer, PERF_RECORD_MMAP2, misc,
               64 + name_size(mapping->path) + sizeof(struct trailer));
    PUT(writer, int32_t, mapping->pid, mapping->pid);
    PUT(writer, uint64_t, mapping->start, mapping->size, mapping->offset);
    put(writer, identity, sizeof identity);
    PUT(writer, uint32_t, PROT_READ | PROT_EXEC, MAP_PRIVATE);
    put_name(writer, mapping->path);
    put_trailer(writer, mapping->pid, mapping->pid, mapping->time, 0);
}

static void put_switch(struct writer *writer, const struct lap_hw_switch *change)
{
    if (change->kind == LAP_SWITCH_LOST) {
        put_header(writer, PERF_RECORD_LOST, 0, 16 + sizeof(struct trailer));
        PUT(writer, uint64_t, EVENT_ID, 0);
    } else if (change->kind == LAP_SWITCH_OUT && change->next_tid) {
        put_header(writer, PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT,
                   8 + sizeof(struct trailer));
        PUT(writer, int32_t, LAP_UNKNOWN, change->next_tid);
    } else {
        put_header(writer, PERF_RECORD_SWITCH,
                   change->kind == LAP_SWITCH_OUT ? PERF_RECORD_MISC_SWITCH_OUT : 0,
                   sizeof(struct trailer));
    }
    put_trailer(writer, change->pid, change->tid, change->time, change->cpu);
}

static void put_buffer(struct writer *writer, const struct lap_hw_buffer *buffer)
{
    uintptr_t queue =
        (uintptr_t)lap_map_get(&writer->queues, lap_hw_owner(buffer->cpu, buffer->tid));
    struct lap_perf_auxtrace record = {
        .size = LAP_ROUND_UP(buffer->size, 8),
        .offset = buffer->offset,
        .reference = buffer->reference ? buffer->reference : NEUTRAL_REFERENCE,
        .queue = (uint32_t)queue - 1,
        .tid = buffer->tid,
        .cpu = buffer->cpu,
    };

    put_header(writer, LAP_RECORD_AUXTRACE, 0, sizeof record);
    put(writer, &record, sizeof record);
    put_padded(writer, buffer->data, buffer->size, record.size);
    if (writer->out)
        lap_hw_recording_release(writer->recording, buffer->data, buffer->size);
}

static void put_records(struct writer *writer)
{
    const struct lap_hw_recording *recording = writer->recording;

    if (recording->clock.mult) {
        put_header(writer, LAP_RECORD_TIME_CONV, 0, 24);
        PUT(writer, uint64_t, recording->clock.shift, recording->clock.mult, recording->clock.zero);
    }
    if (recording->kind == LAP_HW_CORESIGHT)
        put_etm_info(writer);
    else
        put_pt_info(writer);
    LAP_VEC_FOR (task, &recording->tasks)
        put_task(writer, task);
    LAP_VEC_FOR (mapping, &recording->mappings)
        put_mapping(writer, mapping);
    LAP_VEC_FOR (change, &recording->switches)
        put_switch(writer, change);
    LAP_VEC_FOR (aux, &recording->aux) {
        put_header(writer, PERF_RECORD_AUX, 0, 24 + sizeof(struct trailer));
        PUT(writer, uint64_t, aux->offset, aux->size, aux->flags);
        put_trailer(writer, aux->pid, aux->tid, aux->time, aux->cpu);
    }
    writer->first_buffer = writer->position;
    LAP_VEC_FOR (buffer, &recording->buffers)
        put_buffer(writer, buffer);
}

static void put_feature_string(struct writer *writer, const char *text)
{
    PUT(writer, uint32_t, (uint32_t)name_size(text));
    put_name(writer, text);
}

static void put_arch(struct writer *writer)
{
    put_feature_string(writer, writer->recording->kind == LAP_HW_CORESIGHT ? "aarch64" : "x86_64");
}

static void put_cpu_count(struct writer *writer)
{
    int32_t last = 0;

    LAP_VEC_FOR (buffer, &writer->recording->buffers)
        last = LAP_MAX(last, buffer->cpu);
    LAP_VEC_FOR (change, &writer->recording->switches)
        last = LAP_MAX(last, change->cpu);
    PUT(writer, uint32_t, (uint32_t)last + 1, (uint32_t)last + 1);
}

static void put_cpu_id(struct writer *writer)
{
    const struct lap_pt_cpu *cpu = &writer->recording->pt;
    char text[48];

    snprintf(text, sizeof text, "GenuineIntel,%u,%u,%u", cpu->family, cpu->model, cpu->stepping);
    put_feature_string(writer, text);
}

/* perf matches AUX records to buffers only through this index. */
static void put_buffer_index(struct writer *writer)
{
    size_t record_size = sizeof(struct perf_event_header) + sizeof(struct lap_perf_auxtrace);
    uint64_t position = writer->first_buffer;

    PUT(writer, uint64_t, writer->recording->buffers.count);
    LAP_VEC_FOR (buffer, &writer->recording->buffers) {
        PUT(writer, uint64_t, position, record_size);
        position += record_size + LAP_ROUND_UP(buffer->size, 8);
    }
}

/* A wall time, and the clock's reading at that time. */
static void put_clock_data(struct writer *writer)
{
    PUT(writer, uint32_t, 1, CLOCK_MONOTONIC);
    PUT(writer, uint64_t, (uint64_t)writer->recording->clock.wall_offset_ns, 0);
}

static void put_feature(struct writer *writer, enum lap_perf_feature feature,
                        void (*put_content)(struct writer *))
{
    uint64_t start = writer->position;

    put_content(writer);
    writer->header.features[0] |= UINT64_C(1) << feature;
    writer->features[writer->feature_count++] =
        (struct lap_perf_section){start, writer->position - start};
}

static void put_file(struct writer *writer)
{
    const struct lap_hw_clock *clock = &writer->recording->clock;
    bool has_cpu_id = writer->recording->pt.intel;
    bool has_wall_time = clock->monotonic && clock->has_wall_time;

    writer->position = writer->feature_count = 0;
    put(writer, &writer->header, sizeof writer->header);
    put_attribute(writer);
    writer->header.data.offset = writer->position;
    put_records(writer);
    writer->header.data.size = writer->position - writer->header.data.offset;

    put(writer, writer->features, (3 + has_cpu_id + has_wall_time) * sizeof writer->features[0]);
    put_feature(writer, LAP_FEATURE_ARCH, put_arch);
    put_feature(writer, LAP_FEATURE_NRCPUS, put_cpu_count);
    if (has_cpu_id)
        put_feature(writer, LAP_FEATURE_CPUID, put_cpu_id);
    put_feature(writer, LAP_FEATURE_AUXTRACE, put_buffer_index);
    if (has_wall_time)
        put_feature(writer, LAP_FEATURE_CLOCK_DATA, put_clock_data);
}

int lap_perf_write(const struct lap_hw_recording *recording, int fd, struct lap_error *err)
{
    LAP_SCOPED(lap_out_close) struct lap_out out = {0};
    LAP_SCOPED(lap_map_free) struct lap_map queues = {0};

    if (recording->etm_units.count > (UINT16_MAX - 40) / 96)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET,
                        "%zu trace units are more than a perf record holds",
                        recording->etm_units.count);
    LAP_VEC_FOR (buffer, &recording->buffers) {
        uint64_t owner = lap_hw_owner(buffer->cpu, buffer->tid);

        if (!lap_map_get(&queues, owner) &&
            !lap_map_put(&queues, owner, (void *)(queues.count + 1)))
            return lap_fail_memory(err);
    }
    if (lap_out_open(&out, fd, err) < 0)
        return LAP_NO_MEMORY;

    struct writer writer = {.recording = recording, .queues = queues};
    memcpy(writer.header.magic, LAP_PERF_MAGIC, LAP_PERF_MAGIC_SIZE);
    writer.header.size = sizeof writer.header;
    put_file(&writer);
    writer.out = &out;
    put_file(&writer);
    errno = lap_out_flush(&out);
    return errno ? lap_fail_errno(err, NULL, "cannot write the hardware trace") : 0;
}
