/* Perfetto's packets, its tracks, and the events on them. */
#include "views/export/perfetto.h"

#include <errno.h>
#include <stdio.h>

#define MAX_FRAMES 256

size_t lap_perfetto_begin(struct perfetto *trace, unsigned data, int64_t time)
{
    trace->packet_start = lap_protobuf_begin(&trace->packet, TRACE_PACKET);
    if (data == PACKET_TRACK_EVENT)
        lap_protobuf_uint(&trace->packet, PACKET_TIMESTAMP, (uint64_t)LAP_MAX(time, 0));
    lap_protobuf_uint(&trace->packet, PACKET_SEQUENCE_ID, 1);
    if (data == PACKET_CLOCK_SNAPSHOT)
        lap_protobuf_uint(&trace->packet, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    return lap_protobuf_begin(&trace->packet, data);
}

void lap_perfetto_end(struct perfetto *trace, size_t data_start)
{
    lap_protobuf_end(&trace->packet, data_start);
    lap_protobuf_end(&trace->packet, trace->packet_start);
    lap_out_bytes(trace->out, trace->packet.data, trace->packet.used);
    trace->packet.used = 0;
}

static uint64_t track_key(int32_t pid, int32_t tid)
{
    return (uint64_t)(uint32_t)pid << 32 | (uint32_t)tid;
}

static void describe_track(struct perfetto *trace, const struct perfetto_track *track, int32_t pid,
                           int32_t tid, const char *name)
{
    struct lap_out *out = &trace->packet;
    size_t start = lap_perfetto_begin(trace, PACKET_TRACK_DESCRIPTOR, 0);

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
    lap_perfetto_end(trace, start);
}

/* Describes the track when it is new or gets a name, and a thread's when it takes another. */
static struct perfetto_track *find_track(struct perfetto *trace, int32_t pid, int32_t tid,
                                         const char *name)
{
    struct perfetto_track *track = lap_map_get(&trace->tracks, track_key(pid, tid));

    if (track && (!name || (tid == LAP_UNKNOWN && *track->comm) ||
                  strncmp(name, track->comm, sizeof track->comm - 1) == 0))
        return track;
    if (!track) {
        track = LAP_POOL_NEW(&trace->pool, struct perfetto_track, 1);
        if (!track || !lap_map_put(&trace->tracks, track_key(pid, tid), track))
            return NULL;
        *track = (struct perfetto_track){
            .uuid = ++trace->last_id, .process = track, .first_ns = INT64_MAX};
    }
    if (name)
        snprintf(track->comm, sizeof track->comm, "%s", name);
    describe_track(trace, track, pid, tid, name);
    return track;
}

struct perfetto_track *lap_perfetto_shared_track(struct perfetto *trace)
{
    return find_track(trace, LAP_UNKNOWN, LAP_UNKNOWN, "Events of no thread");
}

struct perfetto_track *lap_perfetto_track(struct perfetto *trace, const struct lap_event *event)
{
    const struct lap_process *process = event->class->trace->process;
    int32_t tid = event->tid < 0 ? LAP_UNKNOWN : event->tid;
    /* Perfetto wants a process for every thread, so one whose group is unknown gets its own. */
    int32_t pid = event->pid < 0 ? tid : event->pid;
    struct perfetto_track *track = lap_map_get(&trace->tracks, track_key(pid, tid));

    if (pid == LAP_UNKNOWN)
        return lap_perfetto_shared_track(trace);
    if (track && *track->process->comm && event->comm && strcmp(event->comm, track->comm) == 0)
        return track;

    const char *program = process ? process->program : pid == tid ? event->comm : NULL;
    struct perfetto_track *whole = find_track(trace, pid, LAP_UNKNOWN, program);
    track = whole && tid != LAP_UNKNOWN ? find_track(trace, pid, tid, event->comm) : whole;
    if (track)
        track->process = whole;
    return track;
}

/* Where a thread was at the dump, on the events that are about that moment. */
static void put_stack(struct perfetto *trace, const struct lap_event *event)
{
    const struct lap_process *process = event->class->trace->process;
    LAP_SCOPED(lap_stack_free) struct lap_stack stack = {0};

    if (!lap_event_is(event, LAP_ROLES(DUMP_THREAD) | LAP_ROLES(DUMP_CAUSE)) ||
        event->time_ns != process->dump_ns)
        return;
    if (lap_stack_build(trace->job->symbols, process, lap_process_thread(process, event->tid),
                        MAX_FRAMES, &stack, NULL) < 0)
        trace->packet.error = ENOMEM;
    lap_perfetto_stack(&trace->packet, &stack);
}

uint64_t lap_perfetto_child_track(struct perfetto *trace, uint64_t parent, const char *name)
{
    size_t start = lap_perfetto_begin(trace, PACKET_TRACK_DESCRIPTOR, 0);

    lap_protobuf_uint(&trace->packet, TRACK_UUID, ++trace->last_id);
    lap_protobuf_string(&trace->packet, TRACK_NAME, name);
    lap_protobuf_uint(&trace->packet, TRACK_PARENT_UUID, parent);
    lap_perfetto_end(trace, start);
    return trace->last_id;
}

void lap_perfetto_put(struct perfetto *trace, struct perfetto_mark mark,
                      const struct lap_event *event)
{
    struct lap_out *out = &trace->packet;
    size_t start = lap_perfetto_begin(trace, PACKET_TRACK_EVENT, mark.time);

    lap_protobuf_uint(out, EVENT_TYPE, mark.type);
    lap_protobuf_uint(out, EVENT_TRACK_UUID, mark.track);
    if (mark.type != TYPE_SLICE_END)
        lap_protobuf_string(out, EVENT_NAME, mark.name);
    if (event) {
        if (mark.type == TYPE_INSTANT && event->class->kind != LAP_EVENT_POINT)
            lap_protobuf_string(out, EVENT_CATEGORY, lap_export_kind(event));
        lap_perfetto_arguments(out, trace->printer, event);
        put_stack(trace, event);
        if (trace->flow)
            lap_protobuf_fixed64(out, trace->flow_field, trace->flow);
        trace->flow = 0;
    }
    if (mark.remark)
        lap_perfetto_remark(out, "lastlap", mark.remark);
    lap_perfetto_end(trace, start);
}
