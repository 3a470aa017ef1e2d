/*
 * The live reader works in rounds. A round takes the time, and gives out whatever the CPUs have
 * recorded up to a little before it; an idle CPU so holds nobody up. The margin is for events whose
 * time has been taken and that are still being written. One that takes even longer comes late, with
 * the time of the event before it. That cannot mislead the task model: whatever an event causes
 * starts after the event is written.
 */
#include "base/scope.h"
#include "kernel/instance.h"
#include "kernel/mixer.h"
#include "kernel/proc.h"
#include "timeline/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <sys/utsname.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define DEFAULT_DELAY (50 * MILLISECOND)
#define MAX_DELAY (3600 * SECOND)
#define MAX_MARGIN (2 * MILLISECOND)

/* Threads that start others while they are being listed are caught by listing again. */
#define MAX_SCANS 4

struct cpu_stream {
    struct lap_cpu_stream stream;
    struct live *live;
    const struct lap_instance_cpu *cpu;
    uint8_t *page;
};

struct live {
    struct lap_source source;
    struct lap_mixer mixer;
    struct lap_instance instance;
    struct lap_proc proc;
    struct cpu_stream *streams;
    int epoll, timer;
    int64_t margin_ns;
    int64_t start_ns; /* Earlier events only feed the model, while /proc is read. */
    bool in_round, stopped;
};

static int fetch(struct lap_cpu_stream *self, struct lap_error *err)
{
    struct cpu_stream *stream = LAP_CONTAINER(self, struct cpu_stream, stream);
    const struct live *live = stream->live;
    ssize_t size = lap_instance_take_page(&live->instance, stream->cpu, stream->page, err);
    struct lap_page page;

    if (size <= 0)
        return (int)size;
    if (!lap_cpu_stream_load(self, &live->instance.layout, stream->page, (size_t)size, &page))
        return lap_fail_memory(err);
    if (page.fault)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "from the kernel, %s", page.fault);
    for (size_t i = 1; live->proc.clock_offset_ns && i <= page.count; i++)
        self->records.items[self->records.count - i].time += live->proc.clock_offset_ns;
    return 1;
}

static int begin_round(struct live *live, struct lap_error *err)
{
    uint64_t ticks;
    int status = 0;

    if (read(live->timer, &ticks, sizeof ticks) < 0 && errno != EAGAIN)
        return lap_fail_errno(err, NULL, "cannot read a timer");
    live->mixer.horizon_ns = live->stopped ? INT64_MAX : lap_proc_now() - live->margin_ns;
    for (size_t i = 0; i < live->instance.cpus.count && status == 0; i++)
        status = lap_mixer_poll(&live->mixer, &live->streams[i].stream, err);
    live->in_round = status == 0;
    return status;
}

static int next(struct lap_source *self, const struct lap_event **out, struct lap_error *err)
{
    struct live *live = LAP_CONTAINER(self, struct live, source);
    int status;

    if (LAP_UNLIKELY(!live->in_round) && (status = begin_round(live, err)) < 0)
        return status;
    do
        status = lap_mixer_next(&live->mixer, out, err);
    while (status > 0 && LAP_UNLIKELY((*out)->time_ns < live->start_ns) &&
           (*out)->class->kind != LAP_EVENT_LOSS);
    live->in_round = status > 0;
    return status;
}

static void close_live(struct lap_source *self)
{
    struct live *live = LAP_CONTAINER(self, struct live, source);

    for (size_t i = 0; live->streams && i < live->instance.cpus.count; i++) {
        lap_cpu_stream_free(&live->streams[i].stream);
        free(live->streams[i].page);
    }
    free(live->streams);
    lap_close_at_exit(&live->epoll);
    lap_close_at_exit(&live->timer);
    lap_mixer_free(&live->mixer);
    lap_instance_close(&live->instance);
    free(live);
}

static bool has_meaning(const struct lap_format *format, enum lap_meaning meaning)
{
    for (size_t i = 0; i < format->other_count; i++)
        if (format->others[i]->meaning == meaning)
            return true;
    return false;
}

/* The tables of names are large, so they are read only for events that have a use for them. */
static void read_names(struct live *live, const struct lap_format *format)
{
    struct lap_decoder *decoder = &live->mixer.decoder;

    if (!decoder->symbols.unread.start &&
        (has_meaning(format, LAP_MEANS_SYMBOL) || has_meaning(format, LAP_MEANS_STACK))) {
        lap_read_pseudo_file(AT_FDCWD, "/proc/kallsyms", &decoder->pool, &decoder->symbols.unread);
        lap_names_find(&decoder->symbols, 0); /* Builds the index before events pile up. */
    }
    if (!decoder->constants.unread.start && has_meaning(format, LAP_MEANS_CONSTANT))
        lap_read_pseudo_file(live->instance.tracefs, "printk_formats", &decoder->pool,
                             &decoder->constants.unread);
}

static int load_formats(struct live *live, struct lap_error *err)
{
    struct lap_decoder *decoder = &live->mixer.decoder;

    decoder->layout = live->instance.layout;
    LAP_VEC_FOR (event, &live->instance.events) {
        int id = lap_decoder_add_format(decoder, event->system, event->format, err);
        if (id < 0)
            return id;

        struct lap_format *format = lap_decoder_format(decoder, (uint16_t)id);
        if (!format)
            return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                            "cannot read the format of an event of %s", event->system);
        format->hidden = event->hidden;
        if (has_meaning(format, LAP_MEANS_STACK))
            live->mixer.stack_id = id;
        read_names(live, format);
    }
    return 0;
}

static int enable_stacks(struct lap_instance *instance, struct lap_error *err)
{
    int status = lap_instance_write(instance, "trace_options", "stacktrace", err);

    if (status < 0)
        return status;
    return lap_instance_enable(instance, lap_text_of("ftrace"), lap_text_of("kernel_stack"), true,
                               err);
}

/* A kernel without NUMA shows no node, and has one. */
static int32_t numa_node_of(int32_t cpu)
{
    char pattern[64];
    uint64_t node = 0;
    glob_t found;

    int length = snprintf(pattern, sizeof pattern, "/sys/devices/system/cpu/cpu%d/node*", cpu) - 1;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
        lap_parse_uint(lap_text_of(found.gl_pathv[0] + length), &node);
    globfree(&found);
    return (int32_t)node;
}

static int open_streams(struct live *live, bool with_numa_node, struct lap_error *err)
{
    if (!(live->streams = calloc(live->instance.cpus.count + 1, sizeof *live->streams)))
        return lap_fail_memory(err);
    for (size_t i = 0; i < live->instance.cpus.count; i++) {
        struct cpu_stream *stream = &live->streams[i];

        *stream = (struct cpu_stream){{fetch}, live, &live->instance.cpus.items[i]};
        int status = lap_cpu_stream_init(&stream->stream, &live->mixer, stream->cpu->number, err);
        if (status < 0)
            return status;
        if (!(stream->page = malloc(live->instance.page_size)))
            return lap_fail_memory(err);
        if (with_numa_node)
            stream->stream.origin.numa_node = numa_node_of(stream->cpu->number);
    }
    return 0;
}

/* Before Linux 6.1 a buffer is readable at its first event, which the reader's own waking makes. */
static bool buffers_wake_when_half_full(void)
{
    struct utsname system;

    return uname(&system) == 0 && strverscmp(system.release, "6.1") >= 0;
}

static int open_descriptor(struct live *live, int64_t delay_ns, struct lap_error *err)
{
    struct epoll_event readable = {.events = EPOLLIN};
    int64_t period_ns = delay_ns / 5 * 4;
    struct timespec period = {period_ns / SECOND, period_ns % SECOND};

    live->margin_ns = LAP_MIN(delay_ns / 10, MAX_MARGIN);
    if ((live->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (live->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) < 0 ||
        timerfd_settime(live->timer, 0, &(struct itimerspec){period, period}, NULL) < 0 ||
        epoll_ctl(live->epoll, EPOLL_CTL_ADD, live->timer, &readable) < 0)
        return lap_fail_errno(err, NULL, "cannot make a descriptor to poll");
    if (!buffers_wake_when_half_full())
        return 0;

    /* Nothing is recorded yet, so a buffer that is ready is that of a CPU that is not there. */
    LAP_VEC_FOR (cpu, &live->instance.cpus)
        if (poll(&(struct pollfd){cpu->fd, POLLIN}, 1, 0) == 0 &&
            epoll_ctl(live->epoll, EPOLL_CTL_ADD, cpu->fd, &readable) < 0)
            return lap_fail_errno(err, NULL, "cannot poll the buffer of CPU %d", cpu->number);
    return 0;
}

/* Gives the model the facts that are new to it. Returns how many, or a lap_status. */
static int seed(struct live *live, lap_fact_list *facts, struct lap_error *err)
{
    struct lap_tasks *tasks = &live->mixer.decoder.model.tasks;
    int status = live->proc.nested && facts->count ? lap_facts_to_outer_ids(facts, err) : 0;
    int count = 0;

    for (size_t i = 0; i < facts->count && status == 0; i++) {
        const struct lap_task_fact *fact = &facts->items[i];
        bool is_new = !lap_tasks_peek(tasks, fact->tid);

        if (!lap_tasks_seed(tasks, fact))
            return lap_fail_memory(err);
        if (is_new && tasks->filtered)
            status = lap_instance_follow(&live->instance, fact->tid, err);
        count += is_new;
    }
    return status < 0 ? status : count;
}

/* The filter must hold something before the recording starts: an empty one lets all through. */
static int follow_root(struct live *live, int32_t pid, lap_fact_list *facts, struct lap_error *err)
{
    int64_t now = lap_proc_now();
    struct lap_task_fact root = {now, now, pid, pid, LAP_UNKNOWN};

    lap_proc_task(&live->proc, pid, &root);
    if (root.tgid != pid)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "%d is a thread of process %d, and not a process", pid, root.tgid);
    if (!LAP_VEC_PUSH(facts, root))
        return lap_fail_memory(err);

    int count = kill(pid, 0) < 0 && errno == ESRCH ? 0 : seed(live, facts, err);
    if (count == 0)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "there is no process %d", pid);
    return LAP_MIN(count, 0);
}

/* /proc is read while recording, so that each task is either listed there or seen to be born. */
static int start_recording(struct live *live, int32_t pid, struct lap_error *err)
{
    lap_fact_list facts = {0};
    int status = pid ? follow_root(live, pid, &facts, err) : 0;

    live->mixer.floor_ns = lap_proc_now();
    if (status == 0)
        status = lap_instance_write(&live->instance, "tracing_on", "1", err);
    for (int scans = pid ? MAX_SCANS : 1; scans && status >= 0; scans--)
        if ((status = lap_proc_scan(&live->proc, pid, &facts, err)) == 0 &&
            (status = seed(live, &facts, err)) == 0)
            break;
    LAP_VEC_FREE(&facts);
    live->start_ns = lap_proc_now();
    return LAP_MIN(status, 0);
}

static void describe(struct live *live, const struct lap_kernel_options *options)
{
    struct lap_decoder *decoder = &live->mixer.decoder;
    struct lap_text boot_id;
    struct timespec wall;

    if (!lap_read_pseudo_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &decoder->pool,
                              &boot_id))
        decoder->trace.clock_id =
            lap_pool_copy(&decoder->pool, boot_id.start, lap_text_trim(boot_id).size);
    clock_gettime(CLOCK_REALTIME, &wall);
    decoder->trace.wall_offset_ns = wall.tv_sec * SECOND + wall.tv_nsec - lap_proc_now();
    decoder->trace.has_wall_time = true;
    decoder->trace.path = "tracefs";

    lap_proc_init(&live->proc);
    decoder->model.tasks.oracle = live->proc.nested ? NULL : &live->proc.oracle;
    decoder->model.tasks.filtered = options->pid != 0;
    decoder->model.complete = options->pid == 0;
    decoder->model.sees_switches = true;
    live->mixer.never_back = true;
}

static int start(struct live *live, const struct lap_kernel_options *options, struct lap_error *err)
{
    struct lap_instance *instance = &live->instance;
    bool all_switches;
    int status;

    describe(live, options);
    if ((status = lap_instance_open(instance, options->buffer_size, err)) < 0 ||
        (status = lap_instance_choose(instance, options->events, &all_switches, err)) < 0 ||
        (options->extras & LAP_KERNEL_STACK && (status = enable_stacks(instance, err)) < 0) ||
        (status = load_formats(live, err)) < 0 ||
        (status = open_streams(live, options->extras & LAP_KERNEL_NUMA_NODE, err)) < 0 ||
        (status = open_descriptor(live, (int64_t)options->delay_ns, err)) < 0)
        return status;
    live->mixer.decoder.model.last_switches_only = !all_switches;
    return start_recording(live, options->pid, err);
}

static int read_options(const struct lap_kernel_options *given, struct lap_kernel_options *options,
                        struct lap_error *err)
{
    if (given && given->size < sizeof *options)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                        "lap_kernel_options.size is not the size of the struct");
    for (size_t i = sizeof *options; given && i < given->size; i++)
        if (((const char *)given)[i])
            return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                            "an option is newer than this library");
    *options = given ? *given : (struct lap_kernel_options){0};
    if (!options->delay_ns)
        options->delay_ns = DEFAULT_DELAY;
    if (options->delay_ns < MILLISECOND || options->delay_ns > MAX_DELAY)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "the delay must be from 1ms to 1h");
    if (options->pid < 0)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "%d is not a pid", options->pid);
    if (options->extras & ~(uint32_t)(LAP_KERNEL_STACK | LAP_KERNEL_NUMA_NODE))
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "an extra is newer than this library");
    return 0;
}

int lap_kernel_open(const struct lap_kernel_options *given, struct lap_reader **out,
                    struct lap_error *err)
{
    struct lap_kernel_options options;
    int status = read_options(given, &options, err);

    *out = NULL;
    if (status < 0)
        return status;

    struct live *live = calloc(1, sizeof *live);
    if (!live)
        return lap_fail_memory(err);
    live->source = (struct lap_source){next, close_live};
    live->epoll = live->timer = -1;
    lap_mixer_init(&live->mixer);
    if ((status = start(live, &options, err)) < 0) {
        close_live(&live->source);
        return status;
    }
    return lap_reader_wrap(&live->source, out, err);
}

static struct live *live_of(const struct lap_reader *reader)
{
    struct lap_source *source = reader ? lap_reader_source(reader) : NULL;

    return source && source->next == next ? LAP_CONTAINER(source, struct live, source) : NULL;
}

int lap_kernel_fd(const struct lap_reader *reader)
{
    const struct live *live = live_of(reader);

    return live ? live->epoll : -1;
}

int lap_kernel_stop(struct lap_reader *reader, struct lap_error *err)
{
    struct live *live = live_of(reader);

    if (!live)
        return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "this reader is not a live one");

    int status = lap_instance_write(&live->instance, "tracing_on", "0", err);
    live->stopped = status == 0;
    live->in_round = false;
    return status;
}

const char *lap_kernel_notice(const struct lap_reader *reader)
{
    const struct live *live = live_of(reader);

    if (!live || !live->proc.nested)
        return NULL;
    if (!live->proc.usable)
        return "/proc is missing or belongs to another pid namespace: events carry the outermost "
               "namespace's ids, and tasks older than the recording have no tgid";
    return "inside a pid namespace: events carry the outermost namespace's ids, which differ from "
           "getpid() here; older tasks outside it, and all older tasks after a loss, have no tgid";
}
