#include "pack/write.h"

#include "base/compress.h"
#include "format/files.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fts.h>
#include <time.h>

LAP_DEFINE_AUTO(FTS, fts_close)
LAP_DEFINE_AUTO(struct archive_entry, archive_entry_free)

struct lap_packed_file *lap_pack_find(const struct lap_unpacked *files, const char *name)
{
    LAP_VEC_FOR (file, &files->files)
        if (strcmp(file->name, name) == 0)
            return file;
    return NULL;
}

size_t lap_pack_peer_prefix(const char *name)
{
    static const char peers[] = LAP_PEERS_FOLDER "/";
    const char *slash =
        strncmp(name, peers, sizeof peers - 1) == 0 ? strchr(name + sizeof peers - 1, '/') : NULL;

    return slash ? (size_t)(slash + 1 - name) : 0;
}

static int add_file(struct lap_unpacked *files, const char *path, const char *name,
                    struct lap_error *err)
{
    if (!LAP_VEC_PUSH(&files->files, (struct lap_packed_file){.fd = -1}))
        return lap_fail_memory(err);

    struct lap_packed_file *file = &files->files.items[files->files.count - 1];
    file->name = strdup(name);
    file->label = strdup(path);
    if (!file->name || !file->label)
        return lap_fail_memory(err);
    return lap_file_map(path, &file->content, err);
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int collect_folder(char *folder, struct lap_problems *problems, struct lap_unpacked *files,
                          struct lap_error *err)
{
    LAP_AUTO(fts_close)
    FTS *walk = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, compare_entries);
    int status = walk ? 0 : lap_fail_errno(err, folder, "cannot open");

    for (FTSENT *entry; status == 0 && (entry = fts_read(walk));) {
        errno = entry->fts_errno;
        if (errno)
            status = lap_fail_errno(err, entry->fts_path, "cannot read");
        else if (entry->fts_info == FTS_F)
            status = add_file(files, entry->fts_path, entry->fts_path + strlen(folder) + 1, err);
        else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
            lap_problem(problems, LAP_WARNING, entry->fts_path, LAP_NO_OFFSET,
                        "left out, since it is not a regular file");
    }
    return status;
}

static int fail_no_dump(const char *path, const char *cause, struct lap_error *err)
{
    return lap_fail_in(err, path,
                       lap_fail(err, LAP_BAD_ARGUMENT, LAP_NO_OFFSET, "not one dump: %s", cause));
}

/* A name that tar would resolve to somewhere outside the folder that it unpacks into. */
static bool climbs(const char *name)
{
    for (const char *at = name; (at = strstr(at, "..")); at++)
        if ((at == name || at[-1] == '/') && (at[2] == '/' || at[2] == '\0'))
            return true;
    return false;
}

/* Makes the names in a pack relative to the folder of its one dump, and gives that folder's. */
static int find_dump(struct lap_unpacked *pack, const char *path, char **name,
                     struct lap_error *err)
{
    LAP_AUTO_FREE char *folder = NULL;

    LAP_VEC_FOR (file, &pack->files) {
        /* Names are sorted, so a dump's own metadata comes before its peers'. */
        if (strcmp(basename(file->name), LAP_METADATA_FILE) != 0 ||
            (folder && strncmp(file->name, folder, strlen(folder)) == 0 &&
             lap_pack_peer_prefix(file->name + strlen(folder))))
            continue;
        if (folder)
            return fail_no_dump(path, "it holds several", err);
        folder = strndup(file->name, (size_t)(basename(file->name) - file->name));
    }
    if (!folder)
        return fail_no_dump(path, "it has no file named metadata", err);

    size_t length = strlen(folder);
    LAP_VEC_FOR (file, &pack->files) {
        if (strncmp(file->name, folder, length) != 0 || climbs(file->name))
            return fail_no_dump(file->label, "this file lies outside it", err);
        memmove(file->name, file->name + length, strlen(file->name + length) + 1);
    }
    folder[length ? length - 1 : 0] = '\0';
    *name = strdup(length ? basename(folder) : "dump");
    return *name ? 0 : lap_fail_memory(err);
}

static int collect_pack(const char *path, struct lap_problems *problems,
                        struct lap_unpacked **files, char **name, struct lap_error *err)
{
    LAP_SCOPED(lap_file_unmap) struct lap_file file = {0};
    int status = lap_file_map(path, &file, err);

    if (status == 0 && !lap_pack_recognise(file.data, file.size))
        status = fail_no_dump(path, "it is neither a folder nor a pack", err);
    if (status == 0)
        status = lap_pack_open(path, false, problems, files, err);
    return status == 0 && *files ? find_dump(*files, path, name, err) : status;
}

int lap_pack_collect(const char *path, struct lap_problems *problems, struct lap_unpacked **files,
                     char **name, struct lap_error *err)
{
    LAP_AUTO(lap_pack_close) struct lap_unpacked *found = NULL;
    LAP_AUTO_FREE char *metadata = lap_path_join(path, LAP_METADATA_FILE);
    int status;

    if (!metadata || access(path, F_OK) < 0)
        return lap_fail_errno(err, path, "cannot open");
    if (access(metadata, F_OK) == 0) {
        LAP_AUTO_FREE char *real = realpath(path, NULL);

        if (!real)
            return lap_fail_errno(err, path, "cannot open");
        found = calloc(1, sizeof *found);
        *name = strdup(basename(real));
        status = found && *name ? collect_folder(real, problems, found, err) : lap_fail_memory(err);
    } else if (errno == ENOTDIR) {
        status = collect_pack(path, problems, &found, name, err);
    } else {
        status = errno == ENOENT ? fail_no_dump(path, "it has no file named metadata", err)
                                 : lap_fail_errno(err, path, "cannot open");
    }
    if (status == 0 && (!found || !lap_pack_find(found, LAP_METADATA_FILE)))
        status = fail_no_dump(path, "its metadata is not a regular file", err);
    if (status == 0)
        *files = LAP_TAKE(found);
    return status;
}

struct packing {
    struct lap_compressor compressor;
    struct archive *archive;
    const char *folder;
    uint64_t size;
};

static la_ssize_t write_block(struct archive *archive, void *data, const void *block, size_t size)
{
    struct packing *packing = data;

    (void)archive;
    lap_compressor_write(&packing->compressor, block, size);
    packing->size += size;
    return (la_ssize_t)size;
}

static int fail_archive(struct archive *archive, struct lap_error *err)
{
    const char *cause = archive_error_string(archive);

    return lap_fail(err, LAP_SYSTEM, LAP_NO_OFFSET, "cannot pack: %s", cause ? cause : "no reason");
}

/* A file, or without content a folder. Neither tells who made the pack. */
static int write_entry(struct packing *packing, const char *name, const struct lap_file *content,
                       struct lap_error *err)
{
    LAP_AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();
    LAP_AUTO_FREE char *path = lap_path_join(packing->folder, name);
    size_t size = content ? content->size : 0;

    if (!entry || !path)
        return lap_fail_memory(err);
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, content ? AE_IFREG | 0600 : AE_IFDIR | 0700);
    archive_entry_set_size(entry, (la_int64_t)size);
    archive_entry_set_mtime(entry, time(NULL), 0);
    archive_entry_set_uname(entry, LAP_PACK_OWNER);
    if (archive_write_header(packing->archive, entry) < ARCHIVE_WARN)
        return fail_archive(packing->archive, err);

    for (size_t done = 0, piece; done < size && !packing->compressor.out->error; done += piece) {
        piece = LAP_MIN(size - done, 1 << 20);
        if (archive_write_data(packing->archive, content->data + done, piece) < 0)
            return fail_archive(packing->archive, err);
        lap_file_release(content, done, piece);
    }
    return archive_write_finish_entry(packing->archive) < ARCHIVE_WARN
               ? fail_archive(packing->archive, err)
               : 0;
}

/* Triage needs only the first two files, so they have a frame, and a checksum, to themselves. */
static int write_entries(struct packing *packing, const struct lap_unpacked *files,
                         struct lap_error *err)
{
    const struct lap_packed_file *first[] = {lap_pack_find(files, LAP_METADATA_FILE),
                                             lap_pack_find(files, LAP_PROCESS_FILE)};
    int status = write_entry(packing, "", NULL, err);

    for (size_t i = 0; i < LAP_COUNT(first) && status == 0; i++)
        if (first[i])
            status = write_entry(packing, first[i]->name, &first[i]->content, err);
    lap_compressor_end_frame(&packing->compressor);
    LAP_VEC_FOR (file, &files->files)
        if (status == 0 && file != first[0] && file != first[1])
            status = write_entry(packing, file->name, &file->content, err);
    if (status == 0 && archive_write_close(packing->archive) != ARCHIVE_OK)
        status = fail_archive(packing->archive, err);
    lap_compressor_end_frame(&packing->compressor);
    return status;
}

static void end_packing(struct packing *packing)
{
    archive_write_free(packing->archive);
    lap_compressor_close(&packing->compressor);
}

int lap_pack_write(const struct lap_unpacked *files, const char *name, struct lap_out *out,
                   struct lap_problems *problems, struct lap_error *err)
{
    LAP_SCOPED(end_packing) struct packing packing = {.archive = archive_write_new(), name};

    if (!packing.archive || lap_compressor_open(&packing.compressor, out, err) < 0)
        return lap_fail_memory(err);
    /* GNU's format stores names as the bytes that they are, whatever the locale. */
    if (archive_write_set_format_gnutar(packing.archive) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(packing.archive, 0) != ARCHIVE_OK ||
        archive_write_open(packing.archive, &packing, NULL, write_block, NULL) != ARCHIVE_OK)
        return fail_archive(packing.archive, err);

    int status = write_entries(&packing, files, err);
    if (status == 0 && !out->error &&
        (packing.size > lap_pack_limit(packing.compressor.written) ||
         files->files.count >= LAP_PACK_MAX_ENTRIES))
        lap_problem(problems, LAP_WARNING, NULL, LAP_NO_OFFSET,
                    "the pack is beyond the limits for reading it directly; unpack it with tar");
    return status;
}
