/* Joins what a dump knows of its process with the binaries on this machine. For every view. */
#ifndef LAP_ANALYSIS_RESOLVE_H
#define LAP_ANALYSIS_RESOLVE_H

#include "symbols/unwind.h"
#include "timeline/process.h"

/* It points into the process and the lap_symbols, and owns nothing. */
struct lap_place {
    const struct lap_module *module;      /* NULL if the address is in none. */
    struct lap_binary *binary;            /* NULL if no file here is known to be the module's. */
    const struct lap_location *locations; /* Innermost inlined function first. */
    size_t count;                         /* 0 if nothing is known. */
};

/* The module's files; NULL unless they are certainly the ones that ran. */
struct lap_binary *lap_resolve_module(struct lap_symbols *symbols,
                                      const struct lap_process *process,
                                      const struct lap_module *module);

/*
 * What was at an address at an event's time, or at LAP_AT_DUMP. For a return address, such as a
 * backtrace's frame, pass the address before it. The process may be NULL.
 */
struct lap_place lap_resolve(struct lap_symbols *symbols, const struct lap_process *process,
                             uint64_t address, int64_t time_ns);

/* Unwinds a thread; see lap_symbols_unwind(). Resolve a frame at pc - after_call and LAP_AT_DUMP.
 */
int lap_resolve_stack(struct lap_symbols *symbols, const struct lap_process *process,
                      const struct lap_thread *thread, size_t max_frames, struct lap_unwound *out,
                      struct lap_error *err);

/* Copies from the stacks, the regions and the modules' constants. Returns how much they have. */
size_t lap_resolve_memory(struct lap_symbols *symbols, const struct lap_process *process,
                          uint64_t address, void *out, size_t size);

#endif
