/* Which events the task model follows, and which of their fields it reads. */
#include "base/macros.h"
#include "kernel/format.h"

static const struct role {
    const char *event;
    enum lap_task_action action;
    const char *tid, *comm; /* Of the task that the event names. */
    const char *own_comm, *detail, *cpu;
} roles[] = {
    {"sched:sched_switch", LAP_ACTION_SWITCH, "next_pid", "next_comm", "prev_comm", "prev_state"},
    {"sched:sched_waking", LAP_ACTION_WAKE, "pid", "comm", .cpu = "target_cpu"},
    {"sched:sched_wakeup", LAP_ACTION_WAKE, "pid", "comm", .cpu = "target_cpu"},
    {"sched:sched_wakeup_new", LAP_ACTION_WAKE, "pid", "comm", .cpu = "target_cpu"},
    {"sched:sched_migrate_task", LAP_ACTION_MIGRATE, "pid", "comm", NULL, "orig_cpu", "dest_cpu"},
    {"task:task_newtask", LAP_ACTION_CREATE, "pid", "comm", .detail = "clone_flags"},
    {"sched:sched_process_fork", LAP_ACTION_FORK, "child_pid", "child_comm", "parent_comm"},
    {"task:task_rename", LAP_ACTION_RENAME, "pid", "newcomm", .detail = "oldcomm"},
    {"sched:sched_process_exec", LAP_ACTION_EXEC, "old_pid"},
    {"sched:sched_process_exit", LAP_ACTION_EXIT, .own_comm = "comm"},
    {"sched:sched_pi_setprio", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_process_hang", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_stat_blocked", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_stat_iowait", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_stat_runtime", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_stat_sleep", LAP_ACTION_MENTION, "pid", "comm"},
    {"sched:sched_stat_wait", LAP_ACTION_MENTION, "pid", "comm"},
    {"signal:signal_generate", LAP_ACTION_MENTION, "pid", "comm"},
    {"perf:switch_out", LAP_ACTION_SWITCH_OUT, .detail = "preempted"},
    {"perf:switch_in", LAP_ACTION_SWITCH_IN},
};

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

static void fill(struct lap_format *format, const struct role *role)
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
}

void lap_format_find_roles(struct lap_format *format)
{
    for (size_t i = 0; i < LAP_COUNT(roles); i++)
        if (strcmp(roles[i].event, format->class.name) == 0)
            fill(format, &roles[i]);
}
