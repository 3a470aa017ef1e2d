/* The names of the recorded kernel's functions, from where perf would take them. */
#ifndef LAP_HW_PERF_KERNEL_SYMBOLS_H
#define LAP_HW_PERF_KERNEL_SYMBOLS_H

#include "hw/recording.h"
#include "kernel/names.h"

/* Zeroed has none. */
struct lap_perf_kernel_symbols {
    LAP_VEC(char) kallsyms;
    struct lap_names names;
    uint64_t shift; /* From a recorded address to the list's, which may be of another boot. */
};

/* From the build-id cache, or else from the running kernel if it has the recorded build-id. */
void lap_perf_kernel_symbols_load(struct lap_perf_kernel_symbols *symbols,
                                  const struct lap_hw_recording *recording, const char *cache);
void lap_perf_kernel_symbols_free(struct lap_perf_kernel_symbols *symbols);

#endif
