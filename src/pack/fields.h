/* Copies the fields of a dump's events without the memory in them. For pack_scrub.c. */
#ifndef LAP_PACK_FIELDS_H
#define LAP_PACK_FIELDS_H

#include "base/cursor.h"
#include "base/out.h"
#include "ctf/model.h"

/*
 * Copies what follows an event's header. False if it ends early or has a type that a dump of this
 * version does not use, which might hold anything.
 */
bool lap_scrub_fields(const struct ctf_event_class *class, bool keep_bytes, struct lap_cursor *in,
                      struct lap_out *out);

#endif
