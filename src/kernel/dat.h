/* trace-cmd's trace.dat, versions 6 and 7, as a source. */
#ifndef LAP_KERNEL_DAT_H
#define LAP_KERNEL_DAT_H

#include "timeline/source.h"

/* How a trace.dat starts. */
#define LAP_DAT_MAGIC "\x17\x08\x44tracing"

static inline bool lap_dat_detect(const void *start, size_t size)
{
    return size >= strlen(LAP_DAT_MAGIC) && !memcmp(start, LAP_DAT_MAGIC, strlen(LAP_DAT_MAGIC));
}

/*
 * Gives one source, already merged over CPUs and instances, and its trace, which lives as long.
 * For the file inside a dump, `dump` is the dump's trace, whose clock and wall offset are copied;
 * else it is NULL. problems may be NULL.
 */
int lap_dat_open(const char *path, const struct lap_trace *dump, struct lap_problems *problems,
                 struct lap_source **out, const struct lap_trace **trace, struct lap_error *err);

#endif
