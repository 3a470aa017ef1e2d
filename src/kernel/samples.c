#include "kernel/samples.h"

#include "base/macros.h"

enum {
    IN_FAULT = 1,
    IN_IO = 2,
    MAX_AT_ONE_TIME = 64,
};

/* Two strings and the frames follow. */
struct head {
    int64_t time_ns, until_ns;
    uint64_t ns;
    int32_t pid, tid, cpu;
    uint8_t kind, flags;
    uint16_t frame_count;
};

struct samples {
    struct lap_source source;
    struct lap_source *inner;
    struct lap_decoder *decoder;
    LAP_VEC(struct lap_sample_record) records;
    LAP_VEC(struct lap_outer_id) ids;
    size_t position;

    const struct lap_event *waiting; /* The inner source's, which has yet to be given out. */
    bool ended;
    struct lap_event_class classes[LAP_SAMPLE_INNER_ID];
    struct lap_event event;
    struct lap_field fields[LAP_COUNT(((struct lap_decoder *)0)->extra) + 3];
};

static const struct lap_event_class classes[] = {
    [LAP_SAMPLE_MINOR_FAULT] = {"perf:minor_fault", .role = LAP_ROLE_MINOR_FAULT},
    [LAP_SAMPLE_MAJOR_FAULT] = {"perf:major_fault", .role = LAP_ROLE_MAJOR_FAULT},
    [LAP_SAMPLE_FAULTS_MISSED] = {"perf.faults_overwritten", .role = LAP_ROLE_FAULTS_MISSED},
    [LAP_SAMPLE_THROTTLED] = {"cgroup.throttled", .role = LAP_ROLE_THROTTLED},
};

static void write_string(struct lap_out *out, const char *text)
{
    lap_out_string(out, text ? text : "");
    lap_out_char(out, '\0');
}

void lap_sample_write(struct lap_out *out, const struct lap_sample_record *record)
{
    const struct lap_sample *sample = &record->sample;
    struct head head = {
        .time_ns = record->time_ns,
        .until_ns = sample->until_ns,
        .ns = sample->ns,
        .pid = record->pid,
        .tid = record->tid,
        .cpu = record->cpu,
        .kind = record->kind,
        .flags = (sample->in_fault ? IN_FAULT : 0) | (sample->in_io ? IN_IO : 0),
        .frame_count = (uint16_t)sample->frame_count,
    };

    lap_out_bytes(out, &head, sizeof head);
    write_string(out, sample->syscall);
    write_string(out, sample->wchan);
    if (head.frame_count)
        lap_out_bytes(out, sample->frames, head.frame_count * sizeof *sample->frames);
}

static const char *read_string(struct lap_cursor *option)
{
    const char *text = lap_cursor_string(option);

    return text && *text ? text : NULL;
}

/* False when out of memory. */
static bool read_record(struct samples *self, struct lap_cursor *option, uint64_t offset_ns)
{
    struct head head = {0};

    lap_cursor_copy(option, &head, sizeof head);

    struct lap_sample_record record = {
        .kind = head.kind,
        .time_ns = (int64_t)((uint64_t)head.time_ns + offset_ns),
        .pid = LAP_MAX(head.pid, LAP_UNKNOWN),
        .tid = LAP_MAX(head.tid, LAP_UNKNOWN),
        .cpu = head.cpu,
        .sample = {(int64_t)((uint64_t)head.until_ns + offset_ns), head.ns,
                   .in_fault = head.flags & IN_FAULT, .in_io = head.flags & IN_IO,
                   .frame_count = head.frame_count},
    };
    record.sample.syscall = read_string(option);
    record.sample.wchan = read_string(option);

    size_t size = head.frame_count * sizeof(uint64_t);
    const uint8_t *frames = lap_cursor_take(option, size);
    if (option->overrun || head.kind > LAP_SAMPLE_INNER_ID)
        return true;
    if (head.kind == LAP_SAMPLE_INNER_ID)
        return head.tid <= 0 || (int32_t)head.ns <= 0 ||
               LAP_VEC_PUSH(&self->ids, (struct lap_outer_id){(int32_t)head.ns, head.tid});

    uint64_t *copy = LAP_POOL_NEW(&self->decoder->pool, uint64_t, head.frame_count + 1);
    record.sample.frames = copy ? memcpy(copy, frames, size) : NULL;
    return copy && LAP_VEC_PUSH(&self->records, record);
}

static int compare_records(const void *left, const void *right)
{
    const struct lap_sample_record *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    /* Stacks last, so that those of one time lie together; then in the order of CPUs. */
    if (a->kind != b->kind)
        return a->kind > b->kind ? -1 : 1;
    return (a->cpu > b->cpu) - (a->cpu < b->cpu);
}

static int compare_ids(const void *left, const void *right)
{
    const struct lap_outer_id *a = left, *b = right;

    return (a->inner > b->inner) - (a->inner < b->inner);
}

static struct lap_field *add_text(struct lap_field *field, const struct lap_field_class *class,
                                  const char *text)
{
    if (text)
        *field++ = (struct lap_field){class, .text = text, .count = (uint32_t)strlen(text)};
    return field;
}

/* Gives the event the sample, and its extras, which start at `first` and go on at `field`. */
static void attach(struct lap_event *event, const struct lap_sample *sample,
                   const struct lap_field *first, struct lap_field *field)
{
    static const struct lap_field_class syscall = {"syscall", LAP_TYPE_STRING};
    static const struct lap_field_class wchan = {"wchan", LAP_TYPE_STRING};
    static const struct lap_field_class backtrace = {"backtrace", LAP_TYPE_BACKTRACE};

    field = add_text(add_text(field, &syscall, sample->syscall), &wchan, sample->wchan);
    if (sample->frame_count)
        *field++ = (struct lap_field){&backtrace, .frames = sample->frames,
                                      .count = (uint32_t)sample->frame_count};
    event->extra = (struct lap_fields){first, (size_t)(field - first)};
    event->sample = sample;
}

static const struct lap_event *make_event(struct samples *self,
                                          const struct lap_sample_record *record)
{
    static const struct lap_field_class duration = {"duration_ns", LAP_TYPE_UINT, 64};
    static const struct lap_field_class until = {"until_ns", LAP_TYPE_INT, 64};
    const struct lap_tracked *task =
        record->tid > 0 ? lap_tasks_peek(&self->decoder->model.tasks, record->tid) : NULL;
    size_t count = record->kind == LAP_SAMPLE_THROTTLED       ? 2
                   : record->kind == LAP_SAMPLE_FAULTS_MISSED ? 0
                                                              : 1;

    self->fields[0] = (struct lap_field){&duration, .uint = record->sample.ns};
    self->fields[1] = (struct lap_field){&until, .sint = record->sample.until_ns};
    self->event = (struct lap_event){
        .class = &self->classes[record->kind],
        .time_ns = record->time_ns,
        .has_time = true,
        .pid = record->pid,
        .tid = record->tid,
        .cpu = LAP_UNKNOWN,
        .comm = task ? task->is.comm : NULL,
        .fields = {self->fields, count},
    };
    attach(&self->event, &record->sample, self->fields + count, self->fields + count);
    return &self->event;
}

/* The records before the event's time have been passed. */
static const struct lap_event *with_stack(struct samples *self, const struct lap_event *event)
{
    size_t end = LAP_MIN(self->records.count, self->position + MAX_AT_ONE_TIME);

    for (size_t i = self->position; i < end && event->task; i++) {
        const struct lap_sample_record *record = &self->records.items[i];

        if (record->time_ns != event->time_ns)
            break;
        if (record->cpu != event->cpu || record->tid != event->tid)
            continue;
        self->event = *event;
        memcpy(self->fields, event->extra.items, event->extra.count * sizeof *self->fields);
        attach(&self->event, &record->sample, self->fields, self->fields + event->extra.count);
        return &self->event;
    }
    return event;
}

static int next(struct lap_source *source, const struct lap_event **out, struct lap_error *err)
{
    struct samples *self = LAP_CONTAINER(source, struct samples, source);

    if (!self->waiting && !self->ended) {
        const struct lap_event *event;
        int status = self->inner->next(self->inner, &event, err);

        if (status < 0)
            return status;
        self->ended = status == 0;
        self->waiting = status ? event : NULL;
        source->bytes_read = self->inner->bytes_read;
    }
    for (; self->position < self->records.count; self->position++) {
        const struct lap_sample_record *record = &self->records.items[self->position];
        bool is_stack = record->kind == LAP_SAMPLE_STACK;

        if (self->waiting && (is_stack ? record->time_ns >= self->waiting->time_ns
                                       : record->time_ns > self->waiting->time_ns))
            break;
        if (!is_stack) {
            self->position++;
            *out = make_event(self, record);
            return 1;
        }
    }
    if (!self->waiting)
        return 0;
    *out = with_stack(self, self->waiting);
    self->waiting = NULL;
    return 1;
}

static void close_source(struct lap_source *source)
{
    struct samples *self = LAP_CONTAINER(source, struct samples, source);

    lap_source_close(self->inner);
    LAP_VEC_FREE(&self->records);
    LAP_VEC_FREE(&self->ids);
    free(self);
}

int lap_samples_add(struct lap_cursor option, uint64_t offset_ns, struct lap_decoder *decoder,
                    struct lap_source **source, struct lap_error *err)
{
    struct samples *self = calloc(1, sizeof *self);

    if (!self)
        return lap_fail_memory(err);
    self->source = (struct lap_source){next, close_source, 0, (*source)->bytes_total};
    self->inner = *source;
    self->decoder = decoder;
    *source = &self->source;
    for (size_t i = 0; i < LAP_COUNT(classes); i++) {
        self->classes[i] = classes[i];
        self->classes[i].trace = &decoder->trace;
    }
    while (lap_cursor_left(&option) && !option.overrun)
        if (!read_record(self, &option, offset_ns))
            return lap_fail_memory(err);
    if (option.overrun)
        lap_problem(decoder->problems, LAP_DAMAGE, decoder->trace.path, LAP_NO_OFFSET,
                    "its stacks and page faults are cut short");
    LAP_VEC_SORT(&self->records, compare_records);
    LAP_VEC_SORT(&self->ids, compare_ids);
    decoder->trace.outer_ids = self->ids.items;
    decoder->trace.outer_id_count = self->ids.count;
    return 0;
}
