/*
 * Arenas whose process has gone. The owner's flock says which: pids mean nothing across containers.
 */
#include "arena/folders.h"
#include "base/macros.h"
#include "os/files.h"
#include "os/line.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

enum {
    NAME_DIGITS = 16,
    ABANDONED_AFTER_S = 60
};

struct census {
    size_t count;
    uint64_t bytes;
    struct timespec oldest_time;
    char oldest[32];
};

bool lap_arena_claim_orphan(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) == 0;
}

static bool is_arena_name(const char *name, const char *suffix)
{
    return strspn(name, "0123456789abcdef") == NAME_DIGITS && !strcmp(name + NAME_DIGITS, suffix);
}

/* A shared lock, so that a process that starts does not pass for the arena's owner for long. */
static bool is_our_orphan(int folder, const char *name, struct stat *status, bool *dumped)
{
    uint64_t mark = 0;
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return false;

    bool orphan = fstat(fd, status) == 0 && S_ISREG(status->st_mode) &&
                  status->st_uid == geteuid() && flock(fd, LOCK_SH | LOCK_NB) == 0;
    *dumped = orphan &&
              pread(fd, &mark, sizeof mark, offsetof(struct lap_arena, crash_dumped)) > 0 &&
              mark == LAP_CRASH_DUMPED;
    close(fd);
    return orphan;
}

static struct census take_census(int folder)
{
    struct lap_listing listing = {.fd = folder};
    struct census census = {0};
    struct stat status;

    lseek(folder, 0, SEEK_SET);
    for (const char *name; (name = lap_listing_next(&listing));) {
        bool unfinished = is_arena_name(name, LAP_ARENA_NEW_SUFFIX), dumped;

        if (!(unfinished || is_arena_name(name, LAP_ARENA_SUFFIX)) ||
            !is_our_orphan(folder, name, &status, &dumped))
            continue;
        if (unfinished || dumped) {
            if (dumped || time(NULL) - status.st_mtime > ABANDONED_AFTER_S)
                unlinkat(folder, name, 0);
            continue;
        }
        census.bytes += (uint64_t)status.st_blocks * 512;
        if (!census.count++ || status.st_mtim.tv_sec < census.oldest_time.tv_sec ||
            (status.st_mtim.tv_sec == census.oldest_time.tv_sec &&
             status.st_mtim.tv_nsec < census.oldest_time.tv_nsec)) {
            census.oldest_time = status.st_mtim;
            LAP_FORMAT(census.oldest, "%s", name);
        }
    }
    return census;
}

void lap_arena_cap_orphans(int folder)
{
    uint64_t most_bytes = LAP_MAX_ORPHAN_BYTES;
    struct statfs space;

    /* A container's /dev/shm is small, and the living need it more. */
    if (fstatfs(folder, &space) == 0 && space.f_blocks)
        most_bytes = LAP_MIN(most_bytes, (uint64_t)space.f_blocks * (uint64_t)space.f_bsize / 4);
    for (;;) {
        struct census census = take_census(folder);

        if (census.count <= 1 || (census.count <= LAP_MAX_ORPHANS && census.bytes <= most_bytes) ||
            unlinkat(folder, census.oldest, 0) < 0)
            return;
    }
}
