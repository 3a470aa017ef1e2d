/* Hardware trace for other tools. */
#ifndef LAP_VIEWS_HW_EXPORT_H
#define LAP_VIEWS_HW_EXPORT_H

#include "hw/recording.h"
#include "symbols/symbols.h"

/* Fills an empty folder with a bundle for LLDB's `trace load`, binaries included. Intel PT only. */
int lap_hw_export_lldb(const struct lap_hw_recording *recording,
                       const struct lap_symbol_paths *paths, struct lap_problems *problems,
                       const char *folder, struct lap_error *err);

/* Writes a perf.data. fd is an empty file or a pipe, and stays the caller's. */
int lap_hw_export_perf(const struct lap_hw_recording *recording,
                       const struct lap_symbol_paths *paths, struct lap_problems *problems, int fd,
                       struct lap_error *err);

#endif
