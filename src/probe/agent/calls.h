/* What the processor's stubs share with calls.c, so that they can record a plain call themselves.
 */
#ifndef LAP_PROBE_AGENT_CALLS_H
#define LAP_PROBE_AGENT_CALLS_H

#include "probe/agent/hook.h"
#include "probe/agent/tail_calls.h"
#include "record/hooks.h"

struct lap_traced_function {
    struct lap_site_ begin, end;
    bool is_tail_called;  /* By some hooked function. */
    uint32_t off_at_rate; /* In calls a second; 0 while it is on. */

    /* Since its rate was last judged. Threads race for these, which at worst loses a sample. */
    uint32_t samples, all_samples_before;
    uint64_t since_ns;
};

/* How many more calls this thread makes before one is sampled. */
extern __thread int32_t lap_calls_to_sample __attribute__((tls_model("initial-exec")));

#endif
