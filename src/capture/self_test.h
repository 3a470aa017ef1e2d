/*
 * The test that `lastlap doctor --hw` makes of a real trace unit.
 *
 * Two children run a known function at the same time, and move from CPU to CPU. What they should
 * run is learned beforehand by single-stepping, in which the trace unit has no part. Their trace is
 * captured as by `lastlap run --hw`, written as a perf.data, read back, decoded and compared.
 */
#ifndef LAP_CAPTURE_SELF_TEST_H
#define LAP_CAPTURE_SELF_TEST_H

#include "base/out.h"
#include "capture/hw.h"

#define LAP_SELF_TEST_CHILDREN 2

/* Zeroed to begin with. */
struct lap_self_test {
    struct lap_self_test_child {
        pid_t pid;
        LAP_VEC(uint64_t) stepped; /* The instructions of the known function, as they ran. */
    } children[LAP_SELF_TEST_CHILDREN];
    struct lap_collector_request request;
    uint64_t failed_starts;
    struct lap_hw_recording recording;
};

int lap_self_test_record(struct lap_self_test *test, struct lap_collector *collector,
                         const struct lap_hw_capture_options *options, struct lap_error *err);

/* `path` is the recording as a perf.data. LAP_BAD_DATA says where the flow first differs. */
int lap_self_test_compare(const struct lap_self_test *test, const char *path,
                          struct lap_problems *problems, struct lap_error *err);

/* What a bug report needs to say of the kernel, the processor and the trace unit. */
void lap_self_test_describe_machine(const struct lap_pmu *pmu, struct lap_out *out);

void lap_self_test_free(struct lap_self_test *test);

#endif
