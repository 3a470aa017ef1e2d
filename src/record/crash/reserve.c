/*
 * What a crash dump needs, set aside while it can still be had: a stack, working memory, and for a
 * process that gives up the right to its dump folder, a folder of its own in there.
 */
#include "arena/clock.h"
#include "arena/folders.h"
#include "base/macros.h"
#include "dump/folder.h"
#include "format/files.h"
#include "os/files.h"
#include "os/line.h"
#include "record/crash.h"
#include "record/footprint.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define CLAIM_NAME ".claimed"

enum {
    WORKING_MEMORY = 16 << 20,
    LEAST_WORKING_MEMORY = 1 << 20,
    NEEDED_DESCRIPTORS = 8,
    PREFERRED_FD = 500,     /* Out of the way of programs that count on the lowest. */
    UNSHARE_RANGE = 1 << 1, /* CLOSE_RANGE_UNSHARE */
    CLONE_TREE = 1,         /* OPEN_TREE_CLONE */
    EMPTY_PATH = 0x1000,    /* AT_EMPTY_PATH */
};

static struct {
    char *stack;
    void *memory;
    size_t size;
    struct stat root;

    _Atomic bool has_folder;
    int folder;
    struct stat folder_status;
    char folder_path[LAP_MAX_PATH + 128];
    pid_t folder_maker;
} reserve;

void lap_reserve_prepare(void)
{
    struct rlimit space;
    /* Without the wrappers, it would count against the limit of a later mlockall(). */
    size_t size = lap_recorder.wrappers ? WORKING_MEMORY : LEAST_WORKING_MEMORY;

    if (getrlimit(RLIMIT_AS, &space) == 0)
        size = LAP_MIN(size, space.rlim_cur / 16 & -(uint64_t)LAP_ARENA_ALIGNMENT);
    reserve.stack = lap_map_private(LAP_DUMP_STACK);
    /* Until it is needed it is address space alone, even in a process that locks all it has. */
    reserve.memory = lap_map(size, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, -1, 0);
    reserve.size = reserve.memory ? size : 0;
    /* This also keeps it a mapping of its own, so that opening it needs no further one. */
    if (reserve.memory)
        madvise(reserve.memory, size, MADV_DONTDUMP);
    stat("/", &reserve.root);
}

void *lap_reserve_stack_end(void)
{
    return reserve.stack ? reserve.stack + LAP_DUMP_STACK : NULL;
}

struct lap_range lap_reserve_open_memory(void)
{
    if (!reserve.memory || mprotect(reserve.memory, reserve.size, PROT_READ | PROT_WRITE) < 0)
        return (struct lap_range){0};
    return (struct lap_range){(uintptr_t)reserve.memory, reserve.size};
}

void lap_reserve_close_memory(void)
{
    if (!reserve.memory)
        return;
    madvise(reserve.memory, reserve.size, MADV_DONTNEED);
    mprotect(reserve.memory, reserve.size, PROT_NONE);
}

static bool lacks_descriptors(void)
{
    int fds[NEEDED_DESCRIPTORS], count = 0;

    while (count < NEEDED_DESCRIPTORS && (fds[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        count++;

    bool exhausted = count < NEEDED_DESCRIPTORS && errno == EMFILE;
    while (count)
        close(fds[--count]);
    return exhausted;
}

void lap_reserve_descriptors(void)
{
    struct rlimit limit;

    if (!lacks_descriptors() || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;

    int end = (int)LAP_MIN(limit.rlim_cur, INT_MAX);
    int first = LAP_MAX(end - NEEDED_DESCRIPTORS, STDERR_FILENO + 1);
    /* In a table of this thread's own, no other thread takes what is closed, or misses it. */
    if (syscall(SYS_close_range, first, end - 1, UNSHARE_RANGE) == 0)
        return;
    if (limit.rlim_max - limit.rlim_cur >= NEEDED_DESCRIPTORS) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
        return;
    }
    while (first < end)
        close(first++);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool lap_reserve_root_has_changed(void)
{
    struct stat root;

    return reserve.root.st_ino && stat("/", &root) == 0 && !is_same_file(&root, &reserve.root);
}

/* Those of processes that ended without a crash, and by then had no right to remove them. */
static void remove_unused_folders(int parent, const char *sibling)
{
    struct lap_listing listing = {.fd = parent};
    /* A name goes on with the date, the time, the pid and a random number. */
    size_t program = strlen(sibling);

    for (int dashes = 0; program && dashes < 4;)
        dashes += sibling[--program] == '-';
    lseek(parent, 0, SEEK_SET);
    for (const char *name; (name = lap_listing_next(&listing));) {
        int fd = strncmp(name, sibling, program + 1) == 0 ? openat(parent, name, OPEN_FOLDER) : -1;

        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlinkat(parent, name, AT_REMOVEDIR);
        if (fd >= 0)
            close(fd);
    }
}

/*
 * A descriptor of a folder outside a chroot is a way out of it, through "..". Not so if the folder
 * is the top of a mount of its own, or if the user may not search its parent.
 */
static int open_without_way_up(const struct lap_dump_folder *folder)
{
    int tree = (int)syscall(SYS_open_tree, folder->fd, "", CLONE_TREE | EMPTY_PATH | O_CLOEXEC);
    struct stat parent;

    if (tree < 0 && (fstat(folder->parent, &parent) < 0 || (parent.st_mode & (S_IXGRP | S_IXOTH))))
        return -1;

    int fd = openat(tree < 0 ? folder->fd : tree, ".", OPEN_FOLDER);
    int kept = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, PREFERRED_FD);
    if (tree >= 0)
        close(tree);
    if (kept >= 0)
        close(fd);
    return kept >= 0 ? kept : fd;
}

static void make_folder(const struct lap_identity *identity)
{
    struct lap_dump_folder folder;

    reserve.folder = -1;
    if (lap_dump_folder_make(&folder, -1, identity->dump_dir) == 0)
        reserve.folder = open_without_way_up(&folder);
    if (reserve.folder >= 0 && flock(reserve.folder, LOCK_SH) == 0 &&
        fstat(reserve.folder, &reserve.folder_status) == 0 &&
        lap_dump_folder_publish(&folder, identity, lap_clock_ns(CLOCK_MONOTONIC), false) == 0) {
        LAP_FORMAT(reserve.folder_path, "%s/%s", identity->dump_dir, folder.name);
        reserve.folder_maker = getpid();
        remove_unused_folders(folder.parent, folder.name);
        lap_dump_enforce_quota(folder.parent, identity->quota, folder.name);
    }
    lap_dump_folder_close(&folder);
}

/* -1 if there is none, or the program has closed it. */
static int own_folder(void)
{
    struct stat status;

    return reserve.folder_path[0] && fstat(reserve.folder, &status) == 0 &&
                   is_same_file(&status, &reserve.folder_status)
               ? reserve.folder
               : -1;
}

static void confine(void *user)
{
    struct lap_session *session = lap_session();

    /* A supervisor writes the dump from outside. */
    if (!session || lap_recorder.settings.supervisor[0])
        return;
    if (!lap_reserve_root_has_changed() && !atomic_exchange(&reserve.has_folder, true))
        make_folder(&session->identity);
    if (own_folder() >= 0 && fchown(reserve.folder, *(uid_t *)user, (gid_t)-1) < 0)
        lap_say("cannot give %s to the new user: %s", reserve.folder_path, lap_strerror(errno));
}

void lap_reserve_folder(uid_t user)
{
    LAP_CRITICAL_SECTION;

    if (geteuid() == 0 && user != 0 && !lap_process_is_vfork_child())
        lap_call_on_new_stack(confine, &user);
}

int lap_reserve_claim_folder(void)
{
    int fd = own_folder();

    /* Workers that were forked later share it, and it holds one dump. */
    if (fd < 0 || mkdirat(fd, CLAIM_NAME, 0700) < 0)
        return -1;
    if (faccessat(fd, LAP_METADATA_FILE, F_OK, 0) < 0)
        return fd;
    unlinkat(fd, CLAIM_NAME, AT_REMOVEDIR);
    return -1;
}

void lap_reserve_publish(struct lap_dump_result *result)
{
    const char *name = strrchr(result->path, '/') + 1;
    struct lap_listing listing = {.fd = openat(reserve.folder, name, OPEN_FOLDER)};

    /* The folder cannot be renamed, so the files move up into it. The metadata makes it a dump. */
    for (const char *file; (file = lap_listing_next(&listing));)
        if (strcmp(file, LAP_METADATA_FILE) != 0)
            renameat(listing.fd, file, reserve.folder, file);
    renameat(listing.fd, LAP_METADATA_FILE, reserve.folder, LAP_METADATA_FILE);
    close(listing.fd);
    unlinkat(reserve.folder, name, AT_REMOVEDIR);
    unlinkat(reserve.folder, CLAIM_NAME, AT_REMOVEDIR);
    fsync(reserve.folder);
    LAP_FORMAT(result->path, "%s", reserve.folder_path);
}

void lap_reserve_end(void)
{
    if (own_folder() < 0 || reserve.folder_maker != getpid())
        return;
    close(reserve.folder);

    /* A daemon's first process ends at once, and its child holds the lock. */
    int fd = open(reserve.folder_path, OPEN_FOLDER);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        rmdir(reserve.folder_path);
    if (fd >= 0)
        close(fd);
}
