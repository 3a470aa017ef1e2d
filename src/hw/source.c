/* Calls and returns as events: a source for each thread, merged by time. */
#include "hw/calls.h"
#include "hw/hw.h"
#include "hw/perf/samples.h"

/* The crash handler runs for a few of these at most before the trace stops. */
#define CRASH_WINDOW 256

struct hardware_source {
    struct lap_source base;
    struct lap_source *threads;
    const struct lap_process *process; /* Of the dump that it is part of, or NULL. */
    struct lap_trace trace;
    struct lap_event_class loss;
    struct lap_map classes; /* By a hash of the name. */

    struct lap_hw_recording recording;
    struct lap_hw_plan plan;
    struct lap_hw_sites sites;
    struct lap_hw_gaps gaps;
};

struct thread_source {
    struct lap_source base;
    struct hardware_source *whole;
    struct lap_hw_reader reader;
    struct lap_hw_calls calls;
    struct lap_event event;
    struct lap_field fields[3];
};

/* A function's two classes, for its calls and its returns. */
struct function_classes {
    struct lap_event_class begin, end;
};

static const struct function_classes *classes_of(struct hardware_source *whole,
                                                 struct lap_hw_site *site)
{
    struct lap_pool *pool = &whole->sites.pool;
    const char *module = lap_hw_site_module(site);

    if (!site->label) {
        site->label = site->name.function ? lap_pool_format(pool, "hw:%s", site->name.function)
                                          : lap_pool_format(pool, "hw:%s", module ? module : "?");
        if (!site->label)
            return NULL;
        site->label_size = strlen(site->label);
    }

    uint64_t key = lap_hash(site->label, site->label_size, 0);
    struct function_classes *classes = lap_map_get(&whole->classes, key);
    if (classes)
        return classes;
    if (!(classes = LAP_POOL_NEW(pool, struct function_classes, 1)))
        return NULL;
    classes->begin =
        (struct lap_event_class){site->label, LAP_EVENT_BEGIN, &whole->trace, .role = LAP_ROLE_CALL,
                                 .span = site->label + strlen("hw:")};
    classes->end = classes->begin;
    classes->end.kind = LAP_EVENT_END;
    return lap_map_put(&whole->classes, key, classes) ? classes : NULL;
}

static struct lap_field text_field(const struct lap_field_class *class, const char *text)
{
    return (struct lap_field){class, .text = text, .count = (uint32_t)strlen(text)};
}

static void describe_gap(struct thread_source *source, enum lap_hw_gap gap)
{
    static const struct lap_field_class what = {"what", LAP_TYPE_STRING},
                                        count = {"count", LAP_TYPE_UINT, 64},
                                        reason = {"reason", LAP_TYPE_STRING};

    source->whole->gaps.count[gap]++;
    source->event.class = &source->whole->loss;
    source->event.fields.count = 3;
    source->fields[0] = text_field(&what, "hardware trace");
    source->fields[1] = (struct lap_field){&count};
    source->fields[2] = text_field(&reason, lap_hw_gap_reason(gap));
}

static bool describe_call(struct thread_source *source, const struct lap_hw_call *call)
{
    static const struct lap_field_class address = {"address", LAP_TYPE_ADDRESS, 64, 16},
                                        from = {"from", LAP_TYPE_ADDRESS, 64, 16};
    const struct function_classes *classes = classes_of(source->whole, call->site);

    if (!classes)
        return false;
    source->event.class = call->kind == LAP_CALL_LEAVE ? &classes->end : &classes->begin;
    source->event.fields.count = call->from ? 2 : 1;
    source->fields[0] = (struct lap_field){&address, .uint = call->site->address};
    source->fields[1] = (struct lap_field){&from, .uint = call->from ? call->from->address : 0};
    return true;
}

static int next_call(struct lap_source *base, const struct lap_event **out, struct lap_error *err)
{
    struct thread_source *source = LAP_CONTAINER(base, struct thread_source, base);
    const struct lap_hw_call *call = lap_hw_calls_next(&source->calls);
    struct lap_event *event = &source->event;

    if (source->whole->sites.out_of_memory)
        return lap_fail_memory(err);
    if (!call) {
        lap_hw_reader_free(&source->reader);
        return 0;
    }
    if (call->kind == LAP_CALL_GAP)
        describe_gap(source, call->gap);
    else if (!describe_call(source, call))
        return lap_fail_memory(err);

    /* The counters of two CPUs may disagree a little, but a source's time never falls. */
    event->time_ns = LAP_MAX(event->time_ns, (int64_t)(call->about & INT64_MAX));
    event->has_time = event->time_ns != 0;
    event->time_is_guess = !call->time;
    event->cpu = call->stretch->cpu;
    *out = event;
    return 1;
}

static void close_thread(struct lap_source *base)
{
    struct thread_source *source = LAP_CONTAINER(base, struct thread_source, base);

    lap_hw_calls_free(&source->calls);
    lap_hw_reader_free(&source->reader);
    free(source);
}

static bool crash_address(const struct lap_process *process, int32_t tid, uint64_t *address)
{
    const struct lap_thread *thread = process ? lap_process_thread(process, tid) : NULL;

    return thread && process->causes.count && process->causes.items[0].kind == LAP_CAUSE_SIGNAL &&
           lap_thread_register(thread, lap_arch_info(process->arch)->pc, address);
}

/* A crash's history ends where the thread last entered the kernel at its dumped address. */
static void leave_out_crash_handler(struct thread_source *source,
                                    const struct lap_hw_thread *thread)
{
    size_t window = LAP_MIN(thread->stretch_count, CRASH_WINDOW);
    const struct lap_hw_stretch *stretch = NULL;
    uint64_t address, steps = 0;

    if (!crash_address(source->whole->process, thread->tid, &address))
        return;
    lap_hw_reader_start(&source->reader, thread->stretches + thread->stretch_count - window,
                        window);
    for (const struct lap_hw_step *step; (step = lap_hw_reader_next(&source->reader));) {
        steps = step->stretch == stretch ? steps + 1 : 1;
        stretch = step->stretch;
        if (step->kind == LAP_STEP_INTERRUPT
                ? step->address == address
                : step->branch == LAP_BRANCH_FAR && step->end == address) {
            source->calls.final_stretch = stretch;
            source->calls.final_steps = steps;
        }
    }
}

static int add_thread(struct hardware_source *whole, const struct lap_hw_thread *thread,
                      lap_source_list *list, struct lap_error *err)
{
    /* A CPU's trace may hold other processes, which are not the dump's business. */
    if (whole->process && thread->pid != LAP_UNKNOWN && thread->pid != whole->process->pid)
        return 0;

    struct thread_source *source = malloc(sizeof *source);
    if (!source)
        return lap_fail_memory(err);
    *source = (struct thread_source){
        .base = {next_call, close_thread},
        .whole = whole,
        .reader = {&whole->plan, &whole->sites},
        .calls = {&source->reader},
        .event = {.pid = thread->pid,
                  .tid = thread->tid,
                  .comm = thread->name,
                  .fields = {source->fields}},
    };
    leave_out_crash_handler(source, thread);
    lap_hw_reader_start(&source->reader, thread->stretches, thread->stretch_count);
    return lap_source_list_add(list, &source->base, err);
}

static int next_event(struct lap_source *base, const struct lap_event **out, struct lap_error *err)
{
    struct hardware_source *whole = LAP_CONTAINER(base, struct hardware_source, base);
    int status = whole->threads->next(whole->threads, out, err);

    if (status == 0) {
        lap_hw_gaps_report(&whole->gaps, &whole->plan);
        whole->gaps = (struct lap_hw_gaps){0};
    }
    return status;
}

static void close_whole(struct lap_source *base)
{
    struct hardware_source *whole = LAP_CONTAINER(base, struct hardware_source, base);

    lap_source_close(whole->threads);
    lap_map_free(&whole->classes);
    lap_hw_sites_free(&whole->sites);
    lap_hw_image_close(whole->sites.image);
    lap_hw_plan_free(&whole->plan);
    lap_hw_recording_free(&whole->recording);
    free(whole);
}

static int prepare(struct hardware_source *whole, const struct lap_hw_source_options *options,
                   struct lap_error *err)
{
    struct lap_hw_recording *recording = &whole->recording;
    int status = options->dump ? lap_hw_recording_join_dump(recording, options->dump, err) : 0;

    if (status == 0)
        status = lap_hw_image_open(recording, options->symbol_paths, options->problems,
                                   &whole->sites.image, err);
    if (status == 0)
        status = lap_hw_plan_make(recording, options->problems, &whole->plan, err);
    whole->process = options->dump ? options->dump->process : NULL;
    whole->loss = (struct lap_event_class){"lastlap.lost", LAP_EVENT_LOSS, &whole->trace, true,
                                           LAP_ROLE_LOSS};
    whole->trace = (struct lap_trace){
        .path = recording->path,
        .producer = "hardware",
        .calls_from = "hardware trace",
        .dump = options->dump,
        .clock_id = options->dump ? options->dump->clock_id : NULL,
        .has_wall_time = recording->clock.has_wall_time,
        .wall_offset_ns = recording->clock.wall_offset_ns,
    };
    return status;
}

int lap_hw_sources_open(const char *path, const struct lap_hw_source_options *options,
                        lap_source_list *sources, const struct lap_trace **trace,
                        struct lap_error *err)
{
    LAP_SCOPED(lap_source_list_close) lap_source_list threads = {0};
    struct hardware_source *whole = calloc(1, sizeof *whole);

    if (!whole)
        return lap_fail_memory(err);
    whole->base = (struct lap_source){next_event, close_whole};

    LAP_AUTO(lap_source_close) struct lap_source *source = &whole->base;
    int status =
        lap_hw_recording_open(path, options->label, options->problems, &whole->recording, err);

    if (status < 0)
        return status;
    if (whole->recording.kind == LAP_HW_NONE)
        return lap_perf_samples_open(&whole->recording, options, sources, trace, err);
    status = prepare(whole, options, err);
    for (size_t i = 0; i < whole->plan.threads.count && status == 0; i++)
        status = add_thread(whole, &whole->plan.threads.items[i], &threads, err);
    if (status == 0)
        status = lap_merge_open(&threads, &whole->threads, err);
    *trace = &whole->trace;
    return status < 0 ? status : lap_source_list_add(sources, LAP_TAKE(source), err);
}
