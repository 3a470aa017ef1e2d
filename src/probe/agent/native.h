/* The agent's code for the processor that it runs on. There is one file for each. */
#ifndef LAP_PROBE_AGENT_NATIVE_H
#define LAP_PROBE_AGENT_NATIVE_H

#include "probe/agent/hook.h"

/* How far from any part of its module generated code may lie. */
extern const uintptr_t lap_native_reach;

void lap_native_prepare(void);
bool lap_native_has_shadow_stack(void);

/* What generated code calls, with a struct lap_hook. They change no register and no flag. */
void lap_native_hook_stub(void); /* Calls hit(), unless lap_inside_ is set. */
void lap_native_idle_stub(void);

/* The same as lap_native_hook_stub() for the hooks of calls.h, and quicker if it can be. */
void lap_native_call_entry_stub(void);
void lap_native_call_exit_stub(void);

/* Keeps the vector and floating-point registers across a call. */
void lap_native_keep_vectors(void (*function)(void *argument), void *argument);

#endif
