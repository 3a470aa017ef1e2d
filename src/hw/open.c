/* Brings a recording into memory. What cannot be mapped as it is goes through a nameless file. */
#include "hw/hw.h"

#include "base/out.h"
#include "hw/bundle.h"
#include "hw/detect.h"
#include "hw/perf/read.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zstd.h>

LAP_DEFINE_AUTO(ZSTD_DStream, ZSTD_freeDStream)

static void spool_close(struct lap_out *spool)
{
    if (spool->fd >= 0)
        close(spool->fd);
    lap_out_close(spool);
}

/* On disk where that is possible, since a trace may be larger than memory. */
static int spool_open(struct lap_out *spool, struct lap_error *err)
{
    const char *folder = secure_getenv("TMPDIR");
    int fd = open(folder ? folder : "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    if (fd < 0 && (fd = memfd_create("lastlap", MFD_CLOEXEC)) < 0)
        return lap_fail_errno(err, NULL, "cannot make a temporary file");
    return lap_out_open(spool, fd, err);
}

static int map_descriptor(int fd, struct lap_file *file, struct lap_error *err)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return lap_fail_errno(err, NULL, "cannot read");
    if (status.st_size == 0)
        return 0;

    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return lap_fail_errno(err, NULL, "cannot map");
    *file = (struct lap_file){data, (size_t)status.st_size};
    return 0;
}

static int spool_map(struct lap_out *spool, struct lap_file *file, struct lap_error *err)
{
    lap_file_unmap(file);
    errno = lap_out_flush(spool);
    return errno ? lap_fail_errno(err, NULL, "cannot copy it to a temporary file")
                 : map_descriptor(spool->fd, file, err);
}

static int read_pipe(int fd, struct lap_file *file, struct lap_error *err)
{
    LAP_SCOPED(spool_close) struct lap_out spool = {.fd = -1};
    int status = spool_open(&spool, err);

    while (status == 0 && !spool.error) {
        char *room = lap_out_room(&spool, LAP_OUT_ROOM);
        ssize_t size = read(fd, room, spool.capacity - spool.used);

        if (size == 0)
            break;
        if (size > 0)
            lap_out_advance(&spool, room + size);
        else if (errno != EINTR)
            status = lap_fail_errno(err, NULL, "cannot read");
    }
    return status < 0 ? status : spool_map(&spool, file, err);
}

static int decompress(const char *path, struct lap_problems *problems, struct lap_file *file,
                      struct lap_error *err)
{
    LAP_SCOPED(spool_close) struct lap_out spool = {.fd = -1};
    LAP_AUTO(ZSTD_freeDStream) ZSTD_DStream *zstd = ZSTD_createDStream();
    ZSTD_inBuffer in = {file->data, file->size, 0};
    ZSTD_outBuffer out;
    uint64_t total = 0, limit = lap_perf_expansion_limit(file->size);
    size_t wanted;
    int status = zstd ? spool_open(&spool, err) : lap_fail_memory(err);

    if (status < 0)
        return status;
    do {
        out = (ZSTD_outBuffer){lap_out_room(&spool, LAP_OUT_ROOM), LAP_OUT_ROOM, 0};
        wanted = ZSTD_decompressStream(zstd, &out, &in);
        spool.used += out.pos;
        if ((total += out.pos) > limit)
            return lap_fail(err, LAP_OVER_LIMIT, in.pos,
                            "it expands to more than %" PRIu64 " bytes: decompress it first",
                            limit);
    } while (!ZSTD_isError(wanted) && (in.pos < in.size || (wanted && out.pos == out.size)));
    if (wanted)
        lap_problem(problems, LAP_DAMAGE, path, in.pos, "the compressed data is %s",
                    ZSTD_isError(wanted) ? "corrupt" : "cut short");
    return spool_map(&spool, file, err);
}

static int load(const char *path, struct lap_file *file, struct lap_error *err)
{
    struct stat status;

    if (strcmp(path, "-") == 0)
        return read_pipe(STDIN_FILENO, file, err);
    if (stat(path, &status) < 0 || !S_ISFIFO(status.st_mode))
        return lap_file_map(path, file, err);

    LAP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? lap_fail_errno(err, path, "cannot open") : read_pipe(fd, file, err);
}

static int read_file(const char *path, struct lap_file *file, struct lap_problems *problems,
                     struct lap_hw_recording *recording, struct lap_error *err)
{
    enum lap_hw_form form = lap_hw_form_of(file);
    int status =
        form == LAP_FORM_COMPRESSED_PERF ? decompress(recording->path, problems, file, err) : 0;

    if (status < 0)
        return status;
    if (form == LAP_FORM_NONE && strcmp(basename(path), LAP_BUNDLE_DESCRIPTION) != 0)
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET,
                        "it is neither a perf.data nor an LLDB trace bundle");
    if (form == LAP_FORM_PERF || form == LAP_FORM_COMPRESSED_PERF) {
        if (!LAP_VEC_PUSH(&recording->files, *file))
            return lap_fail_memory(err);

        const uint8_t *data = LAP_TAKE(file->data);
        return lap_perf_read(data, file->size, problems, recording, err);
    }

    const char *folder = lap_pool_copy(&recording->pool, path, (size_t)(basename(path) - path));
    if (!folder)
        return lap_fail_memory(err);
    return lap_bundle_read((const char *)file->data, file->size, folder, problems, recording, err);
}

int lap_hw_recording_open(const char *path, const char *label, struct lap_problems *problems,
                          struct lap_hw_recording *out, struct lap_error *err)
{
    LAP_AUTO_FREE char *main_file = lap_hw_main_file(path);
    LAP_SCOPED(lap_file_unmap) struct lap_file file = {0};

    *out = (struct lap_hw_recording){0};
    if (!label && strcmp(path, "-") == 0)
        label = "standard input";
    if (!main_file || !(out->path = lap_pool_string(&out->pool, label ? label : main_file)))
        return lap_fail_memory(err);

    int status = load(main_file, &file, err);
    return lap_fail_in(err, out->path,
                       status < 0 ? status : read_file(main_file, &file, problems, out, err));
}
