/* An event's fields in Perfetto's terms. `out` is in memory, inside the message that is named. */
#ifndef LAP_VIEWS_EXPORT_PERFETTO_FIELDS_H
#define LAP_VIEWS_EXPORT_PERFETTO_FIELDS_H

#include "analysis/stack.h"
#include "views/print/print.h"

/* Into a TrackEvent: fields, extras and context, as arguments. */
void lap_perfetto_arguments(struct lap_out *out, struct lap_printer *printer,
                            const struct lap_event *event);

/* Into a TrackEvent: one argument. */
void lap_perfetto_stack(struct lap_out *out, const struct lap_stack *stack);
void lap_perfetto_remark(struct lap_out *out, const char *name, const char *text);

/* Whether Perfetto has a message of its own for the event, from which it draws CPUs and states. */
bool lap_perfetto_is_scheduling(const struct lap_event *event);

/* Into an FtraceEvent: such an event. */
void lap_perfetto_scheduling(struct lap_out *out, const struct lap_event *event);

#endif
