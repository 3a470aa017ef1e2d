#include "probe/patch/planner.h"

#include "base/macros.h"
#include "base/parse.h"
#include "os/line.h"
#include "probe/agent/plan.h"

int lap_plan_module(struct lap_hook_source *sources, const struct lap_patch_module *module,
                    struct lap_problems *problems, struct lap_plan_bytes *out,
                    struct lap_error *err)
{
    LAP_AUTO(lap_patcher_close) struct lap_patcher *patcher = NULL;
    int status = lap_patcher_open(module->binary, &patcher, err);

    for (struct lap_hook_source *source = sources; source && status >= 0; source = source->next)
        status = source->add_hooks(source, module, patcher, problems, err);
    return lap_fail_in(err, module->path,
                       status < 0 ? status : lap_patcher_finish(patcher, out, err));
}

int lap_plan_loader(struct lap_binary *loader, uint64_t address, struct lap_plan_bytes *out,
                    struct lap_error *err)
{
    const struct lap_hook_request hook = {LAP_HOOK_INSTRUCTION, address,
                                          "the loader, for libraries that are opened later",
                                          LAP_LOADER_HANDLER};
    LAP_AUTO(lap_patcher_close) struct lap_patcher *patcher = NULL;
    int status = lap_patcher_open(loader, &patcher, err);

    if (status >= 0)
        status = lap_patcher_add(patcher, &hook, 1, false, err);
    return status < 0 ? status : lap_patcher_finish(patcher, out, err);
}

void lap_hook_sources_add(struct lap_hook_source **list, struct lap_hook_source *source)
{
    while (*list)
        list = &(*list)->next;
    *list = source;
}

void lap_hook_sources_close(struct lap_hook_source *list)
{
    for (struct lap_hook_source *next; list; list = next) {
        next = list->next;
        list->close(list);
    }
}

/* Tries the whole name, and each start of it that ends before a dot. */
static bool name_matches(const char *name, struct lap_text glob)
{
    char start[256];

    LAP_FORMAT(start, "%s", name);
    for (char *dot = start + strlen(start); dot; dot = strrchr(start, '.')) {
        *dot = '\0';
        if (lap_glob_match(glob, start))
            return true;
    }
    return false;
}

bool lap_patch_module_matches(const struct lap_patch_module *module, const char *glob)
{
    if (!strchr(glob, '/'))
        return name_matches(module->name, lap_text_of(glob)) ||
               name_matches(basename(module->path), lap_text_of(glob));

    LAP_AUTO_FREE char *real = realpath(glob, NULL);
    return lap_glob_match(lap_text_of(real ? real : glob), module->path);
}

static const char *const runtime_libraries[] = {
    "libc",    "libm", "libpthread", "libdl",    "librt",       "libgcc_s",     "libstdc++",
    "libc++*", "ld-*", "lib?san",    "libubsan", "libjemalloc", "libtcmalloc*",
};

bool lap_patch_module_is_runtime(const struct lap_patch_module *module)
{
    for (size_t i = 0; i < LAP_COUNT(runtime_libraries); i++)
        if (!module->is_program && lap_patch_module_matches(module, runtime_libraries[i]))
            return true;
    return false;
}
