#include "views/report/fleet.h"

#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "base/scope.h"
#include "base/timespec.h"
#include "format/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

/* The first of a dump's files that a folder holds. One that has lost some is still a dump. */
static bool stat_trace(const char *folder, struct stat *status)
{
    static const char *const names[] = {LAP_METADATA_FILE, LAP_PROCESS_FILE, LAP_RING_PREFIX "0"};

    for (size_t i = 0; i < LAP_COUNT(names); i++) {
        LAP_AUTO_FREE char *path = lap_path_join(folder, names[i]);

        if (path && stat(path, status) == 0 && S_ISREG(status->st_mode))
            return true;
    }
    return false;
}

/* By name, so that a ruined pack is reported; by content, so that a renamed one is found. */
static bool is_pack(const FTSENT *entry)
{
    static const uint8_t zstd[] = {0x28, 0xb5, 0x2f, 0xfd};
    uint8_t start[sizeof zstd];

    if (lap_globs_select(lap_text_of("*.tar,*.tar.*,*.tgz,*.tzst,*.txz,*.tbz,*.tbz2,*.zip,*.age"),
                         entry->fts_name))
        return !lap_globs_select(lap_text_of("*.sha*,*.md5,*.sig,*.asc"), entry->fts_name);
    if (lap_glob_match(lap_text_of("*json.zst"), entry->fts_name))
        return false;

    LAP_AUTO_CLOSE int fd = open(entry->fts_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd >= 0 && read(fd, start, sizeof start) == sizeof start &&
           memcmp(start, zstd, sizeof zstd) == 0;
}

static int pass_over(FTS *tree, FTSENT *entry)
{
    fts_set(tree, entry, FTS_SKIP);
    return 0;
}

static int take(struct lap_fleet_walk *walk, FTS *tree, FTSENT *entry, struct lap_error *err)
{
    bool named = entry->fts_level == FTS_ROOTLEVEL, folder = entry->fts_info == FTS_D;

    if (!named && entry->fts_name[0] == '.')
        return pass_over(tree, entry);
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR) {
        lap_problem(walk->problems, LAP_DAMAGE, entry->fts_path, LAP_NO_OFFSET, "cannot open: %s",
                    strerror(entry->fts_errno));
        return 0;
    }
    if (!folder && (entry->fts_info == FTS_DP || !(named || entry->fts_info == FTS_F)))
        return 0;

    struct stat status = *entry->fts_statp;
    uint64_t identity[] = {status.st_dev, status.st_ino};
    uint64_t key = lap_hash(identity, sizeof identity, 0);
    if (lap_map_get(&walk->seen, key))
        return pass_over(tree, entry);
    /* Each of a file's hard links counts, as a copy would. */
    if ((folder || status.st_nlink == 1) && !lap_map_put(&walk->seen, key, walk))
        return lap_fail_memory(err);

    if (folder ? !stat_trace(entry->fts_path, &status) : !named && !is_pack(entry))
        return 0;
    pass_over(tree, entry);
    return walk->visit(walk, entry->fts_path, lap_timespec_ns(status.st_mtim), err);
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

int lap_fleet_walk(struct lap_fleet_walk *walk, const char *path, struct lap_error *err)
{
    char *roots[] = {(char *)path, NULL};
    FTS *tree = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
    int status = 0;

    if (!tree)
        return lap_fail_errno(err, path, "cannot open");
    for (FTSENT *entry; status >= 0 && (entry = fts_read(tree));)
        status = take(walk, tree, entry, err);
    fts_close(tree);
    return status;
}

struct newest {
    struct lap_fleet_walk walk;
    char *path;
    int64_t modified_ns;
};

static int keep_newest(struct lap_fleet_walk *walk, const char *path, int64_t modified_ns,
                       struct lap_error *err)
{
    struct newest *newest = LAP_CONTAINER(walk, struct newest, walk);

    if (newest->path && modified_ns < newest->modified_ns)
        return 0;
    free(newest->path);
    newest->path = strdup(path);
    newest->modified_ns = modified_ns;
    return newest->path ? 0 : lap_fail_memory(err);
}

int lap_fleet_newest(const char *folder, char **out, struct lap_error *err)
{
    struct newest newest = {{keep_newest}};
    int status = lap_fleet_walk(&newest.walk, folder, err);

    lap_map_free(&newest.walk.seen);
    *out = newest.path;
    return status;
}
