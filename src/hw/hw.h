/*
 * Hardware trace as an input: finding it, reading it, and its calls as events.
 *
 * In a build without the feature hw the functions that open give LAP_UNSUPPORTED.
 */
#ifndef LAP_HW_HW_H
#define LAP_HW_HW_H

#include "hw/recording.h"

struct lap_symbol_paths;

/* Where a dump keeps its hardware trace. */
#define LAP_HW_DUMP_FILE "hw/perf.data"

#define lap_fail_no_hw(err)                                                                        \
    lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,                                                  \
             "this build cannot read perf.data or hardware trace: it needs "                       \
             "libjson-c-dev and libzstd-dev")

/* Whether path is, by its content, a perf.data, or an LLDB bundle's folder or description. */
bool lap_hw_detect(const char *path);

/*
 * Reads what lap_hw_detect() accepts, and also a perf.data that comes through a pipe ("-" is
 * standard input) or is compressed whole with zstd. Messages name `label`, unless that is NULL. The
 * caller frees *out, also after a failure.
 */
int lap_hw_recording_open(const char *path, const char *label, struct lap_problems *problems,
                          struct lap_hw_recording *out, struct lap_error *err);

/* Gives a dump's trace the dump's modules, thread names and clock. */
int lap_hw_recording_join_dump(struct lap_hw_recording *recording, const struct lap_trace *dump,
                               struct lap_error *err);

struct lap_hw_source_options {
    struct lap_problems *problems;               /* Outlives the sources. May be NULL. */
    const struct lap_symbol_paths *symbol_paths; /* May be NULL. */
    const struct lap_trace *dump; /* The dump that path lies in, for its modules and its clock. */
    const char *label;            /* What messages call the path. May be NULL. */
};

/*
 * Adds a source of the calls and returns of every thread. They are LAP_EVENT_BEGIN and _END events
 * named "hw:FUNCTION", properly nested; gaps are LAP_EVENT_LOSS. *trace lives as long as the
 * source.
 */
int lap_hw_sources_open(const char *path, const struct lap_hw_source_options *options,
                        lap_source_list *sources, const struct lap_trace **trace,
                        struct lap_error *err);

#endif
