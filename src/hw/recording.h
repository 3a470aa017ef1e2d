/*
 * A hardware recording in memory: the trace, and what a decoder must know besides.
 *
 * The readers of perf.data and of LLDB's bundles fill one, as does the collector; the decoders and
 * the writers read it. A zeroed one is empty. Strings and trace bytes lie in its pool, in one of
 * its files, or in memory that whoever filled it keeps alive. Lists need no particular order.
 * Times are nanoseconds on the recording's clock, and 0 where unknown. Unknown ids are LAP_UNKNOWN.
 */
#ifndef LAP_HW_RECORDING_H
#define LAP_HW_RECORDING_H

#include "arch/arch.h"
#include "base/file.h"
#include "base/pool.h"
#include "timeline/process.h"

enum lap_hw_kind {
    LAP_HW_NONE,
    LAP_HW_INTEL_PT,
    LAP_HW_CORESIGHT,
};

/* From the trace's counter (the TSC) to the recording's clock, as perf_event_mmap_page has it. */
struct lap_hw_clock {
    uint64_t zero;
    uint32_t mult; /* 0: there is no conversion. */
    uint16_t shift;
    bool monotonic; /* The recording's clock is CLOCK_MONOTONIC, not perf's own. */
    bool has_wall_time;
    int64_t wall_offset_ns;
};

/* Bits of an intel_pt event's config. They are those of the processor's control register. */
#define LAP_PT_CYC 0x2U
#define LAP_PT_MTC 0x200U
#define LAP_PT_TSC 0x400U
#define LAP_PT_NO_RETURN_COMPRESSION 0x800U
#define LAP_PT_MTC_PERIOD 0x3c000U

/* Zero where unknown. */
struct lap_pt_cpu {
    bool intel;
    uint16_t family;
    uint8_t model, stepping;
    uint32_t tsc_ctc_numerator, tsc_ctc_denominator; /* CPUID 0x15: EBX and EAX. */
    uint8_t max_non_turbo_ratio;
};

/* One CPU's ETMv4 or ETE trace unit. */
struct lap_etm_unit {
    int32_t cpu;
    bool ete;
    bool counts_time; /* Its timestamps are the counter that the clock converts. */
    uint32_t configr, traceidr, idr0, idr1, idr2, idr8, authstatus, devarch;
    bool announced; /* The kernel gave traceidr in a record; the others' are then only guesses. */
    bool has_sink;
    uint32_t sink; /* Trace IDs are unique only within a sink. */
};

/* One AUXTRACE record: trace bytes, oldest first. */
struct lap_hw_buffer {
    const uint8_t *data;
    size_t size;
    int32_t cpu, tid;     /* It is a thread's if cpu is unknown, and else a CPU's. */
    uint64_t offset;      /* Of its first byte in the AUX stream. */
    uint64_t reference;   /* The counter when it was read; 0 if unknown. */
    uint64_t file_offset; /* Of the record, for messages. */
    uint64_t missing;     /* Bytes that should follow `size`, in a file that is cut short. */
};

/* The flags of PERF_RECORD_AUX. */
#define LAP_AUX_TRUNCATED 0x1U /* Trace was lost after this. */
#define LAP_AUX_OVERWRITE 0x2U /* A snapshot: the offset marks the end. */
#define LAP_AUX_PARTIAL 0x4U
#define LAP_AUX_RAW 0x100U /* CoreSight without frames. */

/* One PERF_RECORD_AUX: a stretch of the AUX stream. Buffers that none describes are taken whole. */
struct lap_hw_aux {
    uint64_t offset, size, flags;
    uint64_t time;
    int32_t cpu, pid, tid;
    uint64_t file_offset;
};

enum lap_hw_switch_kind {
    LAP_SWITCH_OUT,
    LAP_SWITCH_LOST, /* Records of this CPU are missing before `time`: a full or wrapped ring. */
    LAP_SWITCH_IN,
};

struct lap_hw_switch {
    uint64_t time;
    enum lap_hw_switch_kind kind;
    int32_t cpu, pid, tid;
    int32_t next_tid; /* Of a switch out, if the record is CPU-wide; else 0. */
};

enum lap_hw_task_kind {
    LAP_TASK_NAME, /* The thread exists; `name` may be NULL. */
    LAP_TASK_EXEC,
    LAP_TASK_FORK,
    LAP_TASK_EXIT,
};

struct lap_hw_task {
    uint64_t time;
    enum lap_hw_task_kind kind;
    int32_t pid, tid;
    int32_t parent_pid, parent_tid; /* Of a fork. */
    const char *name;
};

#define LAP_HW_BUILD_ID_MAX 32

/* Code in memory. */
struct lap_hw_mapping {
    uint64_t time;
    int32_t pid; /* LAP_UNKNOWN: the kernel's, seen by every process. */
    uint64_t start, size, offset;
    bool whole_file;  /* Offset 0 is at start, and the file's headers place the rest; size may be 0.
                       */
    const char *path; /* On the traced machine. */
    const char *copy; /* On this one, tried first. May be NULL. */
    uint8_t build_id[LAP_HW_BUILD_ID_MAX];
    size_t build_id_size;
};

/* One of the events that perf was told to record. */
struct lap_perf_event {
    uint32_t type;
    uint64_t config;
    uint64_t trailer; /* The PERF_SAMPLE_ bits of what ends each of its records. */
    bool monotonic, omits_user_callchain;
    uint64_t sample_type, read_format, branch_type, register_mask;
    uint64_t period;  /* 0 if each sample has its own. */
    const char *name; /* May be NULL. */
};

/* A PERF_RECORD_SAMPLE, or without data the news that some were lost. */
struct lap_perf_sample {
    uint64_t time;
    const uint8_t *data;
    uint32_t order; /* In the file. It may wrap, since it only breaks ties. */
    uint32_t size;
    uint32_t event; /* An index into `events`. */
    uint32_t lost;
};

struct lap_hw_recording {
    const char *path; /* For messages. May be NULL. */
    enum lap_hw_kind kind;
    uint32_t pmu_type; /* The event's perf_event_attr.type and .config. */
    uint64_t config;
    bool snapshot; /* Buffers were copied from overwriting rings, so they may overlap. */
    struct lap_hw_clock clock;
    struct lap_pt_cpu pt;
    LAP_VEC(struct lap_etm_unit) etm_units;

    LAP_VEC(struct lap_hw_buffer) buffers; /* Those of one CPU or thread are in time order. */
    LAP_VEC(struct lap_hw_aux) aux;
    LAP_VEC(struct lap_hw_switch) switches;
    LAP_VEC(struct lap_hw_task) tasks;
    LAP_VEC(struct lap_hw_mapping) mappings;

    /* Of a perf.data. Its samples are kept only if it has no hardware trace. */
    enum lap_arch arch;
    LAP_VEC(struct lap_perf_event) events;
    LAP_VEC(struct lap_perf_sample) samples;
    const uint8_t *formats; /* Of its tracepoints, as a trace.dat starts. May be NULL. */
    size_t formats_size;

    LAP_VEC(struct lap_file) files;
    struct lap_pool pool;
};

/* Frees what it holds and zeroes it. */
void lap_hw_recording_free(struct lap_hw_recording *recording);

/*
 * Adds the context switches among raw perf records whose trailer starts with TID and TIME, as LLDB
 * keeps them for each CPU. Returns LAP_BAD_DATA at a broken record, having added those before it.
 */
int lap_hw_recording_add_switches(struct lap_hw_recording *recording, int32_t cpu, const void *data,
                                  size_t size, struct lap_error *err);

/* Says that trace bytes have been used, so that a mapped file's pages need not stay resident. */
void lap_hw_recording_release(const struct lap_hw_recording *recording, const uint8_t *data,
                              size_t size);

/* For comparison functions: -1, 0 or 1. */
#define LAP_HW_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* A key for the CPU or the thread that a buffer belongs to. */
static inline uint64_t lap_hw_owner(int32_t cpu, int32_t tid)
{
    return cpu == LAP_UNKNOWN ? (uint32_t)tid : UINT64_C(1) << 32 | (uint32_t)cpu;
}

/* The arithmetic wraps, as the kernel's does. */
static inline uint64_t lap_hw_clock_ns(const struct lap_hw_clock *clock, uint64_t counter)
{
    uint64_t low = counter & ((UINT64_C(1) << clock->shift) - 1);

    return clock->zero + (counter >> clock->shift) * clock->mult +
           ((low * clock->mult) >> clock->shift);
}

#endif
