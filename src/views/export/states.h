/* What a kernel event says of the scheduler states of the threads in it. */
#ifndef LAP_VIEWS_EXPORT_STATES_H
#define LAP_VIEWS_EXPORT_STATES_H

#include <lastlap/kernel.h>

#include "timeline/event.h"

#define LAP_MAX_STATE_CHANGES 3

/* The threads whose state the event sets, without the idle task. Returns how many. */
size_t lap_state_changes(const struct lap_event *event,
                         const struct lap_task *tasks[LAP_MAX_STATE_CHANGES]);

#endif
