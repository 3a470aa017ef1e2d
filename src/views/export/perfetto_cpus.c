/*
 * The scheduler's events as the ftrace messages that Perfetto draws CPUs from.
 *
 * Its importer ends a CPU's slice only at a switch away from the very task that the last one went
 * to. A trace of one process tree lacks the switches between other tasks, a loss takes any, and in
 * exec a tid changes without one. So we add switches through the idle task, which is drawn blank.
 */
#include "views/export/perfetto.h"

struct cpu {
    struct lap_task running; /* By the last switch that we wrote; a tid of -1 before the first. */
    int64_t seen_ns;         /* When that task was last known to be here. */
};

/* A scheduler event, or without one the mark that some of that CPU's were lost. */
static void put_bundle(struct perfetto *trace, int32_t cpu, int64_t time,
                       const struct lap_event *event)
{
    struct lap_out *out = &trace->packet;
    size_t start = lap_perfetto_begin(trace, PACKET_FTRACE_EVENTS, 0);

    lap_protobuf_uint(out, BUNDLE_CPU, (uint64_t)cpu);
    if (event) {
        size_t inner = lap_protobuf_begin(out, BUNDLE_EVENT);

        lap_protobuf_uint(out, FTRACE_TIMESTAMP, (uint64_t)time);
        lap_protobuf_uint(out, FTRACE_PID, (uint64_t)LAP_MAX(event->tid, 0));
        lap_perfetto_scheduling(out, event);
        lap_protobuf_end(out, inner);
    } else {
        lap_protobuf_uint(out, BUNDLE_LOST_EVENTS, true);
    }
    lap_perfetto_end(trace, start);
}

enum state {
    RUNNABLE = 0,
    SLEEPING = 1,
    DEAD = 0x10,
};

static void add_switch(struct perfetto *trace, int32_t number, int64_t time, int32_t from,
                       enum state state, int32_t to)
{
    static const struct lap_field_class classes[] = {
        {"prev_pid", LAP_TYPE_INT}, {"prev_state", LAP_TYPE_INT}, {"next_pid", LAP_TYPE_INT}};
    struct lap_event_class class = {.role = LAP_ROLE_SWITCH};
    struct lap_field fields[] = {
        {&classes[0], .sint = from}, {&classes[1], .sint = state}, {&classes[2], .sint = to}};

    put_bundle(trace, number, time,
               &(struct lap_event){&class, .tid = from, .cpu = number,
                                   .fields = {fields, LAP_COUNT(fields)}});
}

/* Gives the CPU to the event's task, if our last switch did not. */
static void hand_over(struct perfetto *trace, struct cpu *cpu, const struct lap_event *event)
{
    int32_t from = cpu->running.tid, to = event->tid;
    bool is_switch = event->class->role == LAP_ROLE_SWITCH;

    /* In exec, a thread has taken its leader's tid. */
    if (to > 0 && cpu->running.tgid == to && !(is_switch && trace->lacks_switches)) {
        add_switch(trace, event->cpu, trace->now, from, DEAD, to);
    } else if (is_switch) {
        trace->lacks_switches = true;
        if (from)
            add_switch(trace, event->cpu, cpu->seen_ns, from, SLEEPING, 0);
        if (to)
            add_switch(trace, event->cpu, trace->now, 0, RUNNABLE, to);
    } else {
        return;
    }
    cpu->running = *event->task;
}

bool lap_perfetto_follow_cpu(struct perfetto *trace, const struct lap_event *event)
{
    struct cpu *cpu = lap_map_get(&trace->cpus, (uint32_t)event->cpu);

    if (!cpu) {
        cpu = LAP_POOL_NEW(&trace->pool, struct cpu, 1);
        if (!cpu || !lap_map_put(&trace->cpus, (uint32_t)event->cpu, cpu))
            return false;
        cpu->running.tid = LAP_UNKNOWN;
    }
    if (event->class->kind == LAP_EVENT_LOSS) {
        put_bundle(trace, event->cpu, trace->now, NULL);
        cpu->running.tgid = LAP_UNKNOWN;
    }
    if (event->task && event->tid >= 0 && cpu->running.tid >= 0 && cpu->running.tid != event->tid)
        hand_over(trace, cpu, event);
    if (lap_perfetto_is_scheduling(event))
        put_bundle(trace, event->cpu, trace->now, event);
    if (event->class->role == LAP_ROLE_SWITCH && event->other)
        cpu->running = *event->other;
    if (event->class->role == LAP_ROLE_SWITCH || event->tid == cpu->running.tid)
        cpu->seen_ns = trace->now;
    return true;
}

void lap_perfetto_end_cpus(struct perfetto *trace)
{
    LAP_MAP_FOR (slot, &trace->cpus) {
        const struct cpu *cpu = slot->value;
        bool would_see = !trace->lacks_switches || cpu->running.tgid > 0;

        if (cpu->running.tid > 0)
            add_switch(trace, (int32_t)slot->key, would_see ? trace->now : cpu->seen_ns,
                       cpu->running.tid, would_see ? RUNNABLE : SLEEPING, 0);
    }
}
