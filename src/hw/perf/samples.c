/*
 * A tracepoint's sample holds the same record as ftrace's, so the kernel decoder makes its event.
 * Any other sample becomes an event with its address. Both get their call chain as extras.
 */
#include "hw/perf/samples.h"

#include "hw/perf/call_chain.h"
#include "hw/perf/format.h"
#include "hw/perf/kernel_symbols.h"
#include "kernel/container.h"

#define MAX_EXTRAS (LAP_COUNT(((struct lap_decoder *)NULL)->extra) + 2)
#define RELEASE_STEP (16 << 20)

struct samples {
    struct lap_source source;
    struct lap_hw_recording recording;
    size_t next_sample, next_task;
    uint64_t released_at; /* The bytes that had been read when the pages were last given back. */

    struct lap_decoder decoder;
    struct lap_task_oracle oracle;
    struct lap_map threads; /* A lap_hw_task for each tid, as of the present sample. */
    bool in_pid_namespace;  /* Then the ids in tracepoints are not those of the threads. */

    struct lap_hw_sites sites;
    struct lap_perf_kernel_symbols kernel;
    bool has_kernel_symbols;

    struct lap_event_class *classes; /* For each of the recording's events. */
    struct lap_event event;
    struct lap_field fields[5], extra[MAX_EXTRAS];
    struct lap_perf_call_chain chain;
    LAP_VEC(struct lap_field) addresses, names;
};

static void skip_counter_values(uint64_t format, struct lap_cursor *body)
{
    uint64_t count = format & PERF_FORMAT_GROUP ? lap_cursor_u64(body) : 1;
    uint64_t times = format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
    uint64_t each = 1 + (uint64_t)__builtin_popcountll(format & (PERF_FORMAT_ID | LAP_FORMAT_LOST));

    lap_cursor_skip(
        body, 8 * ((uint64_t)__builtin_popcountll(times) + LAP_MIN(count, UINT16_MAX) * each));
}

static struct lap_cursor take_branches(uint64_t type, struct lap_cursor *body)
{
    uint64_t claimed = lap_cursor_u64(body), count = LAP_MIN(claimed, UINT16_MAX);

    lap_cursor_skip(body, type & LAP_BRANCH_HW_INDEX ? 8 : 0);

    struct lap_cursor branches = lap_cursor_slice(body, count * sizeof(struct perf_branch_entry));
    lap_cursor_skip(body, type & LAP_BRANCH_COUNTERS ? 8 * count : 0);
    return branches;
}

static struct lap_cursor take_registers(uint64_t mask, struct lap_cursor *body)
{
    uint64_t abi = lap_cursor_u64(body);
    struct lap_cursor values = lap_cursor_slice(body, abi ? 8 * __builtin_popcountll(mask) : 0);

    return abi == PERF_SAMPLE_REGS_ABI_64 ? values : (struct lap_cursor){0};
}

/* The room that was asked for, and then how much of it the kernel could fill. */
static struct lap_cursor take_stack(struct lap_cursor *body)
{
    struct lap_cursor stack = lap_cursor_slice(body, lap_cursor_u64(body));
    uint64_t filled = stack.size ? lap_cursor_u64(body) : 0;

    stack.size = LAP_MIN(stack.size, filled);
    return stack;
}

bool lap_perf_sample_parse(const struct lap_perf_event *event, struct lap_cursor *body,
                           struct lap_perf_sample_fields *out)
{
    uint64_t has = event->sample_type;

    *out = (struct lap_perf_sample_fields){
        .period = event->period, .pid = LAP_UNKNOWN, .tid = LAP_UNKNOWN, .cpu = LAP_UNKNOWN};
    lap_cursor_skip(body, has & PERF_SAMPLE_IDENTIFIER ? 8 : 0);
    if (has & PERF_SAMPLE_IP)
        out->ip = lap_cursor_u64(body);
    if (has & PERF_SAMPLE_TID) {
        out->pid = (int32_t)lap_cursor_u32(body);
        out->tid = (int32_t)lap_cursor_u32(body);
    }
    if (has & PERF_SAMPLE_TIME)
        out->time = lap_cursor_u64(body) & INT64_MAX;
    if (has & PERF_SAMPLE_ADDR)
        out->address = lap_cursor_u64(body);
    lap_cursor_skip(body, 8 * __builtin_popcountll(has & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)));
    if (has & PERF_SAMPLE_CPU)
        out->cpu = (int32_t)lap_cursor_u64(body);
    if (has & PERF_SAMPLE_PERIOD)
        out->period = lap_cursor_u64(body);
    if (has & PERF_SAMPLE_READ)
        skip_counter_values(event->read_format, body);
    if (has & PERF_SAMPLE_CALLCHAIN) {
        uint64_t depth = lap_cursor_u64(body);

        out->callchain = lap_cursor_slice(body, 8 * LAP_MIN(depth, UINT16_MAX));
    }
    if (has & PERF_SAMPLE_RAW)
        out->raw = lap_cursor_slice(body, lap_cursor_u32(body));
    if (has & PERF_SAMPLE_BRANCH_STACK)
        out->branches = take_branches(event->branch_type, body);
    if (has & PERF_SAMPLE_REGS_USER)
        out->registers = take_registers(event->register_mask, body);
    if (has & PERF_SAMPLE_STACK_USER)
        out->stack = take_stack(body);
    out->pid = LAP_MAX(out->pid, LAP_UNKNOWN);
    out->tid = LAP_MAX(out->tid, LAP_UNKNOWN);
    out->cpu = out->cpu < LAP_MAX_CPUS ? LAP_MAX(out->cpu, LAP_UNKNOWN) : LAP_UNKNOWN;
    return !body->overrun;
}

static struct lap_hw_task *thread_of(const struct samples *samples, int32_t tid)
{
    return lap_map_get(&samples->threads, (uint32_t)tid);
}

/* A new thread has its parent's name. A sample without a time is taken to follow every change. */
static bool follow_threads(struct samples *samples, uint64_t time)
{
    while (samples->next_task < samples->recording.tasks.count) {
        struct lap_hw_task *task = &samples->recording.tasks.items[samples->next_task];
        const struct lap_hw_task *parent = thread_of(samples, task->parent_tid);

        if (time && task->time > time)
            break;
        samples->next_task++;
        if (task->kind == LAP_TASK_FORK && parent)
            task->name = parent->name;
        if (task->kind != LAP_TASK_EXIT &&
            !lap_map_put(&samples->threads, (uint32_t)task->tid, task))
            return false;
    }
    return true;
}

static void ask(struct lap_task_oracle *self, int64_t time_ns, struct lap_task_fact *fact)
{
    const struct samples *samples = LAP_CONTAINER(self, struct samples, oracle);
    const struct lap_hw_task *thread = thread_of(samples, fact->tid);

    if (!thread || thread->pid <= 0 || samples->in_pid_namespace)
        return;
    fact->from_ns = fact->until_ns = time_ns;
    fact->tgid = thread->pid;
    if (thread->name)
        memcpy(fact->comm, thread->name, strnlen(thread->name, sizeof fact->comm));
}

/* A string, or null. Each name has a class for either. */
static struct lap_field text_field(const struct lap_field_class classes[2], struct lap_text text)
{
    return (struct lap_field){&classes[text.size > 0], .text = text.start,
                              .count = (uint32_t)text.size};
}

struct location {
    struct lap_text function, module;
};

static struct location locate(struct samples *samples, const struct lap_perf_sample_fields *sample,
                              uint64_t address)
{
    struct lap_hw_site *site = lap_hw_site_at(&samples->sites, sample->pid, address, sample->time);
    const struct lap_hw_mapping *mapping = site->place.mapping;
    struct location found = {lap_text_of(lap_hw_site_name(&samples->sites, site)->function),
                             lap_text_of(mapping ? mapping->path : NULL)};
    struct lap_perf_kernel_symbols *kernel = &samples->kernel;

    if (!mapping || mapping->pid != LAP_UNKNOWN)
        return found;
    if (!samples->has_kernel_symbols)
        lap_perf_kernel_symbols_load(kernel, &samples->recording,
                                     lap_hw_image_cache(samples->sites.image));
    samples->has_kernel_symbols = true;

    /* Modules do not move with the kernel from boot to boot. */
    if (!found.function.size && (mapping->whole_file || !kernel->shift))
        found.function = lap_names_find(&kernel->names, address + kernel->shift);
    if (mapping->whole_file)
        found.module = lap_text_of(LAP_PERF_KERNEL_NAME);
    return found;
}

static bool add_call_chain(struct samples *samples, const struct lap_perf_event *kind,
                           const struct lap_perf_sample_fields *sample)
{
    static const struct lap_field_class address_class = {NULL, LAP_TYPE_ADDRESS, 64, 16},
                                        name_classes[] = {{NULL, LAP_TYPE_NULL},
                                                          {NULL, LAP_TYPE_STRING}},
                                        callchain = {"callchain", LAP_TYPE_ARRAY},
                                        stack = {"functions", LAP_TYPE_ARRAY};
    struct lap_fields *extra = &samples->event.extra;

    samples->addresses.count = samples->names.count = 0;
    if (!lap_perf_call_chain_read(&samples->chain, kind, sample, samples->recording.arch,
                                  &samples->sites))
        return false;
    LAP_VEC_FOR (frame, &samples->chain.frames) {
        struct location found = locate(samples, sample, frame->address - frame->after_call);

        if (!LAP_VEC_PUSH(&samples->addresses,
                          (struct lap_field){&address_class, .uint = frame->address}) ||
            !LAP_VEC_PUSH(&samples->names, text_field(name_classes, found.function)))
            return false;
    }

    uint32_t depth = (uint32_t)samples->addresses.count;
    if (!depth)
        return true;
    if (extra->count)
        memcpy(samples->extra, extra->items, extra->count * sizeof *extra->items);
    extra->items = samples->extra;
    samples->extra[extra->count++] =
        (struct lap_field){&stack, .items = samples->names.items, .count = depth};
    samples->extra[extra->count++] =
        (struct lap_field){&callchain, .items = samples->addresses.items, .count = depth};
    return true;
}

static void describe_sample(struct samples *samples, size_t number,
                            const struct lap_perf_sample_fields *sample)
{
    static const struct lap_field_class ip = {"ip", LAP_TYPE_ADDRESS, 64, 16},
                                        address = {"address", LAP_TYPE_ADDRESS, 64, 16},
                                        period = {"period", LAP_TYPE_UINT, 64},
                                        function[] = {{"function", LAP_TYPE_NULL},
                                                      {"function", LAP_TYPE_STRING}},
                                        module[] = {{"module", LAP_TYPE_NULL},
                                                    {"module", LAP_TYPE_STRING}};
    uint64_t has = samples->recording.events.items[number].sample_type;
    struct lap_field *field = samples->fields;

    if (has & PERF_SAMPLE_IP) {
        struct location location = locate(samples, sample, sample->ip);

        *field++ = (struct lap_field){&ip, .uint = sample->ip};
        *field++ = text_field(function, location.function);
        *field++ = text_field(module, location.module);
    }
    if (has & PERF_SAMPLE_ADDR)
        *field++ = (struct lap_field){&address, .uint = sample->address};
    *field++ = (struct lap_field){&period, .uint = sample->period};
    samples->event = (struct lap_event){
        .class = &samples->classes[number],
        .time_ns = (int64_t)sample->time,
        .fields = {samples->fields, (size_t)(field - samples->fields)},
    };
}

/* False if the record is unreadable, which the decoder reports. */
static bool describe_tracepoint(struct samples *samples,
                                const struct lap_perf_sample_fields *sample,
                                const struct lap_origin *origin)
{
    struct lap_ftrace_record record = {(int64_t)sample->time, sample->raw.data,
                                       (uint32_t)sample->raw.size};

    samples->in_pid_namespace |= sample->tid > 0 && lap_record_tid(&record, false) != sample->tid;
    if (!lap_decoder_decode(&samples->decoder, &record, origin, NULL))
        return false;
    samples->event = samples->decoder.event;
    return true;
}

/* 1 with an event, 0 without. */
static int describe(struct samples *samples, const struct lap_perf_sample *entry)
{
    struct lap_cursor body = lap_cursor_over(entry->data, entry->size);
    struct lap_perf_sample_fields sample;
    struct lap_origin origin = {lap_model_cpu(&samples->decoder.model, 0), NULL, LAP_UNKNOWN};
    struct lap_event *event = &samples->event;

    if (!origin.cpu || !follow_threads(samples, entry->time))
        return LAP_NO_MEMORY;
    if (!entry->data) {
        struct lap_kernel_loss loss = {(int64_t)entry->time, INT64_MAX, entry->lost,
                                       "perf's buffer was full"};

        lap_decoder_lose(&samples->decoder, &loss, &origin);
        *event = samples->decoder.event;
        event->cpu = LAP_UNKNOWN;
        event->fields.count--; /* Its end is not known. */
        return 1;
    }

    const struct lap_perf_event *kind = &samples->recording.events.items[entry->event];
    lap_perf_sample_parse(kind, &body, &sample);
    if (!(origin.cpu = lap_model_cpu(&samples->decoder.model, LAP_MAX(sample.cpu, 0))))
        return LAP_NO_MEMORY;
    if (kind->type != PERF_TYPE_TRACEPOINT || sample.raw.size < LAP_RECORD_MIN_SIZE ||
        !samples->decoder.formats.count)
        describe_sample(samples, entry->event, &sample);
    else if (!describe_tracepoint(samples, &sample, &origin))
        return 0;

    const struct lap_hw_task *thread = thread_of(samples, sample.tid);
    event->has_time = kind->sample_type & PERF_SAMPLE_TIME;
    event->cpu = sample.cpu;
    if (sample.tid != LAP_UNKNOWN || !event->task) {
        event->pid = sample.pid;
        event->tid = sample.tid;
    }
    if (thread && thread->name)
        event->comm = thread->name;
    return add_call_chain(samples, kind, &sample) && !samples->sites.out_of_memory ? 1
                                                                                   : LAP_NO_MEMORY;
}

static int next_event(struct lap_source *base, const struct lap_event **out, struct lap_error *err)
{
    struct samples *samples = LAP_CONTAINER(base, struct samples, source);
    int status = 0;

    while (status == 0 && samples->next_sample < samples->recording.samples.count) {
        const struct lap_perf_sample *entry =
            &samples->recording.samples.items[samples->next_sample++];

        base->bytes_read += entry->size;
        status = describe(samples, entry);
        if (base->bytes_read - samples->released_at < RELEASE_STEP)
            continue;
        samples->released_at = base->bytes_read;
        LAP_VEC_FOR (file, &samples->recording.files)
            lap_file_release(file, 0, file->size);
    }
    *out = &samples->event;
    return status < 0 ? lap_fail_memory(err) : status;
}

static void close_samples(struct lap_source *base)
{
    struct samples *samples = LAP_CONTAINER(base, struct samples, source);

    lap_perf_call_chain_free(&samples->chain);
    LAP_VEC_FREE(&samples->addresses);
    LAP_VEC_FREE(&samples->names);
    lap_perf_kernel_symbols_free(&samples->kernel);
    lap_hw_sites_free(&samples->sites);
    lap_hw_image_close(samples->sites.image);
    lap_map_free(&samples->threads);
    lap_decoder_free(&samples->decoder);
    lap_hw_recording_free(&samples->recording);
    free(samples);
}

/* glibc's qsort() is not always stable, so equal times are told apart by the order in the file. */
static int compare_samples(const void *left, const void *right)
{
    const struct lap_perf_sample *a = left, *b = right;

    return a->time != b->time ? LAP_HW_ORDER(a->time, b->time) : LAP_HW_ORDER(a->order, b->order);
}

/* perf lists the threads that were already there with no time: first the fork, then the name. */
static int compare_tasks(const void *left, const void *right)
{
    const struct lap_hw_task *a = left, *b = right;

    return a->time != b->time ? LAP_HW_ORDER(a->time, b->time) : LAP_HW_ORDER(b->kind, a->kind);
}

static int make_classes(struct samples *samples, struct lap_error *err)
{
    struct lap_hw_recording *recording = &samples->recording;
    bool has_saved_stacks = false;

    samples->classes =
        LAP_POOL_NEW(&recording->pool, struct lap_event_class, recording->events.count + 1);
    if (!samples->classes)
        return lap_fail_memory(err);
    for (size_t i = 0; i < recording->events.count; i++) {
        const struct lap_perf_event *event = &recording->events.items[i];

        samples->classes[i] = (struct lap_event_class){
            .name = event->name && *event->name ? event->name : "sample",
            .trace = &samples->decoder.trace,
        };
        has_saved_stacks |=
            event->omits_user_callchain && event->sample_type & PERF_SAMPLE_STACK_USER;
    }
    if (has_saved_stacks && !lap_arch_info(recording->arch)->register_count)
        lap_problem(samples->decoder.problems, LAP_WARNING, recording->path, LAP_NO_OFFSET,
                    "its call chains lack the user's frames: only the stacks of x86-64 and AArch64 "
                    "can be unwound");
    return 0;
}

/* Without the formats, a tracepoint is still shown as a sample. */
static int read_formats(struct samples *samples, struct lap_error *err)
{
    const struct lap_hw_recording *recording = &samples->recording;
    struct lap_error fault;
    int status = recording->formats
                     ? lap_dat_read_formats(recording->formats, recording->formats_size,
                                            &samples->decoder, &fault)
                     : 0;

    if (status == LAP_NO_MEMORY)
        return lap_fail_memory(err);
    if (status < 0)
        lap_problem(samples->decoder.problems, LAP_DAMAGE, recording->path, LAP_NO_OFFSET,
                    "its description of tracepoints is damaged: %s", fault.message);
    return 0;
}

int lap_perf_samples_open(struct lap_hw_recording *recording,
                          const struct lap_hw_source_options *options, lap_source_list *sources,
                          const struct lap_trace **trace, struct lap_error *err)
{
    struct samples *samples = calloc(1, sizeof *samples);

    if (!samples)
        return lap_fail_memory(err);
    samples->source = (struct lap_source){next_event, close_samples};
    samples->recording = *recording;
    *recording = (struct lap_hw_recording){0};
    recording = &samples->recording;

    LAP_AUTO(lap_source_close) struct lap_source *source = &samples->source;
    struct lap_decoder *decoder = &samples->decoder;

    lap_decoder_init(decoder);
    decoder->problems = options->problems;
    decoder->trace = (struct lap_trace){
        .path = recording->path,
        .producer = "perf",
        .has_tasks = recording->formats != NULL,
        .has_wall_time = recording->clock.has_wall_time,
        .wall_offset_ns = recording->clock.wall_offset_ns,
    };
    *trace = &decoder->trace;

    /* perf may have followed only some tasks, so the model is to trust nothing but perf's records.
     */
    samples->oracle.ask = ask;
    decoder->model.tasks.oracle = &samples->oracle;
    lap_tasks_lose(&decoder->model.tasks, INT64_MAX);

    LAP_VEC_SORT(&recording->samples, compare_samples);
    LAP_VEC_SORT(&recording->tasks, compare_tasks);
    LAP_VEC_FOR (sample, &recording->samples)
        source->bytes_total += sample->size;

    int status = read_formats(samples, err);
    if (status == 0)
        status = make_classes(samples, err);
    if (status == 0)
        status = lap_hw_image_open(recording, options->symbol_paths, options->problems,
                                   &samples->sites.image, err);
    return status < 0 ? status : lap_source_list_add(sources, LAP_TAKE(source), err);
}
