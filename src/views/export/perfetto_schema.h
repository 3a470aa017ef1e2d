/* The field numbers that we use of Perfetto's protos/perfetto/trace/perfetto_trace.proto. */
#ifndef LAP_VIEWS_EXPORT_PERFETTO_SCHEMA_H
#define LAP_VIEWS_EXPORT_PERFETTO_SCHEMA_H

enum {
    TRACE_PACKET = 1,

    /* TracePacket */
    PACKET_FTRACE_EVENTS = 1,
    PACKET_CLOCK_SNAPSHOT = 6,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE_ID = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_TRACK_DESCRIPTOR = 60,
    SEQUENCE_STATE_CLEARED = 1,

    /* ClockSnapshot, and its Clock */
    SNAPSHOT_CLOCK = 1,
    SNAPSHOT_CLOCK_ID = 1,
    SNAPSHOT_CLOCK_TIMESTAMP = 2,
    BUILTIN_REALTIME = 1,
    BUILTIN_BOOTTIME = 6,

    /* TrackDescriptor, ProcessDescriptor, ThreadDescriptor */
    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_PROCESS = 3,
    TRACK_THREAD = 4,
    TRACK_PARENT_UUID = 5,
    PROCESS_PID = 1,
    PROCESS_NAME = 6,
    THREAD_PID = 1,
    THREAD_TID = 2,
    THREAD_NAME = 5,

    /* TrackEvent, and its Type */
    EVENT_ANNOTATION = 4,
    EVENT_TYPE = 9,
    EVENT_TRACK_UUID = 11,
    EVENT_CATEGORY = 22,
    EVENT_NAME = 23,
    EVENT_FLOW = 47,
    EVENT_TERMINATING_FLOW = 48,
    TYPE_SLICE_BEGIN = 1,
    TYPE_SLICE_END = 2,
    TYPE_INSTANT = 3,

    /* DebugAnnotation */
    ANNOTATION_BOOL = 2,
    ANNOTATION_UINT = 3,
    ANNOTATION_INT = 4,
    ANNOTATION_DOUBLE = 5,
    ANNOTATION_STRING = 6,
    ANNOTATION_POINTER = 7,
    ANNOTATION_NAME = 10,
    ANNOTATION_ENTRY = 11,
    ANNOTATION_ELEMENT = 12,

    /* FtraceEventBundle, FtraceEvent */
    BUNDLE_CPU = 1,
    BUNDLE_EVENT = 2,
    BUNDLE_LOST_EVENTS = 3,
    FTRACE_TIMESTAMP = 1,
    FTRACE_PID = 2,
    FTRACE_SCHED_SWITCH = 4,
    FTRACE_SCHED_WAKEUP = 17,
    FTRACE_SCHED_WAKING = 20,
    FTRACE_SCHED_WAKEUP_NEW = 114,
};

#endif
