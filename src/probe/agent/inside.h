/* lap_inside_ and the fault filters, which are the recorder's where it has them. */
#ifndef LAP_PROBE_AGENT_INSIDE_H
#define LAP_PROBE_AGENT_INSIDE_H

#if __has_include("record/hooks.h")
#include "record/hooks.h"
#define LAP_AGENT_HAS_FILTERS 1
#else
#include <lastlap.h>
#include <signal.h>
#define LAP_AGENT_HAS_FILTERS 0
__attribute__((weak, tls_model("initial-exec"))) __thread int lap_inside_;
#endif

#endif
