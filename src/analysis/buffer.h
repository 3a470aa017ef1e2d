/* A buffer's life. Which events have to do with an address: the rule that `follow` and the report
 * share. */
#ifndef LAP_ANALYSIS_BUFFER_H
#define LAP_ANALYSIS_BUFFER_H

#include "base/vec.h"
#include "timeline/event.h"

/* Memory that one field of an event names. It lives as long as the event. */
struct lap_extent {
    const char *field;
    uint64_t start;
    uint64_t length;                       /* 0 for a pointer with no size beside it. */
    const struct lap_reference *reference; /* NULL for a pointer. */
    uint64_t tag_bits; /* That its processor ignores in an address. `start` is without them. */
    size_t frame;      /* For an mbuf: the place in the list of its packet's extent, plus 1. */
};

typedef LAP_VEC(struct lap_extent) lap_extents;

/* Replaces the list with the event's pointers and references. False when out of memory. */
bool lap_extents_of(const struct lap_event *event, lap_extents *out);

/* Follows one address through events in time order. Start with the rest zeroed. */
struct lap_cover {
    uint64_t address;
    uint64_t slack;         /* So many bytes after a buffer's end still count as in it. */
    uint64_t start, length; /* The buffer that is known to hold the address; 0 if there is none. */
};

/*
 * The extent that covers the address, or NULL. A bare pointer covers it if it equals the address
 * or the start of the buffer that holds it, as the pointer given to free() does.
 */
const struct lap_extent *lap_cover_match(struct lap_cover *cover, const lap_extents *extents);

#endif
