/*
 * CTF 1.8 and CTF 2 traces, lastlap's dumps among them, as sources.
 *
 * The traces of one timeline form a set, because they share a budget of memory, and because one
 * stream may go on from one trace's folder to the next. No descriptor is kept open.
 */
#ifndef LAP_CTF_CTF_H
#define LAP_CTF_CTF_H

#include "format/stream.h"
#include "timeline/source.h"

/* A file on disk, or one that is already in memory. */
struct lap_ctf_file {
    const char *label;   /* For messages; it ends in the file's name. */
    const char *path;    /* NULL if it is in memory. */
    const uint8_t *data; /* Outlives the set. */
    uint64_t size;
};

struct lap_ctf_folder {
    const char *label;
    struct lap_ctf_file metadata;
    const struct lap_ctf_file *streams;
    size_t stream_count;
};

struct lap_ctf_set;

/* With process_only, a dump gives only its `process` stream. problems may be NULL. */
int lap_ctf_set_open(struct lap_problems *problems, bool process_only, struct lap_ctf_set **out,
                     struct lap_error *err);

/* Only after its sources have been closed. Accepts NULL. */
void lap_ctf_set_close(struct lap_ctf_set *set);

/* Reads the metadata, and appends one lap_trace for each clock that it uses. Strings are copied. */
int lap_ctf_set_add(struct lap_ctf_set *set, const struct lap_ctf_folder *folder,
                    lap_trace_list *traces, struct lap_error *err);

/* These three are about the trace that was added last. */
struct ctf_trace *lap_ctf_set_last(const struct lap_ctf_set *set);

/* NULL if it has no stream of that name. */
const struct lap_ctf_file *lap_ctf_set_stream(const struct lap_ctf_set *set, const char *name);

/* Replaces a small stream of a dump with a copy in memory, which has only the events before then.
 */
int lap_ctf_set_shorten(struct lap_ctf_set *set, const char *name, int64_t until_ns,
                        struct lap_error *err);

/* Adds a source for each stream file. Call it once, after the last lap_ctf_set_add(). */
int lap_ctf_set_sources(struct lap_ctf_set *set, lap_source_list *sources, struct lap_error *err);

#endif
