/* Finds the traces in folders on disk. */
#include "open/opener.h"

#include "base/file.h"
#include "base/macros.h"
#include "base/pool.h"
#include "format/files.h"

#include <dirent.h>
#include <sys/stat.h>

/* A folder's entries but the hidden ones, in the order in which people count. */
struct listing {
    struct lap_pool pool;
    LAP_VEC(struct lap_ctf_file) files;
    LAP_VEC(const char *) folders;
    struct lap_ctf_file metadata;
};

static void free_listing(struct listing *listing)
{
    LAP_VEC_FREE(&listing->files);
    LAP_VEC_FREE(&listing->folders);
    lap_pool_free(&listing->pool);
}

static const char *join(struct listing *listing, const char *folder, const char *name)
{
    LAP_AUTO_FREE char *path = lap_path_join(folder, name);

    return path ? lap_pool_string(&listing->pool, path) : NULL;
}

/* Streams are opened again and again, so by a path that a later chdir() does not change. */
static bool add_entry(struct listing *listing, const char *folder, const char *absolute,
                      const char *name)
{
    struct lap_ctf_file file = {join(listing, folder, name), join(listing, absolute, name)};
    struct stat status;

    if (!file.label || !file.path)
        return false;
    /* A broken link stays a file, so that failing to read it is reported. */
    if (stat(file.path, &status) < 0)
        status = (struct stat){.st_mode = S_IFREG, .st_size = 1};
    if (S_ISDIR(status.st_mode))
        return LAP_VEC_PUSH(&listing->folders, file.label);
    file.size = (uint64_t)status.st_size;
    if (strcmp(name, LAP_METADATA_FILE) == 0)
        listing->metadata = (struct lap_ctf_file){file.label, file.label, NULL, file.size};
    else if (S_ISREG(status.st_mode))
        return LAP_VEC_PUSH(&listing->files, file);
    return true;
}

static int list(const char *path, const char *only, struct listing *listing, struct lap_error *err)
{
    LAP_AUTO_FREE char *absolute = realpath(path, NULL);
    LAP_AUTO_FREE struct dirent **entries = NULL;
    int count = absolute ? scandir(path, &entries, NULL, versionsort) : -1;
    bool listed = true;

    if (count < 0)
        return lap_fail_errno(err, path, "cannot open");
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;

        if (name[0] != '.' &&
            (!only || strcmp(name, only) == 0 || strcmp(name, LAP_METADATA_FILE) == 0))
            listed &= add_entry(listing, path, absolute, name);
        free(entries[i]);
    }
    return listed ? 0 : lap_fail_memory(err);
}

static bool is_first_visit(struct lap_opener *opener, const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return true;

    uint64_t key = lap_hash(&status.st_ino, sizeof status.st_ino, status.st_dev);
    return !lap_map_get(&opener->visited, key) && lap_map_put(&opener->visited, key, opener);
}

static void add_history(struct lap_opener *opener, const char *path, const struct lap_trace *dump)
{
    LAP_SCOPED(free_listing) struct listing listing = {0};
    const char *folder = join(&listing, path, LAP_HISTORY_FOLDER);
    struct lap_error fault;

    if (!folder || access(folder, F_OK) < 0)
        return;
    lap_opener_note(opener, list(folder, NULL, &listing, &fault), &fault);
    lap_opener_add_history(opener, listing.files.items, listing.files.count, dump);
}

void lap_opener_add_folder(struct lap_opener *opener, const char *path, const char *only)
{
    LAP_SCOPED(free_listing) struct listing listing = {0};
    const struct lap_trace *dump = NULL;
    struct lap_error fault;

    if (!is_first_visit(opener, path))
        return;
    lap_opener_note(opener, list(path, only, &listing, &fault), &fault);
    if (listing.metadata.label)
        dump = lap_opener_add_ctf(opener, &(struct lap_ctf_folder){path, listing.metadata,
                                                                   listing.files.items,
                                                                   listing.files.count});
    if (dump && !only)
        add_history(opener, path, dump);
    for (const char *const *name = lap_dump_recordings; dump && !only && *name; name++) {
        const char *recording = join(&listing, path, *name);

        if (recording && access(recording, F_OK) == 0)
            lap_opener_add_recording(opener, recording, recording, dump);
    }
    LAP_VEC_FREE(&listing.files);
    LAP_VEC_FOR (folder, &listing.folders)
        lap_opener_add_folder(opener, *folder, NULL);
}

void lap_opener_add_loose_files(struct lap_opener *opener, const char *path)
{
    LAP_SCOPED(free_listing) struct listing listing = {0};

    if (list(path, NULL, &listing, NULL) < 0 || listing.metadata.label)
        return;
    LAP_VEC_FOR (file, &listing.files)
        if (!lap_opener_add_recording(opener, file->label, file->label, NULL))
            lap_opener_add_pack(opener, file->label);
}
