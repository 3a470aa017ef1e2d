/* What a tool that has stopped a process can call in its agent, liblastlap-agent.so. */
#ifndef LAP_PROBE_AGENT_AGENT_H
#define LAP_PROBE_AGENT_AGENT_H

#include <stdint.h>

struct lap_agent_thread {
    uint64_t pc; /* The agent may change it. */
    uint64_t sp;
    uint64_t stack_end; /* Of the mapping that holds sp. 0: signal frames are not looked for. */
};

/* The addresses are the process's own. */
struct lap_agent_change {
    uint64_t plan, plan_size; /* The agent copies it. */
    uint64_t bias;            /* Of the plan's module. */
    uint64_t threads, thread_count;
};

/*
 * Makes a plan its module's only one. Every other thread of the process is stopped; `threads` has
 * them all, and the caller as it was before the call. Afterwards each must be given its new pc.
 *
 * Async-signal-safe. Returns 0, or a negative errno with the earlier plan still applied:
 *
 *     EAGAIN    a thread is in the agent: let them all run, and try again
 *     ENOEXEC   it is no plan for this release and processor
 *     ESTALE    the module has another build-id, or other code: a debugger's breakpoint, perhaps
 *     ENOENT    a handler is missing
 *     ENOTSUP   the plan moves calls, and the process has a shadow stack
 *     ENOSPC    the process has had too many different plans
 *     ENOMEM    there is no free address within a jump's reach
 *     others    from mprotect()
 */
__attribute__((visibility("default"))) int lap_agent_replace_(struct lap_agent_change *change);

#endif
