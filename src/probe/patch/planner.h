/* Makes the plan of each module from what the options ask for, as processes come to need it. */
#ifndef LAP_PROBE_PATCH_PLANNER_H
#define LAP_PROBE_PATCH_PLANNER_H

#include "probe/patch/patcher.h"

struct lap_patch_module {
    const char *path; /* Of its file. */
    const char *name; /* By which it was asked for, without a folder: libz.so.1. */
    bool is_program;
    struct lap_binary *binary;
};

/* One option that wants hooks, such as --calls or --probe. Embed it to add state. */
struct lap_hook_source {
    /* Called once for each module. What cannot be hooked goes to `problems`, and is no failure. */
    int (*add_hooks)(struct lap_hook_source *self, const struct lap_patch_module *module,
                     struct lap_patcher *patcher, struct lap_problems *problems,
                     struct lap_error *err);
    /* Optional. The command has ended: reports what matched nothing in any module. */
    void (*finish)(struct lap_hook_source *self, struct lap_problems *problems);
    void (*close)(struct lap_hook_source *self);
    struct lap_hook_source *next;
};

/* Asks each source of the list, in order, and finishes the plan. */
int lap_plan_module(struct lap_hook_source *sources, const struct lap_patch_module *module,
                    struct lap_problems *problems, struct lap_plan_bytes *out,
                    struct lap_error *err);

/* The plan by which an agent learns of dlopen(). `address` is the loader's function for debuggers.
 */
int lap_plan_loader(struct lap_binary *loader, uint64_t address, struct lap_plan_bytes *out,
                    struct lap_error *err);

/* Adds a source to the end of a list, and closes a whole list. */
void lap_hook_sources_add(struct lap_hook_source **list, struct lap_hook_source *source);
void lap_hook_sources_close(struct lap_hook_source *list);

/* Whether the MODULE of a MODULE!NAME means this one: "libz", "libz.so.1" and "libz*" all do. */
bool lap_patch_module_matches(const struct lap_patch_module *module, const char *glob);

/* libc and its like. A wildcard without a MODULE leaves them out: they would drown the program. */
bool lap_patch_module_is_runtime(const struct lap_patch_module *module);

#endif
