/*
 * LTTng does not say which task an event is of, unless it was asked to: that is the task that the
 * CPU last switched to. Which process a task belongs to comes from the state dump and from forks.
 * perf names both in every event.
 */
#include "kernel/converted.h"

#include "kernel/decoder.h"
#include "kernel/roles.h"

#include <stdio.h>

enum {
    OLD_TASK_DEAD = 64, /* In prev_state before Linux 4.14. Since then it means "parked". */
};

/* What an event says of a task. Each is a place in its fields plus 1, or 0. */
struct mention {
    uint16_t tid, tgid, parent, comm;
};

struct cpu {
    int32_t tid; /* Since its last switch; LAP_UNKNOWN before the first, and after a loss. */
    bool in_gap;
};

/* The chunks of a rotated trace share a clock, and so a machine. */
struct machine {
    const struct lap_trace *trace;
    struct lap_decoder decoder;
    LAP_VEC(struct cpu) cpus;
    size_t gaps;
    bool skips_switches; /* It records only some tasks, so a switch says nothing of what follows. */
};

struct class
{
    struct lap_event_class base;
    struct machine *machine;
    enum lap_task_action action;
    uint16_t tid, comm, own_comm, detail, cpu; /* As in struct lap_task_event. */
    struct mention own, listed;
    uint16_t child_tgid, flags;
};

struct follower {
    struct lap_source source;
    struct lap_source *inner;
    struct lap_map classes; /* By the address of the inner source's. */
    LAP_VEC(struct machine *) machines;
    LAP_VEC(struct lap_field) context;
    struct lap_event event;
    struct lap_pool pool;
};

static bool is_number(const struct lap_field *field)
{
    return field->class->type == LAP_TYPE_INT || field->class->type == LAP_TYPE_UINT;
}

static uint16_t place_of(const struct lap_event *event, const char *name, bool text)
{
    const struct lap_field *field = name ? lap_fields_find(event->fields, name) : NULL;

    return field && (text ? field->class->type == LAP_TYPE_STRING : is_number(field))
               ? (uint16_t)LAP_MIN(field - event->fields.items + 1, UINT16_MAX)
               : 0;
}

/* NULL unless it is of that sort, which a variant need not be each time. */
static const struct lap_field *field_at(const struct lap_event *event, uint16_t place, bool text)
{
    const struct lap_field *field =
        place && place <= event->fields.count ? &event->fields.items[place - 1] : NULL;

    return field && (text ? field->class->type == LAP_TYPE_STRING : is_number(field)) ? field
                                                                                      : NULL;
}

static int32_t id_at(const struct lap_event *event, uint16_t place, int32_t otherwise)
{
    const struct lap_field *field = field_at(event, place, false);

    return field && field->uint <= INT32_MAX ? (int32_t)field->uint : otherwise;
}

/* LTTng says "tid" where the kernel says "pid", and keeps "pid" for the process. */
static uint16_t place_of_tid(const struct lap_event *event, const char *kernel_name, bool is_lttng)
{
    char name[32];

    if (!kernel_name || !is_lttng)
        return place_of(event, kernel_name, false);
    snprintf(name, sizeof name, "%.*stid", (int)strlen(kernel_name) - 3, kernel_name);
    return place_of(event, name, false);
}

static void find_role(struct class *class, const struct lap_event *event, bool is_lttng)
{
    char name[64];

    snprintf(name, sizeof name, "%s%s", is_lttng ? "sched:" : "", event->class->name);

    const struct lap_kernel_role *role = lap_kernel_role_named(name);
    if (!role)
        return;
    class->tid = place_of_tid(event, role->tid, is_lttng);
    class->comm = place_of(event, role->comm, true);
    class->own_comm = place_of(event, role->own_comm, true);
    class->detail = place_of(event, role->detail, role->action == LAP_ACTION_RENAME);
    class->cpu = place_of(event, role->cpu, false);
    if ((role->tid && !class->tid) || (role->comm && !class->comm) ||
        (role->detail && !class->detail))
        return;
    class->action = role->action;
    lap_kernel_role_assign(role, class->cpu, &class->base);
}

static void find_lttng_mentions(struct class *class, const struct lap_event *event)
{
    if (class->action == LAP_ACTION_SWITCH) {
        class->own.tid = place_of(event, "prev_tid", false);
    } else if (class->action == LAP_ACTION_FORK) {
        class->own.tid = place_of(event, "parent_tid", false);
        class->own.tgid = place_of(event, "parent_pid", false);
        class->child_tgid = place_of(event, "child_pid", false);
    } else if (class->action == LAP_ACTION_EXEC || class->action == LAP_ACTION_EXIT) {
        class->own.tid = place_of(event, "tid", false);
    } else if (strcmp(event->class->name, "lttng_statedump_process_state") == 0) {
        class->listed =
            (struct mention){place_of(event, "tid", false), place_of(event, "pid", false),
                             place_of(event, "ppid", false), place_of(event, "name", true)};
    }
}

static struct machine *machine_of(struct follower *self, const struct lap_trace *trace)
{
    LAP_VEC_FOR (known, &self->machines) {
        const struct lap_trace *other = (*known)->trace;

        if (other == trace ||
            (other->clock_id && trace->clock_id && strcmp(other->clock_id, trace->clock_id) == 0))
            return *known;
    }

    struct machine *machine = LAP_POOL_NEW(&self->pool, struct machine, 1);
    if (!machine || !LAP_VEC_PUSH(&self->machines, machine))
        return NULL;
    machine->trace = trace;
    lap_decoder_init(&machine->decoder);
    return machine;
}

static struct class *class_of(struct follower *self, const struct lap_event *event)
{
    struct class *class = lap_map_get(&self->classes, (uintptr_t)event->class);

    if (class)
        return class;
    class = LAP_POOL_NEW(&self->pool, struct class, 1);
    if (!class || !(class->machine = machine_of(self, event->class->trace)) ||
        !lap_map_put(&self->classes, (uintptr_t)event->class, class))
        return NULL;
    class->base = *event->class;
    if (class->base.role != LAP_ROLE_PROGRAM)
        return class;
    class->base.role = LAP_ROLE_KERNEL;
    class->own =
        (struct mention){place_of(event, "perf_tid", false), place_of(event, "perf_pid", false)};
    class->flags = place_of(event, "common_flags", false);
    find_role(class, event, !class->own.tid);
    if (!class->own.tid)
        find_lttng_mentions(class, event);
    return class;
}

static void set_gap(struct machine *machine, struct cpu *cpu, bool in_gap)
{
    machine->gaps += (size_t)(in_gap - cpu->in_gap);
    cpu->in_gap = in_gap;
    if (in_gap)
        cpu->tid = LAP_UNKNOWN;
}

static int32_t find_own_tid(const struct class *class, const struct lap_event *event,
                            struct cpu *cpu)
{
    struct machine *machine = class->machine;
    int32_t tid = id_at(event, class->own.tid, event->tid);

    if (class->action != LAP_ACTION_SWITCH)
        return tid >= 0 || machine->skips_switches ? tid : cpu->tid;
    machine->skips_switches |= cpu->tid >= 0 && cpu->tid != tid;
    cpu->tid = id_at(event, class->tid, LAP_UNKNOWN);
    return tid;
}

static void learn_tgid(struct lap_tasks *tasks, struct lap_tracked *task, int32_t tgid)
{
    if (tgid > 0 && task->is.tid > 0 && task->is.tgid != tgid)
        lap_tasks_join(tasks, task, tgid);
}

static void learn(const struct class *class, const struct lap_event *event,
                  struct lap_event_tasks found)
{
    struct lap_tasks *tasks = &class->machine->decoder.model.tasks;
    int32_t listed_tid = id_at(event, class->listed.tid, 0);
    int32_t child_tgid = id_at(event, class->child_tgid, 0);
    struct lap_tracked *listed = listed_tid ? lap_tasks_get(tasks, listed_tid) : NULL;
    const struct lap_field *name = field_at(event, class->listed.comm, true);

    learn_tgid(tasks, found.own, id_at(event, class->own.tgid, event->pid));
    if (found.named && child_tgid) {
        bool is_thread = child_tgid != found.named->is.tid;

        learn_tgid(tasks, found.named, child_tgid);
        lap_tracked_set_parent(found.named, is_thread ? found.own->is.parent : found.own->is.tgid,
                               is_thread ? found.own->parent_ns : event->time_ns);
    }
    if (listed) {
        learn_tgid(tasks, listed, id_at(event, class->listed.tgid, 0));
        lap_tracked_set_parent(listed, id_at(event, class->listed.parent, LAP_UNKNOWN),
                               event->time_ns);
    }
    if (listed && name)
        lap_tracked_set_name(listed, name->text, name->count);
    /* LTTng has no event for the new name that exec gives. */
    if (class->action == LAP_ACTION_EXEC && !class->flags)
        lap_tracked_set_name(found.own, NULL, 0);
}

static struct lap_task_event task_event_of(const struct class *class, const struct lap_event *event,
                                           const struct lap_tracked *own)
{
    struct lap_task_event result = {
        class->action,
        field_at(event, class->tid, false),
        field_at(event, class->comm, true),
        field_at(event, class->own_comm, true),
        field_at(event, class->detail, class->action == LAP_ACTION_RENAME),
        field_at(event, class->cpu, false),
        {.asleep = 0xff, .blocked = 2, .idle = 1024, .dead = 0x30},
    };

    if (own && own->is.state == LAP_TASK_EXITED)
        result.bits.dead |= OLD_TASK_DEAD;
    if ((class->tid && !result.tid) || (class->detail && !result.detail))
        result.action = LAP_ACTION_NONE;
    return result;
}

/* The tracer's own context stays, before the tasks. */
static bool join_contexts(struct follower *self, struct lap_fields theirs, struct lap_fields ours)
{
    if (!LAP_VEC_RESERVE(&self->context, theirs.count + ours.count))
        return false;
    for (size_t i = 0; i < theirs.count + ours.count; i++)
        self->context.items[i] = i < theirs.count ? theirs.items[i] : ours.items[i - theirs.count];
    self->event.context = (struct lap_fields){self->context.items, theirs.count + ours.count};
    return true;
}

/* Fills self->event. False when out of memory. */
static bool follow(struct follower *self, const struct lap_event *event)
{
    const unsigned in_interrupt = 0x08 | 0x10 | 0x40; /* Of common_flags: hard, soft and NMI. */
    const struct class *class = class_of(self, event);
    struct lap_decoder *decoder = class ? &class->machine->decoder : NULL;
    struct lap_model_cpu *model_cpu = decoder ? lap_model_cpu(&decoder->model, event->cpu) : NULL;

    if (!model_cpu)
        return false;

    struct machine *machine = class->machine;
    while (machine->cpus.count <= (size_t)event->cpu)
        if (!LAP_VEC_PUSH(&machine->cpus, (struct cpu){LAP_UNKNOWN}))
            return false;

    /* A loss does not say when it ended, but it has by the next event of its CPU. */
    struct cpu *cpu = &machine->cpus.items[event->cpu];
    bool is_loss = event->class->kind == LAP_EVENT_LOSS;
    if (machine->gaps || is_loss)
        lap_tasks_lose(&decoder->model.tasks, event->time_ns - 1);
    set_gap(machine, cpu, is_loss);
    self->event = *event;
    if (is_loss)
        return true;

    int32_t tid = find_own_tid(class, event, cpu);
    struct lap_task_event task_event =
        task_event_of(class, event, tid > 0 ? lap_tasks_peek(&decoder->model.tasks, tid) : NULL);
    struct lap_event_tasks tasks =
        lap_model_apply(&decoder->model, &task_event, model_cpu, tid, event->time_ns);

    if (task_event.action != class->action)
        return true;
    learn(class, event, tasks);
    decoder->event.class = self->event.class = &class->base;
    decoder->event.extra.count = 0;
    lap_decoder_add_tasks(decoder, &task_event, tasks);
    self->event.tid = tid;
    self->event.pid = decoder->event.pid;
    self->event.comm = event->comm ? event->comm : decoder->event.comm;
    self->event.task = decoder->event.task;
    self->event.other = decoder->event.other;
    self->event.in_interrupt = id_at(event, class->flags, 0) & in_interrupt;
    self->event.extra = event->extra.count ? event->extra : decoder->event.extra;
    return join_contexts(self, event->context, decoder->event.context);
}

static int next(struct lap_source *source, const struct lap_event **out, struct lap_error *err)
{
    struct follower *self = LAP_CONTAINER(source, struct follower, source);
    int status = self->inner->next(self->inner, out, err);

    source->bytes_read = self->inner->bytes_read;
    if (status <= 0 || !(*out)->class->trace || !(*out)->class->trace->is_kernel_ctf ||
        (*out)->cpu < 0 || (*out)->cpu >= LAP_MAX_CPUS || (*out)->time_ns < 0)
        return status;
    if (!follow(self, *out))
        return lap_fail_memory(err);
    *out = &self->event;
    return 1;
}

static void close_follower(struct lap_source *source)
{
    struct follower *self = LAP_CONTAINER(source, struct follower, source);

    LAP_VEC_FOR (machine, &self->machines) {
        lap_decoder_free(&(*machine)->decoder);
        LAP_VEC_FREE(&(*machine)->cpus);
    }
    lap_source_close(self->inner);
    lap_map_free(&self->classes);
    LAP_VEC_FREE(&self->machines);
    LAP_VEC_FREE(&self->context);
    lap_pool_free(&self->pool);
    free(self);
}

int lap_kernel_follow_ctf(struct lap_source **source, struct lap_error *err)
{
    struct follower *self = malloc(sizeof *self);

    if (!self)
        return lap_fail_memory(err);
    *self =
        (struct follower){{next, close_follower, .bytes_total = (*source)->bytes_total}, *source};
    *source = &self->source;
    return 0;
}
