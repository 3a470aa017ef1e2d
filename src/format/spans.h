/* The fields by which a span's events state its identity and its start: see docs/dump-format.md. */
#ifndef LAP_FORMAT_SPANS_H
#define LAP_FORMAT_SPANS_H

#define LAP_SPAN_ID_FIELD "span_id"
#define LAP_SPAN_START_FIELD "span_start_ns"

/* These count only as an event's first field, and readers do not show them. */
#define LAP_SCOPE_FIELD "lastlap_scope"
#define LAP_FRAME_FIELD "lastlap_frame"

#endif
