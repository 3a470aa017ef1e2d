#include "supervise/environment.h"

#include "base/file.h"
#include "base/scope.h"
#include "build_features.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static int set_joined(const char *name, const char *first, char separator, const char *second,
                      struct lap_error *err)
{
    char *value;

    if (!first || !*first || !second || !*second)
        value = strdup(first && *first ? first : second ? second : "");
    else if (asprintf(&value, "%s%c%s", first, separator, second) < 0)
        value = NULL;

    int status = value && setenv(name, value, 1) == 0 ? 0 : lap_fail_memory(err);
    free(value);
    return status;
}

int lap_environment_append(const char *name, char separator, const char *more,
                           struct lap_error *err)
{
    return set_joined(name, getenv(name), separator, more, err);
}

/* The absolute path, to be freed; NULL if it is in none of the places. */
static char *find_library(const char *built, const char *installed)
{
    LAP_AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    const char *own = program ? dirname(program) : NULL;
    const struct {
        const char *folder, *below;
    } places[] = {
        {getenv("LASTLAP_BUILD_DIR"), built},
        {own, built},
        {own, installed},
    };

    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        LAP_AUTO_FREE char *path =
            places[i].folder ? lap_path_join(places[i].folder, places[i].below) : NULL;
        char *found = path ? realpath(path, NULL) : NULL;

        if (found)
            return found;
    }
    return NULL;
}

/*
 * A way to spell the root folder that only glibc's loader can follow, or "" if ours cannot. musl's
 * passes over a library that it does not find, but refuses to run a program with one of glibc's.
 */
static const char *root_for_glibc(void)
{
    void *libc = dlopen("/$LIB/libc.so.6", RTLD_LAZY | RTLD_NOLOAD);

    if (!libc) {
        dlerror();
        return "";
    }
    dlclose(libc);
    return "/$LIB/../../../..";
}

static int preload(char *path, bool first, struct lap_error *err)
{
    LAP_AUTO_FREE char *rooted = lap_path_join(root_for_glibc(), path + 1);
    const char *name = *root_for_glibc() && rooted ? rooted : path;

    if (strpbrk(path, ":;"))
        return lap_fail_in(err, path,
                           lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                                    "the loader cannot preload from a path with ':' or ';'"));
    /* LD_PRELOAD splits at spaces, and the search path does not. */
    if (strchr(path, ' ')) {
        name = strrchr(path, '/') + 1;
        if (lap_environment_append("LD_LIBRARY_PATH", ':', dirname(path), err) < 0)
            return LAP_NO_MEMORY;
    }
    if (first)
        return set_joined("LD_PRELOAD", name, ':', getenv("LD_PRELOAD"), err);
    /* Last, because a sanitizer or an allocator that is there already needs to be first. */
    return lap_environment_append("LD_PRELOAD", ':', name, err);
}

int lap_find_preload(char **out, struct lap_error *err)
{
    const char *installed = LAP_BIN_TO_LIB "/lastlap/liblastlap-preload.so";

    *out = find_library("record/liblastlap-preload.so", installed);
    if (!*out)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "cannot find %s from this program's folder", installed);
    return 0;
}

int lap_preload_recorder(struct lap_error *err)
{
    LAP_AUTO_FREE char *path = NULL;
    int status = lap_find_preload(&path, err);

    if (status < 0)
        return status;
    /* A program built with ASan would otherwise refuse to start after any preloaded library. */
    if (set_joined("ASAN_OPTIONS", "verify_asan_link_order=0", ':', getenv("ASAN_OPTIONS"), err) <
        0)
        return LAP_NO_MEMORY;
    return preload(path, false, err);
}

int lap_find_agent(char **out, struct lap_error *err)
{
    const char *installed = LAP_BIN_TO_LIB "/lastlap/liblastlap-agent.so";

    *out = find_library("probe/agent/liblastlap-agent.so", installed);
    if (!*out)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "cannot find %s from this program's folder", installed);
    return 0;
}

int lap_preload_agent(struct lap_error *err)
{
    LAP_AUTO_FREE char *path = NULL;
    int status = lap_find_agent(&path, err);

    return status < 0 ? status : preload(path, false, err);
}

int lap_preload_wrappers(const char *kind, struct lap_error *err)
{
    char built[64], installed[PATH_MAX];

    snprintf(built, sizeof built, "interpose/record/liblastlap-%s.so", kind);
    snprintf(installed, sizeof installed, LAP_BIN_TO_LIB "/lastlap/liblastlap-%s.so", kind);

    LAP_AUTO_FREE char *path = find_library(built, installed);
    if (!path)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "cannot find %s from this program's folder", installed);
    /* They pass each call on, so they must come before whatever else defines it. */
    return preload(path, true, err);
}

int lap_find_dpdk_preload(char **out, struct lap_error *err)
{
    *out = find_library("dpdk/liblastlap-dpdk-preload.so",
                        LAP_BIN_TO_LIB "/liblastlap-dpdk-preload.so");
    if (!*out)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "the DPDK adapter is not installed; building it needs libdpdk-dev");
    return 0;
}

int lap_preload_dpdk(struct lap_error *err)
{
    LAP_AUTO_FREE char *path = NULL;
    int status = lap_find_dpdk_preload(&path, err);

    return status < 0 ? status : preload(path, false, err);
}
