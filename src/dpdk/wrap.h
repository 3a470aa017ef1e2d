/*
 * Standing in front of a function of DPDK. The wrapper is exported under the function's name, which
 * does for a shared DPDK, and is also the handler of a hook, for a DPDK that is linked in.
 */
#ifndef LAP_DPDK_WRAP_H
#define LAP_DPDK_WRAP_H

#include "probe/agent/hook.h"

#include <lastlap.h>

#include <dlfcn.h>

/* After it, define wrap_NAME(). The export is weak, so that a static DPDK's own function wins. */
#define LAP_DPDK_WRAP(name)                                                                        \
    static __typeof__(name) wrap_##name, *hooked_##name;                                           \
    LAP_API __typeof__(name) exported_##name __asm__(#name)                                        \
        __attribute__((weak, alias("wrap_" #name)));                                               \
    LAP_API const struct lap_hook_handler lap_dpdk_hook_##name = {                                 \
        .wrapper = (void (*)(void))wrap_##name, .original = (void (**)(void)) & hooked_##name}

/* For a wrapper: DPDK's own function, or NULL. */
#define LAP_DPDK_REAL(name)                                                                        \
    (hooked_##name ? hooked_##name                                                                 \
                   : (__typeof__(name) *)lap_dpdk_find_next(#name, __builtin_return_address(0)))

static inline void *lap_dpdk_find_next(const char *name, void *caller)
{
    void *function = dlsym(RTLD_NEXT, name);
    Dl_info place;

    /* DPDK may have come with a plugin, out of the sight of this library and of the adapter. */
    if (!function && dladdr(caller, &place) &&
        dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL))
        function = dlsym(RTLD_NEXT, name);
    return function;
}

#endif
