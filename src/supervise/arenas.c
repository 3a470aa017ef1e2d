#include "supervise/arenas.h"

#include "arena/folders.h"
#include "base/file.h"
#include "dump/dump.h"
#include "os/files.h"
#include "os/line.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <sys/file.h>

/* Someone who only asks whether an arena is an orphan holds its lock for a moment. */
enum {
    CLAIM_TRIES = 5,
    CLAIM_PAUSE_US = 2000
};

static const char *name_of(const struct lap_arena_file *file)
{
    const char *slash = strrchr(file->path, '/');

    return slash ? slash + 1 : file->path;
}

static int open_file(struct lap_arena_file *file, struct lap_error *err)
{
    /* O_PATH first, since merely opening a device can set it off. */
    LAP_AUTO_CLOSE int place = openat(file->folder, name_of(file), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    char again[32];

    if (place < 0 || fstat(place, &file->status) < 0)
        return lap_fail_errno(err, NULL, "cannot open the arena");
    if (!S_ISREG(file->status.st_mode))
        return lap_fail(err, LAP_BAD_DATA, LAP_NO_OFFSET, "an arena must be a regular file");
    LAP_FORMAT(again, "/proc/self/fd/%d", place);
    file->fd = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file->fd < 0)
        return lap_fail_errno(err, NULL, "cannot open the arena");

    struct lap_file_memory bytes = lap_file_memory(file->fd);
    int status = lap_dump_read_identity(&bytes.memory, 0, &file->identity);
    if (status == -EPROTO)
        return lap_fail(err, LAP_UNSUPPORTED, LAP_NO_OFFSET, "a later lastlap made this arena");
    file->whole = status == 0;
    if (!file->whole)
        memset(&file->identity, 0, sizeof file->identity);
    return 0;
}

int lap_arena_file_open(const char *path, struct lap_arena_file **out, struct lap_error *err)
{
    size_t size = strlen(path) + 1;
    LAP_AUTO_FREE char *copy = strdup(path);
    LAP_AUTO(lap_arena_file_close) struct lap_arena_file *file = NULL;

    if (!copy || !(file = calloc(1, sizeof *file + size)))
        return lap_fail_memory(err);
    memcpy(file->path, path, size);
    file->fd = -1;
    file->folder = open(dirname(copy), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (file->folder < 0)
        return lap_fail_errno(err, path, "cannot open the arena's folder");

    int status = lap_fail_in(err, path, open_file(file, err));
    if (status == 0)
        *out = LAP_TAKE(file);
    return status;
}

void lap_arena_file_close(struct lap_arena_file *file)
{
    if (!file)
        return;
    lap_close_at_exit(&file->fd);
    lap_close_at_exit(&file->folder);
    free(file);
}

bool lap_arena_file_is_orphan(const struct lap_arena_file *file)
{
    return flock(file->fd, LOCK_SH | LOCK_NB) == 0 && flock(file->fd, LOCK_UN) == 0;
}

bool lap_arena_file_is_spent(const struct lap_arena_file *file)
{
    uint64_t mark;

    return pread(file->fd, &mark, sizeof mark, offsetof(struct lap_arena, crash_dumped)) ==
               sizeof mark &&
           mark == LAP_CRASH_DUMPED;
}

bool lap_arena_file_claim(const struct lap_arena_file *file)
{
    struct stat status;

    for (int i = 0; i < CLAIM_TRIES && lap_arena_file_is_orphan(file); i++) {
        if (lap_arena_claim_orphan(file->fd))
            return fstat(file->fd, &status) == 0 && status.st_nlink > 0;
        usleep(CLAIM_PAUSE_US);
    }
    return false;
}

int lap_arena_file_remove(const struct lap_arena_file *file, struct lap_error *err)
{
    if (unlinkat(file->folder, name_of(file), 0) < 0 && errno != ENOENT)
        return lap_fail_errno(err, file->path, "cannot remove the arena");
    return 0;
}

bool lap_arena_path_of_mapping(const char *mapped, char path[LAP_MAX_PATH])
{
    static const char *const forms[] = {
        "/*" LAP_ARENA_SUFFIX,
        "/*" LAP_ARENA_SUFFIX " (deleted)",
        "/*" LAP_ARENA_NEW_SUFFIX " (deleted)",
    };

    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        if (lap_glob_match(lap_text_of(forms[i]), mapped)) {
            lap_format(path, LAP_MAX_PATH, "%.*s" LAP_ARENA_SUFFIX,
                       (int)(strrchr(mapped, '.') - mapped), mapped);
            return true;
        }
    }
    return false;
}

static int visit_folder(const char *folder, struct lap_problems *problems, lap_arena_visitor *visit,
                        void *context)
{
    LAP_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct lap_listing listing = {.fd = fd};
    int status = 0;

    if (fd < 0 && errno != ENOENT)
        lap_problem(problems, LAP_WARNING, folder, LAP_NO_OFFSET, "cannot list the arenas: %s",
                    strerror(errno));
    for (const char *name; status == 0 && (name = lap_listing_next(&listing));) {
        LAP_AUTO_FREE char *path = lap_path_join(folder, name);
        LAP_AUTO(lap_arena_file_close) struct lap_arena_file *file = NULL;
        struct lap_error err;

        if (!path || !lap_glob_match(lap_text_of("*" LAP_ARENA_SUFFIX), name))
            continue;
        if (lap_arena_file_open(path, &file, &err) == 0)
            status = visit(&file, context);
        else if (problems && err.system_error != ENOENT)
            problems->report(problems, LAP_WARNING, &err);
    }
    return status;
}

static int visit_every_user(struct lap_problems *problems, lap_arena_visitor *visit, void *context)
{
    LAP_SCOPED(globfree) glob_t folders = {0};
    char pattern[LAP_MAX_PATH];
    int status = 0;

    lap_default_arena_dir(0, pattern);
    pattern[strlen(pattern) - 1] = '*'; /* In place of the uid. */
    if (glob(pattern, GLOB_ONLYDIR, NULL, &folders) != 0)
        return 0;
    for (size_t i = 0; status == 0 && i < folders.gl_pathc; i++)
        status = visit_folder(folders.gl_pathv[i], problems, visit, context);
    return status;
}

int lap_arenas_visit(const char *folder, struct lap_problems *problems, lap_arena_visitor *visit,
                     void *context)
{
    char own[LAP_MAX_PATH];

    folder = folder ? folder : getenv("LASTLAP_ARENA_DIR");
    if (folder && *folder)
        return visit_folder(folder, problems, visit, context);
    if (geteuid() == 0)
        return visit_every_user(problems, visit, context);
    lap_default_arena_dir(geteuid(), own);
    return visit_folder(own, problems, visit, context);
}
