#include "pack/pack.h"

#include "base/macros.h"
#include "build_features.h"
#include "format/files.h"

static bool has_magic(const uint8_t *data, size_t size, size_t offset, const char *magic)
{
    return size >= offset + strlen(magic) && memcmp(data + offset, magic, strlen(magic)) == 0;
}

/* Starts with a frame, or as pzstd's files do, with one that is to be skipped. */
static bool is_zstd(const uint8_t *data, size_t size)
{
    return has_magic(data, size, 0, "\x28\xb5\x2f\xfd") ||
           has_magic(data, size, 0, "\x50\x2a\x4d\x18");
}

bool lap_pack_recognise(const uint8_t *data, size_t size)
{
    return is_zstd(data, size) || has_magic(data, size, 0, "\x1f\x8b\x08") ||
           has_magic(data, size, 0, "\3757zXZ") || has_magic(data, size, 0, "PK\3\4") ||
           (has_magic(data, size, 0, "BZh") && has_magic(data, size, 4, "1AY&SY")) ||
           (has_magic(data, size, 257, "ustar") && size > 262 && data[262] <= ' ');
}

uint64_t lap_pack_limit(uint64_t pack_size)
{
    const uint64_t least = 256 << 20, most = (uint64_t)4 << 30, ratio = 1024;

    return pack_size >= most / ratio ? most : LAP_MAX(least, pack_size * ratio);
}

void lap_packed_file_free(struct lap_packed_file *file)
{
    free(file->name);
    free(file->label);
    lap_file_unmap(&file->content);
    if (file->fd >= 0)
        close(file->fd);
}

void lap_pack_close(struct lap_unpacked *pack)
{
    while (pack) {
        struct lap_unpacked *next = pack->next;

        LAP_VEC_FOR (file, &pack->files)
            lap_packed_file_free(file);
        LAP_VEC_FREE(&pack->files);
        free(pack);
        pack = next;
    }
}

#if LAP_HAVE_PACK

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <zstd.h>

struct unpacking {
    const char *path;
    bool process_only;
    struct lap_problems *problems;
    struct lap_unpacked *pack;

    struct lap_file file;
    struct archive *archive;
    uint64_t limit, declared; /* Of unpacked bytes. */
    size_t entries;

    /* libarchive's own zstd filter would drop the good data in the buffer that a fault ends. */
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer input;
    uint8_t *block;
    uint64_t inflated;
    bool in_frame, stop_at_frame_end;
    const char *fault;
};

static void end_unpacking(struct unpacking *state)
{
    archive_read_free(state->archive);
    ZSTD_freeDCtx(state->zstd);
    free(state->block);
    lap_file_unmap(&state->file);
    lap_pack_close(state->pack);
}

/*
 * Fills the block from one frame. Taking only the input that zstd asks for keeps a frame's last
 * data apart from its checksum, so that a mismatch is reported but does not cost that data.
 */
static size_t inflate_block(struct unpacking *state)
{
    ZSTD_outBuffer output = {state->block, ZSTD_BLOCKSIZE_MAX, 0};

    while (output.pos == 0 && !state->fault) {
        size_t before = state->input.pos;

        if (!state->in_frame && before == state->file.size)
            break;

        size_t wanted = ZSTD_decompressStream(state->zstd, &output, &state->input);
        if (ZSTD_isError(wanted)) {
            state->fault = ZSTD_getErrorName(wanted);
            return 0;
        }
        if (output.pos == 0 && wanted && before == state->file.size)
            state->fault = "it ends too early";
        state->input.size =
            state->input.pos + LAP_MIN(LAP_MAX(wanted, 1), state->file.size - state->input.pos);
        state->in_frame = wanted != 0;
        if (!state->in_frame && state->stop_at_frame_end)
            break;
    }
    state->inflated += output.pos;
    return output.pos;
}

static la_ssize_t read_block(struct archive *archive, void *data, const void **block)
{
    struct unpacking *state = data;
    size_t size = inflate_block(state);

    *block = state->block;
    if (size || !state->fault)
        return (la_ssize_t)size;
    archive_set_error(archive, EILSEQ, "%s", state->fault);
    return ARCHIVE_FATAL;
}

static int open_archive(struct unpacking *state, struct lap_error *err)
{
    int result;

    state->archive = archive_read_new();
    if (!state->archive || archive_read_support_format_tar(state->archive) != ARCHIVE_OK)
        return lap_fail_memory(err);
    if (is_zstd(state->file.data, state->file.size)) {
        state->zstd = ZSTD_createDCtx();
        state->block = malloc(ZSTD_BLOCKSIZE_MAX);
        if (!state->zstd || !state->block)
            return lap_fail_memory(err);
        state->input.src = state->file.data;
        result = archive_read_open(state->archive, state, NULL, read_block, NULL);
    } else {
        /* Where libarchive lacks a library it would run a program, so ask first. */
        if (archive_zlib_version())
            archive_read_support_filter_gzip(state->archive);
        if (archive_liblzma_version())
            archive_read_support_filter_xz(state->archive);
        if (archive_bzlib_version())
            archive_read_support_filter_bzip2(state->archive);
        archive_read_support_format_zip(state->archive);
        result = archive_read_open_memory(state->archive, state->file.data, state->file.size);
    }
    if (result == ARCHIVE_OK)
        return 0;
    return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "not a readable pack: %s",
                    state->fault ? state->fault : "it holds no tar or zip archive");
}

/* The fault that ends the reading, at the place in the pack that was reached. */
static int fail_reading(struct unpacking *state, const char *name, struct lap_error *err)
{
    const char *cause = state->fault ? state->fault : archive_error_string(state->archive);
    uint64_t offset =
        state->zstd ? state->input.pos : (uint64_t)archive_filter_bytes(state->archive, -1);

    return lap_fail(err, LAP_BAD_DATA, offset, "the pack is damaged%s%s: %s", name ? " in " : "",
                    name ? name : "", cause ? cause : "it ends too early");
}

static int fail_size(const struct unpacking *state, struct lap_error *err)
{
    return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET,
                    "unpacks to more than %" PRIu64 " MiB, the limit for a pack of its size; "
                    "if you trust it, unpack it with tar",
                    state->limit >> 20);
}

/* Refuses an entry by its header, before any of it is unpacked or skipped. */
static int check_limits(struct unpacking *state, struct archive_entry *entry, struct lap_error *err)
{
    uint64_t size = (uint64_t)archive_entry_size(entry);
    const char *name = archive_entry_pathname(entry);

    if (++state->entries > LAP_PACK_MAX_ENTRIES)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET, "holds more than %d entries",
                        LAP_PACK_MAX_ENTRIES);
    if (name && strlen(name) >= PATH_MAX)
        return lap_fail(err, LAP_OVER_LIMIT, LAP_NO_OFFSET, "holds a name of %d bytes or more",
                        PATH_MAX);
    if (size > state->limit - state->declared ||
        (uint64_t)archive_filter_bytes(state->archive, 0) > state->limit)
        return fail_size(state, err);
    state->declared += size;
    return 0;
}

static char *tidy_name(const char *stored)
{
    char *name = malloc(strlen(stored) + 1);
    size_t used = 0;

    if (!name)
        return NULL;
    while (*(stored += strspn(stored, "/"))) {
        size_t length = strcspn(stored, "/");

        if (length != 1 || *stored != '.') {
            if (used)
                name[used++] = '/';
            memcpy(name + used, stored, length);
            used += length;
        }
        stored += length;
    }
    name[used] = '\0';
    return name;
}

static int write_at(int fd, const char *data, size_t size, off_t offset, struct lap_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(fd, data + done, size - done, offset + (off_t)done);

        if (written < 0 && errno != EINTR)
            return lap_fail_errno(err, NULL, "cannot unpack into memory");
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

/* Copies the entry's data to file->fd, and sets *size to how much of it there was. */
static int copy_data(struct unpacking *state, const struct lap_packed_file *file, size_t declared,
                     size_t *size, struct lap_error *err)
{
    for (;;) {
        const void *data;
        size_t length;
        la_int64_t offset;
        int result = archive_read_data_block(state->archive, &data, &length, &offset);

        if (result == ARCHIVE_EOF) {
            *size = declared;
            return 0;
        }
        if (result != ARCHIVE_OK)
            return fail_reading(state, file->name, err);
        if ((uint64_t)offset > declared || length > declared - (uint64_t)offset) {
            state->fault = "its data lies beyond its size";
            return fail_reading(state, file->name, err);
        }

        int status = write_at(file->fd, data, length, offset, err);
        if (status < 0)
            return status;
        *size = LAP_MAX(*size, (size_t)offset + length);
    }
}

static int map_content(struct lap_packed_file *file, size_t size, struct lap_error *err)
{
    if (size) {
        void *data = ftruncate(file->fd, (off_t)size) < 0
                         ? MAP_FAILED
                         : mmap(NULL, size, PROT_READ, MAP_PRIVATE, file->fd, 0);

        if (data == MAP_FAILED)
            return lap_fail_errno(err, file->label, "cannot map");
        file->content = (struct lap_file){data, size};
    }
    /* A dump may have thousands of streams, and a descriptor for each would be too many. */
    if (!lap_dump_file_is_ctf(basename(file->name)) &&
        !lap_is_numbered(basename(file->name), LAP_SEGMENT_PREFIX))
        snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->fd);
    else
        close(lap_take_fd(&file->fd));
    return 0;
}

static int unpack_file(struct unpacking *state, struct archive_entry *entry, struct lap_error *err)
{
    size_t size = 0;

    if (!LAP_VEC_PUSH(&state->pack->files, (struct lap_packed_file){.fd = -1}))
        return lap_fail_memory(err);

    struct lap_packed_file *file = &state->pack->files.items[state->pack->files.count - 1];
    file->order = state->entries;
    file->name = tidy_name(archive_entry_pathname(entry));
    file->label = file->name ? lap_path_join(state->path, file->name) : NULL;
    if (!file->label)
        return lap_fail_memory(err);
    file->fd = memfd_create("lastlap-pack", MFD_CLOEXEC);
    if (file->fd < 0)
        return lap_fail_errno(err, file->label, "cannot unpack into memory");

    int status = copy_data(state, file, (size_t)archive_entry_size(entry), &size, err);
    if (status < 0 && status != LAP_BAD_DATA)
        return status;

    int mapped = map_content(file, size, err);
    return mapped < 0 ? mapped : status;
}

static int read_entry(struct unpacking *state, struct archive_entry *entry, struct lap_error *err)
{
    const char *name = archive_entry_pathname(entry);
    int status = check_limits(state, entry, err);

    if (status < 0 || archive_entry_filetype(entry) == AE_IFDIR)
        return status;
    if (!name || archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry)) {
        lap_problem(state->problems, LAP_WARNING, state->path, LAP_NO_OFFSET,
                    "ignored %s, which is not a regular file", name ? name : "an entry");
        return 0;
    }
    return state->process_only && !lap_dump_file_describes_process(basename(name))
               ? 0
               : unpack_file(state, entry, err);
}

/* Only the end of a frame shows whether the data that came from it was right. */
static int verify_frame(struct unpacking *state, struct lap_error *err)
{
    state->stop_at_frame_end = true;
    while (state->in_frame && !state->fault) {
        inflate_block(state);
        if (state->inflated > state->limit)
            return fail_size(state, err);
    }
    return state->fault ? fail_reading(state, NULL, err) : 0;
}

static bool ends_process_files(struct archive_entry *entry)
{
    const char *owner = archive_entry_uname(entry), *name = archive_entry_pathname(entry);

    return owner && name && strcmp(owner, LAP_PACK_OWNER) == 0 &&
           strcmp(basename(name), LAP_PROCESS_FILE) == 0;
}

static int read_entries(struct unpacking *state, struct lap_error *err)
{
    for (;;) {
        struct archive_entry *entry;
        int result = archive_read_next_header(state->archive, &entry);

        if (result == ARCHIVE_EOF)
            break;
        /* A warning is about a name that this locale cannot show, which matters little here. */
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return fail_reading(state, NULL, err);

        int status = read_entry(state, entry, err);
        if (status < 0)
            return status;
        if (state->process_only && ends_process_files(entry))
            break;
    }
    return verify_frame(state, err);
}

static int compare_files(const void *left, const void *right)
{
    const struct lap_packed_file *a = left, *b = right;
    int by_name = strcmp(a->name, b->name);

    return by_name ? by_name : (a->order > b->order) - (a->order < b->order);
}

/* Of files with one name the last counts, as it would with tar. */
static void sort_files(struct lap_unpacked *pack)
{
    size_t kept = 0;

    LAP_VEC_SORT(&pack->files, compare_files);
    LAP_VEC_FOR (file, &pack->files) {
        if (kept && strcmp(pack->files.items[kept - 1].name, file->name) == 0)
            lap_packed_file_free(&pack->files.items[--kept]);
        pack->files.items[kept++] = *file;
    }
    pack->files.count = kept;
}

int lap_pack_open(const char *path, bool process_only, struct lap_problems *problems,
                  struct lap_unpacked **out, struct lap_error *err)
{
    LAP_SCOPED(end_unpacking)
    struct unpacking state = {path, process_only, problems, calloc(1, sizeof *state.pack)};
    struct lap_error failure;
    int status = state.pack ? lap_file_map(path, &state.file, &failure) : lap_fail_memory(&failure);

    state.limit = lap_pack_limit(state.file.size);
    if (status == 0)
        status = open_archive(&state, &failure);
    if (status == 0)
        status = read_entries(&state, &failure);

    if (status == LAP_BAD_DATA && state.pack->files.count) {
        lap_problem(problems, LAP_DAMAGE, path, failure.offset, "%s", failure.message);
    } else if (status < 0) {
        if (err)
            *err = failure;
        return lap_fail_in(err, path, status);
    }
    sort_files(state.pack);
    *out = LAP_TAKE(state.pack);
    return 0;
}

#else

int lap_pack_open(const char *path, bool process_only, struct lap_problems *problems,
                  struct lap_unpacked **out, struct lap_error *err)
{
    (void)process_only, (void)problems, (void)out;
    return lap_fail_in(err, path, lap_fail_no_packs(err));
}

#endif
