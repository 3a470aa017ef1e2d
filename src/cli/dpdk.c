#include "cli/dpdk.h"

#include "base/macros.h"
#include "build_features.h"
#include "cli/processes.h"
#include "dpdk/names.h"
#include "probe/compile/module.h"
#include "supervise/environment.h"

#include <dlfcn.h>
#include <stdio.h>

#define ADVICE                                                                                     \
    "link it with -Wl,--export-dynamic, as `pkg-config --static --libs libdpdk` does, or call "    \
    "lap_dpdk_record_port(port, NULL) for each port"

static const char *const essential[] = {LAP_DPDK_ESSENTIAL(LAP_DPDK_NAME)};
static const char *const used[] = {LAP_DPDK_USED(LAP_DPDK_NAME)};
static const char *const wrapped[] = {LAP_DPDK_WRAPPED(LAP_DPDK_NAME)};

static uint64_t address_of(struct lap_probe_module *module, const char *name)
{
    LAP_VEC_FOR (symbol, lap_module_get_symbols(module, true))
        if (strcmp(symbol->name, name) == 0)
            return symbol->address;
    return 0;
}

/* One of the EAL's options is among its constants. A program that only passes it on imports the
 * EAL. */
static bool holds_eal(const struct lap_patch_module *file, struct lap_probe_module *module)
{
    return strncmp(file->name, "librte_", strlen("librte_")) != 0 &&
           !lap_patch_module_is_runtime(file) &&
           lap_binary_may_mention(file->binary, "no-shconf") &&
           !lap_binary_may_mention(file->binary, LAP_DPDK_ADDRESSES_HANDLER) &&
           !lap_module_imports(module, "rte_eal_init");
}

static int hook_dpdk(struct lap_probe_module *module, struct lap_patcher *patcher,
                     struct lap_error *err)
{
    uint64_t addresses[LAP_COUNT(used)];
    char handlers[LAP_COUNT(wrapped)][64];
    struct lap_hook_request hooks[1 + LAP_COUNT(wrapped)] = {
        {LAP_HOOK_DATA, .name = "DPDK", .handler = LAP_DPDK_ADDRESSES_HANDLER, .data = addresses,
         .data_size = sizeof addresses}};
    size_t count = 1;

    for (size_t i = 0; i < LAP_COUNT(used); i++)
        addresses[i] = address_of(module, used[i]);
    for (size_t i = 0; i < LAP_COUNT(wrapped); i++) {
        snprintf(handlers[i], sizeof handlers[i], LAP_DPDK_HANDLER "%s", wrapped[i]);
        hooks[count] = (struct lap_hook_request){LAP_HOOK_WRAP, address_of(module, wrapped[i]),
                                                 wrapped[i], handlers[i]};
        count += hooks[count].address != 0;
    }
    return lap_patcher_add(patcher, hooks, count, true, err);
}

static int add_hooks(struct lap_hook_source *self, const struct lap_patch_module *file,
                     struct lap_patcher *patcher, struct lap_problems *problems,
                     struct lap_error *err)
{
    LAP_SCOPED(lap_probe_module_close)
    struct lap_probe_module module =
        lap_probe_module_open(file->binary, file->name, file->is_program);
    struct lap_error refusal;

    (void)self, (void)err;
    if (!holds_eal(file, &module))
        return 0;
    if (!address_of(&module, "rte_eal_init")) {
        lap_problem(problems, LAP_WARNING, file->path, LAP_NO_OFFSET,
                    "--dpdk records nothing: its DPDK is linked in and stripped; " ADVICE);
        return 0;
    }
    for (size_t i = 0; i < LAP_COUNT(essential) && address_of(&module, "rte_eth_dev_start"); i++) {
        if (!address_of(&module, essential[i])) {
            lap_problem(problems, LAP_WARNING, file->path, LAP_NO_OFFSET,
                        "--dpdk lacks %s(), which the linker has left out; " ADVICE, essential[i]);
            break;
        }
    }
    if (hook_dpdk(&module, patcher, &refusal) < 0)
        lap_problem(
            problems, LAP_WARNING, file->path, LAP_NO_OFFSET,
            "--dpdk records nothing: %s; call lap_dpdk_record_port(port, NULL) for each port",
            refusal.message);
    return 0;
}

static void close_source(struct lap_hook_source *self)
{
    (void)self;
}

/* The library that will read the options is the one to judge them. */
static int check_options(const char *options, struct lap_error *err)
{
    LAP_AUTO_FREE char *path = NULL;
    int status = lap_find_dpdk_preload(&path, err);

    if (status < 0)
        return status;

    void *library = dlopen(path, RTLD_LAZY);
    lap_dpdk_options_checker *check =
        library ? (lap_dpdk_options_checker *)dlsym(library, "lap_dpdk_check_options_") : NULL;
    const char *fault = check ? check(options) : dlerror();
    return fault ? lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "--dpdk: %s", fault) : 0;
}

int lap_cli_add_dpdk(const char *options, struct lap_hook_source **sources, struct lap_error *err)
{
    static struct lap_hook_source source = {add_hooks, .close = close_source};

    if (LAP_HAVE_PROBE)
        lap_hook_sources_add(sources, &source);
    else
        lap_cli_say("warning: this build cannot patch code, so --dpdk needs a shared DPDK");
    return options ? check_options(options, err) : 0;
}
