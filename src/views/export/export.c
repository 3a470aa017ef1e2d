#include "views/export/export.h"

int lap_export_only_process(const struct lap_export *job, const struct lap_process **out,
                            struct lap_error *err)
{
    *out = NULL;
    for (size_t i = 0; i < job->trace_count; i++) {
        const struct lap_process *process = job->traces[i]->process;

        if (process && *out && process != *out)
            return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                            "this format takes one dump at a time, and there are several here");
        *out = process ? process : *out;
    }
    return 0;
}

int lap_export_gather_process(const struct lap_export *job, const struct lap_process **process,
                              struct lap_saved_memory *memory, struct lap_error *err)
{
    const struct lap_event *event;
    int status = lap_export_only_process(job, process, err);

    if (status < 0)
        return status;
    if (!*process)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "only a lastlap dump has what a core or a minidump needs");
    if ((*process)->arch == LAP_ARCH_UNKNOWN)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "this format can be written only for " LAP_PROCESSOR_NAMES);
    while ((status = job->source->next(job->source, &event, err)) > 0) {
        if (event->class->kind == LAP_EVENT_LOSS)
            lap_losses_record(job->losses, event);
        status = lap_saved_memory_add_references(memory, event, err);
        if (status < 0)
            return status;
    }
    if (status == 0)
        status = lap_saved_memory_add_process(memory, *process, err);
    return status < 0 ? status : lap_saved_memory_seal(memory, err);
}

/* Whether the merge moves the trace's times to a common axis. */
static bool is_placed(const struct lap_trace *trace)
{
    return trace->has_wall_time || trace->order_shift_ns;
}

int64_t lap_export_origin(const struct lap_export *job)
{
    int64_t origin = INT64_MAX;

    for (size_t i = 0; i < job->trace_count; i++) {
        struct lap_event_class class = {.trace = job->traces[i]};
        int64_t zero = lap_event_order(&(struct lap_event){&class});

        if (is_placed(job->traces[i]))
            origin = LAP_MIN(origin, zero);
    }
    return origin == INT64_MAX ? 0 : origin;
}

int64_t lap_export_time(const struct lap_event *event, int64_t origin)
{
    uint64_t before = is_placed(event->class->trace) ? (uint64_t)origin : 0;

    /* Unsigned, so that the nonsense in a damaged trace wraps. */
    return (int64_t)((uint64_t)lap_event_order(event) - before);
}

const char *lap_export_kind(const struct lap_event *event)
{
    static const char *const names[] = {
        [LAP_EVENT_POINT] = "point", [LAP_EVENT_BURST] = "burst", [LAP_EVENT_NOTE] = "note",
        [LAP_EVENT_BEGIN] = "begin", [LAP_EVENT_END] = "end",     [LAP_EVENT_LOSS] = "loss",
    };

    return names[event->class->kind];
}

int64_t lap_export_integer(const struct lap_event *event, const char *name, int64_t otherwise)
{
    const struct lap_field *field = lap_fields_find(event->fields, name);

    if (!field || (field->class->type != LAP_TYPE_INT && field->class->type != LAP_TYPE_UINT))
        return otherwise;
    return field->sint;
}
