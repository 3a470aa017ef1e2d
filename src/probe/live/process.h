/* A running process whose probes are to change: its modules, its memory, and its agent. */
#ifndef LAP_PROBE_LIVE_PROCESS_H
#define LAP_PROBE_LIVE_PROCESS_H

#include "base/pool.h"
#include "dump/proc.h"
#include "probe/live/tracee.h"
#include "probe/patch/planner.h"

#include <lastlap.h>

#define LAP_AGENT_NAME "liblastlap-agent.so"

struct lap_loaded_module {
    struct lap_patch_module module;
    uint64_t bias;
};

struct lap_probed_process {
    pid_t pid;
    int proc, memory; /* /proc/PID, and its mem. */
    struct lap_symbols *symbols;
    LAP_VEC(struct lap_loaded_module) modules; /* The program is the first. */
    uint64_t mmap, munmap, replace;            /* Functions in it, once they have been needed. */
    lap_mapping_list mappings;
    struct lap_scratch scratch;
    struct lap_pool pool;
};

int lap_probed_open(pid_t pid, const struct lap_symbol_paths *paths,
                    struct lap_probed_process **out, struct lap_error *err);
void lap_probed_close(struct lap_probed_process *process);
LAP_DEFINE_AUTO(struct lap_probed_process, lap_probed_close)

/* The first reads the mappings again, and the second the modules too. */
void lap_probed_read_mappings(struct lap_probed_process *process);
int lap_probed_read_modules(struct lap_probed_process *process, struct lap_error *err);

/* NULL if nothing is mapped there. */
const struct lap_dump_mapping *lap_probed_mapping(const struct lap_probed_process *process,
                                                  uint64_t address);

/* Where a symbol that a matching module exports is in the process; 0 if there is none. */
uint64_t lap_probed_symbol(const struct lap_probed_process *process, const char *module,
                           const char *name);

bool lap_probed_read(const struct lap_probed_process *process, uint64_t address, void *into,
                     size_t size);

/* calls.c */

/* Loads the agent. With `config` it also starts recording; only the two folders are passed on. */
int lap_probed_load_agent(struct lap_probed_process *process, const char *path,
                          const struct lap_config *config, struct lap_error *err);

/* Stops the process, and gives a module a new plan. */
int lap_probed_replace_plan(struct lap_probed_process *process,
                            const struct lap_loaded_module *module, struct lap_plan_bytes plan,
                            struct lap_error *err);

#endif
