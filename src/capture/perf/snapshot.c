#include "capture/perf/snapshot.h"

#include "base/macros.h"
#include "capture/perf/system.h"
#include "os/procfs.h"

#include <time.h>

/* Bits of an ETMv4's TRCCONFIGR. */
#define ETM_CONTEXT_ID (1U << 6)
#define ETM_VIRTUAL_CONTEXT_ID (1U << 7 | 1U << 15)
#define ETM_TIMESTAMPS (1U << 11)

/* The version and part in TRCDEVARCH. */
#define ETE_ARCHITECTURE 0x5a13

struct snapshot {
    const struct lap_collector *collector;
    struct lap_hw_recording *recording;
    uint64_t clock_offset;   /* From the records' time to CLOCK_MONOTONIC; it may wrap. */
    uint64_t complete_since; /* CoreSight per CPU: no ring has overwritten what came later. */
    lap_perf_ring_bytes scratch;
};

static uint64_t monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/*
 * The kernel converts the counter only to perf's own clock. The two clocks drift apart by parts in
 * a million, so their distance now holds for the short past that the buffers cover. Of several
 * readings, the quickest was the least disturbed.
 */
static void align_clock(struct snapshot *snapshot)
{
    const struct lap_perf_ring_clock *given = &snapshot->collector->clock;
    struct lap_hw_clock *clock = &snapshot->recording->clock;
    uint64_t quickest = UINT64_MAX;

    *clock = (struct lap_hw_clock){given->zero, given->multiplier, given->shift, .monotonic = true};
    for (int i = 0; i < 5; i++) {
        uint64_t before = monotonic_ns();
        uint64_t counter = lap_system_counter();
        uint64_t taken = monotonic_ns() - before;

        if (taken < quickest) {
            quickest = taken;
            snapshot->clock_offset = before + taken / 2 - lap_hw_clock_ns(clock, counter);
        }
    }
    clock->zero += snapshot->clock_offset;
}

static uint64_t number_of(struct lap_text text)
{
    uint64_t number;

    return lap_parse_uint(text, &number) ? number : 0;
}

/* A decoder works around the errata of each model, and needs the ratios for fine timestamps. */
static void describe_intel_cpu(const struct lap_pmu *pmu, struct lap_pt_cpu *out)
{
    char text[4096];
    uint64_t ratio;

    lap_machine_read(text, sizeof(text), "/proc/cpuinfo");
    out->intel = lap_text_is(lap_procfs_field(text, "vendor_id"), "GenuineIntel");
    out->family = (uint16_t)number_of(lap_procfs_field(text, "cpu family"));
    out->model = (uint8_t)number_of(lap_procfs_field(text, "model"));
    out->stepping = (uint8_t)number_of(lap_procfs_field(text, "stepping"));

    lap_machine_read(text, sizeof(text), LAP_PMU_DEVICES "/%s/tsc_art_ratio", pmu->name);
    struct lap_text rest = lap_text_of(text);

    out->tsc_ctc_numerator = (uint32_t)number_of(lap_text_split(&rest, ":"));
    out->tsc_ctc_denominator = (uint32_t)number_of(rest);
    lap_pmu_number(pmu, "max_nonturbo_ratio", 10, &ratio);
    out->max_non_turbo_ratio = (uint8_t)ratio;
}

/* What the driver programs for the event's terms. "contextid" stands for one of the other two. */
static uint32_t etm_configuration(const struct lap_collector *collector)
{
    const struct lap_pmu *pmu = &collector->pmu;
    uint32_t bits = lap_pmu_term(pmu, &collector->attr, "timestamp") ? ETM_TIMESTAMPS : 0;

    if (lap_pmu_term(pmu, &collector->attr, "contextid2"))
        return bits | ETM_VIRTUAL_CONTEXT_ID;
    return bits | (lap_pmu_term(pmu, &collector->attr, "contextid") ? ETM_CONTEXT_ID : 0);
}

static int describe_etm_units(struct snapshot *snapshot, struct lap_error *err)
{
    const struct lap_pmu *pmu = &snapshot->collector->pmu;
    uint32_t configuration = etm_configuration(snapshot->collector);
    lap_id_list cpus = {0};
    int status = lap_pmu_cpus(pmu, &cpus, err);

    for (size_t i = 0; status == 0 && i < cpus.count; i++) {
        int32_t cpu = cpus.items[i];
        struct lap_etm_unit unit = {
            .cpu = cpu,
            .configr = configuration,
            .traceidr = 0x10 + 2 * (uint32_t)cpu, /* Unless a record says otherwise. */
            .idr0 = lap_pmu_unit_number(pmu, cpu, "trcidr/trcidr0"),
            .idr1 = lap_pmu_unit_number(pmu, cpu, "trcidr/trcidr1"),
            .idr2 = lap_pmu_unit_number(pmu, cpu, "trcidr/trcidr2"),
            .idr8 = lap_pmu_unit_number(pmu, cpu, "trcidr/trcidr8"),
            .authstatus = lap_pmu_unit_number(pmu, cpu, "mgmt/trcauthstatus"),
            .devarch = lap_pmu_unit_number(pmu, cpu, "mgmt/trcdevarch"),
        };

        unit.ete = (unit.devarch & 0xffff) == ETE_ARCHITECTURE;
        if (!LAP_VEC_PUSH(&snapshot->recording->etm_units, unit))
            status = lap_fail_memory(err);
    }
    LAP_VEC_FREE(&cpus);
    return status;
}

/* Bits 7:0 are the trace ID; from minor version 1 on (bits 59:56), bits 39:8 are the sink. */
static void note_trace_id(struct lap_hw_recording *recording, int32_t cpu, uint64_t id)
{
    LAP_VEC_FOR (unit, &recording->etm_units) {
        if (unit->cpu == cpu) {
            unit->traceidr = id & 0xff;
            unit->announced = true;
            unit->has_sink = (id >> 56 & 0xf) != 0;
            unit->sink = unit->has_sink ? (uint32_t)(id >> 8) : 0;
        }
    }
}

/*
 * Adds the records of a CoreSight buffer, and cuts it down to the trace that they describe.
 *
 * A thread's trace is spread over the rings of all CPUs. What one ring has left from before another
 * overwrote itself is left out, or a thread's old calls could pass for its last.
 */
static int add_stretches(struct snapshot *snapshot, struct lap_collector_buffer *buffer,
                         struct lap_hw_buffer *copy, struct lap_error *err)
{
    struct lap_aux_log *log = &buffer->log;
    uint64_t end = copy->offset + copy->size, start = end;

    if (!lap_aux_log_is_complete(log, &buffer->trace) &&
        !lap_aux_log_add_loss(log, buffer->tid, buffer->cpu))
        return lap_fail_memory(err);
    LAP_VEC_FOR (id, &log->trace_ids)
        note_trace_id(snapshot->recording, id->cpu, id->value);
    LAP_VEC_FOR (stretch, &log->stretches) {
        if (stretch->time < snapshot->complete_since)
            continue;
        if (stretch->size)
            start = LAP_MIN(start, LAP_MAX(stretch->offset - stretch->size, copy->offset));
        if (!LAP_VEC_PUSH(&snapshot->recording->aux, *stretch))
            return lap_fail_memory(err);
    }
    copy->data += start - copy->offset;
    copy->size = end - start;
    copy->offset = start;
    return 0;
}

static int add_switches(struct snapshot *snapshot, const struct lap_collector_buffer *buffer,
                        struct lap_error *err)
{
    struct lap_hw_recording *recording = snapshot->recording;
    size_t first = recording->switches.count;
    lap_perf_ring_bytes *bytes = &snapshot->scratch;

    bytes->count = 0;
    int status = lap_perf_ring_read_records(&buffer->switches, bytes, err);

    if (status == 0)
        status =
            lap_hw_recording_add_switches(recording, buffer->cpu, bytes->items, bytes->count, err);
    if (status < 0 || recording->switches.count == first)
        return status;

    struct lap_hw_switch lost = {recording->switches.items[first].time - 1, LAP_SWITCH_LOST,
                                 buffer->cpu, LAP_UNKNOWN, LAP_UNKNOWN};

    if (lap_perf_ring_has_overwritten(&buffer->switches) &&
        !LAP_VEC_PUSH(&recording->switches, lost))
        return lap_fail_memory(err);
    for (size_t i = first; i < recording->switches.count; i++)
        recording->switches.items[i].time += snapshot->clock_offset;
    return 0;
}

static int add_buffer(struct snapshot *snapshot, struct lap_collector_buffer *buffer,
                      struct lap_error *err)
{
    struct lap_hw_recording *recording = snapshot->recording;
    lap_perf_ring_bytes *bytes = &snapshot->scratch;

    bytes->count = 0;
    int status = lap_perf_ring_read_aux(&buffer->trace, bytes, err);

    if (status < 0)
        return status;

    uint64_t head = lap_perf_ring_aux_head(&buffer->trace);
    struct lap_hw_buffer copy = {
        .data = lap_pool_copy(&recording->pool, bytes->count ? bytes->items : (uint8_t *)"",
                              bytes->count),
        .size = bytes->count,
        .cpu = buffer->cpu,
        .tid = buffer->tid,
        .offset = head - LAP_MIN(head, bytes->count),
        .reference = lap_system_counter(),
    };

    if (!copy.data)
        return lap_fail_memory(err);
    if (recording->kind == LAP_HW_CORESIGHT)
        status = add_stretches(snapshot, buffer, &copy, err);
    if (status == 0 && !LAP_VEC_PUSH(&recording->buffers, copy))
        status = lap_fail_memory(err);
    return status < 0 ? status : add_switches(snapshot, buffer, err);
}

static int describe_machine(struct snapshot *snapshot, struct lap_error *err)
{
    const struct lap_collector *collector = snapshot->collector;
    struct lap_hw_recording *recording = snapshot->recording;

    recording->kind = collector->pmu.is_intel_pt ? LAP_HW_INTEL_PT : LAP_HW_CORESIGHT;
    recording->pmu_type = collector->pmu.type;
    recording->config = collector->attr.config;
    recording->snapshot = true;
    if (!collector->pmu.is_intel_pt) {
        recording->clock.monotonic = true;
        return describe_etm_units(snapshot, err);
    }
    if (collector->has_clock)
        align_clock(snapshot);
    describe_intel_cpu(&collector->pmu, &recording->pt);
    return 0;
}

int lap_collector_snapshot(struct lap_collector *collector, const lap_id_list *threads,
                           struct lap_hw_recording *out, struct lap_error *err)
{
    struct snapshot snapshot = {collector, out};
    int status = lap_collector_drain(collector, err);

    if (status == 0)
        status = describe_machine(&snapshot, err);
    LAP_VEC_FOR (buffer, &collector->buffers)
        if (buffer->cpu >= 0)
            snapshot.complete_since = LAP_MAX(snapshot.complete_since, buffer->log.overwritten_ns);
    LAP_VEC_FOR (buffer, &collector->buffers)
        if (status == 0 && (buffer->cpu >= 0 || lap_id_list_has(threads, buffer->tid)))
            status = add_buffer(&snapshot, buffer, err);
    LAP_VEC_FREE(&snapshot.scratch);
    return status;
}
