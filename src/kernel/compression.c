#include "kernel/compression.h"

#include "build_features.h"

#include <string.h>

#if LAP_HAVE_KERNEL
#include <zlib.h>
#include <zstd.h>

static bool unpack_zstd(const void *packed, size_t packed_size, void *out, size_t size)
{
    return ZSTD_decompress(out, size, packed, packed_size) == size;
}

static bool unpack_zlib(const void *packed, size_t packed_size, void *out, size_t size)
{
    uLongf got = size;

    return uncompress(out, &got, packed, packed_size) == Z_OK && got == size;
}
#else
#define unpack_zstd NULL
#define unpack_zlib NULL
#endif

int lap_compression_find(const char *name, const struct lap_compression **out,
                         struct lap_error *err)
{
    static const struct lap_compression zstd = {unpack_zstd}, zlib = {unpack_zlib};

    *out = strcmp(name, "zstd") == 0 ? &zstd : strcmp(name, "zlib") == 0 ? &zlib : NULL;
    if (!*out)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "it is compressed with '%.32s'; zstd and zlib are supported", name);
    if (!(*out)->unpack)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET,
                        "this build cannot read a compressed trace.dat: install libzstd-dev and "
                        "zlib1g-dev, and build with -Dkernel=enabled");
    return 0;
}
