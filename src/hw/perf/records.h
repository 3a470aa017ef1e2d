/* What perf.data's records and feature sections mean. perf_read.c finds them in the file. */
#ifndef LAP_HW_PERF_RECORDS_H
#define LAP_HW_PERF_RECORDS_H

#include "base/cursor.h"
#include "base/map.h"
#include "hw/perf/format.h"
#include "hw/recording.h"

struct lap_perf_hw_id {
    int32_t cpu;
    uint64_t value;
};

/* Fill in the first two members and zero the rest. */
struct lap_perf_records {
    struct lap_hw_recording *recording;
    struct lap_problems *problems;

    bool in_scratch;            /* The record's bytes do not last, as those of the file do. */
    struct lap_map event_of_id; /* The event's index, plus one. */
    struct lap_map build_ids;   /* A lap_hw_mapping, by a hash of its path. */
    LAP_VEC(struct lap_perf_hw_id) hw_ids;
    LAP_VEC(struct lap_hw_switch) starts; /* From ITRACE_START records. */
    bool has_switches;
    uint64_t other_trace; /* The type of an AUXTRACE_INFO that is neither of ours. */
    uint64_t lost, malformed, first_malformed;
};

/* These fail only for want of memory. What is malformed is counted, and reported at the finish. */
int lap_perf_add_event(struct lap_perf_records *records, struct lap_cursor attribute,
                       struct lap_cursor ids);
int lap_perf_add_record(struct lap_perf_records *records, struct perf_event_header header,
                        struct lap_cursor body, uint64_t offset);
int lap_perf_add_feature(struct lap_perf_records *records, uint64_t feature,
                         struct lap_cursor content, uint64_t offset);

/* sample_records.c, for the three above. */
int lap_perf_add_sample(struct lap_perf_records *records, struct lap_cursor *body);
int lap_perf_add_lost_samples(struct lap_perf_records *records, uint64_t time, uint64_t count);
int lap_perf_add_event_names(struct lap_perf_records *records, struct lap_cursor *content);
int lap_perf_add_formats(struct lap_perf_records *records, struct lap_cursor content);

/* Ties together what may have come in any order. Fails if there is no trace and no sample. */
int lap_perf_records_finish(struct lap_perf_records *records, struct lap_error *err);
void lap_perf_records_free(struct lap_perf_records *records);

#endif
