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
#include <linux/magic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    PREFERRED_FD = 500, /* Out of the way of programs that count on getting the lowest. */
    KEPT_FREE = 512 << 20,
};

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

static uint64_t whole_pages(uint64_t size)
{
    uint64_t page = (uint64_t)getpagesize();

    return LAP_ROUND_UP(size, page);
}

/*
 * The program may need the same tmpfs, and gets SIGBUS if it is full. So one arena takes at most a
 * quarter of it, and none takes anything once half is in use, or on a large one all but KEPT_FREE.
 */
static bool is_within_share(int fd, uint64_t offset, uint64_t size)
{
    struct statfs space;

    if (fstatfs(fd, &space) < 0 || space.f_type != TMPFS_MAGIC || !space.f_blocks)
        return true;

    uint64_t total = (uint64_t)space.f_blocks * (uint64_t)space.f_bsize;
    uint64_t available = (uint64_t)space.f_bavail * (uint64_t)space.f_bsize;
    return offset + size <= total / 4 && available >= size + LAP_MIN(total / 2, KEPT_FREE);
}

static int reserve(int fd, uint64_t offset, uint64_t size)
{
    if (offset + size > lap_file_size_limit())
        return -EFBIG;
    return -posix_fallocate(fd, (off_t)offset, (off_t)size);
}

static void *map_unforked(int fd, uint64_t offset, uint64_t size, int flags)
{
    void *memory = lap_map(size, PROT_READ | PROT_WRITE, flags, fd, offset);

    if (memory)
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

    int status = flock(fd, LOCK_EX) < 0                   ? -errno
                 : is_within_share(fd, 0, LAP_ARENA_SIZE) ? reserve(fd, 0, LAP_ARENA_SIZE)
                                                          : -ENOSPC;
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
    session->file_size = whole_pages(LAP_ARENA_SIZE);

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
    /* Not in a forked child, or a server would log it for each worker. */
    if (!lap_recorder.latest_session && !lap_recorder.is_forked)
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

    lap_unmap(session->arena, LAP_ARENA_SIZE);
    for (size_t i = 0; i < LAP_COUNT(session->claimed_parts); i++)
        if (session->claimed_parts[i].size)
            lap_unmap((void *)session->claimed_parts[i].place.address,
                      session->claimed_parts[i].size);
    if (session->fd < 0)
        return;
    unpublished_path(session, path);
    unlink(path);
    close(session->fd);
}

/*
 * Maps memory once more, read-only and for children too: over `view`, unless that is NULL. It is at
 * that offset in the file, or anonymous if `fd` is negative.
 */
static void *show(void *memory, size_t size, int fd, uint64_t offset, void *view)
{
    if (fd >= 0) {
        view = mmap(view, size, PROT_READ, MAP_SHARED | (view ? MAP_FIXED : 0), fd, (off_t)offset);
    } else {
        /* An old size of 0 asks for a second mapping of the same pages. */
        view = mremap(memory, 0, size, MREMAP_MAYMOVE | (view ? MREMAP_FIXED : 0), view);
        if (view != MAP_FAILED) {
            madvise(view, size, MADV_DOFORK);
            mprotect(view, size, PROT_READ);
        }
    }
    if (view == MAP_FAILED)
        return NULL;
    lap_footprint_add(view, size);
    madvise(view, size, MADV_DONTDUMP);
    return view;
}

int lap_storage_show(const struct lap_session *session)
{
    for (size_t i = 0; i < session->inherited_part_count; i++) {
        const struct lap_part *part = &session->claimed_parts[i];

        if (!show((void *)part->place.address, part->size, part->place.offset ? session->fd : -1,
                  part->place.offset, part->view))
            return -errno;
    }
    return show(session->arena, LAP_ARENA_SIZE, session->fd, 0, lap_recorder.view.arena) ? 0
                                                                                         : -errno;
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

/* The descriptor still serves after a chroot or a change of user, and the path after a close. */
static int borrow_descriptor(const struct lap_session *session)
{
    if (is_arena(session, session->fd))
        return session->fd;

    int fd = session->identity.path[0]
                 ? open(session->identity.path, O_RDWR | O_NOFOLLOW | O_CLOEXEC)
                 : -1;
    if (fd < 0 || is_arena(session, fd))
        return fd;
    close(fd);
    return -1;
}

static void return_descriptor(const struct lap_session *session, int fd)
{
    if (fd >= 0 && fd != session->fd)
        close(fd);
}

/*
 * Maps a new piece of the file, of which `first` and the last page are reserved; NULL if it cannot.
 * With that page the file is long enough for the rest.
 */
static void *append(struct lap_session *session, int fd, uint64_t size, struct lap_range first,
                    uint64_t *offset)
{
    size = whole_pages(size);
    /* A piece that is refused would still move the file's end, and keep smaller ones out. */
    if (fd < 0 || !is_within_share(fd, session->file_size, size))
        return NULL;
    *offset = atomic_fetch_add(&session->file_size, size);
    if ((first.size < size && reserve(fd, *offset + size - 1, 1) < 0) ||
        reserve(fd, *offset + first.start, first.size) < 0)
        return NULL;
    return map_unforked(fd, *offset, size, MAP_SHARED);
}

/* Brings in the pages of a mapping, and fails where writing them would raise SIGBUS. */
static bool populate(void *memory, size_t size)
{
    uintptr_t within = (uintptr_t)memory % (uintptr_t)getpagesize();

    return madvise((char *)memory - within, size + within, MADV_POPULATE_WRITE) == 0;
}

static void set_place(struct lap_writer *writer, uint64_t offset, void *ring)
{
    writer->place.offset = offset;
    writer->place.address = (uintptr_t)ring;
    writer->place.check = lap_ring_place_check(&writer->place);
}

static void count_all_as_reserved(struct lap_writer *writer)
{
    writer->reserved = writer->place.packet_count;
    writer->rare_reserved = writer->rare_count;
}

/* Only the first packet is reserved now, so that a thread's first event is quick. */
static bool add_file_ring(struct lap_session *session, int fd, struct lap_writer *writer)
{
    size_t size = lap_writer_ring_size(writer), packet = lap_writer_packet_size(writer);
    uint64_t offset;
    char *ring = append(session, fd, size, (struct lap_range){packet, packet}, &offset);

    if (!ring)
        return false;
    writer->reserved = 1;
    /* Before Linux 5.14 the rest could be reserved only through a descriptor, which may be gone. */
    if (!populate(ring + packet, 1)) {
        count_all_as_reserved(writer);
        if (reserve(fd, offset, size) < 0) {
            lap_unmap(ring, size);
            return false;
        }
    }
    set_place(writer, offset, ring);
    return true;
}

bool lap_storage_add_ring(struct lap_session *session, struct lap_writer *writer)
{
    const struct lap_settings *settings = &lap_recorder.settings;

    /* Large packets are begun less often, but a wrap costs a whole one: keep sixteen or more. */
    while (writer->shift < LAP_MAX_PACKET_SHIFT &&
           settings->ring >= 32 * lap_writer_packet_size(writer))
        writer->shift++;
    writer->place.packet_count =
        (uint32_t)((settings->ring - 1) / lap_writer_packet_size(writer) + 1);
    writer->rare_count = (uint16_t)(settings->rare / LAP_PACKET_SIZE);

    int fd = borrow_descriptor(session);
    bool in_file = add_file_ring(session, fd, writer);
    return_descriptor(session, fd);
    if (!in_file) {
        count_all_as_reserved(writer);
        set_place(writer, 0, map_unforked(-1, 0, lap_writer_ring_size(writer), MAP_PRIVATE));
    }
    return writer->place.address != 0;
}

static void copy_packet(const struct lap_writer *writer, char *ring, const void *packet,
                        size_t size)
{
    memcpy(ring + ((uintptr_t)packet - writer->place.address), packet, size);
}

/* Replaces the ring's mapping with private memory that holds the same. The file keeps its part. */
static bool move_out_of_file(struct lap_writer *writer)
{
    size_t size = lap_writer_ring_size(writer);
    void *ring = (void *)writer->place.address;
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (copy == MAP_FAILED)
        return false;
    madvise(copy, size, MADV_DONTFORK);
    for (uint32_t i = 1; i <= writer->reserved; i++)
        copy_packet(writer, copy, lap_writer_packet(writer, i % writer->place.packet_count),
                    lap_writer_packet_size(writer));
    for (uint32_t i = 1; i <= writer->rare_reserved; i++)
        copy_packet(writer, copy, lap_writer_rare_packet(writer, i % writer->rare_count),
                    LAP_PACKET_SIZE);
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, ring) != ring) {
        munmap(copy, size);
        return false;
    }

    writer->entry->moved_from = writer->place.offset;
    set_place(writer, 0, ring);
    writer->entry->place = writer->place;
    count_all_as_reserved(writer);
    return true;
}

/* Counts the packet in *count. False if there is no memory for it anywhere. */
static bool reserve_packet(struct lap_writer *writer, void *packet, size_t size, uint32_t *count)
{
    int saved = errno;
    bool reserved = is_within_share(writer->session->fd, 0, size) && populate(packet, size);

    errno = saved;
    if (reserved) {
        ++*count;
        return true;
    }

    LAP_CRITICAL_SECTION;
    return move_out_of_file(writer);
}

bool lap_storage_reserve_packet(struct lap_writer *writer)
{
    uint32_t count = writer->place.packet_count;

    return writer->reserved == count ||
           reserve_packet(writer, lap_writer_packet(writer, (writer->reserved + 1) % count),
                          lap_writer_packet_size(writer), &writer->reserved);
}

bool lap_storage_reserve_rare_packet(struct lap_writer *writer)
{
    uint32_t count = writer->rare_count;

    return writer->rare_reserved == count ||
           reserve_packet(writer,
                          lap_writer_rare_packet(writer, (writer->rare_reserved + 1) % count),
                          LAP_PACKET_SIZE, &writer->rare_reserved);
}

/* `view` is that of the parent's part, which lap_storage_show() will replace; NULL makes one. */
static const struct lap_part *claim_part(struct lap_session *session, size_t size, void *view)
{
    uint32_t index = atomic_fetch_add(&session->claimed_part_count, 1);

    if (index >= LAP_COUNT(session->claimed_parts))
        return NULL;

    struct lap_part *part = &session->claimed_parts[index];
    int fd = borrow_descriptor(session);
    uint64_t offset;
    void *memory = append(session, fd, size, (struct lap_range){0, size}, &offset);
    if (!memory) {
        offset = 0;
        memory = map_unforked(-1, 0, size, MAP_SHARED);
    }
    if (memory) {
        *part = (struct lap_part){{offset, (uintptr_t)memory},
                                  size,
                                  view ? view : show(memory, size, offset ? fd : -1, offset, NULL)};
        part->place.check = lap_part_place_check(&part->place);
    }
    return_descriptor(session, fd);
    return part->view ? part : NULL;
}

void lap_storage_publish_places(struct lap_session *session)
{
    for (size_t table = 0; table < LAP_TABLES; table++) {
        for (size_t number = 0; number < LAP_TABLE_PARTS; number++) {
            const struct lap_part *part = session->chosen_parts[table][number];

            if (part)
                session->arena->places[table][number] =
                    session->arena->spare_places[table][number] = part->place;
        }
    }
}

void lap_storage_grow(struct lap_tables *tables, enum lap_table table, unsigned number)
{
    struct lap_session *session = LAP_CONTAINER(tables, struct lap_session, tables);
    unsigned char *_Atomic *view = &lap_recorder.view.of[table].parts[number];
    bool inherits = !atomic_load(&session->view_is_ours);
    const struct lap_part *chosen = NULL;
    LAP_CRITICAL_SECTION;

    if (inherits && !*view)
        return;

    const struct lap_part *part =
        claim_part(session, lap_part_size(number), inherits ? *view : NULL);
    if (part &&
        !atomic_compare_exchange_strong(&session->chosen_parts[table][number], &chosen, part))
        part = chosen;
    if (!part)
        return;
    /* Every racer does this, so that none has to wait for another. */
    lap_storage_publish_places(session);
    atomic_store(view, part->view);
    /* Release, with lap_table_at(): whoever uses the part finds its place and its view set. */
    atomic_store(&tables->of[table].parts[number], (unsigned char *)part->place.address);
}
