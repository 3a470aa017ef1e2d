#include "history/journal.h"

#include "arena/folders.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/scope.h"
#include "dump/dump.h"
#include "format/files.h"
#include "os/files.h"
#include "os/line.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define CREATE (O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC)

struct name {
    char text[32];
};

static struct name segment_name(uint32_t number)
{
    struct name name;

    LAP_FORMAT(name.text, LAP_SEGMENT_PREFIX "%010u", number);
    return name;
}

char *lap_journal_path(const char *dump_folder, const struct lap_identity *identity)
{
    char *path;

    return asprintf(&path, "%s/" LAP_JOURNALS_FOLDER "/%d-%" PRIx64 "-%" PRIx64, dump_folder,
                    identity->pid, identity->start.clock_ns,
                    identity->start.counter ^ identity->pid_namespace) < 0
               ? NULL
               : path;
}

static int create_folder(struct lap_journal *journal)
{
    int folder = lap_folder_open(journal->path);

    if (folder < 0)
        return -folder;
    flock(folder, LOCK_EX);
    journal->folder = folder;
    return 0;
}

static int start_segment(struct lap_journal *journal, uint64_t time_ns)
{
    int error = journal->folder < 0 ? create_folder(journal) : 0;
    LAP_AUTO_CLOSE int fd =
        error ? -1 : openat(journal->folder, segment_name(journal->number + 1).text, CREATE, 0600);

    if (fd < 0)
        return error ? error : errno;
    if (journal->fd >= 0 &&
        !LAP_VEC_PUSH(&journal->sealed,
                      ((struct lap_sealed_segment){journal->number, journal->size, time_ns})))
        return ENOMEM;
    lap_close_at_exit(&journal->fd);
    journal->fd = lap_take_fd(&fd);
    journal->number++;
    journal->size = 0;
    return 0;
}

int lap_journal_append(struct lap_journal *journal, const struct lap_block *block, uint64_t limit)
{
    int error =
        journal->fd < 0 || journal->size >= limit ? start_segment(journal, block->time_ns) : 0;
    size_t size = lap_block_size(block);

    if (error)
        return error;
    /* A write past RLIMIT_FSIZE would raise a signal. */
    if (journal->size + size > lap_file_size_limit())
        return EFBIG;

    ssize_t written = pwrite(journal->fd, block, size, (off_t)journal->size);
    if (written != (ssize_t)size) {
        error = written < 0 ? errno : ENOSPC;
        return ftruncate(journal->fd, (off_t)journal->size) < 0 ? errno : error;
    }
    journal->size += size;
    journal->total += size;
    return 0;
}

void lap_journal_drop_oldest(struct lap_journal *journal)
{
    struct lap_sealed_segment *oldest = journal->sealed.items;

    unlinkat(journal->folder, segment_name(oldest->number).text, 0);
    journal->total -= oldest->size;
    memmove(oldest, oldest + 1, --journal->sealed.count * sizeof *oldest);
}

void lap_journal_remove(const char *path)
{
    LAP_AUTO_CLOSE int folder = open(path, OPEN_FOLDER);
    struct lap_listing listing = {.fd = folder};
    LAP_AUTO_FREE char *copy = strdup(path);

    /* The state first: without it, what a reset leaves of the rest is never taken for a history. */
    if (unlinkat(folder, LAP_JOURNAL_STATE, 0) == 0)
        fsync(folder);
    for (const char *name; (name = lap_listing_next(&listing));)
        unlinkat(folder, name, 0);
    if (rmdir(path) == 0 && copy)
        rmdir(dirname(copy));
}

void lap_journal_close(struct lap_journal *journal)
{
    if (journal->folder >= 0)
        lap_journal_remove(journal->path);
    lap_close_at_exit(&journal->fd);
    lap_close_at_exit(&journal->folder);
    LAP_VEC_FREE(&journal->sealed);
    free(journal->path);
    *journal = lap_journal_at(NULL);
}

int lap_journal_claim(const char *path)
{
    LAP_AUTO_CLOSE int folder = open(path, OPEN_FOLDER);
    struct stat status;

    return folder >= 0 && fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
                   flock(folder, LOCK_EX | LOCK_NB) == 0
               ? lap_take_fd(&folder)
               : -1;
}

static void sync_at(int folder, const char *name, int (*sync)(int))
{
    LAP_AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);

    if (fd >= 0)
        sync(fd);
}

void lap_journal_sync(int folder, uint32_t first, uint32_t last, bool has_new_names)
{
    for (uint32_t number = LAP_MAX(first, 1); number <= last; number++)
        sync_at(folder, segment_name(number).text, fdatasync);
    if (has_new_names)
        fsync(folder);
    if (first == 0) {
        sync_at(folder, "..", fsync);
        sync_at(folder, "../..", fsync);
    }
}

bool lap_copy_sparse(int from, int to, off_t size)
{
    for (off_t start = 0; (start = lseek(from, start, SEEK_DATA)) >= 0 && start < size;) {
        off_t end = lseek(from, start, SEEK_HOLE);

        end = LAP_MIN(end, size);
        if (end < 0 || lseek(to, start, SEEK_SET) < 0)
            return false;
        while (start < end)
            if (sendfile(to, from, &start, (size_t)(end - start)) <= 0)
                return false;
    }
    return ftruncate(to, size) == 0;
}

/* The copy appears whole, or not at all. */
static bool copy_file(int from, off_t size, int folder, const char *name, bool durable)
{
    LAP_AUTO_CLOSE int to = openat(folder, LAP_PARTIAL_FILE, CREATE, 0600);

    if (to >= 0 && lap_copy_sparse(from, to, size) && (!durable || fdatasync(to) == 0) &&
        renameat(folder, LAP_PARTIAL_FILE, folder, name) == 0)
        return true;

    int error = errno;
    unlinkat(folder, LAP_PARTIAL_FILE, 0);
    errno = error;
    return false;
}

int lap_journal_save_state(int folder, int state, bool durable)
{
    return copy_file(state, lseek(state, 0, SEEK_END), folder, LAP_JOURNAL_STATE, durable) ? 0
                                                                                           : errno;
}

int lap_journal_list(const char *path, struct lap_pool *pool, lap_segment_files *out,
                     struct lap_error *err)
{
    LAP_AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, versionsort);
    bool listed = true;

    if (count < 0)
        return lap_fail_errno(err, path, "cannot open");
    for (int i = 0; i < count; i++) {
        if (lap_is_numbered(entries[i]->d_name, LAP_SEGMENT_PREFIX)) {
            const char *file = lap_pool_format(pool, "%s/%s", path, entries[i]->d_name);

            listed &= file && LAP_VEC_PUSH(out, ((struct lap_segment_file){file, file}));
        }
        free(entries[i]);
    }
    return listed ? 0 : lap_fail_memory(err);
}

/* How much of a segment its blocks take: it may be being written, or a reset may have torn it. */
static off_t whole_size(const struct lap_segment_file *file)
{
    LAP_SCOPED(lap_block_coder_free) struct lap_block_coder coder = {0};
    lap_block_list blocks = {0};
    uint64_t size = 0;

    lap_segment_list(file, LAP_ALL_RINGS, NULL, &blocks, NULL);
    LAP_VEC_FOR (placed, &blocks) {
        if (placed->offset != size || lap_segment_read(&coder, file, placed, NULL, NULL) < 0)
            break;
        size += lap_block_size(&placed->block);
    }
    LAP_VEC_FREE(&blocks);
    return (off_t)size;
}

/* The newest segment is still growing, so the dump gets a copy. One that has just gone is left out.
 */
static bool add_segment(int folder, const struct lap_segment_file *file, bool is_newest)
{
    const char *name = strrchr(file->path, '/') + 1;

    if (!is_newest) {
        unlinkat(folder, LAP_PARTIAL_FILE, 0);
        if (linkat(AT_FDCWD, file->path, folder, LAP_PARTIAL_FILE, 0) == 0) {
            bool added = renameat(folder, LAP_PARTIAL_FILE, folder, name) == 0;

            /* Renaming one link to a file over another leaves both. */
            unlinkat(folder, LAP_PARTIAL_FILE, 0);
            return added;
        }
    }

    LAP_AUTO_CLOSE int from = open(file->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (from < 0)
        return errno == ENOENT;
    return copy_file(from, is_newest ? whole_size(file) : lseek(from, 0, SEEK_END), folder, name,
                     false);
}

static bool add_flag(int folder, const char *name)
{
    LAP_AUTO_CLOSE int fd = openat(folder, name, CREATE, 0600);

    return fd >= 0;
}

int lap_journal_attach(const char *path, const char *dump, struct lap_attachment what,
                       struct lap_error *err)
{
    LAP_AUTO_FREE char *target = lap_path_join(dump, LAP_HISTORY_FOLDER);
    LAP_AUTO_CLOSE int folder = target ? open(target, OPEN_FOLDER) : -1;
    LAP_SCOPED(lap_pool_free) struct lap_pool pool = {0};
    lap_segment_files files = {0};

    if (folder < 0 || access(path, F_OK) < 0)
        return errno == ENOENT ? 0 : lap_fail_errno(err, folder < 0 ? target : path, "cannot open");

    int status = lap_journal_list(path, &pool, &files, err);
    for (size_t i = 0; status == 0 && i < files.count; i++)
        if (!add_segment(folder, &files.items[i], i + 1 == files.count))
            status = lap_fail_errno(err, target, "cannot add the history");
    LAP_VEC_FREE(&files);
    if ((what.past && !add_flag(folder, LAP_PAST_FLAG)) ||
        (what.after && !add_flag(folder, LAP_AFTER_FLAG)))
        status = lap_fail_errno(err, target, "cannot add the history");
    if (what.durable)
        lap_dump_sync(folder);
    return status;
}
