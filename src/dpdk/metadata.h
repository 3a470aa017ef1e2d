/*
 * From the CTF metadata that DPDK makes for its tracepoints to schemas, and the steps that
 * transcode their events.
 *
 * It is read line by line, as DPDK prints it, and not with the TSDL parser: a field's name is
 * whatever C expression was emitted, which need not be valid TSDL, and the traced program should
 * not have to load the readers.
 */
#ifndef LAP_DPDK_METADATA_H
#define LAP_DPDK_METADATA_H

#include "base/parse.h"
#include "dump/dpdk_annex.h"

struct lap_dpdk_census {
    uint32_t classes;
    uint32_t left_out; /* For a type that is not known, or for want of room. */
    struct lap_text first_fault;
    struct lap_text first_with_extras;
    /* That LASTLAP_EXTRA names; may be empty. */ /* The name of the first of those. */
};

/* Adds the schemas, and fills in the uuid, classes and steps of a zeroed annex. */
struct lap_dpdk_census lap_dpdk_metadata_read(struct lap_text metadata,
                                              struct lap_dpdk_annex *annex);

#endif
