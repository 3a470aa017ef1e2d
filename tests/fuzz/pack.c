/* Reads a pack both ways, and scrubs the dump in it. */
#include "pack/scrub.h"
#include "pack/write.h"

#include <stdio.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_files(const char *path, bool process_only)
{
    LAP_AUTO(lap_pack_close) struct lap_unpacked *pack = NULL;
    volatile uint8_t seen;

    if (lap_pack_open(path, process_only, NULL, &pack, NULL) < 0)
        return;
    LAP_VEC_FOR (file, &pack->files) {
        if (file > pack->files.items && strcmp(file[-1].name, file->name) >= 0)
            abort();
        if (file->content.size)
            seen = file->content.data[file->content.size - 1];
    }
    (void)seen;
}

static void scrub(const char *path)
{
    static const uint64_t frames[] = {0x1000, 0x2000};
    static const struct lap_scrub_backtrace backtrace = {1, frames, 2};
    LAP_AUTO(lap_pack_close) struct lap_unpacked *files = NULL;
    LAP_AUTO_FREE char *name = NULL;
    struct lap_error err;

    if (lap_pack_collect(path, NULL, &files, &name, &err) == 0)
        lap_pack_scrub(files, &(struct lap_scrub_options){LAP_ARCH_X86_64, &backtrace, 1}, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    LAP_AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
    char path[32];

    if (fd < 0 || write(fd, data, size) != (ssize_t)size)
        abort();
    if (!lap_pack_recognise(data, size))
        return 0;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    read_files(path, true);
    read_files(path, false);
    scrub(path);
    return 0;
}
