/* The parts of perf.data that <linux/perf_event.h> does not describe. All are little-endian. */
#ifndef LAP_HW_PERF_FORMAT_H
#define LAP_HW_PERF_FORMAT_H

#include <linux/perf_event.h>
#include <stdint.h>

#define LAP_PERF_MAGIC "PERFILE2"
#define LAP_PERF_SWAPPED_MAGIC "2ELIFREP"
#define LAP_PERF_MAGIC_SIZE 8
#define LAP_PERF_MAX_PADDING 7 /* Zeros that round an AUX buffer up to eight bytes. */
#define LAP_PERF_PIPE_HEADER_SIZE 16
#define LAP_PERF_BUILD_ID_SIZE 20
#define LAP_PERF_KERNEL_NAME "[kernel.kallsyms]"
#define LAP_FORMAT_LOST (1U << 4) /* Of read_format; older kernel headers lack it. */

struct lap_perf_section {
    uint64_t offset, size;
};

/* A pipe has only the first two members. A section for each feature bit follows the data. */
struct lap_perf_header {
    char magic[LAP_PERF_MAGIC_SIZE];
    uint64_t size, attr_size;
    struct lap_perf_section attrs, data, event_types;
    uint64_t features[4];
};

enum lap_perf_feature {
    LAP_FEATURE_TRACING_DATA = 1,
    LAP_FEATURE_BUILD_ID = 2,
    LAP_FEATURE_ARCH = 6,
    LAP_FEATURE_NRCPUS = 7,
    LAP_FEATURE_CPUID = 9,
    LAP_FEATURE_EVENT_DESC = 12,
    LAP_FEATURE_AUXTRACE = 18,
    LAP_FEATURE_CLOCK_DATA = 29,
};

/* Records that the tool writes among the kernel's, and one that older kernel headers lack. */
enum lap_perf_record {
    LAP_RECORD_HW_ID = 21,
    LAP_RECORD_ATTR = 64,
    LAP_RECORD_TRACING_DATA = 66,
    LAP_RECORD_BUILD_ID = 67,
    LAP_RECORD_AUXTRACE_INFO = 70,
    LAP_RECORD_AUXTRACE = 71,
    LAP_RECORD_TIME_CONV = 79,
    LAP_RECORD_FEATURE = 80,
    LAP_RECORD_COMPRESSED = 81,
    LAP_RECORD_COMPRESSED2 = 83,
};

#define LAP_BRANCH_HW_INDEX (1U << 17)
#define LAP_BRANCH_COUNTERS (1U << 19)
#define LAP_MISC_MMAP_BUILD_ID (1U << 14)
#define LAP_MISC_BUILD_ID_SIZE (1U << 15)

/* The trace follows the record, and its header's size does not count it. */
struct lap_perf_auxtrace {
    uint64_t size, offset, reference;
    uint32_t queue;
    int32_t tid, cpu;
    uint32_t reserved;
};

enum lap_auxtrace_type {
    LAP_AUXTRACE_INTEL_PT = 1,
    LAP_AUXTRACE_CORESIGHT = 3,
};

/* What an AUXTRACE_INFO record holds for Intel PT. Old ones end after per_cpu. */
struct lap_perf_pt_info {
    uint64_t pmu_type, time_shift, time_mult, time_zero, has_time_zero;
    uint64_t tsc_bit, no_return_compression_bit, switch_records, snapshot, per_cpu;
    uint64_t mtc_bit, mtc_period_bits, tsc_ctc_numerator, tsc_ctc_denominator, cyc_bit;
    uint64_t max_non_turbo_ratio, filter_length;
};

/*
 * For CoreSight it holds a version, the PMU's type and the number of CPUs, a snapshot flag, and for
 * each CPU a magic number, the CPU, from version 1 the number of parameters, and the parameters.
 */
#define LAP_ETM3_MAGIC UINT64_C(0x3030303030303030)
#define LAP_ETM4_MAGIC UINT64_C(0x4040404040404040)
#define LAP_ETE_MAGIC UINT64_C(0x5050505050505050)

#endif
