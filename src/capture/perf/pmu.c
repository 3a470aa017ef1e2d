#include "capture/perf/pmu.h"

#include "base/macros.h"
#include "base/parse.h"
#include "capture/perf/machine.h"

#include <inttypes.h>
#include <stdio.h>

/* Ticks of the crystal clock between MTC packets, as a power of two: about 20 microseconds. */
#define MTC_PERIOD 9

/* Where a term lies in the attributes. */
struct format {
    unsigned word; /* config, config1 or config2. */
    uint64_t mask;
};

bool lap_pmu_number(const struct lap_pmu *pmu, const char *file, int base, uint64_t *out)
{
    char text[64], *end = text;

    *out = 0;
    if (lap_machine_read(text, sizeof(text), LAP_PMU_DEVICES "/%s/%s", pmu->name, file))
        *out = strtoull(text, &end, base);
    return end != text;
}

uint32_t lap_pmu_unit_number(const struct lap_pmu *pmu, int32_t cpu, const char *file)
{
    char path[64];
    uint64_t value;

    snprintf(path, sizeof(path), "cpu%d/%s", cpu, file);
    lap_pmu_number(pmu, path, 16, &value);
    return (uint32_t)value;
}

int lap_pmu_cpus(const struct lap_pmu *pmu, lap_id_list *out, struct lap_error *err)
{
    lap_id_list online = {0};
    int status = lap_machine_cpus(&online, err);

    LAP_VEC_FOR (cpu, &online)
        if ((pmu->is_intel_pt || lap_pmu_unit_number(pmu, *cpu, "trcidr/trcidr0")) &&
            !LAP_VEC_PUSH(out, *cpu))
            status = lap_fail_memory(err);
    LAP_VEC_FREE(&online);
    return status;
}

/* The kernel prefers a CPU's own sink, its TRBE, to any other. */
static int find_sinks(struct lap_pmu *pmu, struct lap_error *err)
{
    lap_id_list cpus = {0};
    char text[32];
    int status = lap_pmu_cpus(pmu, &cpus, err);

    LAP_VEC_FOR (cpu, &cpus)
        pmu->shares_sink |= !lap_machine_read(text, sizeof(text),
                                              LAP_PMU_DEVICES "/%s/sinks/trbe%d", pmu->name, *cpu);
    if (status == 0 && !cpus.count)
        status =
            lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                     "the kernel has CoreSight, but no CPU has an ETMv4 or ETE trace unit; try "
                     "`modprobe coresight-etm4x`");
    LAP_VEC_FREE(&cpus);
    return status;
}

static const char *why_there_is_none(void)
{
    char text[8192];

    if (!lap_machine_read(text, sizeof(text), "/proc/sys/kernel/perf_event_paranoid"))
        return "the kernel was built without perf events";
    if (!lap_machine_read(text, sizeof(text), LAP_PMU_DEVICES "/software/type"))
        return LAP_PMU_DEVICES " is not mounted here";
    lap_machine_read(text, sizeof(text), "/proc/cpuinfo");
    if (strstr(text, "CPU implementer"))
        return "the kernel found no CoreSight trace unit; try `modprobe coresight-etm4x`";
    if (!strstr(text, "GenuineIntel"))
        return "the CPU is not Intel's, so it has no Intel PT";
    if (strstr(text, " intel_pt"))
        return "the CPU has Intel PT, but the kernel's driver did not start; see dmesg";
    if (strstr(text, " hypervisor"))
        return "this virtual machine is not given Intel PT";
    return "the CPU has no Intel PT";
}

int lap_pmu_find(struct lap_pmu *out, struct lap_error *err)
{
    static const struct lap_pmu known[] = {{"intel_pt", true}, {"cs_etm", false}};

    for (size_t i = 0; i < LAP_COUNT(known); i++) {
        uint64_t type;

        if (lap_pmu_number(&known[i], "type", 10, &type)) {
            *out = known[i];
            out->type = (uint32_t)type;
            return out->is_intel_pt ? 0 : find_sinks(out, err);
        }
    }
    return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                    "this machine has no intel_pt or cs_etm trace unit: %s", why_there_is_none());
}

/* A format looks like "config:10", "config2:0-31" or "config:0-3,8". */
static bool read_format(const struct lap_pmu *pmu, const char *term, struct format *out)
{
    static const char *const words[] = {"config", "config1", "config2"};
    char text[128];

    *out = (struct format){0};
    if (!lap_machine_read(text, sizeof(text), LAP_PMU_DEVICES "/%s/format/%s", pmu->name, term))
        return false;

    struct lap_text rest = lap_text_of(text);
    struct lap_text word = lap_text_split(&rest, ":");

    while (!lap_text_is(word, words[out->word]))
        if (++out->word == LAP_COUNT(words))
            return false;
    while (rest.size) {
        struct lap_text range = lap_text_split(&rest, ",");
        struct lap_text low = lap_text_split(&range, "-");
        uint64_t first, last;

        if (!lap_parse_uint(low, &first) || !lap_parse_uint(range.size ? range : low, &last) ||
            first > last || last > 63)
            return false;
        out->mask |= (UINT64_MAX >> (63 - last)) & (UINT64_MAX << first);
    }
    return out->mask != 0;
}

/* False if the PMU has no such term, or too few bits for the value. */
static bool set_term(const struct lap_pmu *pmu, struct perf_event_attr *attr, const char *term,
                     uint64_t value)
{
    __u64 *words[] = {&attr->config, &attr->config1, &attr->config2};
    struct format format;

    if (!read_format(pmu, term, &format))
        return false;
    for (uint64_t mask = format.mask; mask; mask &= mask - 1, value >>= 1)
        if (value & 1)
            *words[format.word] |= mask & -mask;
    return value == 0;
}

uint64_t lap_pmu_term(const struct lap_pmu *pmu, const struct perf_event_attr *attr,
                      const char *term)
{
    const uint64_t words[] = {attr->config, attr->config1, attr->config2};
    struct format format;
    uint64_t value = 0, bit = 1;

    if (!read_format(pmu, term, &format))
        return 0;
    for (uint64_t mask = format.mask; mask; mask &= mask - 1, bit <<= 1)
        if (words[format.word] & mask & -mask)
            value |= bit;
    return value;
}

/* The values that a term may take, as a bit each; none unless the CPU has the feature. */
static uint64_t allowed_values(const struct lap_pmu *pmu, const char *feature, const char *values)
{
    uint64_t present, allowed = 0;

    if (lap_pmu_number(pmu, feature, 10, &present) && present)
        lap_pmu_number(pmu, values, 16, &allowed);
    return allowed;
}

static int set_psb_period(const struct lap_pmu *pmu, uint64_t period, struct perf_event_attr *attr,
                          struct lap_error *err)
{
    uint64_t allowed = allowed_values(pmu, "caps/psb_cyc", "caps/psb_periods");
    char list[256] = "";
    size_t used = 0;

    if (!allowed)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "this CPU's PSB period is fixed");
    if (period < 64 && (allowed >> period & 1) && set_term(pmu, attr, "psb_period", period))
        return 0;
    for (; allowed; allowed &= allowed - 1)
        used += (size_t)snprintf(list + used, sizeof(list) - used, "%s%d", used ? ", " : "",
                                 __builtin_ctzll(allowed));
    return lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET,
                    "the PSB period %" PRIu64 " is not one of this CPU's: %s", period, list);
}

static int configure_intel_pt(const struct lap_pmu *pmu, const struct lap_pmu_settings *settings,
                              struct perf_event_attr *attr, struct lap_error *err)
{
    /* A kernel that has "pt" lets branches be turned off; an older one always traces them. */
    if (set_term(pmu, attr, "pt", 1) && !set_term(pmu, attr, "branch", 1))
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "intel_pt cannot trace branches");
    if (settings->timestamps && !set_term(pmu, attr, "tsc", 1))
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "intel_pt has no timestamps");
    if (settings->fine_timestamps &&
        (allowed_values(pmu, "caps/mtc", "caps/mtc_periods") >> MTC_PERIOD & 1) &&
        set_term(pmu, attr, "mtc", 1))
        set_term(pmu, attr, "mtc_period", MTC_PERIOD);
    return settings->has_psb_period ? set_psb_period(pmu, settings->psb_period, attr, err) : 0;
}

/* It takes a timestamp generator (TRCIDR0.TSSIZE) and a counter, or the unit would never start. */
static bool has_timestamps(const struct lap_pmu *pmu, int32_t cpu)
{
    return lap_pmu_unit_number(pmu, cpu, "trcidr/trcidr0") >> 24 & 0x1f &&
           lap_pmu_unit_number(pmu, cpu, "nr_cntr");
}

/* The kernel picks a sink. If one trace unit lacks an option, all go without it. */
static int configure_coresight(const struct lap_pmu *pmu, const struct lap_pmu_settings *settings,
                               struct perf_event_attr *attr, struct lap_error *err)
{
    lap_id_list cpus = {0};
    bool timestamps = settings->timestamps;
    int status = lap_pmu_cpus(pmu, &cpus, err);

    LAP_VEC_FOR (cpu, &cpus)
        timestamps = timestamps && has_timestamps(pmu, *cpu);
    LAP_VEC_FREE(&cpus);
    if (timestamps)
        set_term(pmu, attr, "timestamp", 1);
    if (settings->context_ids)
        set_term(pmu, attr, "contextid", 1);
    return status;
}

int lap_pmu_configure(const struct lap_pmu *pmu, const struct lap_pmu_settings *settings,
                      struct perf_event_attr *attr, struct lap_error *err)
{
    attr->type = pmu->type;
    attr->config = 0;
    return pmu->is_intel_pt ? configure_intel_pt(pmu, settings, attr, err)
                            : configure_coresight(pmu, settings, attr, err);
}
