/*
 * Perfetto's protobuf trace: a track for each process and thread, spans as slices, other events as
 * instants, and the scheduler's events as the ftrace messages that Perfetto draws CPUs from.
 */
#include "views/export/perfetto.h"

#include "analysis/sched.h"

static void end_perfetto(struct perfetto *trace)
{
    LAP_MAP_FOR (slot, &trace->tracks) {
        struct perfetto_track *track = slot->value;

        LAP_VEC_FREE(&track->open);
        LAP_VEC_FREE(&track->deeper);
    }
    lap_spans_free(&trace->spans, NULL);
    lap_map_free(&trace->tracks);
    lap_map_free(&trace->cpus);
    lap_map_free(&trace->lanes);
    lap_map_free(&trace->names);
    lap_pool_free(&trace->pool);
    lap_out_close(&trace->packet);
    lap_printer_close(trace->printer);
}

static void put_clock(struct lap_out *out, unsigned id, int64_t time)
{
    size_t start = lap_protobuf_begin(out, SNAPSHOT_CLOCK);

    lap_protobuf_uint(out, SNAPSHOT_CLOCK_ID, id);
    lap_protobuf_uint(out, SNAPSHOT_CLOCK_TIMESTAMP, (uint64_t)time);
    lap_protobuf_end(out, start);
}

/* Perfetto takes ftrace times for boot time, so the trace's clock goes by that name throughout. */
static void put_clocks(struct perfetto *trace)
{
    size_t start = lap_perfetto_begin(trace, PACKET_CLOCK_SNAPSHOT, 0);

    put_clock(&trace->packet, BUILTIN_BOOTTIME, 0);
    if (trace->origin > 0)
        put_clock(&trace->packet, BUILTIN_REALTIME, trace->origin);
    lap_perfetto_end(trace, start);
}

/* Switches recorded without privilege lack the other thread, so they cannot be ftrace's. */
static void put_state(struct perfetto *trace, enum lap_task_state state)
{
    struct perfetto_track *thread = trace->track;

    if (!thread->states)
        thread->states = lap_perfetto_child_track(trace, thread->uuid, "scheduler state");
    if (thread->in_state)
        lap_perfetto_put(
            trace, (struct perfetto_mark){thread->states, TYPE_SLICE_END, NULL, trace->now}, NULL);
    thread->in_state = state != LAP_TASK_UNKNOWN && state != LAP_TASK_EXITED;
    if (thread->in_state)
        lap_perfetto_put(trace,
                         (struct perfetto_mark){thread->states, TYPE_SLICE_BEGIN,
                                                lap_task_state_name(state), trace->now},
                         NULL);
}

static bool put_timeline_event(struct perfetto *trace, const struct lap_event *event)
{
    enum lap_event_kind kind = event->class->kind;

    trace->now = LAP_MAX(lap_export_time(event, trace->origin), 0);
    if (event->class->trace->has_tasks && event->cpu >= 0 && !lap_perfetto_follow_cpu(trace, event))
        return false;
    /* The thread's descriptor is what tells Perfetto its process. */
    if (lap_perfetto_is_scheduling(event))
        return event->pid <= 0 || lap_perfetto_track(trace, event);

    trace->track = lap_perfetto_track(trace, event);
    if (!trace->track || !lap_spans_see(&trace->spans, event))
        return false;
    if (event->class->role == LAP_ROLE_OWN_SWITCH && event->tid > 0)
        put_state(trace, event->task->state);
    else if (kind != LAP_EVENT_BEGIN && kind != LAP_EVENT_END)
        lap_perfetto_put(trace,
                         (struct perfetto_mark){trace->track->uuid, TYPE_INSTANT,
                                                event->class->name, trace->now},
                         event);
    return true;
}

static bool put_loss(struct perfetto *trace, const char *words)
{
    const struct perfetto_track *track = lap_perfetto_shared_track(trace);

    if (track)
        lap_perfetto_put(
            trace,
            (struct perfetto_mark){track->uuid, TYPE_INSTANT, "lastlap.lost", trace->now, words},
            NULL);
    return track != NULL;
}

static bool put_damage(struct perfetto *trace)
{
    const struct lap_losses *losses = trace->job->losses;

    while (trace->damage_shown < losses->damage.count)
        if (!put_loss(trace, losses->damage.items[trace->damage_shown++]))
            return false;
    return true;
}

int lap_export_perfetto(const struct lap_export *job, struct lap_out *out, struct lap_error *err)
{
    LAP_SCOPED(end_perfetto) struct perfetto trace = {job, out, .origin = lap_export_origin(job)};
    struct lap_print_options options = {.symbols = job->symbols, .full = true};
    const struct lap_event *event;
    int status = 0;

    if (lap_out_open(&trace.packet, -1, err) < 0 ||
        lap_printer_open(&options, &trace.printer, err) < 0)
        return LAP_NO_MEMORY;
    lap_perfetto_slices_start(&trace);
    put_clocks(&trace);
    while (!out->error && (status = job->source->next(job->source, &event, err)) > 0) {
        if (event->class->role == LAP_ROLE_DUMP_TABLE)
            continue;
        if (!put_timeline_event(&trace, event) || !put_damage(&trace))
            return lap_fail_memory(err);
    }
    if (status < 0)
        return status;
    lap_perfetto_end_cpus(&trace);
    if (trace.spans.forgotten &&
        !put_loss(&trace, "over 65,536 spans were open at once; the oldest stay open"))
        return lap_fail_memory(err);
    return put_damage(&trace) && !trace.packet.error ? 0 : lap_fail_memory(err);
}
