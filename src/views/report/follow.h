/* One buffer's life: every event whose pointer or reference covers an address. */
#ifndef LAP_VIEWS_REPORT_FOLLOW_H
#define LAP_VIEWS_REPORT_FOLLOW_H

#include "timeline/source.h"
#include "views/print/print.h"

/* Writes the events as `print` does, and counts them. It stops once the output has failed. */
int lap_follow(struct lap_source *source, uint64_t address, struct lap_printer *printer, bool json,
               struct lap_out *out, uint64_t *count, struct lap_error *err);

#endif
