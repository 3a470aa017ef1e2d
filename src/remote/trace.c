/*
 * lldb's five trace packets, whose arguments and replies are JSON. State and data come from a
 * recording: a dump's, or a snapshot of the live process's collector.
 */
#include "remote/session.h"

#include "capture/perf/snapshot.h"
#include "hw/streams.h"

#include <errno.h>
#include <inttypes.h>
#include <json-c/json.h>

#define TRACE_TYPE "intel-pt"

enum kind {
    KIND_CPU_INFO,
    KIND_TRACE,
    KIND_SWITCHES,
};

static const char *const kind_names[] = {"procfsCpuInfo", "iptTrace", "perfContextSwitchTrace"};

#define refuse(err, ...) lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, __VA_ARGS__)

LAP_DEFINE_AUTO(struct json_object, json_object_put)

/* Keeps the first fault among a request's members. One that is null counts as absent. */
struct request {
    struct json_object *object;
    struct lap_error *err;
    int status;
};

static struct json_object *get_member(struct request *request, const char *name, json_type type)
{
    struct json_object *value = json_object_object_get(request->object, name);

    if (!value || json_object_is_type(value, type))
        return value;
    if (request->status == 0)
        request->status =
            refuse(request->err, "\"%s\" must be of type %s", name, json_type_to_name(type));
    return NULL;
}

static bool get_flag(struct request *request, const char *name)
{
    return json_object_get_boolean(get_member(request, name, json_type_boolean));
}

static const char *get_text(struct request *request, const char *name)
{
    struct json_object *value = get_member(request, name, json_type_string);

    return value ? json_object_get_string(value) : "";
}

/* Leaves *out alone, and returns false, if it is absent. */
static bool get_number(struct request *request, const char *name, uint64_t *out)
{
    struct json_object *value = get_member(request, name, json_type_int);

    if (json_object_get_int64(value) < 0 && request->status == 0)
        request->status = refuse(request->err, "\"%s\" must not be negative", name);
    if (value)
        *out = json_object_get_uint64(value);
    return value != NULL;
}

/* False if the request is about the whole process. */
static bool get_threads(struct request *request, const struct lap_target *target, lap_id_list *out)
{
    struct json_object *list = get_member(request, "tids", json_type_array);

    for (size_t i = 0; list && request->status == 0 && i < json_object_array_length(list); i++) {
        struct json_object *item = json_object_array_get_idx(list, i);
        int64_t tid = json_object_is_type(item, json_type_int) ? json_object_get_int64(item) : 0;

        if (tid != (int32_t)tid || !lap_target_has_thread(target, (int32_t)tid))
            request->status = refuse(request->err, "the process has no thread %s",
                                     json_object_to_json_string(item));
        else if (!LAP_VEC_PUSH(out, (int32_t)tid))
            request->status = lap_fail_memory(request->err);
    }
    return list != NULL;
}

/* lldb shows trace only after a start of its own, so a dump agrees to that and changes nothing. */
static int start(struct lap_gdb_session *session, struct request *request)
{
    struct lap_target *target = session->target;
    struct lap_collector_request wanted = {.limit = UINT64_MAX};
    lap_id_list threads = {0};
    bool singly = get_threads(request, target, &threads);

    get_number(request, "iptTraceSize", &wanted.buffer_size);
    get_number(request, "processBufferSizeLimit", &wanted.limit);
    wanted.settings.has_psb_period = get_number(request, "psbPeriod", &wanted.settings.psb_period);
    wanted.settings.timestamps = get_flag(request, "enableTsc");
    wanted.per_cpu = get_flag(request, "perCpuTracing");
    /* lldb's documentation has one name, and its code the other. */
    wanted.all_cgroups =
        get_flag(request, "disableCgroupTracing") || get_flag(request, "disableCgroupFiltering");

    int status = request->status;

    if (status == 0 && target->collector && singly)
        status = lap_collector_start_threads(target->collector, &wanted, &threads, request->err);
    else if (status == 0 && target->collector)
        status =
            lap_collector_start_process(target->collector, &wanted, &target->threads, request->err);
    LAP_VEC_FREE(&threads);
    lap_gdb_session_forget_trace(session);
    lap_gdb_session_reply(session, "OK");
    return status;
}

static int stop(struct lap_gdb_session *session, struct request *request)
{
    struct lap_collector *collector = session->target->collector;
    lap_id_list threads = {0};
    bool singly = get_threads(request, session->target, &threads);
    int status = request->status;

    if (status == 0 && collector && singly)
        status = lap_collector_stop_threads(collector, &threads, request->err);
    else if (status == 0 && collector)
        lap_collector_stop(collector);
    LAP_VEC_FREE(&threads);
    lap_gdb_session_forget_trace(session);
    lap_gdb_session_reply(session, "OK");
    return status;
}

struct lap_trace_view {
    const struct lap_hw_recording *recording; /* The dump's, or the snapshot. */
    struct lap_hw_recording snapshot;
    struct lap_pt_streams streams;
};

void lap_gdb_session_forget_trace(struct lap_gdb_session *session)
{
    if (!session->trace)
        return;
    lap_pt_streams_free(&session->trace->streams);
    lap_hw_recording_free(&session->trace->snapshot);
    free(LAP_TAKE(session->trace));
}

static int make_view(struct lap_gdb_session *session, struct lap_error *err)
{
    struct lap_target *target = session->target;
    int status = 0;

    if (session->trace)
        return 0;

    struct lap_trace_view *view = session->trace = calloc(1, sizeof(*view));

    if (!view)
        return lap_fail_memory(err);
    view->recording = target->recording ? target->recording : &view->snapshot;
    if (!target->recording)
        status = lap_collector_snapshot(target->collector, &target->threads, &view->snapshot, err);
    if (status == 0)
        status = lap_pt_streams_make(view->recording, NULL, &view->streams, err);
    if (status < 0)
        lap_gdb_session_forget_trace(session);
    return status;
}

/* Whose data is meant. */
struct owner {
    bool is_cpu;
    uint64_t id;
};

static bool owns(struct owner owner, int32_t cpu, int32_t tid)
{
    int32_t id = owner.is_cpu ? cpu : tid;

    return owner.is_cpu == (cpu != LAP_UNKNOWN) && id >= 0 && (uint64_t)id == owner.id;
}

/* NULL if the owner is not traced. */
static const struct lap_hw_buffer *first_buffer(const struct lap_trace_view *view,
                                                struct owner owner)
{
    LAP_VEC_FOR (buffer, &view->recording->buffers)
        if (owns(owner, buffer->cpu, buffer->tid))
            return buffer;
    return NULL;
}

static const struct lap_pt_stream *stream_of(const struct lap_trace_view *view, struct owner owner)
{
    static const struct lap_pt_stream empty;

    LAP_VEC_FOR (stream, &view->streams.list)
        if (owns(owner, stream->cpu, stream->tid))
            return stream;
    return &empty;
}

/* lldb stops reading once it has these four, and only on a further line. */
static void write_cpu_info(const struct lap_pt_cpu *cpu, struct lap_out *out)
{
    lap_out_format(out,
                   "processor\t: 0\nvendor_id\t: %s\ncpu family\t: %u\nmodel\t\t: %u\n"
                   "stepping\t: %u\nmicrocode\t: 0x0\n\n",
                   cpu->intel ? "GenuineIntel" : "unknown", cpu->family, cpu->model, cpu->stepping);
}

/*
 * An empty reply would say that the packet is unknown. So there is padding where there is no trace,
 * and a record that lldb skips where there are no switches.
 */
static void write_data(const struct lap_trace_view *view, enum kind kind, struct owner owner,
                       struct lap_out *out)
{
    static const uint8_t padding[LAP_PT_PSB_SIZE];
    static const struct {
        struct perf_event_header header;
        uint64_t id, count, thread, time;
    } nothing_lost = {{PERF_RECORD_LOST, 0, sizeof(nothing_lost)}};
    size_t start = out->used;

    if (kind == KIND_CPU_INFO)
        write_cpu_info(&view->recording->pt, out);
    else if (kind == KIND_TRACE)
        lap_pt_stream_write_trace(stream_of(view, owner), out);
    else
        lap_pt_stream_write_switches(stream_of(view, owner), out);

    if (out->used == start && kind == KIND_TRACE)
        lap_out_bytes(out, padding, sizeof(padding));
    else if (out->used == start)
        lap_out_bytes(out, &nothing_lost, sizeof(nothing_lost));
}

/* Writes the data to learn its size, and takes it back. */
static void describe_data(const struct lap_trace_view *view, enum kind kind, struct owner owner,
                          struct lap_out *out)
{
    size_t start = out->used;

    write_data(view, kind, owner, out);

    size_t size = out->used - LAP_MIN(start, out->used);

    out->used -= size;
    lap_out_format(out, "{\"kind\":\"%s\",\"size\":%zu}", kind_names[kind], size);
}

static void describe_threads(const struct lap_trace_view *view, const lap_id_list *threads,
                             bool per_cpu, struct lap_out *out)
{
    const char *comma = "";

    lap_out_string(out, ",\"tracedThreads\":[");
    LAP_VEC_FOR (tid, threads) {
        struct owner thread = {false, (uint64_t)*tid};

        if (!per_cpu && !first_buffer(view, thread))
            continue;
        lap_out_format(out, "%s{\"tid\":%d,\"binaryData\":[", comma, *tid);
        if (!per_cpu)
            describe_data(view, KIND_TRACE, thread, out);
        lap_out_string(out, "]}");
        comma = ",";
    }
    lap_out_char(out, ']');
}

static void describe_cpus(const struct lap_trace_view *view, struct lap_out *out)
{
    const char *comma = "";

    lap_out_string(out, ",\"cpus\":[");
    LAP_VEC_FOR (buffer, &view->recording->buffers) {
        struct owner cpu = {true, (uint64_t)buffer->cpu};

        if (buffer != first_buffer(view, cpu))
            continue;
        lap_out_format(out, "%s{\"id\":%d,\"binaryData\":[", comma, buffer->cpu);
        describe_data(view, KIND_TRACE, cpu, out);
        lap_out_char(out, ',');
        describe_data(view, KIND_SWITCHES, cpu, out);
        lap_out_string(out, "]}");
        comma = ",";
    }
    lap_out_char(out, ']');
}

static int get_state(struct lap_gdb_session *session, struct request *request)
{
    const struct lap_target *target = session->target;
    struct lap_out *out = &session->reply;
    int status = make_view(session, request->err);

    if (status < 0)
        return status;

    const struct lap_hw_recording *recording = session->trace->recording;
    bool per_cpu = recording->buffers.count && recording->buffers.items[0].cpu != LAP_UNKNOWN;

    lap_out_string(out, "{\"processBinaryData\":[");
    describe_data(session->trace, KIND_CPU_INFO, (struct owner){0}, out);
    lap_out_char(out, ']');
    describe_threads(session->trace, &target->threads, per_cpu, out);
    if (per_cpu)
        describe_cpus(session->trace, out);
    if (recording->clock.mult)
        lap_out_format(out,
                       ",\"tscPerfZeroConversion\":{\"timeMult\":%u,\"timeShift\":%u,"
                       "\"timeZero\":\"%" PRIu64 "\"}",
                       recording->clock.mult, recording->clock.shift, recording->clock.zero);
    else if (recording->buffers.count)
        lap_out_string(out, ",\"warnings\":[\"the kernel cannot convert the TSC to time\"]");
    lap_out_format(out, ",\"usingCgroupFiltering\":%s}",
                   target->collector && target->collector->cgroup_filtered ? "true" : "false");
    return 0;
}

static int get_data(struct lap_gdb_session *session, struct request *request)
{
    const char *name = get_text(request, "kind");
    enum kind kind = KIND_CPU_INFO;
    struct owner owner = {0};

    owner.is_cpu = get_number(request, "cpuId", &owner.id);

    bool named = owner.is_cpu || get_number(request, "tid", &owner.id);
    int status = request->status < 0 ? request->status : make_view(session, request->err);

    if (status < 0)
        return status;
    while (strcmp(name, kind_names[kind]) != 0)
        if (++kind == LAP_COUNT(kind_names))
            return refuse(request->err, "there is no data of the kind \"%s\"", name);
    if ((kind == KIND_TRACE && !named) || (kind == KIND_SWITCHES && !owner.is_cpu))
        return refuse(request->err, "%s needs a cpuId%s", name,
                      kind == KIND_TRACE ? " or a tid" : "");
    if (kind != KIND_CPU_INFO && !first_buffer(session->trace, owner))
        return refuse(request->err, "%s %" PRIu64 " has no trace buffer",
                      owner.is_cpu ? "CPU" : "thread", owner.id);
    write_data(session->trace, kind, owner, &session->reply);
    return 0;
}

/* These packets' errors always have their text. */
static bool fail(struct lap_gdb_session *session, const struct lap_error *err)
{
    lap_gdb_session_explain(session, err->system_error ? err->system_error : EINVAL, err->message);
    return true;
}

static bool handle(struct lap_gdb_session *session, const struct lap_cursor *arguments,
                   int (*operation)(struct lap_gdb_session *, struct request *))
{
    const struct lap_target *target = session->target;
    /* The payload ends in a NUL. */
    LAP_AUTO(json_object_put)
    struct json_object *object =
        json_tokener_parse((const char *)arguments->data + arguments->position);
    struct lap_error err;
    struct request request = {object, &err};

    if (!target->recording && !target->collector)
        return fail(session, &target->no_trace);
    if (!json_object_is_type(object, json_type_object))
        lap_error_set(&err, LAP_BAD_DATA, LAP_NO_OFFSET, "the request is not a JSON object");
    else if (strcmp(get_text(&request, "type"), TRACE_TYPE) != 0)
        lap_error_set(&err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                      "the type of trace must be " TRACE_TYPE);
    else if (operation(session, &request) == 0)
        return true;
    return fail(session, &err);
}

static bool handle_supported(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    (void)arguments;
    if (!session->target->recording && !session->target->collector)
        return fail(session, &session->target->no_trace);
    return lap_gdb_session_reply(session, "{\"name\":\"" TRACE_TYPE
                                          "\",\"description\":\"Intel Processor Trace\"}");
}

static bool handle_start(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    return handle(session, arguments, start);
}

static bool handle_stop(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    return handle(session, arguments, stop);
}

static bool handle_get_state(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    return handle(session, arguments, get_state);
}

static bool handle_get_data(struct lap_gdb_session *session, struct lap_cursor *arguments)
{
    return handle(session, arguments, get_data);
}

const struct lap_handler lap_trace_handlers[] = {
    {"jLLDBTraceSupported", handle_supported},
    {"jLLDBTraceStart:", handle_start},
    {"jLLDBTraceStop:", handle_stop},
    {"jLLDBTraceGetState:", handle_get_state},
    {"jLLDBTraceGetBinaryData:", handle_get_data},
    {0},
};
