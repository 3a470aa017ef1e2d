#include "kernel/decoder.h"

#include "base/inlining.h"

/* For printing, an event's tasks are also structs in its context. */
static const struct lap_field_class role_classes[] = {
    [LAP_TASK_SELF] = {"task", LAP_TYPE_STRUCT},   [LAP_TASK_PREV] = {"prev", LAP_TYPE_STRUCT},
    [LAP_TASK_NEXT] = {"next", LAP_TYPE_STRUCT},   [LAP_TASK_WAKEE] = {"wakee", LAP_TYPE_STRUCT},
    [LAP_TASK_CHILD] = {"child", LAP_TYPE_STRUCT}, [LAP_TASK_TARGET] = {"target", LAP_TYPE_STRUCT},
};

/* The short form, for a line of text: when unknown, and when known. */
#define EITHER(name, type)                                                                         \
    {                                                                                              \
        {name, LAP_TYPE_NULL},                                                                     \
        {                                                                                          \
            name, type                                                                             \
        }                                                                                          \
    }
static const struct lap_field_class tgid_classes[][2] = {
    [LAP_TASK_NEXT] = EITHER("next_tgid", LAP_TYPE_INT),
    [LAP_TASK_WAKEE] = EITHER("wakee_tgid", LAP_TYPE_INT),
    [LAP_TASK_CHILD] = EITHER("child_tgid", LAP_TYPE_INT),
    [LAP_TASK_TARGET] = EITHER("target_tgid", LAP_TYPE_INT),
};
static const struct lap_field_class kind_classes[] = EITHER("child_kind", LAP_TYPE_STRING);

const struct lap_task *lap_kernel_task(const struct lap_event *event, enum lap_task_role role)
{
    return lap_event_task(event, role);
}

static struct lap_field text_field(const struct lap_field_class *class, const char *text)
{
    return (struct lap_field){class, .text = text, .count = strlen(text)};
}

static inline struct lap_field *add_role(struct lap_field *context, enum lap_task_role role,
                                         const struct lap_tracked *task)
{
    *context =
        (struct lap_field){&role_classes[role], .items = task->members, .count = LAP_MEMBER_COUNT};
    return context + 1;
}

LAP_ALWAYS_INLINE void add_tasks(struct lap_decoder *decoder, struct lap_event_tasks tasks)
{
    struct lap_event *event = &decoder->event;
    struct lap_field *context = add_role(decoder->context, LAP_TASK_SELF, tasks.own);

    event->pid = tasks.own->is.tgid;
    event->comm = tasks.own->is.comm;
    event->task = &tasks.own->is;
    event->other = tasks.named ? &tasks.named->is : NULL;
    if (event->class->task_role != LAP_TASK_SELF)
        context = add_role(context, event->class->task_role, tasks.own);
    if (tasks.named) {
        enum lap_task_role role = event->class->other_role;
        const struct lap_task *named = &tasks.named->is;

        context = add_role(context, role, tasks.named);
        decoder->extra[event->extra.count++] =
            (struct lap_field){&tgid_classes[role][named->tgid >= 0], .sint = named->tgid};
        if (role == LAP_TASK_CHILD) {
            struct lap_field *kind = &decoder->extra[event->extra.count++];

            *kind = tasks.named->members[LAP_MEMBER_KIND];
            kind->class = &kind_classes[named->kind != LAP_TASK_KIND_UNKNOWN];
        }
    }
    event->context.count = (size_t)(context - decoder->context);
}

static void add_former_tid(struct lap_decoder *decoder, int32_t old_tid)
{
    const struct lap_task *own = decoder->event.task;

    decoder->former =
        (struct lap_task){old_tid, own->tgid, own->parent, LAP_TASK_THREAD, LAP_TASK_EXITED};
    if (old_tid != own->tid)
        decoder->event.other = &decoder->former;
}

LAP_ALWAYS_INLINE void add_all_tasks(struct lap_decoder *decoder,
                                     const struct lap_task_event *event,
                                     struct lap_event_tasks tasks)
{
    add_tasks(decoder, tasks);
    if (LAP_UNLIKELY(event->action == LAP_ACTION_EXEC))
        add_former_tid(decoder, (int32_t)event->tid->sint);
}

void lap_decoder_add_tasks(struct lap_decoder *decoder, const struct lap_task_event *event,
                           struct lap_event_tasks tasks)
{
    add_all_tasks(decoder, event, tasks);
}

static void add_circumstances(struct lap_decoder *decoder, const struct lap_origin *origin,
                              enum lap_record_context context)
{
    static const struct lap_field_class instance = {"instance", LAP_TYPE_STRING};
    static const struct lap_field_class interrupt = {"interrupt", LAP_TYPE_STRING};
    static const struct lap_field_class numa_node = {"numa_node", LAP_TYPE_INT, 32};
    static const char *const kinds[] = {
        [LAP_IN_SOFTIRQ] = "softirq", [LAP_IN_HARDIRQ] = "hardirq", [LAP_IN_NMI] = "nmi"};
    struct lap_event *event = &decoder->event;

    if (context != LAP_IN_TASK)
        decoder->context[event->context.count++] = text_field(&interrupt, kinds[context]);
    if (origin->instance)
        decoder->context[event->context.count++] = text_field(&instance, origin->instance);
    if (origin->numa_node >= 0)
        decoder->extra[event->extra.count++] =
            (struct lap_field){&numa_node, .sint = origin->numa_node};
}

LAP_ALWAYS_INLINE void read_numbers(const struct lap_format *format, const uint8_t *data,
                                    bool big_endian)
{
    const struct lap_format_number *next = format->numbers, *end = next + format->number_count;

    for (; next < end; next++) {
        struct lap_format_number number = *next;
        uint64_t word;

        memcpy(&word, data + number.window, sizeof word);
        if (big_endian)
            word = __builtin_bswap64(word) << number.shift;
        *number.value = ((word >> number.shift) ^ number.sign) - number.sign;
    }
}

LAP_ALWAYS_INLINE void read_fields(struct lap_decoder *decoder, const struct lap_format *format,
                                   const struct lap_ftrace_record *record)
{
    if (LAP_UNLIKELY(decoder->layout.big_endian))
        read_numbers(format, record->data, true);
    else
        read_numbers(format, record->data, false);
    if (format->other_count)
        lap_decoder_read_others(decoder, format, record);
}

static struct lap_format_slot *find_slot(struct lap_decoder *decoder, uint16_t id)
{
    while (decoder->formats.count <= id)
        if (!LAP_VEC_PUSH(&decoder->formats, (struct lap_format_slot){0}))
            return NULL;
    return &decoder->formats.items[id];
}

static void complain(struct lap_decoder *decoder, uint16_t id, const char *why)
{
    struct lap_format_slot *slot = find_slot(decoder, id);

    if (slot && !slot->complained)
        lap_problem(decoder->problems, LAP_DAMAGE, decoder->trace.path, LAP_NO_OFFSET,
                    "skipping events of type %u: %s", id, why);
    if (slot)
        slot->complained = true;
}

struct lap_format *lap_decoder_format(struct lap_decoder *decoder, uint16_t id)
{
    struct lap_format_slot *slot = id < decoder->formats.count ? &decoder->formats.items[id] : NULL;
    struct lap_error err;

    if (!slot || !slot->system) {
        complain(decoder, id, "the trace has no format for them");
        return NULL;
    }
    if (slot->format || slot->complained)
        return slot->format;
    if (lap_format_parse(slot->system, slot->text, decoder->layout.long_size, &decoder->pool,
                         &slot->format, &err) < 0) {
        complain(decoder, id, err.message);
        return NULL;
    }
    slot->format->class.trace = &decoder->trace;
    return slot->format;
}

static inline const struct lap_format *format_of(struct lap_decoder *decoder,
                                                 const struct lap_ftrace_record *record)
{
    uint16_t id = lap_record_id(record, decoder->layout.big_endian);
    const struct lap_format *format =
        id < decoder->formats.count ? decoder->formats.items[id].format : NULL;

    if (LAP_UNLIKELY(!format) && !(format = lap_decoder_format(decoder, id)))
        return NULL;
    if (LAP_UNLIKELY(record->size < format->min_size)) {
        complain(decoder, id, "some are shorter than their format");
        return NULL;
    }
    return format;
}

static void append_stack(struct lap_decoder *decoder, const struct lap_ftrace_record *record)
{
    static const struct lap_field_class class = {"stack", LAP_TYPE_ARRAY};
    const struct lap_format *format = format_of(decoder, record);

    if (!format || format->other_count != 1 || format->others[0]->meaning != LAP_MEANS_STACK)
        return;
    read_fields(decoder, format, record);

    struct lap_field *stack = &decoder->extra[decoder->event.extra.count++];
    *stack = *format->others[0]->value;
    stack->class = &class;
}

/*
 * The kernel's filter lets through whatever an interrupt does on a followed task's time, such as
 * waking others. After a loss it is no longer known who those others are.
 */
static bool is_bystander(const struct lap_model *model, struct lap_event_tasks tasks)
{
    return model->tasks.filtered && !model->tasks.epoch && tasks.named && !tasks.named->followed;
}

bool lap_decoder_decode(struct lap_decoder *decoder, const struct lap_ftrace_record *record,
                        const struct lap_origin *origin, const struct lap_ftrace_record *stack)
{
    const struct lap_format *format = format_of(decoder, record);
    struct lap_event *event = &decoder->event;

    if (LAP_UNLIKELY(!format)) {
        /* It may have been a birth. */
        lap_tasks_lose(&decoder->model.tasks, record->time);
        return false;
    }
    if (LAP_UNLIKELY(decoder->scratch.used))
        lap_pool_reset(&decoder->scratch);
    event->class = &format->class;
    event->time_ns = record->time;
    event->tid = lap_record_tid(record, decoder->layout.big_endian);
    event->cpu = origin->cpu->number;
    event->fields = (struct lap_fields){format->values, format->count};
    event->extra.count = 0;
    read_fields(decoder, format, record);

    struct lap_event_tasks tasks = lap_model_apply(&decoder->model, &format->task_event,
                                                   origin->cpu, event->tid, record->time);
    enum lap_record_context context = lap_record_context(record);
    if (format->hidden || (context != LAP_IN_TASK && is_bystander(&decoder->model, tasks)))
        return false;
    event->in_interrupt = context != LAP_IN_TASK;
    add_all_tasks(decoder, &format->task_event, tasks);
    if (context != LAP_IN_TASK || origin->instance || origin->numa_node >= 0)
        add_circumstances(decoder, origin, context);
    if (LAP_UNLIKELY(stack))
        append_stack(decoder, stack);
    return true;
}

void lap_decoder_lose(struct lap_decoder *decoder, const struct lap_kernel_loss *loss,
                      const struct lap_origin *origin)
{
    static const struct lap_field_class classes[] = {
        {"what", LAP_TYPE_STRING},
        {"count", LAP_TYPE_UINT, 64},
        {"reason", LAP_TYPE_STRING},
        {"until_ns", LAP_TYPE_INT, 64},
    };
    struct lap_field *fields = decoder->loss_fields;

    lap_tasks_lose(&decoder->model.tasks, loss->until_ns);
    fields[0] = text_field(&classes[0], "events");
    fields[1] = (struct lap_field){&classes[1], .uint = loss->count};
    fields[2] = text_field(&classes[2], loss->reason);
    fields[3] = (struct lap_field){&classes[3], .sint = loss->until_ns};
    decoder->event = (struct lap_event){
        .class = loss->is_wrap ? &decoder->wrap_class : &decoder->loss_class,
        .time_ns = loss->from_ns,
        .has_time = true,
        .pid = LAP_UNKNOWN,
        .tid = LAP_UNKNOWN,
        .cpu = origin->cpu->number,
        .fields = {fields, LAP_COUNT(classes)},
        .extra.items = decoder->extra,
        .context.items = decoder->context,
    };
}

/* What a record says that its own task was called until then, if it says. */
static const struct lap_field *earlier_name(const struct lap_task_event *event, int32_t tid)
{
    if (event->action != LAP_ACTION_RENAME)
        return event->own_comm;
    return event->tid && event->tid->sint == tid ? event->detail : NULL;
}

void lap_decoder_preview(struct lap_decoder *decoder, const struct lap_ftrace_record *records,
                         size_t count)
{
    struct lap_tasks *tasks = &decoder->model.tasks;
    int32_t tid = count ? lap_record_tid(records, decoder->layout.big_endian) : 0;

    for (size_t i = 0; tid > 0 && !lap_tasks_peek(tasks, tid) && i < count; i++) {
        const struct lap_format *format = format_of(decoder, &records[i]);

        if (!format || lap_record_tid(&records[i], decoder->layout.big_endian) != tid)
            return;
        read_fields(decoder, format, &records[i]);

        const struct lap_field *name = earlier_name(&format->task_event, tid);
        struct lap_tracked *task = name ? lap_tasks_add(tasks, tid) : NULL;
        if (task)
            lap_tracked_set_name(task, name->text, name->count);
    }
}

int lap_decoder_add_format(struct lap_decoder *decoder, const char *system, struct lap_text text,
                           struct lap_error *err)
{
    uint64_t id;

    if (!lap_parse_uint(lap_format_header(text, "ID:"), &id) || id > UINT16_MAX)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "an event format of %.64s has no id",
                        system);

    struct lap_format_slot *slot = find_slot(decoder, (uint16_t)id);
    if (!slot)
        return lap_fail_memory(err);
    if (!slot->system)
        *slot = (struct lap_format_slot){.system = system, .text = text};
    return (int)id;
}

void lap_decoder_init(struct lap_decoder *decoder)
{
    *decoder = (struct lap_decoder){
        .event = {.has_time = true,
                  .extra.items = decoder->extra,
                  .context.items = decoder->context},
        .trace = {.producer = "ftrace", .has_tasks = true},
        .symbols.kind = LAP_NAMES_SYMBOLS,
        .constants.kind = LAP_NAMES_CONSTANTS,
        .loss_class = {"lastlap.lost", LAP_EVENT_LOSS, &decoder->trace, .role = LAP_ROLE_LOSS},
        .wrap_class = {"lastlap.lost", LAP_EVENT_LOSS, &decoder->trace, .role = LAP_ROLE_WRAP},
    };
    lap_model_init(&decoder->model);
}

void lap_decoder_free(struct lap_decoder *decoder)
{
    lap_model_free(&decoder->model);
    LAP_VEC_FREE(&decoder->formats);
    lap_names_free(&decoder->symbols);
    lap_names_free(&decoder->constants);
    lap_pool_free(&decoder->pool);
    lap_pool_free(&decoder->scratch);
}
