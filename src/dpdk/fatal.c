/* rte_exit() and rte_panic(): their text becomes the message of a dump. */
#include "dpdk/wrap.h"
#include "record/hooks.h"

#include <rte_common.h>
#include <rte_debug.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_TEXT = 4096
};

LAP_DPDK_WRAP(rte_exit);
LAP_DPDK_WRAP(__rte_panic);

/* The preloaded library may be in a process that has no recorder. */
#pragma weak lap_hooks_

/* Returns the recorder's hooks, or NULL. */
static const struct lap_hooks *say_last_words(const char *text)
{
    const struct lap_hooks *hooks = lap_hooks_ ? lap_hooks_() : NULL;

    if (!hooks || hooks->size <= offsetof(struct lap_hooks, last_words))
        return NULL;
    hooks->last_words(text);
    return hooks;
}

static void wrap_rte_exit(int status, const char *format, ...)
{
    __typeof__(rte_exit) *real = LAP_DPDK_REAL(rte_exit);
    char text[MAX_TEXT];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* Now, because DPDK unmaps the packets before it calls exit(). */
    const struct lap_hooks *hooks = status ? say_last_words(text) : NULL;
    if (hooks)
        hooks->ending(LAP_ENDING_BEGUN, status);
    if (real)
        real(status, "%s", text);
    fputs(text, stderr);
    exit(status); /* NOLINT(concurrency-mt-unsafe) */
}

static void wrap___rte_panic(const char *function, const char *format, ...)
{
    __typeof__(__rte_panic) *real = LAP_DPDK_REAL(__rte_panic);
    char text[MAX_TEXT];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say_last_words(text);
    if (real)
        real(function, "%s", text);
    fputs(text, stderr);
    abort();
}
