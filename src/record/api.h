/* What liblastlap exports for this project's own adapters, which are built with it. */
#ifndef LAP_RECORD_API_H
#define LAP_RECORD_API_H

#include "arena/layout.h"

/* This process's arena, writable; NULL before lap_start(). Async-signal-safe. */
LAP_API struct lap_arena *lap_arena_(void);

/*
 * The process is about to call _exit() or exec, which must not pass for a kill; or, with false,
 * exec has failed. Async-signal-safe.
 */
LAP_API void lap_leaving_(bool leaving);

#endif
