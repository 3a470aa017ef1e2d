/* The collector's rules, on the simulated machine. No thread runs: the tests write the trace. */
#include <stdio.h>

#ifdef NO_SIMULATION
int main(void)
{
    puts("the simulated PMU needs x86-64 and the hw feature");
    return 77;
}
#else

#include "base/macros.h"
#include "capture/perf/snapshot.h"
#include "capture/simulated.h"

#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <time.h>

#include <cmocka.h>

#define PID 100
#define ONLINE "sys/devices/system/cpu/online"
#define INTEL_PT "sys/bus/event_source/devices/intel_pt/"
#define CS_ETM "sys/bus/event_source/devices/cs_etm/"

#define IDS(...) (&(lap_id_list){(int32_t[]){__VA_ARGS__}, LAP_COUNT(((int32_t[]){__VA_ARGS__}))})
#define REQUEST(...) (&(struct lap_collector_request){__VA_ARGS__})
#define PER_CPU REQUEST(.buffer_size = 4096, .limit = UINT64_MAX, .per_cpu = true)

static char folder[] = "/tmp/lastlap-machine-XXXXXX";
static struct lap_collector *collector;
static struct lap_hw_recording recording;
static struct lap_error err;

static void set_file(const char *name, const char *text)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    for (char *slash = path + sizeof(folder); (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }

    FILE *file = fopen(path, "w");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind;
    return place->level ? remove(path) : 0;
}

static void open_collector(void)
{
    lap_collector_close(LAP_TAKE(collector));
    assert_int_equal(lap_collector_open(&collector, &err), 0);
    collector->pid = PID;
}

static size_t open_events(void)
{
    size_t count = 0;

    for (size_t i = 0; i < LAP_COUNT(simulated_machine()->events); i++)
        count += simulated_machine()->events[i].open;
    return count;
}

static int set_up(void **state)
{
    (void)state;
    set_file(ONLINE, "0,2-3,300\n");
    open_collector();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    lap_collector_close(LAP_TAKE(collector));
    lap_hw_recording_free(&recording);
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return open_events() || simulated_machine()->mappings ? -1 : 0;
}

static struct simulated_event *event_of(int32_t tid, int32_t cpu)
{
    struct lap_collector_buffer *buffer = lap_collector_find(collector, tid, cpu);
    struct simulated_event *event = simulated_machine()->events;

    assert_non_null(buffer);
    while (!event->open || event->fd != buffer->trace.fd)
        event++;
    return event;
}

static int start_process(const struct lap_collector_request *request, const lap_id_list *threads)
{
    return lap_collector_start_process(collector, request, threads, &err);
}

static int start_threads(const struct lap_collector_request *request, const lap_id_list *threads)
{
    return lap_collector_start_threads(collector, request, threads, &err);
}

static void take_snapshot(const lap_id_list *threads)
{
    lap_hw_recording_free(&recording);
    lap_collector_pause(collector, false);
    assert_int_equal(lap_collector_snapshot(collector, threads, &recording, &err), 0);
    lap_collector_resume(collector);
}

#define assert_says(text) assert_non_null(strstr(err.message, text))

static void the_configuration_comes_from_sysfs(void **state)
{
    (void)state;
    set_file(INTEL_PT "type", "42\n");
    set_file(INTEL_PT "format/tsc", "config1:3\n");
    set_file(INTEL_PT "format/psb_period", "config:40,50-52\n");
    open_collector();
    assert_int_equal(start_threads(REQUEST(8192, {true, true, false, true, 5}), IDS(1)), 0);

    const struct simulated_event *event = event_of(1, -1);

    assert_int_equal(event->attr.type, 42);
    assert_int_equal(event->attr.config, 1 | 1 << 9 | 1 << 13 | 9 << 14 | 1ULL << 40 | 1ULL << 51);
    assert_int_equal(event->attr.config1, 1 << 3);
    assert_int_equal(event->aux_size, 8192);
    assert_true(event->enabled);
}

static void what_the_cpu_cannot_do_is_refused(void **state)
{
    static const uint64_t sizes[] = {0, 2048, 4097, 12288, UINT64_MAX};

    (void)state;
    for (size_t i = 0; i < LAP_COUNT(sizes); i++) {
        assert_int_equal(start_threads(REQUEST(sizes[i]), IDS(1)), LAP_BAD_ARGUMENT);
        assert_says("power of two");
    }
    for (uint64_t period = 6; period < 1000; period += 58) {
        assert_int_equal(
            start_threads(REQUEST(4096, {.has_psb_period = true, .psb_period = period}), IDS(1)),
            LAP_BAD_ARGUMENT);
        assert_says("0, 1, 2, 3, 4, 5");
    }
    set_file("unstable-tsc", "");
    assert_int_equal(start_process(PER_CPU, IDS(1)), LAP_UNSUPPORTED);
    assert_says("TSC");
    set_file("unprivileged", "");
    assert_int_equal(start_process(PER_CPU, IDS(1)), LAP_SYSTEM);
    assert_says("perf_event_paranoid <= 0");
    assert_int_equal(open_events(), 0);
    assert_int_equal(start_threads(REQUEST(4096), IDS(1)), 0);
}

static void the_limit_may_be_met_and_leaves_out_single_threads(void **state)
{
    (void)state;
    assert_int_equal(start_threads(REQUEST(1 << 20), IDS(1)), 0);
    assert_int_equal(start_process(REQUEST(4096, .limit = 8191), IDS(1, 2, 3)), LAP_OVER_LIMIT);
    assert_int_equal(open_events(), 1);
    assert_int_equal(start_process(REQUEST(4096, .limit = 8192), IDS(1, 2, 3)), 0);
    assert_int_equal(event_of(1, -1)->aux_size, 1 << 20);

    assert_int_equal(lap_collector_thread_began(collector, 4, &err), LAP_OVER_LIMIT);
    assert_says("thread 4");
    assert_int_equal(start_threads(REQUEST(4096), IDS(4)), 0);
    lap_collector_thread_ended(collector, 1);
    assert_int_equal(lap_collector_thread_began(collector, 5, &err), LAP_OVER_LIMIT);
    lap_collector_thread_ended(collector, 2);
    assert_int_equal(lap_collector_thread_began(collector, 5, &err), 0);
    assert_int_equal(lap_collector_stop_threads(collector, IDS(3), &err), 0);
    assert_int_equal(lap_collector_thread_began(collector, 6, &err), 0);
    assert_int_equal(open_events(), 3);
}

static void sums_of_huge_buffers_do_not_wrap(void **state)
{
    (void)state;
    /* Four times 2^62 is 0 in 64 bits, and 2^63 is negative if it has a sign. */
    for (int power = 62; power < 64; power++)
        assert_int_equal(
            start_process(REQUEST(1ULL << power, .limit = UINT64_MAX, .per_cpu = true), IDS(1)),
            LAP_OVER_LIMIT);
    assert_int_equal(start_process(REQUEST(1ULL << 63, .limit = 1 << 20), IDS(1)), LAP_OVER_LIMIT);
    assert_int_equal(start_process(REQUEST(4096, .limit = 0), IDS(1)), LAP_OVER_LIMIT);
    assert_int_equal(start_process(REQUEST(4096, .limit = 1ULL << 63), IDS(1)), 0);
}

static void nothing_is_traced_twice_and_the_modes_exclude_each_other(void **state)
{
    (void)state;
    assert_int_equal(start_threads(REQUEST(4096), IDS(1)), 0);
    assert_int_equal(start_threads(REQUEST(4096), IDS(2, 1)), LAP_BAD_ARGUMENT);
    assert_int_equal(start_threads(REQUEST(4096), IDS(2, 2)), LAP_BAD_ARGUMENT);
    assert_int_equal(lap_collector_stop_threads(collector, IDS(1, 2), &err), LAP_BAD_ARGUMENT);
    assert_int_equal(start_process(PER_CPU, IDS(1, 2)), LAP_BAD_ARGUMENT);
    assert_int_equal(lap_collector_thread_began(collector, 3, &err), 0);
    assert_int_equal(open_events(), 1);

    assert_int_equal(start_process(REQUEST(4096, .limit = UINT64_MAX), IDS(1, 2)), 0);
    assert_int_equal(start_process(REQUEST(4096, .limit = UINT64_MAX), IDS(1)), LAP_BAD_ARGUMENT);
    assert_int_equal(start_threads(REQUEST(4096), IDS(2)), LAP_BAD_ARGUMENT);
    lap_collector_stop(collector);
    assert_int_equal(open_events(), 0);

    assert_int_equal(start_process(PER_CPU, IDS(1, 2)), 0);
    assert_int_equal(start_process(PER_CPU, IDS(1, 2)), LAP_BAD_ARGUMENT);
    assert_int_equal(start_threads(REQUEST(4096), IDS(1)), LAP_BAD_ARGUMENT);
    assert_int_equal(lap_collector_stop_threads(collector, IDS(1), &err), LAP_BAD_ARGUMENT);
    assert_int_equal(lap_collector_thread_began(collector, 3, &err), 0);
    assert_int_equal(open_events(), 8);
}

static void a_start_that_fails_at_any_call_leaves_nothing_open(void **state)
{
    struct simulated_machine *machine = simulated_machine();

    (void)state;
    for (int mode = 0; mode < 3; mode++) {
        const struct lap_collector_request request = {4096, .limit = 16384, .per_cpu = mode == 2};
        int call = 1;

        for (;; call++) {
            machine->calls_to_fail = call;
            if ((mode ? start_process : start_threads)(&request, IDS(1, 2, 3)) == 0)
                break;
            assert_int_equal(open_events(), 0);
            assert_int_equal(machine->mappings, 0);
            assert_int_equal(collector->used, 0);
        }
        assert_int_equal(call, 1 + (mode == 2 ? 4 * 5 : 3 * 3));
        machine->calls_to_fail = 0;
        lap_collector_stop(collector);
    }
}

static void every_online_cpu_is_traced_with_timestamps(void **state)
{
    static const int32_t cpus[] = {0, 2, 3, 300};

    (void)state;
    assert_int_equal(start_process(REQUEST(4096, .limit = 16383, .per_cpu = true), IDS(1)),
                     LAP_OVER_LIMIT);
    assert_int_equal(start_process(REQUEST(4096, .limit = 16384, .per_cpu = true), IDS(1)), 0);
    assert_int_equal(collector->buffers.count, LAP_COUNT(cpus));
    for (size_t i = 0; i < LAP_COUNT(cpus); i++)
        assert_true(event_of(-1, cpus[i])->attr.config & LAP_PT_TSC);

    lap_collector_pause(collector, true);
    for (size_t i = 0; i < LAP_COUNT(simulated_machine()->events); i++)
        assert_false(simulated_machine()->events[i].open && simulated_machine()->events[i].enabled);
}

static bool is_filtered(bool all_cgroups)
{
    lap_collector_stop(collector);
    assert_int_equal(
        start_process(REQUEST(4096, .limit = 1 << 20, .per_cpu = true, .all_cgroups = all_cgroups),
                      IDS(1)),
        0);
    assert_int_equal(event_of(-1, 300)->filtered, collector->cgroup_filtered);
    return collector->cgroup_filtered;
}

static void cpus_are_filtered_by_cgroup_where_that_can_be_done(void **state)
{
    (void)state;
    set_file("proc/100/cgroup", "4:memory:/other\n0::/app.slice/a:b\n");
    assert_false(is_filtered(false));
    set_file("sys/fs/cgroup/app.slice/a:b/cgroup.controllers", "");
    assert_true(is_filtered(false));
    assert_false(is_filtered(true));

    set_file("proc/100/cgroup", "5:perf_event:/old\n0::/app.slice/a:b\n");
    assert_false(is_filtered(false));
    set_file("sys/fs/cgroup/perf_event/old/notify_on_release", "0\n");
    assert_true(is_filtered(false));

    set_file("no-cgroup-perf", "");
    assert_false(is_filtered(false));
}

static uint8_t byte_at(uint64_t position)
{
    return (uint8_t)(1 + position % 251);
}

static void write_trace(struct simulated_event *event, size_t size)
{
    while (size--)
        simulated_write_trace(event, &(uint8_t){byte_at(event->written)}, 1);
}

static void check_trace(const struct simulated_event *event)
{
    const struct lap_hw_buffer *buffer = recording.buffers.items;

    assert_int_equal(recording.buffers.count, 1);
    assert_int_equal(buffer->size, LAP_MIN(event->written, event->aux_size));
    for (size_t i = 0; i < buffer->size; i++)
        assert_int_equal(buffer->data[i], byte_at(event->written - buffer->size + i));
}

static void a_wrapped_buffer_is_read_oldest_byte_first(void **state)
{
    static const size_t steps[] = {0, 1, 4094, 1, 1, 4095, 100, 3 * 4096, 5000};

    (void)state;
    assert_int_equal(start_threads(REQUEST(4096), IDS(1, 2)), 0);
    for (size_t i = 0; i < LAP_COUNT(steps); i++) {
        write_trace(event_of(2, -1), steps[i]);
        take_snapshot(IDS(2));
        check_trace(event_of(2, -1));
    }
}

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void switches_and_timestamps_move_to_the_monotonic_clock(void **state)
{
    const uint64_t slack = SIMULATED_CLOCK_LEAD_NS / 10;
    uint64_t start = now_ns(), time = 0;

    (void)state;
    assert_int_equal(start_process(PER_CPU, IDS(1)), 0);
    for (int tid = 1; tid <= 5000; tid++)
        simulated_enter(event_of(-1, 3), PID, tid);
    take_snapshot(IDS(1));

    assert_true(recording.clock.monotonic);
    assert_in_range(lap_hw_clock_ns(&recording.clock, simulated_counter()), start - slack,
                    now_ns() + slack);
    assert_int_equal(recording.pt.model, 85);
    assert_int_equal(recording.pt.tsc_ctc_numerator, 168);

    /* The ring has lapped, which is marked as a loss before the oldest record. */
    const struct lap_hw_switch *lost = &recording.switches.items[--recording.switches.count];

    assert_int_equal(lost->kind, LAP_SWITCH_LOST);
    assert_int_equal(lost[-1].tid, 5000);
    assert_true(lost->time < recording.switches.items[0].time);
    LAP_VEC_FOR (change, &recording.switches) {
        assert_int_equal(change->cpu, 3);
        assert_in_range(change->time, LAP_MAX(time + 1, start - slack), now_ns() + slack);
        time = change->time;
    }
}

static void become_coresight(void)
{
    set_file(CS_ETM "type", "9\n");
    set_file(CS_ETM "format/timestamp", "config:28\n");
    set_file(CS_ETM "format/contextid", "config:15\n");
    set_file(CS_ETM "format/contextid1", "config:14\n");
    set_file(CS_ETM "format/contextid2", "config:15\n");
    set_file(CS_ETM "cpu0/trcidr/trcidr0", "0x28000ea1\n");
    set_file(CS_ETM "cpu0/nr_cntr", "0x2\n");
    set_file(CS_ETM "cpu2/nr_cntr", "0x2\n");
    set_file(CS_ETM "cpu0/trcidr/trcidr1", "0x4100f403\n");
    set_file(CS_ETM "cpu2/trcidr/trcidr0", "0x2801cea1\n");
    set_file(CS_ETM "cpu2/mgmt/trcdevarch", "0x47705a13\n");
    open_collector();
}

static void coresight_keeps_its_units_and_the_stretches_that_are_left(void **state)
{
    const uint64_t trace_id = 1ULL << 56 | 0xabcd << 8 | 7;

    (void)state;
    become_coresight();
    assert_int_equal(start_threads(REQUEST(4096), IDS(1)), LAP_UNSUPPORTED);
    assert_says("share a trace sink");
    assert_int_equal(start_process(REQUEST(4096, .limit = 16384, .per_cpu = true), IDS(1)), 0);

    struct simulated_event *event = event_of(-1, 0);

    assert_int_equal(event->attr.config, 1 << 28 | 1 << 15);
    simulated_write_record(event, PERF_RECORD_AUX_OUTPUT_HW_ID, 0, &trace_id, 8, PID, 1, 2);
    for (int i = 0; i < 3000; i++) {
        write_trace(event, 480);
        simulated_publish(event);
        simulated_write_record(event, PERF_RECORD_AUX, 0,
                               (uint64_t[]){event->written, 480, PERF_AUX_FLAG_OVERWRITE}, 24, PID,
                               1, 2);
        if (i % 100 == 0)
            assert_int_equal(lap_collector_drain(collector, &err), 0);
    }
    assert_true(collector->buffers.items[0].log.stretches.capacity < 512);
    take_snapshot(IDS(1));
    assert_int_equal(recording.buffers.items[--recording.buffers.count].size, 0);
    check_trace(event);

    uint64_t position = recording.buffers.items[0].offset;

    assert_int_equal(position, event->written - 8192);
    LAP_VEC_FOR (stretch, &recording.aux) {
        assert_int_equal(stretch->offset - stretch->size, position);
        position = stretch->offset;
    }
    assert_int_equal(position, event->written);

    const struct lap_etm_unit *units = recording.etm_units.items;

    assert_int_equal(recording.kind, LAP_HW_CORESIGHT);
    assert_int_equal(recording.etm_units.count, 2);
    assert_true(!units[0].ete && units[0].traceidr == 0x10 && units[0].idr1 == 0x4100f403);
    assert_true(units[1].ete && units[1].traceidr == 7 && units[1].sink == 0xabcd);
    assert_int_equal(units[1].configr, 1 << 7 | 1 << 11 | 1 << 15);
}

static void coresight_records_that_found_no_room_are_a_loss(void **state)
{
    (void)state;
    become_coresight();
    assert_int_equal(start_process(REQUEST(1 << 20, .limit = 1 << 30, .per_cpu = true), IDS(1)), 0);

    struct simulated_event *event = event_of(-1, 0);

    for (int i = 0; i < 1000; i++) {
        write_trace(event, 16);
        simulated_write_record(event, PERF_RECORD_AUX, 0,
                               (uint64_t[]){event->written, 16, PERF_AUX_FLAG_OVERWRITE}, 24, PID,
                               1, 0);
    }
    take_snapshot(IDS(1));

    const struct lap_hw_aux *last = &recording.aux.items[recording.aux.count - 1];

    assert_true(last->size == 0 && last->flags & LAP_AUX_TRUNCATED && last[-1].size == 16);
}

static void a_machine_without_a_trace_unit_says_why(void **state)
{
    static const char *const cases[][2] = {
        {"vendor_id : AuthenticAMD\n", "not Intel's"},
        {"vendor_id : GenuineIntel\nflags : fpu hypervisor\n", "virtual machine"},
        {"vendor_id : GenuineIntel\nflags : fpu intel_pt\n", "driver"},
        {"CPU implementer : 0x41\n", "coresight-etm4x"},
    };

    (void)state;
    set_file("no-trace-unit", "");
    set_file("proc/sys/kernel/perf_event_paranoid", "2\n");
    set_file("sys/bus/event_source/devices/software/type", "1\n");
    lap_collector_close(LAP_TAKE(collector));
    for (size_t i = 0; i < LAP_COUNT(cases); i++) {
        set_file("proc/cpuinfo", cases[i][0]);
        assert_int_equal(lap_collector_open(&collector, &err), LAP_UNSUPPORTED);
        assert_says(cases[i][1]);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_configuration_comes_from_sysfs),
        TEST(what_the_cpu_cannot_do_is_refused),
        TEST(the_limit_may_be_met_and_leaves_out_single_threads),
        TEST(sums_of_huge_buffers_do_not_wrap),
        TEST(nothing_is_traced_twice_and_the_modes_exclude_each_other),
        TEST(a_start_that_fails_at_any_call_leaves_nothing_open),
        TEST(every_online_cpu_is_traced_with_timestamps),
        TEST(cpus_are_filtered_by_cgroup_where_that_can_be_done),
        TEST(a_wrapped_buffer_is_read_oldest_byte_first),
        TEST(switches_and_timestamps_move_to_the_monotonic_clock),
        TEST(coresight_keeps_its_units_and_the_stretches_that_are_left),
        TEST(coresight_records_that_found_no_room_are_a_loss),
        TEST(a_machine_without_a_trace_unit_says_why),
    };

    if (!mkdtemp(folder) || setenv("SIMULATED_MACHINE", folder, 1) < 0)
        return 1;

    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    rmdir(folder);
    return failed;
}
#endif
