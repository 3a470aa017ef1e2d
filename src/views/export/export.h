/* Writes a timeline in the formats of other tools, one file of this folder for each. */
#ifndef LAP_VIEWS_EXPORT_EXPORT_H
#define LAP_VIEWS_EXPORT_EXPORT_H

#include "symbols/symbols.h"
#include "timeline/memory.h"
#include "views/export/losses.h"

struct lap_export {
    struct lap_source *source;
    const struct lap_trace *const *traces;
    size_t trace_count;
    struct lap_symbols *symbols;
    struct lap_losses *losses; /* The source reports its problems here. */
};

/* Each reads the source to its end. A failure to write is left in out->error. */
int lap_export_pcapng(const struct lap_export *job, struct lap_out *out, struct lap_error *err);
int lap_export_perfetto(const struct lap_export *job, struct lap_out *out, struct lap_error *err);
int lap_export_minidump(const struct lap_export *job, struct lap_out *out, struct lap_error *err);
int lap_export_core(const struct lap_export *job, struct lap_out *out, struct lap_error *err);

/*
 * Adds one file to the tree under `folder`. `input` is the path that the source was opened from.
 * Built only with the `pack` feature.
 */
int lap_export_ndjson(const struct lap_export *job, const char *input, const char *folder,
                      struct lap_error *err);

/* For formats that hold one process: the dump's, or NULL if there is no dump. Several fail. */
int lap_export_only_process(const struct lap_export *job, const struct lap_process **out,
                            struct lap_error *err);

/* For formats that debuggers read: the one dump's process, and all its memory, sealed. */
int lap_export_gather_process(const struct lap_export *job, const struct lap_process **process,
                              struct lap_saved_memory *memory, struct lap_error *err);

/*
 * The wall time at which the clock that started first was zero. Wall time less this is a trace's
 * own time if there is one clock, and puts several on one axis.
 */
int64_t lap_export_origin(const struct lap_export *job);
int64_t lap_export_time(const struct lap_event *event, int64_t origin);

/* "point", "burst", "note", "begin", "end" or "loss". */
const char *lap_export_kind(const struct lap_event *event);

/* An integer field's value, or `otherwise`. */
int64_t lap_export_integer(const struct lap_event *event, const char *name, int64_t otherwise);

#endif
