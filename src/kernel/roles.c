/* What kernel events mean: to the task model, which reads some of their fields, and to analyses. */
#include "kernel/roles.h"

#include "base/macros.h"
#include "kernel/format.h"

static const struct lap_kernel_role roles[] = {
    {"sched:sched_switch", LAP_ACTION_SWITCH, "next_pid", "next_comm", "prev_comm", "prev_state",
     .role = LAP_ROLE_SWITCH},
    {"sched:sched_waking", LAP_ACTION_WAKE, "pid", "comm", .cpu = "target_cpu", LAP_ROLE_WAKING},
    {"sched:sched_wakeup", LAP_ACTION_WAKE, "pid", "comm", .cpu = "target_cpu", LAP_ROLE_WAKEUP},
    {"sched:sched_wakeup_new", LAP_ACTION_WAKE, "pid", "comm", .cpu = "target_cpu",
     LAP_ROLE_WAKEUP_NEW},
    {"sched:sched_migrate_task", LAP_ACTION_MIGRATE, "pid", "comm", NULL, "orig_cpu", "dest_cpu",
     LAP_ROLE_MIGRATION},
    {"task:task_newtask", LAP_ACTION_CREATE, "pid", "comm", .detail = "clone_flags"},
    {"sched:sched_process_fork", LAP_ACTION_FORK, "child_pid", "child_comm", "parent_comm"},
    {"task:task_rename", LAP_ACTION_RENAME, "pid", "newcomm", .detail = "oldcomm"},
    {"sched:sched_process_exec", LAP_ACTION_EXEC, "old_pid", .role = LAP_ROLE_EXEC},
    {"sched:sched_process_exit", LAP_ACTION_EXIT, .own_comm = "comm"},
    {"sched:sched_pi_setprio", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_process_hang", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_stat_blocked", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_stat_iowait", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_stat_runtime", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_stat_sleep", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_stat_wait", LAP_ACTION_MENTION, "pid", "comm"},
    {"signal:signal_generate", LAP_ACTION_MENTION, "pid", "comm"},
    {"perf:switch_out", LAP_ACTION_SWITCH_OUT, .detail = "preempted", .role = LAP_ROLE_OWN_SWITCH},
    {"perf:switch_in", LAP_ACTION_SWITCH_IN, .role = LAP_ROLE_OWN_SWITCH},
};

/* For each action, the parts of the task on the CPU and of the one that is named. */
static const enum lap_task_role task_roles[LAP_ACTION_EXEC + 1][2] = {
    [LAP_ACTION_SWITCH] = {LAP_TASK_PREV, LAP_TASK_NEXT},
    [LAP_ACTION_SWITCH_OUT] = {LAP_TASK_PREV},
    [LAP_ACTION_SWITCH_IN] = {LAP_TASK_NEXT},
    [LAP_ACTION_WAKE] = {LAP_TASK_SELF, LAP_TASK_WAKEE},
    [LAP_ACTION_MIGRATE] = {LAP_TASK_SELF, LAP_TASK_TARGET},
    [LAP_ACTION_MENTION] = {LAP_TASK_SELF, LAP_TASK_TARGET},
    [LAP_ACTION_CREATE] = {LAP_TASK_SELF, LAP_TASK_CHILD},
    [LAP_ACTION_FORK] = {LAP_TASK_SELF, LAP_TASK_CHILD},
    [LAP_ACTION_RENAME] = {LAP_TASK_SELF, LAP_TASK_TARGET},
};

const struct lap_kernel_role *lap_kernel_role_named(const char *name)
{
    for (size_t i = 0; i < LAP_COUNT(roles); i++)
        if (strcmp(roles[i].event, name) == 0)
            return &roles[i];
    return NULL;
}

void lap_kernel_role_assign(const struct lap_kernel_role *role, uint16_t cpu_field,
                            struct lap_event_class *class)
{
    class->role = role->role ? role->role : LAP_ROLE_KERNEL;
    class->task_role = task_roles[role->action][0];
    class->other_role = task_roles[role->action][1];
    class->cpu_field = cpu_field;
}

static const struct lap_field *find(const struct lap_format *format, const char *name,
                                    enum lap_meaning meaning)
{
    const struct lap_format_field *field = name ? lap_format_find(format, lap_text_of(name)) : NULL;

    return field && field->meaning == meaning ? field->value : NULL;
}

static struct lap_state_bits state_bits(const struct lap_field_class *class)
{
    struct lap_state_bits bits = {0};

    for (size_t i = 0; i < class->label_count; i++) {
        char letter = class->labels[i].name[0];
        uint64_t bit = class->labels[i].low;

        bits.asleep |= letter != 'R' ? bit : 0;
        bits.blocked |= letter == 'D' ? bit : 0;
        bits.idle |= letter == 'N' ? bit : 0;
        bits.dead |= letter == 'X' || letter == 'Z' || letter == 'x' ? bit : 0;
    }
    return bits.asleep ? bits : (struct lap_state_bits){.asleep = 0xff, .blocked = 2, .dead = 0x30};
}

static void fill(struct lap_format *format, const struct lap_kernel_role *role)
{
    bool renames = role->action == LAP_ACTION_RENAME;
    struct lap_task_event event = {
        .action = role->action,
        .tid = find(format, role->tid, LAP_MEANS_NUMBER),
        .comm = find(format, role->comm, LAP_MEANS_TEXT),
        .own_comm = find(format, role->own_comm, LAP_MEANS_TEXT),
        .detail = find(format, role->detail, renames ? LAP_MEANS_TEXT : LAP_MEANS_NUMBER),
        .cpu = find(format, role->cpu, LAP_MEANS_NUMBER),
    };

    /* Some kernels leave the pid out of task_rename. */
    if ((role->tid && !event.tid && !renames) || (role->comm && !event.comm) ||
        (role->detail && !event.detail))
        return;
    if (role->action == LAP_ACTION_SWITCH && event.detail)
        event.bits = state_bits(event.detail->class);
    format->task_event = event;
    lap_kernel_role_assign(role, event.cpu ? (uint16_t)(event.cpu - format->values + 1) : 0,
                           &format->class);
}

/* The function_graph tracer's two events. */
static void describe_call(struct lap_format *format, enum lap_event_kind kind)
{
    const struct lap_format_field *function = lap_format_find(format, lap_text_of("func"));
    struct lap_event_class *class = &format->class;

    if (!function || function->meaning > LAP_MEANS_SYMBOL)
        return;
    class->kind = kind;
    class->role = LAP_ROLE_CALL;
    class->span = "function_graph";
    class->id_field = class->function_field = (uint16_t)(function - format->fields + 1);
    class->function_name = &function->other;
}

static void describe_interrupt(struct lap_format *format)
{
    struct lap_event_class *class = &format->class;
    const struct lap_format_field *name = lap_format_find(format, lap_text_of("name"));

    if (lap_globs_select(lap_text_of(LAP_INTERRUPT_EXITS), class->name))
        class->role = LAP_ROLE_INTERRUPT_END;
    if (!lap_globs_select(lap_text_of(LAP_INTERRUPT_ENTRIES), class->name))
        return;
    class->role = LAP_ROLE_INTERRUPT;
    if (strcmp(class->name, "irq:softirq_entry") == 0) {
        class->span = "softirq";
        name = lap_format_find(format, lap_text_of("vec"));
    } else if (strcmp(class->name, "irq_vectors:local_timer_entry") == 0) {
        class->span = "timer";
    } else {
        class->span = name ? "irq" : "IPI";
    }
    class->name_field = name ? (uint16_t)(name - format->fields + 1) : 0;
}

void lap_format_find_roles(struct lap_format *format)
{
    const char *name = format->class.name;
    const struct lap_kernel_role *role = lap_kernel_role_named(name);

    format->class.role = LAP_ROLE_KERNEL;
    if (role)
        fill(format, role);
    else
        describe_interrupt(format);
    if (strcmp(name, "ftrace:funcgraph_entry") == 0 ||
        strcmp(name, "ftrace:fgraph_retaddr_entry") == 0)
        describe_call(format, LAP_EVENT_BEGIN);
    else if (strcmp(name, "ftrace:funcgraph_exit") == 0)
        describe_call(format, LAP_EVENT_END);
}
