/* What the files of the Perfetto export share. Functions give NULL or false when out of memory. */
#ifndef LAP_VIEWS_EXPORT_PERFETTO_H
#define LAP_VIEWS_EXPORT_PERFETTO_H

#include "analysis/spans.h"
#include "views/export/export.h"
#include "views/export/perfetto_fields.h"
#include "views/export/perfetto_schema.h"
#include "views/export/protobuf.h"

struct perfetto_track {
    uint64_t uuid;
    char comm[32];
    struct perfetto_track *process; /* Of a thread's track, that of its process; else itself. */
    uint64_t states;                /* The uuid of the track that shows its states, or 0. */
    bool in_state;

    /* For perfetto_slices.c. */
    LAP_VEC(struct perfetto_slice *) open; /* Innermost last. NULL for one that was forgotten. */
    LAP_VEC(uint64_t) deeper;              /* The uuids of tracks for what nests too deep for it. */
    size_t height;                         /* How deep its slices have nested. */
    int64_t first_ns, last_ns;             /* When its slices have begun and ended. */
};

struct perfetto {
    const struct lap_export *job;
    struct lap_out *out;
    struct lap_printer *printer;
    struct lap_out packet;
    size_t packet_start;
    struct lap_map tracks; /* By pid and tid. */
    struct lap_map cpus;   /* By number. */
    bool lacks_switches;
    struct lap_pool pool;
    uint64_t last_id; /* Of tracks and flows. */
    int64_t origin, now;
    size_t damage_shown;

    struct lap_spans spans;
    struct lap_map lanes, names;
    struct perfetto_track *track; /* Of the present event. */
    unsigned flow_field;          /* What the next event that is written does with: */
    uint64_t flow;
};

/* perfetto_tracks.c */

/* Starts a packet, and in it the message that is its data. */
size_t lap_perfetto_begin(struct perfetto *trace, unsigned data, int64_t time);
void lap_perfetto_end(struct perfetto *trace, size_t data_start);

struct perfetto_track *lap_perfetto_track(struct perfetto *trace, const struct lap_event *event);
struct perfetto_track *lap_perfetto_shared_track(struct perfetto *trace);

/* Returns the uuid of a new track below another. */
uint64_t lap_perfetto_child_track(struct perfetto *trace, uint64_t parent, const char *name);

/* Where and how an event is written. */
struct perfetto_mark {
    uint64_t track;
    unsigned type;
    const char *name;
    int64_t time;
    const char *remark; /* Why it is not as the trace has it; may be NULL. */
};

/* The event, which gives the arguments, may be NULL. */
void lap_perfetto_put(struct perfetto *trace, struct perfetto_mark mark,
                      const struct lap_event *event);

/* perfetto_cpus.c: takes each kernel event that has a CPU. False when out of memory. */
bool lap_perfetto_follow_cpu(struct perfetto *trace, const struct lap_event *event);
void lap_perfetto_end_cpus(struct perfetto *trace);

/* perfetto_slices.c: draws the spans that trace->spans is told of. */
void lap_perfetto_slices_start(struct perfetto *trace);

#endif
