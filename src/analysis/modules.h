/* What was found, on this machine, of the files of the process's modules. */
#ifndef LAP_ANALYSIS_MODULES_H
#define LAP_ANALYSIS_MODULES_H

#include "analysis/report.h"

struct lap_module_files {
    const struct lap_module *module;
    struct lap_binary *binary;
    const char *debug_path;
    const char *debug_problem; /* Why some of its DWARF cannot be used. */
    bool on_stack;             /* Files are looked for only if it is. */
    bool replaced;             /* Its path holds another build. */
};

/* The part's state, in the order of the process's modules. */
typedef LAP_VEC(struct lap_module_files) lap_module_files_list;

extern const struct lap_analysis lap_modules_analysis;

#endif
