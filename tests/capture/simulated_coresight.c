/*
 * CoreSight as Linux 6.12 drives it: coresight-etm-perf.c, with an ETR or with a TRBE for each CPU.
 *
 * No program is stepped. The caller schedules threads in and out, and has them call AArch64 code
 * that never really runs. The caller holds the machine's lock.
 */
#include "capture/simulated.h"

#include "base/macros.h"

#include <stdio.h>
#include <string.h>

#define PAGE 4096
#define FRAME 16
#define RAW_FORMAT 0x100

/* As the machine's format files say. */
#define TRACES_CONTEXT (1U << 14)
#define TRACES_TIME (1U << 28)

#define TAKEN 0xf7

static bool has_trbe(void)
{
    return simulated_has("sys/bus/event_source/devices/cs_etm/sinks/trbe0");
}

static uint8_t trace_id(int cpu)
{
    return (uint8_t)(1 + cpu);
}

static struct simulated_event *event_on(int cpu)
{
    int number = simulated_machine()->units[cpu].event;

    return number ? &simulated_machine()->events[number - 1] : NULL;
}

/* A frame has the source's ID and 14 bytes. The last byte holds the low bits of the even ones. */
static void put_in_sink(int cpu, const uint8_t *bytes, size_t size)
{
    struct simulated_sink *sink = &simulated_machine()->sink;

    for (size_t at = 0; at < size; at += FRAME - 2) {
        uint8_t *frame = sink->bytes + sink->written % sizeof sink->bytes;

        memset(frame, 0x70, FRAME); /* An Ignore packet. */
        frame[0] = (uint8_t)(trace_id(cpu) << 1 | 1);
        frame[FRAME - 1] = 0;
        memcpy(frame + 1, bytes + at, LAP_MIN(size - at, FRAME - 2));
        for (int place = 2; place < FRAME - 1; place += 2) {
            frame[FRAME - 1] |= (frame[place] & 1) << place / 2;
            frame[place] &= 0xfe;
        }
        sink->written += FRAME;
    }
}

struct packets {
    uint8_t bytes[64];
    size_t size;
};

static void put(struct packets *packets, uint64_t value, size_t size)
{
    memcpy(packets->bytes + packets->size, &value, size);
    packets->size += size;
}

static void put_address(struct packets *packets, uint8_t header, uint64_t address)
{
    put(packets, header, 1);
    put(packets, (address >> 2 & 0x7f) | (address >> 9 & 0x7f) << 8 | address >> 16 << 16, 8);
}

static void emit(int cpu, const struct packets *packets)
{
    if (has_trbe())
        simulated_write_trace(event_on(cpu), packets->bytes, packets->size);
    else
        put_in_sink(cpu, packets->bytes, packets->size);
}

/* A-Sync, Trace Info, Trace On, the address with its context, and the time. */
static void synchronise(int cpu, uint64_t address)
{
    const struct simulated_unit *unit = &simulated_machine()->units[cpu];
    uint64_t config = event_on(cpu)->attr.config, time = simulated_counter();
    struct packets packets = {.size = 11};

    put(&packets, 0x04000180, 4);
    put_address(&packets, 0x85, address);
    put(&packets, config & TRACES_CONTEXT ? 0xb0 : 0x30, 1);
    if (config & TRACES_CONTEXT)
        put(&packets, (uint64_t)unit->tid, 4);
    if (config & TRACES_TIME) {
        put(&packets, 2, 1);
        for (int shift = 0; shift < 56; shift += 7)
            put(&packets, (time >> shift & 0x7f) | 0x80, 1);
        put(&packets, time >> 56, 1);
    }
    emit(cpu, &packets);
}

struct simulated_event *simulated_coresight_event(int cpu, pid_t tid)
{
    struct simulated_machine *machine = simulated_machine();

    for (size_t i = 0; i < LAP_COUNT(machine->events); i++) {
        struct simulated_event *event = &machine->events[i];

        if (event->open && event->aux && event->enabled &&
            (event->cpu < 0 ? event->pid == tid : event->cpu == cpu))
            return event;
    }
    return NULL;
}

static void write_aux_record(struct simulated_event *event, int cpu, uint64_t size, uint64_t flags)
{
    const struct simulated_unit *unit = &simulated_machine()->units[cpu];
    uint64_t body[] = {event->written, size,
                       flags | PERF_AUX_FLAG_OVERWRITE | (has_trbe() ? RAW_FORMAT : 0)};

    if (size || flags)
        simulated_write_record(event, PERF_RECORD_AUX, 0, body, sizeof body, unit->pid, unit->tid,
                               cpu);
    simulated_publish(event);
}

static bool can_start(const struct simulated_event *event, int cpu)
{
    char counters[64];

    snprintf(counters, sizeof counters, "sys/bus/event_source/devices/cs_etm/cpu%d/nr_cntr", cpu);
    return !simulated_has("sink-busy") &&
           !(simulated_has("trbe-erratum") && event->written % PAGE) &&
           !(event->attr.config & TRACES_TIME && !simulated_has(counters));
}

void simulated_coresight_enter(int cpu, pid_t pid, pid_t tid)
{
    struct simulated_machine *machine = simulated_machine();
    struct simulated_event *event = simulated_coresight_event(cpu, tid);

    machine->units[cpu] = (struct simulated_unit){.pid = pid, .tid = tid};
    simulated_record_switch(cpu, pid, tid, 0);
    if (!event)
        return;
    if (!can_start(event, cpu)) {
        write_aux_record(event, cpu, 0, PERF_AUX_FLAG_TRUNCATED);
        event->enabled = false;
        simulated_wake(event);
        return;
    }
    machine->units[cpu].event = (int)(event - machine->events) + 1;
    machine->units[cpu].start = event->written;
    if (!has_trbe() && !machine->sink.users++)
        machine->sink.first_user = machine->units[cpu].event;
    if (!(event->announced >> cpu & 1)) {
        uint64_t id = 1ULL << 56 | (has_trbe() ? cpu + 1ULL : 0xe7ULL) << 8 | trace_id(cpu);

        event->announced |= 1ULL << cpu;
        simulated_write_record(event, PERF_RECORD_AUX_OUTPUT_HW_ID, 0, &id, 8, pid, tid, cpu);
    }
}

/* `caller` is "blr; b caller", and `function` is "ret". */
void simulated_coresight_call(int cpu, uint64_t caller, uint64_t function)
{
    struct simulated_unit *unit = &simulated_machine()->units[cpu];
    struct packets packets = {0};

    if (!unit->event)
        return;
    if (unit->calls++ % 50 == 0)
        synchronise(cpu, caller);
    put(&packets, TAKEN, 1);
    put_address(&packets, 0x9d, function);
    put(&packets, TAKEN, 1);
    put_address(&packets, 0x9d, caller + 4);
    put(&packets, TAKEN, 1);
    emit(cpu, &packets);
}

/*
 * The last to leave an ETR gets all that is in it. Events of single threads have buffers of their
 * own, though, and the ETR has only the first's: if another is the last, all is lost.
 */
static void empty_sink(struct simulated_event *event, int cpu)
{
    struct simulated_sink *sink = &simulated_machine()->sink;
    uint64_t size = LAP_MIN(sink->written, sizeof sink->bytes);

    if (--sink->users)
        return;
    if (sink->written > size)
        for (int i = 0; i < FRAME / 4; i++) /* A barrier says that it has overwritten itself. */
            memcpy(sink->bytes + sink->written % size + 4 * i, "\xff\xff\xff\x7f", 4);
    if (event->cpu >= 0 || sink->first_user == simulated_machine()->units[cpu].event)
        for (uint64_t at = sink->written - size; at < sink->written; at += FRAME)
            simulated_write_trace(event, sink->bytes + at % sizeof sink->bytes, FRAME);
    sink->written = 0;
}

static void stop_unit(int cpu)
{
    struct simulated_unit *unit = &simulated_machine()->units[cpu];
    struct simulated_event *event = event_on(cpu);

    if (!event)
        return;
    if (!has_trbe())
        empty_sink(event, cpu);
    write_aux_record(event, cpu, event->written - unit->start, 0);
    unit->event = 0;
}

void simulated_coresight_leave(int cpu)
{
    const struct simulated_unit *unit = &simulated_machine()->units[cpu];

    stop_unit(cpu);
    simulated_record_switch(cpu, unit->pid, unit->tid, PERF_RECORD_MISC_SWITCH_OUT);
}

void simulated_coresight_stop(const struct simulated_event *event)
{
    for (int cpu = 0; cpu < SIMULATED_UNITS; cpu++)
        if (event_on(cpu) == event)
            stop_unit(cpu);
}
