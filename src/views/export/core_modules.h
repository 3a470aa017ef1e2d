/*
 * What a debugger needs in order to find a process's program and libraries in a core, made up from
 * a dump's list of modules and the binaries that match it.
 */
#ifndef LAP_VIEWS_EXPORT_CORE_MODULES_H
#define LAP_VIEWS_EXPORT_CORE_MODULES_H

#include "timeline/memory.h"
#include "views/export/export.h"

/*
 * Adds to `memory`, which is and stays sealed, the loader's list of libraries and each binary's
 * headers. Writes the contents of the NT_AUXV and NT_FILE notes. Warns of binaries not found.
 */
int lap_core_describe_modules(const struct lap_export *job, const struct lap_process *process,
                              struct lap_saved_memory *memory, struct lap_out *auxv,
                              struct lap_out *files, struct lap_error *err);

#endif
