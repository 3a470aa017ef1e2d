/* Holds threads still with ptrace, for their registers. The process sees no signal. */
#ifndef LAP_SUPERVISE_HOLD_H
#define LAP_SUPERVISE_HOLD_H

#include "dump/proc.h"

/*
 * Stops the tasks, fills in their registers, calls `work` on another thread, and lets them go. A
 * task that may not be traced, or does not stop soon, keeps the registers that it had.
 */
void lap_hold_tasks(lap_task_list *tasks, void (*work)(void *context), void *context);

#endif
