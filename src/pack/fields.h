/* Copies the fields of a dump's events without the memory in them. For scrub.c. */
#ifndef LAP_PACK_FIELDS_H
#define LAP_PACK_FIELDS_H

#include "base/cursor.h"
#include "base/out.h"
#include "ctf/model.h"

/* Bit n stands for the nth field of an event's payload. */
struct lap_scrub_rule {
    uint64_t blanked;    /* Numbers become zero, and strings empty. */
    uint64_t bytes_kept; /* A struct lastlap_bytes that does not hold memory. */
};

/*
 * Copies what follows an event's header. False if it ends early, or has a type that this release
 * does not write: that might hold anything.
 */
bool lap_scrub_fields(const struct ctf_event_class *class, struct lap_scrub_rule rule,
                      struct lap_cursor *in, struct lap_out *out);

#endif
