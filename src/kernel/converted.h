/* The task model for kernel events that another tracer wrote as CTF: LTTng, or `perf data convert`.
 */
#ifndef LAP_KERNEL_CONVERTED_H
#define LAP_KERNEL_CONVERTED_H

#include "timeline/source.h"

/*
 * Replaces *source, whose events are in time order, with one that gives the same events. Those of
 * traces that have `is_kernel_ctf` get their roles and tasks.
 */
int lap_kernel_follow_ctf(struct lap_source **source, struct lap_error *err);

#endif
