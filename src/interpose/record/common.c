/* Starts the recorder in time for the constructors that run before the preloaded library's. */
#include "interpose/record/common.h"

#include "os/line.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Absent if a program has taken that library out of LD_PRELOAD and left this one in. */
#pragma weak lap_preload_start_

bool lap_recording_started;
ptrdiff_t lap_inside_distance;

static bool begun;

/* Before main() there is seldom a second thread, and one that comes meanwhile goes unrecorded. */
static void start(void)
{
    if (__atomic_exchange_n(&begun, true, __ATOMIC_RELAXED))
        return;

    int error = errno;
    lap_inside_++;
    lap_recording_prepare();
    if (lap_preload_start_)
        lap_preload_start_();

    const struct lap_hooks *hooks = lap_hooks_();
    const int *inside = hooks->size > offsetof(struct lap_hooks, inside) ? hooks->inside() : NULL;
    if (inside)
        lap_inside_distance = (ptrdiff_t)((uintptr_t)inside - (uintptr_t)&lap_inside_);
    else
        lap_say("%s has an older recorder linked in, which --record cannot use",
                program_invocation_short_name);
    lap_inside_--;
    lap_recording_started = inside != NULL;
    errno = error;
}

__attribute__((constructor(102))) static void start_at_the_latest(void)
{
    start();
}

static uintptr_t module_of(const void *address)
{
    Dl_info found;

    return dladdr(address, &found) ? (uintptr_t)found.dli_fbase : 0;
}

bool lap_recording_start_early(uintptr_t caller)
{
    /* libc's own constructor sets this. Only the loader and sanitizers come before that. */
    if (!environ || begun)
        return false;

    /*
     * Starting calls the loader, libc and malloc(), so it must interrupt none of them. newlocale()
     * allocates under a lock that dlerror() takes, and tcmalloc opens files under its own. The two
     * names are ones that we do not wrap.
     */
    int error = errno;
    lap_inside_++;
    uintptr_t module = module_of((const void *)caller);
    bool is_safe = module != getauxval(AT_BASE) && module != module_of((const void *)getauxval) &&
                   module != module_of(dlsym(RTLD_NEXT, "malloc_usable_size"));
    lap_inside_--;
    errno = error;
    if (is_safe)
        start();
    return lap_recording_started;
}

/* Searches a module and the libraries that it needs, and keeps it loaded if that succeeds. */
static void *find_below(const struct link_map *module, const char *name)
{
    void *handle = *module->l_name ? dlopen(module->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *found = handle ? dlsym(handle, name) : NULL;

    if (found && module_of(found) == module_of((const void *)find_below))
        found = NULL;
    if (found) {
        Dl_info definer;

        if (dladdr(found, &definer))
            dlopen(definer.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    }
    if (handle)
        dlclose(handle);
    return found;
}

void *lap_find_next_for(uintptr_t caller, const char *name)
{
    struct link_map *module = NULL;
    int error = errno;
    Dl_info place;

    lap_inside_++;
    void *found = dlsym(RTLD_NEXT, name);
    if (!found && dladdr1((const void *)caller, &place, (void **)&module, RTLD_DL_LINKMAP))
        found = find_below(module, name);
    /* The true caller ended in a jump, or was generated at run time. */
    for (module = _r_debug.r_map; !found && module; module = module->l_next)
        found = find_below(module, name);
    dlerror();
    lap_inside_--;
    errno = error;
    return found;
}
