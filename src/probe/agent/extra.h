/*
 * --extra with variables. Nothing is patched: the recorder sends the named events through the
 * library, and then calls the agent with the registers that the call preserved.
 */
#ifndef LAP_PROBE_AGENT_EXTRA_H
#define LAP_PROBE_AGENT_EXTRA_H

#include "probe/agent/record.h"

/* The hook's address is where the call returns to. False if there are too many. */
bool lap_extra_attach(struct lap_hook *hook, struct lap_probe_site *site);
void lap_extra_detach(struct lap_hook *hook);

#endif
