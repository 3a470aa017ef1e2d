/* The report as JSON; docs/report.md lists the keys. */
#include "views/report/json_writer.h"
#include "views/report/report.h"

#include "base/macros.h"

#include <math.h>

struct writer {
    struct lap_json json;
    const struct lap_report *report;
    struct lap_printer *printer;
};

static void write_event(struct writer *writer, const char *key, const struct lap_event *event)
{
    lap_print_json(writer->printer, lap_json_key(&writer->json, key), event);
}

static void write_events(struct writer *writer, const char *key, const struct lap_recent *events)
{
    lap_json_open(&writer->json, key, '[');
    for (size_t i = 0; i < lap_recent_count(events); i++)
        write_event(writer, NULL, lap_recent_at(events, i));
    lap_json_close(&writer->json, ']');
}

static void write_cause(struct writer *writer, const char *key, const struct lap_cause *cause)
{
    struct lap_json *json = &writer->json;
    enum lap_diagnosis diagnosis = LAP_DIAGNOSIS_NONE;

    LAP_VEC_FOR (thread, &writer->report->threads) {
        if (!(*thread)->cause)
            break;
        if ((*thread)->cause == cause)
            diagnosis = (*thread)->diagnosis;
    }
    lap_json_open(json, key, '{');
    lap_json_string(json, "kind", cause->kind);
    lap_json_string(json, "reason", cause->reason);
    lap_json_positive(json, "tid", cause->tid);
    lap_json_positive(json, "signal", cause->signal);
    lap_json_string(json, "signal_name",
                    cause->signal ? lap_signal_name(cause->signal).text : NULL);
    if (lap_json_known(json, "code", lap_cause_is(cause, "signal")))
        lap_json_int(json, "code", cause->code);
    lap_json_string(json, "code_name", lap_cause_code_name(cause));
    if (lap_json_known(json, "address", lap_cause_has_address(cause)))
        lap_json_address(json, "address", cause->address);
    lap_json_positive(json, "sender", cause->sender);
    lap_json_positive(json, "duration_ns", (int64_t)cause->duration_ns);
    lap_json_positive(json, "limit_ns", (int64_t)cause->limit_ns);
    lap_json_string(json, "diagnosis", lap_diagnosis_name(diagnosis));
    lap_json_close(json, '}');
}

static void write_frame(struct lap_json *json, const char *key, const struct lap_frame *frame)
{
    static const char *const trusts[] = {
        [LAP_FRAME_EXACT] = "exact",
        [LAP_FRAME_POINTER] = "frame_pointer",
        [LAP_FRAME_SCANNED] = "scanned",
    };

    lap_json_open(json, key, '{');
    lap_json_uint(json, "number", frame->number);
    lap_json_address(json, "address", frame->address);
    lap_json_string(json, "function", frame->location.function);
    lap_json_string(json, "file", frame->location.file);
    lap_json_positive(json, "line", frame->location.line);
    lap_json_bool(json, "inlined", frame->location.inlined);
    lap_json_bool(json, "tail_call", frame->tail_call);
    lap_json_string(json, "module", frame->module ? frame->module->path : NULL);
    if (lap_json_known(json, "offset", frame->module != NULL))
        lap_json_address(json, "offset", frame->address - frame->module->bias);
    lap_json_string(json, "trust", trusts[frame->trust]);
    lap_json_bool(json, "signal", frame->signal);
    if (frame->cycle) {
        lap_json_uint(json, "cycle", frame->cycle);
        lap_json_uint(json, "repeats", frame->repeats);
    }
    lap_json_close(json, '}');
}

static void write_stack(struct lap_json *json, const struct lap_stack *stack)
{
    static const char *const endings[] = {
        [LAP_STACK_COMPLETE] = "complete", [LAP_STACK_NO_REGISTERS] = "no_registers",
        [LAP_STACK_CUT] = "cut",           [LAP_STACK_NO_INFORMATION] = "no_information",
        [LAP_STACK_CORRUPT] = "corrupt",   [LAP_STACK_TOO_DEEP] = "too_deep",
    };

    lap_json_open(json, "stack", '[');
    LAP_VEC_FOR (frame, &stack->frames)
        write_frame(json, NULL, frame);
    lap_json_close(json, ']');
    lap_json_string(json, "stack_end", endings[stack->end]);
}

static void write_registers(struct writer *writer, const struct lap_thread *state)
{
    uint64_t value;

    lap_json_open(&writer->json, "registers", '{');
    for (unsigned i = 0; state && i < LAP_MAX_REGISTERS; i++)
        if (lap_thread_register(state, i, &value))
            lap_json_address(&writer->json,
                             lap_arch_info(writer->report->process->arch)->registers[i].name,
                             value);
    lap_json_close(&writer->json, '}');
}

static void write_real(struct lap_json *json, const struct lap_value *value)
{
    const char *quote = isfinite(value->real) ? "" : "\"";

    lap_out_string(lap_json_key(json, value->name), quote);
    lap_out_real(json->out, value->real, value->size == sizeof(float));
    lap_out_string(json->out, quote);
}

/* Returns whether anything within it was left out. */
static bool write_value(struct lap_json *json, const struct lap_value *value)
{
    const char *key = value->name;
    bool cut = value->cut, is_struct = value->kind == LAP_VALUE_STRUCT;

    if (value->label) {
        lap_json_string(json, key, value->label);
        return false;
    }
    switch (value->kind) {
    case LAP_VALUE_UNKNOWN:
        lap_json_known(json, key, false);
        break;
    case LAP_VALUE_UINT:
        lap_json_uint(json, key, value->uint);
        break;
    case LAP_VALUE_INT:
        lap_json_int(json, key, value->sint);
        break;
    case LAP_VALUE_BOOL:
        lap_json_bool(json, key, value->uint);
        break;
    case LAP_VALUE_FLOAT:
        write_real(json, value);
        break;
    case LAP_VALUE_POINTER:
        lap_json_address(json, key, value->uint);
        break;
    case LAP_VALUE_TEXT:
        lap_out_json(lap_json_key(json, key), (const char *)value->bytes, value->size);
        break;
    case LAP_VALUE_BYTES:
        lap_json_hex(json, key, value->bytes, value->size);
        break;
    case LAP_VALUE_STRUCT:
    case LAP_VALUE_ARRAY:
        lap_json_open(json, key, is_struct ? '{' : '[');
        for (const struct lap_value *item = value->first; item; item = item->next)
            cut |= write_value(json, item);
        lap_json_close(json, is_struct ? '}' : ']');
        break;
    }
    return cut;
}

static void write_memory(struct lap_json *json, const char *key,
                         const struct lap_report_memory *memory)
{
    const struct lap_reference *reference = memory->reference;

    lap_json_open(json, key, '{');
    lap_json_string(json, "event", memory->event->class->name);
    lap_json_int(json, "time_ns", memory->event->time_ns);
    lap_json_string(json, "field", memory->field);
    lap_json_address(json, "address", reference->address);
    lap_json_uint(json, "length", reference->length);
    lap_json_string(json, "state", lap_reference_state_name(reference->state));
    lap_json_string(json, "reason", reference->reason);
    lap_json_hex(json, "bytes", reference->bytes, reference->size);
    lap_json_hex(json, "head", reference->head, reference->head_size);
    lap_json_string(json, "type", reference->type);
    if (memory->typed.value) {
        struct lap_value named = *memory->typed.value;

        named.name = "value";
        bool cut = write_value(json, &named);
        lap_json_bool(json, "value_cut", cut);
    } else if (reference->type) {
        lap_json_known(json, "value", false);
        lap_json_string(json, "value_missing", memory->typed.missing);
    }
    lap_json_close(json, '}');
}

static void write_history(struct lap_json *json, const struct lap_report_thread *thread)
{
    lap_json_open(json, "history", '{');
    lap_json_uint(json, "events", thread->ring_events);
    lap_json_uint(json, "covers_ns", lap_report_covers(thread));
    if (lap_json_known(json, "first_ns", thread->ring_events))
        lap_json_int(json, "first_ns", thread->first_ns);
    if (lap_json_known(json, "last_ns", thread->ring_events))
        lap_json_int(json, "last_ns", thread->last_ns);
    lap_json_close(json, '}');
}

static void write_calls(struct lap_json *json, const struct lap_report_thread *thread)
{
    lap_json_open(json, "calls", '[');
    LAP_VEC_FOR (call, &thread->calls) {
        lap_json_open(json, NULL, '{');
        lap_json_string(json, "function", call->function);
        lap_json_int(json, "time_ns", call->time_ns);
        lap_json_int(json, "depth", call->depth);
        lap_json_bool(json, "open", !call->returned);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
}

static void write_thread(struct writer *writer, const struct lap_report_thread *thread)
{
    struct lap_json *json = &writer->json;

    lap_json_open(json, NULL, '{');
    if (lap_json_known(json, "tid", thread->tid != LAP_UNKNOWN))
        lap_json_int(json, "tid", thread->tid);
    lap_json_string(json, "comm", thread->comm);
    lap_json_bool(json, "alive", thread->state != NULL);
    lap_json_bool(json, "blamed", thread->cause != NULL);
    write_stack(json, &thread->stack);
    write_registers(writer, thread->state);
    write_history(json, thread);
    lap_json_open(json, "open_spans", '[');
    for (size_t i = 0; i < thread->open_count; i++)
        write_event(writer, NULL, &thread->spans.items[i].begin.event);
    lap_json_close(json, ']');
    write_events(writer, "events", &thread->events);
    lap_json_open(json, "memory", '[');
    LAP_VEC_FOR (memory, &thread->memories)
        write_memory(json, NULL, memory);
    lap_json_close(json, ']');
    write_calls(json, thread);
    lap_json_close(json, '}');
}

static void write_pointer(struct writer *writer, const struct lap_report_pointer *pointer)
{
    const struct lap_cover *cover = &pointer->cover;
    struct lap_json *json = &writer->json;

    lap_json_open(json, NULL, '{');
    lap_json_string(json, "source", pointer->name ? pointer->name : "fault_address");
    lap_json_int(json, "tid", pointer->thread->tid);
    lap_json_address(json, "address", cover->address);
    if (lap_json_known(json, "buffer", cover->length)) {
        lap_json_open(json, "buffer", '{');
        lap_json_address(json, "address", cover->start);
        lap_json_uint(json, "length", cover->length);
        lap_json_uint(json, "offset", cover->address - cover->start);
        lap_json_close(json, '}');
    }
    lap_json_uint(json, "event_count", pointer->events.total);
    write_events(writer, "events", &pointer->events);
    if (lap_json_known(json, "memory", pointer->memory.reference != NULL))
        write_memory(json, "memory", &pointer->memory);
    lap_json_close(json, '}');
}

static void write_delay(struct writer *writer, const struct lap_report_delay *delay)
{
    struct lap_json *json = &writer->json;

    if (lap_json_known(json, "late_span", delay->found)) {
        const struct lap_event_class *after = delay->span.pause_after;
        const struct lap_event_class *before = delay->span.pause_before;

        lap_json_open(json, "late_span", '{');
        write_event(writer, "begin", &delay->span.begin.event);
        lap_json_uint(json, "duration_ns", lap_elapsed(delay->begin_ns, delay->end_ns));
        lap_json_bool(json, "open", delay->open);
        lap_json_uint(json, "pause_ns", delay->span.pause_ns);
        lap_json_string(json, "pause_after", after ? after->name : NULL);
        lap_json_string(json, "pause_before", before ? before->name : NULL);
        write_events(writer, "events", &delay->events);
        lap_json_close(json, '}');
    }
    if (lap_json_known(json, "scheduling", delay->has_split))
        lap_sched_write_json(lap_json_key(json, "scheduling"), &delay->split);
}

static void write_losses(struct lap_json *json, const struct lap_report *report)
{
    lap_json_open(json, "losses", '[');
    LAP_VEC_FOR (loss, &report->losses) {
        lap_json_open(json, NULL, '{');
        lap_json_positive(json, "tid", loss->tid);
        lap_json_string(json, "what", loss->what);
        if (lap_json_known(json, "count", loss->count))
            lap_json_uint(json, "count", loss->count);
        lap_json_string(json, "reason", loss->reason);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
    lap_json_open(json, "references", '{');
    for (size_t state = 0; state < LAP_COUNT(report->references); state++)
        lap_json_uint(json, lap_reference_state_name((enum lap_reference_state)state),
                      report->references[state]);
    lap_json_close(json, '}');
}

static void write_damage(struct lap_json *json, const struct lap_damage_log *log)
{
    lap_json_uint(json, "damage_count", log ? log->count : 0);
    lap_json_open(json, "damage", '[');
    for (size_t i = 0; log && i < LAP_MIN(log->count, LAP_COUNT(log->first)); i++) {
        lap_json_open(json, NULL, '{');
        lap_json_string(json, "path", log->first[i].path);
        if (lap_json_known(json, "offset", log->first[i].offset != LAP_NO_OFFSET))
            lap_json_uint(json, "offset", log->first[i].offset);
        lap_json_string(json, "message", log->first[i].message);
        lap_json_close(json, '}');
    }
    lap_json_close(json, ']');
}

static void write_module(struct lap_json *json, const struct lap_report_module *entry)
{
    const struct lap_module *module = entry->module;

    lap_json_open(json, NULL, '{');
    lap_json_string(json, "path", module->path);
    lap_json_address(json, "start", module->start);
    lap_json_address(json, "end", module->end);
    lap_json_bool(json, "mapped", module->mapped);
    if (lap_json_known(json, "build_id", module->build_id_size))
        lap_json_hex(json, "build_id", module->build_id, module->build_id_size);
    lap_json_string(json, "symbols", lap_report_module_state(entry));
    lap_json_string(json, "binary", entry->binary ? lap_binary_path(entry->binary) : NULL);
    lap_json_string(json, "debug_file", entry->debug_path);
    lap_json_close(json, '}');
}

static void write_process(struct writer *writer)
{
    static const struct lap_process no_process;
    const struct lap_report *report = writer->report;
    const struct lap_process *process = report->process ? report->process : &no_process;
    struct lap_json *json = &writer->json;

    lap_json_string(json, "program", process->program);
    lap_json_string(json, "executable", process->executable);
    lap_json_positive(json, "pid", process->pid);
    lap_json_string(json, "hostname", process->hostname);
    lap_json_string(json, "arch", process->arch ? lap_arch_info(process->arch)->name : NULL);
    if (lap_json_known(json, "time", report->cause != NULL))
        lap_json_wall_time(json, "time", lap_process_wall_ns(process, report->end_ns));
    lap_json_int(json, "time_ns", report->end_ns);
    lap_json_positive(json, "start_ns", process->start_ns);
    if (lap_json_known(json, "signature", report->cause != NULL))
        lap_json_hash(json, "signature", report->signature.hash);
    if (lap_json_known(json, "cause", report->cause != NULL))
        write_cause(writer, "cause", report->cause);
    lap_json_open(json, "other_causes", '[');
    for (size_t i = 1; i < process->causes.count; i++)
        write_cause(writer, NULL, &process->causes.items[i]);
    lap_json_close(json, ']');
}

int lap_report_write_json(struct lap_out *out, const struct lap_report *report,
                          struct lap_error *err)
{
    struct lap_print_options options = {.symbols = report->options.symbols};
    LAP_AUTO(lap_printer_close) struct lap_printer *printer = NULL;
    int status = lap_printer_open(&options, &printer, err);

    if (status < 0)
        return status;

    struct writer writer = {{out}, report, printer};
    struct lap_json *json = &writer.json;
    lap_json_open(json, NULL, '{');
    lap_json_string(json, "summary", report->summary);
    lap_json_string(json, "path", report->other_dumps ? report->trace->path : report->options.path);
    write_process(&writer);
    if (lap_json_known(json, "where", report->where != NULL))
        write_frame(json, "where", report->where);
    lap_json_string(json, "source_line", report->source_line);
    lap_json_string(json, "fault_place", report->fault_place);
    write_delay(&writer, &report->delay);
    lap_json_open(json, "threads", '[');
    LAP_VEC_FOR (thread, &report->threads)
        write_thread(&writer, *thread);
    lap_json_close(json, ']');
    lap_json_open(json, "pointers", '[');
    LAP_VEC_FOR (pointer, &report->pointers)
        write_pointer(&writer, pointer);
    lap_json_close(json, ']');
    write_events(&writer, "notes", &report->notes);
    write_losses(json, report);
    write_damage(json, report->options.damage);
    lap_json_open(json, "modules", '[');
    LAP_VEC_FOR (entry, &report->modules)
        write_module(json, entry);
    lap_json_close(json, ']');
    lap_out_string(out, "}\n");
    return 0;
}
