#include "hw/detect.h"

#include "base/macros.h"
#include "build_features.h"
#include "hw/bundle.h"
#include "hw/hw.h"
#include "hw/perf/format.h"

#include <sys/stat.h>
#if LAP_HAVE_HW
#include <zstd.h>
#endif

static bool is_perf(const uint8_t *data, size_t size)
{
    return size >= LAP_PERF_MAGIC_SIZE &&
           (memcmp(data, LAP_PERF_MAGIC, LAP_PERF_MAGIC_SIZE) == 0 ||
            memcmp(data, LAP_PERF_SWAPPED_MAGIC, LAP_PERF_MAGIC_SIZE) == 0);
}

static bool is_compressed_perf(const uint8_t *data, size_t size)
{
#if LAP_HAVE_HW
    uint8_t start[LAP_PERF_MAGIC_SIZE];
    ZSTD_inBuffer in = {data, size, 0};
    ZSTD_outBuffer out = {start, sizeof start, 0};
    ZSTD_DStream *zstd = ZSTD_createDStream();

    if (zstd)
        ZSTD_decompressStream(zstd, &out, &in);
    ZSTD_freeDStream(zstd);
    return is_perf(start, out.pos);
#else
    (void)data, (void)size;
    return false;
#endif
}

static bool is_bundle(const uint8_t *data, size_t size)
{
    static const char type[] = "\"" LAP_BUNDLE_TYPE "\"";
    size_t at = 0;

    size = LAP_MIN(size, LAP_BUNDLE_MAX_DESCRIPTION);
    while (at < size && data[at] && strchr("\xef\xbb\xbf \t\r\n", data[at]))
        at++;
    return at < size && data[at] == '{' && memmem(data, size, type, strlen(type));
}

enum lap_hw_form lap_hw_form_of(const struct lap_file *file)
{
    return is_perf(file->data, file->size)              ? LAP_FORM_PERF
           : is_bundle(file->data, file->size)          ? LAP_FORM_BUNDLE
           : is_compressed_perf(file->data, file->size) ? LAP_FORM_COMPRESSED_PERF
                                                        : LAP_FORM_NONE;
}

static bool holds_trace(const char *path)
{
    LAP_SCOPED(lap_file_unmap) struct lap_file file = {0};

    return lap_file_map(path, &file, NULL) == 0 && lap_hw_form_of(&file) != LAP_FORM_NONE;
}

char *lap_hw_main_file(const char *path)
{
    /* `perf record --kcore` makes a folder, with the recording in `data`. */
    static const char *const names[] = {LAP_BUNDLE_DESCRIPTION, "data"};
    struct stat status;

    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return strdup(path);
    for (size_t i = 0; i < LAP_COUNT(names); i++) {
        char *file = lap_path_join(path, names[i]);

        if (!file || holds_trace(file))
            return file;
        free(file);
    }
    return lap_path_join(path, LAP_BUNDLE_DESCRIPTION);
}

bool lap_hw_detect(const char *path)
{
    LAP_AUTO_FREE char *file = lap_hw_main_file(path);
    struct stat status;

    /* Merely opening a FIFO would release its writer. */
    return file && stat(file, &status) == 0 && S_ISREG(status.st_mode) && holds_trace(file);
}
