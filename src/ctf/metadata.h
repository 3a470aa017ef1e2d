/* From the bytes of a `metadata` file, of either version and in packets or not, to the model. */
#ifndef LAP_CTF_METADATA_H
#define LAP_CTF_METADATA_H

#include "base/parse.h"
#include "ctf/model.h"

/* It precedes each fragment of CTF 2. */
#define CTF_RECORD_SEPARATOR 0x1e

/* Where a parser reports what it had to leave out. */
struct ctf_reporter {
    struct lap_problems *problems;
    const char *path;
};

/*
 * Fills a zeroed model, which the caller frees also on failure. A faulty event class or a cut end
 * is damage and not a failure, as long as some event class is left.
 */
int lap_ctf_metadata_parse(const uint8_t *data, size_t size, struct ctf_reporter reporter,
                           struct ctf_metadata *out, struct lap_error *err);

/* The parsers behind it. Each passes the faults that it can skip to lap_ctf_skipped(). */
struct ctf_faults {
    size_t count;
    struct lap_error first;
};

int lap_tsdl_parse(struct lap_text text, struct ctf_metadata *out, struct ctf_faults *faults,
                   struct lap_error *err);
int lap_ctf2_parse(struct lap_text text, struct ctf_metadata *out, struct ctf_faults *faults,
                   struct lap_error *err);

static inline void lap_ctf_skipped(struct ctf_faults *faults, const struct lap_error *fault)
{
    if (faults->count++ == 0)
        faults->first = *fault;
}

#endif
