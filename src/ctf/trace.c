#include "ctf/trace.h"

#include "base/file.h"
#include "ctf/dump.h"
#include "ctf/metadata.h"
#include "timeline/process.h"

/* False if the offset is too large for 64 bits of nanoseconds. */
static bool offset_of(const struct ctf_clock *clock, int64_t *ns)
{
    uint64_t rest = lap_ctf_scale_to_ns(clock->offset_cycles % clock->frequency, clock->frequency);

    return !__builtin_add_overflow(clock->offset_seconds, clock->offset_cycles / clock->frequency,
                                   ns) &&
           !__builtin_mul_overflow(*ns, (int64_t)CTF_NS_PER_SECOND, ns) &&
           !__builtin_add_overflow(*ns, rest, ns);
}

static void set_clock(struct ctf_timing *timing, const struct ctf_clock *clock)
{
    int64_t offset;

    timing->frequency = clock->frequency;
    timing->trace.clock_id = clock->identity;
    if (!offset_of(clock, &offset))
        return;
    timing->trace.has_wall_time = clock->from_epoch || (offset && !clock->other_origin);
    if (timing->trace.has_wall_time)
        timing->trace.wall_offset_ns = offset;
    else
        timing->base_ns = (uint64_t)offset;
}

static struct ctf_timing *timing_of(struct ctf_trace *trace, const char *label,
                                    const struct ctf_clock *clock)
{
    LAP_VEC_FOR (known, &trace->timings)
        if ((*known)->clock == clock)
            return *known;

    struct ctf_timing *timing = LAP_POOL_NEW(&trace->metadata.pool, struct ctf_timing, 1);
    if (!timing || !LAP_VEC_PUSH(&trace->timings, timing))
        return NULL;
    *timing = (struct ctf_timing){
        .trace = {.path = label, .producer = lap_ctf_env_text(&trace->metadata, "tracer_name")},
        .clock = clock,
        .frequency = CTF_NS_PER_SECOND,
        .loss = {"lastlap.lost", LAP_EVENT_LOSS, &timing->trace, true, LAP_ROLE_LOSS},
    };

    const char *domain = lap_ctf_env_text(&trace->metadata, "domain");
    timing->trace.has_tasks = timing->trace.is_kernel_ctf = domain && strcmp(domain, "kernel") == 0;
    if (clock)
        set_clock(timing, clock);
    return timing;
}

static int prepare_stream(struct ctf_trace *trace, const char *label,
                          struct ctf_stream_class *stream, struct lap_error *err)
{
    struct ctf_metadata *metadata = &trace->metadata;
    const struct ctf_clock *clock =
        stream->clock_name ? lap_ctf_clock(metadata, stream->clock_name) : NULL;

    if (stream->clock_name && !clock)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "clock \"%s\" is not declared",
                        stream->clock_name);
    /* In CTF 1.8 a timestamp that is mapped to no clock means the only one. */
    if (!clock && metadata->version == 1)
        clock = lap_ctf_only(&metadata->clocks);

    int status = lap_ctf_compile_stream(metadata, &trace->layout, stream, err);
    if (status < 0)
        return status;
    stream->layout->timing = timing_of(trace, label, clock);
    if (!stream->layout->timing)
        return lap_fail_memory(err);
    LAP_MAP_FOR (slot, &stream->events)
        ((struct ctf_event_class *)slot->value)->base.trace = &stream->layout->timing->trace;
    return 0;
}

static int read_metadata(struct ctf_trace *trace, const struct lap_ctf_file *file,
                         struct lap_problems *problems, struct lap_error *err)
{
    LAP_SCOPED(lap_file_unmap) struct lap_file mapped = {0};
    struct ctf_reporter reporter = {problems, file->label};

    if (!file->path)
        return lap_ctf_metadata_parse(file->data, file->size, reporter, &trace->metadata, err);

    int status = lap_file_map(file->path, &mapped, err);
    if (status < 0)
        return status;
    return lap_ctf_metadata_parse(mapped.data, mapped.size, reporter, &trace->metadata, err);
}

static int prepare(struct ctf_trace *trace, const struct lap_ctf_folder *folder,
                   struct lap_error *err)
{
    struct ctf_metadata *metadata = &trace->metadata;
    const struct ctf_env_entry *pid = lap_ctf_env(metadata, "vpid");
    const char *label = lap_pool_string(&metadata->pool, folder->label);

    trace->metadata_label = lap_pool_string(&metadata->pool, folder->metadata.label);
    trace->pid = pid && !pid->text ? (int32_t)pid->number : LAP_UNKNOWN;
    trace->comm = lap_ctf_env_text(metadata, "procname");
    if (!label || !trace->metadata_label)
        return lap_fail_memory(err);

    int status = lap_ctf_dump_recognise(metadata, err);
    if (status == 0)
        status = lap_ctf_compile_trace(metadata, &trace->layout, err);
    LAP_MAP_FOR (slot, &metadata->streams)
        if (status == 0)
            status = prepare_stream(trace, label, slot->value, err);
    if (status == 0 && !trace->timings.count && !timing_of(trace, label, NULL))
        return lap_fail_memory(err);
    return status;
}

static void check_clocks(const struct ctf_trace *trace, struct lap_problems *problems)
{
    int64_t offset;

    LAP_VEC_FOR (timing, &trace->timings)
        if ((*timing)->clock && !offset_of((*timing)->clock, &offset))
            lap_problem(problems, LAP_DAMAGE, trace->metadata_label, LAP_NO_OFFSET,
                        "the offset of clock \"%s\" overflows: it is more than 292 years. "
                        "Times are shown without it",
                        (*timing)->clock->name);
}

int lap_ctf_trace_open(struct ctf_trace *trace, const struct lap_ctf_folder *folder,
                       struct lap_problems *problems, struct lap_error *err)
{
    int status = read_metadata(trace, &folder->metadata, problems, err);

    if (status == 0)
        status = prepare(trace, folder, err);
    if (status == 0)
        check_clocks(trace, problems);
    return lap_fail_in(err, folder->metadata.label, status);
}

void lap_ctf_trace_close(struct ctf_trace *trace)
{
    lap_process_free(trace->process);
    LAP_VEC_FREE(&trace->timings);
    lap_ctf_metadata_free(&trace->metadata);
}
