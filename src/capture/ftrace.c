/*
 * Keeps the scheduler's events in an overwriting instance, which costs the supervisor nothing until
 * a dump is made. Reading takes pages out of the kernel, so they are kept here for later dumps.
 *
 * The births of older tasks will have been overwritten. So each dump says who they were: from /proc
 * for those that live, and for the others from a live reader that follows only births and exits.
 */
#include <lastlap/kernel.h>

#include "base/file.h"
#include "base/scope.h"
#include "capture/dat_write.h"
#include "capture/kernel.h"
#include "capture/sampler.h"
#include "capture/surroundings.h"
#include "kernel/format.h"

#include <libgen.h>
#include <stdio.h>
#include <time.h>

#define DEFAULT_BUFFER (2 << 20)
#define EVENTS "default,-sched_process_free,interrupts"

/* Of exited tasks that are remembered, at least. */
#define KEPT_EXITS 65536

#define EXITS_BUFFER (1 << 20)
#define EXITS_DELAY_NS 1000000000
#define EXITS_MARGIN_NS 3000000

/* The reader of exits wakes us at least once in its delay. */
#define LOOK_NS (EXITS_DELAY_NS / 2)

struct ftrace_capture {
    struct lap_capture capture;
    struct lap_kernel_capture_options options;
    struct lap_problems *problems;
    struct lap_proc proc;
    struct lap_instance instance;
    struct lap_dat_pages *kept; /* For each of the instance's CPUs. */
    struct lap_reader *exit_reader;
    lap_fact_list exits; /* Oldest first. */
    struct lap_sampler sampler;
    struct lap_surroundings surroundings;
    pid_t watched; /* Whose cgroup is looked at: the process that was met last. */
};

static struct ftrace_capture *from(struct lap_capture *self)
{
    return LAP_CONTAINER(self, struct ftrace_capture, capture);
}

static void look_at_cgroup(struct ftrace_capture *ftrace)
{
    lap_surroundings_look(&ftrace->surroundings, ftrace->watched,
                          lap_proc_now() - ftrace->proc.clock_offset_ns);
}

static void meet(struct lap_capture *self, pid_t pid)
{
    struct ftrace_capture *ftrace = from(self);

    ftrace->watched = pid;
    look_at_cgroup(ftrace);
    lap_surroundings_meet(&ftrace->surroundings, pid);
}

static void attach_sampler(struct ftrace_capture *ftrace, pid_t child)
{
    struct lap_error err;

    if (lap_sampler_attach(&ftrace->sampler, &ftrace->instance, child, &err) == 0)
        return;
    lap_sampler_close(&ftrace->sampler);
    lap_problem(ftrace->problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                "kernel events will have no stacks or page faults: %s", err.message);
}

static int attach(struct lap_capture *self, pid_t child, struct lap_error *err)
{
    struct ftrace_capture *ftrace = from(self);
    struct lap_kernel_options exits = {
        .size = sizeof exits,
        .events = "sched:sched_process_exit",
        .buffer_size = EXITS_BUFFER,
        .delay_ns = EXITS_DELAY_NS,
        .pid = ftrace->options.whole_system ? 0 : child,
    };
    int status = lap_kernel_open(&exits, &ftrace->exit_reader, err);

    if (status == 0 && !ftrace->options.whole_system)
        status = lap_instance_follow(&ftrace->instance, child, err);
    if (status < 0)
        return status;
    if (!ftrace->options.no_samples)
        attach_sampler(ftrace, child);
    meet(self, child);
    self->fd = lap_kernel_fd(ftrace->exit_reader);
    return lap_instance_write(&ftrace->instance, "tracing_on", "1", err);
}

static bool remember_exit(lap_fact_list *exits, const struct lap_event *event)
{
    const struct lap_task *task = lap_kernel_task(event, LAP_TASK_SELF);

    if (!task || task->tgid == LAP_UNKNOWN)
        return true;

    const struct lap_tracked *tracked = LAP_CONTAINER(task, struct lap_tracked, is);
    struct lap_task_fact fact = {tracked->born_ns, event->time_ns, task->tid, task->tgid,
                                 task->parent};
    if (fact.from_ns == INT64_MIN)
        fact.from_ns = tracked->fact.tgid == task->tgid ? tracked->fact.from_ns : event->time_ns;
    memcpy(fact.comm, tracked->name, sizeof fact.comm);
    if (exits->count == 2 * KEPT_EXITS) {
        memmove(exits->items, exits->items + KEPT_EXITS, KEPT_EXITS * sizeof fact);
        exits->count = KEPT_EXITS;
    }
    return LAP_VEC_PUSH(exits, fact);
}

static int service(struct lap_capture *self, struct lap_error *err)
{
    struct ftrace_capture *ftrace = from(self);
    const struct lap_event *event;
    int status;

    if (lap_proc_now() - ftrace->proc.clock_offset_ns - ftrace->surroundings.looked_ns > LOOK_NS)
        look_at_cgroup(ftrace);
    while ((status = lap_reader_next(ftrace->exit_reader, &event, err)) > 0)
        if (!remember_exit(&ftrace->exits, event))
            return lap_fail_memory(err);
    return status;
}

/* A busy CPU never runs out of pages, so this takes no more than its buffer holds. */
static int take_pages(const struct lap_instance *instance, const struct lap_instance_cpu *cpu,
                      struct lap_dat_pages *kept, struct lap_error *err)
{
    size_t page_size = instance->page_size;

    for (size_t left = instance->buffer_size / page_size * 9 / 8 + 4; left; left--) {
        if (!LAP_VEC_RESERVE(&kept->bytes, kept->bytes.count + page_size))
            return lap_fail_memory(err);

        uint8_t *page = memset(kept->bytes.items + kept->bytes.count, 0, page_size);
        ssize_t size = lap_instance_take_page(instance, cpu, page, err);
        if (size <= 0)
            return (int)size;
        kept->bytes.count += page_size;
    }
    return 0;
}

static int take_all_pages(struct ftrace_capture *ftrace, struct lap_error *err)
{
    int status = 0;

    for (size_t i = 0; i < ftrace->instance.cpus.count && status == 0; i++)
        status =
            take_pages(&ftrace->instance, &ftrace->instance.cpus.items[i], &ftrace->kept[i], err);
    return status;
}

/* Recording goes on, so that no gap opens. A failure will be met again, and told, by save(). */
static void pause_recording(struct lap_capture *self)
{
    struct ftrace_capture *ftrace = from(self);
    size_t limit = LAP_ROUND_UP(ftrace->instance.buffer_size, ftrace->instance.page_size);

    lap_sampler_pause(&ftrace->sampler);
    take_all_pages(ftrace, NULL);
    for (size_t i = 0; i < ftrace->instance.cpus.count; i++) {
        struct lap_dat_pages *kept = &ftrace->kept[i];

        if (kept->bytes.count <= limit)
            continue;
        memmove(kept->bytes.items, kept->bytes.items + kept->bytes.count - limit, limit);
        kept->bytes.count = limit;
        lap_page_mark_missed(kept->bytes.items);
    }
}

static void resume_recording(struct lap_capture *self)
{
    lap_sampler_resume(&from(self)->sampler);
}

/* For each event's id, the offset of the tid that it names. */
static bool find_named_tids(const struct lap_instance *instance, struct lap_map *offsets)
{
    LAP_VEC_FOR (event, &instance->events) {
        struct lap_text rest = event->format;
        uint64_t id = 0;

        lap_parse_uint(lap_format_header(rest, "ID:"), &id);
        for (struct lap_field_line line; lap_format_next_field(&rest, &line);)
            if ((lap_text_is(line.name, "pid") || lap_text_is(line.name, "next_pid")) &&
                !lap_map_put(offsets, id, (void *)(uintptr_t)line.offset))
                return false;
    }
    return true;
}

static bool note_tids(const struct lap_ftrace_record *record, const struct lap_map *offsets,
                      struct lap_map *tids)
{
    struct lap_cursor bytes = lap_cursor_over(record->data, record->size);
    uintptr_t offset = (uintptr_t)lap_map_get(offsets, lap_record_id(record, false));

    lap_cursor_seek(&bytes, offset ? offset : LAP_RECORD_TID);
    return lap_map_put(tids, (uint32_t)lap_record_tid(record, false), tids) &&
           lap_map_put(tids, lap_cursor_u32(&bytes), tids);
}

/* The set of tids in the kept pages: a dump tells of no other task. */
static bool list_tids(const struct ftrace_capture *ftrace, struct lap_map *tids)
{
    const struct lap_instance *instance = &ftrace->instance;
    size_t size = instance->page_size;
    LAP_AUTO_FREE struct lap_ftrace_record *records =
        calloc(lap_page_capacity(size), sizeof *records);
    LAP_SCOPED(lap_map_free) struct lap_map offsets = {0};
    bool listed = records && find_named_tids(instance, &offsets);

    for (size_t cpu = 0; cpu < instance->cpus.count; cpu++) {
        const struct lap_dat_pages *kept = &ftrace->kept[cpu];

        for (size_t at = 0; listed && at < kept->bytes.count; at += size) {
            size_t count =
                lap_page_parse(&instance->layout, kept->bytes.items + at, size, records).count;

            while (listed && count--)
                listed = note_tids(&records[count], &offsets, tids);
        }
    }
    return listed;
}

/* /proc is asked first, so that a task that it no longer shows is among the exits. */
static int gather_facts(struct ftrace_capture *ftrace, lap_fact_list *facts, struct lap_error *err)
{
    LAP_SCOPED(lap_map_free) struct lap_map tids = {0};
    struct lap_task_fact fact;

    if (!list_tids(ftrace, &tids))
        return lap_fail_memory(err);
    LAP_MAP_FOR (slot, &tids)
        if (lap_proc_task(&ftrace->proc, (int32_t)slot->key, &fact) && !LAP_VEC_PUSH(facts, fact))
            return lap_fail_memory(err);

    nanosleep(&(struct timespec){.tv_nsec = EXITS_MARGIN_NS}, NULL);
    int status = service(&ftrace->capture, err);
    LAP_VEC_FOR (exit, &ftrace->exits)
        if (lap_map_get(&tids, (uint32_t)exit->tid) && !LAP_VEC_PUSH(facts, *exit))
            return lap_fail_memory(err);
    return status;
}

static int gather_samples(struct ftrace_capture *ftrace, pid_t pid, const char *folder,
                          struct lap_out *out, struct lap_error *err)
{
    LAP_AUTO_FREE char *dump = strdup(folder);
    struct lap_sampler_request request = {pid, dump ? dirname(dump) : NULL,
                                          ftrace->options.unwinder, &ftrace->instance,
                                          ftrace->kept};

    if (!dump || lap_out_open(out, -1, err) < 0)
        return lap_fail_memory(err);
    meet(&ftrace->capture, pid);
    lap_surroundings_write(&ftrace->surroundings, pid, out);
    return lap_sampler_save(&ftrace->sampler, &request, out) && !out->error ? 0
                                                                            : lap_fail_memory(err);
}

static int save(struct lap_capture *self, pid_t pid, const char *folder, struct lap_error *err)
{
    struct ftrace_capture *ftrace = from(self);
    const struct lap_instance *instance = &ftrace->instance;
    LAP_AUTO_FREE char *path = lap_path_join(folder, LAP_KERNEL_FILE);
    LAP_SCOPED(lap_out_close) struct lap_out samples = {0};
    lap_fact_list facts = {0};
    struct lap_dat_contents contents = {
        .header_page = instance->header_page,
        .header_event = instance->header_event,
        .page_size = instance->page_size,
        .events = instance->events.items,
        .event_count = instance->events.count,
        .cpus = ftrace->kept,
        .cpu_count = instance->cpus.count,
        .facts = &facts,
        .clock_offset_ns = ftrace->proc.clock_offset_ns,
    };
    int status = path ? take_all_pages(ftrace, err) : lap_fail_memory(err);

    if (status == 0)
        status = gather_facts(ftrace, &facts, err);
    if (status == 0)
        status = gather_samples(ftrace, pid, folder, &samples, err);
    contents.samples = (struct lap_text){samples.data, samples.used};
    if (status == 0)
        status = lap_dat_write(path, &contents, err);
    LAP_VEC_FREE(&facts);
    return status;
}

static void close_capture(struct lap_capture *self)
{
    struct ftrace_capture *ftrace = from(self);

    for (size_t i = 0; ftrace->kept && i < ftrace->instance.cpus.count; i++)
        LAP_VEC_FREE(&ftrace->kept[i].bytes);
    free(ftrace->kept);
    LAP_VEC_FREE(&ftrace->exits);
    lap_sampler_close(&ftrace->sampler);
    lap_surroundings_free(&ftrace->surroundings);
    lap_reader_close(ftrace->exit_reader);
    lap_instance_close(&ftrace->instance);
    free(ftrace);
}

static int start(struct ftrace_capture *ftrace, uint64_t buffer_size, struct lap_error *err)
{
    struct lap_instance *instance = &ftrace->instance;
    LAP_AUTO_FREE char *events = NULL;
    bool all_switches;
    int status;

    if (asprintf(&events, EVENTS ",%s", ftrace->options.events ? ftrace->options.events : "") < 0) {
        events = NULL;
        return lap_fail_memory(err);
    }
    if ((status = lap_instance_open(instance, buffer_size ? buffer_size : DEFAULT_BUFFER, err)) <
            0 ||
        (status = lap_instance_choose(instance, events, &all_switches, err)) < 0)
        return status;
    if (!(ftrace->kept = calloc(instance->cpus.count + 1, sizeof *ftrace->kept)))
        return lap_fail_memory(err);
    for (size_t i = 0; i < instance->cpus.count; i++)
        ftrace->kept[i].cpu = instance->cpus.items[i].number;
    return 0;
}

int lap_ftrace_capture_open(const struct lap_kernel_capture_options *options,
                            struct lap_problems *problems, struct lap_capture **out,
                            struct lap_error *err)
{
    struct ftrace_capture *ftrace = calloc(1, sizeof *ftrace);

    if (!ftrace)
        return lap_fail_memory(err);
    ftrace->capture = (struct lap_capture){
        .folder = LAP_KERNEL_FOLDER,
        .fd = -1,
        .attach = attach,
        .service = service,
        .meet = meet,
        .pause = pause_recording,
        .resume = resume_recording,
        .save = save,
        .close = close_capture,
    };
    ftrace->options = *options;
    ftrace->problems = problems;
    lap_proc_init(&ftrace->proc);

    int status = start(ftrace, options->buffer_size, err);
    if (status < 0)
        close_capture(&ftrace->capture);
    else
        *out = &ftrace->capture;
    return status;
}
