/*
 * The trace unit, as sysfs describes it. The type number and the place of every configuration bit
 * differ between kernels and machines, so none is built in.
 */
#ifndef LAP_CAPTURE_PERF_PMU_H
#define LAP_CAPTURE_PERF_PMU_H

#include "base/error.h"
#include "base/vec.h"

#include <linux/perf_event.h>
#include <stdbool.h>

struct lap_pmu {
    const char *name; /* "intel_pt" or "cs_etm". */
    bool is_intel_pt;
    uint32_t type;

    /*
     * CoreSight: several CPUs write to one sink, such as an ETR. The kernel then gives all events
     * of one owner the same buffer, and copies it to the ring of whichever stops last.
     */
    bool shares_sink;
};

struct lap_pmu_settings {
    bool timestamps;
    bool fine_timestamps; /* Intel PT: also between synchronisation points, where the CPU can. */
    bool context_ids;     /* CoreSight: which thread runs. */
    bool has_psb_period;
    uint64_t psb_period; /* Intel PT: synchronise about every 2^(11 + this) bytes. */
};

/* LAP_UNSUPPORTED says why there is none. */
int lap_pmu_find(struct lap_pmu *out, struct lap_error *err);

/* Appends the online CPUs that have a trace unit. */
int lap_pmu_cpus(const struct lap_pmu *pmu, lap_id_list *out, struct lap_error *err);

/* Sets the type and the configuration words. */
int lap_pmu_configure(const struct lap_pmu *pmu, const struct lap_pmu_settings *settings,
                      struct perf_event_attr *attr, struct lap_error *err);

/* A number from a file of a CPU's CoreSight unit, such as "trcidr/trcidr0"; 0 if there is none. */
uint32_t lap_pmu_unit_number(const struct lap_pmu *pmu, int32_t cpu, const char *file);

#define LAP_PMU_DEVICES "/sys/bus/event_source/devices"

/* A number from a file in the PMU's folder, such as "caps/mtc". False, and 0, if there is none. */
bool lap_pmu_number(const struct lap_pmu *pmu, const char *file, int base, uint64_t *out);

/* The value of a term, such as "mtc_period", in a configuration; 0 if the PMU has no such term. */
uint64_t lap_pmu_term(const struct lap_pmu *pmu, const struct perf_event_attr *attr,
                      const char *term);

#endif
