/* Rings and context-switch records, against the real kernel. */
#include "base/macros.h"
#include "capture/perf/machine.h"
#include "capture/perf/ring.h"
#include "hw/recording.h"
#include "os/threads.h"

#include <errno.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

static struct lap_perf_ring_request request_for_self(void)
{
    struct lap_perf_ring_request request = {lap_perf_ring_attributes(), gettid(), -1,
                                            .records = 4096};

    request.attr.use_clockid = 1;
    request.attr.clockid = CLOCK_MONOTONIC;
    return request;
}

/* A thread that is renamed causes one record, of a size that depends on the name. */
static void cause_records(int first, int count)
{
    char name[16];

    for (int number = first; number < first + count; number++) {
        snprintf(name, sizeof(name), "%0*d", number % 3 ? 5 : 12, number);
        prctl(PR_SET_NAME, name);
    }
}

/* Checks that the records count up to `last`, and returns how many there are. */
static int check_records(const struct lap_perf_ring *ring, int last)
{
    lap_perf_ring_bytes bytes = {0};
    struct lap_perf_ring_record record;
    int count = 0, previous = 0;

    assert_int_equal(lap_perf_ring_read_records(ring, &bytes, NULL), 0);

    struct lap_cursor records = lap_cursor_over(bytes.items, bytes.count);

    for (; lap_perf_ring_next(&records, &record); count++) {
        assert_int_equal(record.header.type, PERF_RECORD_COMM);
        assert_int_equal(record.tid, gettid());
        lap_cursor_skip(&record.body, 8);

        int number = (int)strtol(lap_cursor_string(&record.body), NULL, 10);

        assert_true(count == 0 || number == previous + 1);
        previous = number;
    }
    assert_int_equal(records.position, bytes.count);
    assert_true(count == 0 || previous == last);
    LAP_VEC_FREE(&bytes);
    return count;
}

static void a_drained_ring_gives_each_record_once_across_its_end(void **state)
{
    struct lap_perf_ring_request request = request_for_self();
    struct lap_perf_ring ring;

    (void)state;
    request.attr.comm = 1;
    assert_int_equal(lap_perf_ring_open(&request, &ring, NULL), 0);
    for (int first = 0; first < 5000; first += 50) {
        cause_records(first, 50);
        assert_int_equal(check_records(&ring, first + 49), 50);
        assert_int_equal(check_records(&ring, 0), 0);
    }
    lap_perf_ring_close(&ring);
}

static void an_overwritten_ring_gives_the_newest_records_oldest_first(void **state)
{
    struct lap_perf_ring_request request = request_for_self();
    struct lap_perf_ring ring;

    (void)state;
    request.attr.comm = request.attr.write_backward = 1;
    assert_int_equal(lap_perf_ring_open(&request, &ring, NULL), 0);
    assert_int_equal(check_records(&ring, 0), 0);
    cause_records(0, 10);
    assert_int_equal(check_records(&ring, 9), 10);
    assert_int_equal(check_records(&ring, 9), 10);
    assert_false(lap_perf_ring_has_overwritten(&ring));

    /* The head comes to lie at every place in the ring. Records take 48 or 56 bytes. */
    cause_records(10, 1990);
    for (int number = 2000; number < 2600; number++) {
        cause_records(number, 1);
        assert_in_range(check_records(&ring, number), ring.records_size / 56,
                        ring.records_size / 48);
    }
    assert_true(lap_perf_ring_has_overwritten(&ring));

    lap_perf_ring_enable(&ring, false);
    cause_records(9000, 10);
    assert_true(check_records(&ring, 2599) > 0);
    lap_perf_ring_close(&ring);
}

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Sleeps on one CPU, and checks that the records say so, as the hardware model reads them. */
static void check_switches(struct lap_perf_ring_request request, int cpu)
{
    struct lap_hw_recording recording = {0};
    lap_perf_ring_bytes bytes = {0};
    struct lap_perf_ring ring;
    uint64_t time = now_ns();
    int count = 0;

    request.records = 1 << 18;
    request.attr.context_switch = request.attr.write_backward = 1;
    assert_int_equal(lap_perf_ring_open(&request, &ring, NULL), 0);
    for (int i = 0; i < 20; i++)
        usleep(500);
    assert_int_equal(lap_perf_ring_read_records(&ring, &bytes, NULL), 0);
    assert_int_equal(lap_hw_recording_add_switches(&recording, cpu, bytes.items, bytes.count, NULL),
                     0);

    enum lap_hw_switch_kind last = LAP_SWITCH_LOST;

    LAP_VEC_FOR (change, &recording.switches) {
        if (change->kind == LAP_SWITCH_LOST || change->tid != gettid())
            continue;
        assert_int_equal(change->pid, getpid());
        assert_int_not_equal(change->kind, last);
        assert_in_range(change->time, time, now_ns());
        last = change->kind;
        time = change->time;
        count++;
    }
    assert_true(count >= 20);
    lap_hw_recording_free(&recording);
    LAP_VEC_FREE(&bytes);
    lap_perf_ring_close(&ring);
}

static int stay_on_this_cpu(void)
{
    int cpu = sched_getcpu();
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    assert_int_equal(sched_setaffinity(0, sizeof(set), &set), 0);
    return cpu;
}

static void context_switches_alternate_in_time_order(void **state)
{
    struct lap_perf_ring_request request = request_for_self();

    (void)state;
    request.cpu = stay_on_this_cpu();
    check_switches(request, request.cpu);
}

static void a_whole_cpu_records_context_switches(void **state)
{
    struct lap_perf_ring_request request = request_for_self();

    (void)state;
    request.pid = -1;
    request.cpu = stay_on_this_cpu();
    check_switches(request, request.cpu);
}

static void the_kernel_accepts_the_cgroup_as_a_filter(void **state)
{
    struct lap_perf_ring_request request = request_for_self();
    struct lap_perf_ring ring;

    (void)state;
    request.pid = lap_machine_open_cgroup(getpid());
    request.cpu = stay_on_this_cpu();
    request.cgroup = true;
    request.attr.comm = 1;
    assert_true(request.pid >= 0);
    assert_int_equal(lap_perf_ring_open(&request, &ring, NULL), 0);
    cause_records(0, 10);
    assert_int_equal(check_records(&ring, 9), 10);
    lap_perf_ring_close(&ring);
    close(request.pid);
}

static void an_event_without_trace_cannot_have_an_aux_ring(void **state)
{
    struct lap_perf_ring_request request = request_for_self();
    struct lap_perf_ring ring;
    struct lap_error err;
    int free_descriptor = dup(0);

    (void)state;
    close(free_descriptor);
    request.aux = 4096;
    assert_int_equal(lap_perf_ring_open(&request, &ring, &err), LAP_SYSTEM);
    assert_non_null(strstr(err.message, "cannot map a trace buffer"));
    assert_null(ring.page);
    assert_int_equal(close(free_descriptor), -1);
}

static void the_machine_lists_this_cpu_and_this_thread(void **state)
{
    lap_id_list cpus = {0}, threads = {0};

    (void)state;
    assert_int_equal(lap_machine_cpus(&cpus, NULL), 0);
    assert_true(lap_id_list_has(&cpus, sched_getcpu()));
    assert_int_equal(lap_threads_list(getpid(), &threads, NULL), 0);
    assert_true(lap_id_list_has(&threads, gettid()));
    LAP_VEC_FREE(&cpus);
    LAP_VEC_FREE(&threads);
}

/* With an argument it watches whole CPUs, which test_guest.py has it do in a machine of its own. */
int main(int count, char **arguments)
{
    const struct CMUnitTest whole_cpu_tests[] = {
        cmocka_unit_test(a_whole_cpu_records_context_switches),
        cmocka_unit_test(the_kernel_accepts_the_cgroup_as_a_filter),
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_drained_ring_gives_each_record_once_across_its_end),
        cmocka_unit_test(an_overwritten_ring_gives_the_newest_records_oldest_first),
        cmocka_unit_test(context_switches_alternate_in_time_order),
        cmocka_unit_test(an_event_without_trace_cannot_have_an_aux_ring),
        cmocka_unit_test(the_machine_lists_this_cpu_and_this_thread),
    };
    struct lap_perf_ring_request request = request_for_self();
    struct lap_perf_ring ring;
    struct lap_error err;

    if (count == 2 && strcmp(arguments[1], "whole-cpu") == 0)
        return cmocka_run_group_tests(whole_cpu_tests, NULL, NULL);
    if (lap_perf_ring_open(&request, &ring, &err) < 0 && err.system_error != EINVAL) {
        printf("no perf events here: %s\n", err.message);
        return 77;
    }
    lap_perf_ring_close(&ring);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
