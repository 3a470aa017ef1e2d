/*
 * Perfetto's protobuf trace: a track for each process and thread, spans as slices, other events as
 * instants, and the scheduler's events as the ftrace messages that Perfetto draws CPUs from.
 */
#include "base/map.h"
#include "views/export/export.h"
#include "views/export/perfetto_fields.h"
#include "views/export/perfetto_schema.h"
#include "views/export/protobuf.h"
#include "views/export/states.h"

#include <errno.h>
#include <stdio.h>

/* An end looks this far down for its begin, so that spans that never end cost bounded time. */
#define MAX_SEARCH 256
#define MAX_FRAMES 256

struct track {
    uint64_t uuid;
    char comm[32];
    int64_t first_ns;           /* When the spans that began before its history are drawn from. */
    LAP_VEC(const char *) open; /* The names of its unfinished spans, innermost last. */
    struct track *states;       /* The track below it that shows its states, if it has one. */
    bool has_history, in_state;
};

struct perfetto {
    const struct lap_export *job;
    struct lap_out *out;
    struct lap_printer *printer;
    struct lap_out packet;
    size_t packet_start;
    struct lap_map tracks; /* By pid and tid. */
    struct lap_pool pool;
    uint64_t last_uuid;
    int64_t origin, now;
    size_t damage_shown;
};

static void end_perfetto(struct perfetto *trace)
{
    LAP_MAP_FOR (slot, &trace->tracks)
        LAP_VEC_FREE(&((struct track *)slot->value)->open);
    lap_map_free(&trace->tracks);
    lap_pool_free(&trace->pool);
    lap_out_close(&trace->packet);
    lap_printer_close(trace->printer);
}

/* Starts a packet, and in it the message that is its data. */
static size_t begin_packet(struct perfetto *trace, unsigned data, int64_t time)
{
    trace->packet_start = lap_protobuf_begin(&trace->packet, TRACE_PACKET);
    if (data == PACKET_TRACK_EVENT)
        lap_protobuf_uint(&trace->packet, PACKET_TIMESTAMP, (uint64_t)LAP_MAX(time, 0));
    lap_protobuf_uint(&trace->packet, PACKET_SEQUENCE_ID, 1);
    if (data == PACKET_CLOCK_SNAPSHOT)
        lap_protobuf_uint(&trace->packet, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    return lap_protobuf_begin(&trace->packet, data);
}

static void end_packet(struct perfetto *trace, size_t data_start)
{
    lap_protobuf_end(&trace->packet, data_start);
    lap_protobuf_end(&trace->packet, trace->packet_start);
    lap_out_bytes(trace->out, trace->packet.data, trace->packet.used);
    trace->packet.used = 0;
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
    size_t start = begin_packet(trace, PACKET_CLOCK_SNAPSHOT, 0);

    put_clock(&trace->packet, BUILTIN_BOOTTIME, 0);
    if (trace->origin > 0)
        put_clock(&trace->packet, BUILTIN_REALTIME, trace->origin);
    end_packet(trace, start);
}

static uint64_t track_key(int32_t pid, int32_t tid)
{
    return (uint64_t)(uint32_t)pid << 32 | (uint32_t)tid;
}

static void describe_track(struct perfetto *trace, const struct track *track, int32_t pid,
                           int32_t tid, const char *name)
{
    struct lap_out *out = &trace->packet;
    size_t start = begin_packet(trace, PACKET_TRACK_DESCRIPTOR, 0);

    lap_protobuf_uint(out, TRACK_UUID, track->uuid);
    if (pid == LAP_UNKNOWN) {
        lap_protobuf_string(out, TRACK_NAME, name);
    } else {
        bool is_thread = tid != LAP_UNKNOWN;
        size_t inner = lap_protobuf_begin(out, is_thread ? TRACK_THREAD : TRACK_PROCESS);

        lap_protobuf_uint(out, is_thread ? THREAD_PID : PROCESS_PID, (uint64_t)pid);
        if (is_thread)
            lap_protobuf_uint(out, THREAD_TID, (uint64_t)tid);
        if (name)
            lap_protobuf_string(out, is_thread ? THREAD_NAME : PROCESS_NAME, name);
        lap_protobuf_end(out, inner);
    }
    end_packet(trace, start);
}

/* Describes the track when it is new or gets a name, and a thread's when it takes another. */
static struct track *find_track(struct perfetto *trace, int32_t pid, int32_t tid, const char *name)
{
    struct track *track = lap_map_get(&trace->tracks, track_key(pid, tid));

    if (track && (!name || (tid == LAP_UNKNOWN && *track->comm) ||
                  strncmp(name, track->comm, sizeof track->comm - 1) == 0))
        return track;
    if (!track) {
        track = LAP_POOL_NEW(&trace->pool, struct track, 1);
        if (!track || !lap_map_put(&trace->tracks, track_key(pid, tid), track))
            return NULL;
        *track = (struct track){.uuid = ++trace->last_uuid};
    }
    if (name)
        snprintf(track->comm, sizeof track->comm, "%s", name);
    describe_track(trace, track, pid, tid, name);
    return track;
}

static struct track *shared_track(struct perfetto *trace)
{
    return find_track(trace, LAP_UNKNOWN, LAP_UNKNOWN, "Events of no thread");
}

static struct track *track_of(struct perfetto *trace, const struct lap_event *event)
{
    const struct lap_process *process = event->class->trace->process;
    int32_t tid = event->tid < 0 ? LAP_UNKNOWN : event->tid;
    /* Perfetto wants a process for every thread, so one whose group is unknown gets its own. */
    int32_t pid = event->pid < 0 ? tid : event->pid;

    if (pid == LAP_UNKNOWN)
        return shared_track(trace);

    const char *program = process ? process->program : pid == tid ? event->comm : NULL;
    struct track *whole = find_track(trace, pid, LAP_UNKNOWN, program);
    return whole && tid != LAP_UNKNOWN ? find_track(trace, pid, tid, event->comm) : whole;
}

static size_t begin_event(struct perfetto *trace, const struct track *track, unsigned type,
                          const char *name, int64_t time)
{
    size_t start = begin_packet(trace, PACKET_TRACK_EVENT, time);

    lap_protobuf_uint(&trace->packet, EVENT_TYPE, type);
    lap_protobuf_uint(&trace->packet, EVENT_TRACK_UUID, track->uuid);
    if (type != TYPE_SLICE_END)
        lap_protobuf_string(&trace->packet, EVENT_NAME, name);
    return start;
}

/* An event that the trace does not have, with the reason why it is there. */
static void put_added(struct perfetto *trace, const struct track *track, unsigned type,
                      const char *name, int64_t time, const char *remark)
{
    size_t start = begin_event(trace, track, type, name, time);

    if (remark)
        lap_perfetto_remark(&trace->packet, "lastlap", remark);
    end_packet(trace, start);
}

/* Where a thread was at the dump, on the events that are about that moment. */
static void put_stack(struct perfetto *trace, const struct lap_event *event)
{
    const struct lap_process *process = event->class->trace->process;
    LAP_SCOPED(lap_stack_free) struct lap_stack stack = {0};

    if (!process || event->time_ns != process->dump_ns ||
        (strcmp(event->class->name, "lastlap.thread") != 0 &&
         strcmp(event->class->name, "lastlap.cause") != 0))
        return;
    if (lap_stack_build(trace->job->symbols, process, lap_process_thread(process, event->tid),
                        MAX_FRAMES, &stack, NULL) < 0)
        trace->packet.error = ENOMEM;
    lap_perfetto_stack(&trace->packet, &stack);
}

static void put_event(struct perfetto *trace, const struct track *track, unsigned type,
                      const struct lap_event *event, const char *remark)
{
    size_t start = begin_event(trace, track, type, event->class->name, trace->now);

    if (type == TYPE_INSTANT && event->class->kind != LAP_EVENT_POINT)
        lap_protobuf_string(&trace->packet, EVENT_CATEGORY, lap_export_kind(event));
    lap_perfetto_arguments(&trace->packet, trace->printer, event);
    put_stack(trace, event);
    if (remark)
        lap_perfetto_remark(&trace->packet, "lastlap", remark);
    end_packet(trace, start);
}

/* Slices must nest, so the spans that outlive this one are drawn in two parts. */
static void end_span_at(struct perfetto *trace, struct track *track, size_t depth,
                        const struct lap_event *event)
{
    for (size_t i = track->open.count - 1; i > depth; i--)
        put_added(trace, track, TYPE_SLICE_END, NULL, trace->now, NULL);
    put_event(trace, track, TYPE_SLICE_END, event, NULL);
    track->open.count--;
    for (size_t i = depth; i < track->open.count; i++) {
        track->open.items[i] = track->open.items[i + 1];
        put_added(trace, track, TYPE_SLICE_BEGIN, track->open.items[i], trace->now,
                  "goes on after the span around it has ended");
    }
}

static void end_span(struct perfetto *trace, struct track *track, const struct lap_event *event)
{
    for (size_t i = track->open.count; i > 0 && track->open.count - i < MAX_SEARCH; i--) {
        if (strcmp(track->open.items[i - 1], event->class->name) == 0) {
            end_span_at(trace, track, i - 1, event);
            return;
        }
    }
    if (track->open.count) {
        put_event(trace, track, TYPE_INSTANT, event, "the end of a span whose begin is missing");
        return;
    }
    /* Each such span holds all the earlier ones, so it has to start before them. */
    put_added(trace, track, TYPE_SLICE_BEGIN, event->class->name, --track->first_ns,
              "began before the history that was kept");
    put_event(trace, track, TYPE_SLICE_END, event, NULL);
}

/* A scheduler event, or with none the mark that some of that CPU's were lost. */
static void put_bundle(struct perfetto *trace, int32_t cpu, const struct lap_event *event)
{
    struct lap_out *out = &trace->packet;
    size_t start = begin_packet(trace, PACKET_FTRACE_EVENTS, 0);

    lap_protobuf_uint(out, BUNDLE_CPU, (uint64_t)cpu);
    if (event) {
        size_t inner = lap_protobuf_begin(out, BUNDLE_EVENT);

        lap_protobuf_uint(out, FTRACE_TIMESTAMP, (uint64_t)trace->now);
        lap_protobuf_uint(out, FTRACE_PID, (uint64_t)LAP_MAX(event->tid, 0));
        lap_perfetto_scheduling(out, event);
        lap_protobuf_end(out, inner);
    } else {
        lap_protobuf_uint(out, BUNDLE_LOST_EVENTS, true);
    }
    end_packet(trace, start);
}

/* Switches recorded without privilege lack the other thread, so they cannot be ftrace's. */
static bool put_state(struct perfetto *trace, struct track *thread, const struct lap_task *task)
{
    if (!thread->states) {
        thread->states = LAP_POOL_NEW(&trace->pool, struct track, 1);
        if (!thread->states)
            return false;
        thread->states->uuid = ++trace->last_uuid;

        size_t start = begin_packet(trace, PACKET_TRACK_DESCRIPTOR, 0);
        lap_protobuf_uint(&trace->packet, TRACK_UUID, thread->states->uuid);
        lap_protobuf_string(&trace->packet, TRACK_NAME, "scheduler state");
        lap_protobuf_uint(&trace->packet, TRACK_PARENT_UUID, thread->uuid);
        end_packet(trace, start);
    }
    if (thread->in_state)
        put_added(trace, thread->states, TYPE_SLICE_END, NULL, trace->now, NULL);
    thread->in_state = task->state != LAP_TASK_UNKNOWN && task->state != LAP_TASK_EXITED;
    if (thread->in_state)
        put_added(trace, thread->states, TYPE_SLICE_BEGIN, lap_task_state_name(task->state),
                  trace->now, NULL);
    return true;
}

static bool put_timeline_event(struct perfetto *trace, const struct lap_event *event)
{
    trace->now = LAP_MAX(lap_export_time(event, trace->origin), 0);
    if (lap_perfetto_is_scheduling(event)) {
        put_bundle(trace, event->cpu, event);
        /* Its descriptor is what tells Perfetto the thread's process. */
        return event->pid <= 0 || track_of(trace, event);
    }

    struct track *track = track_of(trace, event);
    const struct lap_task *tasks[LAP_MAX_STATE_CHANGES];
    if (!track)
        return false;
    if (lap_state_changes(event, tasks) == 1 && tasks[0]->tid == event->tid)
        return put_state(trace, track, tasks[0]);
    /* Notes and kernel events reach further back than the thread's ring. */
    if (!track->has_history && event->class->trace->process &&
        event->class->kind != LAP_EVENT_NOTE) {
        track->has_history = true;
        track->first_ns = trace->now;
    }
    if (event->class->kind == LAP_EVENT_BEGIN) {
        put_event(trace, track, TYPE_SLICE_BEGIN, event, NULL);
        return LAP_VEC_PUSH(&track->open, event->class->name);
    }
    if (event->class->kind == LAP_EVENT_END)
        end_span(trace, track, event);
    else
        put_event(trace, track, TYPE_INSTANT, event, NULL);
    if (event->class->kind == LAP_EVENT_LOSS && event->cpu >= 0)
        put_bundle(trace, event->cpu, NULL);
    return true;
}

static bool put_damage(struct perfetto *trace)
{
    const struct lap_losses *losses = trace->job->losses;

    while (trace->damage_shown < losses->damage.count) {
        const struct track *track = shared_track(trace);

        if (!track)
            return false;
        put_added(trace, track, TYPE_INSTANT, "lastlap.lost", trace->now,
                  losses->damage.items[trace->damage_shown++]);
    }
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
    put_clocks(&trace);
    while (!out->error && (status = job->source->next(job->source, &event, err)) > 0) {
        if (lap_export_is_bookkeeping(event))
            continue;
        if (!put_timeline_event(&trace, event) || !put_damage(&trace))
            return lap_fail_memory(err);
    }
    if (status < 0)
        return status;
    return put_damage(&trace) && !trace.packet.error ? 0 : lap_fail_memory(err);
}
