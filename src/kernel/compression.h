/* The algorithms with which a trace.dat of version 7 may be compressed. */
#ifndef LAP_KERNEL_COMPRESSION_H
#define LAP_KERNEL_COMPRESSION_H

#include "base/error.h"

#include <stdbool.h>

struct lap_compression {
    /* False unless the result has exactly `size` bytes. */
    bool (*unpack)(const void *packed, size_t packed_size, void *out, size_t size);
};

/* LAP_UNSUPPORTED names what this build lacks. */
int lap_compression_find(const char *name, const struct lap_compression **out,
                         struct lap_error *err);

#endif
