/* lap_inside_ and the fault filters, which are the recorder's. */
#ifndef LAP_PROBE_AGENT_INSIDE_H
#define LAP_PROBE_AGENT_INSIDE_H

#include "record/hooks.h"

#define LAP_AGENT_HAS_FILTERS 1

#endif
