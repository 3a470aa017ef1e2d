/*
 * The arena's file and its mappings.
 *
 * The flock that says "alive" is held by the writable mapping alone, whose descriptor is closed. So
 * it outlasts a program that closes every descriptor, and as that mapping is MADV_DONTFORK, no
 * child inherits it. Space is reserved before it is mapped: a full tmpfs must not become SIGBUS.
 */
#include "arena/check.h"
#include "arena/folders.h"
#include "base/macros.h"
#include "os/line.h"
#include "record/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Out of the way of programs that count on getting the lowest descriptors. */
enum {
    PREFERRED_FD = 500
};

static int reserve(int fd, uint64_t offset, uint64_t size)
{
    if (offset + size > lap_file_size_limit())
        return -EFBIG;
    return -posix_fallocate(fd, (off_t)offset, (off_t)size);
}

static void *map_unforked(int fd, uint64_t offset, uint64_t size, int flags)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | (fd < 0 ? MAP_ANONYMOUS : 0),
                        fd, (off_t)offset);

    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

/* The path under which the arena is made. */
static void unpublished_path(const struct lap_session *session, char out[LAP_MAX_PATH])
{
    size_t stem = strlen(session->identity.path) - strlen(LAP_ARENA_SUFFIX);

    lap_format(out, LAP_MAX_PATH, "%.*s" LAP_ARENA_NEW_SUFFIX, (int)stem, session->identity.path);
}

/* A second open file, which does not share the lock. */
static int keep_descriptor(struct lap_session *session, int folder, const char *name)
{
    int fd = openat(folder, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    struct stat status = {0};

    if (fd < 0)
        return -errno;
    session->fd = fcntl(fd, F_DUPFD_CLOEXEC, PREFERRED_FD);
    if (session->fd < 0)
        session->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

    int error = session->fd < 0 || fstat(fd, &status) < 0 ? -errno : 0;
    close(fd);
    if (error)
        return error;
    session->device = status.st_dev;
    session->inode = status.st_ino;
    return 0;
}

static int create_in(struct lap_session *session, int folder, const char *folder_path)
{
    uint64_t random = lap_random();
    char name[32];

    LAP_FORMAT(name, "%016lx" LAP_ARENA_NEW_SUFFIX, random);
    if (LAP_FORMAT(session->identity.path, "%s/%016lx" LAP_ARENA_SUFFIX, folder_path, random) ==
        sizeof session->identity.path - 1)
        return -ENAMETOOLONG;

    int fd = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;

    int status = flock(fd, LOCK_EX) < 0 ? -errno : reserve(fd, 0, LAP_ARENA_SIZE);
    if (status == 0)
        status = keep_descriptor(session, folder, name);
    if (status == 0 && !(session->arena = map_unforked(fd, 0, LAP_ARENA_SIZE, MAP_SHARED)))
        status = -errno;
    close(fd);
    if (status < 0)
        unlinkat(folder, name, 0);
    return status;
}

int lap_storage_create(struct lap_session *session)
{
    const char *path = lap_recorder.settings.arena_dir;
    char default_path[LAP_MAX_PATH];

    if (!*path) {
        lap_default_arena_dir(geteuid(), default_path);
        path = default_path;
    }
    session->fd = -1;
    session->file_size = LAP_ARENA_SIZE;

    int folder = lap_folder_open(path), status = folder;
    if (folder >= 0) {
        lap_arena_cap_orphans(folder);
        status = create_in(session, folder, path);
        close(folder);
    }
    if (status == 0)
        return 0;
    if (session->fd >= 0)
        close(session->fd);
    session->fd = -1;
    session->identity.path[0] = '\0';
    if (!lap_recorder.latest_session)
        lap_say("no arena in %s (%s): recording in memory, which a kill will lose", path,
                lap_folder_error(-status));
    session->arena = map_unforked(-1, 0, LAP_ARENA_SIZE, MAP_SHARED);
    return session->arena ? 0 : -errno;
}

/*
 * By link and unlink, not by rename: the mappings then count as deleted files, which is what makes
 * gdb put them in a core.
 */
bool lap_storage_name(struct lap_session *session)
{
    char path[LAP_MAX_PATH];

    if (session->fd < 0)
        return true;
    unpublished_path(session, path);

    bool named =
        link(path, session->identity.path) == 0 || rename(path, session->identity.path) == 0;
    unlink(path);
    return named;
}

void lap_storage_destroy(struct lap_session *session)
{
    char path[LAP_MAX_PATH];

    munmap(session->arena, LAP_ARENA_SIZE);
    if (session->fd < 0)
        return;
    unpublished_path(session, path);
    unlink(path);
    close(session->fd);
}

int lap_storage_show(const struct lap_session *session)
{
    void *view = lap_recorder.view;

    if (session->fd >= 0) {
        if (mmap(view, LAP_ARENA_SIZE, PROT_READ, MAP_SHARED | MAP_FIXED, session->fd, 0) != view)
            return -errno;
    } else {
        /* An old size of 0 asks for a second mapping of the same pages. */
        if (mremap(session->arena, 0, LAP_ARENA_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, view) != view)
            return -errno;
        madvise(view, LAP_ARENA_SIZE, MADV_DOFORK);
        mprotect(view, LAP_ARENA_SIZE, PROT_READ);
    }
    madvise(view, LAP_ARENA_SIZE, MADV_DONTDUMP);
    return 0;
}

static bool is_arena(const struct lap_session *session, int fd)
{
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == session->device &&
           status.st_ino == session->inode;
}

void lap_storage_close_inherited(const struct lap_session *session)
{
    if (is_arena(session, session->fd))
        close(session->fd);
}

static void *map_ring_from(struct lap_session *session, int fd, uint64_t size, uint64_t *offset)
{
    *offset = atomic_fetch_add(&session->file_size, size);
    return reserve(fd, *offset, size) == 0
               ? map_unforked(fd, *offset, size, MAP_SHARED | MAP_POPULATE)
               : NULL;
}

bool lap_storage_add_ring(struct lap_session *session, uint64_t size, struct lap_ring_place *place)
{
    uint64_t mapped = LAP_ROUND_UP(size, LAP_ARENA_ALIGNMENT), offset = 0;
    void *ring = NULL;

    /*
     * The descriptor still serves after a chroot or a change of user, and the path after a close.
     */
    if (is_arena(session, session->fd)) {
        ring = map_ring_from(session, session->fd, mapped, &offset);
    } else if (session->identity.path[0]) {
        int fd = open(session->identity.path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);

        ring = is_arena(session, fd) ? map_ring_from(session, fd, mapped, &offset) : NULL;
        if (fd >= 0)
            close(fd);
    }
    if (!ring) {
        offset = 0;
        ring = map_unforked(-1, 0, mapped, MAP_PRIVATE | MAP_POPULATE);
    }
    *place = (struct lap_ring_place){offset, (uintptr_t)ring, (uint32_t)(size / LAP_PACKET_SIZE)};
    place->check = lap_ring_place_check(place);
    return ring != NULL;
}
