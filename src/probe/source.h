/* `--probe`, `--probes` and `--extra`: a script's hooks in each module, and its mistakes. */
#ifndef LAP_PROBE_SOURCE_H
#define LAP_PROBE_SOURCE_H

#include "probe/patch/planner.h"
#include "probe/script/script.h"

/* The script must outlive the source. */
int lap_probe_source_open(const struct lap_script *script, struct lap_hook_source **out,
                          struct lap_error *err);

/* Plans a module on trial, and notes how each probe fares. Returns 1 if it would get a hook, or 0.
 */
int lap_probe_source_try(struct lap_hook_source *base, const struct lap_patch_module *module,
                         struct lap_error *err);

/* Which places may still turn up, in modules that have not been tried. */
enum lap_probe_future {
    LAP_NO_MORE_MODULES,
    LAP_NAMED_MODULES,    /* Those written MODULE!PLACE. */
    LAP_ANY_MORE_MODULES, /* Any other too, unless it looks like a typo. */
};

/* Fails with the first mistake that the modules so far have shown. */
int lap_probe_source_judge(struct lap_hook_source *base, enum lap_probe_future future,
                           struct lap_error *err);

/* Whether every probe has a place already, and no mistake. */
bool lap_probe_source_is_content(struct lap_hook_source *base);

/* check.c. Tries a command's program and the libraries that it starts with, and then judges. */
int lap_probe_source_check(struct lap_hook_source *source, const char *command,
                           const struct lap_symbol_paths *paths, struct lap_error *err);

#endif
