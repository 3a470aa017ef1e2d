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
