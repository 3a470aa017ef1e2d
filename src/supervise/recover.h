/* Dumps of processes that ended without making their own. */
#ifndef LAP_SUPERVISE_RECOVER_H
#define LAP_SUPERVISE_RECOVER_H

#include "supervise/arenas.h"
#include "supervise/writing.h"

enum {
    LAP_STATUS_UNKNOWN = -1 /* In place of a wait status. */
};

/* Whether an orphan's process, which ended in this way, died of the fault that it had noted. */
bool lap_arena_file_has_crashed(const struct lap_arena_file *file, int wait_status);

/* Dumps an orphan: as a crash if it has crashed, and else as killed. */
int lap_recover_arena(const struct lap_arena_file *file, int wait_status,
                      const struct lap_dump_settings *settings, struct lap_dump_result *result,
                      struct lap_error *err);

/*
 * Dumps a core: its threads, and the rings with their references. If the rings came from an orphan
 * because the core leaves them out, *used is that file, claimed; otherwise it is NULL.
 */
int lap_recover_core(const char *path, const struct lap_dump_settings *settings,
                     struct lap_arena_file **used, struct lap_dump_result *result,
                     struct lap_error *err);

#endif
