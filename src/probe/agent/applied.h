/*
 * The plans that this process has been given.
 *
 * Nothing tells when the last thread has left a plan's generated code, so a plan that is taken out
 * keeps its memory until its module is unloaded. If the same plan comes again it is used again.
 * All of this is async-signal-safe. Whatever changes a plan or any code holds the agent's lock.
 */
#ifndef LAP_PROBE_AGENT_APPLIED_H
#define LAP_PROBE_AGENT_APPLIED_H

#include "probe/agent/hook.h"
#include "probe/agent/plan.h"

#include <stdatomic.h>

struct lap_applied {
    /* NULL in a free entry. Stored last, since signal handlers read the entries without the lock.
     */
    const struct lap_plan_header *_Atomic plan;
    uint8_t *mapping;
    uintptr_t bias, low, high; /* The module's. */
    size_t code_size;
    bool is_active, is_loader;
};

/* A pointer to the first item of one of a plan's parts, with their number in `count`. */
#define LAP_PLAN_PART(plan, part, type, count)                                                     \
    ((count) = (plan)->parts[part].size / sizeof(type),                                            \
     (const type *)(const void *)((const char *)(plan) + (plan)->parts[part].at))

/* applied.c. The functions that return int give 0 or an errno as in agent.h, negated. */
bool lap_agent_try_lock(void);
void lap_agent_unlock(void);

/* Visits the entries in use. */
struct lap_applied *lap_applied_next(struct lap_applied *after);
#define LAP_APPLIED_FOR(applied)                                                                   \
    for (struct lap_applied * (applied) = lap_applied_next(NULL); (applied);                       \
         (applied) = lap_applied_next(applied))

/* Maps and links a plan, or finds the same one. It changes nothing in the module. */
int lap_applied_load(const void *plan, size_t size, uintptr_t bias, struct lap_applied **out);

/* No thread may be in the module's code, unless it is stopped and will be moved. */
int lap_applied_activate(struct lap_applied *applied);
int lap_applied_deactivate(struct lap_applied *applied);

/* Visits the hooks of the plans that are applied. */
void lap_applied_visit_hooks(void (*visit)(const struct lap_hook *hook));

/* The module has been unmapped. */
void lap_applied_forget(struct lap_applied *applied);

/* Points the jumps of a plan's code to where `active` has their destinations now. */
int lap_applied_relink(const struct lap_applied *applied, const struct lap_applied *active);

/* Where a thread that stands at this address of the module must go on instead; else the address. */
uintptr_t lap_applied_redirect(const struct lap_applied *applied, uintptr_t pc);

/* text.c */
bool lap_text_is_original(const struct lap_applied *applied);
int lap_text_write(const struct lap_applied *applied, bool patched);

/* Takes out what it safely can of the patches that serve only that state, while threads run. */
void lap_text_remove_own(const void *state);

/* faults.c. Sees to traps, and to faults in generated code. */
void lap_agent_filter_faults(void);

/* hook.c */
const struct lap_hook_handler *lap_hook_handler_named(const char *name);
void lap_hook_connect(struct lap_hook *hook);

/* modules.c and calls.c */
extern const struct lap_hook_handler lap_loader_handler, lap_call_handler;
void lap_call_connect(struct lap_hook *hook);

#endif
